"""Kernels over squared distances. A column that a point lacks is left out of its distances.

`centres` is (k, columns), `by_column` its transpose, `slots` the centres' categories and words as
(slots, k), and `norms` each centre's squared length over the slots.
"""

import numpy as np

from streamml.cluster.screening import UNDECIDED
from streamml.cluster.space import standardised
from streamml.core.arrays import Array
from streamml.core.jit import kernel, lean_kernel
from streamml.features.rows import Rows


@kernel
def decide(numbers: Array, tokens: Rows, by_column: Array, slots: Array, norms: Array, labels: Array) -> None:
    """Find the nearest centre of each undecided row. The first wins a tie."""
    k = len(norms)
    distances = np.empty(k)
    for row in range(len(labels)):
        if labels[row] != UNDECIDED:
            continue
        for centre in range(k):
            distances[centre] = norms[centre]
        for column in range(numbers.shape[1]):
            value = numbers[row, column]
            if value == value:
                for centre in range(k):
                    distances[centre] += (value - by_column[column, centre]) ** 2
        if len(tokens.starts) > 1:
            for at in range(tokens.starts[row], tokens.starts[row + 1]):
                slot, twice = tokens.keys[at], 2.0 * tokens.values[at]
                for centre in range(k):
                    distances[centre] -= twice * slots[slot, centre]
        nearest, least = 0, distances[0]
        for centre in range(1, k):
            if distances[centre] < least:
                nearest, least = centre, distances[centre]
        labels[row] = nearest


@kernel
def decide_one(row: bytes, columns: Array, centres: Array) -> int:
    """`Space.place` and `decide` in one call, for the raw bytes of a complete row and a small model."""
    values, nearest, least = np.frombuffer(row, np.float64), 0, np.inf
    for centre in range(len(centres)):
        distance = 0.0
        for column in range(len(values)):
            distance += (standardised(values[column], columns, column) - centres[centre, column]) ** 2
        if distance < least:
            nearest, least = centre, distance
    return nearest


@lean_kernel
def tally(
    numbers: Array, w: Array, labels: Array, centres: Array, pulls: Array, counts: Array, squares: Array
) -> None:
    """Add up, by centre and column, the rows' weighted deviations and weights; and by column, the squares."""
    for row in range(len(labels)):
        centre, weight = np.uint32(labels[row]), w[row]
        for column in range(numbers.shape[1]):
            deviation = numbers[row, column] - centres[centre, column]
            present = deviation == deviation
            deviation = deviation if present else 0.0
            pulls[centre, column] += weight * deviation
            counts[centre, column] += weight if present else 0.0
            squares[column] += weight * deviation * deviation


@lean_kernel
def tally_tokens(
    tokens: Rows, w: Array, labels: Array, slots: Array, norms: Array, rates: Array, moved: Array
) -> float:
    """Add each row to `moved` at its centre's rate. Returns the weighted squared distances over the slots."""
    loss = 0.0
    for row in range(len(labels)):
        centre = np.uint32(labels[row])
        distance = norms[centre]
        for at in range(tokens.starts[row], tokens.starts[row + 1]):
            slot, value = tokens.keys[at], tokens.values[at]
            distance += value * (value - 2.0 * slots[slot, centre])
            moved[slot, centre] += rates[centre] * w[row] * value
        loss += w[row] * distance
    return loss


@lean_kernel
def token_distances(tokens: Rows, slots: Array, norms: Array, distances: Array) -> None:
    """Fill (rows, k) squared distances over the slots."""
    for row in range(len(distances)):
        own_norm = 0.0
        for centre in range(len(norms)):
            distances[row, centre] = norms[centre]
        for at in range(tokens.starts[row], tokens.starts[row + 1]):
            slot, value = tokens.keys[at], tokens.values[at]
            own_norm += value * value
            for centre in range(len(norms)):
                distances[row, centre] -= 2.0 * value * slots[slot, centre]
        for centre in range(len(norms)):
            distances[row, centre] += own_norm
