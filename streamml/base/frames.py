"""Answers for a batch, in the type of frame that the caller gave."""

import functools
from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array
from streamml.core.arrow import to_arrow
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

        return pandas.DataFrame(values, index=X.index, columns=_index(*names).view(), copy=False)
    if library in ("polars", "pyarrow"):
        columns, texts = np.ascontiguousarray(values.T), [_storable(str(name)) for name in names]
        if library == "pyarrow":
            return type(X).from_arrays(list(map(to_arrow, columns)), texts)
        import polars

        return polars.from_numpy(columns, texts, orient="col") if texts else polars.DataFrame()
    return values if library == "numpy" else list(map(dict, map(zip, repeat(names), values.tolist())))


@functools.lru_cache(16, typed=True)
def _index(*names: Hashable) -> Any:
    """Making it takes pandas longer than making the frame."""
    import pandas

    return pandas.Index(list(map(_storable, names)))


def _storable(name: Any) -> Any:
    """A name that came from a dict row may hold a lone surrogate, which no frame can."""
    if isinstance(name, str) and not name.isascii():
        return name.encode(errors="backslashreplace").decode()
    return name
