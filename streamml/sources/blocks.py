"""Text in blocks of whole lines. Where they are cut depends on the bytes alone, not on the batch size."""

import codecs
import zlib
from typing import NamedTuple

import pyarrow as pa

from streamml.core.errors import InputError, require
from streamml.sources.limits import MAX_LINE_BYTES
from streamml.sources.protocol import CHANGED, Position
from streamml.sources.streams import Stream

BLOCK_BYTES = 4 << 20
TAIL_BYTES = 4096
_LOOK_BYTES = 1 << 15
_MARKS = {
    "utf-32": {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF32_BE: "utf-32-be"},
    "utf-16": {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"},
}


class Block(NamedTuple):
    text: bytes  # UTF-8
    final: bool  # nothing follows
    undecodable: dict[int, bytes]  # lines by number, which are blank in `text`


class Blocks:
    """Call `next` and `advance` in turn. `growing` holds back a last line that has no end yet."""

    def __init__(self, stream: Stream, encoding: str, cursor: Position | None, growing: bool = False) -> None:
        self._stream, self._growing = stream, growing
        self._held = self._block = b""
        self._ended = False
        self._cursor = cursor or {
            "offset": 0,
            "line": 1,
            "checksum": 0,
            "encoding": self._byte_order(encoding),
        }
        self._newline = "\n".encode(self._cursor["encoding"])
        self._again: list[int] | None = self._cursor.get("block")
        self._tail = check_place(stream, cursor, with_block=False) if cursor else b""

    @property
    def line(self) -> int:
        return int(self._cursor["line"])

    def between(self) -> Position:
        """The place before the next block."""
        return self._cursor

    def within(self) -> Position:
        """The place from which `next` gives the current block again."""
        return self._cursor | {"block": [len(self._block), zlib.crc32(self._block), self._is_final()]}

    def next(self, lenient: bool) -> Block | None:
        """`lenient` sets aside the lines that are not in the encoding, where otherwise they are an error."""
        if self._again:
            size, checksum, final = self._again
            self._again, self._ended = None, bool(final)
            self._block = self._stream.read(size)
            require(zlib.crc32(self._block) == checksum, CHANGED)
        elif not (self._read_exactly() or self._fill()):
            return None
        return self._decoded(lenient)

    def advance(self, n_lines: int, rest: bytes = b"") -> None:
        """Pass the current block, but for the `rest` of its text, which starts the next."""
        size = len(self._block) - len(
            rest.decode(errors="replace").encode(self._cursor["encoding"], "replace")
        )
        used, self._held = memoryview(self._block)[:size], self._block[size:] + self._held
        self._tail = (self._tail + used[-TAIL_BYTES:])[-TAIL_BYTES:]
        # A file is known by its size and time. A pipe has only its content.
        checksum = None if self._stream.seekable else self._cursor["checksum"]
        self._cursor = {
            "offset": self._cursor["offset"] + size,
            "line": self.line + n_lines,
            "checksum": None if checksum is None else zlib.crc32(used, checksum),
            "encoding": self._cursor["encoding"],
            "tail": [len(self._tail), zlib.crc32(self._tail)],
        }

    def _is_final(self) -> bool:
        return self._ended and not self._growing

    def _byte_order(self, encoding: str) -> str:
        if encoding not in _MARKS:
            return encoding.removesuffix("-sig")
        head = self._stream.peek(4)
        return next(
            (name for mark, name in _MARKS[encoding].items() if head.startswith(mark)), f"{encoding}-le"
        )

    def _read_exactly(self) -> bool:
        """In a local file, look first where the block will end. That saves `_fill`'s two copies of it."""
        stream, start = self._stream, self._cursor["offset"]
        if (
            self._held
            or self._growing
            or not isinstance(stream.file, pa.OSFile)
            or stream.file.size() <= start + BLOCK_BYTES
        ):
            return False
        before = max(BLOCK_BYTES - _LOOK_BYTES, 0)
        stream.seek(start + before)
        end = self._last_line_end(stream.read(BLOCK_BYTES - before))
        stream.seek(start)
        self._block = stream.read(before + end) if end else b""
        return bool(self._block)

    def _fill(self) -> bool:
        data, end = self._held, 0
        while not end:
            require(
                len(data) <= MAX_LINE_BYTES,
                f"line {self.line:,} is over {MAX_LINE_BYTES >> 20} MB long; write one record a line",
            )
            if not self._ended:
                data += self._stream.read_soon(BLOCK_BYTES - len(data) % BLOCK_BYTES)
                self._ended = self._stream.ended
            elif self._growing:
                break
            end = len(data) if self._is_final() else self._last_line_end(data)
            if self._ended:
                break
        self._block, self._held = data[:end], data[end:]
        return end > 0

    def _last_line_end(self, data: bytes) -> int:
        width = len(self._newline)
        # A \r that comes last may yet be followed by \n.
        for mark, limit in (
            (self._newline, len(data)),
            (self._newline.replace(b"\n", b"\r"), len(data) - width),
        ):
            at = data.rfind(mark, 0, max(limit, 0))
            while at > 0 and at % width:
                at = data.rfind(mark, 0, at + width - 1)
            if at >= 0:
                return at + width
        return 0

    def _decoded(self, lenient: bool) -> Block:
        text, encoding, undecodable = self._block, self._cursor["encoding"], {}
        try:
            if encoding != "utf-8":
                text = text.decode(encoding).encode()
            elif not text.isascii():
                text.decode()
        except UnicodeDecodeError as error:
            cut_short = self._is_final() and error.end == len(text) and len(text) - error.start < 4
            if not (lenient or cut_short):
                line = self.line + text[: error.start].decode(encoding).count("\n")
                raise InputError(f"line {line:,} {not_in(encoding)}") from None
            lines = text.decode(encoding, "replace").encode().split(b"\n")
            undecodable = {self.line + at: line for at, line in enumerate(lines) if "\ufffd".encode() in line}
            text = b"\n".join(
                b" " if self.line + at in undecodable else line for at, line in enumerate(lines)
            )
        if not self._cursor["offset"]:
            text = text.removeprefix(codecs.BOM_UTF8)
            require(b"\0" not in text[: 4 + text.find(b"\n")], f"line 1 {not_in(encoding)}")
        if b"\n" not in text:  # old Macs end lines with \r alone
            text = text.replace(b"\r", b"\n")
        return Block(text, self._is_final(), undecodable)


def check_place(stream: Stream, cursor: Position, with_block: bool) -> bytes:
    """Go to the cursor or past its block, raising if the bytes differ. Returns the last before the cursor."""
    tail_size, tail_checksum = cursor.get("tail", (0, 0))
    start, checksum = cursor["offset"] - tail_size, 0
    if stream.seekable:
        require(start <= stream.file.size(), CHANGED)
        stream.seek(start)
    else:
        for done in range(0, start, BLOCK_BYTES):
            checksum = zlib.crc32(stream.read(min(BLOCK_BYTES, start - done)), checksum)
    tail = stream.read(tail_size)
    require(zlib.crc32(tail) == tail_checksum, CHANGED)
    require(stream.seekable or cursor["checksum"] in (None, zlib.crc32(tail, checksum)), CHANGED)
    if with_block and "block" in cursor:
        require(zlib.crc32(stream.read(cursor["block"][0])) == cursor["block"][1], CHANGED)
    return tail


def not_in(encoding: str) -> str:
    return f"is not {encoding.upper()} text; name the encoding, as in --encoding cp1252 or --encoding utf-16"
