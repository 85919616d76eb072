"""What makes an accumulator a River metric, and how predictions are read."""

import math
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
from river import metrics as river_metrics

from streamml.base import labels
from streamml.base.accumulator import Accumulator, plain_array, read_values, read_weights, same_length
from streamml.base.single import update_singly
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part, merge
from streamml.metrics import means


class Metric(Accumulator):
    """A metric reads one row in `_record` and columns in `_records`."""

    def _record(self, y_true: Any, y_pred: Any, w: float) -> tuple[float, ...]:
        raise NotImplementedError

    def _records(self, y_true: Any, y_pred: Any, w: Array) -> tuple[Array, ...]:
        raise NotImplementedError

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Count one row. One with no label or no prediction is passed over."""
        self._put(self._record(y_true, y_pred, 1.0 if w == 1 else labels.read_weight(w)))

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Take back a row that was counted, as `river.utils.Rolling` does."""
        require(self.window is None, "a metric with window= drops old rows by itself, and cannot revert")
        self._put(self._record(y_true, y_pred, -labels.read_weight(w)))

    def update_many(self, y_true: Any, y_pred: Any, w: Any = None) -> None:
        """`update` for each row of columns, or of a table of probabilities with a column for each class."""
        if w is None and update_singly(self.update, y_true, y_pred):
            return
        weights = read_weights(w, same_length(y_true, y_pred))
        with self._lock:
            self._put_many(*self._records(y_true, y_pred, weights))

    def is_better_than(self, other: Any) -> bool:
        """As in River. A defined score also beats an undefined one."""
        mine: Any = self
        if math.isnan(other.get()):
            return not math.isnan(mine.get())
        return bool(river_metrics.base.Metric.is_better_than(mine, other))


class MeanMetric(Metric):
    """The weighted mean of one number a row."""

    _parts = {"_sums": Part()}
    _width = 2

    def __init__(self, window: int | None = None) -> None:
        super().__init__(window)
        self._sums = means.new_sums()

    def get(self) -> float:
        """The score, or NaN before any row."""
        with self._lock:
            return means.mean_of(self._counted()._sums)

    def _count(self, *columns: Array) -> None:
        means.add_values(self._sums, *columns)

    def _absorb(self, other: "MeanMetric", sign: int) -> None:
        self._sums += sign * other._sums


class ClassifierMetric(Metric):
    """Reads binary labels as the models do. `pos_val` names the positive one of an unusual pair."""

    _parts = {"_binary": Part()}

    def __init__(self, pos_val: Any = None, window: int | None = None) -> None:
        super().__init__(window)
        self.pos_val = pos_val
        self._binary = labels.BinaryLabels(pos_val)
        self._meanings: dict[tuple[type, Any], float] = {}

    def _meaning(self, label: Any) -> float:
        """1.0, 0.0 or NaN. This remembers the label, so everything else must be checked first."""
        key = type(label), label
        meaning = self._meanings.get(key)
        if meaning is None:
            with self._lock:
                meaning, seen = self._binary.read_one(label)
                if seen is not None:
                    self._binary.remember(seen)
                if len(self._meanings) < 64:
                    self._meanings[key] = meaning
        return meaning

    def _meanings_of(self, column: Any) -> Array:
        if self.pos_val is None and (flags := plain_array(column)) is not None and flags.dtype == bool:
            return flags
        meanings, seen = self._binary.read(column)
        self._binary.remember(seen)
        return meanings

    def _is_positive(self, label: Any) -> bool:
        """Whether a model means the positive class by this key or column."""
        label = labels.plain(label)
        if self.pos_val is None:
            return labels.binary_meaning(label) == 1.0
        if isinstance(label, bool):
            return self._binary.read_one(label)[0] == 1.0
        return labels.spelling(label) == labels.spelling(self._binary.positive)

    def _positive_score(self, y_pred: Any) -> float:
        if not isinstance(y_pred, dict):
            return read_prediction(y_pred)
        if self.pos_val is None and True in y_pred:
            return read_prediction(y_pred[True])
        scores = [score for label, score in y_pred.items() if self._is_positive(label)]
        return read_prediction(scores[0]) if scores else 0.0 if y_pred else math.nan

    def _positive_scores(self, y_pred: Any) -> Array:
        table = class_table(y_pred)
        if table is None:
            return read_predictions(y_pred)
        classes, scores = table
        if isinstance(y_pred, np.ndarray):
            require(len(classes) == 2, f"a binary score needs 2 columns, not {len(classes)}")
            return scores[:, 1]
        columns = [place for place, label in enumerate(classes) if self._is_positive(label)]
        return scores[:, columns[0]] if columns else np.full(len(scores), 0.0 if classes else np.nan)

    def _adopt(self, other: "ClassifierMetric") -> dict[int, Array]:
        self._binary = merge([self._binary, other._binary])
        return {}


def read_prediction(value: Any) -> float:
    if type(value) is float and -labels.MAX_MAGNITUDE <= value <= labels.MAX_MAGNITUDE:
        return value
    return labels.read_number(value, "prediction")


def read_predictions(column: Any) -> Array:
    return read_values(column.reshape(len(column)) if is_thin(column) else column, "prediction")


def is_thin(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.shape[1:] == (1,)


def class_table(y_pred: Any) -> tuple[list[Any], Array] | None:
    """The classes and the scores of a table with a column for each class; None for a single column."""
    if isinstance(y_pred, np.ndarray):
        if y_pred.ndim == 1 or is_thin(y_pred):
            return None
        named: dict[Any, Any] = dict(enumerate(y_pred.T))
    elif not hasattr(y_pred, "columns"):
        return None
    else:
        native = pa.table(y_pred) if isinstance(y_pred, pa.RecordBatch) else y_pred
        frame = nw.from_native(native, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            return None
        named = {column.name: column.to_native() for column in frame.iter_columns()}
    # Arrow and polars can only name a column with text.
    classes = [{"False": False, "True": True}.get(name, name) for name in named]
    scores = np.array([read_predictions(column) for column in named.values()])
    return classes, scores.reshape(len(classes), len(y_pred)).T
