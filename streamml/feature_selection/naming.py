"""Readable names for the features that a table has just met."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array
from streamml.feature_selection.kernel import IS_NUMBER
from streamml.features.arrow_columns import TEXTUAL
from streamml.features.batches import Batch, Matrix, as_dicts
from streamml.features.encoder import Encoder
from streamml.features.rows import NUMBER, Rows
from streamml.features.strings import Strings, hash_strings
from streamml.features.words import split_words
from streamml.stats.feature_table import FeatureTable


def table_keys(rows: Rows) -> Array:
    """The keys under which a table knows the rows' entries."""
    end = rows.starts[-1]
    return rows.keys[:end] + IS_NUMBER * (rows.kinds[:end] == NUMBER).astype(np.int64)


def new_names(encoder: Encoder, table: FeatureTable, n_named: int, batches: Sequence[Batch]) -> list[str]:
    """The names of the features from place `n_named` on, which came in these batches."""
    names = [f"#{key % IS_NUMBER:08x}" for key in table.keys[n_named : table.size].tolist()]
    unnamed = np.arange(table.size + 1) >= n_named
    unnamed[-1] = False  # place -1
    for batch in batches:
        for find in (_from_strings, _from_rows):
            if not unnamed.any():
                return names
            for place, name in find(encoder, table, batch, unnamed):
                names[place - n_named], unnamed[place] = name, False
    return names


def _firsts(places: Array, unnamed: Array) -> Array:
    """Where each unnamed place first occurs."""
    wanted = np.flatnonzero(unnamed[places])
    return wanted[np.unique(places[wanted], return_index=True)[1]]


def _from_strings(
    encoder: Encoder, table: FeatureTable, batch: Batch, unnamed: Array
) -> Iterator[tuple[int, str]]:
    """Most new features are words and categories of string columns, which need no dict a row."""
    for given, array in zip(batch.schema.names, batch.columns, strict=True) if _is_arrow(batch) else ():
        column = encoder._columns[given]
        kind = encoder.kinds.get(column.name)
        values = array.dictionary if isinstance(array, pa.DictionaryArray) else array
        if kind not in ("text", "category") or values.type.id not in TEXTUAL:
            continue
        strings = Strings.from_arrow(values)
        data, offsets = split_words(strings)[0] if kind == "text" else strings
        keys = np.empty(len(offsets) - 1)
        hash_strings(data, offsets, column.key, keys)
        places = np.where(np.isnan(keys), -1, table.places(np.nan_to_num(keys)))
        at, prefix = _firsts(places, unnamed), column.name + (":" if kind == "text" else "=")
        for place, start, end in np.column_stack([places[at], offsets[at], offsets[at + 1]]).tolist():
            yield place, prefix + str(data.data[start:end], "utf-8", "replace")


def _from_rows(
    encoder: Encoder, table: FeatureTable, batch: Batch, unnamed: Array
) -> Iterator[tuple[int, str]]:
    rows = encoder.rows(batch)[0]
    places = table.places(table_keys(rows))
    entries = np.sort(_firsts(places, unnamed))
    owners = np.searchsorted(rows.starts, entries, "right") - 1
    batch, last, names = batch.to_arrow() if isinstance(batch, Matrix) else batch, -1, {}
    for row, key, place in np.column_stack([owners, rows.keys[entries], places[entries]]).tolist():
        if row != last:
            last, names = row, encoder.feature_names(as_dicts(batch[row : row + 1])[0])
        if key in names:
            yield place, names[key]


def _is_arrow(batch: Batch) -> bool:
    return isinstance(batch, pa.RecordBatch)
