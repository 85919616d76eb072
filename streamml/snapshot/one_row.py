"""Predicting one row at a time, on buffers that are bound to the kernels once."""

from collections.abc import Callable, Sequence

import numpy as np

from streamml.core.arrays import Array
from streamml.features.cells import Cells
from streamml.features.dense import DenseColumns
from streamml.features.encoder import MAX_PLANS
from streamml.snapshot.columns import without_bags
from streamml.snapshot.fitted import Fitted


class OneRow:
    """Valid for as long as the fitted model is. `more` goes to its predictor's `bound`."""

    def __init__(self, fitted: Fitted, columns: DenseColumns, *more: Array) -> None:
        self._coding, self._columns, width = fitted.coding, columns, len(fitted.coding.plan)
        self._raw, self._inputs = np.empty(width), np.empty((1, fitted.coding.n_inputs))
        self._code = fitted.coding.bound(np.arange(width), self._raw[None], self._inputs)
        self._answer = fitted.predictor.bound(self._inputs, *more)
        self._readers: dict[int, tuple[Callable[[], None], Cells]] = {}

    def from_row(self, row: Array) -> Sequence[float]:
        self._raw[:] = row[: len(self._raw)]
        self._code()
        return self._answer()

    def from_cells(self, cells: Cells, new_columns: object) -> Sequence[float]:
        """Takes what `Encoder.cells_one` returns: with None, the cells are a buffer that it reuses."""
        if new_columns is not None:
            return self.from_row(self._columns.row(without_bags(cells)))
        (self._readers.get(id(cells)) or self._reader(cells))[0]()
        return self._answer()

    def _reader(self, cells: Cells) -> tuple[Callable[[], None], Cells]:
        if len(self._readers) >= MAX_PLANS:
            self._readers.clear()
        numbered = cells._replace(values=np.arange(len(cells.values), dtype=float)[:, None])
        sources = np.nan_to_num(self._columns.row(numbered), nan=-1).astype(np.int64)
        # Holding the cells keeps their id from being used again.
        self._readers[id(cells)] = (
            self._coding.bound(sources, cells.values.reshape(1, -1), self._inputs),
            cells,
        )
        return self._readers[id(cells)]
