"""ISODATA: k-means whose number of clusters moves."""

import numpy as np

from streamml.cluster.centres import Centres, no_centres
from streamml.cluster.core import MAX_CLUSTERS
from streamml.cluster.k_means import CentreClusterer
from streamml.cluster.points import Points
from streamml.cluster.search import fit_centres, in_order_of_appearance, lloyd
from streamml.cluster.space import UNIT
from streamml.core.arrays import Array
from streamml.core.sizes import whole
from streamml.features.settings import Features
from streamml.optim.settings import within

GROWTH = 4  # there are at most this many times the expected clusters
_SPLITTING_ROUNDS = 12
# In spreads of a narrow cluster. The halves of a Gaussian lie 1.6 apart, the cells of a uniform cloud 3.5.
_DEFAULT_SPREAD, _DEFAULT_DISTANCE = 1.75, 3.0


class ISODATA(CentreClusterer):
    """k-means that drops small clusters, merges close ones and splits wide ones (Ball and Hall 1965).

    The rules are applied to a sample of the stream, at the start and at each review.

    Parameters
    ----------
    n_clusters
        The number expected, and started with. There may come to be from 1 to four times as many.
    min_size
        A cluster with fewer rows than this is dropped.
    max_spread
        A cluster is split if its standard deviation in a numeric column is larger, in that column's unit.
        By default, if it is 1.75 times as wide as a narrow cluster, the one at the lower quartile.
    min_distance
        Two centres that are closer, in the columns' own units, are merged. By default, if they are within
        three spreads of that narrow cluster.

    The other settings are `MiniBatchKMeans`'s.

    Examples
    --------
    >>> model = ISODATA(n_clusters=2, min_size=5, max_spread=2.0, min_distance=3.0)
    >>> for row in range(300):
    ...     model.learn_one({"x": 10 * (row % 5) + row % 7 / 7})
    >>> [round(centre["x"], -1) for centre in model.centers.values()]
    [0.0, 10.0, 20.0, 30.0, 40.0]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        min_size: float = 5,
        max_spread: float | None = None,
        min_distance: float | None = None,
        batch_size: int = 1024,
        seed: int | None = 0,
        forgetting: float = 0.0,
        sample_size: int | None = None,
        features: Features | None = None,
    ) -> None:
        self.n_clusters = whole("n_clusters", n_clusters, 1, MAX_CLUSTERS // GROWTH)
        self.min_size = within("min_size", min_size, high=1e100)
        self.max_spread = None if max_spread is None else within("max_spread", max_spread, high=1e100)
        self.min_distance = None if min_distance is None else within("min_distance", min_distance, high=1e100)
        most = GROWTH * self.n_clusters
        super().__init__(no_centres(), most, batch_size, seed, forgetting, sample_size, features)

    def _fit(self, points: Points, start: Centres, rng: np.random.Generator) -> Centres:
        n_slots = len(self._space.rarity)
        centres = fit_centres(points, max(len(start), self.n_clusters), n_slots, rng, start)
        # Splits may be undone and come again, so they stop after a while; the other rules then must end.
        for round_ in range(_SPLITTING_ROUNDS):
            revised = self._revised(points, centres, split_first=round_ % 2 == 0)
            if revised is None:
                break
            centres = lloyd(points, revised)
        while (revised := self._reduced(points, centres)) is not None:
            centres = lloyd(points, revised)
        return centres if len(start) else in_order_of_appearance(points, centres)

    def _must_rebuild(self, sample: Points) -> bool:
        return self._revised(sample, self._clusters.learn(sample, 0.0)[0], split_first=False) is not None

    def _prefers(self, loss: float, present_loss: float, proposal: Centres) -> bool:
        return len(proposal) >= len(self._clusters) and super()._prefers(loss, present_loss, proposal)

    def _revised(self, points: Points, centres: Centres, split_first: bool) -> Centres | None:
        rules = (self._split, self._reduced) if split_first else (self._reduced, self._split)
        return rules[0](points, centres) or rules[1](points, centres)

    def _reduced(self, points: Points, centres: Centres) -> Centres | None:
        """Drop small clusters, or else merge pairs of close ones, the closest first."""
        small = centres.sizes < max(self._least_size(points), 1e-300)
        if small.any() and len(centres) > 1:
            # Only the smaller half at a time: their rows may bring the others up to size.
            order = np.argsort(centres.sizes, kind="stable")
            return _without(centres, order[: (small.sum() + 1) // 2])
        numbers, slots, sizes = centres.numbers.copy(), centres.slots.copy(), centres.sizes
        if self.min_distance is None:
            scaled, least = numbers, _DEFAULT_DISTANCE * _typical(_spreads(points, centres), sizes)
        else:
            scaled, least = numbers * self._space.columns[UNIT], self.min_distance
        gaps = _gaps(scaled, slots)
        firsts, seconds = np.nonzero(np.triu(gaps < least**2, 1))
        used, gone = set[int](), []
        for at in gaps[firsts, seconds].argsort(kind="stable"):
            pair = [firsts[at], seconds[at]]
            if used.isdisjoint(pair):
                shares = sizes[pair] / sizes[pair].sum()
                numbers[pair[0]], slots[:, pair[0]] = shares @ numbers[pair], slots[:, pair] @ shares
                used.update(pair)
                gone.append(pair[1])
        return _without(Centres(numbers, slots, sizes, centres.counts), np.array(gone)) if gone else None

    def _split(self, points: Points, centres: Centres) -> Centres | None:
        """Split wide clusters along their widest column, the widest first."""
        if not points.width:
            return None
        spreads = _spreads(points, centres)
        if self.max_spread is None:
            widths, most = spreads, _DEFAULT_SPREAD * _typical(spreads, centres.sizes)
        else:
            widths, most = spreads * self._space.columns[UNIT], self.max_spread
        widest = widths.max(axis=1)
        wide = np.flatnonzero((widest > most) & (centres.sizes >= 2 * self._least_size(points)))
        wide = wide[np.argsort(-widest[wide], kind="stable")][: self._most - len(centres)]
        if not len(wide):
            return None
        both, columns = centres.joined(centres.take(wide)), widths[wide].argmax(axis=1)
        both.numbers[wide, columns] -= spreads[wide, columns]
        both.numbers[len(centres) + np.arange(len(wide)), columns] += spreads[wide, columns]
        return both

    def _least_size(self, points: Points) -> float:
        """`min_size` in the weight of these points, which stand for the whole stream."""
        return self.min_size * float(points.w.sum()) / self._watch.total


def _spreads(points: Points, centres: Centres) -> Array:
    """The (k, columns) standard deviations about the centres."""
    labels = centres.assign(points)
    squares = Points((points.numbers - centres.numbers[labels]) ** 2, points.w)
    zeros = np.zeros(centres.numbers.shape)
    origins = Centres(zeros, centres.slots[:0], centres.sizes, zeros)
    return np.sqrt(origins.learn(squares, 0.0, labels)[0].numbers)


def _typical(spreads: Array, sizes: Array) -> float:
    """The lower quartile of the clusters' largest spreads: wider ones may each hold several true clusters."""
    return float(np.quantile(spreads.max(axis=1, initial=0.0)[sizes > 0], 0.25))


def _gaps(numbers: Array, slots: Array) -> Array:
    """Squared distances between centres."""
    with np.errstate(over="ignore", invalid="ignore"):
        products = numbers @ numbers.T + slots.T @ slots
        gaps: Array = np.add.outer(products.diagonal(), products.diagonal()) - 2.0 * products
    return gaps


def _without(centres: Centres, gone: Array) -> Centres:
    """The last clusters take the freed numbers, so that all others keep theirs."""
    kept = np.arange(len(centres) - len(gone))
    movers = np.setdiff1d(np.arange(len(kept), len(centres)), gone)
    kept[gone[gone < len(kept)]] = movers
    return centres.take(kept)
