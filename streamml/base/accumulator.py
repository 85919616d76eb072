"""What every metric and statistic shares: one row or many, a window, and merging."""

import threading
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from streamml.core.arrays import Array, read_only
from streamml.core.errors import require
from streamml.core.state import Part, Stateful

MAX_WINDOW = 10_000_000
QUEUE_ROWS = 2048


class Accumulator(Stateful):
    """Counts over all rows, or over the last `window` of them.

    A subclass turns each row into a record of `_width` numbers, the last of which is its weight, and
    counts records strictly in order in `_count`. Single rows wait in a queue and then take the same
    path as a batch, so the state cannot depend on how they came. A window keeps its records and
    counts them afresh when read, so a row that has left it leaves no rounding error behind.
    """

    _parts = {"_recent": Part(), "_n_recent": Part()}
    _width: ClassVar[int]

    def __init__(self, window: int | None = None) -> None:
        require(
            window is None or (isinstance(window, int | np.integer) and 1 <= window <= MAX_WINDOW),
            f"window must be a whole number of rows from 1 to {MAX_WINDOW:,}, or None, not {window!r}",
        )
        self.window = window
        self._recent = np.zeros((self._width, window or 0))
        self._n_recent = 0
        self._queue: list[float] = []

    def _count(self, *columns: Array) -> None:
        """Add records to the counts. A negative weight takes a record back."""
        raise NotImplementedError

    def _absorb(self, other: Self, sign: int) -> None:
        """Add (1) or subtract (-1) another's counts."""
        raise NotImplementedError

    def _adopt(self, other: Self) -> dict[int, Array]:
        """Learn another's labels. For each column of codes, return our code for each of theirs."""
        return {}

    def _put(self, record: tuple[float, ...]) -> None:
        # Extending a list is atomic, so the common case takes no lock.
        queue = self._queue
        queue += record
        if len(queue) >= QUEUE_ROWS * 3:
            self._drain()

    def _put_many(self, *columns: Array) -> None:
        with self._lock:
            self._drain()
            self._take(columns)

    def _drain(self) -> None:
        with self._lock:
            if size := len(self._queue):
                records = np.fromiter(self._queue, np.float64, size)
                del self._queue[:size]
                self._take(list(records.reshape(-1, self._width).T))

    def _take(self, columns: Sequence[Array]) -> None:
        """Count or keep the records, but for those with an absent value or no weight."""
        if not len(columns[0]):
            return
        if not columns[-1].all() or any(np.isnan(column.min()) for column in columns):
            kept = (columns[-1] != 0) & ~np.logical_or.reduce([np.isnan(column) for column in columns])
            return self._take([column[kept] for column in columns])
        if self.window is None:
            return self._count(*(read_only(np.asarray(column, np.float64)) for column in columns))
        self._n_recent += len(columns[0])
        places = np.arange(self._n_recent - min(len(columns[0]), self.window), self._n_recent)
        self._recent[:, places % self.window] = [column[-self.window :] for column in columns]

    def _last(self, n_rows: int) -> Array:
        """The newest records that the window still holds, oldest first."""
        size = self._recent.shape[1]
        places = np.arange(self._n_recent - min(n_rows, size), self._n_recent)
        return self._recent[:, places % size]

    def _counted(self) -> Self:
        """The accumulator whose counts are to be read: this one, or one for the window. Hold `_lock`."""
        self._drain()
        if self.window is None:
            return self
        fresh = type(self)(**{**self._arguments(), "window": None})
        fresh._append(self, self._n_recent)
        return fresh

    def _append(self, other: Self, n_rows: int) -> None:
        records = other._last(n_rows)
        for column, codes in self._adopt(other).items():
            records[column] = codes[records[column].astype(np.intp)]
        self._take(list(records))

    def _merge_parts(self, others: Sequence[Self], base: Self) -> dict[str, Any]:
        """Counts add up. Windows are laid end to end, in the order given."""
        merged = self.clone()
        for place, other in enumerate(others):
            with other._guard(), base._guard():
                if self.window is not None:
                    merged._append(other, other._n_recent - (base._n_recent if place else 0))
                    continue
                merged._absorb(other, 1)
                if place:
                    merged._absorb(base, -1)
        return {name: getattr(merged, name) for name in self._parts}

    def _guard(self) -> threading.RLock:
        self._drain()
        return self._lock

    def _restored(self) -> None:
        require(self._n_recent >= 0, "the window is out of bounds")


def same_length(*columns: Sequence[Hashable] | Array) -> int:
    """The length that the columns share."""
    lengths = [len(column) for column in columns]
    require(len(set(lengths)) == 1, f"the columns differ in length: {' and '.join(map(str, lengths))} rows")
    return lengths[0]
