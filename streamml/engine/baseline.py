"""The scores of a model with no skill, against which the others are read."""

import math

import numpy as np

from streamml.base.protocol import Target
from streamml.core import merging
from streamml.core.arrays import Array
from streamml.core.state import Part, Stateful
from streamml.metrics.scoreboard import Scoreboard


class Baseline(Stateful):
    """Ignores the features. It predicts each class's share of the whole stream, or the mean so far."""

    _parts = {"_sums": Part(merging.add, grows=True), "_errors": Part()}

    def __init__(self, target: Target) -> None:
        self.target = target
        self._sums = np.zeros(2)  # the weight of each class; for numbers, their weighted sum and weight
        self._errors = Scoreboard("regression") if target == "regression" else None

    def update(self, y: Array, w: Array) -> None:
        if self._errors is None:
            if (missing := int(y.max()) + 1 - len(self._sums)) > 0:
                self._sums = np.pad(self._sums, (0, missing))
            np.add.at(self._sums, y.astype(np.intp), w)
            return
        total, weight = (np.cumsum(np.append(*pair)) for pair in zip(self._sums, (y * w, w), strict=True))
        self._sums = np.array([total[-1], weight[-1]])
        with np.errstate(invalid="ignore"):  # the first row has no mean before it, and is left out
            self._errors.update_many(y, (total[:-1] / weight[:-1])[:, None], w)

    def scores(self) -> dict[str, float]:
        if self._errors is not None:
            return self._errors.scores()
        if self.target == "cluster" or not self._sums.any():
            return {}
        shares = self._sums / self._sums.sum()
        entropy = sum(share * math.log(1 / share) for share in shares.tolist() if share)
        ranking = {"roc_auc": 0.5, "pr_auc": float(shares[1])} if self.target == "binary" else {}
        if not shares.all():
            ranking = dict.fromkeys(ranking, math.nan)
        return {"log_loss": entropy, **ranking, "accuracy": float(shares.max())}
