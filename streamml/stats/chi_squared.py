"""Chi-squared tests of a category, or of a count, against a class."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from streamml.base.accumulator import read_values
from streamml.base.cross_table import CrossTable
from streamml.base.vocabulary import Vocabulary, widened
from streamml.core.arrays import Array
from streamml.core.errors import BadRowsError, InputError, require
from streamml.stats import significance
from streamml.stats.base import MAX_CATEGORIES, Statistic, read_value

_NEGATIVE = 'the value {:g} is negative, and form="counts" needs counts; use ANOVA for other numbers'


class ChiSquared(Statistic, CrossTable):
    """Pearson's (1900) sum (observed - expected)^2 / expected, with no continuity correction.

    With `form="contingency"`, `x` is a category, and there are (r - 1)(c - 1) degrees of freedom.
    Categories after the first `max_categories` are pooled into one. The effect size is Cramér's V.

    With `form="counts"`, `x` is a number of 0 or more, such as a word's count. Its sum in each class
    is set against the class's share of its total, as in scikit-learn's `chi2`. Absent counts as 0.

    >>> test = ChiSquared()
    >>> test.update_many(["m", "m", "f", "f"], ["right", "left", "right", "left"], w=[43, 9, 44, 4])
    >>> test, test.degrees_of_freedom, test.trusted
    (ChiSquared: 1.7774, p = 0.1825, 1, True)
    """

    def __init__(
        self, form: str = "contingency", window: int | None = None, max_categories: int = MAX_CATEGORIES
    ) -> None:
        require(form in ("contingency", "counts"), f'form must be "contingency" or "counts", not {form!r}')
        super().__init__(window)
        self.form = form
        self.max_categories = max_categories
        self._row_labels = Vocabulary(max_categories, pool=True)

    @property
    def trusted(self) -> bool:
        """Whether the expected counts support the p-value: none below 1, and at most a fifth below 5."""
        return bool(self.outcome().trusted)

    @property
    def table(self) -> dict[Hashable, dict[Hashable, float]]:
        """`{category: {class: weight}}`, with pooled categories under None; or "sum" and "rows" by class."""
        with self._lock:
            counted = self._counted()
            names = ["sum", "rows"] if self.form == "counts" else [*counted._row_labels.values, None]
            rows = zip(names, counted._table.tolist(), strict=False)
            classes = counted._column_labels.values
            return {name: dict(zip(classes, row, strict=False)) for name, row in rows if any(row)}

    def _record(self, x: Any, y: Any, w: float) -> tuple[float, ...]:
        if self.form == "contingency":
            return self._pair(x, y, w)
        count = read_value(x)
        if count < 0:
            raise InputError(_NEGATIVE.format(count))
        return count if count > 0 else 0.0, self._column_labels.learn_one(y, w), w

    def _records(self, x: Any, y: Any, w: Array) -> tuple[Array, ...]:
        if self.form == "contingency":
            return self._pairs(x, y, w)
        counts = read_values(x)
        if (negative := np.flatnonzero(counts < 0)).size:
            raise BadRowsError({row: _NEGATIVE.format(counts[row]) for row in negative.tolist()})
        return np.where(counts > 0, counts, 0.0), self._column_labels.learn(y, w), w

    def _count(self, *columns: Array) -> None:
        x, classes, w = columns
        if self.form == "contingency":
            self._add(x, classes, w)
        else:
            self._add(np.zeros(len(w)), classes, x * w)
            self._add(np.ones(len(w)), classes, w)

    def _adopt(self, other: Self) -> dict[int, Array]:
        codes = super()._adopt(other)
        return codes if self.form == "contingency" else {1: codes[1]}

    def _labelled_axes(self) -> tuple[int, ...]:
        return (0, 1) if self.form == "contingency" else (1,)

    def _restored(self) -> None:
        super()._restored()
        require(self.form == "contingency" or len(self._table) <= 2, "the counts have the wrong form")

    def _test(self) -> significance.Outcome:
        if self.form == "contingency":
            return significance.contingency(self._table)
        return significance.counts_by_class(*widened(self._table, 2))
