"""What a fitted estimator becomes: plain arrays that predict without its library."""

import abc
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamml.core.arrays import Array, writable
from streamml.core.errors import require
from streamml.core.jit import helper
from streamml.core.softmax import softmax
from streamml.core.state import Settings
from streamml.optim.losses import sigmoid

# From scores to answers. LOGISTIC reads the second of two scores, and fills both.
IDENTITY, LOGISTIC, SOFTMAX, EXPONENTIAL = range(4)


class Predictor(Settings, abc.ABC):
    """Never changes once made. Its constructor checks whatever a kernel relies on."""

    n_inputs: int
    n_outputs: int

    def predict(self, X: Any) -> Array:
        """A row of class probabilities, or of one number, for each row of a 2-D array."""
        return self._predict(self._checked(X))

    @abc.abstractmethod
    def _predict(self, X: Array) -> Array: ...

    def bound(self, row: Array) -> Callable[[], Sequence[float]]:
        """A function that answers for whatever this (1, inputs) array holds at the time."""
        return lambda: self._predict(row)[0].tolist()

    def _checked(self, X: Any) -> Array:
        matrix = writable(X, np.float64)
        require(matrix.shape[1:] == (self.n_inputs,), f"X must be rows of {self.n_inputs:,} numbers")
        return matrix


def typed(values: Any, dtype: Any, ndim: int) -> Array:
    """The values in the one form that kernels are compiled for."""
    array: Array = writable(values, dtype)
    require(array.ndim == ndim, "a fitted model's arrays have the wrong form")
    return array


def check_link(link: int, n_outputs: int) -> int:
    sound = link in range(4) and n_outputs > 0 and (link != LOGISTIC or n_outputs == 2)
    require(sound, "a fitted model's outputs have the wrong form")
    return int(link)


@helper
def apply_link(link: int, scores: Array, row: int) -> None:
    if link == LOGISTIC:
        scores[row, 1] = sigmoid(scores[row, 1])
        scores[row, 0] = 1.0 - scores[row, 1]
    elif link == EXPONENTIAL:
        scores[row, 0] = math.exp(min(scores[row, 0], 700.0))
    elif link == SOFTMAX:
        softmax(scores[row], scores.shape[1])
