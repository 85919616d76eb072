"""The page of `streamml profile`."""

import os

from streamml.engine.profiling import Profile
from streamml.report.page import page, paragraph, section, table, write_page

_READING = (
    "Each column is tested alone, on the rows that have both it and a label. Columns that say little "
    "alone may still matter together, and a number is tested only for a shift in its mean or a line.",
    "The effect is Cramér's V for chi-squared, eta for ANOVA and |r| for a regression: 0 is no relation "
    "and 1 a perfect one. The adjusted effect leaves out what chance alone would give, which is much for "
    "a column with many values. One near 1 may mean that the column gives the label away.",
    "The p-value is the chance of so large a statistic from a column unrelated to the label. With many "
    "rows it is tiny even for effects too small to be of use.",
)


def write_profile(result: Profile, path: str | os.PathLike[str]) -> None:
    """Write one self-contained HTML file, atomically."""
    header, lines = result.table()
    notes = [(line[0], line[-1]) for line in lines if line[-1]]
    ranking = table(header[:-1], [line[:-1] for line in lines], bars=header.index("adjusted"))
    sections = [
        section("Columns, strongest first", ranking),
        *([section("Notes", table(["column", "note"], notes))] if notes else []),
        section("How to read this", *map(paragraph, _READING)),
    ]
    write_page(page(f"Which columns predict {result.label}", result.summary(), sections), path)
