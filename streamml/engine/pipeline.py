"""Cuts chunks into blocks, and encodes the next ones on a thread while the loop learns."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import pyarrow as pa

from streamml.engine.intake import EventBatch
from streamml.engine.loop import Loop
from streamml.features.batches import blocks
from streamml.sources import Chunk

BACKLOG_ROWS = 1000  # a chunk this large is likely to have another behind it
_MOST_AHEAD = 2  # blocks: enough to cover the hashing of a new row group's dictionaries
_LARGER = 4  # than usual: a block leaves the cache anyway between threads, and each costs turns at the GIL


class Piece(NamedTuple):
    """A block of a chunk, admitted and ready to process."""

    chunk: Chunk
    events: EventBatch | None
    rejected: dict[int, str]  # by row of the chunk, for all its pieces so far
    last: bool


def pieces(chunks: Iterable[Chunk], loop: Loop, learn: bool) -> Generator[Piece]:
    """Blocks encoded ahead are encoded again if one before them brings a new column or label."""
    cuts: Iterator[tuple[Chunk, pa.RecordBatch]] = (
        (chunk, batch) for chunk in chunks for batch in blocks(chunk.batch, _LARGER) or [chunk.batch]
    )
    waiting: deque[tuple[Chunk, pa.RecordBatch]] = deque()
    encoding: deque[Future[Any]] = deque()  # of the first of those that wait
    start = depth = 0
    rejected: dict[int, str] = {}
    with ThreadPoolExecutor(1, "streamml-encode") as encoder:
        while cut := waiting.popleft() if waiting else next(cuts, None):
            chunk, batch = cut
            events, reasons = encoding.popleft().result() if encoding else loop.prepare(batch)
            if events and learn and loop.admit(events):
                depth = 0
                while encoding:
                    encoding.pop().cancel()
            depth = min(depth + 1, _MOST_AHEAD)
            # After a small chunk a live source may have nothing, and its rows should not wait for more.
            while len(waiting) < depth and (waiting or [cut])[-1][0].batch.num_rows >= BACKLOG_ROWS:
                if not (following := next(cuts, None)):
                    break
                waiting.append(following)
            while len(encoding) < min(depth, len(waiting)):
                encoding.append(encoder.submit(loop.prepare, waiting[len(encoding)][1]))
            rejected |= {start + row: reason for row, reason in reasons.items()}
            start += batch.num_rows
            yield Piece(chunk, events, rejected, start == chunk.batch.num_rows)
            if start == chunk.batch.num_rows:
                start, rejected = 0, {}
