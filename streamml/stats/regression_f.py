"""The F test of a straight line."""

from typing import Any, Self

import numpy as np

from streamml.base.accumulator import PACK, QUEUE_BYTES, read_values
from streamml.base.labels import MAX_MAGNITUDE
from streamml.core.arrays import Array
from streamml.core.jit import lean_kernel
from streamml.core.state import Part
from streamml.stats import moments, significance
from streamml.stats.base import Statistic, read_value
from streamml.stats.moments import stepped


class RegressionF(Statistic):
    """Whether the number `y` rises or falls with the number `x`: F = (n - 2) r^2 / (1 - r^2).

    This is scikit-learn's `f_regression`. The effect size is |r|.

    >>> test = RegressionF()
    >>> test.update_many([1, 2, 3, 4], [8, 4, 6, 2])
    >>> test, round(test.correlation, 3)
    (RegressionF: 3.5556, p = 0.2, -0.8)
    """

    _parts = {"_moments": Part(), "_products": Part()}
    _width = 3

    def __init__(self, window: int | None = None) -> None:
        super().__init__(window)
        self._moments = np.zeros((2, 4))  # of x and of y
        self._products = 0.0  # sum w (x - mean x) (y - mean y)

    @property
    def correlation(self) -> float:
        """Pearson's r."""
        with self._lock:
            counted = self._counted()
            return float(np.copysign(counted._test().effect_size, counted._products))

    def update(self, x: Any, y: Any, w: float = 1.0) -> None:
        if type(x) is type(y) is float and w == 1.0 and abs(x) + abs(y) <= MAX_MAGNITUDE:
            self._queue += PACK[3](x, y, 1.0)
            if len(self._queue) >= QUEUE_BYTES:
                self._drain()
        else:
            super().update(x, y, w)

    def _record(self, x: Any, y: Any, w: float) -> tuple[float, ...]:
        return read_value(x), read_value(y), w

    def _records(self, x: Any, y: Any, w: Array) -> tuple[Array, ...]:
        return read_values(x), read_values(y), w

    def _count(self, *columns: Array) -> None:
        self._products = _add_pairs(self._moments, self._products, *columns)

    def _absorb(self, other: Self, sign: int) -> None:
        self._products = float(
            moments.combined_products(self._moments, self._products, other._moments, other._products, sign)
        )
        self._moments = moments.combined(self._moments, other._moments, sign)

    def _test(self) -> significance.Outcome:
        return significance.regression(self._moments[0], self._moments[1], np.asarray(self._products))


@lean_kernel
def _add_pairs(both: Array, products: float, x: Array, y: Array, w: Array) -> float:
    of_x = both[0, 0], both[0, 1], both[0, 2], both[0, 3]
    of_y = both[1, 0], both[1, 1], both[1, 2], both[1, 3]
    for row in range(len(w)):
        mean_before = of_x[2]
        of_x = stepped(of_x[0], of_x[1], of_x[2], of_x[3], x[row], w[row])
        of_y = stepped(of_y[0], of_y[1], of_y[2], of_y[3], y[row], w[row])
        products += w[row] * ((x[row] - of_x[1]) - mean_before) * ((y[row] - of_y[1]) - of_y[2])
    both[0, 0], both[0, 1], both[0, 2], both[0, 3] = of_x
    both[1, 0], both[1, 1], both[1, 2], both[1, 3] = of_y
    return products
