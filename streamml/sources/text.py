"""CSV and JSON Lines files as chunks whose positions lie between any two rows."""

import bisect
import functools
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.sources.blocks import Block, Blocks, not_in
from streamml.sources.decoding import Decoded, as_text, batch_of, count_lines, is_utf8
from streamml.sources.delimited import CsvDecoder
from streamml.sources.dialect import Dialect, find_dialect
from streamml.sources.json_lines import JsonDecoder
from streamml.sources.kinds import Kinds
from streamml.sources.protocol import Chunk, Position, ReadOptions, Reject
from streamml.sources.streams import Stream

_HEAD_BYTES = 1 << 20
_NO_ROWS = Decoded(batch_of({}, 0), np.empty(0, np.int64), [])


class TextReader:
    """Reads the text files of one source in turn, and carries what it learns from each to the next.

    A chunk's position is {"cursor": its place in the file, "memory": what to make a new reader with}.
    To go on inside a block, the block is decoded again from the memory that it began with.
    """

    def __init__(self, options: ReadOptions, memory: Position | None) -> None:
        self._options, self._kinds = options, Kinds(options, memory)
        self._json = JsonDecoder(options, self._kinds)
        self._csv: CsvDecoder | None = None
        self._last_layout: Any = None
        if memory and memory["dialect"]:
            self._use(Dialect(*memory["dialect"]))

    def memory(self) -> Position:
        return self._kinds.state() | {"dialect": self._csv and list(self._csv.dialect)}

    def chunks(
        self, name: str, stream: Stream, form: str | None, cursor: Position | None, growing: bool = False
    ) -> Iterator[Chunk]:
        blocks = Blocks(stream, self._options.encoding, cursor, growing)
        layout: Any = cursor and cursor["layout"]  # "jsonl" or a Dialect, once the first lines have told
        given = cursor.get("given", 0) if cursor else 0  # the last line that an earlier run was given
        while block := blocks.next(lenient=self._options.follow):
            start = functools.cache(blocks.within)
            memory, first_layout, header = self.memory(), layout, b""
            if not layout:
                layout, header = self._layout(block.text, form)
            parts, n_lines, rest = self._decode(name, block, blocks.line, layout, header)
            self._last_layout = layout
            reason = f"it {not_in(self._options.encoding)}"
            bad = [Reject(name, line, reason, as_text(text)) for line, text in block.undecodable.items()]
            held = _NO_ROWS
            for part in _in_batches(parts, bad, self._options.batch_size, given):
                if not len(part.lines) and held is not _NO_ROWS:
                    part = held._replace(rejects=held.rejects + part.rejects)
                elif len(held.lines):
                    place = start() | {"layout": first_layout, "given": int(held.lines[-1])}
                    yield self._chunk(name, held, place, memory)
                held = part
            blocks.advance(n_lines, rest)
            yield self._chunk(name, held, blocks.between() | {"layout": layout}, self.memory())

    def together(self, names: list[str], texts: list[bytes]) -> Chunk | None:
        """Whole files like the last one as one chunk, if each line is a record and shows nothing new."""
        layout, before = self._last_layout, self._kinds.state()
        if not layout or self._options.encoding != "utf-8":
            return None
        header = b"" if layout == "jsonl" else Dialect(*layout).header.encode()
        opening = b"{" if layout == "jsonl" else header
        if not opening.endswith((b"{", b"\n")) or not all(text.startswith(opening) for text in texts):
            return None
        if layout != "jsonl" and any(self._use(Dialect(*layout)).totals_in(text) for text in texts):
            return None
        bodies = [(text if text.endswith(b"\n") else text + b"\n")[len(header) :] for text in texts]
        starts = [0, *accumulate(body.count(b"\n") for body in bodies)]
        if not 0 < starts[-1] <= self._options.batch_size or not is_utf8(text := b"".join(bodies)):
            return None
        rows, *others = self._decode("", Block(text, True, {}), 0, layout, b"")[0]
        if others or len(rows.lines) + len(rows.rejects) != starts[-1] or self._kinds.state() != before:
            self._kinds.restore(before)
            return None

        def where(line: int) -> tuple[str, int]:
            at = bisect.bisect(starts, line) - 1
            return names[at], line - starts[at] + header.count(b"\n") + 1

        rejects = [Reject(*where(reject.line), reject.reason, reject.text) for reject in rows.rejects]
        chunk = self._chunk("", rows._replace(rejects=rejects), None, self.memory())
        return chunk._replace(locate=lambda row: where(int(rows.lines[row])))

    def _chunk(self, name: str, rows: Decoded, cursor: Position | None, memory: Position) -> Chunk:
        locate = functools.partial(_locate, name, rows.lines)
        position = {"cursor": cursor, "memory": memory}
        notes = [f"{name}: {note}" for note in self._kinds.take_notes()]
        skipped = [*self._json.skipped, *(self._csv.skipped if self._csv else ())]
        return Chunk(rows.batch, rows.rejects, locate, position, None, notes, skipped)

    def _layout(self, text: bytes, form: str | None) -> tuple[Any, bytes]:
        """The layout, and the lines above the first row."""
        before = self._csv.dialect if self._csv else None
        if before and before.header.endswith("\n") and text.startswith(header := before.header.encode()):
            return list(before), header
        first = text[:_HEAD_BYTES].lstrip().partition(b"\n")[0].strip()
        if first and (form == "jsonl" or (form is None and first.startswith((b"{", b"[{")))):
            require(not first.startswith(b"["), "it is one JSON array; jq -c '.[]' writes one object a line")
            require(first != b"{", "its JSON is spread over lines; jq -c . writes one object a line")
            return "jsonl", b""
        head = text[: text.find(b"\n", _HEAD_BYTES) + 1 or None].decode()
        if not (found := find_dialect(head, "\t" if form == "tsv" else None, before)):
            return None, text
        dialect, title = found
        if title:
            self._kinds.note(f"the lines above the header are skipped ({title!r:.60})")
        return list(dialect), dialect.header.encode()

    def _use(self, dialect: Dialect) -> CsvDecoder:
        if not self._csv or self._csv.dialect != dialect:
            if self._csv and self._csv.dialect.separator != dialect.separator:
                self._kinds.decimal = self._options.decimal_mark
            self._csv = CsvDecoder(dialect, self._options, self._kinds)
        return self._csv

    def _decode(
        self, name: str, block: Block, line: int, layout: Any, header: bytes
    ) -> tuple[Iterable[Decoded], int, bytes]:
        """The rows, the number of lines used, and the text that is left for the next block."""
        if layout == "jsonl":
            return self._json.decode(block.text, name, line), count_lines(block.text), b""
        text, above = block.text[len(header) :], len(header.splitlines())
        if not layout:
            return [], above, b""
        final = block.final or bool(block.undecodable)  # blanked lines could not be put back
        decoder = self._use(Dialect(*layout))
        if block.final and (totals := decoder.totals_in(text)):
            self._kinds.note(f"the last row is skipped, as it holds totals ({as_text(totals)!r:.60})")
            text = text[: -len(totals)] + b"\n"
        rows, n_lines, rest = decoder.decode(text, name, line + above, final)
        return [rows], above + n_lines, text[len(text) - rest :]


def _in_batches(parts: Iterable[Decoded], due: list[Reject], size: int, given: int) -> Iterator[Decoded]:
    """The rows after line `given`, at most `size` at a time. A reject goes with the next row, or last."""
    for batch, lines, rejects in parts:
        due = [reject for reject in sorted(due + rejects) if reject.line > given]
        for start in range(int(np.searchsorted(lines, given, "right")), len(lines), size):
            some = lines[start : start + size]
            n_due = bisect.bisect(due, some[-1], key=lambda reject: reject.line)
            yield Decoded(batch.slice(start, size), some, due[:n_due])
            del due[:n_due]
        if not len(lines):
            yield Decoded(batch, lines, [])
    if due:
        yield _NO_ROWS._replace(rejects=due)


def _locate(name: str, lines: Array, row: int) -> tuple[str, int]:
    return name, int(lines[row])
