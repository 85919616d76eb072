"""The array type of annotations, and Arrow's buffers seen as NumPy arrays."""

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]


def read_only(array: Array) -> Array:
    """A read-only view. numba compiles read-only and writable arrays apart, so inputs use one form."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
