"""Rows that break other online learners."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss

from streamml import Features, InputError, linear_model, optim
from streamml.base.protocol import PREDICT_THEN_LEARN, Events
from tests.contract.case import state

SMALL = Features(bits=16)
CLASSIFIERS = [linear_model.LogisticRegression, linear_model.LinearSVM, linear_model.SoftmaxRegression]
ALL = [*CLASSIFIERS, linear_model.Perceptron, linear_model.LinearRegression]


def stream(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2))
    return X, X @ [3.0, -1.5] + 0.3 * rng.normal(size=n_rows) > 0


def progressive(X, y):
    model = linear_model.LogisticRegression(features=SMALL)
    data = model.encode(pa.record_batch({"a": X[:, 0], "b": X[:, 1]})).data
    return model.run(data, Events.each_row(PREDICT_THEN_LEARN, y.astype(float)))[:, 0]


@pytest.mark.parametrize("make", CLASSIFIERS)
@pytest.mark.parametrize("size", [1e9, 1e308])
@pytest.mark.parametrize("place", [0, 1, 5, 300, 599])
def test_one_wild_row_with_the_wrong_label_does_little(make, size, place):
    (X, y), (test_X, test_y) = stream(600), stream(2000, seed=1)
    clean, spoiled = make(features=SMALL), make(features=SMALL)
    clean.learn_many(X, y)
    X[place, 0], y[place] = size, False
    spoiled.learn_many(X, y)
    assert (spoiled.predict_many(test_X) == test_y).mean() > (
        clean.predict_many(test_X) == test_y
    ).mean() - 0.02


@pytest.mark.parametrize("place", [0, 1, 300])
def test_one_wild_numeric_label_does_little(place):
    X, _ = stream(2000)
    y = X @ [3.0, -1.5]
    model = linear_model.LinearRegression(features=SMALL)
    model.learn_many(X, np.where(np.arange(2000) == place, 1e12, y))
    assert np.std(model.predict_many(X) - y) < 0.15 * np.std(y)


@pytest.mark.parametrize("factor", [1e3, 1e-3])
@pytest.mark.parametrize("before", [2000, 30_000])
def test_the_model_adapts_to_a_lasting_change_of_scale(factor, before):
    X, y = stream(before + 10_000)
    X[before:, 0] *= factor
    assert ((progressive(X, y) > 0.5) == y)[-4000:].mean() > 0.94


@pytest.mark.parametrize("factor", [1e9, 1e-9])
def test_the_unit_of_a_feature_does_not_matter(factor):
    X, y = stream(5000)
    assert log_loss(y, progressive(X * factor, y)) == pytest.approx(log_loss(y, progressive(X, y)), rel=0.01)


def test_a_column_that_starts_to_vary_or_is_new_has_a_modest_effect():
    model = linear_model.LogisticRegression(features=SMALL)
    X, y = stream(1000)
    model.learn_many(np.column_stack([X, np.full(1000, 7.0)]), y)
    usual = model.predict_proba_one({0: 0.1, 1: 0.2, 2: 7.0})[True]
    for odd in ({2: 1e6}, {2: 7.0, "new": 1e9}):
        assert model.predict_proba_one({0: 0.1, 1: 0.2} | odd)[True] == pytest.approx(usual, abs=0.2)


def test_common_codes_stay_known_among_a_long_tail_and_unique_numbers_take_no_slots():
    rng = np.random.default_rng(0)
    ranks = (1e12 ** rng.random(60_000)).astype(int)
    model = linear_model.LogisticRegression()
    model.learn_many(ranks[:, None], ranks % 2)
    assert (model.predict_many(np.arange(1, 21)[:, None]) == np.arange(1, 21) % 2).all()
    model = linear_model.LogisticRegression()
    model.learn_many(rng.integers(1 << 40, size=(60_000, 1)), ranks % 2)
    assert model.describe()["slots_used"] < 20_000


def test_integer_codes_are_learned_as_categories():
    rng = np.random.default_rng(0)
    codes, is_good = rng.integers(200, size=(20_000, 1)), rng.random(200) < 0.5
    model = linear_model.LogisticRegression(features=SMALL)
    model.learn_many(codes, is_good[codes[:, 0]])
    assert (model.predict_many(np.arange(200)[:, None]) == is_good).all()


@pytest.mark.parametrize(
    "pair",
    [("0", "1"), (-1, 1), ("-1", "+1"), ("ham", "SPAM"), ("No", "yes "), (0.0, 1.0), ("FALSE", "true")],
)
def test_usual_label_pairs_all_mean_the_same(pair):
    X, y = stream(100)
    expected, by_batch, by_row = (linear_model.LogisticRegression(features=SMALL) for _ in range(3))
    expected.learn_many(X, y)
    by_batch.learn_many(X, [pair[label] for label in y.tolist()])
    for x, label in zip(X.tolist(), y.tolist(), strict=True):
        by_row.learn_one(dict(enumerate(x)), pair[label])
    assert state(by_row) == state(by_batch)
    assert (by_row.predict_proba_many(X) == expected.predict_proba_many(X)).all()


@pytest.mark.parametrize(
    ("labels", "positive", "listed"),
    [
        ([1, 2], None, "'1', '2'"),
        ([0, 1, -1], None, "'-1', '0', '1'"),
        (["a", "b", "c"], "a", "'a', 'b', 'c'"),
    ],
)
def test_other_labels_are_an_error_that_lists_them(labels, positive, listed):
    model = linear_model.LogisticRegression(features=SMALL, positive=positive)
    with pytest.raises(InputError, match=listed):
        model.learn_many(np.ones((len(labels), 1)), labels)
    assert state(model) == state(model.clone())
    with pytest.raises(InputError, match="labels seen"):
        for label in labels:
            model.learn_one({"a": 1}, label)


@pytest.mark.parametrize("make", ALL)
def test_bad_weights_are_errors_and_zero_or_no_label_changes_nothing(make):
    model = make(l2=0.1, features=SMALL)
    model.learn_many(*stream(50))
    before = state(model)
    for weight in (-1, math.nan, math.inf):
        with pytest.raises(InputError, match="weight"):
            model.learn_one({0: 1.0}, True, w=weight)
        with pytest.raises(InputError, match=r"row 1.*weight"):
            model.learn_many(np.ones((2, 2)), [True, False], [1, weight])
    model.learn_one({0: 1.0, "new": "x"}, 0, w=0)
    model.learn_one({0: 1.0, "new": "x"}, None)
    model.learn_many(np.ones((2, 3)), [None, 0], [1, 0])
    assert state(model) == before


@pytest.mark.parametrize("make", ALL)
@pytest.mark.parametrize(
    "optimizer", [None, optim.SGD(100), optim.Momentum(100), optim.Adam(), optim.FTRLProximal()]
)
@pytest.mark.parametrize("scale", [True, False])
def test_extreme_but_valid_input_leaves_answers_finite(make, optimizer, scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3)) * 10.0 ** rng.integers(-300, 300 if scale else 99, size=(500, 3))
    model = make(optimizer=optimizer, features=Features(bits=10, scale=scale, cross=[(0, 1)]))
    model.learn_many(X, rng.integers(2, size=500), 10.0 ** rng.integers(-99, 99, size=500))
    assert np.isfinite(getattr(model, "predict_proba_many", model.predict_many)(X)).all()


@pytest.mark.parametrize(
    "frame", [np.asarray, pd.DataFrame, pl.DataFrame, lambda y: pa.table({"y": y[:, 0]})]
)
def test_labels_may_be_a_frame_of_one_column(frame):
    X, y = stream(50)
    model, expected = (linear_model.LogisticRegression(features=SMALL) for _ in range(2))
    model.learn_many(X, frame(y[:, None]))
    expected.learn_many(X, y)
    assert state(model) == state(expected)
    with pytest.raises(InputError, match="one column"):
        model.learn_many(X, X > 0)


def test_a_bad_row_far_into_a_long_frame_stops_the_whole_call():
    X, y = stream(100_000)
    X[-1, 1] = math.inf
    model = linear_model.LogisticRegression(features=SMALL)
    with pytest.raises(InputError, match="row 99999"):
        model.learn_many(X, y)
    assert state(model) == state(model.clone())


def test_a_million_distinct_tokens_do_not_grow_the_model():
    model = linear_model.LogisticRegression(features=Features(bits=12))
    sizes = []
    for start in (0, 500_000):
        tokens = pa.array(np.arange(start, start + 500_000)).cast(pa.string())
        model.learn_many(pa.table({"token": tokens}), np.arange(500_000) % 2)
        sizes.append(len(state(model)))
    assert sizes[1] < 1.05 * sizes[0] < 50_000


def test_text_has_no_syntax():
    model = linear_model.LogisticRegression(features=Features(bits=16, text="body"))
    for _ in range(50):
        model.learn_one({"body": "cheap pills"}, True)
        model.learn_one({"body": "meeting notes"}, False)
    plain = model.predict_proba_one({"body": "cheap pills meeting 30 a b"})
    assert model.predict_proba_one({"body": "cheap pills meeting:30 a | b"}) == plain
