"""The flat form against each library's own predictions."""

import lightgbm
import numpy as np
import pytest
from sklearn import ensemble, tree

from streamml import InputError
from streamml.snapshot.trees import LEFT, Trees

CATEGORICAL = [1, 3]


def table(n_rows, seed, absent=0.1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    X[:, 1], X[:, 3], X[:, 4] = rng.integers(70, size=n_rows), 2 * rng.integers(3, size=n_rows), X[:, 4] + 1e6
    score = X[:, 0] + np.sin(X[:, 1] * 5) + (X[:, 3] == 2) * X[:, 2] + (X[:, 4] - 1e6)
    holes = rng.random(X.shape) < absent
    holes[:, 2] &= seed > 0  # absent in the new rows only
    X[holes] = np.nan
    return X, score + holes[:, 0] - holes[:, 1]


def labels(score, kind):
    return {"binary": 1 * (score > 0), "many": np.digitize(score, [-1, 0, 1]), "number": np.exp(score / 3)}[
        kind
    ]


def assert_same(model, absent=0.1, tolerance=1e-12):
    flat, X = Trees.from_library(model), table(3000, 1, absent)[0]
    X[:40, 1], X[40:60, 3] = np.arange(60, 100), np.tile([-3, 1, 5, 1000], 5)  # unseen categories
    numeric = np.flatnonzero(np.isfinite(flat.thresholds) & (np.abs(flat.thresholds) < 1e30))
    numeric = numeric[~np.isin(flat.splits[numeric, 0] // 2, CATEGORICAL)][:500]
    for start, edge in ((100, flat.thresholds), (600, np.nextafter(flat.thresholds, np.inf))):
        X[start + np.arange(len(numeric)), flat.splits[numeric, 0] // 2] = edge[numeric]
    expected = model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)[:, None]
    answers = flat.predict(X)
    np.testing.assert_allclose(answers, expected, tolerance, tolerance)
    row = np.empty((1, 5))
    predict = flat.bound(row)
    for row[0], answer in zip(X[:100], answers.tolist(), strict=False):
        assert predict() == answer


@pytest.mark.parametrize("kind", ["binary", "many", "number"])
@pytest.mark.parametrize(
    ("module", "name", "settings"),
    [
        (tree, "DecisionTree", {}),
        (tree, "DecisionTree", {"min_samples_split": 5000}),
        (ensemble, "RandomForest", {"n_estimators": 5}),
        (ensemble, "ExtraTrees", {"n_estimators": 5, "max_leaf_nodes": 50}),
        (ensemble, "GradientBoosting", {"n_estimators": 5}),
        (ensemble, "HistGradientBoosting", {"max_iter": 8, "categorical_features": CATEGORICAL}),
    ],
)
def test_scikit_learn(module, name, settings, kind):
    absent = 0.0 if name == "GradientBoosting" else 0.1
    X, score = table(1500, 0, absent)
    model = getattr(module, name + ("Regressor" if kind == "number" else "Classifier"))
    assert_same(model(random_state=0, **settings).fit(X, labels(score, kind)), absent)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("binary", {"sigmoid": 2}),
        ("binary", {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}),
        ("binary", {"min_child_samples": 5000}),
        ("many", {}),
        ("number", {}),
        ("number", {"objective": "poisson"}),
    ],
)
def test_lightgbm(kind, settings):
    X, score = table(2500, 0)
    model = (lightgbm.LGBMRegressor if kind == "number" else lightgbm.LGBMClassifier)(
        n_estimators=8, verbose=-1, n_jobs=1, min_data_per_group=5, **settings
    )
    assert_same(model.fit(X, labels(score, kind), categorical_feature=CATEGORICAL))


@pytest.mark.parametrize("kind", ["binary", "many", "number"])
def test_xgboost(kind):
    xgboost = pytest.importorskip("xgboost")
    X, score = table(1500, 0)
    model = (xgboost.XGBRegressor if kind == "number" else xgboost.XGBClassifier)(
        n_estimators=8, n_jobs=1, gamma=0.3, enable_categorical=True, feature_types=list("qcqcq")
    )
    assert_same(model.fit(X, labels(score, kind)), tolerance=1e-5)


def test_leaves_are_the_librarys():
    X, score = table(500, 0)
    model = lightgbm.LGBMRegressor(n_estimators=4, verbose=-1, n_jobs=1).fit(X, score)
    leaves = Trees.from_library(model).leaves(X)
    np.testing.assert_array_equal(leaves - leaves.min(axis=0), model.predict(X, pred_leaf=True))


def test_what_has_no_flat_form_is_refused():
    X, score = table(200, 0)
    with pytest.raises(InputError, match="linear_tree"):
        Trees.from_library(lightgbm.LGBMRegressor(n_estimators=2, linear_tree=True, verbose=-1).fit(X, score))
    with pytest.raises(InputError, match="5 numbers"):
        Trees.from_library(tree.DecisionTreeRegressor().fit(X, score)).predict(X[:, :4])


@pytest.mark.parametrize(
    ("column", "value"), [(0, 10), (0, -1), (1, 1), (LEFT, 0), (LEFT, 10**6), (LEFT, -(10**6))]
)
def test_arrays_that_would_lead_out_of_bounds_are_refused(column, value):
    arguments = Trees.from_library(tree.DecisionTreeRegressor().fit(*table(50, 0)))._arguments()
    arguments["splits"][0, column] = value
    with pytest.raises(InputError, match="out of bounds"):
        Trees(**arguments)
