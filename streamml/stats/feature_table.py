"""Sums for each hashed feature and class, exact until a fixed budget is used up."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self

import numpy as np

from streamml.base.vocabulary import widened
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.jit import helper, lean_kernel
from streamml.core.packing import duplicate
from streamml.core.state import Part, S, Stateful

_PLACE_BITS = 30
_PLACE_MASK = (1 << _PLACE_BITS) - 1
_KEY_BITS = 33
_FEWEST_FEATURES = 64


class FeatureTable(Stateful):
    """`cells[place, class]` holds `width` numbers for the feature `keys[place]`; the first is its weight.

    Features are told apart by their whole key, and lie in order of first appearance. When features
    times classes would pass `max_cells`, the lighter half is forgotten.

    `slots` is an open-addressed index of `key << 30 | place + 1`, followed by the count of features.
    """

    _parts = {"keys": Part(grows=True), "cells": Part(grows=True)}

    def __init__(self, width: int, max_cells: int) -> None:
        self.width = width
        self.max_cells = max_cells
        self.keys = np.zeros(0, np.int64)  # -1 where unused
        self.cells = np.zeros((0, 0, width))
        self._restored()

    @property
    def size(self) -> int:
        return int(self.slots[-1])

    @property
    def free(self) -> int:
        return len(self.keys) - self.size

    def make_room(self, n_new: int, n_classes: int) -> Array | None:
        """Prepare for a row. If features had to be forgotten, return the old places of the others."""
        limit = max(self.max_cells // max(n_classes, 1), _FEWEST_FEATURES)
        size, kept = self.size, None
        if size + min(n_new, limit // 4) > limit:
            weights = self.cells[:size, :, 0].sum(axis=1)
            kept = np.sort(np.argsort(weights, kind="stable")[-(limit // 2) :])
            size = len(kept)
        capacity = min(max(1 << (size + n_new).bit_length(), _FEWEST_FEATURES), limit)
        if kept is not None or (capacity, n_classes) != self.cells.shape[:2]:
            self._rebuild(slice(size) if kept is None else kept, capacity, n_classes)
        return kept

    def places(self, keys: Array, add: bool = False) -> Array:
        """The place of each key, or -1. With `add`, new keys take the free places."""
        places = np.array(keys, np.int64)
        _look_up(self.slots, self.keys, places, add)
        return places

    def absorb(
        self, other: Self, classes: Array, sign: int, combine: Callable[[Array, Array, int], Array]
    ) -> None:
        """Add (1) or subtract (-1) another's cells, past the budget. `classes` has ours for each of its."""
        n_classes = max(self.cells.shape[1], int(classes.max(initial=-1)) + 1)
        self._rebuild(slice(self.size), self.size + other.size, n_classes)
        where = np.ix_(self.places(other.keys[: other.size], add=True), classes[: other.cells.shape[1]])
        ours, theirs = self.cells[where], other.cells[: other.size]
        # What a worker has forgotten cannot be taken back.
        possible = ours[..., :1] + sign * theirs[..., :1] >= 0
        self.cells[where] = np.where(possible, combine(ours, theirs, sign), ours)

    def _rebuild(self, kept: slice | Array, capacity: int, n_classes: int) -> None:
        keys = self.keys[kept]
        self.keys = np.pad(keys, (0, capacity - len(keys)), constant_values=-1)
        self.cells = np.array(widened(self.cells[kept], capacity, n_classes), order="C", copy=None)
        self._restored()

    def _restored(self) -> None:
        used = self.keys[self.keys >= 0]
        sound = self.cells.shape[::2] == (len(self.keys), self.width) and len(self.keys) < _PLACE_MASK
        require(sound and not (used >> _KEY_BITS).any(), "the table of features has the wrong form")
        self.slots = np.zeros((2 << max(len(self.keys) - 1, 0).bit_length()) + 1, np.int64)
        if len(used):
            self.places(used, add=True)
        require(self.size == len(used), "the table of features holds one twice")


def signed_copies(workers: Sequence[S], base: S) -> Iterator[tuple[S, int]]:
    """What to add (1) and subtract (-1) in a merge, each copied at one moment."""
    for place, worker in enumerate(workers):
        yield duplicate(worker), 1
        if place:
            yield duplicate(base), -1


@helper
def _probe(slots: Array, key: int) -> int:
    """The key's slot, or the free one that it would take."""
    mask = len(slots) - 2
    slot = key & mask
    while slots[np.uint64(slot)] and slots[np.uint64(slot)] >> _PLACE_BITS != key:
        slot = (slot + 1) & mask
    return slot


@helper
def find(slots: Array, key: int) -> int:
    """The key's place, or -1."""
    return (slots[np.uint64(_probe(slots, key))] & _PLACE_MASK) - 1  # type: ignore[no-any-return]


@helper
def claim(slots: Array, keys: Array, key: int) -> int:
    """The key's place, a new one if it has none, or -1 if there is no room."""
    slot = np.uint64(_probe(slots, key))
    if slots[slot] == 0 and slots[-1] < len(keys):
        keys[slots[-1]] = key
        slots[-1] += 1
        slots[slot] = key << _PLACE_BITS | slots[-1]
    return (slots[slot] & _PLACE_MASK) - 1  # type: ignore[no-any-return]


@lean_kernel
def _look_up(slots: Array, keys: Array, wanted: Array, add: bool) -> None:
    for at in range(len(wanted)):
        wanted[at] = claim(slots, keys, wanted[at]) if add else find(slots, wanted[at])
