"""Judging a clusterer: inertia, the silhouette, the adjusted Rand index, and what marks each cluster."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamml.base.vocabulary import widened
from streamml.cluster.centres import Centres, Ruler
from streamml.cluster.clusterer import Clusterer
from streamml.cluster.mixture import GaussianMixture
from streamml.cluster.points import Points, concat_points
from streamml.cluster.space import UNIT
from streamml.core import merging
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part, Stateful
from streamml.features.hashing import sign
from streamml.features.rows import NUMBER

SILHOUETTE_ROWS = 2048
_BLOCK = 128


class Assessment(NamedTuple):
    """How well the clusters fit, and a picture of them in two dimensions."""

    inertia: float  # summed squared distances to the centres, with numbers in their own units
    silhouette: float  # in the model's own scaling; NaN with one cluster
    log_likelihood: float  # a mixture's, as the mean over rows; otherwise NaN
    sizes: list[float]
    axes: tuple[str, str] | None  # the columns of the picture, unless it is a projection
    picture: Array  # (rows, 2): the silhouette's rows
    clusters: Array  # of those rows
    marks: Array  # (k, 2): the centres in the picture


def assess(model: Clusterer[Any], frames: Iterable[Any] | None = None) -> Assessment:
    """Judge the model on the rows of these frames, or by its own sample on all that it has learned."""
    with model._lock:
        require(model.n_rows, "the model has learned no rows")
        if frames is None:
            raw = model._all_sampled()
            raw.w *= sum(model.sizes.values()) / raw.w.sum()
        else:
            raw = concat_points([points for X in frames for points in model._each_block(X)])
        space, clusters = model._answering()._space, model._answering()._clusters
        points, labels, k = space.place(raw), model._assign(raw).astype(np.int32), len(clusters)
        sizes = list(model.sizes.values()) if frames is None else np.bincount(labels, raw.w, k).tolist()
        likelihoods = model._log_likelihoods(raw) if isinstance(model, GaussianMixture) else raw.w * np.nan
        names = model._columns.names[: space.width]
    slots = clusters.slots if isinstance(clusters, Centres) else np.zeros((0, k))
    units, zeros = space.columns[UNIT], np.zeros(clusters.numbers.shape)
    with np.errstate(over="ignore", invalid="ignore"):  # a wild value may make the inertia infinite
        unscaled = Points(space.place(raw, fenced=False).numbers * units, points.w, points.tokens)
        inertia = Centres(clusters.numbers * units, slots, np.zeros(k), zeros).learn(unscaled, 0.0, labels)[1]
    few = np.random.default_rng(0).permutation(len(points))[:SILHOUETTE_ROWS]
    labels, ruler = labels[few], Ruler(points.take(few))
    axes, known = None, np.nan_to_num(ruler.points.numbers)
    if len(names) == 2 and not len(slots):
        axes, picture, marks = (names[0], names[1]), space.own_units(known), space.own_units(clusters.numbers)
    else:
        picture, marks = _project(ruler, Centres(clusters.numbers, slots, clusters.sizes, zeros), known)
    score, likelihood = silhouette(ruler, labels, len(slots)), float(np.average(likelihoods, weights=raw.w))
    return Assessment(inertia, score, likelihood, sizes, axes, picture, labels, marks)


def silhouette(ruler: Ruler, labels: Array, n_slots: int) -> float:
    """Rousseeuw's mean of `(b - a) / max(a, b)`. A row alone in its cluster counts 0."""
    used, own, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(used) < 2:
        return math.nan
    rows, members = np.arange(len(labels)), np.equal.outer(np.arange(len(used)), own).astype(np.float64)
    totals = np.zeros(members.shape)
    for block in np.split(rows, rows[_BLOCK::_BLOCK]):
        totals += members[:, block] @ np.sqrt(ruler.to(Centres.at(ruler.points, block, n_slots)))
    within = totals[own, rows] / np.maximum(sizes[own] - 1, 1)
    totals[own, rows] = np.inf
    between = (totals / sizes[:, None]).min(axis=0)
    return float(
        np.mean((between - within) / np.maximum(np.maximum(between, within), 1e-300) * (sizes[own] > 1))
    )


def top_tokens(model: Clusterer[Any], rows: Iterable[Mapping[Any, Any]], count: int = 6) -> list[list[str]]:
    """For each cluster, the categories and words that set it apart most. Their names come from these rows."""
    with model._lock:
        clusters = model._answering()._clusters
        if not isinstance(clusters, Centres) or not len(clusters.slots):
            return [[] for _ in range(len(clusters))]
        names: dict[int, str] = {}
        uses: Counter[int] = Counter()
        for x in rows:
            entries = model._encoder.rows_one(x)[0]
            keys = entries.keys[: entries.starts[1]][entries.kinds[: entries.starts[1]] != NUMBER].tolist()
            uses.update(keys)
            if any(key not in names for key in keys):
                names |= model._encoder.feature_names(x)
    # Where several share a slot, the commonest is taken to own it.
    owners = {key % len(clusters.slots): key for key, _ in reversed(uses.most_common())}
    keys, slots = list(owners.values()), clusters.slots[list(owners)]
    slots = slots * np.array([sign(key) for key in keys])[:, None]
    lifts = np.minimum(slots, slots - (slots @ clusters.sizes / clusters.sizes.sum())[:, None])
    return [[names[keys[at]] for at in np.argsort(-lift)[:count] if lift[at] > 1e-3] for lift in lifts.T]


def _add_tables(tables: Sequence[Array], base: Array) -> Any:
    shape = np.max([table.shape for table in (base, *tables)], axis=0)
    return merging.add([widened(table, *shape) for table in tables], widened(base, *shape))


class AdjustedRand(Stateful):
    """The adjusted Rand index (Hubert and Arabie 1985): 1 for equal partitions, about 0 for unrelated ones.

    It takes the engine's form of a scorer's arguments: codes of true classes, NaN if unknown, and clusters.
    """

    _parts = {"_table": Part(_add_tables, grows=True)}

    def __init__(self) -> None:
        self._table = np.zeros((0, 0))

    def update_many(self, y: Array, predictions: Array, w: Array) -> None:
        known = ~np.isnan(y)
        classes, clusters = y[known].astype(np.intp), predictions[known, 0].astype(np.intp)
        with self._lock:
            self._table = widened(self._table, classes.max(initial=-1) + 1, clusters.max(initial=-1) + 1)
            np.add.at(self._table.reshape(-1), classes * self._table.shape[1] + clusters, 1.0)

    def get(self) -> float:
        with self._lock:
            table = self._table
            both, true, found, pairs = (
                float((counts * (counts - 1)).sum())
                for counts in (table, table.sum(1), table.sum(0), table.sum())
            )
        if not pairs:
            return math.nan
        chance, best = true * found / pairs, (true + found) / 2
        return (both - chance) / (best - chance) if best > chance else 1.0

    def scores(self) -> dict[str, float]:
        return {"ari_online": self.get()}


def _project(ruler: Ruler, centres: Centres, known: Array) -> tuple[Array, Array]:
    """Points and centres on the two directions along which the centres differ most, large clusters first."""
    positions, shares = np.hstack([centres.numbers, centres.slots.T]), centres.sizes / centres.sizes.sum()
    differences = (positions - shares @ positions) * shares[:, None]
    # A little of the rows' own variation fills in the directions that two centres, or one, leave open.
    hints = np.pad(1e-6 * (known[:16] - known.mean(axis=0)), [(0, 0), (0, len(centres.slots))])
    directions = np.linalg.svd(np.vstack([differences, hints]), full_matrices=False)[2][:2]
    directions = np.pad(directions, [(0, 2 - len(directions)), (0, 0)])
    width, tokens = known.shape[1], ruler.points.token_rows()
    picture = known @ directions[:, :width].T
    rows = np.repeat(np.arange(len(known)), np.diff(tokens.starts))
    np.add.at(picture, rows, directions[:, width:].T[tokens.keys] * tokens.values[:, None])
    return picture, positions @ directions.T
