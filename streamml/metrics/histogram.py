"""A histogram of scores by class, whose cells move to wherever the scores are."""

from typing import Self

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.jit import lean_kernel
from streamml.core.state import Part, Stateful
from streamml.metrics.curves import Distribution

CELLS = 16_000
SPILL_ROWS = 8192
FULL_SHARE = 4 / CELLS  # of its class's weight, past which a cell takes no more
_TOP_CELLS = 2000
_BLOCK = 64


class ScoreHistogram(Stateful):
    """Cells of about equal weight, in under 1 MB, for scores of any scale and spread.

    A row whose cell is full waits in `_spill` with its exact score. When that fills up the cells are
    drawn again: crowded ones split, and light ones join. Nobody knows where in a split cell its older
    rows lay, so each edge records by how much the weight below it may be off (`_slack`), as in
    Greenwald and Khanna's (2001) quantile summary. That gives the AUC a guaranteed error bound.
    """

    _parts = {
        "_edges": Part(grows=True),
        "_counts": Part(grows=True),
        "_slack": Part(grows=True),
        "_totals": Part(),
        "_spill": Part(),
        "_n_spilled": Part(),
    }

    def __init__(self) -> None:
        self._edges = np.zeros(0)
        self._counts = np.zeros((2, 0))  # [class, the cell that ends at this edge]
        self._slack = np.zeros((2, 0))
        self._totals = np.zeros((2, 2))  # [weight or rows, class]
        self._spill = np.zeros((SPILL_ROWS, 3))  # class, score, weight
        self._n_spilled = 0

    def add(self, y: Array, scores: Array, w: Array) -> None:
        """Count rows; all three are read-only float64. A negative weight takes a row back."""
        done, cells = 0, np.empty(_BLOCK, np.uint64)
        while done < len(y):
            state = self._edges, self._counts, self._totals, self._spill, self._n_spilled
            done, self._n_spilled = _add_rows(*state, y, scores, w, done, cells)
            if self._n_spilled == SPILL_ROWS:
                # Rows that are being taken back must be found again: a rolling window stays exact.
                self._redraw(self.distribution(), coarsen=bool((self._spill[:, 2] > 0).all()))

    def absorb(self, other: Self, sign: int) -> None:
        """Add (1) or subtract (-1) another's rows."""
        if other._totals.any():
            self._totals += sign * other._totals
            self._redraw(_combine(self.distribution(), other.distribution(), sign), coarsen=True)

    def distribution(self) -> Distribution:
        below, rows = np.cumsum(self._counts, axis=1), self._totals[1].copy()
        counted = Distribution(self._edges, below - self._slack, below + self._slack, rows)
        return _combine(counted, _exact(*self._spill[: self._n_spilled].T), 1)

    def _redraw(self, exact: Distribution, coarsen: bool) -> None:
        kept = _needed_edges(exact)
        if coarsen and kept.sum() > CELLS:
            kept = _even_edges(exact)
        edges, least, most = (part.compress(kept, axis=-1) for part in (exact.edges, exact.least, exact.most))
        self._edges, self._counts, self._slack = (
            edges,
            np.diff((least + most) / 2, prepend=0.0),
            (most - least) / 2,
        )
        self._spill[:] = self._n_spilled = 0

    def _restored(self) -> None:
        sound = self._counts.shape == self._slack.shape == (2, len(self._edges))
        require(sound and 0 <= self._n_spilled < SPILL_ROWS, "the score histogram is out of bounds")


def _exact(y: Array, scores: Array, w: Array) -> Distribution:
    """Each distinct score in a cell of its own."""
    values, places = np.unique(scores, return_inverse=True)
    edges = np.column_stack([values, np.nextafter(values, np.inf)]).ravel()
    below = np.cumsum([np.bincount(2 * places + 1, w * (y == c), len(edges)) for c in (0, 1)], axis=1)
    return Distribution(edges, below, below, np.zeros(2))


def _combine(first: Distribution, second: Distribution, sign: int) -> Distribution:
    """The sum or the difference of two distributions, on the edges of both."""
    both = np.concatenate([first.edges, second.edges])
    order = both.argsort(kind="stable")  # merges two sorted runs in one pass
    lasts = np.flatnonzero(np.diff(both.take(order), append=np.inf))
    edges, of_first = both.take(order.take(lasts)), np.cumsum(order < len(first.edges)).take(lasts)
    least, most = _bounds(first, edges, of_first)
    other_least, other_most = _bounds(second, edges, lasts + 1 - of_first)[::sign]
    least, most = least + sign * other_least, most + sign * other_most
    # The weight below a score can only grow with the score, which narrows what subtracting has widened.
    least = np.maximum.accumulate(np.clip(least, 0, np.maximum(most[:, -1:], 0)), axis=1)
    most = np.maximum(np.minimum.accumulate(most[:, ::-1], axis=1)[:, ::-1], least)
    return Distribution(edges, least, most, first.rows)


def _bounds(known: Distribution, edges: Array, n_passed: Array) -> tuple[Array, Array]:
    """The least and the most weight below each of other edges, given how many known ones are not above it."""
    if not len(known.edges):
        return np.zeros((2, len(edges))), np.zeros((2, len(edges)))
    before = np.maximum(n_passed - 1, 0)
    after = np.minimum(before + (known.edges[before] < edges), len(known.edges) - 1)
    return known.least.take(before, axis=1), known.most.take(after, axis=1)


def _needed_edges(exact: Distribution) -> Array:
    """All edges but those between two empty cells."""
    rounding = 1e-13 * exact.most[:, -1:]
    filled = (np.maximum(np.diff(exact.least), np.diff(exact.most)) > rounding).any(axis=0)
    return np.asarray(np.append(filled, True) | np.append(True, filled))


def _even_edges(exact: Distribution) -> Array:
    """Edges that share out each class evenly, with some more at the top, where precision is decided."""
    below = exact.below
    by_class = (below / np.maximum(below[:, -1:], 1e-300)).sum(axis=0)
    above = 1 - below.sum(axis=0) / below[:, -1].sum()
    position = CELLS * (0.85 * by_class / by_class[-1] + 0.15 * (1 - np.cbrt(above)))
    kept = np.append(True, np.diff(np.floor(position)) > 0)
    kept[:-1] |= np.diff(position) >= 2  # a heavy cell keeps both of its edges
    kept[-1] = True
    return kept


@lean_kernel
def _add_rows(
    edges: Array,
    counts: Array,
    totals: Array,
    spill: Array,
    n_spilled: int,
    y: Array,
    scores: Array,
    w: Array,
    start: int,
    cells: Array,
) -> tuple[int, int]:
    """Count rows from `start` until the spill is full. Return the next row and the spill's length."""
    one = np.uint64(1)
    for first in range(start, len(y), _BLOCK):
        block = scores[first : first + _BLOCK]
        # Binary searches side by side, so that none waits for memory or mispredicts a branch.
        for row in range(len(block)):
            cells[row] = 0
        span = len(edges)
        while span > 1:
            half = np.uint64(span // 2)
            for row in range(len(block)):
                cells[row] += half * np.uint64(edges[cells[row] + half] <= block[row])
            span -= span // 2
        for row in range(len(block)):
            score, weight, label = block[row], w[first + row], np.uint64(y[first + row] > 0)
            totals[0, label] += weight
            totals[1, label] += 1.0 if weight > 0 else -1.0
            end = cells[row] + one
            inside = end < np.uint64(len(edges)) and score >= edges[0] and weight > 0
            # Among the very highest scores a few negatives decide the precision, so they get less room.
            room = FULL_SHARE * min(1.0, label + (len(edges) - np.int64(end)) / _TOP_CELLS)
            if inside and (
                counts[label, end] + weight <= room * totals[0, label]
                or edges[end] == np.nextafter(edges[end - one], np.inf)
            ):
                counts[label, end] += weight
                continue
            spill[n_spilled, 0], spill[n_spilled, 1], spill[n_spilled, 2] = label, score + 0.0, weight
            n_spilled += 1
            if n_spilled == len(spill):
                return first + row + 1, n_spilled
    return len(y), n_spilled
