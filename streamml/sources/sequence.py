"""Several files and Arrow objects as one source."""

import threading
from collections.abc import Generator, Iterator, Sequence
from itertools import accumulate, takewhile, zip_longest
from typing import Any

from streamml.core.errors import InputError, require
from streamml.sources import arrow
from streamml.sources.files import FileReader
from streamml.sources.listing import File
from streamml.sources.partitions import partition_values, with_partitions
from streamml.sources.protocol import Chunk, Position, ReadOptions
from streamml.sources.streams import format_by_name, naming

_TINY_BYTES = 32 << 10
_MOST_TOGETHER = 128


class InTurn:
    """Reads the sources one after another. A position that does not fit them is refused at once."""

    def __init__(
        self, sources: Sequence[Any], options: ReadOptions, position: Position | None, stop: threading.Event
    ) -> None:
        self._sources, self._options = sources, options
        self._files = [source if isinstance(source, File) else _stand_in(source) for source in sources]
        self._stamps = [file.stamp for file in self._files]
        if position:
            require("files" in position, "the earlier run had --follow, so this one must too")
            _check_same(position["files"], self._stamps)
        self._start = (position["file"], position["cursor"]) if position else (0, None)
        self._reader = FileReader(options, position["memory"] if position else None, stop)
        self._partitions = partition_values([file.name for file in self._files], options)
        sizes = [file.size for file in self._files]
        self._ends = [0] if None in sizes else [0, *accumulate(size or 0 for size in sizes)]

    def chunks(self) -> Generator[Chunk]:
        index, cursor = self._start
        while index < len(self._files):
            yield from self._one(index, cursor)
            n_tiny = self._n_tiny_like(index)
            index, cursor = index + 1, None
            if n_tiny and (chunk := self._reader.together(self._files[index : index + n_tiny])):
                yield self._placed(chunk, index, index + n_tiny, 0.0)
            else:
                for tiny in range(index, index + n_tiny):
                    yield from self._one(tiny, None)
            index += n_tiny

    def _one(self, index: int, cursor: Position | None) -> Iterator[Chunk]:
        source, file = self._sources[index], self._files[index]
        chunks = self._reader.chunks(file, cursor) if source is file else self._object(index, cursor)
        return (self._placed(chunk, index, index, chunk.progress) for chunk in chunks)

    def _object(self, index: int, cursor: Position | None) -> Iterator[Chunk]:
        name, batches = self._files[index].name, arrow.object_batches(self._sources[index])
        with naming(name):
            yield from arrow.numbered(name, batches, self._options, cursor, checked=True)

    def _n_tiny_like(self, index: int) -> int:
        """The number of tiny local text files that follow this one in its folder and format."""

        def sort_of(file: File) -> tuple[str, str | None]:
            return file.name.rpartition("/")[0], format_by_name(file.name)

        sort = sort_of(self._files[index])
        following = self._files[index + 1 : index + 1 + _MOST_TOGETHER] if sort[1] in ("csv", "jsonl") else []
        tiny = takewhile(lambda file: 0 < (file.size or 0) < _TINY_BYTES and not file.filesystem, following)
        return len(list(takewhile(lambda file: sort_of(file) == sort, tiny)))

    def _placed(self, chunk: Chunk, origin: int, index: int, share: float | None) -> Chunk:
        """The chunk, which is from file `origin` and ends at `share` of file `index`, as one of the whole."""
        if total := self._ends[-1]:
            share = (self._ends[index] + (share or 0) * (self._files[origin].size or 0)) / total
        return chunk._replace(
            batch=with_partitions(chunk.batch, self._partitions[origin]),
            position={"files": self._stamps, "file": index, "memory": self._reader.memory} | chunk.position,
            progress=share if total or len(self._files) == 1 else None,
        )


def _stand_in(source: Any) -> File:
    return File(f"<{type(source).__name__}>", None, 0, "")


def _check_same(before: list[list[Any]], now: list[list[Any]]) -> None:
    for old, new in zip_longest(before, now):
        if old == new:
            continue
        if old and all(old[0] != stamp[0] for stamp in now):
            change = f"{old[0]} is gone"
        elif old and new and old[0] == new[0]:
            change = f"{old[0]} has another size or modification time"
        else:
            change = f"{(new or old)[0]} is new, or in another place"
        remedy = "restore it, or start again without that checkpoint"
        raise InputError(f"the source has changed since the earlier run: {change}; {remedy}")
