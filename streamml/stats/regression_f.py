"""The F test of a straight line."""

from typing import Any, Self

import numpy as np

from streamml.base.accumulator import PACK, QUEUE_BYTES, read_values
from streamml.base.labels import MAX_MAGNITUDE
from streamml.core.arrays import Array, read_only
from streamml.core.jit import helper, lean_kernel
from streamml.core.state import Part
from streamml.stats import moments, significance
from streamml.stats.base import Statistic, read_value
from streamml.stats.moments import MEAN, PIVOT, SQUARES, WEIGHT, add_value

_UNWEIGHTED = read_only(np.empty(0))


class RegressionF(Statistic):
    """Whether the number `y` rises or falls with the number `x`: F = (n - 2) r^2 / (1 - r^2).

    This is scikit-learn's `f_regression`. The effect size is |r|.

    >>> test = RegressionF()
    >>> test.update_many([1, 2, 3, 4], [8, 4, 6, 2])
    >>> test, round(test.correlation, 3)
    (RegressionF: 3.5556, p = 0.2, -0.8)
    """

    _parts = {"_sums": Part()}
    _width = 3

    def __init__(self, window: int | None = None) -> None:
        super().__init__(window)
        self._sums = np.zeros((4, 4))  # see `_add_pairs`

    @property
    def correlation(self) -> float:
        """Pearson's r."""
        with self._lock:
            counted = self._counted()
            return float(np.copysign(counted._test().effect_size, counted._settled()[1]))

    def update(self, x: Any, y: Any, w: float = 1.0) -> None:
        if type(x) is type(y) is float and w == 1.0 and abs(x) + abs(y) <= MAX_MAGNITUDE:
            self._queue += PACK[3](x, y, 1.0)
            if len(self._queue) >= QUEUE_BYTES:
                self._drain()
        else:
            super().update(x, y, w)

    def update_many(self, x: Any, y: Any, w: Any = None) -> None:
        plain = all(type(c) is np.ndarray and c.dtype == np.float64 and c.ndim == 1 for c in (x, y))
        if plain and w is None and self.window is None and len(x) == len(y):
            with self._lock:  # checking and counting in one pass halves the time
                self._drain()
                sums = self._sums.copy()
                if _add_pairs(sums, read_only(x), read_only(y), _UNWEIGHTED):
                    self._sums = sums
                    return
        super().update_many(x, y, w)

    def _record(self, x: Any, y: Any, w: float) -> tuple[float, ...]:
        return read_value(x), read_value(y), w

    def _records(self, x: Any, y: Any, w: Array) -> tuple[Array, ...]:
        return read_values(x), read_values(y), w

    def _count(self, *columns: Array) -> None:
        _add_pairs(self._sums, *columns)

    def _settled(self) -> tuple[Array, Array]:
        """The moments of x and y, and the sum of products of their deviations."""
        sums = self._sums.copy()
        _settle(sums, *sums[2, :3], *sums[3, :3])
        return sums[:2], sums[2, 3]

    def _absorb(self, other: Self, sign: int) -> None:
        (ours, products), (theirs, others) = self._settled(), other._settled()
        self._sums = np.pad(moments.combined(ours, theirs, sign), ((0, 2), (0, 0)))
        self._sums[2, 3] = moments.combined_products(ours, products, theirs, others, sign)

    def _test(self) -> significance.Outcome:
        (x, y), products = self._settled()
        return significance.regression(x, y, np.asarray(products))


@lean_kernel
def _add_pairs(sums: Array, x: Array, y: Array, w: Array) -> bool:
    """Count pairs, each of weight 1 if `w` is empty. False means that one was absent or out of bounds.

    Rows 0 and 1 of `sums` are the moments of x and y, and [2, 3] the sum of products. The rest are
    plain sums of the latest rows' deviations from those means, which need no division. They are
    settled before they outweigh the moments, so that no digits cancel.
    """
    weight, of_x, of_y, xx, yy, xy = sums[2, 0], sums[2, 1], sums[2, 2], sums[3, 0], sums[3, 1], sums[3, 2]
    for row in range(len(x)):
        if not abs(x[row]) + abs(y[row]) <= (np.inf if len(w) else MAX_MAGNITUDE):
            return False
        added = w[row] if len(w) else 1.0
        if weight + added > sums[0, WEIGHT]:
            _settle(sums, weight, of_x, of_y, xx, yy, xy)
            weight = of_x = of_y = xx = yy = xy = 0.0
            mean_before = sums[0, MEAN]
            add_value(sums, 0, x[row], added)
            add_value(sums, 1, y[row], added)
            dx, dy = (x[row] - sums[0, PIVOT]) - mean_before, (y[row] - sums[1, PIVOT]) - sums[1, MEAN]
            sums[2, 3] += added * dx * dy
            continue
        dx, dy = (x[row] - sums[0, PIVOT]) - sums[0, MEAN], (y[row] - sums[1, PIVOT]) - sums[1, MEAN]
        wx, wy = added * dx, added * dy
        weight, of_x, of_y = weight + added, of_x + wx, of_y + wy
        xx, yy, xy = xx + wx * dx, yy + wy * dy, xy + wx * dy
    sums[2, 0], sums[2, 1], sums[2, 2], sums[3, 0], sums[3, 1], sums[3, 2] = weight, of_x, of_y, xx, yy, xy
    return True


@helper
def _settle(sums: Array, weight: float, of_x: float, of_y: float, xx: float, yy: float, xy: float) -> None:
    if weight > 0:
        total = sums[0, WEIGHT] = sums[1, WEIGHT] = sums[0, WEIGHT] + weight
        sums[0, MEAN] += of_x / total
        sums[1, MEAN] += of_y / total
        sums[0, SQUARES] += xx - of_x * (of_x / total)
        sums[1, SQUARES] += yy - of_y * (of_y / total)
        sums[2, 3] += xy - of_x * (of_y / total)
