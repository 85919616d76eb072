"""Errors of predicted numbers."""

import math
from typing import Any

from river import metrics as river_metrics

from streamml.base import labels
from streamml.base.accumulator import PACK, QUEUE_BYTES, read_values
from streamml.base.labels import MAX_MAGNITUDE
from streamml.core.arrays import Array
from streamml.metrics.base import MeanMetric, read_prediction, read_predictions

_SAFE, _pack = MAX_MAGNITUDE**2 / 2, PACK[2]


class ErrorMetric(MeanMetric, river_metrics.base.RegressionMetric):
    """A mean over absolute errors."""

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        # No `abs` and no `super()`: each costs a tenth of the whole.
        if type(y_true) is float is type(y_pred) and w == 1.0 and y_true * y_true + y_pred * y_pred < _SAFE:
            queue = self._queue
            queue += _pack(y_true - y_pred if y_true > y_pred else y_pred - y_true, 1.0)
            if len(queue) >= QUEUE_BYTES:
                self._drain()
        else:
            MeanMetric.update(self, y_true, y_pred, w)

    def _record(self, y_true: Any, y_pred: Any, w: float) -> tuple[float, ...]:
        return abs(labels.read_number(y_true) - read_prediction(y_pred)), w

    def _records(self, y_true: Any, y_pred: Any, w: Array) -> tuple[Array, ...]:
        return abs(read_values(y_true, "label") - read_predictions(y_pred)), w


class MAE(ErrorMetric):
    """The mean absolute error: sum w |y - p| / sum w.

    >>> metric = MAE(window=2)
    >>> metric.update_many([9, 1, 5], [0, 2, 2])
    >>> metric.get()
    2.0
    """


class RMSE(ErrorMetric):
    """The root mean squared error: sqrt(sum w (y - p)^2 / sum w).

    >>> metric = RMSE()
    >>> metric.update_many([1, 9], [2, 2])
    >>> metric.get()
    5.0
    """

    def get(self) -> float:
        return math.sqrt(super().get())

    def _count(self, *columns: Array) -> None:
        errors, w = columns
        super()._count(errors * errors, w)
