"""The bytes of a file or pipe: decompressed, and told apart by format."""

import contextlib
import lzma
import os
import re
import select
import threading
import time
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from streamml.core.errors import InputError

SUFFIXES = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv", ".tab"), "csv"),
}
PATIENCE = 0.2  # seconds for which a pipe's rows wait for more
_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d(?:1AY&SY|\x17rE8P\x90)",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
    "xz": rb"\xfd7zXZ\x00",
}
_FOREIGN = {
    b"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"PARE": "encrypted Parquet; decrypt it first",
    b"Obj\x01": "an Avro file; convert it to Parquet",
    b"SQLite format 3\0": "a SQLite database; export the table as CSV",
}


class Stream:
    """Reads `file`, with a look at what comes next."""

    closed = False

    def __init__(self, file: Any, seekable: bool = False) -> None:
        self.file, self.seekable = file, seekable
        self._ahead, self._drained = b"", False

    @property
    def ended(self) -> bool:
        return self._drained and not self._ahead

    def read(self, size: int) -> bytes:
        """Fewer than `size` bytes only at the end."""
        if len(self._ahead) < size and not self._drained:
            self._ahead += self.file.read(size - len(self._ahead))
            self._drained = len(self._ahead) < size
        return self._take(size)

    def read_soon(self, size: int) -> bytes:
        """Like `read`, but a slow pipe gives what it has."""
        if not isinstance(self.file, Pipe):
            return self.read(size)
        if len(self._ahead) < size and not self._drained:
            self._ahead += self.file.read(size - len(self._ahead), enough=0 if self._ahead else 1)
            self._drained = self.file.ended
        return self._take(size)

    def peek(self, size: int) -> bytes:
        data = self.read_soon(size)
        self._ahead = data + self._ahead
        return data

    def seek(self, offset: int) -> None:
        self.file.seek(offset)
        self._ahead, self._drained = b"", False

    def close(self) -> None:
        """Whoever opened the file closes it."""

    def _take(self, size: int) -> bytes:
        data, self._ahead = self._ahead[:size], self._ahead[size:]
        return data


class Pipe:
    """A file descriptor whose reads can be called off, since its writer may stay silent for ever."""

    def __init__(self, descriptor: int, stop: threading.Event) -> None:
        self._descriptor, self._stop = descriptor, stop
        self.ended = False

    def read(self, size: int, enough: int | None = None) -> bytes:
        """`size` bytes or all that are left. Having `enough`, it waits only a little for the others."""
        data, deadline = bytearray(), None
        while len(data) < size and (deadline is None or time.monotonic() < deadline):
            if self._stop.is_set():
                raise InterruptedError("reading was stopped")
            if select.select([self._descriptor], [], [], PATIENCE / 4)[0]:
                if not (more := os.read(self._descriptor, min(size - len(data), 1 << 20))):
                    self.ended = True
                    break
                data += more
            if deadline is None and enough is not None and len(data) >= enough:
                deadline = time.monotonic() + PATIENCE
        return bytes(data)


def decompressed(stream: Stream) -> Stream:
    head = stream.peek(10)
    for name, magic in _COMPRESSIONS.items():
        if re.match(magic, head):
            if stream.seekable:
                stream.seek(0)
            file: Any = stream.file if stream.seekable else stream
            if name == "xz":
                return Stream(lzma.LZMAFile(file))
            return Stream(
                pa.CompressedInputStream(file if stream.seekable else pa.PythonFile(file, "r"), name)
            )
    return stream


def format_by_name(name: str) -> str | None:
    """Later suffixes may be a compression's or a rotation's, as in clicks.csv.2.gz."""
    suffixes = reversed(PurePath(name).suffixes)
    return next((SUFFIXES[suffix.lower()] for suffix in suffixes if suffix.lower() in SUFFIXES), None)


def format_of(name: str, stream: Stream) -> str | None:
    """None for text whose first line must tell whether it is CSV or JSON Lines."""
    head, named = stream.peek(16), format_by_name(name)
    for magic, what in _FOREIGN.items():
        if head.startswith(magic) and (magic != b"PARE" or named == "parquet" or not head.isascii()):
            raise InputError(f"it is {what}")
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    return "arrow" if head.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")) else named


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Turn whatever goes wrong with a source into one line that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot read {name}: {error}") from None
    except (OSError, EOFError, UnicodeError, lzma.LZMAError, pa.ArrowException) as error:
        if number := getattr(error, "errno", None):
            raise InputError(f"cannot read {name}: {os.strerror(number)}") from error
        detail = " ".join("".join(c if c.isprintable() else " " for c in str(error)[:200]).split())
        if re.search("(?i)(en|de)crypt", detail):
            raise InputError(f"cannot read {name}: it is encrypted Parquet; decrypt it first") from error
        cause = "it is damaged, cut short or in a form that Arrow does not read"
        raise InputError(f"cannot read {name}: {cause} ({detail}); copy or write it again") from error
