import copy
import math

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from scipy import special, stats
from sklearn import naive_bayes as reference
from sklearn.feature_extraction.text import CountVectorizer

import streamml
from streamml import Features
from streamml.base.protocol import LEARN, PREDICT, PREDICT_THEN_LEARN, Events
from streamml.core import model_file
from streamml.naive_bayes import BinaryMixedNB, GaussianNB, MixedNB, MultinomialNB
from tests.contract.case import LABELS, mixed_rows


def counts(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    y = np.sort(rng.choice(3, n_rows, p=[0.6, 0.3, 0.1]))  # so classes come late, and in the order 0, 1, 2
    X = rng.poisson(rng.uniform(0.5, 1.5, (3, 80))[y]).astype(float)
    X[:, 5] = 0
    return X, y, rng.uniform(0.1, 3, n_rows)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (MultinomialNB(), reference.MultinomialNB()),
        (MultinomialNB(alpha=0.01), reference.MultinomialNB(alpha=0.01)),
        (GaussianNB(), reference.GaussianNB()),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_equal_to_scikit_learn(ours, theirs, weighted):
    X, y, w = counts()
    model, w = ours.clone(), w if weighted else None
    model.learn_many(X, y, w)
    # scikit-learn's smoothing alone ignores the weights.
    tolerance = 1e-7 if weighted else 1e-9
    np.testing.assert_allclose(model.predict_proba_many(X), theirs.fit(X, y, w).predict_proba(X), tolerance)


def test_variance_smoothing_and_values_near_a_billion():
    X, y, _ = counts()
    X = X[:, :4] * [1, 1, 5, 1]
    model = GaussianNB(var_smoothing=0.1)
    model.learn_many(X + 1e9, y)
    expected = reference.GaussianNB(var_smoothing=0.1).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba_many(X + 1e9), expected, 1e-9)


def test_real_text_equals_scikit_learn_on_the_same_words(data):
    table = pyarrow.csv.read_csv(data / "text" / "sms-spam.csv")
    texts = [text.encode("ascii", "ignore").decode() for text in table["text"].to_pylist()]
    labels, rows = table["label"].to_pylist()[:4000], pa.table({"text": texts})
    model = MultinomialNB(features=Features(text="text"))
    model.learn_many(rows[:4000], labels)
    words = CountVectorizer(token_pattern="[a-z0-9]+")
    theirs = reference.MultinomialNB().fit(words.fit_transform(texts[:4000]), labels)
    expected = theirs.predict_proba(words.transform(texts[4000:]))[:, 1]
    np.testing.assert_allclose(model.predict_proba_many(rows[4000:])["spam"], expected, 1e-9)


def test_mixed_columns_follow_the_formula():
    prices, sites, y = np.array([1.0, 2, 4, 7, 9]), np.array(list("aabbc")), np.array([0, 0, 0, 1, 1])
    model = BinaryMixedNB()
    model.learn_many(pa.table({"price": prices, "site": sites}), y)
    model._calibrator[:, 0] = [0.5, 0.0, 0.25]  # a gain of 1.5, and a bias
    scores = []
    for own in (y == 0, y == 1):
        variance = (prices[own].var() * own.sum() + prices.var()) / (own.sum() + 1)
        density = stats.norm(prices[own].mean(), math.sqrt(variance)).pdf(5)
        scores.append(density * ((sites[own] == "a").sum() + 1) / (own.sum() + 3))
    x = {"price": 5, "site": "a", "unseen": "z"}
    evidence = math.log(scores[1] / scores[0])
    shrunk = 1.5 * math.copysign(math.log1p(abs(evidence)), evidence)
    expected = special.expit(math.log(3 / 4) + 0.25 + shrunk)
    assert model.predict_proba_one(x)[True] == pytest.approx(expected, 1e-12)
    parts = model.explain_one(x)
    assert special.expit(sum(parts.values())) == pytest.approx(expected, 1e-12)
    assert parts["site=a"] == pytest.approx(math.log((1 / 5) / (3 / 6)) * shrunk / evidence)


def losses_and_hits(model, X, y):
    """Of predicting each row and then learning it."""
    rows = model.encode(pa.record_batch({str(place): column for place, column in enumerate(X.T)})).data
    chances = model.run(rows, Events.each_row(PREDICT_THEN_LEARN, y * 1.0, classes=[0, 1, 2]))
    chances = np.hstack([1 - chances, chances]) if model.target == "binary" else chances
    chances = chances[:, np.argsort(model.classes or [0, 1])]
    return -np.log(chances[np.arange(len(y)), y].clip(1e-15)), chances.argmax(axis=1) == y


@pytest.mark.parametrize(("cls", "n_classes"), [(BinaryMixedNB, 2), (MixedNB, 3)])
def test_copies_of_a_column_do_not_make_it_too_sure(cls, n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=10_000)
    x = y + rng.normal(size=len(y))
    best = -special.log_softmax(-0.5 * (x[:, None] - np.arange(n_classes)) ** 2, axis=1)[np.arange(len(y)), y]
    assert losses_and_hits(cls(), np.tile(x, (30, 1)).T, y)[0][100:].mean() < 1.1 * best[100:].mean()


@pytest.mark.parametrize("cls", [BinaryMixedNB, MixedNB])
@pytest.mark.parametrize("wild", [1e9, -1e308])
@pytest.mark.parametrize("rows", [[0], [1], [5], [300], [50, 51, 200, 400]])
def test_wild_rows_with_the_wrong_label_do_no_lasting_harm(cls, wild, rows):
    X = np.random.default_rng(1).normal(size=(600, 2))
    y = (X[:, 0] > 0).astype(int)
    clean = losses_and_hits(cls(), X, y)[1].mean()
    X[rows, 0], y[rows] = wild, wild < 0
    assert losses_and_hits(cls(), X, y)[1].mean() > clean - 0.02


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_a_lasting_change_of_scale_is_followed(factor):
    x = np.random.default_rng(2).normal(size=(4000, 1))
    y = (x[:, 0] > 0.5).astype(int)
    x[2000:] *= factor
    assert losses_and_hits(BinaryMixedNB(), x, y)[1][3000:].mean() > 0.9


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_units_of_a_column_do_not_matter(factor):
    X, y, _ = counts()
    plain, scaled = MixedNB(), MixedNB()
    other = X[:, :3] * [1, factor, 1]
    plain.learn_many(X[:, :3], y)
    scaled.learn_many(other, y)
    np.testing.assert_allclose(scaled.predict_proba_many(other), plain.predict_proba_many(X[:, :3]), 1e-9)


def merged_and_whole(cls, shared, rows, scores):
    y = LABELS[cls.target](scores)
    whole, base = cls(), cls()
    whole.learn_many(rows, y)
    base.learn_many(rows[:shared], y[:shared])
    workers = [copy.deepcopy(base) for _ in range(4)]  # the last learns nothing
    for place, worker in enumerate(workers[:3]):
        worker.learn_many(rows[shared + place :: 3], y[shared + place :: 3])
    return model_file.loads(model_file.dumps(streamml.merge(workers, base))), whole, y


@pytest.mark.parametrize("cls", [MixedNB, BinaryMixedNB])
@pytest.mark.parametrize("shared", [0, 100])
def test_all_but_the_calibration_merges_exactly(cls, shared):
    numbers = np.random.default_rng(0).normal(size=600)
    rows = [{"x": x, "site": "abc"[int(3 * x) % 3]} for x in numbers]
    merged, whole, _ = merged_and_whole(cls, shared, rows, numbers)
    for x in rows[:50]:
        assert merged.predict_proba_one(x) == pytest.approx(whole.predict_proba_one(x), abs=0.15)
    merged._calibrator[:] = whole._calibrator[:] = 0.0
    for x in rows[:50]:
        assert merged.predict_proba_one(x) == pytest.approx(whole.predict_proba_one(x), 1e-9)


@pytest.mark.parametrize("shared", [0, 100])
def test_merging_is_exact(shared):
    rows, scores = mixed_rows(600, 1)
    merged, whole, y = merged_and_whole(GaussianNB, shared, rows, scores)
    for x, label in zip(rows[-50:], y[-50:], strict=True):
        assert merged.predict_proba_one(x) == pytest.approx(whole.predict_proba_one(x), 1e-9)
        merged.learn_one(x, label)
        whole.learn_one(x, label)


def test_workers_that_saw_different_classes():
    X, y, w = counts()
    workers = [MultinomialNB() for _ in range(3)]
    for label, worker in enumerate(workers):
        worker.learn_many(X[y == label], y[y == label], w[y == label])
    expected = reference.MultinomialNB().fit(X, y, w).predict_proba(X)
    np.testing.assert_allclose(streamml.merge(workers).predict_proba_many(X), expected, 1e-9)


def test_one_list_of_events_equals_separate_ones_while_the_table_forgets():
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(3, size=500)).astype(float)
    batch = pa.record_batch({"id": rng.integers(300, size=500).astype(str), "x": y + rng.normal(size=500)})
    together, apart = MixedNB(features=Features(bits=4)), MixedNB(features=Features(bits=4))
    rows, classes = together.encode(batch).data, ["a", "b", "c"]
    answers = together.run(rows, Events.each_row(PREDICT_THEN_LEARN, y, classes=classes))
    for row in range(500):
        one, label = rows.take([row]), y[row : row + 1]
        expected = apart.run(one, Events.each_row(PREDICT, label))[0]
        apart.run(one, Events.each_row(LEARN, label, classes=classes))
        assert answers[row].tolist() == [*expected, *[0.0] * (3 - len(expected))]


def test_a_flood_of_ids_leaves_the_frequent_features():
    model, y = BinaryMixedNB(features=Features(bits=10)), np.arange(50_000) % 2
    model.learn_many(pa.table({"id": np.arange(50_000).astype(str), "site": y.astype(str)}), y)
    assert model.describe()["features_kept"] <= 512
    model._calibrator[:] = 0.0
    assert model.explain_one({"site": "1"})["site=1"] == pytest.approx(math.log1p(math.log(25_001)))


@pytest.mark.parametrize("make", [GaussianNB, lambda: GaussianNB(0), MixedNB, lambda: MultinomialNB(0)])
def test_degenerate_streams_give_probabilities(make):
    model = make()
    assert model.predict_proba_one({"a": 1}) == {}
    model.learn_one({"a": 1, "b": 2}, "only")
    assert model.predict_proba_one({"a": 5}) == {"only": 1.0}
    model.learn_one({"a": 1, "c": 1e308}, "other", w=1e100)
    model.learn_one({"b": 3, "c": 0}, "only", w=1e-100)
    for x in ({}, {"a": 1}, {"a": 7, "b": 1e308, "c": 3}):
        assert sum(model.predict_proba_one(x).values()) == pytest.approx(1)


def test_a_file_whose_tables_disagree_is_refused():
    model = MixedNB()
    model.learn_many([{"a": "x"}, {"a": "y"}], [1, 2])
    model._counts.cells = model._counts.cells[:, :1]
    with pytest.raises(streamml.ModelFileError):
        model_file.loads(model_file.dumps(model))


@pytest.mark.parametrize("cls", [GaussianNB, MultinomialNB, BinaryMixedNB])
@pytest.mark.parametrize("bits", [4, 22])
@pytest.mark.parametrize(
    "frame", [np.asarray, lambda X: pa.table(list(X.T), list(map(str, range(X.shape[1]))))]
)
def test_a_matrix_leaves_the_same_state_as_its_rows(cls, bits, frame):
    X, y, w = counts(300)
    X, w = X * 1.1, w * (np.arange(300) % 7 > 0)
    y = [
        None if row % 11 == 0 else int(label) % (2 if cls.target == "binary" else 3)
        for row, label in enumerate(y)
    ]
    whole, by_row = (cls(features=Features(bits=bits)) for _ in range(2))
    for piece in (slice(100), slice(100, None)):
        whole.learn_many(frame(X[piece]), y[piece], w[piece])
    for x, label, weight in zip(X.tolist(), y, w, strict=True):
        by_row.learn_one(dict(enumerate(x)), label, weight)
    assert model_file.dumps(whole) == model_file.dumps(by_row)


@pytest.mark.parametrize("cls", [GaussianNB, MultinomialNB, MixedNB])
@pytest.mark.parametrize(
    "read",
    [
        model_file.dumps,
        lambda model: model.predict_proba_one({0: 1.0, 1: 2.0}),
        lambda model: model.predict_proba_many(np.eye(3)).tolist(),
        lambda model: model.explain_one({0: 1.0}),
        lambda model: model.describe(),
        lambda model: model_file.dumps(streamml.merge([model, model])),
    ],
)
def test_rows_that_wait_to_be_learned_never_show(cls, read):
    X, y, w = counts(1800)
    rows, y = [dict(enumerate(x)) for x in X.tolist()], list(map(str, y[::-1]))
    rows[300][2], y[700] = None, "a late class"
    whole, by_row = cls(), cls()
    whole.learn_many(rows, y, w)
    for row, arguments in enumerate(zip(rows, y, w, strict=True)):
        by_row.learn_one(*arguments)
        if row == 900:
            for bad in (math.inf, "word", *[-1.0] * (cls is MultinomialNB)):
                with pytest.raises(streamml.InputError):
                    by_row.learn_one(rows[0] | {1: bad}, y[0])
    assert by_row._backlog is not None
    assert read(by_row) == read(whole)


def test_one_negative_count_refuses_a_matrix():
    X, y, _ = counts()
    X[70, 3] = -1
    model = MultinomialNB()
    with pytest.raises(streamml.InputError, match="row 70: column '3' holds -1"):
        model.learn_many(X, y)
    assert model_file.dumps(model) == model_file.dumps(MultinomialNB())
