"""The forms of a batch that the encoder reads, and getting any frame into one of them."""

import functools
import operator
import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, repeat
from types import NoneType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array
from streamml.core.errors import InputError, require
from streamml.core.names import canonical

BLOCK_CELLS = 1 << 18  # keeps a block's cells and rows in the processor's cache
_FEWEST_DICTS = 4
_FLOATS = {np.dtype(np.float64), np.dtype(np.float32)}
_ARROW_TYPES: dict[frozenset[type], pa.DataType] = {
    frozenset(): pa.null(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
    frozenset([str]): pa.large_string(),
}


class Matrix(NamedTuple):
    """Numbers only, so that no Arrow column need be made for each."""

    names: Sequence[Any]
    values: Array  # (rows, columns)

    def to_arrow(self) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays(list(map(pa.array, self.values.T)), list(map(str, self.names)))


Batch: TypeAlias = pa.RecordBatch | Matrix | list[Mapping[Any, Any]]


def count_rows(batch: Batch) -> int:
    return len(batch.values if isinstance(batch, Matrix) else batch)


def frame_library(X: Any) -> str:
    """The package that X's type comes from, found without importing it."""
    return _library(X.__class__)


@functools.lru_cache(64)
def _library(frame_type: type) -> str:
    packages = (cls.__module__.partition(".")[0] for cls in frame_type.__mro__)
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow", "numpy")), "")


def blocks(X: Any, larger: int = 1) -> list[Batch]:
    """Cut an Arrow, pandas or polars frame, a 2-D array or a list of dicts into batches of a handy size."""
    return [block for batch in _batches(X) for block in _cut(batch, larger * BLOCK_CELLS)]


def _cut(batch: Batch, n_cells: int) -> Iterator[Batch]:
    width = (
        len(batch.names)
        if isinstance(batch, Matrix)
        else 32
        if isinstance(batch, list)
        else batch.num_columns
    )
    # Arrow costs time for each column of a block. A power of two would put all columns in one cache set.
    size = max(128 if isinstance(batch, Matrix) else 1024, n_cells // max(width, 16)) | 8
    n_rows = count_rows(batch)
    if 0 < n_rows <= size:
        yield batch
        return
    for start in range(0, n_rows, size):
        piece = slice(start, start + size)
        yield Matrix(batch.names, batch.values[piece]) if isinstance(batch, Matrix) else batch[piece]


def _batches(X: Any) -> list[Batch]:
    if isinstance(X, pa.RecordBatch | Matrix):
        return [X]
    if isinstance(X, np.ndarray) or (isinstance(X, list) and X and not isinstance(X[0], Mapping)):
        return [_from_numpy(np.asarray(X, dtype=None if isinstance(X, np.ndarray) else object))]
    if isinstance(X, list):
        return [_from_dicts(X)]
    library = frame_library(X)
    if library == "pandas" and X.ndim == 2:
        return [_from_pandas(X)]
    if library == "polars" and hasattr(X, "to_dicts"):
        import polars

        types = set(map(type, X.dtypes))  # the types themselves are slow to hash
        if types and types <= {polars.Float64, polars.Float32}:
            return [Matrix(X.columns, X.to_numpy())]
        X = X.to_arrow(compat_level=polars.CompatLevel.newest())
    if isinstance(X, pa.Table):
        return X.to_batches() if X.num_columns else [[{}] * X.num_rows]
    raise InputError(
        f"X must be an Arrow, pandas or polars frame, a 2-D array or a list of dicts, not {type(X).__name__}"
    )


def _from_numpy(X: Array) -> Batch:
    require(X.ndim == 2, f"an array X must have rows and columns, but its shape is {X.shape}")
    if X.dtype.kind in "biuf" and not np.ma.isMaskedArray(X):
        return Matrix(range(X.shape[1]), X)
    return [dict(enumerate(row)) for row in X.tolist()]


def _from_dicts(rows: list[Any]) -> Batch:
    """Columns are read far faster than rows. They can hold rows that share most keys, each with one type."""
    if len(rows) < _FEWEST_DICTS or set(map(type, rows)) != {dict} or not rows[0]:
        return rows
    names = list(rows[0])
    if cells := _cells_of(rows, names):
        if operator.countOf(map(type, cells), float) == len(cells):
            numbers = np.frombuffer(struct.Struct(f"{len(cells)}d").pack(*cells))
            return Matrix(names, numbers.reshape(len(rows), -1).copy())
        columns: list[Sequence[Any]] = [cells[place :: len(names)] for place in range(len(names))]
    else:
        most_names = 4 * sum(map(len, rows)) // len(rows)
        for some in (rows[:16], rows):  # a few rows mostly tell
            if len(names := list(dict.fromkeys(chain.from_iterable(some)))) > most_names:
                return rows
        columns = [[x.get(name) for x in rows] for name in names]
    types = [_ARROW_TYPES.get(frozenset(map(type, column)) - {NoneType}) for column in columns]
    if any(found is None for found in types) or len(set(map(canonical, names))) < len(names):
        return rows
    try:
        return pa.RecordBatch.from_arrays(list(map(pa.array, columns, types)), list(map(str, names)))
    except (pa.ArrowException, OverflowError, UnicodeError):  # huge integers, lone surrogates
        return rows


def _cells_of(rows: list[dict[Any, Any]], names: list[Any]) -> tuple[Any, ...]:
    """The values row after row, if each row has just these keys."""
    if operator.countOf(map(len, rows), len(names)) < len(rows):
        return ()
    picked = map(operator.itemgetter(*names), rows)
    try:
        return tuple(chain.from_iterable(picked) if len(names) > 1 else picked)
    except KeyError:
        return ()


def _from_pandas(X: Any) -> Batch:
    names = X.columns.tolist()
    types = set(X.dtypes.tolist())
    if types <= _FLOATS or types == {np.dtype(np.int64)}:
        return Matrix(names, X.to_numpy(np.float64 if types <= _FLOATS else None))
    try:
        arrays = [pa.array(series.array, from_pandas=True) for _, series in X.items()]
    except (pa.ArrowException, TypeError, OverflowError):  # mixed types, which only rows can hold
        return [dict(zip(names, row, strict=True)) for row in X.itertuples(index=False)]
    whole = [array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array for array in arrays]
    return pa.RecordBatch.from_arrays(whole, list(map(str, names)))


def as_dicts(batch: Batch) -> list[Mapping[Any, Any]]:
    if isinstance(batch, list):
        return batch
    batch = batch.to_arrow() if isinstance(batch, Matrix) else batch
    names = batch.schema.names
    columns = [column.to_pylist(maps_as_pydicts="lossy") for column in batch.columns]
    rows = zip(*columns, strict=True) if columns else repeat((), batch.num_rows)
    return [dict(zip(names, row, strict=True)) for row in rows]
