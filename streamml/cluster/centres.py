"""Centres: the state of k-means, and the two things done with it, assigning rows and moving towards them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamml.cluster import distances
from streamml.cluster.points import Points, Record, require_shapes
from streamml.cluster.screening import UNDECIDED, screen
from streamml.cluster.space import Change, Space
from streamml.core.arrays import Array
from streamml.core.errors import require

_SCREENED_FROM = 8  # rows
_ROUNDING = 1e-13  # of a distance by way of inner products, relative to the squared lengths


@dataclass(eq=False)
class Centres(Record):
    """Positions are in a `Space`, and are never changed in place."""

    numbers: Array  # (k, columns)
    slots: Array  # (slots, k): the mean of each category and word
    sizes: Array  # (k,): the weight of each cluster's rows
    counts: Array  # (k, columns): of those that had a value

    def __len__(self) -> int:
        return len(self.sizes)

    @classmethod
    def at(cls, points: Points, rows: Array, n_slots: int) -> "Centres":
        """Centres of size 0 on these points. An absent number takes the origin, the middle of its column."""
        numbers, slots = points.numbers[rows], np.zeros((n_slots, len(rows)))
        numbers[np.isnan(numbers)] = 0.0
        if points.tokens.num_rows:
            tokens = points.tokens.take(rows)
            slots[tokens.keys, np.repeat(np.arange(len(rows)), np.diff(tokens.starts))] = tokens.values
        return cls(numbers, slots, np.zeros(len(rows)), np.zeros(numbers.shape))

    def take(self, chosen: Array) -> "Centres":
        return Centres(
            self.numbers[chosen], self.slots.take(chosen, 1), self.sizes[chosen], self.counts[chosen]
        )

    def joined(self, *others: "Centres") -> "Centres":
        parts = zip(
            *((one.numbers, one.slots, one.sizes, one.counts) for one in (self, *others)), strict=True
        )
        return Centres(*(np.concatenate(part, axis) for part, axis in zip(parts, (0, 1, 0, 0), strict=True)))

    def scaled(self, factor: float) -> "Centres":
        """The same positions, standing for this many times the rows."""
        return Centres(self.numbers, self.slots, self.sizes * factor, self.counts * factor)

    def changed(self, change: Change) -> "Centres":
        slots = self.slots if len(self.slots) else np.zeros((change.n_slots, len(self)))
        return Centres(change.move(self.numbers), slots, self.sizes, change.reorder(self.counts))

    def assign(self, points: Points) -> Array:
        """Each point's nearest centre, exactly, whatever the other points."""
        labels = np.empty(len(points), np.int32)
        if len(self.slots) or len(points) < _SCREENED_FROM:
            labels.fill(UNDECIDED)
        else:
            screen(points.numbers, self.numbers, labels)
            if labels.min() != UNDECIDED:
                return labels
        distances.decide(points.numbers, points.tokens, self._by_column, self.slots, self.norms, labels)
        return labels

    def learn(self, points: Points, keep: float, labels: Array | None = None) -> tuple["Centres", float]:
        """Move each centre to the mean of its past rows, at `keep` times their weight, and its new ones.

        Also returns the points' weighted squared distances to the centres as they were.
        """
        labels = self.assign(points) if labels is None else labels
        pulls, counts, squares = np.zeros(self.numbers.shape), self.counts * keep, np.zeros(points.width)
        distances.tally(points.numbers, points.w, labels, self.numbers, pulls, counts, squares)
        gained = np.bincount(labels, points.w, len(self))
        sizes, slots, loss = self.sizes * keep + gained, self.slots, float(squares.sum())
        if len(slots):
            rates = 1.0 / np.maximum(sizes, 1e-300)
            slots = slots * (1.0 - gained * rates)
            tokens = points.token_rows()
            loss += distances.tally_tokens(tokens, points.w, labels, self.slots, self.norms, rates, slots)
        pulls /= np.maximum(counts, 1e-300)
        pulls += self.numbers
        return Centres(pulls, slots, sizes, counts), loss

    def check(self, space: Space, most: int) -> None:
        k = len(self)
        require_shapes(
            "the centres",
            *((part, (k, space.width)) for part in (self.numbers, self.counts)),
            (self.slots, (len(space.rarity), k)),
            (self.sizes, (k,)),
        )
        require(k <= most, "there are too many centres")

    @cached_property
    def norms(self) -> Array:
        return np.einsum("sk,sk->k", self.slots, self.slots) if len(self.slots) else np.zeros(len(self))

    @cached_property
    def _by_column(self) -> Array:
        return np.ascontiguousarray(self.numbers.T)


class Ruler:
    """Measures (k, rows) squared distances from centres to the same points, time and again."""

    def __init__(self, points: Points) -> None:
        self.points = points
        absent = np.isnan(points.numbers)
        self._complete = not absent.any()
        known = points.numbers if self._complete else np.where(absent, 0.0, points.numbers)
        # |x - c|^2 = -2 c.x + c^2.present + |x|^2 is then one matrix product. It is made a little too
        # small, so that rounding never leaves a distance between equal points.
        present = np.ones(len(points)) if self._complete else ~absent
        lengths = np.einsum("ij,ij->i", known, known) * (1.0 - _ROUNDING)
        self._terms = np.vstack([known.T, present.T, lengths])

    def to(self, centres: Centres) -> Array:
        squares = centres.numbers**2 * (1.0 - _ROUNDING)
        squares = squares.sum(axis=1, keepdims=True) if self._complete else squares
        factors = np.concatenate([-2.0 * centres.numbers, squares, np.ones((len(centres), 1))], axis=1)
        found: Array = factors @ self._terms
        if len(centres.slots):
            over_slots = np.empty((len(self.points), len(centres)))
            norms = centres.norms * (1.0 - _ROUNDING)
            distances.token_distances(self.points.token_rows(), centres.slots, norms, over_slots)
            found += over_slots.T
        return np.maximum(found, 0.0, out=found)


def no_centres() -> Centres:
    return Centres(np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0), np.zeros((0, 0)))
