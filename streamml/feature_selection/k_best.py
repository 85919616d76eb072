"""Keeping the features that say most about the label."""

from collections import Counter
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from streamml import stats
from streamml.base import labels
from streamml.base.protocol import Data, Encoded
from streamml.base.single import learn_singly
from streamml.core.arrays import Array
from streamml.core.errors import InputError, require
from streamml.feature_selection import kernel
from streamml.feature_selection.selector import Selector
from streamml.features.batches import Batch
from streamml.features.settings import Features
from streamml.stats.base import Statistic
from streamml.stats.counts import refuse_negative
from streamml.stats.significance import p_value

_REMEDY = 'ChiSquared(form="counts") needs counts; use ANOVA for other numbers'


class SelectKBest(Selector):
    """Keeps the `k` features with the highest statistic so far. Of equals, the earlier one wins.

    `similarity` says which test to apply to each feature:

    - `stats.ANOVA()`, the default: scikit-learn's `f_classif`.
    - `stats.RegressionF()`, for a numeric label: `f_regression`.
    - `stats.ChiSquared(form="counts")`: `chi2`.
    - `stats.ChiSquared()`: the contingency table of the class against whether the feature is non-zero.

    A word or a category is 0 in the rows that lack it. The F tests pass over an absent number, unless
    `sparse` says that it is 0 too.

    >>> selector = SelectKBest(stats.ChiSquared(), k=1, features=Features(text="body"))
    >>> bodies = ["free prize", "free lunch", "lunch now", "the prize"]
    >>> selector.learn_many([{"body": body} for body in bodies], ["spam", "spam", "ham", "ham"])
    >>> selector.leaderboard.most_common(1), selector.transform_one({"body": "Free? Free lunch!"})
    ([('body:free', 4.0)], {'body:free': 2.0})
    """

    def __init__(
        self,
        similarity: Statistic | None = None,
        k: int = 10,
        sparse: bool = False,
        features: Features | None = None,
    ) -> None:
        require(isinstance(k, Integral) and k >= 1, f"k must be a whole number of 1 or more, not {k!r}")
        super().__init__(_test_of(similarity), sparse, features)
        self.similarity = None if similarity is None else similarity.clone()
        self.k = int(k)
        self._rule = 0.0, 0.0, min(self.k, 1 << 62)
        if self._test == kernel.COUNTS:
            self._smallest_number = 0.0

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"similarity": stats.RegressionF()}

    @property
    def _supervised(self) -> bool:
        return True

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn from one row, with sample weight `w`. A row whose label is None changes nothing."""
        if w != 1.0:
            w = labels.read_weight(w)
        with self._lock:
            if self._test == kernel.REGRESSION:
                return self._count_one(x, labels.read_number(y), w)
            if y.__hash__ and (known := self._classes.codes.get(y)) is not None:
                return self._count_one(x, known, w)
            (code,), new = self._classes.read_some([y if w else None])
            self._count_one(x, code, w)
            self._classes.extend(new)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """The same as `learn_one` on each row in turn, except that one bad row stops them all."""
        if w is None and learn_singly(self.learn_one, X, y):
            return
        with self._lock:
            if self._test == kernel.REGRESSION:
                return self._count_many(X, labels.read_numbers(y), w)
            codes, new = self._classes.read(y, labels.read_weights(w, len(y)))
            self._count_many(X, codes, w)
            self._classes.extend(new)

    @property
    def leaderboard(self) -> Counter[str]:
        """The statistic of each feature for which it is defined, highest first."""
        with self._lock:
            statistics = self._scores()[0]
            return Counter(self._ranked(statistics, statistics))

    @property
    def p_values(self) -> dict[str, float]:
        """The p-values of `leaderboard`, with no correction for the number of tests."""
        with self._lock:
            statistics, n_classes, weights = self._scores()
            residual = None if self._test >= kernel.COUNTS else weights - n_classes
            return self._ranked(statistics, p_value(statistics, n_classes - 1, residual))

    @property
    def selected(self) -> list[str]:
        """The names of the features that are kept, best first."""
        with self._lock:
            places = self._kept_places()
            ranks = kernel.rank(self._scores()[0])
            return [self._names[at] for at in places[np.argsort(-ranks[places], kind="stable")]]

    def _ranked(self, by: Array, values: Array) -> dict[str, Any]:
        order = np.argsort(-by, kind="stable")[: np.count_nonzero(~np.isnan(by))]
        return dict(zip(map(self._names.__getitem__, order.tolist()), values[order].tolist(), strict=True))

    def _encode(self, batch: Batch) -> Encoded:
        rows, new_columns = self._encoder.rows(batch)
        if self._test == kernel.COUNTS:
            refuse_negative(rows, self._encoder, _REMEDY)
        return Encoded(rows, new_columns)

    def _encode_one(self, x: Mapping[Any, Any]) -> tuple[Data, dict[str, str] | None]:
        row, new_columns = self._encoder.rows_one(x)
        if self._test == kernel.COUNTS:
            refuse_negative(row, self._encoder, _REMEDY)
        return row, new_columns


def _test_of(similarity: Any) -> int:
    require(getattr(similarity, "window", None) is None, "a selector counts all rows; leave out window=")
    if similarity is None or isinstance(similarity, stats.ANOVA):
        return kernel.ANOVA
    if isinstance(similarity, stats.RegressionF):
        return kernel.REGRESSION
    if isinstance(similarity, stats.ChiSquared):
        return kernel.COUNTS if similarity.form == "counts" else kernel.CONTINGENCY
    raise InputError(
        "similarity must be streamml's stats.ANOVA(), stats.ChiSquared() or stats.RegressionF(), "
        "which ranks as the size of Pearson's correlation does"
    )
