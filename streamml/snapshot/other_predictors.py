"""Fitted forms other than trees: linear, kernel, neighbours, core points, and any estimator as it is."""

import math
from typing import Any

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.jit import lean_kernel
from streamml.snapshot.predictor import Predictor, apply_link, check_link, typed

KERNELS = ("rbf", "linear", "poly", "sigmoid")
_RBF, _LINEAR, _POLY, _SIGMOID = range(4)


class KernelSum(Predictor):
    """`link(base + sum(weights[:, i] * kernel(vector i, x)))`, where `vectors` has a column for each."""

    def __init__(
        self, vectors: Array, weights: Array, base: Array, link: int, kernel: tuple[float, ...]
    ) -> None:
        self.vectors, self.weights = typed(vectors, np.float64, 2), typed(weights, np.float64, 2)
        self.base = typed(base, np.float64, 1)
        self.n_inputs, self.n_outputs = len(self.vectors), len(self.base)
        self.link = check_link(link, self.n_outputs)
        self.kernel = tuple(map(float, kernel))  # its place in KERNELS, gamma, coef0 and degree
        sound = self.weights.shape == (self.n_outputs, self.vectors.shape[1]) and len(self.kernel) == 4
        require(sound and np.isfinite(self.weights).all(), "the fitted weights are not sound")

    @classmethod
    def linear(cls, coefficients: Array, base: Array, link: int) -> "KernelSum":
        """`link(base + coefficients @ x)`."""
        return cls(coefficients.T, np.eye(len(base)), base, link, (_LINEAR, 1.0, 0.0, 1.0))

    def _predict(self, X: Array) -> Array:
        answers, scratch = np.empty((len(X), self.n_outputs)), np.empty(self.vectors.shape[1])
        _sum_kernels(self.vectors, self.weights, self.base, self.link, self.kernel, scratch, X, answers)
        return answers


class Neighbours(Predictor):
    """The weighted vote of the `k` nearest points, found with a KD-tree."""

    def __init__(
        self, points: Array, classes: Array, weights: Array, k: int, p: float, by_distance: bool
    ) -> None:
        self.points, self.classes = typed(points, np.float64, 2), typed(classes, np.int64, 1)
        self.weights, self.k, self.p, self.by_distance = typed(weights, np.float64, 1), k, p, by_distance
        sound = 1 <= k <= len(self.points) == len(self.classes) == len(self.weights) and p >= 1
        require(sound and self.classes.min() >= 0, "the neighbours are not sound")
        self.n_inputs, self.n_outputs = self.points.shape[1], int(self.classes.max()) + 1
        self._tree = _kd_tree(self.points)

    def _predict(self, X: Array) -> Array:
        distances, nearest = (
            found.reshape(len(X), self.k) for found in self._tree.query(X, self.k, p=self.p)
        )
        votes = self.weights[nearest]
        if self.by_distance:  # points at the very place outvote all others
            votes = votes / np.maximum(distances, 1e-100)
        places = self.classes[nearest] + self.n_outputs * np.arange(len(X))[:, None]
        totals = np.bincount(places.ravel(), votes.ravel(), len(X) * self.n_outputs).reshape(
            -1, self.n_outputs
        )
        return totals / totals.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]


class CorePoints(Predictor):
    """The cluster of the nearest core point within `eps`, or -1."""

    n_outputs = 1

    def __init__(self, points: Array, clusters: Array, eps: float) -> None:
        self.points, self.clusters, self.eps = typed(points, np.float64, 2), typed(clusters, np.int64, 1), eps
        require(len(self.points) == len(self.clusters) and eps > 0, "the core points are not sound")
        self.n_inputs = self.points.shape[1]
        self._tree, self._answers = _kd_tree(self.points), np.append(self.clusters, -1.0)

    def _predict(self, X: Array) -> Array:
        # The bound is exclusive, and a miss gives the index after the last point.
        nearest = self._tree.query(X, distance_upper_bound=math.nextafter(self.eps, math.inf))[1]
        return self._answers[nearest, None]


class Foreign(Predictor):
    """A fitted estimator that has no flat form. It can be pickled, but not saved."""

    def __init__(self, estimator: Any, n_inputs: int, n_classes: int) -> None:
        require(hasattr(estimator, "predict"), f"a {type(estimator).__name__} has no predict method")
        self.estimator, self.n_inputs, self.n_classes = estimator, n_inputs, n_classes
        self.n_outputs = n_classes or 1

    def _predict(self, X: Array) -> Array:
        if not len(X):
            return np.empty((0, self.n_outputs))
        if self.n_classes and hasattr(self.estimator, "predict_proba"):
            return typed(self.estimator.predict_proba(X), np.float64, 2).reshape(len(X), self.n_outputs)
        answers = np.asarray(self.estimator.predict(X), np.float64).reshape(len(X), 1)
        return 1.0 * (answers == np.arange(self.n_classes)) if self.n_classes else answers


def _kd_tree(points: Array) -> Any:
    from scipy.spatial import cKDTree

    return cKDTree(points, balanced_tree=False)


@lean_kernel
def _sum_kernels(
    vectors: Array,
    weights: Array,
    base: Array,
    link: int,
    kernel: tuple[float, ...],
    sums: Array,
    X: Array,
    answers: Array,
) -> None:
    """Not a matrix product, whose rounding would depend on the number of rows."""
    kind, gamma, coef0, degree = kernel
    for row in range(len(X)):
        sums[:] = 0.0
        for column in range(len(vectors)):
            value = X[row, column]
            if kind == _RBF:
                for at in range(len(sums)):
                    sums[at] += (vectors[column, at] - value) ** 2
            elif value != 0.0:
                for at in range(len(sums)):
                    sums[at] += vectors[column, at] * value
        for at in range(len(sums)):
            if kind == _RBF:
                sums[at] = math.exp(-gamma * sums[at])
            elif kind == _POLY:
                sums[at] = (gamma * sums[at] + coef0) ** degree
            elif kind == _SIGMOID:
                sums[at] = math.tanh(gamma * sums[at] + coef0)
        for output in range(len(base)):
            total = base[output]
            for at in range(len(sums)):
                total += weights[output, at] * sums[at]
            answers[row, output] = total
        apply_link(link, answers, row)
