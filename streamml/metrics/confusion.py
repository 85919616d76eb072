"""Metrics of predicted labels."""

import functools
import math
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from river import metrics as river_metrics
from river import utils as river_utils

from streamml.base import labels
from streamml.base.accumulator import PACK, QUEUE_BYTES
from streamml.base.cross_table import CrossTable
from streamml.core.arrays import Array
from streamml.metrics.base import ClassifierMetric, MeanMetric, class_table

_EXACT_TYPES = (bool, int)
_pack = PACK[3]
_HIT, _MISS = PACK[2](1.0, 1.0), PACK[2](0.0, 1.0)


class LabelMetric(ClassifierMetric, river_metrics.base.MultiClassMetric):
    """Given probabilities, it takes the likeliest class. Against a bool, the truth is read as binary."""

    def _labels(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        if type(y_true) is type(y_pred) and (self.pos_val is None or type(y_pred) is not bool):
            return y_true, y_pred
        if isinstance(y_pred, dict):
            y_pred = max(y_pred, key=y_pred.__getitem__, default=None)
        if isinstance(y_pred, bool | np.bool_):
            truth = self._meaning(y_true)
            return None if math.isnan(truth) else truth == 1.0, self._meaning(y_pred) == 1.0
        return y_true, y_pred

    def _label_columns(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        if table := class_table(y_pred):
            classes, scores = table
            y_pred = (
                labels.as_arrow(classes).take(scores.argmax(axis=1)) if classes else pa.nulls(len(scores))
            )
        y_pred = labels.as_arrow(y_pred)
        y_true = labels.as_arrow(y_true)
        if pa.types.is_boolean(y_pred.type) and (y_true.type != y_pred.type or self.pos_val is not None):
            return _as_bools(self._meanings_of(y_true)), _as_bools(self._meanings_of(y_pred))
        return y_true, y_pred


class Accuracy(LabelMetric, MeanMetric):
    """The share of the weight whose label was predicted rightly.

    >>> metric = Accuracy()
    >>> metric.update_many(["spam", "ham", "ham", "spam"], [True, False, True, True])
    >>> metric
    Accuracy: 75.00%
    """

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        if type(y_true) is type(y_pred) in _EXACT_TYPES and w == 1.0 and self.pos_val is None:
            self._queue += _HIT if y_true == y_pred else _MISS
            if len(self._queue) >= QUEUE_BYTES:
                self._drain()
        else:
            super().update(y_true, y_pred, w)

    def _record(self, y_true: Any, y_pred: Any, w: float) -> tuple[float, ...]:
        truth, guess = map(_name, self._labels(y_true, y_pred))
        return math.nan if truth is None or guess is None else float(truth == guess), w

    def _records(self, y_true: Any, y_pred: Any, w: Array) -> tuple[Array, ...]:
        y_true, y_pred = self._label_columns(y_true, y_pred)
        if y_true.type == y_pred.type and y_true.type in (pa.bool_(), pa.int32(), pa.int64()):
            return np.asarray(pc.equal(y_true, y_pred).cast(pa.float32())), w
        places: dict[str | None, float] = {None: math.nan}
        truth, guess = (
            np.array([places.setdefault(_name(value), len(places)) for value in values])[indices]
            for values, indices in map(labels.distinct, (y_true, y_pred))
        )
        return 1.0 - np.minimum(abs(truth - guess), 1), w


class ConfusionMatrix(LabelMetric, CrossTable):
    """The weight of each pair of a true and a predicted class, as `matrix[true][predicted]`.

    >>> matrix = ConfusionMatrix()
    >>> matrix.update_many(["cat", "cat", "dog"], ["cat", "dog", "dog"])
    >>> matrix["cat"]["dog"], matrix.true_positive_rate("cat"), matrix.false_positive_rate("dog")
    (1.0, 0.5, 0.5)
    """

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        if type(y_true) is type(y_pred) and w == 1.0 and self.pos_val is None:
            try:
                self._queue += _pack(self._row_labels.codes[y_true], self._column_labels.codes[y_pred], 1.0)
            except (KeyError, TypeError):
                return super().update(y_true, y_pred, w)
            if len(self._queue) >= QUEUE_BYTES:
                self._drain()
        else:
            super().update(y_true, y_pred, w)

    def _record(self, y_true: Any, y_pred: Any, w: float) -> tuple[float, ...]:
        return self._pair(*self._labels(y_true, y_pred), w)

    def _records(self, y_true: Any, y_pred: Any, w: Array) -> tuple[Array, ...]:
        return self._pairs(*self._label_columns(y_true, y_pred), w)

    def _adopt(self, other: Any) -> dict[int, Array]:
        return super()._adopt(other) | CrossTable._adopt(self, other)

    def get(self) -> dict[Hashable, dict[Hashable, float]]:
        """`{true: {predicted: weight}}` for all pairs of classes."""
        classes, square = self._square()
        return {
            label: dict(zip(classes, row, strict=True))
            for label, row in zip(classes, square.tolist(), strict=True)
        }

    def __getitem__(self, label: Hashable) -> dict[Hashable, float]:
        return defaultdict(float, self.get().get(label, {}))

    @property
    def bigger_is_better(self) -> bool:
        raise NotImplementedError("a confusion matrix is not one score")

    @property
    def classes(self) -> list[Hashable]:
        return self._square()[0]

    @property
    def total_weight(self) -> float:
        return float(self._square()[1].sum())

    def true_positives(self, label: Hashable = True) -> float:
        return self._against_rest(label)[0]

    def false_negatives(self, label: Hashable = True) -> float:
        return self._against_rest(label)[1]

    def false_positives(self, label: Hashable = True) -> float:
        return self._against_rest(label)[2]

    def true_negatives(self, label: Hashable = True) -> float:
        """Rows that neither were of this class nor were predicted to be."""
        return self._against_rest(label)[3]

    def true_positive_rate(self, label: Hashable = True) -> float:
        """TP / (TP + FN)"""
        return _share(*self._against_rest(label)[:2])

    def false_positive_rate(self, label: Hashable = True) -> float:
        """FP / (FP + TN)"""
        return _share(*self._against_rest(label)[2:])

    def __repr__(self) -> str:
        classes, square = self._square()
        names = list(map(str, classes))
        columns = [[f"{weight:,.10g}" for weight in column] for column in square.T]
        return str(river_utils.pretty.print_table(["", *names], [names, *columns])) if classes else ""

    def _square(self) -> tuple[list[Hashable], Array]:
        with self._lock:
            counted = self._counted()
            rows, columns = np.nonzero(counted._table)
            weights = counted._table[rows, columns]
            truths = [counted._row_labels.values[row] for row in rows]
            guesses = [counted._column_labels.values[column] for column in columns]
        by_name = {labels.class_name(label): label for label in guesses + truths}
        classes: list[Any] = sorted(by_name.values(), key=lambda label: (isinstance(label, str), label))
        places = {labels.class_name(label): place for place, label in enumerate(classes)}
        square = np.zeros((len(classes), len(classes)))
        for truth, guess, weight in zip(truths, guesses, weights, strict=True):
            square[places[labels.class_name(truth)], places[labels.class_name(guess)]] = weight
        return classes, square

    def _against_rest(self, label: Hashable) -> list[float]:
        """TP, FN, FP and TN."""
        classes, square = self._square()
        if classes and all(isinstance(known, bool) for known in classes):
            label = self._is_positive(label)
        this = np.array([_name(known) == _name(label) for known in classes], bool)
        return [float(square[truth][:, guess].sum()) for truth in (this, ~this) for guess in (this, ~this)]


@functools.lru_cache(4096, typed=True)
def _name(label: Any) -> str | None:
    label = labels.plain(label)
    return None if label is None else labels.class_name(label)


def _as_bools(meanings: Array) -> pa.Array:
    return pa.array(meanings == 1, mask=np.isnan(meanings))


def _share(part: float, rest: float) -> float:
    return part / (part + rest) if part + rest else math.nan
