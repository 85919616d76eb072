"""Probabilities from a score that ranks well, but was not learned on the true mix of classes.

The log odds are `log odds of the labels + bias + gain * (score - mean score)`. The gain and the bias are
a logistic regression on the stream as it really is (Platt 1999), learned by Newton steps.
"""

import math
from typing import Any

import numpy as np

from streamml.base.protocol import LEARN, PREDICT
from streamml.core.arrays import Array
from streamml.core.jit import helper, lean_kernel
from streamml.linear_model.gain import gain_of, learn_gain
from streamml.optim.losses import sigmoid
from streamml.optim.odds import logit

NEGATIVES, POSITIVES, ROWS, CENTRE, BIAS, EVIDENCE = range(2, 8)  # after the gain's own two numbers
_MEMORY = 10_000.0  # rows, for the mean score
_LEAST_EVIDENCE, _MOST_EVIDENCE = 5.0, 500.0


def new_calibration() -> Array:
    return np.zeros(EVIDENCE + 1)


@helper
def calibrated(state: Any, score: float) -> float:
    return sigmoid(_offset(state) + gain_of(state) * (score - state[CENTRE]))


@helper
def _offset(state: Any) -> float:
    return math.log((state[POSITIVES] + 0.5) / (state[NEGATIVES] + 0.5)) + state[BIAS]  # type: ignore[no-any-return]


@lean_kernel
def calibrate(state: Array, chances: Array, actions: Array, y: Array, w: Array, answers: Array) -> None:
    """An event's score is the mean log odds of its column of `chances`, from before it was learned."""
    for event in range(len(actions)):
        score = 0.0
        for model in range(len(chances)):
            score += logit(chances[model, event])
        score /= len(chances)
        chance = calibrated(state, score)
        answers[event, 0] = chance if actions[event] & PREDICT else 0.0
        if actions[event] & LEARN and w[event] > 0:
            learn_gain(state, score - state[CENTRE], _offset(state), y[event], w[event])
            state[NEGATIVES + int(y[event])] += w[event]
            state[ROWS] += 1.0
            state[CENTRE] += (score - state[CENTRE]) / min(state[ROWS], _MEMORY)
            evidence = state[EVIDENCE] + w[event] * chance * (1.0 - chance)
            step = w[event] * (y[event] - chance) / (_LEAST_EVIDENCE + evidence)
            state[BIAS] += min(max(step, -1.0), 1.0)
            state[EVIDENCE] = min(evidence, _MOST_EVIDENCE)
