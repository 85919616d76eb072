"""Seeded corpora and ratings with a known structure, and measures of how well a model found it."""

import numpy as np
import pyarrow as pa
from scipy import optimize, sparse


def planted_topics(n_topics, n_words, n_documents, length, mixing=0.1, seed=0):
    """Topics as rows of word probabilities, and counts drawn from them as LDA assumes."""
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(n_words, 0.05), n_topics)
    mixtures = rng.dirichlet(np.full(n_topics, mixing), n_documents)
    return topics, sparse.csr_array(rng.multinomial(length, mixtures @ topics))


def components_by_column(model, n_columns):
    """The components of a model that learned a matrix, in that matrix's column order."""
    components = np.zeros((model.n_components, n_columns))
    components[:, list(map(int, model.vocabulary))] = model.components
    return components


def worst_overlap(planted, model):
    """Pair the topics one to one. Returns the lowest Bhattacharyya coefficient: 1 means identical."""
    found = components_by_column(model, planted.shape[1])[list(model.top_words(1))]
    overlaps = np.sqrt(planted) @ np.sqrt(found / found.sum(axis=1, keepdims=True)).T
    return overlaps[optimize.linear_sum_assignment(-overlaps)].min() if len(found) >= len(planted) else 0.0


def planted_ratings(n_users, n_items, n_ratings, rank=3, noise=0.3, seed=0):
    """A table of `user`, `item` and `rating`: biases, plus a low-rank product, plus noise."""
    rng = np.random.default_rng(seed)
    users, items = rng.integers(n_users, size=n_ratings), rng.integers(n_items, size=n_ratings)
    tastes, traits = rng.normal(size=(n_users, rank + 1))[users], rng.normal(size=(n_items, rank + 1))[items]
    product = (tastes[:, 1:] * traits[:, 1:]).sum(axis=1) / np.sqrt(rank)
    ratings = 3 + 0.5 * (tastes[:, 0] + traits[:, 0]) + product + noise * rng.normal(size=n_ratings)
    return pa.record_batch({"user": users, "item": items, "rating": ratings})
