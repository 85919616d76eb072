"""The gap statistic: how many clusters are there?"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamml.base.protocol import Data, Events
from streamml.cluster.buffers import Reservoir
from streamml.cluster.centres import no_centres
from streamml.cluster.clusterer import Clusterer
from streamml.cluster.intake import Intake
from streamml.cluster.points import Points
from streamml.cluster.search import fit_centres
from streamml.cluster.space import no_space
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.random import read_seed
from streamml.core.sizes import whole
from streamml.features.batches import frame_library
from streamml.features.settings import Features

MAX_CLUSTERS = 256
_LOOK_AHEAD = 12  # without `max_clusters`, the search ends this far past the choice, or half as far again
_CLEARLY = 3.0  # standard errors


@dataclass(frozen=True)
class GapStatistic:
    """The choice `k`, and for each number of clusters tried, the gap and its standard error."""

    k: int
    gaps: dict[int, float]
    errors: dict[int, float]


def gap_statistic(
    X: Any,
    max_clusters: int | None = None,
    n_references: int = 10,
    sample_size: int = 2048,
    seed: int | None = 0,
    features: Features | None = None,
) -> GapStatistic:
    """Choose the number of clusters in the numeric columns (Tibshirani, Walther and Hastie 2001).

    `Gap(k) = E[log W_k] - log W_k`, where `W_k` is k-means' inertia on a reservoir sample, and the mean is
    over uniform data in the box of its principal components. The choice is the smallest `k` with
    `Gap(k) >= Gap(k + 1) - s(k + 1)`. That rule alone stops at the first plateau of the curve, so `k` must
    also be within three standard errors of every later gap.

    `X` is a frame, an array, a list of dicts, an iterable of frames such as `streamml.read` gives, or a
    clusterer, whose own sample and features are then used.
    Without `max_clusters`, the search goes on for as long as the choice keeps moving, up to 256.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 2)) + 10 * np.array([[0, 0], [1, 0], [0, 1]] * 100)
    >>> gap_statistic(X, max_clusters=6).k
    3
    """
    most = MAX_CLUSTERS if max_clusters is None else whole("max_clusters", max_clusters, 1, MAX_CLUSTERS)
    n_references = whole("n_references", n_references, 2, 1000)
    seed = read_seed(seed)
    sample_size, rng = whole("sample_size", sample_size, 2, 1 << 16), np.random.default_rng(seed)
    if isinstance(X, Clusterer):
        features, kept = X.features, X._all_sampled()
        sample = Points(kept.numbers, kept.w).take(rng.permutation(len(kept))[:sample_size])
    else:
        sample = _Sampler(features, sample_size, seed).read(X)
    require(len(sample), "there are no rows to choose a number of clusters from")
    require(sample.width, "choosing the number of clusters needs a numeric column; give the number instead")
    points = no_space(features is None or features.scale).refitted(sample, 0).place(sample)
    observed = _log_inertias(points, rng)
    references = [_log_inertias(reference, rng) for reference in _uniform_like(points, n_references, rng)]
    gaps: list[float] = []
    errors: list[float] = []
    choice = 1
    # With only a few rows to a cluster, the inertia falls to 0 whatever the data.
    for k in range(1, min(most, max(len(points) // 3, 1)) + 1):
        own, expected = next(observed), np.array([next(reference) for reference in references])
        is_exact = own == -math.inf or not np.isfinite(expected).all()  # only k distinct rows
        gaps.append(math.inf if is_exact else float(expected.mean() - own))
        errors.append(0.0 if is_exact else float(expected.std() * math.sqrt(1.0 + 1.0 / n_references)))
        choice = _choose(np.array(gaps), np.array(errors))
        if is_exact or (max_clusters is None and k >= max(choice + _LOOK_AHEAD, 1.5 * choice, 20)):
            break
    return GapStatistic(choice, dict(enumerate(gaps, 1)), dict(enumerate(errors, 1)))


def _choose(gaps: Array, errors: Array) -> int:
    for at in range(len(gaps) - 1):
        later = slice(at + 1, None)
        if gaps[at] >= gaps[at + 1] - errors[at + 1] and gaps[at] >= max((gaps - _CLEARLY * errors)[later]):
            return at + 1
    return len(gaps)


def _log_inertias(points: Points, rng: np.random.Generator) -> Iterator[float]:
    """For k = 1, 2 and so on. Each fit starts from the one before."""
    centres, rounding = no_centres(), 1e-20 * np.nansum(points.numbers**2)
    for k in range(1, MAX_CLUSTERS + 1):
        centres = fit_centres(points, k, 0, rng, centres)
        inertia = centres.learn(points, 0.0)[1]
        yield math.log(inertia) if inertia > rounding else -math.inf


def _uniform_like(points: Points, count: int, rng: np.random.Generator) -> Iterator[Points]:
    """Uniform in the box of the principal components, with the same values absent."""
    absent = np.isnan(points.numbers)
    known = np.where(absent, 0.0, points.numbers)
    known -= known.mean(axis=0)
    axes = np.linalg.svd(known, full_matrices=False)[2]
    rotated = known @ axes.T
    for _ in range(count):
        drawn = rng.uniform(rotated.min(axis=0), rotated.max(axis=0), rotated.shape) @ axes
        yield Points(np.where(absent, np.nan, drawn), points.w)


class _Sampler(Intake):
    """Reads rows as a clusterer does, and only keeps a sample of them."""

    _takes_tokens = False

    def __init__(self, features: Features | None, sample_size: int, seed: int) -> None:
        super().__init__(features)
        self._sample, self._seed = Reservoir(sample_size), seed

    def read(self, X: Any) -> Points:
        is_rows = isinstance(X, list) and not (X and len(getattr(X[0], "shape", ())) == 2)
        for frame in X if isinstance(X, Iterable) and not (is_rows or frame_library(X)) else [X]:
            self.learn_many([frame] if isinstance(frame, Mapping) else frame)
        return self._sample.points

    def run(self, data: Data, events: Events) -> Array:
        self._columns.learn(data, events.rows)
        self._step(self._points(data))
        return np.zeros((len(events.rows), 1))

    def _step(self, points: Points) -> None:
        self._sample.offer(points, self._seed)
