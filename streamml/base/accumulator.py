"""What every metric and statistic shares: one row or many, a window, and merging."""

import struct
import threading
from collections.abc import Sequence, Sized
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from streamml.base import labels
from streamml.core.arrays import Array, read_only
from streamml.core.errors import InputError, require
from streamml.core.jit import lean_kernel
from streamml.core.state import Part, Stateful
from streamml.features.batches import frame_library

MAX_WINDOW = 10_000_000
QUEUE_BYTES = 1 << 16
_CHUNK_ROWS = 1 << 14  # what is derived from this many rows stays in the processor's cache
SHORT_COLUMN = 512  # up to here, the fixed costs of Arrow outweigh its speed
_PLAIN_TYPES = {pa.bool_().id, pa.float64().id, pa.int64().id}
_PLAIN_NAMES = {"BoolDType", "Float64DType", "Int64DType", "Boolean", "Float64", "Int64"}
_ONES = read_only(np.ones(SHORT_COLUMN))
PACK = [struct.Struct(f"{width}d").pack for width in range(5)]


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
        self._queue = bytearray()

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
        """Queue a record. Extending the queue is atomic, so this takes no lock.

        An `update` may do the same by itself for the usual types: a call costs as much as the work.
        """
        self._queue += PACK[self._width](*record)
        if len(self._queue) >= QUEUE_BYTES:
            self._drain()

    def _put_many(self, *columns: Array) -> None:
        with self._lock:
            if len(columns[0]) <= SHORT_COLUMN:
                self._queue += np.array(columns, np.float64).tobytes("F")
                if len(self._queue) >= QUEUE_BYTES:
                    self._drain()
            else:
                self._drain()
                self._take(columns)

    def _drain(self) -> None:
        with self._lock:
            if records := bytes(self._queue):
                del self._queue[: len(records)]
                self._take(list(np.frombuffer(records).reshape(-1, self._width).T))

    def _take(self, columns: Sequence[Array]) -> None:
        """Count or keep the records, but for those with an absent value or no weight."""
        for start in range(0, len(columns[0]), _CHUNK_ROWS):
            chunk = [_floats(column[start : start + _CHUNK_ROWS]) for column in columns]
            *values, w = chunk
            if _outside(w, 5e-324, np.inf) or any(_outside(value, 0.0, np.inf) for value in values):
                kept = ~np.isnan(chunk).any(axis=0) & (w != 0)
                chunk = [read_only(column[kept]) for column in chunk]
            if self.window is not None:
                self._keep(chunk, self.window)
            elif len(chunk[0]):
                self._count(*chunk)

    def _keep(self, columns: Sequence[Array], window: int) -> None:
        self._n_recent += len(columns[0])
        places = np.arange(self._n_recent - min(len(columns[0]), window), self._n_recent)
        self._recent[:, places % window] = [column[-window:] for column in columns]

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

    def _check_codes(self, column: int, count: int) -> None:
        """For `_restored`: the window's records name only that many labels."""
        codes = self._recent[column, : self._n_recent]
        require(((codes >= 0) & (codes < count)).all(), "the window names a label that was never seen")


def same_length(*columns: Sized) -> int:
    """The length that the columns share."""
    lengths = [len(column) for column in columns]
    if len(set(lengths)) > 1:
        raise InputError(f"the columns differ in length: {' and '.join(map(str, lengths))} rows")
    return lengths[0]


def plain_array(column: Any) -> Array | None:
    """A column of booleans or numbers, by a shorter way than through Arrow's kernels. Nulls may be NaN."""
    if type(column) is list:
        plain = len(column) <= SHORT_COLUMN and set(map(type, column)) in ({float}, {bool})
        return np.array(column) if plain else None
    if isinstance(column, pa.Array):
        if column.null_count or column.type.id not in _PLAIN_TYPES:
            return None
        column = column.to_numpy(zero_copy_only=False)
    elif frame_library(column) in ("pandas", "polars"):
        plain = type(getattr(column, "dtype", None)).__name__ in _PLAIN_NAMES
        column = column.to_numpy() if plain else None
    return column if type(column) is np.ndarray and column.ndim == 1 and column.dtype.kind in "biuf" else None


def read_values(column: Any, what: str = "value") -> Array:
    """`labels.read_numbers`, with no copy of a column that is sound as it stands."""
    if (array := plain_array(column)) is not None:
        numbers = _floats(array)
        if not _outside(numbers, 0.0, labels.MAX_MAGNITUDE):
            return numbers
    return labels.read_numbers(column, what)


def read_weights(w: Any, n_rows: int) -> Array:
    """`labels.read_weights`, with no memory spent on the default."""
    if w is not None:
        return labels.read_weights(w, n_rows)
    return _ONES[:n_rows] if n_rows <= SHORT_COLUMN else np.broadcast_to(1.0, n_rows)


def _floats(column: Array) -> Array:
    return read_only(np.asarray(column, np.float64))


@lean_kernel
def _outside(values: Array, smallest: float, largest: float) -> int:
    """How many values are NaN, or have a magnitude outside these bounds."""
    count = 0
    for row in range(len(values)):
        count += not ((abs(values[row]) >= smallest) & (abs(values[row]) <= largest))
    return count
