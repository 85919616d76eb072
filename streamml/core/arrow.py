"""Arrow arrays to and from NumPy and Python, without `pa.array`, which spends a second importing pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array


def to_arrow(values: Array, present: Array | None = None) -> pa.Array:
    """Numbers or booleans as an Arrow array, null where `present` is false."""
    content = _bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if present is None else _bitmap(present)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, content])


def texts_to_arrow(texts: Sequence[str | None]) -> pa.Array:
    encoded = [text.encode(errors="replace") if text else b"" for text in texts]
    ends = np.cumsum([0, *map(len, encoded)]).astype(np.int32)
    validity = _bitmap(np.array([text is not None for text in texts])) if None in texts else None
    buffers = [validity, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def to_numpy(column: pa.Array, dtype: Any) -> Array:
    """The values of a fixed-width column, in place. Those under nulls mean nothing."""
    if not len(column):
        return np.empty(0, dtype)
    values: Array = np.frombuffer(column.buffers()[1], dtype, column.offset + len(column))
    return values[column.offset :]


def to_flags(column: pa.Array) -> Array:
    """A boolean column that has no nulls."""
    bits = np.frombuffer(column.buffers()[1] or b"", np.uint8)
    flags = np.unpackbits(bits, count=column.offset + len(column), bitorder="little")
    return flags[column.offset :].view(bool)


def has_value(column: pa.Array) -> Array:
    return to_flags(column.is_valid()) if column.null_count else np.ones(len(column), bool)


def _bitmap(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
