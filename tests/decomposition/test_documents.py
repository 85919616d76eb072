"""What all models of documents share."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import feature_extraction
from scipy import sparse

from streamml import Features, InputError, linear_model
from streamml.core.model_file import dumps
from streamml.decomposition import HDP, LDA, LSA, NMF, PLSA
from tests.contract.case import text_rows

ROWS, SCORES = text_rows(300, 0)
TEXTS = [row["text"] for row in ROWS]
every_model = pytest.mark.parametrize("cls", [LSA, NMF, PLSA, LDA, HDP])


def learned(X, cls=LDA, **settings):
    model = cls(2, **{"batch_size": 50, "max_words": 100} | settings)
    model.learn_many(X)
    return model


def test_every_form_of_text_gives_one_state():
    halves = [text.split(" ", 1) for text in TEXTS]
    forms = [
        [text.split() for text in TEXTS],
        [text.upper().encode() for text in TEXTS],
        np.array(TEXTS),
        pd.Series(TEXTS),
        pl.Series(TEXTS),
        pa.array([None, *TEXTS]),
        pa.table({"body": pa.array(TEXTS).dictionary_encode()}),
        pa.table({"b": [rest for _, rest in halves], "A": [first for first, _ in halves]}),
        [{"a": [first], "b": f"the {rest}!"} for first, rest in halves],
    ]
    assert {dumps(learned(form)) for form in forms} == {dumps(learned(TEXTS))}


def test_named_text_columns_may_be_nested_or_lists():
    rows = [{"id": 7, "post": {"parts": text.upper().split(" ", 1), "by": "ann"}} for text in TEXTS]
    model = learned(rows, features=Features(text="post.parts"))
    np.testing.assert_array_equal(model.components, learned(TEXTS).components)


def test_every_form_of_counts_gives_one_state():
    counts = np.random.default_rng(0).poisson(0.7, (130, 12))
    dicts = [{column: count for column, count in enumerate(row) if count} for row in counts.tolist()]
    forms = [
        sparse.coo_array(counts),
        sparse.csc_matrix(counts),
        pd.DataFrame(counts),
        dicts,
        counts.tolist(),
    ]
    assert {dumps(learned(form)) for form in forms} == {dumps(learned(counts))}


@every_model
def test_empty_documents_change_nothing_and_unknown_words_get_the_prior(cls):
    model = learned(TEXTS[:120], cls)
    before = dumps(model)
    model.learn_many(["", None, "?!", "the of", [], {}, {"w1": 0}, "x" * 65])
    assert dumps(model) == before
    assert model.transform_one("unheard of") == model.transform_one("") != model.transform_one("w1")
    assert model.transform_one("w1 unheard") == model.transform_one("w1")


@every_model
@pytest.mark.parametrize("X", [[], ["lone"], ["same words"] * 70, np.eye(3) * 1e30, np.eye(70) * 1e-30])
def test_degenerate_streams_stay_finite(cls, X):
    model = cls(5, batch_size=3, max_words=4)
    for _ in range(3):
        model.learn_many(X)
        model.flush()
    assert np.isfinite(model.components).all()
    assert np.isfinite([*copy.deepcopy(model).transform_one({0: 1, "lone": 2, "same": 1}).values()]).all()
    assert model.describe()["rows_learned"] == 3 * len(X)


@every_model
def test_it_feeds_a_learner_in_a_pipeline(cls):
    learner = linear_model.LogisticRegression(features=Features(bits=10))
    pipeline, right = (
        feature_extraction.BagOfWords(on="text") | cls(2, batch_size=32, max_words=99) | learner,
        [],
    )
    for x, score in zip(ROWS, SCORES, strict=True):
        right.append(pipeline.predict_one(x) == (score > 0))
        pipeline.learn_one(x, score > 0)
    assert np.mean(right[150:]) > 0.9


@every_model
def test_a_flood_of_rare_words_leaves_the_topics_readable(cls):
    model = learned([f"{text} rare{at} odd{at}" for at, text in enumerate(TEXTS * 3)], cls, max_words=300)
    assert len(model.vocabulary) == 300
    assert all(word[0] == "w" for words in model.top_words(5).values() for word in words)


def test_bad_rows_are_refused_by_name_with_nothing_learned():
    model = learned(TEXTS[:10], NMF)
    before, negative = dumps(model), np.ones((3000, 2))
    negative[2500, 1] = -2
    with pytest.raises(InputError, match="row 2500: column '1' holds -2; this model takes no negative"):
        model.learn_many(negative)
    with pytest.raises(InputError, match=r"'text' holds 'hello' in a row of numbers.*Features\(text="):
        model.learn_one({"id": 7, "text": "hello"})
    with pytest.raises(InputError, match="did you mean 'text'"):
        LDA(features=Features(text="txt")).learn_many(pa.table({"text": ["hello"]}))
    assert dumps(model) == before


def test_waiting_documents_that_point_outside_their_letters_are_refused():
    model = learned(TEXTS[:10])
    waiting = list(model._waiting)
    waiting[4] = waiting[4] + 10**6
    with pytest.raises(InputError, match="out of bounds"):
        model._restore({"_waiting": tuple(waiting)})
