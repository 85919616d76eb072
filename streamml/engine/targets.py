"""Labels as numbers, and the translation between a stream's labels and a model's own classes."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.base import labels
from streamml.base.protocol import Learner, Target
from streamml.core.arrays import Array
from streamml.core.arrow import texts_to_arrow, to_arrow
from streamml.core.errors import BadRowsError, InputError, require
from streamml.core.state import Part, Stateful

_MOST_NUMBERED_CLASSES = 30
_ADVICE = {
    "multiclass": "for classes use --model softmax or --target multiclass",
    "regression": "for numbers use --model linear or --target regression",
}


def guess_target(column: pa.Array) -> Target:
    """The kind of label that these values plainly are."""
    values = [value for value in labels.distinct(column)[0] if value is not None]
    meanings = {labels.spelling(value) for value in values}
    if len(meanings) <= 2 or (None not in map(labels.binary_meaning, values) and not {"0", "-1"} <= meanings):
        return "binary"
    numbers = [number for number in map(_number, values) if number is not None]
    if len(numbers) < 0.9 * len(values):
        return "multiclass"
    codes = len(numbers) <= _MOST_NUMBERED_CLASSES and all(number.is_integer() for number in numbers)
    return "multiclass" if codes else "regression"


def common_target(models: Sequence[Learner], wanted: Target | None = None) -> Target:
    """What the models are scored on. A multiclass model can stand in for a binary one."""
    targets = {model.target for model in models} | ({wanted} if wanted else set())
    if targets == {"binary", "multiclass"} and wanted != "multiclass":
        return "binary"
    require(len(targets) == 1, f"one pass cannot mix {' and '.join(sorted(targets))}; choose other models")
    return targets.pop()


class LabelReader(Stateful):
    """Reads a label column as 0 or 1, a number, or an index into `classes`; NaN means no label."""

    _parts = {"_binary": Part(), "classes": Part()}

    def __init__(self, target: Target, positive: Any = None) -> None:
        self.target = target
        self.positive = positive
        self._binary = labels.BinaryLabels(positive)
        self.classes: list[Hashable] = []
        # A third value of a binary label is then a bad row. A live stream cannot be corrected and run again.
        self.lenient = False

    def read(self, column: pa.Array) -> tuple[Array, Any]:
        """Return the labels, and a note to `remember` if they are used."""
        if self.target == "regression":
            return labels.read_numbers(column), None
        if self.target != "binary":
            return labels.read_classes(column, self.classes)
        try:
            return self._binary.read(column)
        except InputError as error:
            if self.lenient and (reasons := self._misfits(column)):
                raise BadRowsError(reasons) from None
            if advice := _ADVICE.get(guess_target(column)):
                seen = str(error).partition(", not a usual")[0].partition(", but there")[0]
                raise InputError(f"{seen}, but a binary model takes two; correct them, or {advice}") from None
            raise

    def remember(self, note: Any) -> bool:
        """Return whether the note held anything new."""
        if note is None or note == (self._binary._seen if self.target == "binary" else self.classes):
            return False
        if self.target == "binary":
            self._binary.remember(note)
        else:
            self.classes = note
        return True

    def _misfits(self, column: pa.Array) -> dict[int, str]:
        values, indices = labels.distinct(column)
        trial, reasons = self._binary.clone(include_attributes=True), {}
        for place, value in enumerate(values):
            try:
                if seen := trial.read_one(value)[1]:
                    trial.remember(seen)
            except InputError as error:
                reasons[place] = str(error)
        return {row: reasons[place] for row, place in enumerate(indices.tolist()) if place in reasons}

    def classes_for(self, model: Learner) -> Sequence[Hashable]:
        """The labels that this reader's numbers stand for, as the model knows them."""
        if model.target != "multiclass" or self.target != "binary":
            return self.classes
        known = {self._binary.read_one(label)[0]: label for label in model.classes}
        return [known.get(0.0, False), known.get(1.0, True)]

    def align(self, model: Learner, predictions: Array) -> Array:
        """Turn a column for each of the model's classes into one for each of ours, or into P(positive)."""
        if model.target != "multiclass":
            return predictions
        places, classes = labels.extend_classes(model.classes, self.classes_for(model))
        aligned = np.zeros((len(predictions), len(classes)))
        aligned[:, np.array(places, np.intp)] = predictions
        if self.target == "binary":
            return np.where(aligned.any(axis=1), aligned[:, 1], 0.5)[:, None]
        return aligned

    def to_column(self, predictions: Array) -> pa.Array:
        """Predictions as they are written: P(positive), a number, a cluster, or the likeliest class."""
        if self.target == "multiclass":
            best = predictions.argmax(axis=1) if predictions.size else np.zeros(len(predictions), np.int64)
            if not self.classes:
                return pa.nulls(len(best))
            whole = all(type(label) is int and abs(label) < 1 << 63 for label in self.classes)
            names = (
                to_arrow(np.array(self.classes)) if whole else texts_to_arrow(list(map(str, self.classes)))
            )
            return names.take(to_arrow(best, np.asarray(predictions.any(axis=1))))
        values = predictions[:, 0]
        if self.target == "cluster":
            return to_arrow(np.nan_to_num(values).astype(np.int64), ~np.isnan(values))
        return to_arrow(values)


def _number(label: Any) -> float | None:
    try:
        return float(label)
    except ValueError:
        return None
