"""Dict rows as Arrow columns, where that changes no value's meaning."""

from itertools import chain
from typing import Any

import pyarrow as pa

from streamml.core.names import canonical
from streamml.sources.decoding import batch_of

FEWEST_ROWS = 8  # below this, Arrow's cost for each column outweighs its speed for each row
_ALIKE = ({str}, {int, float}, {bool})


def quickest_form(rows: list[dict[str, Any]]) -> Any:
    """The batch that a model encodes soonest. Both forms give the same bits."""
    batch = as_columns(rows) if len(rows) >= FEWEST_ROWS else None
    return rows if batch is None else batch


def as_columns(rows: list[dict[str, Any]]) -> pa.RecordBatch | None:
    """None unless the rows are flat and mostly share their keys, and each key has one type of value."""
    names = dict.fromkeys(chain.from_iterable(rows))
    if len(names) * len(rows) > 8 * sum(map(len, rows)) or len(set(map(canonical, names))) < len(names):
        return None
    columns = {}
    for name in names:
        values = [row.get(name) for row in rows]
        types = set(map(type, values)) - {type(None)}
        if not any(types <= alike for alike in _ALIKE):
            return None
        try:
            columns[name] = pa.array(values)
        except (pa.ArrowException, OverflowError):  # whole numbers too long for the column's type
            return None
    return batch_of(columns, len(rows))
