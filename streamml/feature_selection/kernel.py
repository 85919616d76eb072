"""Counting every feature by class, and scoring all of them from those counts.

A pipeline asks for a new ranking after every row, so the tests of `streamml.stats` are compiled
here in the short forms that sparse features allow. A feature is visited only in rows that have it;
where absence means zero, the zeros follow from the class totals.
"""

from typing import Any

import numpy as np

from streamml.core.arrays import Array
from streamml.core.jit import helper, kernel, lean_kernel
from streamml.features.rows import NUMBER
from streamml.stats.feature_table import claim, find
from streamml.stats.moments import (
    MEAN,
    PIVOT,
    SQUARES,
    WEIGHT,
    add_to_cell,
    add_value,
    bounded,
    deviation,
    stepped,
)

VARIANCE, ANOVA, REGRESSION, COUNTS, CONTINGENCY = range(5)
# A cell holds the feature's moments. For a regression, the label's in the same rows follow, and
# then the sum of products of their deviations.
LABEL, PRODUCTS = 4, 8
IS_NUMBER = 1 << 32  # added to the key of a number


@lean_kernel
def count_rows(
    test: int,
    totals: Array,
    slots: Array,
    keys: Array,
    cells: Array,
    y: Array,
    w: Array,
    starts: Array,
    row_keys: Array,
    values: Array,
    kinds: Array,
    start: int,
    room_made: bool,
) -> int:
    """Count rows from `start`, and return the first that needs more room."""
    for row in range(start, len(y)):
        if not (w[row] > 0 and y[row] == y[row]):
            continue
        group = 0 if test == REGRESSION else int(y[row])
        first, end = starts[row], starts[row + 1]
        if group >= len(totals) or (end - first > len(keys) - slots[-1] and not (room_made and row == start)):
            return row
        add_value(totals, group, y[row], w[row])
        for entry in range(first, end):
            at = claim(slots, keys, _table_key(row_keys[entry], kinds[entry]))
            if at < 0:
                continue
            x = (values[entry] != 0) * 1.0 if test == CONTINGENCY else bounded(values[entry])
            mean_before = cells[at, group, MEAN]
            add_to_cell(cells, at, group, 0, x, w[row])
            if test == REGRESSION:
                add_to_cell(cells, at, group, LABEL, y[row], w[row])
                of_y = deviation(cells[at, 0, LABEL + PIVOT], cells[at, 0, LABEL + MEAN], y[row])
                cells[at, 0, PRODUCTS] += _product(cells[at, 0, PIVOT], mean_before, x, of_y, w[row])
    return len(y)


@lean_kernel
def add_pairs(lanes: Array, values: Array, rows: Array, y: Array, w: Array) -> int:
    """`count_rows` for a regression `in_lanes`. The columns share the label's moments and one division."""
    parts = lanes[0]
    pivots, means, squares, products = parts[PIVOT], parts[MEAN], parts[SQUARES], parts[PRODUCTS]
    label = parts[LABEL, 0], parts[LABEL + 1, 0], parts[LABEL + 2, 0], parts[LABEL + 3, 0]
    for at in range(len(rows)):
        row, before, added = values[rows[at]], label[WEIGHT], w[at]
        label = stepped(before, label[PIVOT], label[MEAN], label[SQUARES], y[at], added)
        of_y = deviation(label[PIVOT], label[MEAN], y[at])
        for column in range(len(row)):
            x, pivot, mean = row[column], pivots[column], means[column]
            _, _, means[column], squares[column] = stepped(before, pivot, mean, squares[column], x, added)
            products[column] += _product(pivot, mean, x, of_y, added)
    for column in range(parts.shape[1]):
        parts[WEIGHT, column] = label[WEIGHT]
        for part in range(4):
            parts[LABEL + part, column] = label[part]
    return len(rows)


@helper
def _product(pivot: float, mean_before: float, x: float, of_y: float, w: float) -> float:
    return w * deviation(pivot, mean_before, x) * of_y


@lean_kernel
def score_features(
    test: int, sparse: bool, ddof: float, totals: Array, keys: Array, cells: Array, scores: Array
) -> None:
    """Fill the rows of `scores`: the statistic (or the variance), the classes and the weight used."""
    for at in range(scores.shape[1]):
        zeros = sparse or keys[at] < IS_NUMBER
        if test == REGRESSION:
            found = _regression(totals, cells, at, zeros)
        elif test >= COUNTS:
            found = _chi_squared(totals, cells, at, test == CONTINGENCY)
        else:
            found = _anova(totals, cells, at, zeros, test == VARIANCE)
        scores[0, at], scores[1, at], scores[2, at] = found
        if test == VARIANCE:
            scores[0, at] = found[0] / (found[2] - ddof) if found[2] > ddof else np.nan


@kernel
def choose(
    test: int,
    sparse: bool,
    ddof: float,
    threshold: float,
    number: int,
    totals: Array,
    keys: Array,
    cells: Array,
    slots: Array,
    kept: Array,
) -> None:
    """Say whether each place of the table is kept, and last whether a number not in it is.

    `number` is how many are kept, or for a variance, from how many values on it is trusted.
    """
    size = slots[-1]
    scores = np.empty((3, size))
    score_features(test, sparse, ddof, totals, keys, cells, scores)
    if test == VARIANCE:
        for at in range(size):
            kept[at] = scores[0, at] > threshold or scores[2, at] < number
        kept[-1] = not sparse or (totals[0, WEIGHT] if len(totals) else 0.0) < number
        return
    ranks, kept[-1] = scores[0], size == 0
    for at in range(size):
        ranks[at] = rank(ranks[at])
    lowest, room = np.partition(ranks, size - number)[size - number] if size > number else -np.inf, number
    for at in range(size):
        kept[at] = ranks[at] > lowest
        room -= kept[at]
    for at in range(size):  # of equals, the earlier ones
        if ranks[at] == lowest and room > 0:
            kept[at], room = True, room - 1


@helper
def rank(statistic: Any) -> Any:
    """An undefined statistic comes last."""
    return np.fmax(statistic, -1.0)


@lean_kernel
def find_kept(
    slots: Array, kept: Array, found: Array, starts: Array, keys: Array, values: Array, kinds: Array
) -> int:
    """Write the key, place and value of each kept entry of one row into `found`, and return how much."""
    used = 0
    for entry in range(starts[1]):
        key = _table_key(keys[entry], kinds[entry])
        place = find(slots, key)
        if kept[place]:
            found[used], found[used + 1], found[used + 2] = key, place, values[entry]
            used += 3
    return used


@helper
def _table_key(key: int, kind: int) -> int:
    return int(np.int64(key)) + IS_NUMBER * (kind == NUMBER)


@helper
def _with_zeros(totals: Array, cells: Array, at: int, group: int, zeros: bool) -> tuple[float, ...]:
    weight, pivot = cells[at, group, WEIGHT], cells[at, group, PIVOT]
    mean, squares, whole = cells[at, group, MEAN], cells[at, group, SQUARES], totals[group, WEIGHT]
    if not zeros or whole <= weight:
        return weight, pivot, mean, squares
    mean, share = pivot + mean, weight / whole
    return whole, 0.0, mean * share, squares + mean * mean * (share * (whole - weight))


@helper
def _anova(totals: Array, cells: Array, at: int, zeros: bool, only_squares: bool) -> tuple[float, ...]:
    total = origin = centre = within = between = n_groups = 0.0
    for group in range(len(totals)):
        weight, pivot, mean, squares = _with_zeros(totals, cells, at, group, zeros)
        if weight > 0:
            origin = pivot if total == 0 else origin
            distance, share = (pivot - origin) + mean - centre, weight / (total + weight)
            between += distance * distance * (total * share)
            centre, total = centre + distance * share, total + weight
            within, n_groups = within + squares, n_groups + 1
    return within if only_squares else _f(between, within, n_groups, total), n_groups, total


@helper
def _regression(totals: Array, cells: Array, at: int, zeros: bool) -> tuple[float, ...]:
    weight, _, _, x_squares = _with_zeros(totals, cells, at, 0, zeros)
    products, y_squares = cells[at, 0, PRODUCTS], cells[at, 0, LABEL + SQUARES]
    if weight > cells[at, 0, WEIGHT]:
        shift = (cells[at, 0, LABEL + PIVOT] - totals[0, PIVOT]) + (
            cells[at, 0, LABEL + MEAN] - totals[0, MEAN]
        )
        products += cells[at, 0, WEIGHT] * (cells[at, 0, PIVOT] + cells[at, 0, MEAN]) * shift
        y_squares = totals[0, SQUARES]
    if not x_squares > 0:
        return np.nan, 2.0, weight
    explained = min(products * (products / x_squares), y_squares)
    return _f(explained, y_squares - explained, 2.0, weight), 2.0, weight


@helper
def _f(explained: float, unexplained: float, n_groups: float, weight: float) -> float:
    if n_groups < 2 or weight <= n_groups or explained + unexplained == 0:
        return np.nan
    return (explained / (n_groups - 1)) / (unexplained / (weight - n_groups)) if unexplained else np.inf


@helper
def _chi_squared(totals: Array, cells: Array, at: int, with_absent: bool) -> tuple[float, ...]:
    total = present = n_groups = statistic = 0.0
    for group in range(len(totals)):
        total, n_groups = total + totals[group, WEIGHT], n_groups + (totals[group, WEIGHT] > 0)
        present += _sum(cells, at, group)
    absent = total - present
    if n_groups < 2 or not present > 0 or (with_absent and absent <= 1e-12 * total):
        return np.nan, n_groups, total
    for group in range(len(totals)):
        expected = totals[group, WEIGHT] * (present / total)
        if expected > 0:
            statistic += (_sum(cells, at, group) - expected) ** 2 / expected
    # A class's absent cell is as far from what is expected as its present cell.
    return statistic * total / absent if with_absent else statistic, n_groups, total


@helper
def _sum(cells: Array, at: int, group: int) -> float:
    return cells[at, group, WEIGHT] * (cells[at, group, PIVOT] + cells[at, group, MEAN])  # type: ignore[no-any-return]
