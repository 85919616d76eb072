"""A batch of one row goes the way of a dict, which has none of a batch's fixed costs."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from streamml.core.errors import InputError
from streamml.features.batches import frame_library

T = TypeVar("T")
_MOST_COLUMNS = 256  # a wider row is read sooner as a matrix
_PLAIN = {bool, int, float, str, type(None)}
_ARROW_TYPES = {
    kind.id
    for kind in (pa.bool_(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.utf8(), pa.large_utf8())
}
_POLARS_TYPES = {"Boolean", "Int32", "Int64", "Float32", "Float64", "String"}


def only_row(X: Any) -> dict[Any, Any] | None:
    """The row, if the frame has just one, with plain values and distinct names."""
    if X.__class__ is list:
        return X[0] if len(X) == 1 and X[0].__class__ is dict else None
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) != 2 or shape[0] != 1 or not 0 < shape[1] <= _MOST_COLUMNS:
        return None
    library, row = frame_library(X), {}
    if library == "numpy" and X.dtype.kind in "biuf":
        row = dict(enumerate(X.tolist()[0]))
    elif library == "pandas":
        row = dict(zip(X.columns.tolist(), X.to_numpy(object)[0].tolist(), strict=True))
    elif library == "polars" and all(type(dtype).__name__ in _POLARS_TYPES for dtype in X.dtypes):
        row = X.row(0, named=True)
    elif library == "pyarrow" and hasattr(X, "schema"):
        columns = [_arrow_list(column) for column in X.columns]
        row = {name: listed[0] for name, listed in zip(X.schema.names, columns, strict=True) if listed}
    return row if len(row) == shape[1] and _PLAIN.issuperset(map(type, row.values())) else None


def short_list(column: Any, most: int) -> list[Any]:
    """The values of a column of up to so many rows, if they are plain; otherwise none."""
    to_list = _way_to_list(column.__class__)
    if to_list is None or (to_list is _numpy_list and column.ndim != 1) or len(column) > most:
        return []
    listed = to_list(column)
    return listed if _PLAIN.issuperset(map(type, listed)) else []


def answer_singly(ask: Callable[[dict[Any, Any]], T], X: Any) -> T | None:
    """The answer if the frame holds one sound row. A bad one is left for the way of batches to word."""
    try:
        return None if (x := only_row(X)) is None else ask(x)
    except InputError:
        return None


def learn_singly(learn_one: Callable[..., object], X: Any, *columns: Any) -> bool:
    """Call `learn_one` if the frame and the columns hold one row, and say whether that was done."""
    return (x := only_row(X)) is not None and _called(learn_one, [x], columns)


def update_singly(update: Callable[..., object], *columns: Any) -> bool:
    """`learn_singly` with no frame."""
    return _called(update, [], columns)


def _called(step: Callable[..., object], arguments: list[Any], columns: tuple[Any, ...]) -> bool:
    for column in columns:
        if not (listed := short_list(column, 1)):
            return False
        arguments += listed
    try:
        step(*arguments)
    except InputError:  # nothing has changed, and the way of batches words the error as it always does
        return False
    return True


@functools.lru_cache(64)
def _way_to_list(kind: Any) -> Callable[[Any], list[Any]] | None:
    if kind is list:
        return list
    if kind is np.ndarray:
        return _numpy_list
    if issubclass(kind, pa.Array | pa.ChunkedArray):
        return _arrow_list
    return getattr(kind, "to_list", None)  # pandas and polars


def _numpy_list(column: Any) -> list[Any]:
    return column.tolist() if column.dtype.kind in "biufU" else []


def _arrow_list(column: Any) -> list[Any]:
    try:
        return column.to_pylist() if column.type.id in _ARROW_TYPES else []
    except UnicodeDecodeError:
        return []
