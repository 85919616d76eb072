"""Small operations on Arrow batches. None converts through pandas, whose import would take a second."""

from collections.abc import Collection

import pyarrow as pa

from streamml.core.arrays import Array
from streamml.core.arrow import to_arrow
from streamml.core.errors import require
from streamml.core.names import canonical
from streamml.sources.casting import trimmed


def decoded(column: pa.Array) -> pa.Array:
    """The column without a dictionary or views, which many of Arrow's functions do not take."""
    if pa.types.is_dictionary(column.type):
        return decoded(column.dictionary).take(column.indices)
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string())
    return column.cast(pa.large_binary()) if pa.types.is_binary_view(column.type) else column


def as_strings(column: pa.Array) -> pa.Array | None:
    """As the cells of a CSV file come, or None if the column holds no strings."""
    column = decoded(column)
    return trimmed(column.cast(pa.string())) if column.type in (pa.string(), pa.large_string()) else None


def take_rows(batch: pa.RecordBatch, rows: Array) -> pa.RecordBatch:
    try:
        return batch.take(to_arrow(rows))
    except pa.ArrowNotImplementedError:  # views, at any depth
        return pa.concat_batches([batch.slice(0, 0), *(batch.slice(row, 1) for row in rows.tolist())])


def split_off(batch: pa.RecordBatch, names: Collection[str]) -> tuple[dict[str, pa.Array], pa.RecordBatch]:
    """Those of the named columns that are there, by the names given, and the batch without them."""
    wanted = {canonical(name) for name in names}
    while any(_holds(field, wanted) for field in batch.schema if "." in "".join(wanted)):
        (batch,) = pa.Table.from_batches([batch]).flatten().to_batches()
    places = {canonical(name): at for at, name in enumerate(batch.schema.names)}
    for at, name in enumerate(batch.schema.names if len(places) < batch.num_columns else ()):
        twice = canonical(name) in wanted and places[canonical(name)] != at
        require(not twice, f"two columns are named {name!r:.60} (letter case and spaces aside); rename one")
    found = {name: batch.column(places[canonical(name)]) for name in names if canonical(name) in places}
    others = [at for at, name in enumerate(batch.schema.names) if canonical(name) not in wanted]
    return found, batch.select(others)


def column_names(fields: pa.Schema | pa.StructType) -> list[str]:
    """Every name by which a column can be meant, the dotted ones inside structs included."""
    names = []
    for field in fields:
        inner = column_names(field.type) if pa.types.is_struct(field.type) else []
        names += [field.name, *(f"{field.name}.{name}" for name in inner)]
    return names


def _holds(field: pa.Field, wanted: set[str]) -> bool:
    prefix = f"{canonical(field.name)}."
    return pa.types.is_struct(field.type) and any(name.startswith(prefix) for name in wanted)
