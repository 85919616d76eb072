"""Hive partitions: each folder named key=value gives its files' rows a column."""

from collections.abc import Sequence
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from streamml.core.arrow import texts_to_arrow, to_arrow
from streamml.core.names import canonical
from streamml.sources.kinds import Kinds
from streamml.sources.protocol import ReadOptions

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_values(names: Sequence[str], options: ReadOptions) -> list[dict[str, pa.Array]]:
    """For each file, its columns of one row. A key is numeric or a date only if it is so in every file."""
    pairs = [_pairs(name) for name in names]
    values: list[dict[str, pa.Array]] = [{} for _ in names]
    for key in dict.fromkeys(key for pair in pairs for key in pair if options.keeps(key)):
        texts = texts_to_arrow([pair.get(key) for pair in pairs])
        misfits: dict[int, str] = {}
        typed = Kinds(options).convert({key: texts}, misfits)[key]
        for place, own in enumerate(values):
            own[key] = (texts if misfits else typed).slice(place, 1)
    return values


def with_partitions(batch: pa.RecordBatch, values: dict[str, pa.Array]) -> pa.RecordBatch:
    """A column that the file itself has is left as it is."""
    if values:
        own, first = set(map(canonical, batch.schema.names)), to_arrow(np.zeros(batch.num_rows, np.int8))
        for key, value in values.items():
            if canonical(key) not in own:
                batch = batch.append_column(key, value.take(first))
    return batch


def _pairs(name: str) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in name.split("/")[:-1] if "=" in folder[1:])
    return {unquote(key): None if value in (_NULL, "") else unquote(value) for key, _, value in pairs}
