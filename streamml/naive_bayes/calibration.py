"""Honest probabilities from naive Bayes, which counts related columns twice and so is far too sure.

A class's score is `log prior + bias - gain * log(1 + shortfall)`, where the shortfall is its log likelihood
below the best class's. The gain and the biases are a softmax regression, learned by Newton steps from rows
that have not been counted yet.
"""

import math
from collections.abc import Sequence

import numpy as np

from streamml.core.arrays import Array
from streamml.core.jit import helper

# The state has a row for the gain less 1, and then one for each class's bias.
ESTIMATE, EVIDENCE, ROWS = range(3)
_LEAST_EVIDENCE, _MOST_EVIDENCE = 5.0, 500.0
_HIGHEST_GAIN = 10.0
_EARLY_ROWS = 4000.0
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@helper
def takes_next_row(state: Array) -> bool:
    """Scoring costs more than counting, so later rows are sampled, in no period that a stream could share."""
    rows = state[0, ROWS]
    turn = rows * _GOLDEN_RATIO
    return turn - np.floor(turn) < max(_EARLY_ROWS / (rows + 1.0), 1.0 / len(state))  # type: ignore[no-any-return]


@helper
def calibrate(state: Array, weights: Array, scores: Array, leads: Array) -> None:
    """Turn log likelihoods into scores, and leave what the gain multiplies in `leads`."""
    best = -np.inf
    for label in range(len(scores)):
        best = max(best, scores[label])
    for label in range(len(scores)):
        leads[label] = -math.log(1.0 + (best - scores[label]))
        prior = math.log(weights[label] + 1.0) + state[1 + label, ESTIMATE]
        scores[label] = prior + (1.0 + state[0, ESTIMATE]) * leads[label]


@helper
def learn(state: Array, chances: Array, leads: Array, truth: int, w: float) -> None:
    mean = square = 0.0
    for label in range(len(chances)):
        chance = chances[label]
        mean, square = mean + chance * leads[label], square + chance * leads[label] ** 2
        # Half a step, as the other classes move the opposite way.
        _step(state, 1 + label, 0.5 * w * ((label == truth) - chance), w * chance * (1.0 - chance))
    _step(state, 0, w * (leads[truth] - mean), w * max(square - mean * mean, 0.0))
    state[0, ESTIMATE] = min(max(state[0, ESTIMATE], -0.99), _HIGHEST_GAIN - 1.0)


@helper
def _step(state: Array, at: int, slope: float, curvature: float) -> None:
    evidence = state[at, EVIDENCE] + curvature
    state[at, ESTIMATE] += min(max(slope / (_LEAST_EVIDENCE + evidence), -0.5), 0.5)
    state[at, EVIDENCE] = min(evidence, _MOST_EVIDENCE)


def merged(workers: Sequence[tuple[Array, Array]], n_classes: int) -> Array:
    """The mean of the workers' estimates, weighted by evidence. Each gives its rows' places and its state."""
    stacked = np.zeros((len(workers), 1 + n_classes, 3))
    for worker, (places, own) in enumerate(workers):
        stacked[worker, places] = own
    state: Array = stacked.max(axis=0)
    evidence = stacked[..., EVIDENCE]
    state[:, ESTIMATE] = np.average(stacked[..., ESTIMATE], axis=0, weights=evidence + 1e-12)
    return state
