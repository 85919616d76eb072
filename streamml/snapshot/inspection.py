"""Looking into a snapshot and its fitted model."""

import os
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.files import replacing
from streamml.core.sizes import whole
from streamml.features.dense import DenseColumns
from streamml.snapshot.buffers import Snapshot
from streamml.snapshot.columns import CategoryNames
from streamml.snapshot.fitted import HEAD, Fitted, W, Y


def as_table(
    snapshot: Snapshot, places: DenseColumns, names: CategoryNames, labels: Callable[[Array], pa.Array]
) -> pa.Table:
    rows = snapshot.rows().reshape(snapshot.held, HEAD + places.width)
    columns = []
    for name, categorical, values in zip(places.names, places.categorical, rows[:, HEAD:].T, strict=True):
        column = pa.array(values, mask=np.isnan(values))
        if categorical:
            coded = column.dictionary_encode()
            column = pa.array(names.spell(name, np.asarray(coded.dictionary)), pa.string()).take(
                coded.indices
            )
        columns.append(column)
    columns += [labels(rows[:, Y]), rows[:, W] * snapshot.weights(), snapshot.positions()]
    return pa.table(columns, [*places.names, "(label)", "(weight)", "(position)"])


def write_parquet(table: pa.Table, path: str | os.PathLike[str]) -> None:
    import pyarrow.parquet

    with replacing(path) as file:
        pyarrow.parquet.write_table(table, file)


def ranked(names: Sequence[str], amounts: Array) -> dict[str, float]:
    return dict(sorted(zip(names, amounts.tolist(), strict=False), key=lambda pair: -pair[1]))


def permutation_importances(
    fitted: Fitted, rows: Array, weights: Array, names: Sequence[str], repeats: int
) -> dict[str, float]:
    """Breiman 2001."""
    require(len(rows) > 1, "the snapshot has no rows that the fit did not see; learn some more")
    repeats, weights = whole("repeats", repeats, 1, 1000), weights * rows[:, W]
    random, rises = np.random.default_rng(0), np.zeros(len(fitted.coding.plan))
    usual = fitted.losses(rows)
    for place in range(len(rises)):
        column = rows[:, HEAD + place].copy()
        for _ in range(repeats):
            rows[:, HEAD + place] = random.permutation(column)
            rises[place] += np.average(fitted.losses(rows) - usual, weights=weights) / repeats
        rows[:, HEAD + place] = column
    return ranked(names, rises)
