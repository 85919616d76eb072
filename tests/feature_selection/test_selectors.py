import copy
import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
import scipy.stats
from river import datasets, evaluate, metrics
from river import feature_selection as river_selection
from river import stats as river_stats
from sklearn import feature_selection as reference
from sklearn.feature_extraction.text import CountVectorizer

import streamml
from streamml import Features, stats
from streamml.feature_selection import SelectKBest, VarianceThreshold
from streamml.linear_model import LogisticRegression
from tests.contract.case import state


def contingency(X, y):
    tables = [scipy.stats.contingency.crosstab(column != 0, y).count for column in X.T]
    return np.array([scipy.stats.chi2_contingency(table, correction=False)[:2] for table in tables]).T


TESTS = [
    (stats.ANOVA(), reference.f_classif),
    (stats.RegressionF(), reference.f_regression),
    (stats.ChiSquared("counts"), reference.chi2),
    (stats.ChiSquared(), contingency),
]
every_test = pytest.mark.parametrize(("similarity", "function"), TESTS, ids=["anova", "f", "counts", "table"])


def counts(n_rows=400):
    rng = np.random.default_rng(0)
    y = rng.choice(3, n_rows, p=[0.6, 0.3, 0.1])
    return rng.poisson(rng.uniform(0.4, 0.9, (3, 12))[y]).astype(float), y


def texts_of(X):
    return pa.table({"t": [" ".join(f"W{j} " * int(n) for j, n in enumerate(row)) for row in X]})


def check(selector, names, expected):
    np.testing.assert_allclose([selector.leaderboard[name] for name in names], expected[0], 1e-9)
    np.testing.assert_allclose([selector.p_values[name] for name in names], expected[1], 1e-9)
    assert selector.selected == [names[at] for at in np.argsort(-expected[0])[: selector.k]]


@every_test
@pytest.mark.parametrize("form", ["dense", "sparse", "text"])
def test_scores_equal_the_references(similarity, function, form):
    X, y = counts()
    selector = SelectKBest(similarity, 4, sparse=form == "sparse", features=Features(text="t"))
    given = {"dense": X, "sparse": np.where(X == 0, np.nan, X), "text": texts_of(X)}[form]
    selector.learn_many(given, y)
    check(selector, [f"t:w{j}" if form == "text" else str(j) for j in range(12)], function(X, y))


@every_test
@pytest.mark.parametrize("shared", [0, 100])
def test_workers_merge(similarity, function, shared):
    X, y = counts()
    base = SelectKBest(similarity, 4, features=Features(text="t"))
    base.learn_many(texts_of(X[:shared]), y[:shared]) if shared else None
    workers = [copy.deepcopy(base) for _ in range(4)]
    for label, worker in enumerate(workers[:3]):
        rows = shared + np.flatnonzero(y[shared:] == label)
        worker.learn_many(texts_of(X[rows]), y[rows])
    check(streamml.merge(workers, base), [f"t:w{j}" for j in range(12)], function(X, y))


@pytest.mark.parametrize(("similarity", "function"), TESTS[:2])
def test_absent_numbers_are_passed_over_and_large_ones_lose_nothing(similarity, function):
    X, y = counts()
    selector, present = SelectKBest(similarity), np.arange(len(y)) % 3 > 0
    selector.learn_many(np.where(present[:, None], X + 1e9, np.nan), y + 1e9)
    check(selector, list(map(str, range(12))), function(X[present], y[present]))


@every_test
def test_a_weight_counts_as_that_many_rows(similarity, function):
    X, y = counts()
    selector, w = SelectKBest(similarity), np.arange(len(y)) % 3
    selector.learn_many(X, y, w)
    check(selector, list(map(str, range(12))), function(X.repeat(w, 0), y.repeat(w)))


def test_the_winning_words_of_real_text(data):
    table = pyarrow.csv.read_csv(data / "text" / "sms-spam.csv")
    texts = [text.encode("ascii", "ignore").decode() for text in table["text"].to_pylist()]
    selector = SelectKBest(stats.ChiSquared("counts"), k=20, features=Features(text="text"))
    selector.learn_many(pa.table({"text": texts}), table["label"])
    words = CountVectorizer(token_pattern="[a-z0-9]+")
    expected = reference.chi2(words.fit_transform(texts), table["label"].to_pylist())[0]
    names = [f"text:{word}" for word in words.get_feature_names_out()]
    assert selector.leaderboard == pytest.approx(dict(zip(names, expected, strict=True)), 1e-9, 1e-12)
    assert selector.selected == [names[at] for at in np.argsort(-expected)[:20]]


def test_the_same_choices_as_river_row_by_row():
    pairs = [
        (
            SelectKBest(stats.RegressionF(), 3),
            river_selection.SelectKBest(river_stats.PearsonCorr(), 3, True),
        ),
        (VarianceThreshold(2.0), river_selection.VarianceThreshold(2.0)),
    ]
    for ours, theirs in pairs:
        for index, (x, y) in enumerate(datasets.TrumpApproval().take(200)):
            if index == 0 or index > 10:  # River scores a constant 0, which ties differently
                assert ours.transform_one(x) == theirs.transform_one(x)
            for selector in (ours, theirs):
                selector.learn_one(x, y) if selector._supervised else selector.learn_one(x)


def test_in_a_pipeline():
    pipeline = VarianceThreshold() | SelectKBest(k=3) | LogisticRegression(features=Features(bits=12))
    assert (
        evaluate.progressive_val_score(datasets.Phishing().take(500), pipeline, metrics.Accuracy()).get()
        > 0.8
    )


def test_variances_of_words_and_numbers():
    X, _ = counts()
    selector = VarianceThreshold(0.6, ddof=0, features=Features(text="t"))
    selector.learn_many(texts_of(X))
    theirs = reference.VarianceThreshold(0.6).fit(X)
    assert selector.variances == pytest.approx({f"t:w{j}": v for j, v in enumerate(theirs.variances_)}, 1e-9)
    assert set(selector.selected) == {f"t:w{j}" for j in theirs.get_support(indices=True)}
    assert selector.transform_one({"t": "unseen", "New": 3}) == {"New": 3}


def test_every_kind_of_feature_is_named_alike_from_rows_and_batches():
    rows = [
        {"Site": site, "tags": [site, "z"], "user": {"age": age}, "at": dt.datetime(2024, 1, 1, age)}
        for age, site in enumerate("abab")
    ]
    by_row, by_batch = (VarianceThreshold(features=Features(cross=[("site", "tags")])) for _ in range(2))
    for x in rows:
        by_row.learn_one(x)
    by_batch.learn_many(pa.Table.from_pylist(rows))
    assert by_row.variances == by_batch.variances
    assert {"site=a", "tags=b", "user.age", "at", "at.hour=3", "site=a × tags=z"} <= {*by_batch.selected}


def test_a_frame_keeps_its_names_index_and_gaps():
    frame = pd.DataFrame({"Price": [1, None, 3], "Flat": 7, "Site": ["a", "b", None]}, index=[5, 6, 7])
    selector = VarianceThreshold()
    selector.learn_many(frame)
    expected = pd.DataFrame(
        {"Price": [1, None, 3], "site=a": [1.0, 0, 0], "site=b": [0.0, 1, 0]}, frame.index
    )
    pd.testing.assert_frame_equal(selector.transform_many(frame), expected)


def test_a_flood_of_words_keeps_the_winner_and_its_name():
    selector, y = (
        SelectKBest(stats.ChiSquared(), 1, features=Features(bits=9, text="t")),
        np.arange(40_000) % 2,
    )
    selector.learn_many(pa.table({"t": [f"id{row} {'hit' * (row % 2)}" for row in range(40_000)]}), y)
    assert selector.leaderboard.most_common(1) == [("t:hit", 40_000)]
    assert len(selector.leaderboard) <= 256
    assert all(name.startswith("t:") for name in selector.leaderboard)


@every_test
def test_no_rows_and_one_class_rank_nothing(similarity, function):
    selector = SelectKBest(similarity, 1)
    assert (selector.leaderboard, selector.transform_one({"a": 1})) == ({}, {"a": 1})
    selector.learn_many([{"a": 1}, {"a": 2}, {"a": 0}], [1, 1, 1])
    assert (selector.leaderboard, selector.p_values) == ({}, {})


@pytest.mark.parametrize(
    "settings", [{"k": 0}, {"similarity": river_stats.PearsonCorr()}, {"similarity": stats.ANOVA(window=5)}]
)
def test_bad_settings(settings):
    with pytest.raises(streamml.InputError):
        SelectKBest(**settings)


@every_test
def test_a_matrix_leaves_the_same_state_as_its_rows(similarity, function):
    X, y = counts()
    X = np.hstack([X * 1.1, X[::-1] / 3, np.roll(X, 1, 0) + 0.7])  # wide enough for vector registers
    y, w = np.sort(y), np.arange(len(y)) % 3 / 7
    whole, by_row = SelectKBest(similarity, 3), SelectKBest(similarity, 3)
    whole.learn_many(X, y, w)
    for x, label, weight in zip(X.tolist(), y, w, strict=True):
        by_row.learn_one(dict(enumerate(x)), label, weight)
    assert state(whole) == state(by_row)
    assert sorted(map(tuple, whole.transform_many(X).T)) == sorted(
        tuple(X[:, int(j)]) for j in whole.selected
    )


@pytest.mark.parametrize("sparse", [False, True])
def test_a_frame_of_one_row_gets_the_columns_of_a_longer_one(sparse):
    selector = VarianceThreshold(sparse=sparse)
    selector.learn_many([{"A": n, "b": -n, "flat": 1, "site": f"s{n % 2}"} for n in range(9)])
    x = {"A": 2.5, "flat": 1, "site": "s1", "z": 4.0, "new": 3.0}
    one, two = (selector.transform_many(pa.Table.from_pylist([x] * n)).to_pylist()[0] for n in (1, 2))
    assert repr(one) == repr(two) and one["A"] == 2.5


def test_one_value_that_is_not_unicode_does_not_break_later_frames():
    model = VarianceThreshold(sparse=True)
    for site in ("a\ud800", "é") * 2:
        model.learn_one({"site": site})
    rows = {"site": ["é"]}
    assert list(model.transform_many(pd.DataFrame(rows))) == ["site=a\\ud800", "site=é"]
    assert model.transform_many(pa.table(rows)).column_names == ["site=a\\ud800", "site=é"]
