"""An append-only log of byte records: what a server has acknowledged since its last checkpoint.

Records are numbered from 1 for the life of the log. The owner saves the last number inside its
checkpoint, so a crash between saving and `truncate` replays nothing twice.

    file    magic (8 bytes), a random marker (8), the number of records dropped so far (8), CRC-32 (4)
    group   the marker, the length of the rest (8), its CRC-32 (4), then each record: length (4), bytes

A group is one write and one fsync, so only the last can be torn. Integers are little-endian.
"""

import fcntl
import os
import secrets
import struct
import threading
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from streamml.core.errors import ModelFileError, StreammlError, require
from streamml.core.files import replacing

MAGIC = b"\x89SMJ\r\n\x1a\n"
MAX_RECORD_BYTES = (1 << 32) - 1
_HEADER = struct.Struct("<8s8sQ")
_GROUP = struct.Struct("<8sQI")
_WORD = struct.Struct("<I")


class JournalBusyError(StreammlError):
    """Another process, or another `Journal` of this one, owns the log."""


class Contents(NamedTuple):
    """The whole groups of a file."""

    marker: bytes
    dropped: int
    records: list[bytes]
    size: int

    def after(self, number: int) -> list[bytes]:
        """The records that a checkpoint made at `number` lacks."""
        if number < self.dropped:
            raise ModelFileError(
                "the journal belongs to a later checkpoint; restore that one, or delete the journal"
            )
        return self.records[number - self.dropped :]


class Journal:
    """Owns the log at `path`, creating it if need be. Threads may share it.

    Under the lock that orders your state, `append` a record and apply it. Outside that lock, `commit`
    and then acknowledge: threads that commit at once share one fsync. To start, load the checkpoint
    and apply `recover(its number)`. To checkpoint, save the state with `last` and `truncate` to that.

    With `wait`, it waits for another owner to finish instead of raising `JournalBusyError`.
    """

    def __init__(self, path: str | os.PathLike[str], wait: bool = False) -> None:
        self.path = Path(path)
        self._appending, self._writing = threading.Lock(), threading.RLock()
        self._pending: list[bytes] = []
        self._failed = False
        # The log itself is replaced on truncation, so the lock is on a file that stays.
        self._owner = os.open(f"{self.path}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._owner, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            self.path.touch(0o600)  # records are users' data
            contents = read(self.path)
            self._marker, self.size = contents.marker, contents.size
            self.last = self._durable = contents.dropped + len(contents.records)
            if not contents.size:
                self._rewrite(0, [])
        except BaseException as error:
            os.close(self._owner)
            if isinstance(error, BlockingIOError):
                raise JournalBusyError(f"another process is using {self.path}; stop it first") from None
            raise

    def recover(self, number: int) -> list[bytes]:
        """The records after the checkpoint's `number`. Call it before the first `append`."""
        with self._writing:
            if number > self.last:  # the checkpoint holds records that were never committed
                self._rewrite(number, [])
                self.last = self._durable = number
            return read(self.path).after(number)

    def append(self, record: bytes) -> int:
        """Queue a record and return its number. After a failed commit it raises until the disk is well."""
        require(len(record) <= MAX_RECORD_BYTES, "a journal record must be smaller than 4 GiB")
        if self._failed:
            self.commit()
        with self._appending:
            self._pending.append(record)
            self.last += 1
            return self.last

    def commit(self, number: int | None = None) -> None:
        """Return once this record (by default the last) and all before it are on disk.

        After an `OSError` the records stay queued, and the next commit tries them again.
        """
        number = self.last if number is None else number
        if number <= self._durable:
            return
        with self._writing:
            if number <= self._durable:
                return
            records = self._pending[:]
            group = _group(self._marker, records)
            try:
                with self.path.open("r+b") as file:
                    file.truncate(self.size)  # drops a torn tail
                    file.seek(self.size)
                    file.write(group)
                    file.flush()
                    os.fsync(file.fileno())
            except OSError:
                self._failed = True
                raise
            with self._appending:
                del self._pending[: len(records)]
            self._failed = False
            self.size += len(group)
            self._durable += len(records)

    def truncate(self, number: int) -> None:
        """Drop the records up to `number`, which a checkpoint on disk now holds."""
        with self._writing:
            self.commit(number)
            self._rewrite(number, [] if number == self._durable else read(self.path).after(number))

    def close(self) -> None:
        """Commit what is queued, and let another owner in."""
        with self._writing:
            if self._owner >= 0:
                try:
                    self.commit()
                finally:
                    os.close(self._owner)
                    self._owner = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def _rewrite(self, dropped: int, records: Sequence[bytes]) -> None:
        marker = secrets.token_bytes(8)
        header = _HEADER.pack(MAGIC, marker, dropped)
        content = header + _WORD.pack(zlib.crc32(header)) + (_group(marker, records) if records else b"")
        with replacing(self.path) as file:
            file.write(content)
        self._marker, self.size = marker, len(content)


def read(path: str | os.PathLike[str]) -> Contents:
    """Read a log without owning it. Read it before its checkpoint, which can then only be newer."""
    content = Path(path).read_bytes()
    if not content:
        return Contents(b"", 0, [], 0)
    damaged = ModelFileError(f"{path} is damaged; restore it, or delete it to go on from the last checkpoint")
    header, at = content[: _HEADER.size], _HEADER.size + _WORD.size
    if not header.startswith(MAGIC) or content[_HEADER.size : at] != _WORD.pack(zlib.crc32(header)):
        raise damaged
    _, marker, dropped = _HEADER.unpack(header)
    records: list[bytes] = []
    while at + _GROUP.size <= len(content):
        mark, length, checksum = _GROUP.unpack_from(content, at)
        body = content[at + _GROUP.size : at + _GROUP.size + length]
        if mark != marker or not length or len(body) != length or zlib.crc32(body) != checksum:
            if content.find(marker, at + 1) >= 0:  # a later group proves that this one was once whole
                raise damaged
            break
        records += _records(body)
        at += _GROUP.size + length
    return Contents(marker, dropped, records, at)


def _group(marker: bytes, records: Sequence[bytes]) -> bytes:
    body = b"".join(piece for record in records for piece in (_WORD.pack(len(record)), record))
    return _GROUP.pack(marker, len(body), zlib.crc32(body)) + body


def _records(body: bytes) -> list[bytes]:
    records, end = [], 0
    while end < len(body):
        start = end + _WORD.size
        end = start + int.from_bytes(body[end:start], "little")
        records.append(body[start:end])
    return records
