"""Every score of one model, from one pass over its predictions. It does not import River's metrics."""

import math
from typing import Self

import numpy as np

from streamml.base.accumulator import Accumulator, same_length
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part
from streamml.metrics import means
from streamml.metrics.curves import Curve, Distribution
from streamml.metrics.histogram import ScoreHistogram

TARGETS = ("binary", "multiclass", "regression")


class Scoreboard(Accumulator):
    """The scores that apply to a target, over all rows or the last `window` labelled ones.

    >>> board = Scoreboard("binary")
    >>> board.update_many(np.array([0.0, 1.0, np.nan]), np.array([[0.2], [0.5], [0.9]])).round(3)
    array([0.223, 0.693,   nan])
    >>> board.scores()
    {'log_loss': 0.458..., 'roc_auc': 1.0, 'roc_auc_error': 0.0, 'pr_auc': 1.0, 'accuracy': 0.5}
    """

    _parts = {"_losses": Part(), "_others": Part(), "_histogram": Part()}
    _width = 4  # the label, the prediction, the loss, the weight

    def __init__(self, target: str, window: int | None = None) -> None:
        require(target in TARGETS, f"target must be one of {', '.join(TARGETS)}, not {target!r}")
        super().__init__(window)
        self.target = target
        self._losses = means.new_sums()
        self._others = means.new_sums()  # of hits, or of absolute errors
        self._histogram = ScoreHistogram()

    def update_many(self, y: Array, predictions: Array, w: Array | None = None) -> Array:
        """Score rows as `Events` and `Learner.run` give them, and return each one's loss.

        That is the log loss or the squared error, unweighted; NaN for a row with no label or no
        prediction, which is not counted. A class beyond the columns had probability 0.
        """
        w = np.ones(len(y)) if w is None else w
        same_length(y, predictions, w)
        if self.target == "multiclass":
            predicted = np.full(len(y), -1.0)
            if predictions.shape[1]:  # a row of zeros was predicted before any class was known
                predicted = np.where(predictions.any(axis=1), predictions.argmax(axis=1), predicted)
            losses = means.log_losses(means.probability_of_truth(y, predictions))
        else:
            predicted = predictions.reshape(len(y))
            binary = self.target == "binary"
            losses = means.log_losses(np.abs(1 - y - predicted)) if binary else np.square(y - predicted)
        self._put_many(y, predicted, losses, w)
        return losses

    def scores(self) -> dict[str, float]:
        """The scores by name. One that is undefined so far is NaN."""
        with self._lock:
            counted = self._counted()
            loss, other = means.mean_of(counted._losses), means.mean_of(counted._others)
            if self.target == "regression":
                return {"rmse": math.sqrt(loss), "mae": other}
            if self.target == "multiclass":
                return {"log_loss": loss, "accuracy": other}
            ranks = counted._histogram.distribution()
        areas = {"roc_auc": ranks.roc_auc(), "roc_auc_error": ranks.roc_auc_error(), "pr_auc": ranks.pr_auc()}
        return {"log_loss": loss, **areas, "accuracy": other}

    @property
    def rows(self) -> int:
        """How many rows the scores cover."""
        with self._lock:
            return int(self._losses[2, 0]) if self.window is None else min(self._n_recent, self.window)

    def roc_curve(self, points: int | None = 200) -> Curve:
        """False and true positive rates. Like the other curves, it is empty unless the target is binary."""
        return self._distribution().roc_curve(points)

    def pr_curve(self, points: int | None = 200) -> Curve:
        """Recall and precision."""
        return self._distribution().pr_curve(points)

    def calibration_curve(self, bins: int = 10) -> Curve:
        """The mean prediction and the share of positives, in groups of about equal weight."""
        return self._distribution().calibration_curve(bins)

    def _distribution(self) -> Distribution:
        with self._lock:
            return self._counted()._histogram.distribution()

    def _count(self, *columns: Array) -> None:
        y, predicted, losses, w = columns
        means.add_values(self._losses, losses, w)
        if self.target == "regression":
            means.add_values(self._others, np.abs(y - predicted), w)
        elif self.target == "multiclass":
            means.add_values(self._others, y == predicted, w)
        else:
            means.add_values(self._others, (y > 0) == (predicted > 0.5), w)
            self._histogram.add(y, predicted, w)

    def _absorb(self, other: Self, sign: int) -> None:
        self._losses += sign * other._losses
        self._others += sign * other._others
        self._histogram.absorb(other._histogram, sign)
