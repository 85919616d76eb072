"""A batch of nothing but numbers as Cells, at no cost a column."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array, writable
from streamml.features.arrow_columns import NUMERIC
from streamml.features.batches import Matrix
from streamml.features.cells import Cells, make_layout
from streamml.features.columns import Columns, refuse_twins
from streamml.features.rows import NUMBER
from streamml.features.settings import Features


class MatrixPlan:
    """How to read batches with these columns, for as long as the kinds stay as they are.

    `layout` is None if some column is not to be read as a number.
    """

    def __init__(self, header: Any, features: Features, columns: Columns, kinds: Mapping[str, str]) -> None:
        self.header, self.layout = header, None
        names: Sequence[Any] = header
        if isinstance(header, pa.Schema):
            if not all(field.id in NUMERIC and field != pa.float16() for field in header.types):
                return
            names = header.names
        used = sorted((columns[name], place) for place, name in enumerate(names))
        used = [(column, place) for column, place in used if column.role != "ignore"]
        if not used or any(column.role or kinds.get(column.name, "number") != "number" for column, _ in used):
            return
        used_names = [column.name for column, _ in used]
        refuse_twins(used_names)
        fields = [part for column, place in used for part in (place, NUMBER, column.key)]
        self.layout = make_layout(features, used_names, fields)
        self._new = {column.name: place for column, place in used if column.name not in kinds}

    def read(self, batch: Matrix | pa.RecordBatch) -> tuple[Cells, dict[str, tuple[str, Array]]]:
        """The cells, and the new columns."""
        assert self.layout is not None
        if isinstance(batch, Matrix):  # a copy, as the caller may change its array
            values = batch.values.T.astype(np.float64, order="C")
        else:
            values = writable(numbers_of(batch).T, np.float64)
        return Cells(self.layout, values), self.new_columns(values.T)

    def new_columns(self, numbers: Array) -> dict[str, tuple[str, Array]]:
        if not self._new:
            return {}
        present = (numbers == numbers).T
        return {name: ("number", present[at]) for name, at in self._new.items()}


def numbers_of(batch: Matrix | pa.RecordBatch) -> Array:
    """(rows, columns), with NaN for null. It may be the caller's own memory."""
    if isinstance(batch, Matrix):
        return batch.values
    return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()  # type: ignore[no-any-return]


def header_of(batch: Matrix | pa.RecordBatch) -> Any:
    """What a plan is made for."""
    return batch.names if isinstance(batch, Matrix) else batch.schema
