"""A table of weights by two labels: a confusion matrix, or a contingency table."""

from typing import Any, Self

import numpy as np

from streamml.base.accumulator import Accumulator
from streamml.base.vocabulary import Vocabulary, widened
from streamml.core.arrays import Array, read_only
from streamml.core.errors import require
from streamml.core.jit import lean_kernel
from streamml.core.state import Part


class CrossTable(Accumulator):
    """Records are (row's code, column's code, weight)."""

    _parts = {"_row_labels": Part(), "_column_labels": Part(), "_table": Part(grows=True)}
    _width = 3

    def __init__(self, window: int | None = None) -> None:
        super().__init__(window)
        self._row_labels = Vocabulary()
        self._column_labels = Vocabulary()
        self._table = np.zeros((0, 0))

    def _pair(self, row: Any, column: Any, w: float) -> tuple[float, float, float]:
        try:
            return self._row_labels.codes[row], self._column_labels.codes[column], w
        except (KeyError, TypeError):
            with self._lock:
                (first,), new_rows = self._row_labels.read_some([row if w else None])
                (second,), new_columns = self._column_labels.read_some([column if w else None])
                self._row_labels.extend(new_rows)
                self._column_labels.extend(new_columns)
            return first, second, w

    def _pairs(self, rows: Any, columns: Any, w: Array) -> tuple[Array, Array, Array]:
        first, new_rows = self._row_labels.read(rows, w)
        second, new_columns = self._column_labels.read(columns, w)
        self._row_labels.extend(new_rows)
        self._column_labels.extend(new_columns)
        return first, second, w

    def _count(self, *columns: Array) -> None:
        self._add(*columns)

    def _add(self, rows: Array, columns: Array, w: Array) -> None:
        self._table = widened(self._table, int(rows.max(initial=-1)) + 1, int(columns.max(initial=-1)) + 1)
        _add_pairs(self._table, *(read_only(np.asarray(part, np.float64)) for part in (rows, columns, w)))

    def _adopt(self, other: Self) -> dict[int, Array]:
        return {
            0: self._row_labels.adopt(other._row_labels),
            1: self._column_labels.adopt(other._column_labels),
        }

    def _restored(self) -> None:
        super()._restored()
        sizes = self._row_labels.n_codes, self._column_labels.n_codes
        for axis in self._labelled_axes():
            require(self._table.shape[axis] <= sizes[axis], "the table is larger than its labels")
            self._check_codes(axis, sizes[axis])

    def _labelled_axes(self) -> tuple[int, ...]:
        return 0, 1

    def _absorb(self, other: Self, sign: int) -> None:
        codes = self._adopt(other)
        rows, columns = np.nonzero(other._table)
        self._add(
            codes[0][rows] if 0 in codes else rows, codes[1][columns], sign * other._table[rows, columns]
        )


@lean_kernel
def _add_pairs(table: Array, rows: Array, columns: Array, w: Array) -> None:
    for at in range(len(w)):
        row, column = np.uint32(rows[at]), np.uint32(columns[at])
        total = table[row, column] + w[at]
        # Taking back a cell's last row must leave it empty, whatever the rounding.
        table[row, column] = total if total > -1e-9 * w[at] else 0.0
