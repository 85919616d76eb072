"""A dict as one row of Cells: the general way, for any keys and values."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from streamml.core.errors import InputError
from streamml.features import values as scalars
from streamml.features.cells import BAG, NO_BAGS, Cells, make_layout
from streamml.features.columns import MAX_DEPTH, Column, Columns, refuse_twins
from streamml.features.hashing import mix, text_key
from streamml.features.rows import CATEGORY, NUMBER, WORD, Rows, concat_rows
from streamml.features.settings import Features
from streamml.features.strings import Strings, count_strings
from streamml.features.words import split_words

SEQUENCES = (list, tuple, set, frozenset)


class DictRow:
    """Reads `x`, given the kinds of the columns met so far.

    `leaves` holds a (column, form, cell, source) for each value that is present, in canonical order.
    """

    def __init__(self, x: Mapping[Any, Any], columns: Columns, kinds: Mapping[str, str]) -> None:
        if not hasattr(x, "items"):
            raise InputError(f"a row must be a dict of column names and values, not a {type(x).__name__}")
        self._columns, self._kinds = columns, kinds
        self.leaves: list[tuple[Column, int, float, Any]] = []
        self.new_columns: dict[str, str] = {}
        self._bags: list[Rows] = []
        for name, value in x.items():
            self._add(columns[name], value)
        self.leaves.sort(key=lambda leaf: leaf[0].order)

    def cells(self, features: Features) -> Cells:
        names = [leaf[0].name for leaf in self.leaves]
        refuse_twins(names)
        fields = [part for place, leaf in enumerate(self.leaves) for part in (place, leaf[1], leaf[0].key)]
        values = np.array([leaf[2] for leaf in self.leaves], np.float64).reshape(-1, 1)
        bags = concat_rows(self._bags) if len(self._bags) > 1 else (self._bags or [NO_BAGS])[0]
        return Cells(make_layout(features, names, fields), values, bags)

    def feature_names(self, features: Features) -> dict[int, str]:
        """A readable name for each key of the row."""
        named = [dict(_named_keys(*leaf)) for leaf in self.leaves]
        names = {key: name for column in named for key, name in column.items()}
        for left, right in self.cells(features).layout.crosses:
            for left_key, left_name in named[left].items():
                names |= {mix(left_key, key): f"{left_name} × {name}" for key, name in named[right].items()}
        return names

    def _add(self, column: Column, value: Any) -> None:
        if column.role == "ignore":
            return
        if value.__class__ is not float and value.__class__ is not int:
            value = scalars.plain_value(value)
            if isinstance(value, Mapping):
                for name, inner in value.items():
                    self._add(self._columns.child(column, name), inner)
                return
            if isinstance(value, SEQUENCES):
                return self._add_sequence(column, value)
        if value is None or value != value:
            return
        kind = self._kind(column, scalars.kind_of(value))
        if kind == "number":
            self.leaves.append((column, NUMBER, scalars.to_number(value, column.name), None))
        elif kind == "category":
            self.leaves.append((column, CATEGORY, scalars.category_key(value, column.key), value))
        elif kind == "text":
            self._add_bag(column, [value])
        else:
            seconds, hour, weekday = scalars.time_parts(scalars.to_microseconds(value, column.name))
            self.leaves.append((column, NUMBER, seconds, None))
            for name, code in (("hour", hour), ("weekday", weekday)):
                if (part := self._columns.child(column, name)).role != "ignore":
                    self.leaves.append((part, CATEGORY, scalars.category_key(code, part.key), code))

    def _add_sequence(self, column: Column, sequence: Any) -> None:
        items = list(_flatten(sequence, column.name, column.depth))
        if any(isinstance(item, Mapping) for item in items):
            by_field: dict[Any, list[Any]] = {}
            for item in items:
                for name, inner in item.items() if isinstance(item, Mapping) else [("value", item)]:
                    by_field.setdefault(name, []).append(inner)
            self._add(column, by_field)
        elif not column.role and any(
            isinstance(item, float | np.floating) and item == item for item in items
        ):
            self._add(column, dict(enumerate(items)))  # a vector: each place is a column
        elif present := [item for item in map(scalars.plain_value, items) if item is not None]:
            if (kind := self._kind(column, "category")) not in ("category", "text"):
                raise InputError(f"column {column.name!r} holds single {kind}s, but this is a list")
            self._add_bag(column, present)

    def _add_bag(self, column: Column, items: list[Any]) -> None:
        strings = Strings.from_texts([scalars.spell(item) for item in items])
        if column.role == "text":
            strings = split_words(strings)[0]
        starts = np.array([0, len(strings.offsets) - 1])
        self.leaves.append((column, BAG, len(self._bags), strings))
        self._bags.append(
            count_strings(strings, starts, column.key, WORD if column.role == "text" else CATEGORY)
        )

    def _kind(self, column: Column, natural: str) -> str:
        kind = self._kinds.get(column.name)
        if kind is None:
            kind = self.new_columns[column.name] = column.role or natural
        return kind


def _flatten(sequence: Any, name: str, depth: int) -> Iterator[Any]:
    if depth > MAX_DEPTH:
        raise InputError(f"column {name!r} is nested over {MAX_DEPTH} deep; flatten or ignore it")
    for item in sorted(sequence, key=str) if isinstance(sequence, set | frozenset) else sequence:
        if isinstance(item, (*SEQUENCES, np.ndarray)):
            yield from _flatten(item, name, depth + 1)
        else:
            yield item


def _named_keys(column: Column, form: int, cell: float, source: Any) -> Iterator[tuple[int, str]]:
    if form == NUMBER:
        yield column.key, column.name
    elif form == CATEGORY:
        text = scalars.spell(source)
        yield int(cell), f"{column.name}={text if isinstance(text, str) else text.decode(errors='replace')}"
    else:
        data, offsets = source.data.tobytes(), source.offsets
        for index, text in enumerate(source.to_texts()):
            key = text_key(data[offsets[index] : offsets[index + 1]], column.key)
            yield key, f"{column.name}{':' if column.role == 'text' else '='}{text}"
