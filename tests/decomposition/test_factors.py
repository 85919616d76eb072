import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn import decomposition
from sklearn.feature_extraction.text import TfidfVectorizer

from replay.corpora import components_by_column, planted_topics
from streamml.decomposition import LSA, NMF
from tests.contract.case import text_rows

COUNTS = planted_topics(6, 300, 2000, 60, seed=11)[1].toarray().astype(float)


def fitted(model, X):
    model.learn_many(X)
    model.flush()
    return model


def error(model, X):
    return np.linalg.norm(X - model.transform_many(X) @ components_by_column(model, X.shape[1]))


@pytest.mark.parametrize("X", [COUNTS, COUNTS[:, :5] - 1, COUNTS[np.argsort(COUNTS.argmax(axis=1))]])
def test_lsa_is_close_to_the_exact_decomposition(X):
    model, exact = fitted(LSA(4, batch_size=200, max_words=300), X), np.linalg.svd(X, compute_uv=False)
    np.testing.assert_allclose(model.singular_values, exact[:4], rtol=0.005)
    np.testing.assert_allclose(model.components @ model.components.T, np.eye(4), atol=1e-9)
    assert error(model, X) < 1.005 * np.linalg.norm(exact[4:])


def test_lsa_keeps_its_signs():
    model = fitted(LSA(2, batch_size=100, max_words=300), COUNTS[:1000])
    for start in range(1000, 2000, 100):
        before = components_by_column(model, 300)
        assert (
            (before * components_by_column(fitted(model, COUNTS[start : start + 100]), 300)).sum(1) > 0
        ).all()


def test_texts_are_weighted_as_by_scikit_learn():
    texts = [row["text"] for row in text_rows(60, 0)[0]]
    exact = np.linalg.svd(TfidfVectorizer(sublinear_tf=True).fit_transform(texts).toarray(), compute_uv=False)
    np.testing.assert_allclose(fitted(LSA(2, max_words=99), texts).singular_values, exact[:2], rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_nmf_is_close_to_scikit_learns(scale):
    peer = decomposition.NMF(6, random_state=0, max_iter=500).fit(sparse.csr_array(COUNTS))
    model = fitted(NMF(6, batch_size=200, max_words=300), COUNTS * scale)
    assert model.components.min() >= 0
    assert error(model, COUNTS * scale) < 1.02 * scale * peer.reconstruction_err_


def test_nmf_weights_are_non_negative_least_squares():
    model = fitted(NMF(6, max_words=300), COUNTS)
    expected = [optimize.nnls(components_by_column(model, 300).T, row)[0] for row in COUNTS[:20]]
    np.testing.assert_allclose(model.transform_many(COUNTS[:20]), expected, atol=0.02)


def test_nmf_gives_an_idle_component_to_words_that_come_later():
    model = fitted(NMF(2, batch_size=64, max_words=9), [{"tea": 1}] * 200 + [{"gin": 1}] * 200)
    assert sorted(model.top_words(1).values()) == [["gin"], ["tea"]]


def test_nmf_does_not_forget_a_huge_document_for_many_small_ones():
    X = np.array([[1000.0, 0.0]] + [[2.0, 10.0]] * 3000)
    model = NMF(1, batch_size=32)
    model.learn_many(X)
    best = np.abs(np.linalg.svd(X, full_matrices=False)[2][0])
    assert model.components[0] @ best > 0.99
