"""Passing chunks on: small ones joined, and the next ones read on a thread of their own."""

import bisect
import contextlib
import queue
import threading
import weakref
from collections.abc import Callable, Generator, Iterator
from itertools import accumulate

import pyarrow as pa

from streamml.sources.arrow import empty_batch
from streamml.sources.protocol import Chunk, Position
from streamml.sources.streams import PATIENCE

_SMALL_ROWS = 8192
_MAX_JOINED = 512
_MAX_JOINED_BYTES = 8 << 20
_CHUNKS_AHEAD = 1


def joined(chunks: Generator[Chunk], batch_size: int) -> Generator[Chunk]:
    """Small chunks with the same columns as one, since each chunk costs a model some fixed time."""
    held: list[Chunk] = []
    n_rows = n_bytes = 0
    with contextlib.closing(chunks):
        try:
            for chunk in chunks:
                batch = chunk.batch
                small = batch.num_rows < _SMALL_ROWS
                if held and not (
                    small and n_rows + len(batch) <= batch_size and _alike(batch, held[0].batch)
                ):
                    yield _join(held)
                if not small:
                    yield chunk
                    continue
                if not held:
                    n_rows = n_bytes = 0
                held.append(chunk)
                n_rows, n_bytes = n_rows + batch.num_rows, n_bytes + batch.get_total_buffer_size()
                if n_rows >= batch_size or n_bytes > _MAX_JOINED_BYTES or len(held) >= _MAX_JOINED:
                    yield _join(held)
        except Exception:
            if held:  # the rows before a fault are good, whatever the batch size
                yield _join(held)
            raise
        if held:
            yield _join(held)


def _alike(first: pa.RecordBatch, second: pa.RecordBatch) -> bool:
    return bool(first.schema.equals(second.schema))


def _join(held: list[Chunk]) -> Chunk:
    """Empties the list."""
    chunks = held.copy()
    held.clear()
    if len(chunks) == 1:
        return chunks[0]
    starts = [0, *accumulate(chunk.batch.num_rows for chunk in chunks)]
    locators = [chunk.locate for chunk in chunks]

    def locate(row: int) -> tuple[str, int]:
        at = bisect.bisect(starts, row) - 1
        return locators[at](row - starts[at])

    return chunks[-1]._replace(
        batch=pa.concat_batches([chunk.batch for chunk in chunks]),
        rejects=[reject for chunk in chunks for reject in chunk.rejects],
        locate=locate,
        notes=[note for chunk in chunks for note in chunk.notes],
    )


def idle_chunk(position: Position) -> Chunk:
    """What a live source yields when nothing is new."""
    return Chunk(empty_batch(pa.schema([])), [], lambda row: ("", 0), position, None)


class ReadAhead:
    """A source that decodes a few chunks ahead. Arrow does so without the GIL, beside the learning."""

    def __init__(
        self, chunks: Generator[Chunk], stop: threading.Event, is_waiting: Callable[[], bool], start: Position
    ) -> None:
        """`is_waiting` says whether a silence is the source's, and not just the time that decoding takes."""
        self._stop, self._is_waiting, self._position = stop, is_waiting, start
        self._queue: queue.Queue[Chunk | BaseException] = queue.Queue(_CHUNKS_AHEAD)
        self._thread = threading.Thread(target=_pump, args=(chunks, self._queue, stop), daemon=True)
        self._thread.start()
        # Python must not exit while the thread is inside Arrow, and a source that is dropped must stop.
        self._finish = weakref.finalize(self, _finish, self._thread, self._queue, stop)

    def __iter__(self) -> Iterator[Chunk]:
        return self

    def __next__(self) -> Chunk:
        while not self._stop.is_set():
            try:
                item = self._queue.get(timeout=PATIENCE)
            except queue.Empty:
                if self._is_waiting():
                    return idle_chunk(self._position)
                continue
            if isinstance(item, BaseException):
                self.close()
                raise item
            self._position = item.position
            return item
        raise StopIteration

    def close(self) -> None:
        self._finish()


def _pump(chunks: Generator[Chunk], ready: queue.Queue[Chunk | BaseException], stop: threading.Event) -> None:
    ending: BaseException = StopIteration()
    try:
        with contextlib.closing(chunks):
            for chunk in chunks:
                if stop.is_set():
                    return
                ready.put(chunk)
                if stop.is_set():
                    return
    except BaseException as error:
        ending = error
    if not stop.is_set():
        ready.put(ending)


def _finish(
    thread: threading.Thread, ready: queue.Queue[Chunk | BaseException], stop: threading.Event
) -> None:
    stop.set()
    with contextlib.suppress(queue.Empty):
        while True:  # makes room for a `put` that is waiting
            ready.get_nowait()
    if thread is not threading.current_thread():
        thread.join(timeout=10)
