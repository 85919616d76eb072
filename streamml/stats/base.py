"""What the statistical tests share."""

from typing import Any

from streamml.base import labels
from streamml.base.accumulator import Accumulator, read_weights, same_length
from streamml.base.single import update_singly
from streamml.core.arrays import Array
from streamml.stats.significance import Outcome

MAX_CATEGORIES = 10_000


class Statistic(Accumulator):
    """A test of whether `x` says anything about `y`. A weight counts as that many rows."""

    def _record(self, x: Any, y: Any, w: float) -> tuple[float, ...]:
        raise NotImplementedError

    def _records(self, x: Any, y: Any, w: Array) -> tuple[Array, ...]:
        raise NotImplementedError

    def _test(self) -> Outcome:
        raise NotImplementedError

    def update(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Count one row. One in which either value is absent is passed over."""
        self._put(self._record(x, y, 1.0 if w == 1.0 else labels.read_weight(w)))

    def update_many(self, x: Any, y: Any, w: Any = None) -> None:
        """`update` for each row of lists, arrays, or pandas, polars or Arrow columns."""
        if w is None and update_singly(self.update, x, y):
            return
        weights = read_weights(w, same_length(x, y))
        with self._lock:
            self._put_many(*self._records(x, y, weights))

    def outcome(self) -> Outcome:
        """Everything about the test at one moment."""
        with self._lock:
            return self._counted()._test()

    def get(self) -> float:
        """The statistic, or NaN while it is undefined, as with one class or a constant `x`."""
        return float(self.outcome().statistic)

    @property
    def p_value(self) -> float:
        return float(self.outcome().p_value)

    @property
    def effect_size(self) -> float:
        """The strength of the relation from 0 to 1, which unlike the statistic does not grow with rows."""
        return float(self.outcome().effect_size)

    @property
    def degrees_of_freedom(self) -> int | tuple[int, float]:
        """One number for a chi-squared test, and two for an F test."""
        _, first, second, *_ = self.outcome()
        return int(first) if second is None else (int(first), float(second))

    def __repr__(self) -> str:
        return f"{type(self).__name__}: {self.get():,.4f}, p = {self.p_value:.4g}"


def read_value(x: Any) -> float:
    if type(x) is float and abs(x) <= labels.MAX_MAGNITUDE:
        return x
    return labels.read_number(x, "value")
