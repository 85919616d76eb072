"""The keys of users and items, from single ids and from batches alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.base.protocol import Data
from streamml.core.arrays import Array
from streamml.core.arrow import to_arrow, to_numpy
from streamml.core.errors import BadRowsError, InputError, require
from streamml.core.names import canonical, find_column
from streamml.features.batches import Batch, Matrix, as_dicts
from streamml.features.encoder import Encoder
from streamml.features.from_dict import SEQUENCES
from streamml.features.hashing import text_key
from streamml.features.values import plain_value, spell


def id_key(value: Any, column: str, seed: int) -> int:
    """The key of an id, or -1 if it is absent. 7, 7.0 and "7" are one id."""
    if value.__class__ is int or (value.__class__ is str and value):
        return text_key(str(value), seed)
    value = plain_value(value)
    if isinstance(value, (Mapping, *SEQUENCES)) and not isinstance(value, tuple):
        raise InputError(f"column {column!r} must hold single ids, not {value!r:.60}")
    return -1 if value is None else text_key(spell(value), seed)


def read_pairs(encoder: Encoder, batch: Batch, user: str, item: str) -> pa.RecordBatch:
    """A column of keys for the users and one for the items. Other columns are not looked at."""
    if isinstance(batch, Matrix):
        if isinstance(batch.names, range) and len(batch.names) == 2 and not user.isdigit():
            batch = Matrix((user, item), batch.values)
        batch = batch.to_arrow()
    if isinstance(batch, pa.RecordBatch):
        roles = (user, "the user"), (item, "the item")
        batch = batch.select([find_column(name, batch.schema.names, role) for name, role in roles])
    if isinstance(batch, list) or any(pa.types.is_nested(field.type) for field in batch.schema):
        keys = _keys_by_rows(as_dicts(batch), user, item)
    else:
        cells, keys = encoder.cells(batch)[0], np.full((2, batch.num_rows), -1)
        for name, place in zip(cells.layout.names, cells.layout.fields[:, 0], strict=True):
            keys[int(name == item)] = np.fmax(cells.values[place], -1)
    return pa.RecordBatch.from_arrays([to_arrow(column) for column in keys], ["user", "item"])


def keys_of(pairs: Data, rows: Array) -> Array:
    """A row of two keys for each of these rows of `read_pairs`."""
    assert isinstance(pairs, pa.RecordBatch)
    return np.stack([to_numpy(column, np.int64)[rows] for column in pairs.columns], axis=1)


def _keys_by_rows(rows: list[Mapping[Any, Any]], user: str, item: str) -> Array:
    keys, reasons = np.empty((2, len(rows)), np.int64), {}
    for row, x in enumerate(rows):
        try:
            require(isinstance(x, Mapping), f"a row must be a dict with {user!r} and {item!r}")
            if user not in x or item not in x:
                x = {canonical(name): value for name, value in x.items()}
            keys[:, row] = [id_key(x.get(name), name, text_key(name)) for name in (user, item)]
        except InputError as error:
            reasons[row] = str(error)
    if reasons:
        raise BadRowsError(reasons)
    return keys
