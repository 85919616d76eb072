"""What every source offers: batches, the rows set aside, and a position to go on from."""

import codecs
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import pyarrow as pa

from streamml.core.errors import InputError, require
from streamml.core.names import canonical

Position: TypeAlias = dict[str, Any]  # plain JSON; only the source that made it looks inside
FORMATS = ("csv", "tsv", "jsonl", "parquet", "arrow")
_MARKS = {"point": ".", "comma": ","}
CHANGED = "it is not what the earlier run read; restore it, or start again without that checkpoint"


@dataclass(frozen=True)
class ReadOptions:
    """How to read. Names match whatever their case and surrounding spaces; unknown ones are no error.

    `text`, `times`, `numbers` and `labels` steer CSV and JSON Lines. Other formats state their own types.
    """

    columns: Collection[str] | None = None  # keep only these; "a.b" keeps the struct "a"
    ignore: Collection[str] = ()
    text: Collection[str] = ()  # strings, as written
    times: Collection[str] = ()  # timestamps or numbers; any other value makes the row bad
    numbers: Collection[str] = ()  # numeric, whatever the first rows hold
    labels: Collection[str] = ()  # strings, for the caller to judge; "NA", "null" and the like are absent
    encoding: str = "utf-8"
    follow: bool = False
    batch_size: int = 65_536  # the most rows in a chunk
    format: str | None = None  # csv, tsv, jsonl, parquet or arrow; by default the name or content tells
    date_format: str | None = None  # strptime's spelling of the `times` columns, such as "%d/%m/%Y"
    decimal: str | None = None  # "point" or "comma", in CSV; by default the numbers tell
    share: tuple[int, int] = (0, 1)  # (i, n): only every nth row group of a Parquet file, from the ith

    def __post_init__(self) -> None:
        for role in ("columns", "ignore", "text", "times", "numbers", "labels"):
            if (names := getattr(self, role)) is not None:
                names = [names] if isinstance(names, str) else names
                object.__setattr__(self, role, frozenset(map(canonical, names)))
        require(self.batch_size >= 1, f"batch_size must be at least 1, not {self.batch_size}")
        require(self.format in (None, *FORMATS), f"unknown format {self.format!r}; use {', '.join(FORMATS)}")
        require(
            self.date_format is None or "%" in self.date_format,
            f"--date-format takes strptime's codes, such as %d/%m/%Y %H:%M, not {self.date_format!r:.60}",
        )
        require(self.decimal in (None, *_MARKS), f"--decimal takes point or comma, not {self.decimal!r:.60}")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise InputError(f"unknown --encoding {self.encoding!r}; try utf-8, cp1252 or utf-16") from None
        object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)

    @property
    def decimal_mark(self) -> str | None:
        return _MARKS.get(self.decimal or "")

    def keeps(self, name: str) -> bool:
        """Whether the column with this name is read."""
        name = canonical(name)
        if within(name, self.ignore):
            return False
        if self.columns is None or within(name, self.columns):
            return True
        return any(kept.startswith(f"{name}.") for kept in self.columns)


def within(name: str, scopes: Collection[str]) -> bool:
    """Whether the canonical name is one of the scopes, or a part of one as "a.b" is of "a"."""
    while name not in scopes and "." in name:
        name = name.rpartition(".")[0]
    return name in scopes


class Reject(NamedTuple):
    """A row that was set aside. `line` counts from 1; in a format without lines it is the row's number."""

    file: str
    line: int
    reason: str
    text: str


class Chunk(NamedTuple):
    """Rows in stream order. Columns and their types may differ from one chunk to the next."""

    batch: pa.RecordBatch
    rejects: Sequence[Reject]  # rows that the reader set aside since the chunk before; not in `batch`
    locate: Callable[[int], tuple[str, int]]  # a row of `batch` -> its file and line
    position: Position  # reopening the source with it goes on exactly after this chunk
    progress: float | None  # the share of the source read so far, where its size is known
    notes: Sequence[str] = ()  # warnings for the user, such as a title that was skipped
    skipped: Sequence[str] = ()  # the columns that the options left out


class Source(Protocol):
    """Chunks in order. A live source with nothing new yields an empty chunk about every 0.2 seconds."""

    def __iter__(self) -> Iterator[Chunk]: ...

    def __next__(self) -> Chunk: ...

    def close(self) -> None:
        """Stop reading ahead and release files and connections."""
