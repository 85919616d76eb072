"""Synthetic rows of the rarer class, from a bounded buffer."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from streamml.base.model import Model
from streamml.base.protocol import LEARN, PREDICT
from streamml.base.supervised import BinaryClassifier
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.jit import helper, lean_kernel
from streamml.core.random import below, random_bits, uniform
from streamml.core.sizes import whole
from streamml.core.state import Part
from streamml.features import scaling
from streamml.features.expansion import is_sampled, observe_numbers
from streamml.features.rows import NUMBER, Rows
from streamml.imblearn.sampler import Sampler
from streamml.linear_model.core import LinearModel
from streamml.linear_model.derived import Derived, Deriving, close_row
from streamml.linear_model.row_store import RowStore, Scratch, clear_places, find_place, keep_row

MOST_PER_ROW = 4  # synthetic rows after one real row
RARE, KEPT = range(2)  # in `_buffer`: the class that is kept, and how many of its rows have been


class SMOTE(Sampler, Deriving):
    """Synthetic minority over-sampling (Chawla et al. 2002), spread evenly through the stream.

    A synthetic row is one of the last `buffer_size` rows of the rarer class, with its numbers moved a
    random part of the way towards one of its `k_neighbors` nearest there. Its categories and words stay.
    The classifier must be a linear one. The other settings are `RandomUnderSampler`'s.

    Examples
    --------
    >>> model = SMOTE()
    >>> for row in range(2000):
    ...     model.learn_one({"amount": row % 100}, row % 100 > 96)
    >>> model.predict_one({"amount": 98}), model.predict_one({"amount": 50})
    (True, False)
    """

    _parts = {"_store": Part(), "_buffer": Part(), "_distances": Part(), "_weights": Part()}
    _most_rows, _entries_per_entry = 1 + MOST_PER_ROW, 1

    def __init__(
        self,
        classifier: BinaryClassifier | None = None,
        k_neighbors: int = 5,
        buffer_size: int = 200,
        desired_dist: Mapping[Any, float] | None = None,
        seed: int | None = 0,
    ) -> None:
        super().__init__(classifier, desired_dist, seed)
        require(
            isinstance(self.classifier, LinearModel), "SMOTE needs a linear classifier; try RandomOverSampler"
        )
        self.buffer_size = whole("buffer_size", buffer_size, 2, 4096)
        self.k_neighbors = whole("k_neighbors", k_neighbors, 1, 100)
        self._store, self._buffer = RowStore(self.buffer_size), np.zeros(2, np.int64)
        self._distances, self._weights = np.zeros((self.buffer_size,) * 2), np.zeros(self.buffer_size)

    @property
    def _inner(self) -> Model:
        return self.models[0]

    def _kernel(self) -> tuple[Callable[..., int], tuple[Any, ...]]:
        settings = (self._odds, self.k_neighbors, self.seed)
        return _synthesise, (settings, self._seen, self._buffer, self._distances, self._weights)

    def _restored(self) -> None:
        super()._restored()
        sound = self._buffer[RARE] in (0, 1) and 0 <= self._buffer[KEPT] < 1 << 60
        require(sound and isinstance(self.classifier, LinearModel), "the buffer is out of bounds")


@lean_kernel
def _synthesise(
    settings: tuple[float, int, int],
    seen: Array,
    buffer: Array,
    distances: Array,
    weights: Array,
    slots: Rows,
    statistics: Array,
    scratch: Scratch,
    derived: Derived,
    rows: Rows,
    order: Array,
    actions: Array,
    y: Array,
    w: Array,
) -> int:
    (odds, k_neighbors, seed), count, size = settings, 0, len(weights)
    for event in range(len(order)):
        row = order[event]
        count = close_row(
            derived, count, _copy(rows, row, derived, count), actions[event] | PREDICT, y[event], w[event]
        )
        if not actions[event] & LEARN:
            continue
        own, n_learned = int(y[event]), seen[0] + seen[1]
        observe_numbers(rows, row, statistics, is_sampled(n_learned))
        seen[own] += 1
        rare = int(seen[1] < odds * seen[0])
        if rare != buffer[RARE]:
            buffer[RARE], buffer[KEPT] = rare, 0
        held = min(buffer[KEPT], size)
        if own == rare:
            slot = buffer[KEPT] % size
            keep_row(rows, row, slots, slot)
            weights[slot] = w[event]
            buffer[KEPT] += 1
            _measure(slots, slot, held, statistics, scratch, distances)
        elif held:
            stream, rate = (
                random_bits(seed, n_learned),
                (odds if rare else 1.0 / odds) - seen[rare] / seen[own],
            )
            for made in range(int(min(rate + uniform(stream, 0), MOST_PER_ROW))):
                first = below(stream, 3 * made + 1, held)
                second = _nearest(
                    distances, first, held, below(stream, 3 * made + 2, min(k_neighbors, held - 1))
                )
                end = _copy(slots, 2 * first, derived, count)
                _move(
                    derived.rows,
                    derived.rows.starts[count],
                    end,
                    slots,
                    second,
                    uniform(stream, 3 * made + 3),
                )
                count = close_row(derived, count, end, LEARN, float(rare), weights[first])
    return count


@helper
def _copy(rows: Rows, row: int, derived: Derived, count: int) -> int:
    target, end = derived.rows, derived.rows.starts[count]
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        target.keys[end], target.values[end], target.kinds[end] = (
            rows.keys[entry],
            rows.values[entry],
            rows.kinds[entry],
        )
        end += 1
    return end  # type: ignore[no-any-return]


@helper
def _measure(
    slots: Rows, slot: int, held: int, statistics: Array, scratch: Scratch, distances: Array
) -> None:
    """The squared distances from a new row to the others. A feature that a row lacks counts as 0."""
    first, end, own = slots.starts[2 * slot], slots.starts[2 * slot + 1], scratch.inputs.values
    length = 0.0
    for entry in range(first, end):
        scratch.places[find_place(scratch.places, slots.keys, slots.keys[entry])] = entry
        own[entry - first] = _coordinate(slots, entry, statistics)
        length += own[entry - first] ** 2
    for other in range(held):
        total = length
        for entry in range(slots.starts[2 * other], slots.starts[2 * other + 1]):
            value = _coordinate(slots, entry, statistics)
            match = scratch.places[find_place(scratch.places, slots.keys, slots.keys[entry])]
            total += value * (value - 2.0 * own[match - first]) if match >= 0 else value * value
        distances[slot, other] = distances[other, slot] = total
    clear_places(scratch.places, slots.keys, first, end)


@helper
def _coordinate(slots: Rows, entry: int, statistics: Array) -> float:
    """A number in spreads from its column's centre. Rows that differ in one category are 1 apart."""
    if slots.kinds[entry] != NUMBER:
        return 0.5**0.5  # type: ignore[no-any-return]
    place = scaling.find(statistics, int(np.int64(slots.keys[entry])))
    return scaling.standardise(statistics, place, slots.values[entry]) if place >= 0 else 0.0


@helper
def _nearest(distances: Array, slot: int, held: int, rank: int) -> int:
    """The slot's neighbour of this rank, from 0, with ties in the order of the slots; itself if alone."""
    found, passed = slot, (-1.0, -1)
    for _ in range(rank + 1):
        best = (np.inf, slot)
        for other in range(held):
            candidate = (distances[slot, other], other)
            if candidate < best and other != slot and candidate > passed:
                best = candidate
        found, passed = best[1], best
    return found


@helper
def _move(rows: Rows, start: int, end: int, slots: Rows, slot: int, part: float) -> None:
    """Move the numbers towards those of a kept row. Both list their columns in the same order."""
    first, last = slots.starts[2 * slot], slots.starts[2 * slot + 1]
    for entry in range(start, end):
        for other in range(first, last if rows.kinds[entry] == NUMBER else 0):
            if slots.keys[other] == rows.keys[entry] and slots.kinds[other] == NUMBER:
                if slots.values[other] != rows.values[entry]:
                    rows.values[entry] = (1.0 - part) * rows.values[entry] + part * slots.values[other]
                first = other + 1
                break
