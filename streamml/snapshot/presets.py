"""Kernel SVM, nearest neighbours and DBSCAN on a snapshot."""

from typing import Any

import numpy as np

from streamml.core.errors import require
from streamml.core.sizes import whole
from streamml.features.settings import Features
from streamml.optim.settings import within
from streamml.snapshot.buffers import Snapshot
from streamml.snapshot.classifier import SnapshotClassifier
from streamml.snapshot.coding import SCALED, UNSCALED, Sample
from streamml.snapshot.fitting import Fit, fit_estimator
from streamml.snapshot.other_predictors import KERNELS, CorePoints, Neighbours
from streamml.snapshot.schedule import Schedule
from streamml.snapshot.targets import SnapshotClusterer


class KernelSVM(SnapshotClassifier):
    """A support vector machine fitted by libsvm's SMO on standardised inputs, with Platt's probabilities.

    A fit takes time that grows with the square of the snapshot's size, or faster. `gamma` is by default
    one over the inputs' total variance. The last five settings are `Retrained`'s.

    >>> model = KernelSVM()
    >>> for row in range(300):
    ...     model.learn_one({"x": row % 21 - 10}, abs(row % 21 - 10) < 5)
    >>> [model.predict_one({"x": x}) for x in (-9, 0, 9)]
    [False, True, False]
    """

    def __init__(
        self,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 0.0,
        snapshot: Snapshot | int = 4000,
        schedule: Schedule | int = 4000,
        features: Features | None = None,
        positive: Any = None,
        multiclass: bool | None = None,
    ) -> None:
        super().__init__(features, positive, multiclass)
        require(kernel in KERNELS, f"kernel must be one of {', '.join(KERNELS)}")
        self.C, self.kernel, self.degree = (
            within("C", C, open_ends="low"),
            kernel,
            whole("degree", degree, 1, 20),
        )
        self.gamma = None if gamma is None else within("gamma", gamma, open_ends="low")
        self.coef0 = within("coef0", coef0, -1e6, 1e6)
        self._style = SCALED if self.features.scale else UNSCALED
        self._configure(snapshot, schedule)

    def _fit(self, sample: Sample) -> Fit:
        from sklearn.svm import SVC

        gamma = self.gamma or 1.0 / (sample.X.var(axis=0).sum() or 1.0)
        svm = SVC(C=self.C, kernel=self.kernel, gamma=gamma, degree=self.degree, coef0=self.coef0)
        return fit_estimator(svm, sample)


class KNNClassifier(SnapshotClassifier):
    """The vote of the `n_neighbors` nearest rows of the snapshot, by a KD-tree over standardised inputs.

    With `weighted`, a vote is divided by its distance, which is Minkowski's with power `p`. The last five
    settings are `Retrained`'s.

    >>> model = KNNClassifier(n_neighbors=3)
    >>> for row in range(90):
    ...     model.learn_one({"x": row % 3 + row / 1000}, "abc"[row % 3])
    >>> model.predict_one({"x": 1.1})
    'b'
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        weighted: bool = False,
        p: float = 2.0,
        snapshot: Snapshot | int = 10_000,
        schedule: Schedule | int = 1000,
        features: Features | None = None,
        positive: Any = None,
        multiclass: bool | None = None,
    ) -> None:
        super().__init__(features, positive, multiclass)
        self.n_neighbors, self.weighted = whole("n_neighbors", n_neighbors, 1, 10_000), bool(weighted)
        self.p = within("p", p, 1, np.inf)
        self._style = SCALED if self.features.scale else UNSCALED
        self._configure(snapshot, schedule)

    def _fit(self, sample: Sample) -> Fit:
        k = min(self.n_neighbors, len(sample.y))
        return Fit(Neighbours(sample.X, sample.y, sample.w, k, self.p, self.weighted))


class DBSCAN(SnapshotClusterer):
    """Density-based clusters (Ester et al. 1996) of the snapshot, numbered anew at each fit.

    A point joins the cluster of the nearest core point within `eps`, and is otherwise noise, -1. A core point
    has `min_samples` points within `eps`. Distances are in the columns' own units unless `scale` is set.

    >>> model = DBSCAN(eps=1.0)
    >>> for row in range(100):
    ...     model.learn_one({"x": 10 * (row % 2) + row / 100})
    >>> [model.predict_one({"x": x}) for x in (0.2, 10.2, 5.0)]
    [0, 1, -1]
    """

    def __init__(
        self,
        eps: float = 0.5,
        min_samples: int = 5,
        scale: bool = False,
        snapshot: Snapshot | int = 10_000,
        schedule: Schedule | int = 2000,
        features: Features | None = None,
    ) -> None:
        super().__init__(features)
        self.eps = within("eps", eps, high=1e100, open_ends="low")
        self.min_samples, self.scale = whole("min_samples", min_samples, 1, 1_000_000), bool(scale)
        self._style = SCALED if scale else UNSCALED
        self._configure(snapshot, schedule)

    @property
    def centers(self) -> dict[int, dict[str, float]]:
        """The mean of each cluster's core points, in the numeric columns."""
        with self._lock:
            fitted = self._refitter.fitted
            if fitted is None or not isinstance(core := fitted.predictor, CorePoints):
                return {}
            coding, names = fitted.coding, self._dense.names
            return {
                cluster: {
                    names[place]: coding.original(place, mean[coding.plan[place, 0]])
                    for place in np.flatnonzero(~coding.categorical).tolist()
                }
                for cluster in np.unique(core.clusters).tolist()
                for mean in [core.points[core.clusters == cluster].mean(axis=0)]
            }

    def _fit(self, sample: Sample) -> Fit:
        from sklearn import cluster

        return fit_estimator(cluster.DBSCAN(self.eps, min_samples=self.min_samples), sample)
