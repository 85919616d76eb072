"""Logistic regression for many classes."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from streamml.base.labels import class_name
from streamml.base.model import Model
from streamml.base.protocol import LEARN, Data, Events
from streamml.base.supervised import MulticlassClassifier
from streamml.core.arrays import Array
from streamml.features.settings import Features
from streamml.linear_model.class_weights import read_class_weight
from streamml.linear_model.core import LinearModel
from streamml.optim import Optimizer
from streamml.optim.losses import Log
from streamml.optim.schedulers import Scheduler


class SoftmaxRegression(LinearModel, MulticlassClassifier):
    """`P(k)` is proportional to `exp(score of k)`. The settings are `LogisticRegression`'s.

    A class may first appear at any time. All classes share one table, so memory stays fixed.
    With `Features(scale=False)` there is no intercept unless `intercept_lr` is set, as in River.

    >>> model = SoftmaxRegression()
    >>> for _ in range(30):
    ...     for sound, animal in [("woof", "dog"), ("meow", "cat"), ("moo", "cow")]:
    ...         model.learn_one({"sound": sound}, animal)
    >>> model.predict_one({"sound": "moo"})
    'cow'
    """

    def __init__(
        self,
        optimizer: Optimizer | None = None,
        l2: float = 0.0,
        l1: float = 0.0,
        intercept_lr: float | Scheduler | None = None,
        features: Features | None = None,
        class_weight: Mapping[Any, float] | None = None,
    ) -> None:
        super().__init__(features)
        self.class_weight = read_class_weight(class_weight)
        self._class_weights = {
            class_name(label): weight for label, weight in (self.class_weight or {}).items()
        }
        self._configure(optimizer, Log.rule, l1, l2, intercept_lr, unscaled_intercept_lr=0.0)

    def _labels_and_weights(self, events: Events) -> tuple[Array, Array]:
        y = self._own_labels(events)
        if not (self.class_weight and self._classes):
            return y, events.w
        factors = np.array([self._class_weights.get(class_name(label), 1.0) for label in self._classes])
        return y, events.w * factors[y.astype(np.int64)]

    def _run_one(
        self, data: Data, action: int, y: float, w: float, classes: Sequence[Hashable]
    ) -> Sequence[float]:
        if action & LEARN and (classes is not self._classes or self.class_weight):
            return Model._run_one(self, data, action, y, w, classes)
        return super()._run_one(data, action, y, w, classes)
