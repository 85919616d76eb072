"""Weight, mean and sum of squared deviations, kept accurate for values far from zero.

Moments are the last axis of an array. Each set counts from its own first value, the pivot, so that
1e9 + 0.1 loses no digits, and follows Welford (1962) from there. Sets combine as in Chan et al. (1979).
"""

from typing import Any

import numpy as np

from streamml.base.labels import MAX_MAGNITUDE
from streamml.core.arrays import Array
from streamml.core.jit import helper, lean_kernel

WEIGHT, PIVOT, MEAN, SQUARES = range(4)  # MEAN is counted from PIVOT


@helper
def bounded(x: float) -> float:
    """A feature's value, held within bounds that keep sums of squares finite."""
    return min(max(x, -MAX_MAGNITUDE), MAX_MAGNITUDE)


@helper
def deviation(pivot: float, mean: float, x: float) -> float:
    return (x - pivot) - mean


@helper
def stepped(
    weight: float, pivot: float, mean: float, squares: float, x: float, w: float
) -> tuple[float, float, float, float]:
    """The moments after one more value."""
    if weight == 0:
        pivot = x
    away, share = deviation(pivot, mean, x), w / (weight + w)
    return weight + w, pivot, mean + away * share, squares + away * away * (weight * share)


@helper
def add_value(table: Array, at: int, x: float, w: float) -> None:
    table[at, 0], table[at, 1], table[at, 2], table[at, 3] = stepped(
        table[at, 0], table[at, 1], table[at, 2], table[at, 3], x, w
    )


@helper
def pooled_at(cells: Array, at: Any) -> tuple[float, float, float, float]:
    """`pooled(cells[at])` for kernels."""
    weight = pivot = mean = squares = 0.0
    for group in range(cells.shape[1]):
        added = cells[at, group, WEIGHT]
        if added > 0:
            if weight == 0:
                pivot = cells[at, group, PIVOT]
            x = (cells[at, group, PIVOT] - pivot) + cells[at, group, MEAN]
            share = added / (weight + added)
            squares += cells[at, group, SQUARES] + (x - mean) * (x - mean) * (weight * share)
            weight, mean = weight + added, mean + (x - mean) * share
    return weight, pivot, mean, squares


@helper
def add_to_cell(cells: Array, at: Any, group: Any, first: int, x: float, w: float) -> None:
    """Count a value in the moments that start at `cells[at, group, first]`."""
    weight, pivot = cells[at, group, first + WEIGHT], cells[at, group, first + PIVOT]
    now = stepped(weight, pivot, cells[at, group, first + MEAN], cells[at, group, first + SQUARES], x, w)
    cells[at, group, first + WEIGHT], cells[at, group, first + PIVOT] = now[0], now[1]
    cells[at, group, first + MEAN], cells[at, group, first + SQUARES] = now[2], now[3]


def gap(first: Array, second: Array) -> Array:
    """The second's mean less the first's."""
    return np.asarray((second[..., PIVOT] - first[..., PIVOT]) + (second[..., MEAN] - first[..., MEAN]))


def combined(first: Array, second: Array, sign: int = 1) -> Array:
    """The moments of both sets of values together, or with -1 of the first without the second."""
    added = sign * second[..., WEIGHT]
    weight = first[..., WEIGHT] + added
    share = np.divide(added, weight, out=np.zeros_like(weight), where=weight > 0)
    distance = gap(first, second)
    squares = first[..., SQUARES] + sign * second[..., SQUARES] + distance**2 * (first[..., WEIGHT] * share)
    both = np.stack([weight, first[..., PIVOT], first[..., MEAN] + distance * share, squares.clip(0)], -1)
    return np.where(first[..., WEIGHT, None] == 0, second, both)


def combined_products(first: Array, products: Any, second: Array, others: Any, sign: int = 1) -> Array:
    """`combined` for sums of products of deviations. The moments are pairs, of x and of y."""
    before, added = first[..., 0, WEIGHT], sign * second[..., 0, WEIGHT]
    share = added / np.where(before + added > 0, before + added, np.inf)
    return np.asarray(products + sign * others + gap(first, second).prod(-1) * (before * share))


def pooled(groups: Array) -> Array:
    """The moments of all groups together. Groups are the last axis but one."""
    if not groups.shape[-2]:
        return np.zeros((*groups.shape[:-2], 4))
    weights = groups[..., WEIGHT]
    heaviest = np.take_along_axis(groups, weights.argmax(-1)[..., None, None], -2)
    gaps, weight = gap(heaviest, groups), weights.sum(-1)
    shift = (weights * gaps).sum(-1) / np.where(weight > 0, weight, 1)
    squares = (groups[..., SQUARES] + weights * (gaps - np.asarray(shift)[..., None]) ** 2).sum(-1)
    return np.stack([weight, heaviest[..., 0, PIVOT], heaviest[..., 0, MEAN] + shift, squares], -1)


def mean(moments: Array) -> Array:
    return np.where(moments[..., WEIGHT] > 0, moments[..., PIVOT] + moments[..., MEAN], np.nan)


def variance(moments: Array, ddof: float = 0) -> Array:
    freedom = moments[..., WEIGHT] - ddof
    return np.asarray(moments[..., SQUARES] / np.where(freedom > 0, freedom, np.nan))


@lean_kernel
def add_to_groups(table: Array, groups: Array, x: Array, w: Array) -> None:
    for row in range(len(x)):
        add_value(table, np.uint32(groups[row]), x[row], w[row])  # type: ignore[arg-type]


@lean_kernel
def add_to_one(moments: Array, x: Array, w: Array) -> None:
    now = moments[0], moments[1], moments[2], moments[3]
    for row in range(len(x)):
        now = stepped(now[0], now[1], now[2], now[3], x[row], w[row])
    moments[0], moments[1], moments[2], moments[3] = now
