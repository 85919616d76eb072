"""Merging online recommenders: each weight is the mean over the workers that moved it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamml.core import merging
from streamml.core.arrays import Array
from streamml.core.slots import COUNT, Slots
from streamml.features.scaling_merge import merge_column
from streamml.reco.base import Recommender
from streamml.reco.kernel import HIGHEST, LOWEST, STEPS


def merge_recommenders(others: Sequence[Recommender], base: Recommender) -> dict[str, Any]:
    """Factors agree between workers because an id starts from the same values in each."""
    totals = merging.add([other._totals for other in others], base._totals)
    trained = np.array([one._totals for one in others if one._totals[STEPS]] or [base._totals])
    totals[LOWEST], totals[HIGHEST] = trained[:, LOWEST].min(), trained[:, HIGHEST].max()
    statistics = np.concatenate([other._statistics for other in others])
    table, ids = _by_slot(others, base) if base._plan.m else _by_id(others, base)
    return {
        **{name: base._merge_part(name, others, base) for name in ("_encoder", "_labels")},
        "_totals": totals,
        "_statistics": merge_column(statistics, base._statistics[0])[None],
        "_seen": np.bitwise_or.reduce([other._seen for other in others]),
        "_table": table,
        "_ids": ids,
    }


def _by_slot(others: Sequence[Recommender], base: Recommender) -> tuple[Array, Slots]:
    changes = [other._table - base._table for other in others]
    movers = np.maximum(sum(change[:, :1] != 0 for change in changes), 1).astype(np.float32)
    return base._table + sum(changes) / movers, Slots(1)


def _by_id(others: Sequence[Recommender], base: Recommender) -> tuple[Array, Slots]:
    """Workers count by how often they met the id. If there are too many ids, the most frequent stay."""
    capacity = base._ids.capacity
    keys = np.unique(np.concatenate([one._ids.keys[: one._ids.used] for one in others]))
    before = _counts(base, keys)
    sums, shares = np.zeros((len(keys), base._table.size // capacity)), np.zeros(len(keys))
    counts = before.copy()
    for other in others:
        rows, added = other._ids.rows_of(keys), np.maximum(_counts(other, keys) - before, 0.0)
        share = np.where(rows >= 0, added + 1e-9, 0.0)
        sums += share[:, None] * other._table.reshape(capacity, -1)[rows]
        shares += share
        counts += added
    kept = np.sort(np.argsort(-counts, kind="stable")[:capacity])
    ids, table = Slots.holding(keys[kept], capacity), np.zeros(base._table.shape, np.float32)
    ids.counts[: len(kept)] = counts[kept, None]
    table.reshape(capacity, -1)[: len(kept)] = sums[kept] / shares[kept, None]
    return table, ids


def _counts(model: Recommender, keys: Array) -> Array:
    rows = model._ids.rows_of(keys)
    return np.where(rows >= 0, model._ids.counts[rows, COUNT], 0.0)
