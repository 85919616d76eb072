"""The difference between two states, which for a large table is only the rows that changed."""

import copy
from typing import Any, NamedTuple

import numpy as np

from streamml.core.arrays import Array
from streamml.core.jit import lean_kernel
from streamml.core.state import Stateful

_SMALL_BYTES = 1 << 14  # an array up to this size goes whole


class Patch(dict[str, Any]):
    """For each part of a `Stateful`: `SomeRows`, the `Patch` of a nested one, or the new value itself."""


class SomeRows(NamedTuple):
    rows: Array  # ascending
    values: Array


def changed_rows(array: Array, base: Array) -> SomeRows:
    """The rows in which two arrays of one shape differ in any bit."""
    word = np.dtype(f"u{np.gcd(array.nbytes // max(len(array), 1), 8)}")
    width = array[:1].nbytes // word.itemsize
    rows = np.empty(len(array) + 1, np.uint32)
    words, base_words = (np.ascontiguousarray(each).reshape(-1).view(word) for each in (array, base))
    rows = rows[: _find_changed(words, base_words, width, rows)].copy()
    return SomeRows(rows, array.take(rows, axis=0))


def difference(state: Stateful, base: Stateful) -> Patch:
    """What turns `base` into `state`. It shares no memory with either."""
    with state._guard(), base._guard():
        return Patch({name: _part(getattr(state, name), getattr(base, name)) for name in state._parts})


def apply(patch: Patch, state: Stateful) -> None:
    """Change `state`, which is the patch's base, in place."""
    with state._guard():
        state._restore({name: _applied(change, getattr(state, name)) for name, change in patch.items()})


def patched(change: Any, base: Any) -> Any:
    """A new state, or a new value of a part, from its base and its change."""
    return _applied(change, copy.deepcopy(base))


def _part(value: Any, base: Any) -> Any:
    if isinstance(value, Stateful) and not value.differences(base):
        return difference(value, base)
    if isinstance(value, np.ndarray) and value.nbytes > _SMALL_BYTES and value.shape == np.shape(base):
        return changed_rows(value, base)
    return copy.deepcopy(value)


def _applied(change: Any, value: Any) -> Any:
    if isinstance(change, Patch):
        apply(change, value)
    elif isinstance(change, SomeRows):
        _as_records(value)[change.rows] = _as_records(change.values)
    else:
        return copy.deepcopy(change)
    return value


def _as_records(array: Array) -> Array:
    """One item a row, which NumPy scatters several times faster than rows of items."""
    if array.ndim != 2 or not array.flags.c_contiguous:
        return array
    return array.view(f"V{array.shape[1] * array.itemsize}")[:, 0]


@lean_kernel
def _find_changed(words: Array, base: Array, width: int, rows: Array) -> int:
    count = 0
    for row in range(len(rows) - 1):
        differs = False
        for at in range(row * width, (row + 1) * width):
            differs |= words[np.uint64(at)] != base[np.uint64(at)]
        rows[np.uint64(count)] = row
        count += differs
    return count
