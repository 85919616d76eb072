"""Readable names for the features that a table has just met."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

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
    return np.asarray(rows.keys[:end] + np.int64(IS_NUMBER) * (rows.kinds[:end] == NUMBER))


def names_in_row(encoder: Encoder, x: Mapping[Any, Any], keys: Array) -> list[str]:
    """The names for these of a table's keys, which came in this row."""
    names = encoder.feature_names(x)
    return [names.get(key % IS_NUMBER) or _nameless(key) for key in keys.tolist()]


def _nameless(key: int) -> str:
    """Only the exact pair of values in a cross of two numbers has no name."""
    return f"#{key % IS_NUMBER:08x}"


def new_names(encoder: Encoder, table: FeatureTable, n_named: int, batches: Sequence[Batch]) -> list[str]:
    """The names of the features from place `n_named` on, which came in these batches."""
    names = [""] * (table.size - n_named)
    unnamed = np.arange(table.size + 1) >= n_named
    unnamed[-1] = False  # place -1
    # New columns nearly always show in the first row, which spares encoding the rest again.
    for batch in [_one_row(batches[0], 0), *batches]:
        for find in (_from_strings, _from_rows):
            if not unnamed.any():
                return names
            for place, name in find(encoder, table, batch, unnamed):
                names[place - n_named], unnamed[place] = name, False
    keys = table.keys[n_named : table.size].tolist()
    return [name or _nameless(key) for name, key in zip(names, keys, strict=True)]


def _one_row(batch: Batch, row: int) -> list[Mapping[Any, Any]]:
    if isinstance(batch, Matrix):
        return [dict(zip(batch.names, batch.values[row].tolist(), strict=True))]
    return as_dicts(batch[row : row + 1])


def _firsts(places: Array, unnamed: Array) -> Array:
    """Where each unnamed place first occurs, in order."""
    wanted, firsts = np.flatnonzero(unnamed[places]), np.full(len(unnamed), len(places))
    np.minimum.at(firsts, places[wanted], wanted)
    return np.sort(firsts[firsts < len(places)])


def _from_strings(
    encoder: Encoder, table: FeatureTable, batch: Batch, unnamed: Array
) -> Iterator[tuple[int, str]]:
    """Most new features are words and categories of string columns, which need no dict a row."""
    if isinstance(batch, list | Matrix):
        return
    for given, array in zip(batch.schema.names, batch.columns, strict=True):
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
        letters, spans = data.data, (places[at].tolist(), offsets[at].tolist(), offsets[at + 1].tolist())
        for place, start, end in zip(*spans, strict=True):
            yield place, prefix + str(letters[start:end], "utf-8", "replace")


def _from_rows(
    encoder: Encoder, table: FeatureTable, batch: Batch, unnamed: Array
) -> Iterator[tuple[int, str]]:
    rows = encoder.rows(batch)[0]
    places = table.places(table_keys(rows))
    entries = _firsts(places, unnamed)
    owners = np.searchsorted(rows.starts, entries, "right") - 1
    last, names = -1, {}
    for row, key, place in np.column_stack([owners, rows.keys[entries], places[entries]]).tolist():
        if row != last:
            last, names = row, encoder.feature_names(_one_row(batch, row)[0])
        if key in names:
            yield place, names[key]
