"""Counters, naive Bayes and feature selection beside River and scikit-learn.

Run `python -m replay.benchmarks.statistics [batches] [rows] [models] [text]`.
"""

import sys
from collections import Counter, deque
from collections.abc import Callable
from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import river.feature_extraction
import river.feature_selection
import river.metrics
import river.naive_bayes
import river.stats
import sklearn.feature_extraction.text
import sklearn.feature_selection
import sklearn.metrics
import sklearn.naive_bayes

from replay.benchmarks.harness import DATA, best_seconds, show, show_ratio
from streamml import Features, feature_selection, metrics, naive_bayes, stats
from streamml.metrics.scoreboard import Scoreboard

N_ROWS, N_LOOPED = 1_000_000, 20_000
rng = np.random.default_rng(0)
score = rng.beta(2, 5, N_ROWS)
clicked = rng.random(N_ROWS) < score
category, count = rng.integers(50, size=N_ROWS), rng.poisson(2, N_ROWS).astype(float)
amount = score + rng.normal(size=N_ROWS)


def contingency(x: Any, y: Any) -> Any:
    from scipy.stats import chi2_contingency

    return chi2_contingency(sklearn.metrics.cluster.contingency_matrix(x, y), correction=False)


def on_column(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, y: function(x[:, None], y)


# The job, ours, River's, scikit-learn's, and the columns.
COUNTERS = [
    ("chi-squared, contingency", stats.ChiSquared, river.stats.ChiSquared, contingency, (category, clicked)),
    (
        "chi-squared, counts",
        lambda: stats.ChiSquared("counts"),
        None,
        on_column(sklearn.feature_selection.chi2),
        (count, clicked),
    ),
    ("ANOVA F", stats.ANOVA, None, on_column(sklearn.feature_selection.f_classif), (amount, clicked)),
    (
        "regression F",
        stats.RegressionF,
        river.stats.PearsonCorr,
        on_column(sklearn.feature_selection.f_regression),
        (amount, score),
    ),
    ("variance", stats.Var, river.stats.Var, None, (amount,)),
    ("ROC AUC", metrics.ROCAUC, river.metrics.ROCAUC, sklearn.metrics.roc_auc_score, (clicked, score)),
    ("log loss", metrics.LogLoss, river.metrics.LogLoss, sklearn.metrics.log_loss, (clicked, score)),
    (
        "accuracy",
        metrics.Accuracy,
        river.metrics.Accuracy,
        sklearn.metrics.accuracy_score,
        (clicked, score > 0.5),
    ),
    ("RMSE", metrics.RMSE, river.metrics.RMSE, sklearn.metrics.root_mean_squared_error, (amount, score)),
]
SELECTIONS = [
    (stats.ANOVA(), sklearn.feature_selection.f_classif),
    (stats.ChiSquared("counts"), sklearn.feature_selection.chi2),
    (stats.RegressionF(), sklearn.feature_selection.f_regression),
]
WITH_TARGETS = {"chi-squared, contingency", "chi-squared, counts", "ANOVA F", "regression F", "ROC AUC"}


def looped(make: Callable[[], Any], method: str, rows: list[tuple[Any, ...]]) -> float:
    """Seconds a row, with the result read at the end so that nothing stays queued."""

    def work() -> None:
        made = make()
        deque(starmap(getattr(made, method), rows), 0)
        made.get() if method == "update" else made.predict_proba_one(rows[0][0])

    return best_seconds(work) / len(rows)


def as_rows(columns: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    return list(zip(*(column[:N_LOOPED].tolist() for column in columns), strict=True))


def batches() -> None:
    for job, ours, rivers, function, columns in COUNTERS:

        def work(ours: Any = ours, columns: Any = columns) -> None:
            counter = ours()
            counter.update_many(*columns)
            counter.get()

        seconds, job, held = best_seconds(work, 5), f"{job}, 1M rows", job in WITH_TARGETS
        if rivers:
            show_ratio(
                job,
                seconds,
                "River",
                looped(rivers, "update", as_rows(columns)) * N_ROWS,
                20 if held else None,
            )
        if function:
            show_ratio(
                job,
                seconds,
                "scikit-learn",
                best_seconds(lambda f=function, c=columns: f(*c)),
                1 if held else None,
            )
    y = clicked.astype(float)
    seconds = best_seconds(lambda: Scoreboard("binary").update_many(y, score[:, None]))
    show("all of a replay's binary scores, 1M rows", f"{seconds * 1e3:.0f} ms", "", "", "")


def rows() -> None:
    for job, ours, rivers, _, columns in COUNTERS:
        if rivers:
            given = as_rows(columns)
            show_ratio(
                f"{job}, `update`", looped(ours, "update", given), "River", looped(rivers, "update", given), 1
            )


def ask_then_learn(
    make: Callable[[], Any], stream: list[tuple[Any, Any]], ask: str = "predict_proba_one"
) -> float:
    def work() -> None:
        model = make()
        for x, y in stream:
            getattr(model, ask)(x)
            model.learn_one(x, y)

    return best_seconds(work, 2) / len(stream)


def models() -> None:
    for width in (10, 100):
        X, y = rng.poisson(2, (2_000_000 // width, width)).astype(float), category[: 2_000_000 // width] % 3
        names = [f"x{j}" for j in range(width)]
        stream = [(dict(zip(names, x, strict=True)), label) for x, label in as_rows((X[:5000], y[:5000]))]
        for name in ("GaussianNB", "MultinomialNB"):
            ours, rivers, theirs = (
                getattr(m, name) for m in (naive_bayes, river.naive_bayes, sklearn.naive_bayes)
            )
            job = f"{name}, {width} numbers"
            mine, peer = (looped(make, "learn_one", stream) for make in (ours, rivers))
            show_ratio(f"{job}, `learn_one`", mine, "River", peer, 2)
            mine, peer = (ask_then_learn(make, stream[:500]) for make in (ours, rivers))
            show_ratio(f"{job}, predict and learn", mine, "River", peer, 2)
            mine = best_seconds(lambda m=ours, X=X, y=y: m().learn_many(X, y))
            peer = best_seconds(lambda m=theirs, X=X, y=y: m().fit(X, y))
            show_ratio(f"{job}, `learn_many`, 2M cells", mine, "scikit-learn", peer)
        mine = ask_then_learn(
            lambda: feature_selection.SelectKBest(stats.RegressionF(), 5), stream[:1000], "transform_one"
        )
        peer = ask_then_learn(
            lambda: river.feature_selection.SelectKBest(river.stats.PearsonCorr(), 5),
            stream[:1000],
            "transform_one",
        )
        show_ratio(f"SelectKBest, {width} numbers, transform and learn", mine, "River", peer)
        for test, function in SELECTIONS:
            selector = feature_selection.SelectKBest(test)
            mine = best_seconds(lambda s=selector, X=X, y=y: s.clone().learn_many(X, y), 5)
            peer = best_seconds(lambda f=function, X=X, y=y: f(X, y), 5)
            job = f"SelectKBest, {width} numbers, `learn_many`, 2M cells"
            show_ratio(job, mine, f"scikit-learn's `{function.__name__}`", peer, 1)


def text() -> None:
    table = pyarrow.parquet.read_table(DATA / "text" / "20news.parquet")[:4000]
    texts, y = table["text"].to_pylist(), table["group"].to_pylist()
    features, X = Features(text="text"), pa.table({"text": texts})

    def words() -> Any:
        return sklearn.feature_extraction.text.CountVectorizer().fit_transform(texts)

    def ours() -> Any:
        return naive_bayes.MultinomialNB(features=features)

    def rivers() -> Any:
        return river.feature_extraction.BagOfWords(on="text") | river.naive_bayes.MultinomialNB()

    stream = [({"text": body}, label) for body, label in zip(texts[:1000], y, strict=False)]
    mine, peer = (looped(make, "learn_one", stream) for make in (ours, rivers))
    show_ratio("MultinomialNB, news posts, `learn_one`", mine, "River", peer, 2)
    bags = [(dict(Counter(x["text"].lower().split())), label) for x, label in stream[:300]]
    mine, peer = (looped(m.MultinomialNB, "learn_one", bags) for m in (naive_bayes, river.naive_bayes))
    show_ratio("MultinomialNB, the posts as dicts of word counts, `learn_one`", mine, "River", peer, 2)
    mine = best_seconds(lambda: ours().learn_many(X, y))
    peer = best_seconds(lambda: sklearn.naive_bayes.MultinomialNB().fit(words(), y), 1)
    show_ratio("MultinomialNB, 4,000 posts, `learn_many`", mine, "scikit-learn", peer)

    def select() -> Any:
        selector = feature_selection.SelectKBest(stats.ChiSquared("counts"), 100, features=features)
        selector.learn_many(X, y)
        return selector.selected

    peer = best_seconds(lambda: sklearn.feature_selection.chi2(words(), y), 1)
    show_ratio("the 100 best words of 4,000 posts", best_seconds(select), "scikit-learn", peer)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (batches, rows, models, text)}
    show("job", "streamml", "peer", "times faster", "target")
    show(*["---"] * 5)
    for name in sys.argv[1:] or parts:
        parts[name]()
