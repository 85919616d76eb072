"""A Gaussian mixture, learned by online EM."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamml.base.frames import frame_like, series_like
from streamml.cluster.centres import Centres, no_centres
from streamml.cluster.clusterer import Clusterer
from streamml.cluster.gaussians import Gaussians
from streamml.cluster.points import Points
from streamml.cluster.search import fit_centres, in_order_of_appearance
from streamml.cluster.space import UNIT
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.sizes import whole
from streamml.features.settings import Features

MAX_COMPONENTS = 256
MAX_COLUMNS = {"full": 256, "diag": 4096}
_MAX_ITERATIONS, _TOLERANCE = 60, 2e-4  # of the mean log-likelihood


class GaussianMixture(Clusterer[Gaussians]):
    """A mixture of Gaussians over the numeric columns, by online EM (Cappé and Moulines 2009).

    A mini-batch's expected statistics `s` move the running ones by `S += (s - S) * batch / rows`. Absent
    values are integrated out. The start, from k-means and EM on the first rows, the reviews on a sample and
    the remaining settings are as in `MiniBatchKMeans`. Categories are left out.

    Parameters
    ----------
    n_clusters
        The number of components.
    covariance
        "full", or "diag" for columns that are independent within a component.

    Examples
    --------
    >>> model = GaussianMixture(n_clusters=2)
    >>> for row in range(400):
    ...     model.learn_one({"x": 10 * (row % 2) + row % 5})
    >>> {cluster: round(share, 2) for cluster, share in model.predict_proba_one({"x": 7}).items()}
    {0: 0.5, 1: 0.5}
    >>> round(model.log_likelihood_one({"x": 2}), 2)
    -1.96
    """

    _takes_tokens = False

    def __init__(
        self,
        n_clusters: int = 8,
        covariance: str = "full",
        batch_size: int = 1024,
        seed: int | None = 0,
        forgetting: float = 0.0,
        sample_size: int | None = None,
        features: Features | None = None,
    ) -> None:
        k = self.n_clusters = whole("n_clusters", n_clusters, 1, MAX_COMPONENTS)
        require(
            covariance in ("full", "diag"), f'covariance must be "full" or "diag", not {covariance!r:.40}'
        )
        self.covariance, full = covariance, covariance == "full"
        empty = Gaussians(np.zeros((0, 0)), np.zeros((0, 0, 0 if full else 1)), np.zeros(0), full)
        super().__init__(
            empty, k, batch_size, seed, forgetting, sample_size, features, MAX_COLUMNS[covariance]
        )
        require(not self.features.text, "a Gaussian mixture takes no text; use k-means")

    @property
    def weights(self) -> dict[int, float]:
        """Each component's share of the rows."""
        sizes = self.sizes
        total = sum(sizes.values())
        return {cluster: size / total for cluster, size in sizes.items()}

    @property
    def covariances(self) -> dict[int, dict[str, dict[str, float]]]:
        """`covariances[cluster][column][other column]`, in the columns' own units."""
        with self._lock:
            model = self._answering()
            units = model._space.columns[UNIT]
            matrices = (model._clusters.covariances * np.outer(units, units)).tolist()
            return dict(enumerate(self._named(list(map(self._named, matrices)))))

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[int, float]:
        """The probability that each component made the row; equal until a row has been learned."""
        with self._lock:
            return dict(enumerate(self._shares(self._point(x))[0].tolist()))

    def predict_proba_many(self, X: Any) -> Any:
        return frame_like(X, range(self.n_clusters), self._for_each_block(X, self._shares, self.n_clusters))

    def log_likelihood_one(self, x: Mapping[Any, Any]) -> float:
        """The log density of the row's numbers, in their own units; NaN until a row has been learned."""
        with self._lock:
            return float(self._log_likelihoods(self._point(x))[0])

    def log_likelihood_many(self, X: Any) -> Any:
        return series_like(X, self._for_each_block(X, self._log_likelihoods))

    def _shares(self, points: Points) -> Array:
        model = self._answering()
        if not len(model._clusters):
            return np.full((len(points), self.n_clusters), 1.0 / self.n_clusters)
        shares = np.zeros((len(points), self.n_clusters))
        shares[:, : len(model._clusters)] = model._clusters.expect(model._space.place(points))[0].T
        return shares

    def _log_likelihoods(self, points: Points) -> Array:
        model = self._answering()
        if not len(model._clusters):
            return np.full(len(points), np.nan)
        placed = model._space.place(points, fenced=False)  # a wild value is as unlikely as it looks
        log_units = np.where(np.isnan(placed.numbers), 0.0, np.log(model._space.columns[UNIT]))
        likelihoods: Array = model._clusters.expect(placed)[1] - log_units.sum(axis=1)
        return likelihoods

    def _fit(self, points: Points, start: Gaussians, rng: np.random.Generator) -> Gaussians:
        means = Centres(start.numbers, np.zeros((0, len(start))), start.sizes, np.zeros(start.numbers.shape))
        centres = fit_centres(points, self.n_clusters, 0, rng, means if len(start) else no_centres())
        if not len(start):
            centres = in_order_of_appearance(points, centres)
        weight, width = float(points.w.sum()), points.width
        variance = centres.learn(points, 0.0)[1] / weight / max(width, 1)
        round_ = np.eye(width) if start.full else np.ones((width, 1))
        fresh = Gaussians(
            centres.numbers, np.stack([variance * round_] * len(centres)), centres.sizes, start.full
        )
        # k-means would undo components that are long, or lie within one another: try going on with them too.
        starts = [fresh, start] if len(start) == len(fresh) else [fresh]
        return min((_converge(points, one) for one in starts), key=lambda result: result[1])[0]

    def _loss_unit(self, loss: float) -> float:
        return max(self._space.width, 1) / 2.0  # what a row's distance from its mean adds to its loss

    def _must_rebuild(self, sample: Points) -> bool:
        n_rows = self._clusters.expect(sample)[0].sum(axis=1)
        return len(n_rows) < self.n_clusters or bool(n_rows.min() < 0.5)

    def _restored(self) -> None:
        require(self._clusters.full is (self.covariance == "full"), "the components have the wrong form")
        super()._restored()


def _converge(points: Points, gaussians: Gaussians) -> tuple[Gaussians, float]:
    before, tolerance = math.inf, _TOLERANCE * float(points.w.sum())
    for _ in range(_MAX_ITERATIONS):
        gaussians, loss = gaussians.learn(points, 0.0)
        if loss > before - tolerance:
            break
        before = loss
    return gaussians, loss
