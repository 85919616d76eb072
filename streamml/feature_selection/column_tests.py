"""One column against the label: the test that fits both kinds, and what it found."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamml import stats
from streamml.base.labels import MAX_MAGNITUDE
from streamml.core.arrays import Array
from streamml.feature_selection.k_best import SelectKBest
from streamml.stats.base import MAX_CATEGORIES, Statistic
from streamml.stats.feature_table import FeatureTable

_TEST_NAMES = {stats.ChiSquared: "chi-squared", stats.ANOVA: "ANOVA F", stats.RegressionF: "regression F"}
_NAMED_WORDS = 10


@dataclass
class Finding:
    """What a profile says of one column. A number that the data cannot support is NaN."""

    name: str
    kind: str  # number, category, time, text, list or empty
    missing: float  # the share of all rows
    distinct: int | None = None  # of a category; None past MAX_CATEGORIES
    test: str | None = None
    statistic: float = math.nan
    degrees_of_freedom: Any = None
    p_value: float = math.nan
    effect_size: float = math.nan
    adjusted_effect_size: float = math.nan  # less what chance alone would give
    trusted: bool | None = None
    best: list[str] = field(default_factory=list)  # the words or items that say most
    notes: list[str] = field(default_factory=list)


class NumberTest:
    """ANOVA F against classes, or regression F against a number."""

    def __init__(self, numeric_label: bool) -> None:
        self._test: Statistic = stats.RegressionF() if numeric_label else stats.ANOVA()

    def add(self, x: Array, y: Array, w: Array) -> None:
        self._test._put_many(y, x.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE), w)

    def fill(self, finding: Finding) -> None:
        _fill(finding, self._test)


class CategoryTest:
    """Chi-squared against classes, or ANOVA F of a numeric label by category. `x` holds hashed values."""

    def __init__(self, numeric_label: bool) -> None:
        self._test: Statistic = stats.ANOVA() if numeric_label else stats.ChiSquared()
        self._values = FeatureTable(0, MAX_CATEGORIES)
        self._values.make_room(MAX_CATEGORIES, 0)
        self._rows = self._pooled_rows = 0

    def add(self, x: Array, y: Array, w: Array) -> None:
        places = self._values.places(x, add=True)
        self._rows += len(x)
        if n_pooled := int(np.count_nonzero(places < 0)):
            self._pooled_rows += n_pooled
            places = np.where(places < 0, MAX_CATEGORIES, places)
        self._test._put_many(places, y, w)

    def fill(self, finding: Finding) -> None:
        _fill(finding, self._test)
        finding.distinct = None if self._pooled_rows else self._values.size
        if self._pooled_rows:
            share = self._pooled_rows / self._rows
            finding.notes.append(f"values past the first {MAX_CATEGORIES:,} are pooled ({share:.0%} of rows)")
        if self._rows >= 100 and self._values.size > 0.8 * (self._rows - self._pooled_rows):
            finding.notes.append("few values repeat: an id, or a column for --text?")


def fill_from_words(finding: Finding, column: str, selector: SelectKBest) -> None:
    """The test of a text's or a list's best word, allowing for how many words were tried (Bonferroni)."""
    statistics, p_values = selector.leaderboard, selector.p_values
    words = [word for word in statistics if word.startswith((f"{column}:", f"{column}="))]
    finding.test = (
        f"{_TEST_NAMES[type(selector.similarity)]}, best {'word' if finding.kind == 'text' else 'item'}"
    )
    if not words:
        return
    finding.best = [word[len(column) + 1 :] for word in words[:_NAMED_WORDS]]
    statistic = finding.statistic = statistics[words[0]]
    finding.p_value = min(p_values[words[0]] * len(words), 1.0)
    weights = selector._totals[:, 0]
    total, freedom = float(weights.sum()), max(int(np.count_nonzero(weights)) - 1, 1)
    if isinstance(selector.similarity, stats.RegressionF):
        finding.degrees_of_freedom = 1, total - 2
        finding.effect_size = math.sqrt(1 / (1 + (total - 2) / statistic)) if statistic else 0.0
    else:
        finding.degrees_of_freedom, finding.effect_size = freedom, math.sqrt(statistic / total)
    # About the largest of that many chi-squared values, by Laurent and Massart's (2000) tail bound.
    luck = math.log(len(words))
    _adjust(finding, freedom + 2 * math.sqrt(freedom * luck) + 2 * luck)


def _fill(finding: Finding, test: Statistic) -> None:
    outcome = test.outcome()
    finding.test = _TEST_NAMES[type(test)]
    if np.isnan(outcome.statistic):
        return
    finding.statistic, finding.p_value = float(outcome.statistic), float(outcome.p_value)
    finding.effect_size, finding.trusted = float(outcome.effect_size), bool(outcome.trusted)
    finding.degrees_of_freedom = test.degrees_of_freedom
    _adjust(finding, float(outcome.freedom) if outcome.residual_freedom is None else 1.0)
    if not finding.trusted:
        finding.notes.append("expected counts are too small to trust the p-value")


def _adjust(finding: Finding, by_chance: float) -> None:
    """A column of ids fits any label perfectly, but no better than chance would have it."""
    beyond = 1 - by_chance / finding.statistic if finding.statistic > by_chance else 0.0
    finding.adjusted_effect_size = finding.effect_size * math.sqrt(beyond)
