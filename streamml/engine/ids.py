"""Event ids as 64-bit keys. The number 12 and the texts " 12" and "12.0" are one id."""

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array, read_only
from streamml.core.arrow import has_value
from streamml.core.errors import BadRowsError, InputError
from streamml.core.jit import lean_kernel
from streamml.engine.columns import decoded


def read_ids(column: pa.Array) -> Array:
    """A key for each id. `BadRowsError` lists the rows that have none."""
    column = decoded(column)
    if isinstance(column, pa.ExtensionArray):  # UUIDs
        column = column.storage
    try:
        if pa.types.is_floating(column.type):  # pandas turns whole numbers with gaps into these
            column = column.cast(pa.int64(), safe=False) if _whole(column) else column
        if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
            column = column.cast(pa.large_string())
        column = column.cast(pa.large_binary())
    except pa.ArrowException as error:
        raise InputError(f"--id must name a column of text or numbers, not of {column.type}") from error
    _, ends, content = column.buffers()
    keys = np.zeros(len(column), np.uint64)
    if len(column) and content is not None:
        bounds = np.frombuffer(ends, np.int64, len(column) + 1, column.offset * 8)
        _hash_texts(read_only(np.frombuffer(content, np.uint8)), read_only(bounds), keys)
    if len(absent := np.flatnonzero((keys == 0) | ~has_value(column))):
        raise BadRowsError(dict.fromkeys(absent.tolist(), "the id is missing"))
    return keys


def _whole(column: pa.Array) -> bool:
    try:
        column.cast(pa.int64())
    except pa.ArrowInvalid:
        return False
    return True


@lean_kernel
def _hash_texts(content: Array, bounds: Array, keys: Array) -> None:
    # 32-bit MurmurHash3, which features use, would confuse a hundred pairs among a million ids.
    for row in range(len(keys)):
        start, end = bounds[row], bounds[row + 1]
        while start < end and content[start] == 32:
            start += 1
        while start < end and content[end - 1] == 32:
            end -= 1
        if end - start > 2 and content[end - 2] == 46 and content[end - 1] == 48:  # ".0", as pandas writes
            digit = start
            while 48 <= content[digit] <= 57:
                digit += 1
            if digit == end - 2:
                end = digit
        key = np.uint64(end - start) * np.uint64(0x9E3779B97F4A7C15)
        for at in range(start, end):
            key = (key ^ np.uint64(content[at])) * np.uint64(0xBF58476D1CE4E5B9)
            key ^= key >> np.uint64(32)
        keys[row] = key
