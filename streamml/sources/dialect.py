"""Finding a CSV file's separator and header."""

import csv
import io
import re
import statistics
from collections import Counter
from itertools import islice, pairwise
from typing import NamedTuple

from streamml.core.errors import require
from streamml.core.names import canonical
from streamml.sources import spellings
from streamml.sources.limits import MAX_LINE_BYTES, check_width

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 50
_EXCEL_HINT = re.compile(r'"?sep=([\t -~])"?\r?\n')

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))  # the module's own limit is 128 KB


class Dialect(NamedTuple):
    separator: str
    padded: bool  # spaces follow the separator, also before a quote
    names: list[str]
    header: str  # everything above the first row, as written


class _Row(NamedTuple):
    cells: list[str]
    end: int  # where it ends in the text

    @property
    def used(self) -> int:
        """The number of cells up to the last that is filled."""
        return max(at for at, cell in enumerate(self.cells) if cell) + 1


def find_dialect(text: str, separators: str | None, before: Dialect | None) -> tuple[Dialect, str] | None:
    """The dialect and any title above the header, or None if the text is blank.

    `before` is the dialect of the file before, whose names a file without a header takes.
    """
    hint = _EXCEL_HINT.match(text)
    start = hint.end() if hint else 0
    readings = {mark: _rows(text, start, mark) for mark in (hint[1] if hint else separators or _SEPARATORS)}
    separator = max(readings, key=lambda mark: _regularity(readings[mark]))
    if not (rows := readings[separator]):
        return None
    first = _header_place(rows)
    (names, end), body = rows[first], rows[first + 1 :]
    check_width(len(names))
    if before and not first and _continues(names, before):
        return before._replace(header=""), ""
    require(
        not _is_data(names),
        f"its first row holds numbers ({separator.join(names)!r:.60}); add a header that names the columns",
    )
    # A separator may trail the header alone, or the rows alone.
    width = statistics.mode(len(row.cells) for row in body) if body else len(names)
    if rows[first].used <= width and not any(any(row.cells[len(names) :]) for row in body):
        names = (names + [""] * width)[:width]
    padded = f'{separator} "' in text[: rows[-1].end] and rows != _rows(text, start, separator, padded=False)
    padded = padded or f"{separator} " in text[rows[first - 1].end if first else start : end]
    title = " ".join(filter(None, rows[0].cells)) if first else ""
    return Dialect(separator, padded, names, text[:end]), title


def _rows(text: str, start: int, separator: str, padded: bool = True) -> list[_Row]:
    stream = io.StringIO(text, newline="")
    stream.seek(start)
    rows = (
        _Row([cell.strip() for cell in cells], stream.tell())
        for cells in csv.reader(stream, delimiter=separator, skipinitialspace=padded)
    )
    return list(islice((row for row in rows if any(row.cells)), _SAMPLE_ROWS))


def _regularity(rows: list[_Row]) -> tuple[float, int]:
    """The share of rows that have the usual number of cells, and that number."""
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    if width == 1:
        return (len(rows[0].cells) > 1) / 100 if rows else 0, 0
    return widths[width] / len(rows), width


def _header_place(rows: list[_Row]) -> int:
    """A title fills few of the cells that the table does, and a row of group names leaves gaps."""
    usual = statistics.median_high(row.used for row in rows)
    for place, (row, below) in enumerate(pairwise(rows)):
        gaps = not all(row.cells[1 : row.used])
        if row.used >= usual and not gaps:
            return place
        if row.used > max(2, usual / 2) and not (
            _all_words(below.cells[: below.used]) and below.used >= usual
        ):
            return place
    return len(rows) - 1 if _all_words(rows[-1].cells) and len(rows) > 2 else 0


def _all_words(cells: list[str]) -> bool:
    return all(cell and not spellings.is_number(cell) for cell in cells)


def _is_data(cells: list[str]) -> bool:
    """Numbers can be names too, such as years or pandas' 0, 1, 2, but then they count upwards."""
    numbers = [cell for cell in cells if spellings.is_number(cell) or spellings.is_number(cell, ",")]
    counting = all(map(str.isdecimal, numbers)) and all(float(a) < float(b) for a, b in pairwise(numbers))
    return len(numbers) >= 2 and 4 * len(numbers) >= len(cells) and not counting


def _continues(cells: list[str], before: Dialect) -> bool:
    shared = {*map(canonical, cells)} & {*map(canonical, before.names)} - {""}
    return len(cells) == len(before.names) and not shared and any(map(spellings.is_number, cells))
