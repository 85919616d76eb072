"""From a probability back to a score."""

import math

from streamml.core.jit import helper

_NEAREST = 1e-15  # to 0 or 1; the score is then about 35


@helper
def logit(probability: float) -> float:
    """The inverse of `losses.sigmoid`, kept finite."""
    return math.log(max(probability, _NEAREST) / max(1.0 - probability, _NEAREST))
