"""Fitting a scikit-learn-style estimator on a sample, and bringing it into a flat form."""

import contextlib
import inspect
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import InputError, require
from streamml.snapshot.coding import Sample, tree_scaling
from streamml.snapshot.other_predictors import KERNELS, CorePoints, Foreign, KernelSum, Neighbours
from streamml.snapshot.predictor import EXPONENTIAL, IDENTITY, LOGISTIC, SOFTMAX, Predictor
from streamml.snapshot.tree_import import IMPORTERS, family, import_trees
from streamml.snapshot.trees import Trees

_CHECKED_ROWS = 128


class Fit(NamedTuple):
    predictor: Predictor
    importances: Array | None = None  # for each input, in any unit
    facts: dict[str, Any] = {}


def fit_estimator(estimator: Any, sample: Sample) -> Fit:
    """Fit this unfitted estimator. It is kept as it is only if it has no flat form."""
    fit_in_place(estimator, sample)
    kind = family(estimator)
    with contextlib.suppress(InputError):
        if kind in IMPORTERS:
            return Fit(_agreeing(import_trees(estimator), estimator, sample), _split_gains(estimator))
        if kind in _CONVERTERS:
            return _CONVERTERS[kind](estimator, sample)
    return Fit(_as_it_is(estimator, sample), getattr(estimator, "feature_importances_", None))


def fit_in_place(estimator: Any, sample: Sample) -> Any:
    X, y, w, _, categorical = sample
    kind, options = family(estimator), dict[str, Any]()
    if kind == "lightgbm.LGBM":
        options["categorical_feature"] = categorical
        # Left to itself, LightGBM picks a method by timing both, and their sums round differently.
        by_columns = not estimator.get_params().get("force_row_wise")
        estimator.set_params(deterministic=True, force_col_wise=by_columns)
        estimator.set_params(**{"verbose": -1, **estimator.get_params()})
    elif kind.startswith("xgboost.XGB") and categorical and estimator.tree_method != "exact":
        types = ["c" if column in categorical else "q" for column in range(X.shape[1])]
        estimator.set_params(enable_categorical=True, feature_types=types)
    elif kind == "sklearn.HistGradientBoosting":
        estimator.set_params(categorical_features=categorical or None)
        X = np.where(np.isnan(X).all(axis=0), 0.0, X)  # it cannot bin a column without values
    if np.ptp(w) > 0 and kind != "sklearn.KNeighbors":
        if "sample_weight" in inspect.signature(estimator.fit).parameters:
            options["sample_weight"] = w
        else:  # evenly spaced draws, so that each row is repeated in proportion to its weight
            drawn = np.searchsorted(w.cumsum(), np.arange(len(w)) + 0.5).clip(max=len(w) - 1)
            drawn = np.concatenate([drawn, np.unique(y, return_index=True)[1][: sample.n_classes]])
            X, y = X[drawn], y[drawn]
    estimator.fit(X, y, **options)
    return estimator


def fit_trees(sample: Sample, grow: Callable[[Sample, float], Fit]) -> Fit:
    """Grow trees on labels that the library can resolve. `grow` is also told the labels' factor."""
    centre, factor = (0.0, 1.0) if sample.n_classes else tree_scaling(sample.y)
    if (centre, factor) == (0.0, 1.0):
        return grow(sample, factor)
    fit = grow(sample._replace(y=(sample.y - centre) * factor), factor)
    parts = fit.predictor._arguments()
    parts |= {"values": parts["values"] / factor, "base": parts["base"] / factor + centre}
    return fit._replace(predictor=Trees(**parts))


def holdout_mask(sample: Sample, one_in: int) -> Array:
    """Every so many rows of each class, but never a class's first."""
    order = np.argsort(sample.y, kind="stable") if sample.n_classes else np.arange(len(sample.y))
    ranks = np.arange(len(order))
    if sample.n_classes:
        ranks -= np.searchsorted(sample.y[order], sample.y[order])
    mask = np.zeros(len(order), bool)
    mask[order] = ranks % one_in == 1
    return mask


def _as_it_is(estimator: Any, sample: Sample) -> Foreign:
    predictor = Foreign(estimator, sample.X.shape[1], sample.n_classes)
    require(np.isfinite(predictor.predict(sample.X[-_CHECKED_ROWS:])).all(), "its predictions are not finite")
    return predictor


def _agreeing(flat: Predictor, estimator: Any, sample: Sample) -> Predictor:
    """Guards against a setting, or a release of the library, that the conversion does not know."""
    X = sample.X[-_CHECKED_ROWS:]
    expected = Foreign(estimator, X.shape[1], sample.n_classes).predict(X)
    same = np.abs(flat.predict(X) - expected).max() <= 1e-4 * np.abs(expected).max()
    require(same, "the flat form disagrees with the library")
    return flat


def _split_gains(estimator: Any) -> Array:
    if family(estimator) == "lightgbm.LGBM":
        return np.asarray(estimator.booster_.feature_importance("gain"))
    if family(estimator) == "sklearn.HistGradientBoosting":
        nodes = np.concatenate([member.nodes for stage in estimator._predictors for member in stage])
        splits = nodes[nodes["is_leaf"] == 0]
        gains, categorical = np.zeros(estimator.n_features_in_), estimator.is_categorical_
        columns = np.arange(len(gains)) if categorical is None else np.argsort(~categorical, kind="stable")
        np.add.at(gains, columns[splits["feature_idx"]], splits["gain"])
        return gains
    return np.asarray(estimator.feature_importances_)


def _scores(estimator: Any, n_classes: int) -> tuple[Array, Array, int]:
    """A linear model's coefficients and intercepts, with a row for each output, and its link."""
    coefficients = np.atleast_2d(estimator.coef_)
    base = np.broadcast_to(estimator.intercept_, len(coefficients))
    if n_classes == 2:
        return np.pad(coefficients, ((1, 0), (0, 0))), np.pad(base, (1, 0)), LOGISTIC
    return (
        coefficients,
        base,
        SOFTMAX if n_classes else EXPONENTIAL if "Poisson" in family(estimator) else IDENTITY,
    )


def _linear(estimator: Any, sample: Sample) -> Fit:
    coefficients, base, link = _scores(estimator, sample.n_classes)
    flat = _agreeing(KernelSum.linear(coefficients, base, link), estimator, sample)
    return Fit(flat, np.abs(coefficients).sum(axis=0) * sample.X.std(axis=0))


def _support_vectors(estimator: Any, sample: Sample) -> Fit:
    """Platt scaling: a logistic regression on the pairwise decision values of held-out rows."""
    from sklearn.base import clone
    from sklearn.linear_model import LogisticRegression

    held = holdout_mask(sample, 4)
    trial = _pairwise(fit_in_place(clone(estimator), sample.take(~held)))
    held[np.unique(sample.y, return_index=True)[1]] |= np.bincount(sample.y) == 1  # every class needs a row
    platt = LogisticRegression(max_iter=1000).fit(
        trial.predict(sample.X[held]), sample.y[held], sample.w[held]
    )
    coefficients, base, link = _scores(platt, sample.n_classes)
    full = _pairwise(estimator)
    folded = KernelSum(
        full.vectors, coefficients @ full.weights, coefficients @ full.base + base, link, full.kernel
    )
    return Fit(folded, facts={"support_vectors": full.vectors.shape[1]})


def _pairwise(svm: Any) -> KernelSum:
    """The decision value for each pair of classes, from libsvm's layout of the dual coefficients."""
    require(svm.kernel in KERNELS, "this kernel has no flat form")
    owners = np.repeat(np.arange(len(svm.n_support_)), svm.n_support_)
    weights = [
        svm.dual_coef_[second - 1] * (owners == first) + svm.dual_coef_[first] * (owners == second)
        for first, second in itertools.combinations(range(len(svm.n_support_)), 2)
    ]
    kernel = (KERNELS.index(svm.kernel), svm._gamma, svm.coef0, svm.degree)
    return KernelSum(svm.support_vectors_.T, np.array(weights), svm.intercept_, IDENTITY, kernel)


def _neighbours(knn: Any, sample: Sample) -> Fit:
    powers = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf, "minkowski": knn.p}
    plain = (
        knn.weights in ("uniform", "distance") and knn.effective_metric_ in powers and not knn.metric_params
    )
    require(plain and sample.n_classes, "these neighbours have no flat form")
    k, power = min(knn.n_neighbors, len(sample.y)), powers[knn.effective_metric_]
    return Fit(Neighbours(sample.X, sample.y, sample.w, k, power, knn.weights == "distance"))


def _core_points(dbscan: Any, sample: Sample) -> Fit:
    require(dbscan.metric == "euclidean", "only the Euclidean distance has a flat form")
    core = dbscan.core_sample_indices_
    facts = {"clusters": int(dbscan.labels_.max()) + 1, "noise_share": float((dbscan.labels_ < 0).mean())}
    return Fit(CorePoints(sample.X[core], dbscan.labels_[core], dbscan.eps), facts=facts)


LINEAR_MODELS = ("LogisticRegression", "LinearRegression", "Ridge", "Lasso", "ElasticNet", "Huber", "Poisson")
_CONVERTERS: dict[str, Callable[[Any, Sample], Fit]] = {
    **{f"sklearn.{name}": _linear for name in LINEAR_MODELS},
    "sklearn.SVC": _support_vectors,
    "sklearn.KNeighbors": _neighbours,
    "sklearn.DBSCAN": _core_points,
}
