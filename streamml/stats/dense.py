"""A short cut for matrices of numbers with no gaps: each column is looked up once, not once a row."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamml.base.labels import MAX_MAGNITUDE
from streamml.base.model import Model
from streamml.base.protocol import Encoded
from streamml.core.arrays import Array, read_only
from streamml.core.jit import lean_kernel
from streamml.features.batches import Batch, count_rows
from streamml.features.from_matrix import numbers_of
from streamml.features.rows import NUMBER, Rows
from streamml.stats.moments import add_to_cell, stepped

_FEWEST_CELLS = 4096
_FEWEST_IN_LANES = 16  # columns, and rows a class, from which rearranging the cells pays


class Dense(NamedTuple):
    """Entry `j` of every row is the number `values[row, order[j]]`, with the key `keys[j]`."""

    keys: Array
    order: Array
    values: Array

    def take(self, rows: Array | slice = slice(None)) -> Rows:
        """These rows as the encoder would have given them."""
        values = np.asarray(self.values[rows].take(self.order, axis=1), np.float64)
        starts = np.arange(len(values) + 1) * len(self.keys)
        keys, kinds = np.tile(self.keys, len(values)), np.full(values.size, NUMBER, np.uint8)
        return Rows(starts, keys, values.ravel(), kinds)

    def learn(
        self,
        y: Array,
        w: Array,
        find_cells: Callable[[], tuple[Array, Array] | None],
        add_totals: Callable[[Array, Array, Array], object],
        learn_rows: Callable[[Rows, Array, Array], object],
        add_rows: Callable[..., int] | None = None,
    ) -> None:
        """Learn in order, leaving rows that bring a new column or class to `learn_rows`.

        `find_cells` gives a table's cells and our keys' places, or None if it would make room first.
        `add_totals` is given the classes, weights and sums of the rows that were counted here.
        `add_rows` stands in for `_add_dense`, for cells of another kind.
        """
        rows = np.flatnonzero((w > 0) & ~np.isnan(y))
        y, w, sums, done = y[rows], w[rows], np.zeros(len(rows)), 0
        values = read_only(np.asarray(self.values, np.float64))
        while done < len(rows):
            if (found := find_cells()) and found[1].min() >= 0:
                rest = slice(done, None)
                done += (add_rows or _add_dense)(
                    *found, self.order, values, rows[rest], y[rest], w[rest], sums[rest]
                )
                add_totals(*(read_only(column[rest.start : done]) for column in (y, w, sums)))
            # Ever longer steps, in case the table is too small for this to settle.
            if len(rows[step := slice(done, done + 1 + done // 64)]):
                learn_rows(self.take(rows[step]), y[step], w[step])
            done = step.stop


class TakesDense(Model):
    """A model whose `run` is given `Dense` in place of Rows by the `*_many` methods, where they can."""

    _smallest_number = -MAX_MAGNITUDE

    def _encode_block(self, batch: Batch) -> Encoded:
        if not (isinstance(batch, list) or self.features.cross):
            plan = self._encoder.matrix_plan(batch)
            if plan.layout and count_rows(batch) * len(plan.layout.names) >= _FEWEST_CELLS:
                values, (order, _, keys) = numbers_of(batch), plan.layout.fields.T
                plain = self._smallest_number <= float(values.min()) <= float(values.max()) <= MAX_MAGNITUDE
                if plain and len(order) == values.shape[1]:
                    data: Any = Dense(keys.astype(np.uint32), order.copy(), values)
                    return Encoded(data, plan.new_columns(values))
        return self._encode(batch)


def _add_dense(
    cells: Array, places: Array, order: Array, values: Array, rows: Array, y: Array, w: Array, sums: Array
) -> int:
    """Add to cells of counts (width 1) or of moments, up to the first row of a new class."""
    if cells.shape[2] == 1 or min(len(places), len(rows) // cells.shape[1]) < _FEWEST_IN_LANES:
        return _add_rows(cells, places, order, values, rows, y, w, sums)
    return in_lanes(_add_lanes, cells, places, order, values, rows, y, w, sums)


def in_lanes(
    kernel: Callable[..., int], cells: Array, places: Array, order: Array, values: Array, *events: Array
) -> int:
    """Call a kernel on the cells as (class, part, column), so that its loop over columns vectorises."""
    own_places = np.empty_like(places)
    own_places[order] = places
    lanes = np.ascontiguousarray(cells.take(own_places, axis=0).transpose(1, 2, 0))
    n_done = kernel(lanes, read_only(np.ascontiguousarray(values)), *events[:3])
    cells[own_places] = lanes.transpose(2, 0, 1)
    return n_done


@lean_kernel
def _add_lanes(lanes: Array, values: Array, rows: Array, y: Array, w: Array) -> int:
    for at in range(len(rows)):
        row, group, added = values[rows[at]], int(y[at]), w[at]
        if group >= len(lanes):
            return at
        weights, pivots, means, squares = lanes[group, 0], lanes[group, 1], lanes[group, 2], lanes[group, 3]
        for column in range(len(row)):
            weights[column], pivots[column], means[column], squares[column] = stepped(
                weights[column], pivots[column], means[column], squares[column], row[column], added
            )
    return len(rows)


@lean_kernel
def _add_rows(
    cells: Array, places: Array, order: Array, values: Array, rows: Array, y: Array, w: Array, sums: Array
) -> int:
    for at in range(len(rows)):
        row, group, weight, total = values[rows[at]], np.uint64(y[at]), w[at], 0.0
        if group >= cells.shape[1]:
            return at
        if cells.shape[2] == 1:
            for entry in range(len(places)):
                x = row[np.uint64(order[entry])]
                cells[np.uint64(places[entry]), group, 0] += x * weight
                total += x
        else:
            for entry in range(len(places)):
                add_to_cell(cells, np.uint64(places[entry]), group, 0, row[np.uint64(order[entry])], weight)
        sums[at] = total
    return len(rows)
