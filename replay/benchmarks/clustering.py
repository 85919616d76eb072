"""Clustering beside scikit-learn and River: python -m replay.benchmarks.clustering [PART...]"""

import sys
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from river import cluster as river_cluster
from sklearn import cluster as sk_cluster
from sklearn import metrics, mixture
from sklearn.feature_extraction.text import HashingVectorizer

from replay.benchmarks.harness import DATA, best_seconds, show, show_ratio
from streamml import Features
from streamml.cluster import GaussianMixture, MiniBatchKMeans, gap_statistic

SHAPES = {(8, 4): 1_000_000, (64, 32): 500_000, (256, 128): 400_000}  # (k, d): rows
SETS = {"s-set1": 15, "R15": 15, "D31": 31, "cluto-t4-8k": 6}
BATCH = 1024


def blobs(k, d, n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, d))
    X += rng.uniform(-10, 10, (k, d))[rng.integers(k, size=n_rows)]
    return X


def pieces(X, size=BATCH):
    return [X[first : first + size] for first in range(0, len(X), size)]


def ours(batches, k, seed=0, features=None):
    model = MiniBatchKMeans(k, BATCH, seed, features=features)
    for batch in batches:
        model.learn_many(batch)
    model.flush()
    assert model.centers
    return model


def theirs(batches, k, seed=0):
    model = sk_cluster.MiniBatchKMeans(k, batch_size=BATCH, random_state=seed, compute_labels=False)
    for batch in batches:
        model.partial_fit(batch)
    return model


def seconds_a_row(learn, rows):
    def run():
        for x in rows:
            learn(x)

    return best_seconds(run, 2) / len(rows)


def as_dicts(X):
    names = [f"x{column}" for column in range(X.shape[1])]
    return [dict(zip(names, row, strict=True)) for row in X.tolist()]


def speed():
    """From a new model, seeding included. Both sides are called once for each mini-batch."""
    for (k, d), n_rows in SHAPES.items():
        X = blobs(k, d, n_rows)
        batches, job = pieces(X), f"k-means ({k}, {d}), a row"
        own, peer = (best_seconds(partial(fit, batches, k), 2) / n_rows for fit in (ours, theirs))
        show_ratio(job, own, "scikit-learn", peer, 2)
        singles = pieces(X.astype(np.float32))
        own32, peer32 = (best_seconds(partial(fit, singles, k), 2) / n_rows for fit in (ours, theirs))
        show_ratio(f"{job} of float32", own32, "scikit-learn", peer32)
        river = seconds_a_row(river_cluster.KMeans(k, seed=0).learn_one, as_dicts(X[: 100_000 // (k * 2)]))
        show_ratio(job, own, "River", river, 30)


def frames():
    """A whole table, against scikit-learn on its rows as an array."""
    for k, d in SHAPES:
        X = blobs(k, d, 200_000)
        frame, peer = pd.DataFrame(X).add_prefix("x"), best_seconds(partial(theirs, pieces(X), k), 2)
        for name, table in (("pandas", frame), ("Arrow", pa.Table.from_pandas(frame))):
            own = best_seconds(partial(ours, [table], k), 2)
            show_ratio(f"k-means ({k}, {d}), 200,000 rows of {name}", own, "scikit-learn", peer)


def rows():
    for k, d in SHAPES:
        stream = as_dicts(blobs(k, d, 16_384))
        model, peer = MiniBatchKMeans(k), river_cluster.KMeans(k, seed=0)
        for method, target in (("learn_one", 2), ("predict_one", None)):
            own = seconds_a_row(getattr(model, method), stream)
            river = seconds_a_row(getattr(peer, method), stream[: 50_000 // k])
            show_ratio(f"{method} ({k}, {d})", own, "River", river, target)


def inertia():
    """One pass each, in the columns' own units; the mean of 10 seeds."""
    jobs = {f"blobs ({k}, {d})": (blobs(k, d, 20_000), k) for k, d in SHAPES}
    jobs |= {name: (public(name), k) for name, k in SETS.items() if DATA.is_dir()}
    for name, (X, k) in jobs.items():
        fits = {
            "default": lambda seed, X=X, k=k: centres_of(ours([X], k, seed)),
            "scale=False": lambda seed, X=X, k=k: centres_of(ours([X], k, seed, Features(scale=False))),
            "scikit-learn": lambda seed, X=X, k=k: theirs(pieces(X), k, seed).cluster_centers_,
        }
        means = {key: np.mean([inertia_of(X, fit(seed)) for seed in range(10)]) for key, fit in fits.items()}
        peer = means.pop("scikit-learn")
        cells = [
            f"{key}: {mean / peer:.3f}{'' if mean <= peer else ', missed'}" for key, mean in means.items()
        ]
        show(f"inertia over scikit-learn's, {name}", *cells)


def auto():
    for name, k in SETS.items() if DATA.is_dir() else ():
        show(f"gap statistic, {name}", f"k = {gap_statistic(public(name)).k}", f"true: {k}")


def others():
    X = blobs(8, 8, 200_000)
    peer = mixture.GaussianMixture(8, init_params="k-means++", random_state=0)
    own = best_seconds(lambda: GaussianMixture(8).learn_many(X), 2)
    show_ratio(
        "Gaussian mixture (8, 8), 200,000 rows", own, "scikit-learn", best_seconds(lambda: peer.fit(X), 1)
    )
    if DATA.is_dir():
        news = pd.read_parquet(DATA / "text" / "20news.parquet").sample(frac=1, random_state=0)
        words, fitted = HashingVectorizer(n_features=1 << 15, stop_words="english"), {}
        batches = pieces(news[["text"]])
        own = best_seconds(lambda: fitted.update(own=ours(batches, 20, features=Features(text="text"))), 2)
        peer = best_seconds(
            lambda: fitted.update(peer=theirs((words.transform(b.text) for b in batches), 20)), 1
        )
        show_ratio("k-means on 20 Newsgroups", own, "scikit-learn", peer)
        test = news[:4000]
        found = fitted["own"].predict_many(test[["text"]]), fitted["peer"].predict(words.transform(test.text))
        show("its V-measure", *(f"{metrics.v_measure_score(test.group, one):.3f}" for one in found))


def public(name):
    return pd.read_csv(DATA / "clusters" / f"{name}.csv")[["x", "y"]].to_numpy()


def centres_of(model):
    return np.array([list(centre.values()) for centre in model.centers.values()])


def inertia_of(X, centres):
    return ((X - centres[metrics.pairwise_distances_argmin(X, centres)]) ** 2).sum()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, frames, rows, inertia, auto, others)}
    for name in sys.argv[1:] or parts:
        parts[name]()
