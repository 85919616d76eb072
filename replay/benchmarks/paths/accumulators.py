"""Each metric and statistic, one value at a time and by columns."""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from river import metrics as r_metrics
from river import stats as r_stats
from scipy import stats as s_stats
from sklearn import feature_selection as s_selection
from sklearn import metrics as s_metrics

from replay.benchmarks.paths.shapes import BATCH_SIZES, INTERFACES
from replay.benchmarks.paths.timing import compare, note_growth, seconds_a_call
from streamml import cluster, metrics, stats


def jobs() -> Iterator[tuple[str, Callable[[], None]]]:
    rng = np.random.default_rng(6)
    x, y = rng.random((2, BATCH_SIZES[-1]))
    flags, (classes, guesses) = x > y, rng.integers(100, size=(2, len(x)))
    for make, columns, by_row, batched in (
        (metrics.ROCAUC, (flags, x), r_metrics.ROCAUC, s_metrics.roc_auc_score),
        (metrics.PRAUC, (flags, x), r_metrics.ROCAUC, s_metrics.average_precision_score),
        (metrics.LogLoss, (flags, x), r_metrics.LogLoss, s_metrics.log_loss),
        (metrics.Accuracy, (classes, guesses), r_metrics.Accuracy, s_metrics.accuracy_score),
        (metrics.ConfusionMatrix, (classes, guesses), r_metrics.ConfusionMatrix, s_metrics.confusion_matrix),
        (metrics.RMSE, (x, y), r_metrics.RMSE, s_metrics.root_mean_squared_error),
        (metrics.MAE, (x, y), r_metrics.MAE, s_metrics.mean_absolute_error),
        (stats.Var, (x,), r_stats.Var, s_stats.tvar),
        (stats.ChiSquared, (classes, guesses), r_stats.ChiSquared, s_metrics.cluster.contingency_matrix),
        (stats.ANOVA, (x, classes), None, lambda x, y: s_selection.f_classif(x[:, None], y)),
        (
            stats.RegressionF,
            (x, y),
            r_stats.PearsonCorr,
            lambda x, y: s_selection.f_regression(x[:, None], y),
        ),
    ):
        name = f"{make.__module__.split('.')[1]}.{make.__name__}"
        yield name, partial(time_accumulator, name, make, columns, by_row, batched)
    yield "cluster.AdjustedRand", partial(time_adjusted_rand, classes, guesses)


def time_adjusted_rand(classes: np.ndarray, clusters: np.ndarray) -> None:
    """It takes only the engine's arrays."""
    for n_rows in BATCH_SIZES[1:]:
        y, found, ours = classes[:n_rows], clusters[:n_rows], cluster.AdjustedRand()
        seconds = seconds_a_call(ours.update_many, [(y * 1.0, found[:, None], np.ones(n_rows))])
        theirs = seconds_a_call(s_metrics.cluster.contingency_matrix, [(y, found)])
        compare("cluster.AdjustedRand", f"NumPy {n_rows:,}", seconds, {"scikit-learn": theirs})


def time_accumulator(
    name: str, make: Any, columns: tuple[np.ndarray, ...], by_row: Any, batched: Any
) -> None:
    def pieces(n_rows: int, form: Any = np.asarray) -> list[tuple[Any, ...]]:
        starts = range(0, len(columns[0]) - n_rows + 1, n_rows)[:20]
        return [tuple(form(column[start : start + n_rows]) for column in columns) for start in starts]

    ours, rows = make(), list(zip(*(column[:5000].tolist() for column in columns), strict=True))
    ours.update_many(*columns)
    update = by_row and by_row().update
    if update and hasattr(ours, "update"):
        compare(name, "by value", seconds_a_call(ours.update, rows), {"River": seconds_a_call(update, rows)})

    def loop(*given: Any) -> None:
        for row in zip(*map(to_list, given)):  # noqa: B905
            update(*row)

    for n_rows in BATCH_SIZES:
        a_batch = math.inf
        with contextlib.suppress(ValueError):  # one row is too few
            a_batch = seconds_a_call(batched, pieces(n_rows))
        for interface, form in INTERFACES.items():
            given = pieces(n_rows, form.column)
            kind = type(given[0][0])
            to_list = getattr(kind, "tolist", getattr(kind, "to_list", iter))
            peers = {
                "River": seconds_a_call(loop, given) if update else math.inf,
                "scikit-learn or SciPy": a_batch + seconds_a_call(lambda *c: [*map(np.asarray, c)], given),
            }
            way = f"{interface.replace('dicts', 'lists')} {n_rows:,}"
            if min(peers.values()) < math.inf:
                compare(name, way, seconds_a_call(ours.update_many, given), peers)
    note_growth(
        f"{name}, 10x the rows", *(seconds_a_call(ours.update_many, pieces(n)) for n in (6400, 64_000))
    )
