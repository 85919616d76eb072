"""The entries that a selector keeps, laid out as a matrix."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.feature_selection.kernel import IS_NUMBER
from streamml.features.batches import Batch, Matrix

MAX_OUTPUT_CELLS = 1 << 28
# Kept entries: their rows, keys and values. Or a matrix's rows and kept columns, their keys, and the matrix.
Found = tuple[Array | tuple[slice, Array], Array, Array]


def stays_absent(key: Any, sparse: bool) -> Any:
    """Whether a row without this feature gets NaN rather than 0."""
    return (key >= IS_NUMBER) & (not sparse)


def spread_out(keys: Array, sparse: bool, n_rows: int, found: list[Found]) -> Array:
    """A column for each of these keys."""
    require(
        n_rows * len(keys) <= MAX_OUTPUT_CELLS,
        f"{n_rows:,} rows of {len(keys):,} kept features are too many at once; pass fewer rows",
    )
    values, order = np.empty((n_rows, len(keys))), keys.argsort()
    if not all(isinstance(where, tuple) and len(own) == len(keys) for where, own, _ in found):
        values[:] = np.where(stays_absent(keys, sparse), np.nan, 0.0)
    for where, entry_keys, entry_values in found if len(keys) else ():
        columns = order[keys[order].searchsorted(entry_keys).clip(max=len(keys) - 1)]
        shown = keys[columns] == entry_keys
        if not isinstance(where, tuple):
            values[where[shown], columns[shown]] = entry_values[shown]
        elif np.count_nonzero(shown) == len(keys):
            values[where[0]] = entry_values[:, where[1][shown][columns[shown].argsort()]]
        else:
            values[where[0], columns[shown]] = entry_values[:, where[1][shown]]
    return values


def given_names(X: Any, batches: Sequence[Batch]) -> Any:
    """The names of the columns as the caller spells them."""
    if isinstance(X, pa.Table | pa.RecordBatch):
        return X.schema.names
    if batches and isinstance(batches[0], Matrix):
        return batches[0].names
    if hasattr(X, "columns"):
        return X.columns
    rows = X if isinstance(X, list) and X and isinstance(X[0], Mapping) else itertools.chain(*batches)
    return set().union(*rows)
