"""ROC AUC and PR AUC."""

from typing import Any

from river import base as river_base
from river import metrics as river_metrics

from streamml.base.accumulator import PACK, QUEUE_BYTES
from streamml.base.labels import MAX_MAGNITUDE
from streamml.core.arrays import Array
from streamml.core.state import Part
from streamml.metrics.base import ClassifierMetric
from streamml.metrics.curves import Curve, Distribution
from streamml.metrics.histogram import ScoreHistogram


class RankingMetric(ClassifierMetric, river_metrics.base.ClassificationMetric):
    """A metric of how scores order two classes. A score may be any number, not only a probability."""

    _parts = {"_histogram": Part()}
    _width = 3
    requires_labels = False

    def __init__(self, pos_val: Any = None, window: int | None = None) -> None:
        super().__init__(pos_val, window)
        self._histogram = ScoreHistogram()

    def works_with(self, model: Any) -> bool:
        detector = isinstance(river_base.estimator.unwrap_estimator(model), river_base.AnomalyDetector)
        return detector or isinstance(model, river_base.AnomalyFilter) or super().works_with(model)

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        if type(y_pred) is dict and self.pos_val is None:
            y_pred = y_pred.get(True, y_pred)
        usual = type(y_true) is bool and type(y_pred) is float and w == 1.0 and self.pos_val is None
        if usual and abs(y_pred) <= MAX_MAGNITUDE:
            self._queue += PACK[3](y_true, y_pred, 1.0)
            if len(self._queue) >= QUEUE_BYTES:
                self._drain()
        else:
            super().update(y_true, y_pred, w)

    def _record(self, y_true: Any, y_pred: Any, w: float) -> tuple[float, ...]:
        score = self._positive_score(y_pred)
        return self._meaning(y_true), score, w

    def _records(self, y_true: Any, y_pred: Any, w: Array) -> tuple[Array, ...]:
        scores = self._positive_scores(y_pred)
        return self._meanings_of(y_true), scores, w

    def _count(self, *columns: Array) -> None:
        self._histogram.add(*columns)

    def _absorb(self, other: "RankingMetric", sign: int) -> None:
        self._adopt(other)
        self._histogram.absorb(other._histogram, sign)

    def _distribution(self) -> Distribution:
        with self._lock:
            return self._counted()._histogram.distribution()


class ROCAUC(RankingMetric):
    """The area under the ROC curve: P(a positive scores above a negative), with ties counting half.

    It is exact for the first 8,192 rows and for scores with few distinct values. Past that it keeps
    under 1 MB, and `error_bound` says how far off it can be. With one class seen it is NaN.

    >>> metric = ROCAUC()
    >>> metric.update_many(["no", "no", "yes", "yes"], [0.1, 0.4, 0.35, 0.8])
    >>> metric, metric.error_bound
    (ROCAUC: 75.00%, 0.0)
    """

    def get(self) -> float:
        return self._distribution().roc_auc()

    @property
    def error_bound(self) -> float:
        """The exact AUC is no further than this from `get()`, and usually far closer."""
        return self._distribution().roc_auc_error()

    def curve(self, points: int | None = None) -> Curve:
        """FPR = FP / (FP + TN), TPR = TP / (TP + FN) and the thresholds, at no more than `points`."""
        return self._distribution().roc_curve(points)


class PRAUC(RankingMetric):
    """The area under the precision-recall curve, as average precision: sum_k (R_k - R_{k-1}) P_k.

    >>> metric = PRAUC()
    >>> metric.update_many([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> metric
    PRAUC: 83.33%
    """

    def get(self) -> float:
        return self._distribution().pr_auc()

    def curve(self, points: int | None = None) -> Curve:
        """Recall, precision and the thresholds, at no more than `points`."""
        return self._distribution().pr_curve(points)
