"""River's interface for each kind of target."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from river import base as river_base

from streamml.base import labels
from streamml.base.frames import frame_like, series_like
from streamml.base.model import Model
from streamml.base.protocol import LEARN, Events
from streamml.base.single import learn_singly
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part
from streamml.features.settings import Features


class BinaryClassifier(Model, river_base.Classifier):
    """A model whose `run` gives P(positive)."""

    _parts = {"_labels": Part()}
    target = "binary"

    def __init__(self, features: Features | None = None, positive: Any = None) -> None:
        Model.__init__(self, features)
        self._labels = labels.BinaryLabels(positive)
        self.positive = self._labels.positive

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn from one row, with sample weight `w`. A row whose label is None changes nothing."""
        if w != 1.0:
            w = labels.read_weight(w)
        with self._lock:
            code, seen = self._labels.read_one(y)
            self._learn_one(x, code, w)
            if w and seen is not None:
                self._labels.remember(seen)

    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        with self._lock:
            probability = self._predict_one(x)[0]
        return {False: 1.0 - probability, True: probability}

    def predict_one(self, x: Mapping[Any, Any], **kwargs: Any) -> bool:
        with self._lock:
            return self._predict_one(x)[0] > 0.5

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """The same as `learn_one` on each row in turn, except that one bad row stops them all."""
        if w is None and learn_singly(self.learn_one, X, y):
            return
        with self._lock:
            codes, seen = self._labels.read(y)
            if (self._learn_many(X, codes, w) & (codes == 0)).any():
                self._labels.remember(seen)

    def predict_proba_many(self, X: Any) -> Any:
        probability = self._predict_many(X)
        return frame_like(X, (False, True), np.concatenate([1.0 - probability, probability], axis=1))

    def predict_many(self, X: Any) -> Any:
        return series_like(X, self._predict_many(X)[:, 0] > 0.5)


class MulticlassClassifier(Model, river_base.Classifier):
    """A model whose `run` gives a probability for each class. Classes may appear at any time."""

    _parts = {"_classes": Part(form=list[str | int | float])}
    target = "multiclass"

    def __init__(self, features: Features | None = None) -> None:
        Model.__init__(self, features)
        self._classes: list[Hashable] = []
        self._places: dict[Any, float] = {}

    @property
    def classes(self) -> Sequence[Hashable]:
        return tuple(self._classes)

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn from one row, with sample weight `w`. A row whose label is None changes nothing."""
        if w != 1.0:
            w = labels.read_weight(w)
        with self._lock:
            place = self._places.get(y) if y.__hash__ else None
            if place is not None:
                return self._learn_one(x, place, w, self._classes)
            codes, classes = labels.extend_classes([labels.plain(y)], self._classes)
            self._learn_one(x, codes[0], w, classes)

    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        with self._lock:
            return dict(zip(self._classes, self._predict_one(x), strict=False))

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """The same as `learn_one` on each row in turn, except that one bad row stops them all."""
        if w is None and learn_singly(self.learn_one, X, y):
            return
        with self._lock:
            codes, classes = labels.read_classes(y, self._classes)
            self._learn_many(X, codes, w, classes)

    def predict_proba_many(self, X: Any) -> Any:
        with self._lock:
            return frame_like(X, self.classes, self._predict_many(X))

    def predict_many(self, X: Any) -> Any:
        with self._lock:
            probabilities, classes = self._predict_many(X), self.classes
        best = probabilities.argmax(axis=1) if classes else np.zeros(len(probabilities), int)
        one_type = len(set(map(type, classes))) == 1 and not isinstance(classes[0], str)
        return series_like(X, np.array(classes or [None], None if one_type else object)[best])

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "classes": list(self.classes)}

    def _own_labels(self, events: Events) -> Array:
        """For `run`: the events' labels as indices into `_classes`, which grows as they are first learned."""
        if events.classes is self._classes:
            return events.y
        learning = (events.actions & LEARN > 0) & (events.w > 0)
        given = events.y[learning].astype(np.int64)
        distinct, firsts = np.unique(given, return_index=True)
        in_order = distinct[firsts.argsort()]
        places = np.zeros(len(events.classes))
        places[in_order], self._classes = labels.extend_classes(
            [events.classes[index] for index in in_order], self._classes
        )
        self._index_classes()
        own = np.zeros(len(events.y))
        own[learning] = places[given]
        return own

    def _index_classes(self) -> None:
        if len(self._places) != len(self._classes):
            self._places = {label: float(place) for place, label in enumerate(self._classes)}

    def _restored(self) -> None:
        super()._restored()
        require(labels.extend_classes(self._classes, ())[1] == self._classes, "the classes are not distinct")
        self._places = {}
        self._index_classes()


class Regressor(Model, river_base.Regressor):
    """A model whose `run` gives a number."""

    target = "regression"

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn from one row, with sample weight `w`. A row whose label is None or NaN changes nothing."""
        if w != 1.0:
            w = labels.read_weight(w)
        with self._lock:
            self._learn_one(x, labels.read_number(y), w)

    def predict_one(self, x: Mapping[Any, Any], **kwargs: Any) -> float:
        with self._lock:
            return self._predict_one(x)[0]

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """The same as `learn_one` on each row in turn, except that one bad row stops them all."""
        if w is not None or not learn_singly(self.learn_one, X, y):
            self._learn_many(X, labels.read_numbers(y), w)

    def predict_many(self, X: Any) -> Any:
        return series_like(X, self._predict_many(X)[:, 0])
