"""Merging linear models that went on from a common base.

Each weight moves by the mean of the workers' changes to it, weighted by what each added to its
accumulator. A worker that never saw the feature has no say, so a rare feature is not diluted.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from streamml.base.labels import extend_classes
from streamml.core import merging
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.jit import lean_kernel
from streamml.core.patches import Patch, SomeRows, changed_rows, difference, patched
from streamml.core.state import Stateful, merge
from streamml.features import scaling, scaling_merge
from streamml.linear_model.core import DEFAULT_OPTIMIZER, LinearModel
from streamml.linear_model.kernel import L1_OWED, N_CLASSES, STEPS
from streamml.optim import Adam


def merge_linear(others: Sequence[LinearModel], base: LinearModel) -> dict[str, Any]:
    """The parts of the merged model."""
    with base._guard():
        merged = merge_patches([difference(other, base) for other in others], base)
        return {name: patched(change, getattr(base, name)) for name, change in merged.items()}


def merge_patches(patches: Sequence[Patch], base: LinearModel) -> Patch:
    """`merge_linear` from and to patches. It takes time for the touched slots, not for whole tables."""

    def each(name: str) -> list[Any]:
        return [patched(patch[name], getattr(base, name)) for patch in patches]

    def changes(name: str) -> list[SomeRows]:
        found = [patch[name] for patch in patches]
        return [one if isinstance(one, SomeRows) else changed_rows(one, getattr(base, name)) for one in found]

    counters, labels = np.array(each("_counters")), np.concatenate(each("_target_statistics"))
    steps = counters[:, STEPS] - base._counters[STEPS]
    require((steps >= 0).all(), "cannot merge: base has learned more rows than a model that began from it")
    merged = Patch(
        _counters=base._counters.copy(),
        _statistics=scaling_merge.merge_tables(
            [one.values for one in changes("_statistics")], base._statistics
        ),
        _target_statistics=scaling_merge.merge_column(labels, base._target_statistics[0])[None],
        _gain=_shares(steps) @ np.array(each("_gain")),
    )
    tables, totals = changes("_table"), each("_class_totals")
    if base.target == "multiclass":
        merged["_classes"], orders = _line_up(each("_classes"), base.classes)
        squares = isinstance(base.optimizer, Adam) or (base.optimizer or DEFAULT_OPTIMIZER).sums_squares
        for at, places in enumerate(orders):
            if (places != np.arange(len(places))).any():
                heads = np.flatnonzero(patched(patches[at]["_heads"], base._heads))
                tables[at] = _reordered(tables[at], base._table, heads, places, squares)
                totals[at] = np.bincount(places, totals[at][: len(places)], len(base._class_totals))
    heads = _union([one.rows for one in changes("_heads")], len(base._heads))
    merged["_heads"] = SomeRows(heads, np.ones(len(heads), base._heads.dtype))
    merged["_class_totals"] = merging.add(totals, base._class_totals)
    merged["_counters"][[STEPS, L1_OWED, N_CLASSES]] = (
        base._counters[STEPS] + steps.sum(),
        _shares(steps) @ counters[:, L1_OWED],  # a mean, as the gradients that it holds in check are
        len(merged.get("_classes", ())),
    )
    scales = np.ones((len(patches), base._table.shape[1]))
    if spread := merged["_target_statistics"][0, scaling.SPREAD]:  # a regressor's weights are in spreads
        scales[:, 0] = labels[:, scaling.SPREAD] / spread
    if base.average:  # the last column is divided by the count of rows
        scales[:, -1] = merged["_counters"][STEPS] / np.maximum(counters[:, STEPS], 1)
    merged["_table"] = _merge_tables(tables, base, steps, scales)
    for name in base._parts.keys() - merged.keys():
        start, rule = getattr(base, name), base._parts[name].merge
        require(rule or isinstance(start, Stateful), f"{type(base).__name__} cannot be merged")
        merged[name] = rule(each(name), start) if rule else merge(each(name), start)
    return merged


def _shares(amounts: Array) -> Array:
    return amounts / amounts.sum() if amounts.any() else np.full(len(amounts), 1 / len(amounts))


def _line_up(
    orders: Sequence[list[Hashable]], known: Sequence[Hashable]
) -> tuple[list[Hashable], list[Array]]:
    """All the classes, and for each worker the place among them of each of its own."""
    classes, places = list(known), []
    for order in orders:
        codes, classes = extend_classes(order, classes)
        places.append(np.array(codes, np.int64))
        require(codes[: len(known)] == list(range(len(known))), "cannot merge: base has other classes")
    return classes, places


def _reordered(change: SomeRows, base: Array, heads: Array, places: Array, squares: bool) -> SomeRows:
    """A worker's change as it would be had its classes come in the merged order.

    Class `k` of a feature is `k` slots after the feature's head. A slot that two features share goes
    to the new place of each.
    """
    steps, moved = np.zeros_like(base), np.zeros_like(base)
    steps[change.rows] = change.values - base[change.rows]
    shifts = places - np.arange(len(places))
    for shift in np.unique(shifts):
        slots = _union([heads + own for own in np.flatnonzero(shifts == shift)], len(base)).astype(np.int64)
        moved[slots + shift] += steps[slots]
    moved[-1 - places] = steps[-1 - np.arange(len(places))]
    table = base + moved
    if squares:  # forgetting in one slot must not take another below zero
        table[:, 1] = np.abs(table[:, 1])
    return changed_rows(table, base)


def _union(slots: Sequence[Array], size: int) -> Array:
    used = np.zeros(size, np.bool_)
    for some in slots:
        used[some] = True
    return np.flatnonzero(used).astype(np.uint32)


def _merge_tables(changes: Sequence[SomeRows], base: LinearModel, steps: Array, scales: Array) -> SomeRows:
    accumulates = (base.optimizer or DEFAULT_OPTIMIZER).sums_squares
    slots = _union([change.rows for change in changes], len(base._table))
    merged = SomeRows(slots, np.zeros((len(slots), base._table.shape[1]), base._table.dtype))
    says = np.zeros(len(slots))
    for change, n_rows, scale in zip(changes, steps, scales, strict=True):
        if accumulates:  # with forgetting, an accumulator can also fall
            say = np.abs(change.values[:, 1] - base._table[change.rows, 1], dtype=np.float64)
        else:
            say = np.full(len(change.rows), n_rows)
        # The copies are writable, whatever the network delivered, so the kernel is compiled once.
        _add_to_means(*merged, says, change.rows.copy(), change.values.copy(), say, scale)
    return merged


@lean_kernel
def _add_to_means(
    slots: Array, means: Array, says: Array, rows: Array, values: Array, say: Array, scale: Array
) -> None:
    """Take one worker's values into the running weighted means. Its `rows` are among the `slots`."""
    at = 0
    for index in range(len(rows)):
        while slots[at] != rows[index]:
            at += 1
        own = max(say[index], 1e-300)
        says[at] += own
        for column in range(values.shape[1]):
            means[at, column] += own / says[at] * (values[index, column] * scale[column] - means[at, column])
