"""The kind of each column of a text source. It is settled by the first values, and then never changes."""

from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa

from streamml.core.names import canonical
from streamml.sources import casting, spellings, survey
from streamml.sources.limits import check_width
from streamml.sources.protocol import ReadOptions, within
from streamml.sources.survey import BOOLEAN, LABEL, NUMBER, TEXT, TIME

LIST_TYPES = {"list of text": pa.string(), "list of integers": pa.int64(), "list of numbers": pa.float64()}
_TYPES = {
    NUMBER: pa.float64(),
    BOOLEAN: pa.bool_(),
    TIME: casting.TIME,
    TEXT: pa.string(),
    LABEL: pa.string(),
}
_PLURALS = {NUMBER: "numbers", BOOLEAN: "true or false", TIME: "times"}


class Kinds:
    """Turns columns of text into typed ones. Files of one source share it, so that they agree."""

    def __init__(self, options: ReadOptions, state: Mapping[str, Any] | None = None) -> None:
        self._options = options
        self.restore(state or {"kinds": {}, "decimal": options.decimal_mark})

    def restore(self, state: Mapping[str, Any]) -> None:
        self._settled: dict[str, str] = state["kinds"]
        self.decimal: str | None = state["decimal"]
        self._notes: list[str] = []

    def __contains__(self, name: str) -> bool:
        """Whether values have settled the kind of the column with this canonical name."""
        return name in self._settled

    def state(self) -> dict[str, Any]:
        """Plain JSON, which later reading does not alter."""
        return {"kinds": self._settled, "decimal": self.decimal}

    def note(self, message: str) -> None:
        self._notes.append(message)

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def of(self, name: str) -> str | None:
        name, options = canonical(name), self._options
        if name in self._settled:
            return self._settled[name]
        if name in options.labels:
            return LABEL
        if name in options.times:
            return f"{TIME}:{options.date_format}" if options.date_format else None
        return TEXT if within(name, options.text) else NUMBER if name in options.numbers else None

    def settle(self, kinds: Mapping[str, str]) -> None:
        if kinds:
            check_width(len(self._settled) + len(kinds))
            self._settled = self._settled | {canonical(name): kind for name, kind in kinds.items()}

    def convert(
        self, columns: Mapping[str, pa.Array], reasons: dict[int, str], quoted: Collection[str] = ()
    ) -> dict[str, pa.Array]:
        """The typed columns. Rows with a value that does not fit are added to `reasons`."""
        columns = {name: casting.trimmed(texts) for name, texts in columns.items()}
        kinds = {name: self.of(name) for name in columns}
        samples = {name: survey.sample_of(columns[name]) for name, kind in kinds.items() if kind is None}
        for wanted in (NUMBER, LABEL):  # labels count last, as 1,2 may be a class
            if self.decimal is None:
                numeric = [columns[name] for name, kind in kinds.items() if kind == wanted]
                if not any(casting.holds(texts, ",") for texts in numeric):
                    numeric = []
                self.decimal = survey.decimal_mark([*samples.values(), *map(survey.sample_of, numeric)])
        new = {name: self._survey(name, sample, name in quoted) for name, sample in samples.items() if sample}
        self.settle(new)
        kinds |= new
        return {name: self._convert(name, kinds[name], texts, reasons) for name, texts in columns.items()}

    def _survey(self, name: str, sample: survey.Sample, quoted: bool) -> str:
        if canonical(name) in self._options.times:
            return survey.time_kind(name, sample)
        kind = survey.column_kind(name, sample, self._notes, quoted, self._options.date_format)
        if kind == NUMBER and self.decimal is None and (value := survey.doubtful_points(sample)):
            self.note(
                f"{value} in column {name!r} is read as a fraction; if its point marks thousands, "
                "give --decimal comma"
            )
        return kind

    def _convert(self, name: str, kind: str | None, texts: pa.Array, reasons: dict[int, str]) -> pa.Array:
        if kind is None:
            return pa.nulls(len(texts))
        if kind in LIST_TYPES:  # an earlier file was JSON Lines
            return texts
        kind, _, date_format = kind.partition(":")
        if kind == NUMBER:
            values, bad = casting.to_numbers(texts, self.decimal)
        elif kind == TIME:
            values, bad = casting.to_times(texts, date_format)
        elif kind == BOOLEAN:
            values, bad = casting.to_truths(texts)
        else:
            values, bad = casting.to_labels(texts, self.decimal) if kind == LABEL else (texts, {})
        for row, text in bad.items():
            reasons.setdefault(row, misfit(name, _PLURALS[kind], text) + self._remedy(name, kind, text))
        return values

    def _remedy(self, name: str, kind: str, text: str) -> str:
        if kind == NUMBER and "," in text and self.decimal is None:
            return "; a comma could mark decimals or thousands, so give --decimal comma or --decimal point"
        if kind == NUMBER and spellings.is_number(text, "." if self.decimal == "," else ","):
            return f"; the other numbers have a decimal {'comma' if self.decimal == ',' else 'point'}"
        if canonical(name) in self._options.times:
            return "; correct it, or give a --date-format"
        return "; correct it, or name the column in --categorical"


def arrow_type(kind: str | None) -> pa.DataType:
    if kind is None:
        return pa.null()
    return pa.list_(LIST_TYPES[kind]) if kind in LIST_TYPES else _TYPES[kind.partition(":")[0]]


def misfit(name: str, expected: str, value: object) -> str:
    return f"column {name!r} holds {expected}, but this is {value!r:.60}"
