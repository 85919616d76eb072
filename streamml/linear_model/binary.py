"""Linear classifiers for two classes."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from streamml.base.protocol import Data, Events
from streamml.base.supervised import BinaryClassifier
from streamml.core.arrays import Array
from streamml.features.settings import Features
from streamml.linear_model.class_weights import read_class_weight
from streamml.linear_model.core import LinearModel
from streamml.optim import SGD, Optimizer
from streamml.optim.losses import BinaryLoss, Hinge, Log
from streamml.optim.schedulers import Scheduler
from streamml.optim.settings import adopt


class BinaryLinearModel(LinearModel, BinaryClassifier):
    """Its probability is the logistic function of the score."""

    def __init__(
        self, features: Features | None, positive: Any, class_weight: Mapping[Any, float] | None
    ) -> None:
        BinaryClassifier.__init__(self, features, positive)
        self.class_weight = read_class_weight(class_weight)
        self._class_weights = [1.0, 1.0]
        for label, weight in (self.class_weight or {}).items():
            self._class_weights[int(self._labels.read_one(label)[0])] = weight
        if self.class_weight:
            self._run_one = self._run_weighted  # type: ignore[method-assign]

    def _labels_and_weights(self, events: Events) -> tuple[Array, Array]:
        if not self.class_weight:
            return events.y, events.w
        return events.y, events.w * np.where(events.y == 1, self._class_weights[1], self._class_weights[0])

    def _run_weighted(
        self, data: Data, action: int, y: float, w: float, classes: Sequence[Hashable]
    ) -> Sequence[float]:
        return LinearModel._run_one(self, data, action, y, w * self._class_weights[int(y)], classes)


class LogisticRegression(BinaryLinearModel):
    """`P(positive) = 1 / (1 + exp(-score))`, learned a row at a time.

    Parameters
    ----------
    optimizer
        By default AdaGrad with mild forgetting, at a rate that suits each row's size.
    loss
        `optim.losses.Log()` by default.
    l2, l1
        Penalties on the weights of the features that a row has. The intercept has none.
    intercept_lr
        A rate at which plain SGD learns the intercept. By default the optimiser learns it, on top of
        the log odds of the labels so far; with `Features(scale=False)` the default is River's 0.01.
    features
        How columns become inputs.
    positive
        The positive label, unless the labels are a usual pair such as 0/1 or ham/spam.
    class_weight
        A weight for each label, such as `{True: 10}`.

    Examples
    --------
    >>> model = LogisticRegression()
    >>> for _ in range(50):
    ...     model.learn_one({"site": "news", "price": 3.2}, True)
    ...     model.learn_one({"site": "shop", "price": None}, False)
    >>> model.predict_one({"site": "news", "price": 3.0})
    True
    """

    _default_loss: BinaryLoss = Log()

    def __init__(
        self,
        optimizer: Optimizer | None = None,
        loss: BinaryLoss | None = None,
        l2: float = 0.0,
        l1: float = 0.0,
        intercept_lr: float | Scheduler | None = None,
        features: Features | None = None,
        positive: Any = None,
        class_weight: Mapping[Any, float] | None = None,
    ) -> None:
        super().__init__(features, positive, class_weight)
        self.loss = self._default_loss if loss is None else adopt(loss, BinaryLoss)
        self._configure(optimizer, self.loss.rule, l1, l2, intercept_lr)


class LinearSVM(LogisticRegression):
    """A linear support vector machine: the hinge loss `max(0, 1 - s * score)`, with `s` +1 or -1.

    It takes `LogisticRegression`'s settings. Its probabilities rank rows, but are not calibrated.
    """

    _default_loss = Hinge()


class Perceptron(BinaryLinearModel):
    """Rosenblatt's rule: after a mistake, add the row to the weights or take it away.

    With `average`, predictions use the mean of the weights over all rows so far (Freund and
    Schapire 1999), which is far steadier on noisy labels. Its probabilities are not calibrated.
    The other settings are `LogisticRegression`'s.
    """

    def __init__(
        self,
        l2: float = 0.0,
        l1: float = 0.0,
        average: bool = False,
        optimizer: Optimizer | None = None,
        intercept_lr: float | Scheduler | None = 1.0,
        features: Features | None = None,
        positive: Any = None,
        class_weight: Mapping[Any, float] | None = None,
    ) -> None:
        super().__init__(features, positive, class_weight)
        self._configure(optimizer or SGD(1.0), Hinge(threshold=0.0).rule, l1, l2, intercept_lr, average)
