"""Weighted means, and the losses that are averaged."""

import math

import numpy as np

from streamml.core.arrays import Array, read_only
from streamml.core.jit import helper, lean_kernel

SMALLEST_PROBABILITY = 1e-15  # as in River: one certain mistake costs 34.5, not infinity


def new_sums() -> Array:
    """Rows: the weighted sum, the weight, the number of rows. Columns: a total and its rounding error."""
    return np.zeros((3, 2))


def add_values(sums: Array, values: Array, w: Array) -> None:
    _add_values(sums, read_only(np.asarray(values, np.float64)), w)


def mean_of(sums: Array) -> float:
    total, weight, rows = sums.sum(axis=1).tolist()
    return max(total, 0.0) / weight if rows > 0 and weight > 0 else math.nan


def log_losses(probabilities: Array) -> Array:
    """The loss of rows whose true class was given these probabilities."""
    return -np.log(np.clip(probabilities, SMALLEST_PROBABILITY, 1.0))  # type: ignore[no-any-return]


def probability_of_truth(y: Array, probabilities: Array) -> Array:
    """Each row's entry for its class `y`: 0 if there is no such column, and NaN if it has no label."""
    picked = np.where(np.isnan(y), np.nan, 0.0)
    rows = np.flatnonzero(y < probabilities.shape[1])
    picked[rows] = probabilities[rows, y[rows].astype(np.intp)]
    return picked


@helper
def _two_sum(total: float, error: float, value: float) -> tuple[float, float]:
    # Knuth's exact sum. Thanks to it a huge value that is taken back does not wipe out the small ones.
    result = total + value
    part = result - total
    return result, error + ((total - (result - part)) + (value - part))


@lean_kernel
def _add_values(sums: Array, values: Array, w: Array) -> None:
    total, weight, rows = (sums[0, 0], sums[0, 1]), (sums[1, 0], sums[1, 1]), sums[2, 0]
    for row in range(len(values)):
        total = _two_sum(total[0], total[1], values[row] * w[row])
        weight = _two_sum(weight[0], weight[1], w[row])
        rows += 1.0 if w[row] > 0 else -1.0
    sums[0, 0], sums[0, 1] = total
    sums[1, 0], sums[1, 1] = weight
    sums[2, 0] = rows
