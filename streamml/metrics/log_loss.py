"""Log loss, for two classes or many."""

import math
from typing import Any

import numpy as np
from river import metrics as river_metrics

from streamml.base import labels
from streamml.base.accumulator import PACK, QUEUE_BYTES
from streamml.core.arrays import Array
from streamml.core.errors import BadRowsError, InputError
from streamml.metrics import means
from streamml.metrics.base import ClassifierMetric, MeanMetric, class_table, read_prediction


class LogLoss(ClassifierMetric, MeanMetric, river_metrics.base.ClassificationMetric):
    """The mean of -ln P(true class), with P at least 1e-15.

    A prediction is P(positive), or a probability for each class; a class left out has 0.

    >>> metric = LogLoss()
    >>> metric.update("cat", {"cat": 0.5, "dog": 0.3, "eel": 0.2})
    >>> metric
    LogLoss: 0.693147
    """

    _fmt = ".6f"
    bigger_is_better = False
    requires_labels = False

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        usual = type(y_true) is bool and type(y_pred) is float and w == 1.0 and self.pos_val is None
        if usual and 0.0 <= y_pred <= 1.0:
            self._queue += PACK[2](y_pred if y_true else 1.0 - y_pred, 1.0)
            if len(self._queue) >= QUEUE_BYTES:
                self._drain()
        else:
            super().update(y_true, y_pred, w)

    def _record(self, y_true: Any, y_pred: Any, w: float) -> tuple[float, ...]:
        if not isinstance(y_pred, dict) or _is_binary(y_pred):
            positive = _probability(self._positive_score(y_pred))
            return abs(1 - self._meaning(y_true) - positive), w
        by_class = {_name(label): _probability(read_prediction(p)) for label, p in y_pred.items()}
        absent = labels.plain(y_true) is None or not y_pred
        return math.nan if absent else by_class.get(_name(y_true), 0.0), w

    def _records(self, y_true: Any, y_pred: Any, w: Array) -> tuple[Array, ...]:
        table = class_table(y_pred)
        if table is None or _is_binary(table[0]) or (isinstance(y_pred, np.ndarray) and len(table[0]) == 2):
            positive = _probabilities(self._positive_scores(y_pred))
            return abs(1 - self._meanings_of(y_true) - positive), w
        classes, scores = table
        y = labels.read_classes(y_true, [labels.plain(label) for label in classes])[0]
        if isinstance(y_pred, np.ndarray) and (y >= len(classes)).all() and len(y):
            raise InputError("an array's columns stand for the classes 0, 1, 2...; for others pass a table")
        return means.probability_of_truth(y if classes else y * np.nan, _probabilities(scores)), w

    def _count(self, *columns: Array) -> None:
        super()._count(means.log_losses(columns[0]), columns[1])


def _is_binary(classes: Any) -> bool:
    return len(classes) == 2 and all(isinstance(label, bool | np.bool_) for label in classes)


def _name(label: Any) -> str:
    return labels.class_name(labels.plain(label))


def _probability(value: float) -> float:
    if value < 0 or value > 1 + 1e-6:
        raise InputError(_not_a_probability(value))
    return value


def _probabilities(values: Array) -> Array:
    bad = (values < 0) | (values > 1 + 1e-6)
    if bad.any():
        raise BadRowsError({int(at[0]): _not_a_probability(values[tuple(at)]) for at in np.argwhere(bad)})
    return values


def _not_a_probability(value: float) -> str:
    return f"log loss needs probabilities from 0 to 1, not {value:g}; use predict_proba_one's"
