"""A short cut for matrices of numbers with no gaps: each column is looked up once, not once a row."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamml.base.labels import MAX_MAGNITUDE
from streamml.base.model import Model
from streamml.base.protocol import Encoded
from streamml.core.arrays import Array, read_only
from streamml.core.jit import lean_kernel
from streamml.features.batches import Batch, Matrix, count_rows
from streamml.features.rows import NUMBER, Rows
from streamml.stats.moments import add_to_cell

_FEWEST_ROWS = 64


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
        `add_rows` stands in for `_add_rows`, for cells of another kind.
        """
        rows = np.flatnonzero((w > 0) & ~np.isnan(y))
        y, w, sums, done = y[rows], w[rows], np.zeros(len(rows)), 0
        values = read_only(np.asarray(self.values, np.float64))
        while done < len(rows):
            if (found := find_cells()) and found[1].min() >= 0:
                rest = slice(done, None)
                done += (add_rows or _add_rows)(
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

    def _encode_blocks(self, batches: Sequence[Batch]) -> Iterator[tuple[slice, Encoded]]:
        many = batches and count_rows(batches[0]) >= _FEWEST_ROWS
        matrices = [b for b in batches if many and isinstance(b, Matrix) and self._is_plain(b.values)]
        if many and len(matrices) == len(batches):
            names, values = matrices[0]
            first, new_columns = self._encoder.rows(Matrix(names, values[:1]))
            if not self.features.cross and first.kinds.tolist() == [NUMBER] * len(names):
                order = self._encoder.cells(Matrix(names, values[:1]))[0].layout.fields[:, 0].copy()
                start = 0
                for _, values in matrices:
                    data: Any = Dense(first.keys, order, values)
                    present = "number", np.ones(len(values), bool)
                    unknown = [name for name in new_columns if name not in self._encoder.kinds]
                    yield (
                        slice(start, start := start + len(values)),
                        Encoded(data, dict.fromkeys(unknown, present)),
                    )
                return
        yield from super()._encode_blocks(batches)

    def _is_plain(self, values: Array) -> bool:
        return (
            bool(values.size)
            and self._smallest_number <= float(values.min()) <= float(values.max()) <= MAX_MAGNITUDE
        )


@lean_kernel
def _add_rows(
    cells: Array, places: Array, order: Array, values: Array, rows: Array, y: Array, w: Array, sums: Array
) -> int:
    """Add to cells of counts (width 1) or of moments, up to the first row of a new class."""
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
