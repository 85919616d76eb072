"""k-means on a sample: greedy k-means++ seeding, Lloyd's iterations, and swaps out of local optima."""

import math

import numpy as np

from streamml.cluster.centres import Centres, Ruler
from streamml.cluster.points import Points
from streamml.core.arrays import Array
from streamml.core.jit import helper, kernel

_MAX_ITERATIONS, _TOLERANCE = 30, 5e-4
_MAX_SWAP_ROUNDS, _CANDIDATES = 6, (24, 256)
_SEEDING_ROWS = 1024  # or four for each centre, if that is more


def fit_centres(points: Points, k: int, n_slots: int, rng: np.random.Generator, start: Centres) -> Centres:
    """Up to `k` centres, fewer if there are fewer distinct points. Those of `start` keep their numbers."""
    ruler, centres = Ruler(points), start
    if not len(start):
        size = max(_SEEDING_ROWS, 4 * k)
        few = ruler if len(points) <= size else Ruler(points.take(rng.choice(len(points), size, False)))
        centres = add_centres(few, Centres.at(few.points, _draw(few.points.w, 1, rng), n_slots), k, rng)
    centres = lloyd(points, add_centres(ruler, centres, k, rng))
    for _ in range(_MAX_SWAP_ROUNDS):
        swapped = _swap(ruler, centres, rng)
        if swapped is None:
            break
        centres = lloyd(points, swapped)
    return centres


def in_order_of_appearance(points: Points, centres: Centres) -> Centres:
    """Number the clusters by their first rows, so that fits on a growing stream agree. Drops empty ones."""
    used, firsts = np.unique(centres.assign(points), return_index=True)
    return centres.take(used[firsts.argsort()])


def add_centres(ruler: Ruler, centres: Centres, k: int, rng: np.random.Generator) -> Centres:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007): of a few points drawn by distance, take the best."""
    if len(centres) >= k:
        return centres
    points, n_slots = ruler.points, len(centres.slots)
    chosen: list[int] = []
    nearest = ruler.to(centres).min(axis=0)
    while len(centres) + len(chosen) < k and nearest.any():
        rows = _draw(nearest * points.w, 2 + int(math.log(k)), rng)
        after = np.minimum(ruler.to(Centres.at(points, rows, n_slots)), nearest)
        best = (after @ points.w).argmin()
        nearest = after[best]
        nearest[rows[best]] = 0.0
        chosen.append(rows[best])
    return centres.joined(Centres.at(points, np.array(chosen, np.int64), n_slots))


def lloyd(points: Points, centres: Centres) -> Centres:
    """Move each centre to the mean of its points, until that gains little."""
    before, labels = math.inf, None
    for _ in range(_MAX_ITERATIONS):
        earlier_labels, labels = labels, centres.assign(points)
        if earlier_labels is not None and np.array_equal(labels, earlier_labels):
            break
        centres, loss = centres.learn(points, 0.0, labels)
        if loss >= before * (1.0 - _TOLERANCE):
            break
        before = loss
    return centres


def _draw(weights: Array, count: int, rng: np.random.Generator) -> Array:
    totals = weights.cumsum()
    rows: Array = totals[:-1].searchsorted(rng.random(count) * totals[-1], "right")
    return rows


def _swap(ruler: Ruler, centres: Centres, rng: np.random.Generator) -> Centres | None:
    """Local search after Lattanzi and Sohler (2019): a far point replaces the centre that is least missed."""
    points, k = ruler.points, len(centres)
    current = ruler.to(centres)
    rows = _draw(current.min(axis=0) * points.w, min(max(k, _CANDIDATES[0]), _CANDIDATES[1]), rng)
    candidates, chosen = Centres.at(points, rows, len(centres.slots)), np.arange(k)
    _try_candidates(current, ruler.to(candidates), np.array(points.w), chosen)
    return centres.joined(candidates).take(chosen) if (chosen >= k).any() else None


@kernel
def _try_candidates(current: Array, candidates: Array, w: Array, chosen: Array) -> None:
    """Both are (centres, rows) distances. Where candidate `i` replaces a centre, `chosen` gets `k + i`."""
    k, n_rows = current.shape
    first, second, owner = np.empty(n_rows), np.empty(n_rows), np.zeros(n_rows, np.int64)
    for row in range(n_rows):
        first[row] = second[row] = np.inf
    for centre in range(k):
        for row in range(n_rows):
            _rank(current[centre, row], centre, row, first, second, owner)
    costs = np.empty(k)
    for candidate in range(len(candidates)):
        gain, cheapest = 0.0, 0
        for centre in range(k):
            costs[centre] = 0.0
        for row in range(n_rows):
            distance = candidates[candidate, row]
            kept = distance if distance < first[row] else first[row]
            gain += w[row] * (first[row] - kept)
            costs[np.uint64(owner[row])] += w[row] * (
                (distance if distance < second[row] else second[row]) - kept
            )
        for centre in range(k):
            cheapest = centre if costs[centre] < costs[cheapest] else cheapest
        if not gain > 1.01 * costs[cheapest]:
            continue
        chosen[cheapest] = k + candidate
        for row in range(n_rows):
            removed, current[cheapest, row] = current[cheapest, row], candidates[candidate, row]
            if removed > second[row]:
                _rank(current[cheapest, row], cheapest, row, first, second, owner)
            else:
                first[row] = second[row] = np.inf
                for centre in range(k):
                    _rank(current[centre, row], centre, row, first, second, owner)


@helper
def _rank(distance: float, centre: int, row: int, first: Array, second: Array, owner: Array) -> None:
    least, next_least, least_owner = first[row], second[row], owner[row]
    loser = least if distance < least else distance
    second[row] = loser if loser < next_least else next_least
    first[row] = distance if distance < least else least
    owner[row] = centre if distance < least else least_owner
