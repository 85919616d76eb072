"""Areas and curves, read from how the scores of the two classes are distributed."""

import math
from typing import NamedTuple

import numpy as np

from streamml.core.arrays import Array


class Curve(NamedTuple):
    """Points to draw, and the score that each belongs to. Empty when the curve is undefined."""

    x: Array
    y: Array
    thresholds: Array


NO_CURVE = Curve(np.empty(0), np.empty(0), np.empty(0))


class Distribution(NamedTuple):
    """`least[c, j] <= the weight of class c with a score below edges[j] <= most[c, j]`.

    No score lies below the first edge, and all lie below the last. A cell runs from an edge to the next.
    """

    edges: Array
    least: Array
    most: Array
    rows: Array  # of each class

    @property
    def below(self) -> Array:
        return np.asarray((self.least + self.most) / 2)

    @property
    def totals(self) -> Array:
        return np.where(self.rows > 0, self.least[:, -1], 0.0) if len(self.edges) else np.zeros(2)

    @property
    def tied(self) -> Array:
        """Which cells have room for only one score, so that their rows truly tie."""
        return np.nextafter(self.edges[:-1], np.inf) == self.edges[1:]  # type: ignore[no-any-return]

    def roc_auc(self) -> float:
        """P(a positive scores above a negative), with ties counting half."""
        return self._area(self.below, self.below, 0.5)

    def roc_auc_error(self) -> float:
        """The exact AUC is no further than this from `roc_auc`."""
        estimate, tied = self.roc_auc(), self.tied
        highest = self._area(self.most, self.least, np.where(tied, 0.5, 1.0))
        lowest = self._area(self.least, self.most, np.where(tied, 0.5, 0.0))
        return abs(max(highest - estimate, estimate - lowest))

    def pr_auc(self) -> float:
        """Average precision: the mean over positives of the precision at each one's own score."""
        if not (self.totals > 0).all():
            return math.nan
        above = self.totals[:, None] - self.below
        inside = -np.diff(above)
        # A cell's average positive has above it half of the cell's other rows, or all that tie with it.
        itself = np.minimum(self.totals[1] / self.rows[1], inside[1]) * np.array([[0], [1]])
        false, true = above[:, 1:] + np.where(self.tied, inside, (inside + itself) / 2)
        precision = np.divide(true, true + false, out=np.zeros_like(true), where=true > 0)
        return min(float((inside[1] * precision).sum() / self.totals[1]), 1.0)

    def roc_curve(self, points: int | None = None) -> Curve:
        """x = FP / (FP + TN) and y = TP / (TP + FN) when scores from the threshold up are flagged."""
        if not (self.totals > 0).all():
            return NO_CURVE
        false, true, thresholds = self._flagged()
        start = [0.0], [0.0], [np.inf]
        rates = false / self.totals[0], true / self.totals[1], thresholds
        return _thinned(Curve(*map(np.append, start, rates)), points)

    def pr_curve(self, points: int | None = None) -> Curve:
        """x = recall and y = precision, from the highest threshold down."""
        if not (self.totals > 0).all():
            return NO_CURVE
        false, true, thresholds = self._flagged()
        return _thinned(Curve(true / self.totals[1], true / (true + false), thresholds), points)

    def calibration_curve(self, bins: int = 10) -> Curve:
        """x = mean score and y = share of positives, in groups of about equal weight."""
        if not self.totals.sum() > 0:
            return NO_CURVE
        below = self.below
        cells = np.flatnonzero(np.diff(below.sum(axis=0)) > 0)
        inside = np.diff(below)[:, cells]
        weights = inside.sum(axis=0)
        groups = ((np.cumsum(weights) - weights / 2) / weights.sum() * bins).astype(int)
        firsts = np.unique(groups, return_index=True)[1]
        middles = (self.edges[cells] + self.edges[cells + 1]) / 2
        score, positive, weight = np.add.reduceat([middles * weights, inside[1], weights], firsts, axis=1)
        return Curve(score / weight, positive / weight, self.edges[cells[firsts]])

    def _area(self, negatives: Array, positives: Array, credit: float | Array) -> float:
        if not (self.totals > 0).all():
            return math.nan
        negative, positive = negatives[0] / self.totals[0], positives[1] / self.totals[1]
        return min(float((np.diff(positive) * (negative[:-1] + credit * np.diff(negative))).sum()), 1.0)

    def _flagged(self) -> tuple[Array, Array, Array]:
        below = self.below
        cells = np.flatnonzero(np.diff(below).any(axis=0))[::-1]
        false, true = self.totals[:, None] - below[:, cells]
        return false, true, self.edges[cells]


def _thinned(curve: Curve, points: int | None) -> Curve:
    """At most that many points, evenly spaced along the curve's length."""
    if points is None or len(curve.x) <= points:
        return curve
    length = np.append(0, np.cumsum(np.hypot(np.diff(curve.x), np.diff(curve.y))))
    kept = np.unique(np.searchsorted(length, np.linspace(0, length[-1], points)))
    return Curve(*(values[kept] for values in curve))
