"""Cutting a stream into partitions, and reading one of them a round at a time."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamml.core.errors import require
from streamml.engine.feeds import Feed
from streamml.engine.job import Job
from streamml.engine.places import is_path, without_credentials
from streamml.sources import Chunk, Position
from streamml.sources.arrow import is_in_memory
from streamml.sources.listing import list_files
from streamml.sources.streams import format_by_name

STRIPE_ROWS = 4096
_EVEN_ENOUGH = 1.2  # the largest partition over the mean
_LARGE_BYTES = 64 << 20


class Partition(NamedTuple):
    sources: tuple[Any, ...]
    row_groups: tuple[int, int] = (0, 1)  # (i, n): every nth row group, from the ith
    stripes: tuple[int, int] = (0, 1)  # the same for runs of `STRIPE_ROWS` rows, all of which are decoded

    def description(self) -> list[Any]:
        """What a checkpoint knows it by."""
        names = [without_credentials(source) for source in self.sources if isinstance(source, str)]
        return [names, self.row_groups, self.stripes]


class Cursor(NamedTuple):
    """A place between any two rows of a partition. It is plain data, so any worker can go on from it."""

    hints: dict[str, Any]  # how its columns are read
    position: Position | None = None
    rows_before: int = 0  # before that position
    rows_after: int = 0
    progress: float = 0.0
    ended: bool = False

    @property
    def rows(self) -> int:
        return self.rows_before + self.rows_after


def anywhere(source: Any) -> Any:
    """A source as a process in another folder must name it."""
    in_a_file = is_path(source) and not Path(source).is_fifo() and not Path(source).is_char_device()
    remote = isinstance(source, str) and "://" in source and not source.startswith(("kafka:", "redis"))
    require(
        in_a_file or remote or is_in_memory(source),
        "workers read files, or a table in memory; save a pipe, query or broker's messages to a file first",
    )
    return str(Path(source).expanduser().absolute()) if in_a_file else source


def plan_partitions(sources: Sequence[Any], count: int, warn: Callable[[str], None]) -> list[Partition]:
    """Whole files if they share out evenly, else Parquet's row groups, else stripes of rows."""
    if all(isinstance(source, str) and without_credentials(source) == source for source in sources):
        files = [file for source in sources for file in list_files(source, [])]
        hands: list[list[str]] = [[] for _ in range(count)]
        loads = np.zeros(count)
        for file in files:  # in order, so that all partitions move through time together
            lightest = int(loads.argmin())
            hands[lightest].append(file.name)
            loads[lightest] += (file.size or 0) + 1
        uneven = not loads.all() or loads.max() > _EVEN_ENOUGH * loads.mean()
        if uneven and all(_count_row_groups(file) >= count for file in files):
            return [Partition(tuple(sources), row_groups=(at, count)) for at in range(count)]
        if loads.all():
            return [Partition(tuple(hand)) for hand in hands]
        if loads.sum() > _LARGE_BYTES:
            warn(f"each worker must decode the whole source; {count} or more files or row groups are faster")
    return [Partition(tuple(sources), stripes=(at, count)) for at in range(count)]


def _count_row_groups(file: Any) -> int:
    import pyarrow.parquet

    if format_by_name(file.name) != "parquet":
        return 0
    try:
        return int(pyarrow.parquet.read_metadata(file.path, filesystem=file.filesystem).num_row_groups)
    except (OSError, pyarrow.ArrowException):  # its reader will say what is wrong with it
        return 0


class PartitionReader:
    """Gives exactly the rows asked for, so that rounds do not depend on the source's chunks."""

    def __init__(self, partition: Partition, job: Job, cursor: Cursor) -> None:
        self.notes: list[str] = []
        hints = cursor.hints | {"share": partition.row_groups}
        self._feed = Feed(partition.sources, job, hints, cursor.position, self.notes.append)
        self._stripe, self._n_stripes = partition.stripes
        self._chunk: Chunk | None = None
        self.cursor = cursor

    def chunks(self, until: int) -> Iterator[Chunk]:
        """The rows up to the `until`th. The cursor moves as they are taken."""
        goal = until * self._n_stripes
        while (chunk := self._chunk or next(self._feed.chunks, None)) is not None:
            self._chunk, size = chunk, chunk.batch.num_rows
            first, start = self.cursor.rows_before, self.cursor.rows_after
            stop = min(size, goal - first)
            yield from self._own(chunk, first, start, stop)
            if stop < size:
                self.cursor = self.cursor._replace(rows_after=stop)
                return
            if chunk.rejects and not self._stripe:
                yield chunk._replace(batch=chunk.batch.slice(0, 0))
            self._chunk = None
            self.cursor = Cursor(
                self.cursor.hints, chunk.position, first + size, max(start - size, 0), chunk.progress or 0.0
            )
        self.cursor = self.cursor._replace(progress=1.0, ended=True)

    def close(self) -> None:
        self._feed.close()

    def _own(self, chunk: Chunk, first: int, start: int, stop: int) -> Iterator[Chunk]:
        while start < stop:
            stripe = (first + start) // STRIPE_ROWS
            end = stop if self._n_stripes == 1 else min(stop, (stripe + 1) * STRIPE_ROWS - first)
            if stripe % self._n_stripes == self._stripe:
                yield _sliced(chunk, start, end)
            start = end


def _sliced(chunk: Chunk, start: int, end: int) -> Chunk:
    return chunk._replace(
        batch=chunk.batch[start:end], rejects=(), locate=lambda row: chunk.locate(start + row)
    )
