import numpy as np
import pytest
from sklearn import decomposition

import streamml
from streamml import InputError, linear_model
from streamml.decomposition import PCA

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2048, 6)) * [5, 3, 2, 1, 1, 1] @ np.linalg.qr(RNG.normal(size=(6, 6)))[0] + 1e6


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("n_rows", [20, 2048])
def test_it_equals_exact_pca(n_rows, whiten):
    ours, exact = PCA(3, whiten, batch_size=300), decomposition.PCA(3, whiten=whiten, svd_solver="full")
    ours.learn_many(X[:n_rows])
    expected = exact.fit_transform(X[:n_rows])
    np.testing.assert_allclose(np.abs(ours.transform_many(X[:n_rows])), np.abs(expected), atol=1e-6)
    np.testing.assert_allclose(ours.explained_variance_ratio, exact.explained_variance_ratio_)


def test_merging_is_exact_whatever_order_the_columns_came_in():
    first, second, whole = PCA(3), PCA(3), PCA(3)
    rows = [dict(enumerate(row)) for row in X.tolist()]
    first.learn_many(rows[:1500])
    second.learn_one({5: rows[1500][5]})
    second.learn_many(rows[1501:])
    whole.learn_many(X)
    merged = streamml.merge([second, first])
    assert merged.transform_one(rows[0]) == pytest.approx(whole.transform_one(rows[0]), abs=0.05)
    np.testing.assert_allclose(merged.explained_variance, whole.explained_variance, rtol=0.01)


def test_absent_and_unknown_values_count_as_the_mean():
    model = PCA(8, batch_size=64)
    assert model.transform_one({"a": 1}) == dict.fromkeys(range(8), 0.0)
    model.learn_many(np.where(np.random.default_rng(1).random(X.shape) < 0.2, np.nan, X))
    assert model.transform_one({"new": 3, "site": "news"}) == dict.fromkeys(range(8), 0.0)
    assert 10 < model.explained_variance[0] < 25
    assert not model.components[6:].any()
    with pytest.raises(InputError, match="holds 1e"):
        model.learn_one({0: 1e300})


def test_it_feeds_a_learner_in_a_pipeline():
    pipeline, right = PCA(2) | linear_model.LogisticRegression(features=streamml.Features(bits=10)), []
    for a, noise in np.random.default_rng(2).normal(size=(600, 2)).tolist():
        x = {"a": a + 0.1 * noise, "b": -a, "c": 0.1 * noise}
        right.append(pipeline.predict_one(x) == (a > 0))
        pipeline.learn_one(x, a > 0)
    assert np.mean(right[100:]) > 0.9
