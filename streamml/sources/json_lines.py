"""Blocks of JSON Lines as batches with flat, dotted columns."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.core.errors import InputError
from streamml.core.names import canonical
from streamml.sources import casting, json_values
from streamml.sources.decoding import Decoded, as_text, batch_of, count_lines, is_utf8, merged, set_aside
from streamml.sources.json_shape import Shape
from streamml.sources.kinds import LIST_TYPES, Kinds, arrow_type, misfit
from streamml.sources.limits import MAX_COLUMNS, check_width
from streamml.sources.protocol import ReadOptions, Reject
from streamml.sources.survey import BOOLEAN, LABEL, NUMBER, SAMPLE_SIZE

_MAX_CELLS = 1 << 23  # in one batch: a key that few records have still fills a whole column
_PIECE_LINES = 50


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
        if len(lines) * self._shape.n_keys <= _MAX_CELLS:
            rows = self._by_shape(text, len(lines))
            if rows and not rows[1]:
                yield Decoded(rows[0], lines, [])
                return
        # New columns take their kinds from runs that start at fixed lines, whatever the shape is by then.
        texts = text.split(b"\n")
        for start in range(0, len(lines), SAMPLE_SIZE):
            run = enumerate(texts[start : start + SAMPLE_SIZE], first_line + start)
            yield self._decode_run({line: record for line, record in run if record.strip()}, file)

    def _decode_run(self, texts: dict[int, bytes], file: str) -> Decoded:
        def reject(line: int, reason: str) -> Reject:
            return Reject(file, line, reason, as_text(texts[line]))

        def joined(lines: Iterable[int]) -> bytes:
            return b"\n".join(texts[line] for line in lines)

        def quickly(lines: list[int]) -> Decoded | None:
            rows = self._by_shape(joined(lines), len(lines))
            return rows and set_aside(Decoded(rows[0], np.array(lines, np.int64), []), rows[1], reject)

        # Lines that are cut short show it. Other odd ones are narrowed down to a few.
        usual = [line for line, text in texts.items() if text.rstrip().endswith(b"}")]
        if not (rows := quickly(usual)):
            pieces = (usual[at : at + _PIECE_LINES] for at in range(0, len(usual), _PIECE_LINES))
            usual = [
                line for piece in pieces if self._shape.parse(joined(piece), len(piece)) for line in piece
            ]
            rows = quickly(usual)
        if rows and len(usual) == len(texts):
            return rows
        odd = {line: texts[line] for line in sorted(texts.keys() - set(usual))} if rows else texts
        others = self._one_by_one(odd, reject)
        return merged(rows, others) if rows else others

    def _one_by_one(self, texts: dict[int, bytes], reject: Callable[[int, str], Reject]) -> Decoded:
        records, rejects = {}, []
        for line, text in texts.items():
            try:
                records[line] = json_values.parse_record(text)
            except InputError as error:
                rejects.append(reject(line, str(error)))
        reasons: dict[int, str] = {}
        columns = self._typed(self._columns(list(records.values()), reasons), reasons)
        self._shape.learn([record for row, record in enumerate(records.values()) if row not in reasons])
        rows = Decoded(batch_of(columns, len(records)), np.fromiter(records, np.int64), rejects)
        return set_aside(rows, reasons, reject)

    def _by_shape(self, text: bytes, n_lines: int) -> tuple[pa.RecordBatch, dict[int, str]] | None:
        """The rows and the reason for each bad one, if Arrow can parse them all and they show nothing new."""
        if not is_utf8(text) or (leaves := self._shape.parse(text, n_lines)) is None:
            return None
        columns: dict[str, pa.Array] = {}
        texts = {}
        for spelling, column in leaves:
            if not (name := self._name(spelling)):
                continue
            kind = self.kinds.of(name)
            if column.null_count == n_lines:
                columns.setdefault(name, pa.nulls(n_lines, arrow_type(kind)))
                continue
            if name in columns and columns[name].null_count < n_lines:
                return None
            columns[name] = column
            if kind is None or kind in LIST_TYPES or isinstance(column, pa.ListArray):
                if kind not in LIST_TYPES or column.type != arrow_type(kind):
                    return None
            elif kind == NUMBER and column.type != pa.string():
                columns[name] = column.cast(pa.float64(), safe=False)
            elif column.type == pa.float64() and kind != LABEL:
                return None  # a long integer among them has lost digits
            elif kind != BOOLEAN or column.type != pa.bool_():
                texts[name] = casting.without_empty(column.cast(pa.string()))
        reasons: dict[int, str] = {}
        return batch_of(columns | self.kinds.convert(texts, reasons), n_lines), reasons

    def _name(self, spelling: str) -> str:
        if spelling not in self._names:
            if not self._options.keeps(spelling):
                if len(self._names) < 4 * MAX_COLUMNS:
                    self._names[spelling] = ""
                    self.skipped.append(spelling)
                return ""
            check_width(len(self._names) // 8)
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
