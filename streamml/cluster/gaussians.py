"""The parameters of a Gaussian mixture, and the two steps of EM, with missing values."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamml.cluster.points import Points, Record, require_shapes
from streamml.cluster.space import Change, Space
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.jit import helper, kernel

FLOOR = 1e-6  # added to each variance, so that no component shrinks to a point
_LOG_TWO_PI = math.log(2.0 * math.pi)
_BLOCK_ROWS = 512


@dataclass(eq=False)
class Gaussians(Record):
    """In a `Space`, and never changed in place."""

    numbers: Array  # (k, columns): the means
    spreads: Array  # covariances as (k, columns, columns), or only their diagonals as (k, columns, 1)
    sizes: Array  # (k,): the weight of each component's rows
    full: bool

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def covariances(self) -> Array:
        identity = np.eye(self.numbers.shape[1])
        matrices: Array = (self.spreads if self.full else self.spreads * identity) + FLOOR * identity
        return matrices

    def scaled(self, factor: float) -> "Gaussians":
        return replace(self, sizes=self.sizes * factor)

    def changed(self, change: Change) -> "Gaussians":
        """A new column starts with the variance 1."""
        gain, is_new = np.minimum(change.gain, 1e6), change.source < 0
        spreads = change.reorder(self.spreads) * gain[:, None]
        if self.full:
            spreads = change.reorder(spreads, axis=2) * gain + np.diag(is_new)
        else:
            spreads = spreads * gain[:, None] + is_new[:, None]
        return Gaussians(change.move(self.numbers), np.clip(spreads, -1e250, 1e250), self.sizes, self.full)

    def log_joint(self, points: Points) -> Array:
        """(k, rows) logarithms of share times density, over the columns that each row has."""
        found = np.empty((len(self), len(points)))
        for first in range(0, len(points), _BLOCK_ROWS):
            rows = slice(first, first + _BLOCK_ROWS)
            by_column = np.array(points.numbers[rows].T, order="C")
            found[:, rows] = _log_joint(by_column, self.numbers, *self._factors)
        return found

    def assign(self, points: Points) -> Array:
        labels: Array = self.log_joint(points).argmax(axis=0)
        return labels

    def expect(self, points: Points) -> tuple[Array, Array]:
        """The (k, rows) responsibilities, and each row's log-likelihood."""
        joint = self.log_joint(points)
        largest = joint.max(axis=0)
        shares = np.exp(joint - largest)
        totals = shares.cumsum(axis=0)[-1]  # `sum` would add up a single row in another order
        return shares / totals, largest + np.log(totals)

    def learn(self, points: Points, keep: float) -> tuple["Gaussians", float]:
        """Add the points' expected statistics to the past ones, taken at `keep` times their weight.

        Also returns the points' weighted negative log-likelihood under the components as they were.
        """
        shares, likelihoods = self.expect(points)
        shares *= points.w
        sizes = self.sizes * keep + shares.sum(axis=1)
        means, spreads = self.numbers.copy(), self.spreads.copy()
        by_column = np.array(points.numbers.T, order="C")
        for at in np.flatnonzero(sizes > 1e-12 * sizes.sum()):
            rates = shares[at] / sizes[at]
            spread = spreads[at] * (self.sizes[at] * keep / sizes[at])
            deviations = _deviations(by_column, means[at], self._factors[0][at], rates, spread)[0]
            shift, weighted = deviations @ rates, deviations * rates
            if self.full:
                spread += weighted @ deviations.T - np.outer(shift, shift)
                spreads[at] = (spread + spread.T) / 2.0
            else:
                spreads[at] = np.maximum(spread + (np.vecdot(weighted, deviations) - shift**2)[:, None], 0.0)
            means[at] += shift
        return Gaussians(means, spreads, sizes, self.full), -float(likelihoods @ points.w)

    def check(self, space: Space, most: int) -> None:
        k, width = len(self), space.width
        spreads = self.spreads, (k, width, width if self.full else 1)
        require_shapes("the components", (self.numbers, (k, width)), spreads, (self.sizes, (k,)))
        sound = k <= most and (self.sizes >= 0).all() and (np.abs(self.spreads) < 1e300).all()
        require(sound, "the components have the wrong form")

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        """The inverses of the covariances, and the logarithm of each share times density at the mean."""
        if self.full:
            # By way of correlations, which are well conditioned whatever the columns' units.
            units = np.sqrt(np.maximum(self.spreads.diagonal(axis1=1, axis2=2), 0.0) + FLOOR)
            products = units[:, :, None] * units[:, None, :]
            values, vectors = np.linalg.eigh(self.covariances / products)
            values = np.maximum(values, 1e-10)
            precisions = (vectors / values[:, None, :]) @ vectors.mT / products
            log_determinants = np.log(values).sum(axis=1) + 2.0 * np.log(units).sum(axis=1)
        else:
            variances = np.abs(self.spreads) + FLOOR
            precisions, log_determinants = 1.0 / variances, np.log(variances).sum(axis=(1, 2))
        log_shares = np.log(np.maximum(self.sizes / max(self.sizes.sum(), 1e-300), 1e-300))
        constants = log_shares - (log_determinants + self.numbers.shape[1] * _LOG_TWO_PI) / 2.0
        return np.ascontiguousarray(precisions), constants


@kernel
def _log_joint(by_column: Array, means: Array, precisions: Array, constants: Array) -> Array:
    width, n_rows = by_column.shape
    found, inner = np.empty((len(means), n_rows)), np.empty(n_rows)
    no_rates, unused = np.zeros(n_rows), np.zeros((width, precisions.shape[2]))
    for at in range(len(means)):
        precision = precisions[at]
        deviations, total = _deviations(by_column, means[at], precision, no_rates, unused)
        for column in range(width):
            own = precision[column, min(column, precision.shape[1] - 1)] / 2.0
            for row in range(n_rows):
                inner[row] = own * deviations[column, row]
            for other in range(column if precision.shape[1] > 1 else 0):
                shared = precision[column, other]
                for row in range(n_rows):
                    inner[row] += shared * deviations[other, row]
            for row in range(n_rows):
                total[row] -= inner[row] * deviations[column, row]
        for row in range(n_rows):
            found[at, row] = total[row] + constants[at] if total[row] > -1e300 else -1e300
    return found


@kernel
def _deviations(
    by_column: Array, mean: Array, precision: Array, rates: Array, spread: Array
) -> tuple[Array, Array]:
    """(columns, rows) deviations from the mean, where an absent value is what the present ones predict.

    The doubt that remains about it is added to `spread` at the row's rate. Also returns what turns the
    log density of each completed row into that of its present values.
    """
    width, n_rows = by_column.shape
    deviations, corrections = np.empty((width, n_rows)), np.zeros(n_rows)
    n_absent, is_full = np.zeros(n_rows, np.int64), precision.shape[1] > 1
    for column in range(width):
        centre = mean[column]
        for row in range(n_rows):
            deviation = by_column[column, row] - centre
            n_absent[row] += deviation != deviation
            deviations[column, row] = deviation if deviation == deviation else 0.0
    absent, pulls = np.empty(width, np.int64), np.empty(width)
    doubt = np.empty((width, precision.shape[1]))
    for row in range(n_rows):
        count = 0
        for column in range(width if n_absent[row] else 0):
            if by_column[column, row] == by_column[column, row]:
                continue
            corrections[row] += _LOG_TWO_PI / 2.0
            if is_full:
                absent[count] = column
                count += 1
            else:
                corrections[row] -= math.log(precision[column, 0]) / 2.0
                spread[column, 0] += rates[row] / precision[column, 0]
        for first in range(count):
            pulls[first] = 0.0
            for column in range(width):
                pulls[first] += precision[absent[first], column] * deviations[column, row]
            for second in range(count):
                doubt[first, second] = precision[absent[first], absent[second]]
        corrections[row] -= _invert(doubt, count) / 2.0
        for first in range(count):
            for second in range(count):
                deviations[absent[first], row] -= doubt[first, second] * pulls[second]
                spread[absent[first], absent[second]] += rates[row] * doubt[first, second]
    return deviations, corrections


@helper
def _invert(matrix: Array, size: int) -> float:
    """Invert the leading block, which is positive definite, in place. Returns its log determinant."""
    log_determinant = 0.0
    for at in range(size):
        pivot, matrix[at, at] = max(matrix[at, at], 1e-300), 1.0
        log_determinant += math.log(pivot)
        for column in range(size):
            matrix[at, column] /= pivot
        for row in range(size):
            if row != at:
                factor, matrix[row, at] = matrix[row, at], 0.0
                for column in range(size):
                    matrix[row, column] -= factor * matrix[at, column]
    return log_determinant
