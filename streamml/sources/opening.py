"""Opening whatever the user names as a source."""

import contextlib
import importlib
import os
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamml.core.errors import InputError, require
from streamml.core.wording import counted
from streamml.sources.arrow import is_arrow, is_in_memory
from streamml.sources.flow import ReadAhead, joined
from streamml.sources.listing import File, is_uri, list_files
from streamml.sources.protocol import Chunk, Position, ReadOptions, Reject, Source
from streamml.sources.sequence import InTurn

_BROKERS = ("kafka://", "redis://", "rediss://")
_REJECTS_SHOWN = 5


def open_source(sources: Any, options: ReadOptions, position: Position | None = None) -> Source:
    """Open paths, folders, globs, URIs, "-" or Arrow objects as one stream, from the start or a position."""
    sources = list(sources) if isinstance(sources, list | tuple) else [sources]
    sources = [os.fspath(source) if isinstance(source, os.PathLike) else source for source in sources]
    require(sources, "name at least one source")
    if any(isinstance(source, str) and source.startswith(_BROKERS) for source in sources):
        require(len(sources) == 1, "a broker must be the only source")
        brokers = importlib.import_module("streamml.sources.brokers")
        source: Source = brokers.open_broker(sources[0], options, position)
        return source
    notes: list[str] = []
    stop = threading.Event()
    if options.follow and not any(map(_is_pipe, sources)):  # a pipe is followed in any case
        from streamml.sources.follow import Follower

        local = all(isinstance(source, str) and not is_uri(source) for source in sources)
        require(local, "--follow takes local files, folders and globs, a pipe or a broker")
        follower = Follower(sources, options, position, stop)
        return ReadAhead(follower.chunks(), stop, lambda: follower.caught_up, position or {})
    items = [item for source in sources for item in _items(source, notes)]
    files = [item for item in items if isinstance(item, File)]
    piped = any(file.size is None for file in files)
    chunks = _with_notes(InTurn(items, options, position, stop).chunks(), notes)
    if not piped and all(isinstance(item, File) or is_in_memory(item) for item in items):
        chunks = joined(chunks, options.batch_size)
    if len(files) < len(items):  # an object may be tied to the caller's thread
        return chunks
    return ReadAhead(chunks, stop, lambda: piped, position or {})


def read(
    source: Any, *, on_reject: Callable[[Reject], object] | None = None, **options: Any
) -> Iterator[pa.RecordBatch]:
    """Yield the rows of any source that the command line takes, or of a table or query, as Arrow batches.

    The keywords are those of `ReadOptions`, such as `columns`, `text`, `encoding` and `follow`. A row that
    cannot be read is passed to `on_reject`; without one, it is skipped with a warning.

    >>> table = pa.table({"site": ["news", "shop", "news"], "clicked": [0, 1, 0]})
    >>> [batch.to_pydict() for batch in read(table, columns=["SITE"], batch_size=2)]
    [{'site': ['news', 'shop']}, {'site': ['news']}]
    """
    return _batches(open_source(source, ReadOptions(**options)), on_reject)


def _batches(source: Source, on_reject: Callable[[Reject], object] | None) -> Iterator[pa.RecordBatch]:
    n_skipped = 0
    with contextlib.closing(source):
        for chunk in source:
            for note in chunk.notes:
                warnings.warn(note, stacklevel=2)
            for reject in chunk.rejects:
                if on_reject:
                    on_reject(reject)
                elif (n_skipped := n_skipped + 1) <= _REJECTS_SHOWN:
                    warnings.warn(
                        f"{reject.file}, line {reject.line} is skipped: {reject.reason}", stacklevel=2
                    )
            if chunk.batch.num_rows:
                yield chunk.batch
    if n_skipped > _REJECTS_SHOWN:
        warnings.warn(f"{counted(n_skipped, 'bad row')} skipped in all; on_reject= gets each", stacklevel=2)


def is_live(source: Any) -> bool:
    """Whether it is a pipe or a broker, which cannot be read a second time."""
    return _is_pipe(source) or (isinstance(source, str) and source.startswith(_BROKERS))


def _is_pipe(source: Any) -> bool:
    return isinstance(source, str) and (source == "-" or Path(source).is_fifo())


def _items(source: Any, notes: list[str]) -> Sequence[Any]:
    if isinstance(source, str):
        return list_files(source, notes)
    if not is_arrow(source) or hasattr(source, "readline"):
        hint = "call its collect() first" if hasattr(source, "collect") else "give a path, a table or a query"
        if isinstance(source, dict):
            hint = "make a table with pyarrow.table(columns) or pyarrow.Table.from_pylist(rows)"
        raise InputError(f"a {type(source).__name__} is not a source; {hint}")
    return [source]


def _with_notes(chunks: Generator[Chunk], notes: list[str]) -> Generator[Chunk]:
    with contextlib.closing(chunks):
        for chunk in chunks:
            yield chunk._replace(notes=[*notes, *chunk.notes]) if notes else chunk
            notes = []
