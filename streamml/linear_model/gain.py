"""The gain: one factor on the score that keeps the default classifier's probabilities calibrated.

It falls below 1 where the weights are mostly noise, and rises where they lag behind clear evidence.
It is a logistic regression on the score alone, learned by Newton steps. The weights never see it.
"""

from streamml.core.arrays import Array
from streamml.core.jit import helper
from streamml.optim.losses import sigmoid

EXCESS, EVIDENCE = range(2)  # the gain less 1, and the curvature of the loss so far
_PRIOR_EVIDENCE = 3.0
_DRIFT = 3e-7  # the variance by which the best gain may wander in a row
_LOWEST, _HIGHEST = 0.05, 4.0


@helper
def gain_of(state: Array) -> float:
    return 1.0 + state[EXCESS]  # type: ignore[no-any-return]


@helper
def learn_gain(state: Array, score: float, offset: float, y: float, w: float) -> None:
    probability = sigmoid(offset + gain_of(state) * score)
    evidence = state[EVIDENCE] + w * probability * (1.0 - probability) * score * score
    change = w * (y - probability) * score / (_PRIOR_EVIDENCE + evidence)
    state[EXCESS] = min(max(state[EXCESS] + change, _LOWEST - 1.0), _HIGHEST - 1.0)
    state[EVIDENCE] = evidence / (1.0 + _DRIFT * evidence)
