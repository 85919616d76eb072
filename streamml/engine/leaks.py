"""Finds columns, or an order of the rows, that all but give the label away."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamml.base.protocol import Target
from streamml.core.arrays import Array
from streamml.core.arrow import to_arrow, to_numpy
from streamml.engine.columns import take_rows
from streamml.engine.sample import Sample

THRESHOLD = 0.9
_FEWEST_ROWS = 50
_FEWEST_IN_MINORITY = 10


def find_leaks(sample: Sample, target: Target) -> list[str]:
    """Name the columns by which rows, once sorted, nearly always have their neighbour's label."""
    if target == "cluster":
        return []
    values: dict[tuple[str, pa.DataType], list[pa.Array]] = defaultdict(list)
    labels: dict[tuple[str, pa.DataType], list[Array]] = defaultdict(list)
    first = 0
    for piece in sample.pieces:
        y = sample.y[first : first + piece.num_rows]
        first += piece.num_rows
        known = np.flatnonzero(~np.isnan(y))
        table = pa.Table.from_batches([take_rows(piece, known)])
        while any(pa.types.is_struct(kind) for kind in table.schema.types):
            table = table.flatten()
        for field, column in zip(table.schema, table.columns, strict=True):
            if not pa.types.is_nested(field.type):
                values[field.name, field.type] += column.chunks
                labels[field.name, field.type].append(y[known])
    leaks = (
        name
        for (name, kind), chunks in values.items()
        if _dependence(pa.chunked_array(chunks, kind), np.concatenate(labels[name, kind]), target) > THRESHOLD
    )
    return list(dict.fromkeys(leaks))


def comes_in_runs(sample: Sample, target: Target) -> bool:
    """Whether the order of the stream itself is such a column."""
    y = sample.y[~np.isnan(sample.y)]
    places = pa.chunked_array([to_arrow(np.arange(len(y)))])
    return target in ("binary", "multiclass") and _dependence(places, y, target) > THRESHOLD


def _dependence(column: pa.ChunkedArray, y: Array, target: Target) -> float:
    """1 - (how much neighbours differ) / (how much any two rows differ), after Chatterjee 2021."""
    if len(y) < _FEWEST_ROWS:
        return 0.0
    _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    if len(y) - sizes.max() < _FEWEST_IN_MINORITY:
        return 0.0
    try:
        ranks = to_numpy(pc.rank(column.combine_chunks(), tiebreaker="dense"), np.int64)
    except pa.ArrowException:  # a type that has no order
        return 0.0
    # Ties are shuffled, or labels that come in runs would look predictable from any column.
    order = np.argsort(ranks * len(y) + np.random.default_rng(0).permutation(len(y)))
    if target == "regression":
        places = (np.cumsum(sizes) - sizes / 2)[codes]  # ranks, so that no outlier decides
        return float(1 - np.square(np.diff(places[order])).mean() / (2 * places.var()))
    return float(1 - (np.diff(codes[order]) != 0).mean() / (1 - np.square(sizes / len(y)).sum()))
