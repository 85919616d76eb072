"""The forms of a batch that the encoder reads, and getting any frame into one of them."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array
from streamml.core.errors import InputError, require

BLOCK_CELLS = 1 << 18  # keeps a block's cells and rows in the processor's cache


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
    packages = (cls.__module__.partition(".")[0] for cls in type(X).__mro__)
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow", "numpy")), "")


def blocks(X: Any) -> list[Batch]:
    """Cut an Arrow, pandas or polars frame, a 2-D array or a list of dicts into batches of a handy size."""
    return [block for batch in _batches(X) for block in _cut(batch)]


def _cut(batch: Batch) -> Iterator[Batch]:
    width = (
        len(batch.names)
        if isinstance(batch, Matrix)
        else 32
        if isinstance(batch, list)
        else batch.num_columns
    )
    # Arrow costs time for each column of a block. A power of two would put all columns in one cache set.
    size = max(128 if isinstance(batch, Matrix) else 1024, BLOCK_CELLS // max(width, 16)) | 8
    n_rows = count_rows(batch)
    if 0 < n_rows <= size:
        yield batch
        return
    for start in range(0, n_rows, size):
        piece = slice(start, start + size)
        yield Matrix(batch.names, batch.values[piece]) if isinstance(batch, Matrix) else batch[piece]


def _batches(X: Any) -> list[Batch]:
    if isinstance(X, pa.RecordBatch):
        return [X]
    if isinstance(X, np.ndarray) or (isinstance(X, list) and X and not isinstance(X[0], Mapping)):
        return [_from_numpy(np.asarray(X, dtype=None if isinstance(X, np.ndarray) else object))]
    if isinstance(X, list):
        return [X]
    library = frame_library(X)
    if library == "pandas" and X.ndim == 2:
        return [_from_pandas(X)]
    if library == "polars" and hasattr(X, "to_dicts"):
        import polars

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


def _from_pandas(X: Any) -> Batch:
    names = X.columns.tolist()
    if all(dtype == np.float64 or dtype == np.float32 for dtype in set(X.dtypes.tolist())):
        return Matrix(names, X.to_numpy(np.float64))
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
    rows = zip(*columns, strict=True) if columns else itertools.repeat((), batch.num_rows)
    return [dict(zip(names, row, strict=True)) for row in rows]
