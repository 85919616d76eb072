"""The array type of annotations, and Arrow's buffers seen as NumPy arrays."""

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Array: TypeAlias = npt.NDArray[Any]
_POOLED_ITEMS = 1 << 14


def recycled(size: int, dtype: Any) -> Array:
    """`np.empty` for what each block needs anew.

    malloc hands large freed arrays back to the system, and touching fresh pages costs more than
    filling them. Arrow's pool keeps them for a moment.
    """
    if size < _POOLED_ITEMS:
        return np.empty(size, dtype)
    return np.frombuffer(pa.allocate_buffer(size * np.dtype(dtype).itemsize), dtype)


def read_only(array: Array) -> Array:
    """A read-only view. numba compiles read-only and writable arrays apart, so inputs use one form."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def writable(values: Any, dtype: Any) -> Array:
    """The other form: contiguous and writable, and a copy only if need be. `np.require` is far slower."""
    array = np.asarray(values, dtype, "C")
    return array if array.flags.writeable else array.copy()
