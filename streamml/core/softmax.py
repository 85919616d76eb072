"""Log scores into probabilities, for kernels."""

import math

import numpy as np

from streamml.core.arrays import Array
from streamml.core.jit import helper


@helper
def softmax(scores: Array, n_classes: int) -> None:
    """Replace the first `n_classes` scores. Counting from the largest keeps the powers finite."""
    largest, total = -np.inf, 0.0
    for label in range(n_classes):
        largest = max(largest, scores[label])
    for label in range(n_classes):
        scores[label] = math.exp(scores[label] - largest)
        total += scores[label]
    for label in range(n_classes):
        scores[label] /= total
