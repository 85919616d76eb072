"""Linear regression."""

from streamml.base.supervised import Regressor
from streamml.features.settings import Features
from streamml.linear_model.core import LinearModel
from streamml.optim import Optimizer
from streamml.optim.losses import RegressionLoss, Squared
from streamml.optim.schedulers import Scheduler
from streamml.optim.settings import adopt


class LinearRegression(LinearModel, Regressor):
    """Predicts a number, by default under the squared loss. The settings are `LogisticRegression`'s.

    Unless `Features(scale=False)`, the label is standardised as it streams by, so its unit does not matter.

    >>> model = LinearRegression()
    >>> for row in range(3000):
    ...     model.learn_one({"rooms": row % 5}, 1e6 + 2e5 * (row % 5))
    >>> round(model.predict_one({"rooms": 3}), -4)
    1600000.0
    """

    def __init__(
        self,
        optimizer: Optimizer | None = None,
        loss: RegressionLoss | None = None,
        l2: float = 0.0,
        l1: float = 0.0,
        intercept_lr: float | Scheduler | None = None,
        features: Features | None = None,
    ) -> None:
        super().__init__(features)
        self.loss = Squared() if loss is None else adopt(loss, RegressionLoss)
        self._configure(optimizer, self.loss.rule, l1, l2, intercept_lr)
