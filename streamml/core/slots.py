"""A row for each of a bounded number of keys. When rows run out, the frequent keys keep theirs."""

import secrets
from typing import NamedTuple, Self

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.jit import helper, lean_kernel, prefetch
from streamml.core.state import Part, Stateful

USED, HAND = range(2)  # in `Directory.cursor`
COUNT, RANK = range(2)  # columns of `Directory.counts`
CANDIDATES = 16  # rows weighed for each eviction
# Where keys lie in the index never shows in a result, so it can be secret: nobody can make them pile up.
_SCATTER = secrets.randbits(62) | 1 << 62 | 1


class Directory(NamedTuple):
    """`Slots` as kernels read it."""

    keys: Array  # int64, by row
    counts: Array  # float64, by row: the weight seen since admission, and that plus the inherited rank
    cursor: Array  # int64
    places: Array  # int32, an index by open addressing: a row plus one, or 0 where free
    scatter: int


class Slots(Stateful):
    """Rows are given out in order. Then a new key evicts the lowest ranked of a few rows.

    It inherits that row's rank, as in Space-Saving (Metwally et al. 2005), so keys that were frequent
    long ago give way in the end.

    >>> slots = Slots(capacity=2)
    >>> [admit(slots.directory, key, 1.0) for key in (7, 7, 8, 9)]
    [(0, True), (0, False), (1, True), (1, True)]
    >>> slots.rows_of(np.array([7, 8, 9])).tolist()
    [0, -1, 1]
    """

    _parts = {"keys": Part(), "counts": Part(), "cursor": Part()}

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.keys, self.counts = np.zeros(capacity, np.int64), np.zeros((capacity, 2))
        self.cursor = np.zeros(2, np.int64)
        self._restored()

    @classmethod
    def holding(cls, keys: Array, capacity: int | None = None) -> Self:
        """These keys, in ascending order."""
        distinct = np.unique(keys)
        self = cls(capacity or len(distinct) + 1)
        self.keys[: len(distinct)], self.cursor[USED] = distinct, len(distinct)
        self._restored()
        return self

    @property
    def used(self) -> int:
        return int(self.cursor[USED])

    def rows_of(self, keys: Array) -> Array:
        """Each key's row, or -1."""
        rows = np.array(keys, np.int64)
        _find_all(self.directory, rows)
        return rows

    def _restored(self) -> None:
        sound = 0 <= self.used <= self.capacity and 0 <= self.cursor[HAND] < self.capacity
        require(sound and np.isfinite(self.counts[: self.used]).all(), "a table of keys is out of bounds")
        index = np.zeros(2 << int(self.capacity).bit_length(), np.int32)
        self.directory = Directory(self.keys, self.counts, self.cursor, index, _SCATTER)
        require(not self.used or _fill_index(self.directory), "a table holds a key twice")


@helper
def find(directory: Directory, key: int) -> int:
    """The key's row, or -1."""
    return int(np.int64(directory.places[_place(directory, key)])) - 1


@helper
def expect(directory: Directory, key: int) -> None:
    """Start loading what `find` will read first."""
    prefetch(directory.places, _home(directory, key))


@helper
def admit(directory: Directory, key: int, weight: float) -> tuple[int, bool]:
    """Count the key. Returns its row, and whether the row is new to it."""
    row = find(directory, key)
    is_new = row < 0
    if is_new:
        row = directory.cursor[USED]
        if row < len(directory.keys):
            directory.cursor[USED] = row + 1
        else:
            row = _evict(directory)
        directory.keys[row], directory.counts[row, COUNT] = key, 0.0
        directory.places[_place(directory, key)] = row + 1
    directory.counts[row, COUNT] += weight
    directory.counts[row, RANK] += weight
    return int(row), is_new


@helper
def _home(directory: Directory, key: int) -> int:
    product = np.multiply(np.uint64(np.int64(key)), np.uint64(directory.scatter))
    return int(np.int64(((product >> np.uint64(32)) * np.uint64(len(directory.places))) >> np.uint64(32)))


@helper
def _place(directory: Directory, key: int) -> int:
    index, place = directory.places, _home(directory, key)
    while index[np.uint64(place)] and directory.keys[np.uint64(index[np.uint64(place)] - 1)] != key:
        place = (place + 1) & (len(index) - 1)
    return place


@helper
def _evict(directory: Directory) -> int:
    index, mask = directory.places, len(directory.places) - 1
    victim = row = int(directory.cursor[HAND])
    directory.cursor[HAND] = (row + 1) % len(directory.keys)
    # Far apart, because frequent keys came early and lie together.
    stride = max(len(directory.keys) // CANDIDATES, 1)
    for _ in range(CANDIDATES):
        if directory.counts[row, RANK] < directory.counts[victim, RANK]:
            victim = row
        row += stride if row + stride < len(directory.keys) else stride - len(directory.keys)
    # Close the gap in the index, so that no key is cut off from its home.
    gap = _place(directory, directory.keys[victim])
    place = (gap + 1) & mask
    while index[place]:
        if (place - _home(directory, directory.keys[index[place] - 1])) & mask >= (place - gap) & mask:
            index[gap], gap = index[place], place
        place = (place + 1) & mask
    index[gap] = 0
    return victim


@lean_kernel
def _fill_index(directory: Directory) -> bool:
    for row in range(directory.cursor[USED]):
        place = _place(directory, directory.keys[row])
        if directory.places[place]:
            return False
        directory.places[place] = row + 1
    return True


@lean_kernel
def _find_all(directory: Directory, keys: Array) -> None:
    for at in range(len(keys)):
        keys[at] = find(directory, keys[at])
