"""One-way analysis of variance."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from streamml.base.accumulator import read_values
from streamml.base.vocabulary import Vocabulary, widened
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part
from streamml.stats import moments, significance
from streamml.stats.base import MAX_CATEGORIES, Statistic, read_value


class ANOVA(Statistic):
    """Whether the number `x` has the same mean in each group `y`; the groups may differ in size.

    F = (between-group squares / (k - 1)) / (within-group squares / (n - k)), after Fisher (1925).
    Groups after the first `max_categories` are pooled into one. The effect size is eta.

    >>> test = ANOVA()
    >>> test.update_many([1, 2, 3, 6, 8], ["a", "a", "a", "b", "b"])
    >>> test
    ANOVA: 22.5000, p = 0.01777
    """

    _parts = {"_groups": Part(), "_moments": Part(grows=True)}
    _width = 3

    def __init__(self, window: int | None = None, max_categories: int = MAX_CATEGORIES) -> None:
        super().__init__(window)
        self.max_categories = max_categories
        self._groups = Vocabulary(max_categories, pool=True)
        self._moments = np.zeros((0, 4))

    @property
    def means(self) -> dict[Hashable, float]:
        """The mean of each group. The pooled one is under None."""
        with self._lock:
            counted = self._counted()
            pairs = zip(
                [*counted._groups.values, None], moments.mean(counted._moments).tolist(), strict=False
            )
        return {group: mean for group, mean in pairs if not np.isnan(mean)}

    def _record(self, x: Any, y: Any, w: float) -> tuple[float, ...]:
        value = read_value(x)
        return self._groups.learn_one(y, w), value, w

    def _records(self, x: Any, y: Any, w: Array) -> tuple[Array, ...]:
        values = read_values(x)
        return self._groups.learn(y, w), values, w

    def _count(self, *columns: Array) -> None:
        self._moments = widened(self._moments, int(columns[0].max()) + 1)
        moments.add_to_groups(self._moments, *columns)

    def _adopt(self, other: Self) -> dict[int, Array]:
        return {0: self._groups.adopt(other._groups)}

    def _absorb(self, other: Self, sign: int) -> None:
        codes = self._adopt(other)[0][: len(other._moments)]
        named = codes < self.max_categories
        table = self._moments = widened(self._moments, codes.max(initial=-1) + 1)
        table[codes[named]] = moments.combined(table[codes[named]], other._moments[named], sign)
        if not named.all():
            table[-1] = moments.combined(table[-1], moments.pooled(other._moments[~named]), sign)

    def _test(self) -> significance.Outcome:
        return significance.anova(self._moments)

    def _restored(self) -> None:
        super()._restored()
        require(self._moments.shape[1] == 4, "the moments have the wrong form")
        self._check_codes(0, self._groups.n_codes)
