"""The check that encoded rows hold counts."""

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import BadRowsError
from streamml.core.jit import lean_kernel
from streamml.features.encoder import Encoder
from streamml.features.rows import Rows


def refuse_negative(rows: Rows, encoder: Encoder, remedy: str) -> None:
    """Raise `BadRowsError` for every row that holds a negative number."""
    if not _any_negative(rows.values, rows.starts):
        return
    names = column_names(encoder)
    entries = np.flatnonzero(rows.values[: rows.starts[-1]] < 0)[::-1]
    reasons = {}
    for row, entry in zip(np.searchsorted(rows.starts, entries, "right") - 1, entries, strict=True):
        name = names.get(int(rows.keys[entry]))
        where = "a cross" if name is None else f"column {name!r}"
        reasons[int(row)] = f"{where} holds {rows.values[entry]:g}, but {remedy}"
    raise BadRowsError(reasons)


def column_names(encoder: Encoder) -> dict[int, str]:
    """The name for the key of each column that was read lately."""
    return {column.key: column.name for column in encoder._columns.values()}


@lean_kernel
def _any_negative(values: Array, starts: Array) -> bool:
    found = False
    for entry in range(starts[-1]):
        found |= values[entry] < 0
    return found
