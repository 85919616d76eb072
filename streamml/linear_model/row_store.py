"""Sparse rows kept in a fixed number of slots, and the difference of two rows."""

from typing import NamedTuple

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.jit import helper
from streamml.core.sizes import whole
from streamml.core.state import Part, Stateful
from streamml.features import scaling
from streamml.features.expansion import Inputs, empty_inputs, expand
from streamml.features.rows import Rows, empty_rows

MAX_ENTRIES = 4096  # of a kept row; a longer one loses the rest


class Scratch(NamedTuple):
    """Memory for two expanded rows, and a hash table of places in them that is -1 between uses."""

    inputs: Inputs
    places: Array


class RowStore(Stateful):
    """Slot `i` is row `2 * i` of `rows`; the odd rows are the gaps. `statistics` is for scaling numbers."""

    _parts = {"rows": Part(), "statistics": Part()}

    def __init__(self, size: int) -> None:
        self.size = whole("size", size, 1, 1 << 20)
        self.rows: tuple[Array, ...] = tuple(empty_rows(2 * size, 0))
        self.statistics = scaling.new_table()
        self._restored()

    def make_room(self, n_entries: int) -> None:
        """Widen the slots for a row this long. The width follows from the longest row alone."""
        if n_entries <= self.width or self.width == MAX_ENTRIES:
            return
        old, width = self.slots, min(1 << (n_entries - 1).bit_length(), MAX_ENTRIES)
        starts = np.arange(2 * self.size + 1) // 2 * width
        starts[1::2] += np.diff(old.starts)[::2]
        padding = ((0, 0), (0, width - self.width))
        self.rows = (
            starts,
            *(np.pad(part.reshape(self.size, self.width), padding).ravel() for part in old[1:]),
        )
        self._restored()

    def scratch(self, longest: int) -> Scratch:
        """For a kept row and another of up to `longest` entries."""
        inputs = empty_inputs(longest + self.width, np.float64)
        return Scratch(inputs, np.full(1 << len(inputs.keys).bit_length(), -1, np.int32))

    def _restored(self) -> None:
        self.slots = Rows(*self.rows)
        self.slots.check()
        self.width = len(self.slots.keys) // self.size
        sound = np.array_equal(self.slots.starts[::2], np.arange(self.size + 1) * self.width)
        require(sound and len(self.slots.starts) % 2, "the kept rows are out of bounds")


@helper
def keep_row(rows: Rows, row: int, slots: Rows, slot: int) -> None:
    first, start = rows.starts[row], slots.starts[2 * slot]
    width = slots.starts[2 * slot + 2] - start
    length = min(rows.starts[row + 1] - first, width)
    slots.starts[2 * slot + 1] = start + length
    for entry in range(length):
        source, target = np.uint64(first + entry), np.uint64(start + entry)
        slots.keys[target], slots.kinds[target] = rows.keys[source], rows.kinds[source]
        slots.values[target] = rows.values[source]


@helper
def subtract(scratch: Scratch, middle: int, slots: Rows, slot: int, scale: bool, statistics: Array) -> int:
    """Take a kept row from the row whose inputs end at `middle`, in place, and return the new end.

    A key that both have keeps one entry, and the other becomes 0.
    """
    (keys, values, _), places = scratch.inputs, scratch.places
    end = expand(slots, 2 * slot, scale, statistics, scratch.inputs, middle)[0]
    for index in range(end):
        if index >= middle:
            values[index] = -values[index]
        at = find_place(places, keys, keys[index])
        if places[at] < 0:
            places[at] = index
        else:
            values[places[at]] += values[index]
            values[index] = 0.0
    clear_places(places, keys, 0, end)
    return end


@helper
def find_place(places: Array, keys: Array, key: int) -> int:
    """Where the table has, or would have, the index of this key in `keys`."""
    at = key & (len(places) - 1)
    while places[at] >= 0 and keys[places[at]] != key:
        at = (at + 1) & (len(places) - 1)
    return at


@helper
def clear_places(places: Array, keys: Array, start: int, end: int) -> None:
    for index in range(start, end):  # every used place is in a run that starts at some key's own
        at = keys[index] & (len(places) - 1)
        while places[at] >= 0:
            places[at] = -1
            at = (at + 1) & (len(places) - 1)
