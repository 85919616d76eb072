"""River's interface for a retrained classifier, of two classes or many."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.base import labels
from streamml.base.protocol import LEARN, PREDICT, Data, Events, Target
from streamml.base.supervised import BinaryClassifier, MulticlassClassifier
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part
from streamml.features.settings import Features
from streamml.snapshot.core import SnapshotModel
from streamml.snapshot.prior import answer_classes
from streamml.snapshot.targets import Supervised


class SnapshotClassifier(Supervised, MulticlassClassifier, BinaryClassifier):
    """Its classes are in their order of arrival. While they are a usual pair, it looks binary."""

    _parts = {"_totals": Part(), "_many": Part()}
    _classifies = True

    def __init__(self, features: Features | None, positive: Any, multiclass: bool | None) -> None:
        MulticlassClassifier.__init__(self, features)
        require(
            not (multiclass and positive is not None), "positive= is for two classes; drop multiclass=True"
        )
        self._labels = labels.BinaryLabels(positive)
        self.positive = self._labels.positive
        self.multiclass = None if multiclass is None else bool(multiclass)
        self._only_binary = self.multiclass is False or positive is not None
        self._many = bool(multiclass)
        self._totals = np.zeros(labels.MAX_CLASSES)
        self._positives: list[int] = []

    @property
    def target(self) -> Target:  # type: ignore[override]
        return "multiclass" if self._many else "binary"

    @property
    def classes(self) -> Sequence[Hashable]:
        return tuple(self._classes) if self._many else ()

    @property
    def _multiclass(self) -> bool:
        return not self._only_binary

    def expect_labels(self, values: Iterable[Any]) -> None:
        """Become a multiclass model now, if these labels would make it one later."""
        with self._lock:
            given = [label for label in map(labels.plain, values) if label is not None]
            self._many |= not (self._only_binary or _look_binary([*self._classes, *given]))

    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        with self._lock:
            answers = self._predict_one(x)
            if self._many:
                return dict(zip(self._classes, answers, strict=True))
        return {False: 1.0 - answers[0], True: answers[0]}

    def predict_one(self, x: Mapping[Any, Any], **kwargs: Any) -> Any:
        chances = self.predict_proba_one(x)
        return max(chances, key=chances.__getitem__, default=None)

    def predict_proba_many(self, X: Any) -> Any:
        with self._lock:
            return (MulticlassClassifier if self._many else BinaryClassifier).predict_proba_many(self, X)

    def predict_many(self, X: Any) -> Any:
        with self._lock:
            return (MulticlassClassifier if self._many else BinaryClassifier).predict_many(self, X)

    def run(self, data: Data, events: Events) -> Array:
        with self._lock:
            if (events.actions & LEARN).any():
                given = events if len(events.classes) else events._replace(classes=self._pair())
                events = events._replace(y=self._own_labels(given))
            answers = super().run(data, events)
            if self._many:
                return answers
            positive = np.zeros((len(answers), 1))
            for place in self._positives:
                positive[:, 0] += answers[:, place]
            if not positive.all():  # before any positive label, it is what the negatives leave
                negative = answers.sum(axis=1, keepdims=True)
                rest = np.where(negative > 0, np.maximum(1.0 - negative, 0.0), 0.5)
                positive = np.where(positive > 0, positive, rest * (events.actions[:, None] & PREDICT))
            return positive

    def _respond(self, X: Array, events: Events, others: Array) -> Array:
        fitted, asked = self._refitter.fitted, events.actions & PREDICT > 0
        answers = np.zeros((len(X), len(self._classes)))
        known = fitted.classes if fitted else np.zeros(0, np.int64)
        chances = fitted.predict(X if asked.all() else X[asked]) if fitted else answers
        answer_classes(
            self._totals, 2 - self._many, known, chances, events.actions, events.y, events.w, answers
        )
        return answers

    def _predict_one(self, x: Mapping[Any, Any]) -> Sequence[float]:
        one_row = self._one_row  # it exists only while the fitted model knows every class
        if one_row is not None:
            chances = one_row.from_cells(*self._encoder.cells_one(x))
        elif (fitted := self._refitter.fitted) and len(fitted.classes) == len(self._classes):
            chances = SnapshotModel._predict_one(self, x)
        else:
            return self._run_one(self._encode_one(x)[0], PREDICT, 0.0, 0.0, ())
        if self._many:
            return chances
        positive = 0.0
        for place in self._positives:
            positive += chances[place]
        return (positive or max(1.0 - sum(chances), 0.0),)

    def _count_one(self, y: float, w: float, classes: Sequence[Hashable]) -> float:
        if classes is not self._classes:
            label = classes[int(y)] if classes else bool(y)
            if label not in self._places:
                (y,), self._classes = labels.extend_classes([label], self._classes)
                self._index_classes()
            y = self._places.get(label, y)
        self._totals[int(y)] += w
        return y

    def _pair(self) -> list[Hashable]:
        """The classes that the codes 0 and 1 of a binary stream stand for."""
        known = {labels.binary_meaning(label): label for label in reversed(self._classes)}
        return [known.get(0.0, False), known.get(1.0, True)]

    def _index_classes(self) -> None:
        if len(self._places) != len(self._classes):
            super()._index_classes()
            self._one_row = None
            self._many |= not _look_binary(self._classes)
            self._positives = [at for at, label in enumerate(self._classes) if labels.binary_meaning(label)]

    def _learning_side(self) -> Any:
        return BinaryClassifier if self._only_binary else MulticlassClassifier

    def _label_column(self, y: Array) -> pa.Array:
        one_type = len(set(map(type, self._classes))) == 1
        return pa.array(self._classes if one_type else list(map(str, self._classes))).take(y.astype(np.int64))


def _look_binary(classes: Sequence[Hashable]) -> bool:
    return None not in map(labels.binary_meaning, classes) and not {"0", "-1"} <= set(
        map(labels.spelling, classes)
    )
