"""The inner step of PLSA, LDA and HDP: share out each document's words among the topics."""

import math

import numpy as np

from streamml.core.arrays import Array
from streamml.core.jit import helper, kernel
from streamml.core.lanes import add_scaled, dot
from streamml.decomposition.counts import Counts

MAX_ROUNDS = 100
TOLERANCE = 0.003  # the share of a document's words that may still move in the last round
TINY = 1e-100


@helper
def exp_digamma(x: float) -> float:
    """`exp(digamma(x))` to six digits: four steps of the recurrence, then the asymptotic series."""
    outer = x * (x + 3.0)
    steps = (2.0 * x + 3.0) * (2.0 * outer + 2.0) / (outer * (outer + 2.0))
    z = x + 3.5
    small = 1.0 / (z * z)
    return z * (1.0 + small * (1 / 24 + small * (-37 / 5760 + small * 10313 / 2903040))) * math.exp(-steps)


@kernel
def word_weights(table: Array, words: Array, scale: float, prior: float, totals: Array, bayes: bool) -> Array:
    """For these words, `P(word | topic)`, or with `bayes` the exponential of its expected logarithm."""
    weights, inverse = np.zeros((len(words), table.shape[1])), np.empty(len(totals))
    for topic in range(len(totals)):
        inverse[topic] = 1.0 / max(exp_digamma(totals[topic]) if bayes else totals[topic], TINY)
    for word in range(len(words)):
        for topic in range(len(totals)):
            count = prior + scale * table[words[word], topic]
            weights[word, topic] = (exp_digamma(count) if bayes else count) * inverse[topic]
    return weights


@kernel
def share_out(counts: Counts, weights: Array, prior: Array, bayes: bool, learn: bool) -> tuple[Array, Array]:
    """Iterate `gamma = prior + theta * sum(count * weights[word] / (theta @ weights[word]))` by document.

    `theta` is `gamma` itself, or with `bayes` `exp(digamma(gamma))`. Returns how many words each document
    gives to each topic and, if learning, how many each word does.
    """
    n_topics, width = len(prior), weights.shape[1]
    shares, given = np.zeros((len(counts.starts) - 1, n_topics)), np.zeros((len(weights) * learn, width))
    theta, pull = np.zeros((1, width)), np.zeros((1, width))
    for document in range(len(shares)):
        entries = range(counts.starts[document], counts.starts[document + 1])
        for topic in range(n_topics):
            theta[0, topic] = prior[topic] > 0
        for round_ in range(MAX_ROUNDS):
            for topic in range(width):
                pull[0, topic] = 0.0
            for entry in entries:
                word = counts.columns[entry]
                add_scaled(
                    pull, 0, counts.values[entry] / (dot(theta, 0, weights, word) + TINY), weights, word
                )
            moved = length = 0.0
            for topic in range(n_topics):
                share = theta[0, topic] * pull[0, topic]
                moved += abs(share - shares[document, topic])
                length += share
                shares[document, topic] = share
            if moved <= TOLERANCE * length or round_ == MAX_ROUNDS - 1:
                break
            for topic in range(n_topics):
                gamma = prior[topic] + shares[document, topic]
                theta[0, topic] = exp_digamma(gamma) if bayes and gamma > 0 else gamma
        if learn:
            for entry in entries:
                word = counts.columns[entry]
                add_scaled(
                    given, word, counts.values[entry] / (dot(theta, 0, weights, word) + TINY), theta, 0
                )
    for word in range(len(given)):
        for topic in range(width):
            given[word, topic] *= weights[word, topic]
    return shares, given


@kernel
def log_likelihood(counts: Counts, weights: Array, theta: Array) -> Array:
    """Each document's `sum(count * log(theta[document] @ weights[word]))`."""
    sums = np.zeros(len(theta))
    for document in range(len(theta)):
        for entry in range(counts.starts[document], counts.starts[document + 1]):
            sums[document] += counts.values[entry] * math.log(
                dot(theta, document, weights, counts.columns[entry]) + TINY
            )
    return sums
