"""River's interface for retrained regressors and clusterers."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from river import base as river_base

from streamml.base import labels
from streamml.base.frames import series_like
from streamml.base.protocol import PREDICT, Events
from streamml.base.supervised import BinaryClassifier, Regressor
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part
from streamml.features.settings import Features
from streamml.snapshot.core import SnapshotModel
from streamml.snapshot.prior import answer_mean


class Supervised(SnapshotModel):
    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn from one row, with sample weight `w`. A row whose label is None changes nothing."""
        self._make_way(1)
        self._learning_side().learn_one(self, x, y, w)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """The same as `learn_one` on each row in turn, except that one bad row stops them all."""
        y = labels.as_arrow(y)
        self._make_way(len(y))
        self._learning_side().learn_many(self, X, y, w)

    def _learning_side(self) -> Any:
        """The base class that reads this model's labels."""
        return BinaryClassifier if self._classifies else Regressor


class SnapshotRegressor(Supervised, Regressor):
    _parts = {"_totals": Part()}

    def __init__(self, features: Features | None) -> None:
        Regressor.__init__(self, features)
        self._totals = np.zeros(2)

    def _respond(self, X: Array, events: Events, others: Array) -> Array:
        answers, asked = np.zeros((len(X), 1)), events.actions & PREDICT > 0
        answer_mean(self._totals, events.actions, events.y, events.w, answers)
        if self._refitter.fitted:
            answers[asked] = self._refitter.fitted.predict(X if asked.all() else X[asked])
        return answers

    def _count_one(self, y: float, w: float, classes: Sequence[Hashable]) -> float:
        self._totals[0] += w
        self._totals[1] += w * y
        return y


class SnapshotClusterer(SnapshotModel, river_base.Clusterer):
    """Before the first fit every row is noise, -1."""

    target = "cluster"

    def learn_one(self, x: Mapping[Any, Any], w: float = 1.0) -> None:
        w = labels.read_weight(w)
        self._make_way(1)
        with self._lock:
            self._learn_one(x, 0.0, w)

    def learn_many(self, X: Any, w: Any = None) -> None:
        self._make_way(len(X))
        self._learn_many(X, None, w)

    def predict_one(self, x: Mapping[Any, Any]) -> int:
        with self._lock:
            return int(self._predict_one(x)[0])

    def predict_many(self, X: Any) -> Any:
        return series_like(X, self._predict_many(X)[:, 0].astype(np.int64))

    def _respond(self, X: Array, events: Events, others: Array) -> Array:
        answers, asked = np.full((len(X), 1), -1.0), events.actions & PREDICT > 0
        if self._refitter.fitted:
            answers[asked] = self._refitter.fitted.predict(X[asked])
        return answers

    def _configure(self, *arguments: Any, **options: Any) -> None:
        super()._configure(*arguments, **options)
        needs_labels = self.schedule.validate or self.schedule.on_drift
        require(not needs_labels, "validate and on_drift need labels, which a clusterer has none of")
