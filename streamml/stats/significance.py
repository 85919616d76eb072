"""Test statistics from counts and moments. Leading axes are features, so many are tested at once."""

from typing import NamedTuple

import numpy as np

from streamml.core.arrays import Array
from streamml.stats import moments
from streamml.stats.moments import SQUARES, WEIGHT


class Outcome(NamedTuple):
    """A test's result. The statistic is NaN where the data cannot support the test."""

    statistic: Array
    freedom: Array
    residual_freedom: Array | None  # an F test has it; a chi-squared test has not
    effect_size: Array  # from 0 to 1
    trusted: Array  # false where expected counts are too small for the p-value

    @property
    def p_value(self) -> Array:
        return p_value(self.statistic, self.freedom, self.residual_freedom)


def p_value(statistic: Array, freedom: Array, residual_freedom: Array | None) -> Array:
    """The upper tail of the F distribution, or with no residual freedom of the chi-squared one."""
    from scipy import special

    if residual_freedom is None:
        return np.asarray(special.chdtrc(freedom, statistic))
    return np.asarray(special.fdtrc(freedom, residual_freedom, statistic))


@np.errstate(all="ignore")
def contingency(table: Array) -> Outcome:
    """Pearson's test of independence on the last two axes, with Cramér's V. Empty lines do not count."""
    rows, columns = table.sum(-1, keepdims=True), table.sum(-2, keepdims=True)
    total = table.sum((-2, -1))
    expected = rows * (columns / np.asarray(total)[..., None, None])
    height, width = ((sums > 0).sum((-2, -1)) - 1 for sums in (rows, columns))
    freedom = height.clip(0) * width.clip(0)
    statistic, trusted = _pearson(table, expected, freedom, (-2, -1))
    return Outcome(statistic, freedom, None, np.sqrt(statistic / total / np.minimum(height, width)), trusted)


@np.errstate(all="ignore")
def counts_by_class(sums: Array, class_weights: Array) -> Outcome:
    """scikit-learn's chi2: a feature's sum in each class against the class's share of its total."""
    shares, total = class_weights / class_weights.sum(), sums.sum(-1)
    freedom = np.asarray(max(np.count_nonzero(shares) - 1, 0))
    statistic, trusted = _pearson(sums, np.asarray(total)[..., None] * shares, freedom * (total > 0), (-1,))
    # The statistic is largest when the whole sum falls in the rarest class.
    largest = total * (1 / shares.min(initial=1, where=shares > 0) - 1)
    return Outcome(statistic, freedom, None, np.sqrt(statistic / largest), trusted)


@np.errstate(all="ignore")
def anova(groups: Array) -> Outcome:
    """One-way analysis of variance on moments by group, with the correlation ratio eta."""
    weights, total = groups[..., WEIGHT], moments.pooled(groups)
    between = (weights * moments.gap(total[..., None, :], groups) ** 2).sum(-1)
    n_groups = (weights > 0).sum(-1)
    return _f_test(between, groups[..., SQUARES].sum(-1), (n_groups - 1).clip(0), total[..., WEIGHT])


@np.errstate(all="ignore")
def regression(x: Array, y: Array, products: Array) -> Outcome:
    """The F test of a straight line, from both moments and the sum of products of deviations, with |r|."""
    explained = np.minimum(products * (products / x[..., SQUARES]), y[..., SQUARES])
    explained = np.where(x[..., SQUARES] > 0, explained, np.nan)
    return _f_test(explained, y[..., SQUARES] - explained, np.asarray(1), x[..., WEIGHT])


def _f_test(explained: Array, unexplained: Array, freedom: Array, weight: Array) -> Outcome:
    residual = (weight - freedom - 1).clip(0)
    defined = (freedom > 0) & (residual > 0)
    statistic = np.where(defined, (explained / freedom) / (unexplained / residual), np.nan)
    effect = np.where(defined, np.sqrt(explained / (explained + unexplained)), np.nan)
    return Outcome(statistic, freedom, residual, effect, ~np.isnan(statistic))


def _pearson(observed: Array, expected: Array, freedom: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    used = expected > 0
    statistic = np.where(used, (observed - expected) ** 2 / expected, 0).sum(axes)
    # Cochran's (1954) rule: no expected count below 1, and at most a fifth of them below 5.
    tiny, small = ((used & (expected < least)).sum(axes) for least in (1, 5))
    trusted = (freedom > 0) & (tiny == 0) & (5 * small <= used.sum(axes))
    return np.where(freedom > 0, statistic, np.nan), trusted
