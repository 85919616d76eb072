"""A RecordBatch as Cells, a column at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamml.core.arrays import Array, recycled
from streamml.core.errors import BadRowsError
from streamml.features import arrow_columns as flat
from streamml.features.cells import BAG, NO_BAGS, Cells, make_layout, oversized_numbers
from streamml.features.columns import Column, Columns, refuse_twins
from streamml.features.rows import CATEGORY, NUMBER, WORD, Rows, concat_rows, starts_from_lengths
from streamml.features.settings import Features
from streamml.features.strings import count_keys, count_strings
from streamml.features.values import category_key, time_parts
from streamml.features.words import split_words

MAX_VECTOR_CELLS = 1 << 26
_LISTS = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray, pa.ListViewArray, pa.LargeListViewArray)


class NeedsRowsError(Exception):
    """The batch holds maps or nested lists, whose columns differ from row to row."""


class ArrowCells:
    """Reads a batch, given the kinds of the columns met so far.

    `dictionaries` carries each column's hashed dictionary from one batch to the next.
    """

    def __init__(
        self, batch: pa.RecordBatch, columns: Columns, kinds: Mapping[str, str], dictionaries: dict[str, Any]
    ):
        self._columns, self._kinds, self._dictionaries = columns, kinds, dictionaries
        self._leaves: list[tuple[Column, int, int]] = []
        self._values = recycled(batch.num_columns * batch.num_rows, np.float64).reshape(batch.shape[::-1])
        self._bags: list[Rows] = []
        self._reasons: dict[int, str] = {}
        self.new_columns: dict[str, tuple[str, Array]] = {}
        for name, array in zip(batch.schema.names, batch.columns, strict=True):
            self._add(columns[name], array)

    def cells(self, features: Features) -> Cells:
        leaves = sorted(self._leaves)
        names = [column.name for column, _, _ in leaves]
        refuse_twins(names)
        fields = [part for column, place, form in leaves for part in (place, form, column.key)]
        bags = concat_rows(self._bags) if len(self._bags) > 1 else (self._bags or [NO_BAGS])[0]
        cells = Cells(make_layout(features, names, fields), self._values[: len(leaves)], bags)
        if self._reasons:
            raise BadRowsError(oversized_numbers(cells) | self._reasons)
        return cells

    def _add(self, column: Column, array: pa.Array) -> None:
        if column.role == "ignore" or array.null_count == len(array):
            return
        arrow_type = array.type
        if arrow_type.id in flat.NUMERIC or arrow_type.id in flat.TEXTUAL:
            self._add_flat(column, array)
        elif isinstance(array, pa.DictionaryArray):
            self._add_dictionary(column, array)
        elif isinstance(array, pa.StructArray):
            for field, child in zip(arrow_type, array.flatten(), strict=True):
                self._add(self._columns.child(column, field.name), child)
        elif isinstance(array, pa.RunEndEncodedArray):
            self._add(column, pc.run_end_decode(array))
        elif isinstance(array, _LISTS) and not isinstance(array, pa.MapArray):
            self._add_lists(column, array)
        elif isinstance(arrow_type, pa.BaseExtensionType) or pa.types.is_nested(arrow_type):
            raise NeedsRowsError
        else:
            self._add_flat(column, array)

    def _add_flat(self, column: Column, array: pa.Array) -> None:
        kind = self._kinds.get(column.name) or column.role or flat.natural_kind(array.type)
        cells = self._new_leaf(column, {"category": CATEGORY, "text": BAG}.get(kind, NUMBER))
        if kind == "number":
            flat.read_numbers(array, column.name, cells, self._reasons)
        elif kind == "time":
            flat.read_times(array, column.name, cells, self._reasons)
            cells = self._split_time(column, cells)
        elif kind == "category":
            flat.read_keys(array, column.key, cells)
        else:
            texts = flat.as_strings(array)
            self._add_bags(
                count_strings(*split_words(texts), column.key, WORD), np.diff(texts.offsets) > 0, cells
            )
            flat.blank_nulls(array, cells)
        self._note(column, kind, cells)

    def _add_dictionary(self, column: Column, array: pa.DictionaryArray) -> None:
        dictionary = array.dictionary
        kind = self._kinds.get(column.name) or column.role or flat.natural_kind(dictionary.type)
        if kind != "category" or dictionary.type.id not in flat.TEXTUAL:
            return self._add(column, array.dictionary_decode())
        identity = [
            dictionary.offset,
            len(dictionary),
            *(part and part.address for part in dictionary.buffers()),
        ]
        known_identity, keys, _ = self._dictionaries.get(column.name, (None, None, None))
        if identity != known_identity:
            if len(dictionary) > 32 * len(array):
                return self._add(column, array.dictionary_decode())
            keys = np.empty(len(dictionary))
            flat.read_keys(dictionary, column.key, keys)
            # Holding the dictionary keeps its addresses from being used again.
            self._dictionaries[column.name] = (identity, keys, dictionary)
        cells = self._new_leaf(column, CATEGORY)
        flat.look_up(keys, array.indices, cells)
        self._note(column, kind, cells)

    def _add_lists(self, column: Column, array: pa.Array) -> None:
        items = array.flatten()
        if isinstance(items, pa.DictionaryArray):
            items = items.dictionary_decode()
        is_vector = pa.types.is_floating(items.type) and not column.role
        is_bag = items.type.id in flat.TEXTUAL or pa.types.is_integer(items.type)
        if not (is_vector or is_bag) or (is_bag and self._kinds.get(column.name, "category") != "category"):
            raise NeedsRowsError
        sizes, lengths = np.empty(len(array)), pc.list_value_length(array)
        flat.read_numbers(lengths, column.name, sizes, {})
        starts = starts_from_lengths(np.nan_to_num(sizes).astype(np.int64))
        if is_vector:
            return self._add_vectors(column, items, starts)
        if column.role == "text":
            raise NeedsRowsError
        keys = np.empty(len(items))
        flat.read_keys(items, column.key, keys)
        bags, cells = count_keys(keys, starts, CATEGORY), self._new_leaf(column, BAG)
        self._add_bags(bags, np.diff(bags.starts) > 0, cells)
        self._note(column, "category", cells)

    def _add_vectors(self, column: Column, items: pa.Array, starts: Array) -> None:
        lengths = np.diff(starts)
        if lengths.max() * len(lengths) > MAX_VECTOR_CELLS:
            raise NeedsRowsError
        numbers, matrix = np.empty(len(items)), np.full((lengths.max(), len(lengths)), np.nan)
        flat.read_numbers(items, column.name, numbers, {})
        matrix.T[np.arange(len(matrix)) < lengths[:, None]] = numbers
        for place, values in enumerate(matrix):
            array = pa.Array.from_buffers(pa.float64(), len(values), [None, pa.py_buffer(values)])
            self._add(self._columns.child(column, place), array)

    def _split_time(self, column: Column, cells: Array) -> Array:
        present = ~np.isnan(cells)
        seconds, hours, weekdays = time_parts(np.where(present, cells, 0).astype(np.int64))
        cells[:] = np.where(present, seconds, np.nan)
        for name, codes in (("hour", hours), ("weekday", weekdays)):
            if (part := self._columns.child(column, name)).role != "ignore":
                keys = np.array([category_key(code, part.key) for code in range(24)], np.float64)
                self._new_leaf(part, CATEGORY)[:] = np.where(present, keys[codes], np.nan)
        return cells

    def _add_bags(self, bags: Rows, present: Array, cells: Array) -> None:
        first = sum(earlier.num_rows for earlier in self._bags)
        cells[:] = np.where(present, np.arange(first, first + len(cells)), np.nan)
        self._bags.append(bags)

    def _new_leaf(self, column: Column, form: int) -> Array:
        place = len(self._leaves)
        if place == len(self._values):
            self._values = np.concatenate([self._values, np.empty_like(self._values)])
        self._leaves.append((column, place, form))
        return self._values[place]  # type: ignore[no-any-return]

    def _note(self, column: Column, kind: str, cells: Array) -> None:
        if column.name not in self._kinds:
            self.new_columns[column.name] = (kind, ~np.isnan(cells))
