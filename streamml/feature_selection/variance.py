"""Dropping features that hardly vary."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamml.base.labels import read_weight
from streamml.base.single import learn_singly
from streamml.feature_selection import kernel
from streamml.feature_selection.selector import Selector
from streamml.features.settings import Features
from streamml.optim.settings import within


class VarianceThreshold(Selector):
    """Keeps features whose variance is above `threshold`, or that have under `min_samples` values so far.

    The variance divides by n - `ddof`: 1 as in River, or 0 as in scikit-learn. A word or a category
    is 0 in the rows that lack it, and with `sparse` so is a number.

    >>> selector = VarianceThreshold()
    >>> selector.learn_many([{"a": 0, "b": 2}, {"a": 0, "b": 1}])
    >>> selector.transform_one({"a": 0, "b": 1})
    {'b': 1}
    """

    def __init__(
        self,
        threshold: float = 0,
        min_samples: int = 2,
        ddof: float = 1,
        sparse: bool = False,
        features: Features | None = None,
    ) -> None:
        super().__init__(kernel.VARIANCE, sparse, features)
        self.threshold = within("threshold", threshold, high=1e300)
        self.min_samples = int(within("min_samples", min_samples))
        self.ddof = within("ddof", ddof)
        self._rule = float(self.ddof), float(self.threshold), min(self.min_samples, 1 << 62)

    def learn_one(self, x: Mapping[Any, Any], w: float = 1.0) -> None:
        with self._lock:
            self._count_one(x, 0.0, w if w == 1.0 else read_weight(w))

    def learn_many(self, X: Any, w: Any = None) -> None:
        """The same as `learn_one` on each row in turn, except that one bad row stops them all."""
        if w is None and learn_singly(self.learn_one, X):
            return
        with self._lock:
            self._count_many(X, None, w)

    @property
    def variances(self) -> dict[str, float]:
        """Each feature's variance, largest first; NaN while it has too few values."""
        with self._lock:
            variances = self._scores()[0]
            return {self._names[at]: float(variances[at]) for at in np.argsort(-variances, kind="stable")}
