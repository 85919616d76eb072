"""Blocks of JSON Lines as batches with flat, dotted columns."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.core.errors import InputError
from streamml.core.names import canonical
from streamml.sources import casting, json_values
from streamml.sources.decoding import Decoded, as_text, batch_of, count_lines, set_aside
from streamml.sources.json_shape import Shape
from streamml.sources.json_values import LIST_TYPES
from streamml.sources.kinds import Kinds, misfit
from streamml.sources.limits import MAX_COLUMNS
from streamml.sources.protocol import ReadOptions, Reject
from streamml.sources.survey import BOOLEAN, LABEL, NUMBER, SAMPLE_SIZE

_MAX_CELLS = 1 << 23  # in one batch: a key that few records have still fills a whole column


class JsonDecoder:
    """Decodes records, one a line. To go on elsewhere, pass `Kinds(options, decoder.kinds.state())`.

    >>> (rows,) = JsonDecoder(ReadOptions()).decode(b'{"user": {"age": 31}}\\n{"user"\\n', "events")
    >>> rows.batch.to_pylist(), rows.rejects[0].line
    ([{'user.age': 31.0}], 2)
    """

    def __init__(self, options: ReadOptions, kinds: Kinds | None = None) -> None:
        self._options, self.kinds = options, kinds or Kinds(options)
        self._shape = Shape()
        self._names: dict[str, str] = {}  # each spelling met -> its column, or "" if that is not read
        self.skipped: list[str] = []

    def decode(self, text: bytes, file: str, first_line: int = 1) -> Iterator[Decoded]:
        """The rows of the lines in order, in one batch or several. Blank lines are skipped."""
        self.kinds.decimal = "."
        lines = np.arange(first_line, first_line + count_lines(text))
        if len(lines) * self._shape.n_keys <= _MAX_CELLS and (batch := self._by_shape(text, len(lines))):
            yield Decoded(batch, lines, [])
            return
        # New columns take their kinds from runs that start at fixed lines, whatever the shape is by then.
        texts = text.split(b"\n")
        for start in range(0, len(lines), SAMPLE_SIZE):
            run = enumerate(texts[start : start + SAMPLE_SIZE], first_line + start)
            yield self._decode_run({line: record for line, record in run if record.strip()}, file)

    def _decode_run(self, texts: dict[int, bytes], file: str) -> Decoded:
        def reject(line: int, reason: str) -> Reject:
            return Reject(file, line, reason, as_text(texts[line]))

        if batch := self._by_shape(b"\n".join(texts.values()), len(texts)):
            return Decoded(batch, np.fromiter(texts, np.int64), [])
        records, rejects = {}, []
        for line, text in texts.items():
            try:
                records[line] = json_values.parse_record(text)
            except InputError as error:
                rejects.append(reject(line, str(error)))
        lines = np.fromiter(records, np.int64)
        if rejects and (batch := self._by_shape(b"\n".join(texts[line] for line in records), len(lines))):
            return Decoded(batch, lines, rejects)
        reasons: dict[int, str] = {}
        columns = self._typed(self._columns(list(records.values()), reasons), reasons)
        self._shape.learn([record for row, record in enumerate(records.values()) if row not in reasons])
        return set_aside(Decoded(batch_of(columns, len(lines)), lines, rejects), reasons, reject)

    def _by_shape(self, text: bytes, n_lines: int) -> pa.RecordBatch | None:
        """The rows, if all of them are good and show nothing new."""
        if not _is_utf8(text) or (leaves := self._shape.parse(text, n_lines)) is None:
            return None
        columns, texts = {}, {}
        for spelling, column in leaves:
            if not (name := self._name(spelling)):
                continue
            kind = self.kinds.of(name)
            if column.null_count == n_lines:
                if kind or pa.types.is_null(column.type):
                    columns.setdefault(name, pa.nulls(n_lines))
                continue
            if name in columns and columns[name].null_count < n_lines:
                return None
            columns[name] = column
            if kind is None or kind in LIST_TYPES or isinstance(column, pa.ListArray):
                if kind not in LIST_TYPES or column.type != pa.list_(LIST_TYPES[kind]):
                    return None
            elif kind == NUMBER and column.type != pa.string():
                columns[name] = column.cast(pa.float64(), safe=False)
            elif column.type == pa.float64() and kind != LABEL:
                return None  # a long integer among them has lost digits
            elif kind != BOOLEAN or column.type != pa.bool_():
                texts[name] = casting.without_empty(column.cast(pa.string()))
        reasons: dict[int, str] = {}
        columns |= self.kinds.convert(texts, reasons)
        return None if reasons else batch_of(columns, n_lines)

    def _name(self, spelling: str) -> str:
        if spelling not in self._names:
            if not self._options.keeps(spelling):
                if len(self._names) < 4 * MAX_COLUMNS:
                    self._names[spelling] = ""
                    self.skipped.append(spelling)
                return ""
            first = self._names.setdefault(canonical(spelling), spelling.encode(errors="replace").decode())
            self._names[spelling] = first
        return self._names[spelling]

    def _columns(self, records: list[dict[str, Any]], reasons: dict[int, str]) -> dict[str, list[Any]]:
        columns: dict[str, list[Any]] = {}
        for row, record in enumerate(records):
            try:
                leaves = list(json_values.leaves(record))
            except InputError as error:
                reasons[row] = str(error)
                continue
            for spelling, value in leaves:
                if not (name := self._name(spelling)):
                    continue
                if name not in columns:
                    if len(columns) >= MAX_COLUMNS:
                        raise InputError(
                            f"it has over {MAX_COLUMNS:,} keys, such as {name!r:.60}; --ignore some"
                        )
                    columns[name] = [None] * len(records)
                if columns[name][row] is None:
                    columns[name][row] = value
                elif value is not None:
                    reasons[row] = f"two of its keys are named {name!r} (letter case aside)"
        return columns

    def _typed(self, columns: Mapping[str, list[Any]], reasons: dict[int, str]) -> dict[str, pa.Array]:
        typed, texts, quoted = dict.fromkeys(columns), {}, set()
        for name, values in columns.items():
            types = set(map(type, values)) - {type(None)}
            kind = self._settle(name, values, types)
            if kind in LIST_TYPES:
                lists = [value if value is None or type(value) is list else [value] for value in values]
                typed[name], bad = json_values.to_lists(lists, kind)
                reasons |= {row: misfit(name, f"a {kind}", item) for row, item in bad.items()}
                continue
            if list in types:
                bad = {row: value for row, value in enumerate(values) if type(value) is list}
                reasons |= {row: misfit(name, "single values", value) for row, value in bad.items()}
                values = [None if type(value) is list else value for value in values]
            texts[name] = json_values.spelled(values)
            if types == {str}:
                quoted.add(name)
        return typed | self.kinds.convert(texts, reasons, quoted)

    def _settle(self, name: str, values: list[Any], types: set[type]) -> str | None:
        """Settle the kinds that JSON's own types show. `Kinds` judges the rest as it does CSV's."""
        if canonical(name) not in self.kinds and self.kinds.of(name) != LABEL:
            lists = [value for value in values if type(value) is list]
            if 2 * len(lists) > len(values) - values.count(None):
                self.kinds.settle(
                    {name: "list of text" if self.kinds.of(name) else json_values.list_kind(lists)}
                )
            elif float in types and types <= {int, float} and not self.kinds.of(name):
                self.kinds.settle({name: NUMBER})
        return self.kinds.of(name)


def _is_utf8(text: bytes) -> bool:
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeDecodeError:
        return False
