"""Mean and variance."""

from typing import Any, Self

import numpy as np

from streamml.base import labels
from streamml.base.accumulator import PACK, QUEUE_BYTES, Accumulator, read_values, read_weights
from streamml.base.labels import MAX_MAGNITUDE
from streamml.base.single import update_singly
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part
from streamml.stats import moments
from streamml.stats.base import read_value

_SAFE_SQUARE, _pack = MAX_MAGNITUDE**2 / 2, PACK[2]


class Var(Accumulator):
    """The variance sum w (x - mean)^2 / (sum w - ddof), by Welford's (1962) method.

    >>> spread = Var()
    >>> spread.update_many([1e9 + 1, 1e9 + 2, None, 1e9 + 3])
    >>> spread.get(), spread.mean, spread.n
    (1.0, 1000000002.0, 3.0)
    """

    _parts = {"_moments": Part()}
    _width = 2

    def __init__(self, ddof: float = 1, window: int | None = None, expected: float = 1.0) -> None:
        require(expected > 0, f"expected must be a variance above 0, not {expected!r}")
        require(ddof >= 0, f"ddof must be 0 or more, not {ddof!r}")
        super().__init__(window)
        self.ddof = ddof
        self.expected = expected
        self._moments = np.zeros(4)

    def update(self, x: Any, w: float = 1.0) -> None:
        """Count one value, unless it is absent."""
        if type(x) is float and w == 1.0 and x * x < _SAFE_SQUARE:
            queue = self._queue
            queue += _pack(x, 1.0)
            if len(queue) >= QUEUE_BYTES:
                self._drain()
        else:
            self._put((read_value(x), labels.read_weight(w)))

    def update_many(self, x: Any, w: Any = None) -> None:
        """`update` for each value of a list, an array, or a pandas, polars or Arrow column."""
        if w is not None or not update_singly(self.update, x):
            self._put_many(read_values(x), read_weights(w, len(x)))

    def get(self) -> float:
        """The variance, or NaN until the weight is above `ddof`."""
        return float(moments.variance(self._read(), self.ddof))

    @property
    def mean(self) -> float:
        return float(moments.mean(self._read()))

    @property
    def n(self) -> float:
        return float(self._read()[moments.WEIGHT])

    @property
    def p_value(self) -> float:
        """Of the two-sided chi-squared test that normal values have the variance `expected`."""
        from scipy import special

        weight, *_, squares = self._read()
        tails = [tail(weight - 1, squares / self.expected) for tail in (special.chdtr, special.chdtrc)]
        return 2 * float(min(tails)) if weight > 1 else np.nan

    def __repr__(self) -> str:
        return f"Var: {self.get():,.6g}"

    def _read(self) -> Array:
        with self._lock:
            return self._counted()._moments.copy()

    def _count(self, *columns: Array) -> None:
        moments.add_to_one(self._moments, *columns)

    def _absorb(self, other: Self, sign: int) -> None:
        self._moments = moments.combined(self._moments, other._moments, sign)
