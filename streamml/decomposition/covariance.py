"""Means and sums of products of deviations, which combine exactly (Chan, Golub and LeVeque 1979)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamml.base.vocabulary import widened
from streamml.core.arrays import Array, read_only
from streamml.core.jit import kernel


class Scatter(NamedTuple):
    n_rows: int
    counts: Array  # of the values present in each column
    mean: Array
    products: Array

    @classmethod
    def of(cls, rows: Array) -> "Scatter":
        """An absent value counts as its column's mean. Columns after the last with a value are cut off."""
        counts, mean, deviations = _centred(read_only(rows))
        return cls(len(rows), counts, mean, deviations.T @ deviations)

    def plus(self, other: "Scatter") -> "Scatter":
        width = max(len(self.counts), len(other.counts))
        (counts, mean, products), (more, other_mean, other_products) = (
            [widened(part, *[width] * part.ndim) for part in one[1:]] for one in (self, other)
        )
        share, gap = more / np.maximum(counts + more, 1.0), other_mean - mean
        between = gap * np.sqrt(counts * share)
        total = np.outer(between, between)
        total += products
        total += other_products
        return Scatter(self.n_rows + other.n_rows, counts + more, mean + share * gap, total)

    def moved(self, places: Array, width: int) -> "Scatter":
        """With each column at its place among `width`."""
        places = places[: len(self.counts)]
        counts, mean, products = np.zeros(width), np.zeros(width), np.zeros((width, width))
        counts[places], mean[places], products[np.ix_(places, places)] = self[1:]
        return Scatter(self.n_rows, counts, mean, products)


@kernel
def _centred(rows: Array) -> tuple[Array, Array, Array]:
    counts, sums = np.zeros(rows.shape[1]), np.zeros(rows.shape[1])
    for row in range(len(rows)):
        for column in range(len(counts)):
            value = rows[row, column]
            counts[column] += 1.0 if value == value else 0.0
            sums[column] += value if value == value else 0.0
    width = len(counts)
    while width and not counts[width - 1]:
        width -= 1
    mean, deviations = np.empty(width), np.empty((len(rows), width))
    for column in range(width):
        mean[column] = sums[column] / max(counts[column], 1.0)
    for row in range(len(rows)):
        for column in range(width):
            deviation = rows[row, column] - mean[column]
            deviations[row, column] = deviation if deviation == deviation else 0.0
    return counts[:width], mean, deviations


def stacked(pieces: Sequence[Array], width: int) -> Array:
    """The rows of all pieces. A narrower piece has no values in the later columns."""
    if pieces and all(piece.shape[1] == width for piece in pieces):
        return np.concatenate(pieces)
    rows, start = np.full((sum(map(len, pieces)), width), np.nan), 0
    for piece in pieces:
        rows[start : start + len(piece), : piece.shape[1]] = piece
        start += len(piece)
    return rows
