import copy
import functools
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats as scipy_stats
from sklearn import feature_selection

import streamml
from streamml import InputError, stats

Counts = functools.partial(stats.ChiSquared, "counts")


def contingency(x, y):
    return scipy_stats.chi2_contingency(pd.crosstab(x, y), correction=False)[:2]


def anova(x, y):
    return scipy_stats.f_oneway(*(x[y == group] for group in np.unique(y)))


REFERENCES = {
    stats.ChiSquared: contingency,
    Counts: lambda x, y: np.ravel(feature_selection.chi2(x[:, None], y)),
    stats.ANOVA: anova,
    stats.RegressionF: lambda x, y: np.ravel(feature_selection.f_regression(x[:, None], y)),
}


def stream(n, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n, p=[0.7, 0.2, 0.1])
    return rng.poisson(2 + 0.1 * y).astype(float), y, rng.integers(0, 3, n)


def result(test):
    return test.get(), test.p_value


@pytest.mark.parametrize("window", [None, 600])
@pytest.mark.parametrize("make", REFERENCES)
def test_equal_to_the_references_whole_or_merged(make, window):
    x, y, w = stream(3000)
    rows = np.flatnonzero(w)[-(window or 0) :]
    rows = np.repeat(rows, w[rows])
    expected = pytest.approx(tuple(REFERENCES[make](x[rows], y[rows])), rel=1e-9)
    whole, base = make(window=window), make(window=window)
    whole.update_many(x, y, w)
    assert result(whole) == expected
    base.update_many(x[:3], y[:3], w[:3])
    workers = [copy.deepcopy(base) for _ in range(4)]
    for worker, part in zip(workers, np.split(np.arange(3, 3000), [0, 2700, 2900]), strict=True):
        worker.update_many(x[part], y[part], w[part])
    assert result(streamml.merge(workers, base)) == expected


@pytest.mark.parametrize("window", [None, 333])
@pytest.mark.parametrize("make", [*REFERENCES, functools.partial(stats.ChiSquared, max_categories=3)])
def test_rows_batches_and_saves_give_the_same_bytes(make, window, tmp_path):
    x, y, w = stream(6000)
    x, y, w = x.astype(int).tolist(), y.tolist(), (w / 3).tolist()
    x[::13], y[::19] = [None] * len(x[::13]), [None] * len(y[::19])
    whole, mixed = make(window=window), make(window=window)
    whole.update_many(x, y, w)
    cuts = [0, 3, 3, 40, 2000, 5003, 6000]
    for step, rows in enumerate(map(slice, cuts, cuts[1:])):
        if step % 2:
            mixed.update_many(x[rows], y[rows], w[rows])
        else:
            for row in zip(x[rows], y[rows], w[rows], strict=True):
                mixed.update(*row)
        mixed.save(tmp_path / "test.sml")
        mixed = streamml.load(tmp_path / "test.sml")
    assert pickle.dumps(mixed) == pickle.dumps(whole)


def test_values_near_a_billion():
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 3, 20_000)
    x = 1e9 + rng.normal(0.02 * groups)
    y = 1e9 + rng.normal(0.02 * (x - 1e9))
    halves = [(stats.Var(), stats.ANOVA(), stats.RegressionF()) for _ in range(2)]
    for (spread, by_group, line), rows in zip(halves, np.split(np.arange(len(x)), 2), strict=True):
        spread.update_many(x[rows])
        by_group.update_many(x[rows], groups[rows])
        line.update_many(x[rows], y[rows])
    spread, by_group, line = map(streamml.merge, zip(*halves, strict=True))
    x, y = x - 1e9, y - 1e9  # exact
    assert spread.get() == pytest.approx(x.var(ddof=1), rel=1e-11)
    assert result(by_group) == pytest.approx(tuple(anova(x, groups)), rel=1e-10)
    assert result(line) == pytest.approx(tuple(REFERENCES[stats.RegressionF](x, y)), rel=1e-10)
    assert line.correlation == pytest.approx(np.corrcoef(x, y)[0, 1])


def test_variance():
    x = np.random.default_rng(0).normal(3, 2, 500)
    one, many, recent = stats.Var(expected=4), stats.Var(expected=4), stats.Var(ddof=0, window=50)
    for value in x:
        one.update(value)
        recent.update(value)
    many.update_many(x)
    assert pickle.dumps(one) == pickle.dumps(many)
    assert (one.get(), one.mean, recent.get()) == pytest.approx((x.var(ddof=1), x.mean(), x[-50:].var()))
    tail = scipy_stats.chi2(499).cdf(499 * x.var(ddof=1) / 4)
    assert one.p_value == pytest.approx(2 * min(tail, 1 - tail))
    assert math.isnan(stats.Var().get()) and math.isnan(stats.Var().p_value)


def test_effect_sizes_and_degrees_of_freedom():
    x, y, _ = stream(900)
    table, groups = stats.ChiSquared(), stats.ANOVA()
    table.update_many(x, y)
    groups.update_many(x, y)
    assert table.effect_size == pytest.approx(scipy_stats.contingency.association(pd.crosstab(x, y)))
    assert table.degrees_of_freedom == (len(set(x)) - 1) * 2
    assert table.table[2][0] == ((x == 2) & (y == 0)).sum()
    means = pd.Series(x).groupby(y).mean()
    assert groups.means == pytest.approx(means.to_dict())
    assert groups.effect_size == pytest.approx(means[y].std() / x.std(ddof=1))
    assert groups.degrees_of_freedom == (2, 897)


def test_small_expected_counts_are_not_trusted():
    test = stats.ChiSquared()
    test.update_many(list("aabb"), [0, 1, 0, 1], [30, 1, 30, 2])
    assert not test.trusted
    test.update_many(list("ab"), [1, 1], 10)
    assert test.trusted


@pytest.mark.parametrize("make", REFERENCES)
def test_no_rows_and_one_class_are_undefined(make):
    test = make()
    test.update_many([], [])
    assert np.isnan([*result(test), test.effect_size]).all()
    test.update_many([1, 2, 3], [1, 1, 1])
    assert np.isnan([*result(test), test.effect_size]).all()


@pytest.mark.parametrize("make", [stats.ChiSquared, stats.ANOVA, stats.RegressionF])
def test_a_constant_is_undefined(make):
    test = make()
    test.update_many([0.1] * 50, [0, 1] * 25)
    assert np.isnan(result(test)).all()


@pytest.mark.parametrize("make", [stats.ANOVA, stats.RegressionF])
def test_a_perfect_fit(make):
    test = make()
    test.update_many([0, 2] * 25, [0, 1] * 25)
    assert test.p_value < 1e-100 and test.effect_size == pytest.approx(1)


@pytest.mark.parametrize(
    ("make", "x"), [(Counts, -1), (Counts, math.inf), (stats.ANOVA, "tall"), (stats.RegressionF, math.inf)]
)
def test_bad_input_changes_nothing(make, x):
    test = make()
    before = pickle.dumps(test)
    with pytest.raises(InputError, match="the value"):
        test.update(x, 1)
    with pytest.raises(InputError, match="row 1: the value"):
        test.update_many([type(x)(1), x], [0, 1])
    test.update(1, 1, w=0)
    assert pickle.dumps(test) == before


@pytest.mark.parametrize(
    "column",
    [list, np.array, pd.Series, pd.Categorical, pl.Series, lambda x: pl.Series(x, dtype=pl.Categorical)],
)
def test_categories_past_the_limit_are_pooled(column):
    rng = np.random.default_rng(0)
    x, y = [f"c{value}" for value in rng.integers(0, 50, 2000)], rng.integers(0, 2, 2000)
    first = list(dict.fromkeys(x))[:10]
    pooled = np.array([value if value in first else "other" for value in x])
    table, groups = stats.ChiSquared(max_categories=10), stats.ANOVA(max_categories=10)
    for rows in (slice(500), slice(500, None)):
        table.update_many(column(x[rows]), pa.array(y[rows]))
        groups.update_many(y[rows], column(x[rows]))
    assert result(table) == pytest.approx(contingency(pooled, y))
    assert result(groups) == pytest.approx(tuple(anova(y, pooled)))
    assert streamml.merge([groups, groups]).means == pytest.approx(groups.means)
    assert set(table.table) == {*first, None}
