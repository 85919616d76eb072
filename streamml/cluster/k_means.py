"""Mini-batch k-means."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamml.cluster.centres import Centres, no_centres
from streamml.cluster.clusterer import Clusterer
from streamml.cluster.core import MAX_CLUSTERS
from streamml.cluster.distances import decide_one
from streamml.cluster.points import Points
from streamml.cluster.search import fit_centres, in_order_of_appearance
from streamml.core.arrays import Array
from streamml.core.sizes import whole
from streamml.features.settings import Features

_SMALL = 1024  # centres times columns, up to which calls cost a single row more than arithmetic
_NOISE = 4.0  # a centre has moved if it lies this many squared standard errors from the sample's


class CentreClusterer(Clusterer[Centres]):
    """A clusterer whose rows belong to the nearest centre."""

    def predict_one(self, x: Mapping[Any, Any]) -> int:
        with self._lock:
            model = self._answering()
            numbers = model._clusters.numbers
            is_small = numbers.size <= _SMALL and not len(model._clusters.slots)
            if is_small and numbers.shape[1] == self._waiting.plain_width and (row := self._as_plain(x)):
                return decide_one(row, model._space.columns, numbers)
            return super().predict_one(x)

    def _loss_unit(self, loss: float) -> float:
        return loss

    def _blend(self, proposal: Centres, points: Points) -> Centres:
        current, n_shared = self._clusters, min(len(proposal), len(self._clusters))
        variance = proposal.learn(points, 0.0)[1] / float(points.w.sum())
        n_rows = proposal.sizes[:n_shared] / points.w.mean()
        gaps = ((proposal.numbers[:n_shared] - current.numbers[:n_shared]) ** 2).sum(axis=1)
        gaps += ((proposal.slots[:, :n_shared] - current.slots[:, :n_shared]) ** 2).sum(axis=0)
        stays = np.flatnonzero((n_rows * gaps <= _NOISE * variance) & (n_rows > 0))
        numbers, slots = proposal.numbers.copy(), proposal.slots.copy()
        numbers[stays], slots[:, stays] = current.numbers[stays], current.slots[:, stays]
        return Centres(numbers, slots, proposal.sizes, proposal.counts)

    def _pool(self, workers: Sequence[Centres], base: Centres | None) -> None:
        anchors = self._clusters if base is None else base
        pooled = workers[0].joined(*workers[1:], *([] if base is None else [base.scaled(-1.0)]))
        groups = _nearest(pooled, anchors) if base is None else np.arange(len(pooled)) % len(base)
        members = np.equal.outer(np.arange(len(anchors)), groups).astype(np.float64)
        sizes, counts = np.maximum(members @ pooled.sizes, 0.0), np.maximum(members @ pooled.counts, 0.0)
        numbers, slots = anchors.numbers.copy(), anchors.slots.copy()
        np.divide(members @ (pooled.numbers * pooled.counts), counts, out=numbers, where=counts > 0)
        np.divide((pooled.slots * pooled.sizes) @ members.T, sizes, out=slots, where=sizes > 0)
        self._clusters = Centres(numbers, slots, sizes, counts).scaled(self._watch.total / sizes.sum())
        self._review()


class MiniBatchKMeans(CentreClusterer):
    """k-means by mini-batches (Sculley 2010).

    Each row `x` of a mini-batch moves its nearest centre by `c += (x - c) / n`, where `n` counts that
    centre's rows. The first rows seed the centres by greedy k-means++. A sample of the stream serves to
    reseed dead and misplaced centres, so that the order of the rows matters little.

    Parameters
    ----------
    n_clusters
        There are fewer centres while there are fewer distinct rows.
    batch_size
        The rows in a mini-batch, however they arrive.
    seed
        None draws one.
    forgetting
        The share of its weight that the past loses with each row. 0.001 follows about the last 1,000 rows.
    sample_size
        The rows to start from, and to keep as the sample. By default 4,096, or 16 for each cluster.
    features
        Columns of unlike spread are standardised, unless `Features(scale=False)`. Categories and words
        are hashed.

    Examples
    --------
    >>> model = MiniBatchKMeans(n_clusters=2)
    >>> for age, city in [(20, "Oslo"), (60, "Rome"), (22, "Oslo"), (64, "Rome"), (None, "Rome")]:
    ...     model.learn_one({"age": age, "city": city})
    >>> [round(centre["age"]) for centre in model.centers.values()]
    [21, 62]
    >>> model.predict_one({"age": 58})
    1
    """

    def __init__(
        self,
        n_clusters: int = 8,
        batch_size: int = 1024,
        seed: int | None = 0,
        forgetting: float = 0.0,
        sample_size: int | None = None,
        features: Features | None = None,
    ) -> None:
        self.n_clusters = whole("n_clusters", n_clusters, 1, MAX_CLUSTERS)
        super().__init__(no_centres(), self.n_clusters, batch_size, seed, forgetting, sample_size, features)

    def _fit(self, points: Points, start: Centres, rng: np.random.Generator) -> Centres:
        centres = fit_centres(points, self.n_clusters, len(self._space.rarity), rng, start)
        return centres if len(start) else in_order_of_appearance(points, centres)

    def _must_rebuild(self, sample: Points) -> bool:
        return len(self._clusters) < self.n_clusters or super()._must_rebuild(sample)


def _nearest(centres: Centres, anchors: Centres) -> Array:
    products = anchors.numbers @ centres.numbers.T + anchors.slots.T @ centres.slots
    lengths = (anchors.numbers**2).sum(axis=1) + anchors.norms
    nearest: Array = (lengths[:, None] - 2.0 * products).argmin(axis=0)
    return nearest
