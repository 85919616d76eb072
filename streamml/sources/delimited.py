"""Blocks of CSV as batches. Arrow splits the cells, as text, and `Kinds` gives them their types."""

import codecs
import csv
import functools
import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamml.core.arrays import Array
from streamml.core.arrow import has_value, texts_to_arrow, to_arrow, to_flags
from streamml.core.errors import InputError
from streamml.core.names import canonical
from streamml.sources.casting import trimmed
from streamml.sources.decoding import Decoded, as_text, batch_of, count_lines, set_aside
from streamml.sources.dialect import Dialect
from streamml.sources.kinds import Kinds
from streamml.sources.protocol import ReadOptions, Reject
from streamml.sources.records import MAX_OPEN_BYTES, group_records, leaves_quote_open, record_ends
from streamml.sources.spellings import is_number

Ragged = dict[int, int]  # a record's index -> its number of cells
_TOTAL = re.compile(rb'[ \t,;|"]*((?:grand )?totals?|summe|sum|gesamt)[ :"]*[\t,;|]', re.IGNORECASE)


class CsvDecoder:
    def __init__(self, dialect: Dialect, options: ReadOptions, kinds: Kinds) -> None:
        self.dialect, self._kinds = dialect, kinds
        self._filler = b' \t\r\n"' + dialect.separator.encode()
        self._header = dialect.header.rstrip().rpartition("\n")[2].strip().encode()
        self._names = [name or f"column {place + 1}" for place, name in enumerate(dialect.names)]
        self._unnamed = set(self._names) - set(dialect.names)
        self._kept = [name for name in self._names if options.keeps(name)]
        self.skipped = [name for name in self._names if not options.keeps(name)]
        for name, count in Counter(map(canonical, self._kept)).items():
            if count > 1:
                raise InputError(f"two columns are named {name!r} (letter case aside); rename or ignore them")
        self._as_text = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(self._names, pa.string()),
            include_columns=self._kept or self._names[:1],
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,  # the whole block has been checked
        )

    def decode(self, text: bytes, file: str, first_line: int, final: bool) -> tuple[Decoded, int, int]:
        """The rows, the number of lines that they took, and the number of bytes left for the next block."""
        n_lines = count_lines(text)
        if self._looks_simple(text):
            cells, ragged = self._split(text)
            if cells.num_rows + len(ragged) == n_lines:  # each line is a record
                lines = functools.cache(text.splitlines)
                places = np.arange(first_line, first_line + n_lines)
                return (
                    self._rows(cells, ragged, places, file, lambda at: lines()[at - first_line]),
                    n_lines,
                    0,
                )
        if decoded := self._decode_well_formed(text, file, first_line, final):
            return decoded
        texts, unclosed, n_lines, rest = group_records(text, self.dialect, final)
        places = np.fromiter(texts, np.int64) + first_line
        rows = self._rows(
            *self._split(b"".join(texts.values())), places, file, lambda at: texts[at - first_line]
        )
        reason = "a quote opens and is not closed"
        strays = [Reject(file, first_line + at, reason, as_text(line)) for at, line in unclosed.items()]
        return rows._replace(rejects=sorted(rows.rejects + strays)), n_lines, rest

    def _decode_well_formed(
        self, text: bytes, file: str, first_line: int, final: bool
    ) -> tuple[Decoded, int, int] | None:
        """Values over several lines, without a look at each line. None unless every record is sound."""
        found = record_ends(text, self.dialect)
        if found is None or not len(found[0]):
            return None
        bounds, lines = np.append(0, found[0]), np.append(0, found[1]) + first_line
        rest = text[bounds[-1] :]
        if rest and (final or len(rest) >= MAX_OPEN_BYTES or not rest.count(b'"') % 2):
            return None
        cells, ragged = self._split(text[: bounds[-1]])
        if ragged or cells.num_rows != len(lines) - 1:
            return None

        def record(line: int) -> bytes:
            at = np.searchsorted(lines, line)
            return text[bounds[at] : bounds[at + 1]]

        return self._rows(cells, {}, lines[:-1], file, record), int(lines[-1]) - first_line, len(rest)

    def totals_in(self, text: bytes) -> bytes:
        """The text from its last line on, if that is a row of totals and no other row is like it."""
        end = len(text.rstrip(self._filler))
        start = text.rfind(b"\n", 0, end) + 1
        if not start or not (word := _TOTAL.match(text, start)) or text.count(word[1]) > 1:
            return b""
        if text.count(b'"', start) % 2:  # it ends a quoted value
            return b""
        (row,) = csv.reader(as_text(text[start:end]).splitlines()[:1], delimiter=self.dialect.separator)
        _, *cells = filter(str.strip, row)
        numbers = [is_number(cell.strip(), ".") or is_number(cell.strip(), ",") for cell in cells]
        return text[start:] if numbers and all(numbers) else b""

    def _looks_simple(self, text: bytes) -> bool:
        if b'"' not in text:
            return True
        last_lines = text[text.rfind(b"\n", 0, -1) + 1 :].splitlines()
        return not self.dialect.padded and not leaves_quote_open(last_lines[-1], self.dialect)

    def _split(self, text: bytes) -> tuple[pa.Table, Ragged]:
        ragged: Ragged = {}
        if text.startswith(codecs.BOM_UTF8):  # Arrow drops one, and a line might go with it
            text = codecs.BOM_UTF8 + text

        def note(row: pyarrow.csv.InvalidRow) -> str:
            ragged[row.number - 1] = row.actual_columns
            return "skip"

        reading = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(text) + 1, column_names=self._names
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.dialect.separator, newlines_in_values=True, invalid_row_handler=note
        )
        return pyarrow.csv.read_csv(pa.BufferReader(text or b"\n"), reading, parsing, self._as_text), ragged

    def _rows(
        self, cells: pa.Table, ragged: Ragged, lines: Array, file: str, record: Callable[[int], bytes]
    ) -> Decoded:
        def reject(line: int, reason: str) -> Reject:
            return Reject(file, line, reason, as_text(record(line)))

        def is_blank(line: int) -> bool:
            return not record(line).strip(self._filler)

        rejects = [
            reject(line, f"it has {width} field{'s' * (width != 1)}, and the header has {len(self._names)}")
            for line, width in zip(lines[list(ragged)].tolist(), ragged.values(), strict=True)
            if not is_blank(line)
        ]
        lines = np.delete(lines, list(ragged))
        if repeats := self._headers_among(cells, lambda row: record(lines[row])):
            kept = np.delete(np.arange(len(lines)), repeats)
            cells, lines = cells.take(to_arrow(kept)), lines[kept]
        reasons: dict[int, str] = {}
        texts = {name: _whole(column) for name, column in zip(self._kept, cells.columns, strict=False)}
        columns = self._kinds.convert(texts, reasons)
        for name in self._unnamed & set(columns):
            if pa.types.is_null(columns[name].type):  # a trailing separator
                del columns[name]
        blank = []
        if all(column.null_count for column in columns.values()):
            filled = functools.reduce(
                np.logical_or, map(has_value, columns.values()), np.zeros(len(lines), bool)
            )
            blank = [row for row in np.flatnonzero(~filled).tolist() if is_blank(lines[row])]
        return set_aside(Decoded(batch_of(columns, len(lines)), lines, rejects), reasons, reject, blank)

    def _headers_among(self, cells: pa.Table, record: Callable[[int], bytes]) -> list[int]:
        """The rows that repeat the header, as in files that were joined end to end."""
        if len(self._names) < 2:
            return []
        name = [*cells.column_names[:1], *(name for name in self._kept if name not in self._unnamed)][-1]
        texts = trimmed(_whole(cells.column(name)))
        named = np.flatnonzero(to_flags(pc.is_in(texts, texts_to_arrow([name])))).tolist()
        return [row for row in named if record(row).removeprefix(codecs.BOM_UTF8).strip() == self._header]


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return (
        column.chunk(0)
        if column.num_chunks == 1
        else pa.concat_arrays([pa.nulls(0, pa.string()), *column.chunks])
    )
