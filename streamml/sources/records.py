"""Grouping lines of CSV into records, so that a stray quote costs one line and not the rest of the file."""

import csv
import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.sources.dialect import Dialect
from streamml.sources.limits import MAX_LINE_BYTES

MAX_OPEN_BYTES = MAX_LINE_BYTES // 2  # of a record whose quote is still open
_MAX_LINES_READ_AGAIN = 2_000_000


class Records(NamedTuple):
    texts: dict[int, bytes]  # by the index of the first line; blank lines are left out
    unclosed: dict[int, bytes]  # lines that open a quote which nothing closes properly
    n_lines: int  # those used: the rest begin a record that later text may finish
    rest: int  # the number of bytes not used


def group_records(text: bytes, dialect: Dialect, final: bool) -> Records:
    lines = text.splitlines(keepends=True)
    texts: dict[int, bytes] = {}
    unclosed: dict[int, bytes] = {}
    at = read_again = 0
    while at < len(lines):
        line, end = lines[at], at + 1
        if b'"' in line and leaves_quote_open(line, dialect):
            end, sound = _record_end(lines, at, dialect)
            if end > len(lines) and not final and (rest := sum(map(len, lines[at:]))) < MAX_OPEN_BYTES:
                return Records(texts, unclosed, at, rest)
            if not sound:
                read_again += end - at
                require(read_again < _MAX_LINES_READ_AGAIN, "many of its lines open a quote; close them")
                unclosed[at] = line
                at += 1
                continue
            line = b"".join(lines[at:end])
        if line.strip():
            texts[at] = _without_padding(line, dialect) if dialect.padded and b' "' in line else line
        at = end
    return Records(texts, unclosed, at, 0)


def record_ends(text: bytes, dialect: Dialect) -> tuple[Array, Array] | None:
    """If every quote is where RFC 4180 allows: where each whole record ends, in bytes and in lines."""
    if dialect.padded or (b"\r" in text and text.count(b"\r") != text.count(b"\r\n")):
        return None
    content = np.frombuffer(b"\n" + text + b"\n", np.uint8)
    quotes = np.flatnonzero(content == ord('"'))
    neighbours = np.concatenate([content[quotes[::2] - 1], content[quotes[1::2] + 1]])
    if not np.isin(neighbours, list(f'"\r\n{dialect.separator}'.encode())).all():
        return None
    ends = np.flatnonzero(content[1:-1] == ord("\n")) + 1
    outside = np.flatnonzero(np.searchsorted(quotes, ends) % 2 == 0)
    return ends[outside], outside + 1


def leaves_quote_open(line: bytes, dialect: Dialect) -> bool:
    reader = csv.reader([_letters(line), ""], delimiter=dialect.separator, skipinitialspace=dialect.padded)
    next(reader)
    return reader.line_num > 1


def _record_end(lines: list[bytes], start: int, dialect: Dialect) -> tuple[int, bool]:
    """Where the record ends (past the lines if they run out), and whether it is well formed."""

    def onwards() -> Iterator[str]:
        yield from (_letters(lines[at]) for at in range(start, len(lines)))
        yield ""

    reader = csv.reader(onwards(), delimiter=dialect.separator, skipinitialspace=dialect.padded, strict=True)
    try:
        sound = len(next(reader)) == len(dialect.names)
    except csv.Error:
        sound = False
    return start + reader.line_num, sound


def _without_padding(record: bytes, dialect: Dialect) -> bytes:
    """Arrow takes a quote that follows a space for part of the value."""
    cells = next(csv.reader([_letters(record)], delimiter=dialect.separator, skipinitialspace=True))
    csv.writer(written := io.StringIO(), delimiter=dialect.separator).writerow(cells)
    return written.getvalue().encode("latin-1")


def _letters(line: bytes) -> str:
    """One letter a byte: separators and quotes are ASCII, so nothing needs decoding."""
    return line.decode("latin-1")
