"""Answers for a batch, in the type of frame that the caller gave."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array
from streamml.features.batches import frame_library


def series_like(X: Any, values: Array) -> Any:
    """One value a row: a Series, an Arrow array, an ndarray or a list."""
    library = frame_library(X)
    if library == "pandas":
        import pandas

        return pandas.Series(values, index=X.index)
    if library == "polars":
        import polars

        return polars.Series(values.tolist() if values.dtype == object else values, strict=False)
    if library == "pyarrow":
        return pa.chunked_array([pa.array(values)]) if isinstance(X, pa.Table) else pa.array(values)
    return values if library == "numpy" else values.tolist()


def frame_like(X: Any, names: Sequence[Hashable], values: Array) -> Any:
    """A column a name. Arrow and polars spell the names as text; a list of dicts gets a list of dicts."""
    library = frame_library(X)
    if library == "pandas":
        import pandas

        return pandas.DataFrame(values, index=X.index, columns=list(names))
    if library in ("polars", "pyarrow"):
        columns = {str(name): np.ascontiguousarray(values[:, place]) for place, name in enumerate(names)}
        if library == "pyarrow":
            return type(X).from_pydict(columns)
        import polars

        return polars.DataFrame(columns)
    return values if library == "numpy" else [dict(zip(names, row, strict=True)) for row in values.tolist()]
