"""Cells: the dense form that both front ends produce, and its assembly into Rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import BadRowsError
from streamml.core.jit import helper, lean_kernel, prefetch
from streamml.features.columns import places_within
from streamml.features.hashing import mix, number_key
from streamml.features.rows import CATEGORY, NUMBER, TASK, Rows, empty_rows
from streamml.features.settings import Features

BAG = 4  # a form of cell beside CATEGORY, NUMBER and TASK: the index of a row of `Cells.bags`
MAX_ROW_ENTRIES = 1 << 22
MAX_UNSCALED = 1e100  # so that products of weights and inputs stay finite
NO_BAGS = empty_rows(0, 0)
_ROWS_AHEAD, _ENTRIES_AHEAD = 24, 600
_NO_CROSSES = np.empty((0, 2), np.int64)
_LARGEST = float(np.finfo(np.float64).max)


class Layout(NamedTuple):
    """The columns of some `Cells`, in canonical order."""

    names: Sequence[str]
    fields: Array  # int64, a row a column: its place in `Cells.values`, its form and its key
    crosses: Array  # int64 pairs of indices into `fields`
    limit: float  # the largest magnitude that a number may have
    scale: bool


class Cells(NamedTuple):
    """A batch as a matrix with named columns: a number, a category's key or a bag's index; NaN if absent."""

    layout: Layout
    values: Array  # float64, (columns, rows)
    bags: Rows = NO_BAGS  # the counted words of texts and items of lists


def make_layout(features: Features, names: Sequence[str], fields: Sequence[int]) -> Layout:
    """`fields` holds three numbers for each name, flat."""
    table = np.array(fields, np.int64).reshape(-1, 3)
    if features.task is not None and features.task in names:
        task = table[names.index(features.task)]
        if task[1] != CATEGORY:
            raise BadRowsError({0: f"the task column {features.task!r} must hold single values, not lists"})
        task[1] = TASK
    pairs = [
        (left, right)
        for first, second in features.cross or ()
        for left in places_within(first, names)
        for right in places_within(second, names)
    ]
    crosses = np.array(pairs, np.int64) if pairs else _NO_CROSSES
    return Layout(names, table, crosses, _LARGEST if features.scale else MAX_UNSCALED, features.scale)


def oversized_numbers(cells: Cells) -> dict[int, str]:
    """The rows that hold an infinity, or a number too large to use unscaled, and why."""
    reasons = {}
    for name, (place, form, _) in zip(cells.layout.names, cells.layout.fields.tolist(), strict=True):
        if form == NUMBER:
            for row in np.flatnonzero(np.abs(cells.values[place]) > cells.layout.limit).tolist():
                value = cells.values[place, row]
                remedy = "correct it or leave it empty" if np.isinf(value) else "use Features(scale=True)"
                reasons[row] = f"column {name!r} holds {value:g}; {remedy}"
    return reasons


def count_entries(cells: Cells) -> int:
    """An upper bound on the entries that the cells give."""
    layout, n_rows = cells.layout, cells.values.shape[1]
    if not len(cells.bags.keys):
        return int(n_rows * (len(layout.fields) + 2 * len(layout.crosses)))
    bag_sizes = np.append(np.diff(cells.bags.starts), 0)
    sizes = [
        bag_sizes[np.fmin(cells.values[place], len(bag_sizes) - 1).astype(np.int64)] if form == BAG else 1
        for place, form, _ in layout.fields.tolist()
    ]
    per_row = np.asarray(sum(sizes) + sum(2 * sizes[left] * sizes[right] for left, right in layout.crosses))
    if per_row.max() > MAX_ROW_ENTRIES:
        reason = f"it has over {MAX_ROW_ENTRIES:,} features; shorten its text or cross fewer columns"
        raise BadRowsError(dict.fromkeys(np.flatnonzero(per_row > MAX_ROW_ENTRIES).tolist(), reason))
    return int(per_row.sum())


def to_rows(cells: Cells) -> Rows:
    """The sparse form of the cells, with crosses."""
    layout = cells.layout
    rows = empty_rows(cells.values.shape[1], count_entries(cells))
    bounds = np.empty(len(layout.fields) + 1, np.int64)
    if not assemble(cells.values, *layout[1:], cells.bags, rows, bounds):
        raise BadRowsError(oversized_numbers(cells))
    return Rows(rows.starts, *(part[: rows.starts[-1]] for part in rows[1:]))


@lean_kernel
def assemble(
    values: Array,
    fields: Array,
    crosses: Array,
    limit: float,
    scale: bool,
    bags: Rows,
    rows: Rows,
    bounds: Array,
) -> bool:
    """Fill `rows`, and say whether every number was within the limit. `bounds` is scratch memory."""
    used, in_range = 0, True
    for row in range(values.shape[1]):
        if row + _ROWS_AHEAD < values.shape[1]:
            _fetch_ahead(values, row, rows, used)
        for field in range(len(fields)):
            bounds[field] = used
            cell, form = values[np.uint64(fields[field, 0]), row], fields[field, 1]
            present = cell == cell
            # Written whether present or not: nulls fall at random, and a branch on them is slow.
            if form == NUMBER:
                in_range &= not abs(cell) > limit
                _put(rows, used, fields[field, 2], cell, NUMBER)
                used += present
            elif form != BAG:
                _put(rows, used, int(cell if present else 0.0), 1.0, form)
                used += present
            elif present:
                for at in range(bags.starts[int(cell)], bags.starts[int(cell) + 1]):
                    _put(rows, used, bags.keys[at], bags.values[at], bags.kinds[at])
                    used += 1
        bounds[len(fields)] = used
        for cross in range(len(crosses)):
            left, right = crosses[cross, 0], crosses[cross, 1]
            for first in range(bounds[left], bounds[left + 1]):
                for second in range(bounds[right], bounds[right + 1]):
                    used = _put_cross(rows, used, first, second, limit, scale)
        rows.starts[row + 1] = used
    return in_range


@helper
def _fetch_ahead(values: Array, row: int, rows: Rows, used: int) -> None:
    """The processor follows only a few streams by itself, and here each column is one."""
    if row % 8 == 0:
        for column in range(len(values)):
            prefetch(values[column], row + _ROWS_AHEAD)
    for entry in range(used + _ENTRIES_AHEAD, used + _ENTRIES_AHEAD + len(values), 8):
        prefetch(rows.values, entry)
        prefetch(rows.keys, entry)


@helper
def _put(rows: Rows, used: int, key: int, value: float, kind: int) -> None:
    at = np.uint64(used)
    rows.keys[at], rows.values[at], rows.kinds[at] = key, value, kind


@helper
def _put_cross(rows: Rows, used: int, first: int, second: int, limit: float, scale: bool) -> int:
    key = mix(int(np.int64(rows.keys[first])), int(np.int64(rows.keys[second])))
    left, right = rows.values[first], rows.values[second]
    left_kind, right_kind = rows.kinds[first], rows.kinds[second]
    if left_kind != NUMBER and right_kind != NUMBER:
        kind = max(
            CATEGORY if left_kind == TASK else left_kind, CATEGORY if right_kind == TASK else right_kind
        )
        _put(rows, used, key, left * right, kind)
        return used + 1
    _put(rows, used, key, min(max(left * right, -limit), limit), NUMBER)
    if scale and left_kind == right_kind and left == np.floor(left) and right == np.floor(right):
        _put(rows, used + 1, number_key(number_key(key, left), right), 1.0, CATEGORY)  # both may be codes
        return used + 2
    return used + 1
