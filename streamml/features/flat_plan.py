"""The quick way from a dict to Cells, for keys seen before that hold single numbers and categories."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import mmh3
import numpy as np

from streamml.core.jit import bind
from streamml.features.cells import NO_BAGS, Cells, assemble, count_entries, make_layout
from streamml.features.columns import Columns
from streamml.features.rows import CATEGORY, NUMBER, empty_rows
from streamml.features.settings import Features
from streamml.features.values import category_key, plain_value

_SCALARS = (str, bytes, int, float)


class FlatPlan:
    """Packs the values of dicts with these keys straight into buffers of its own."""

    def __init__(self, keys: Sequence[Any], features: Features, columns: Columns, kinds: Mapping[str, str]):
        used = [columns[key] for key in keys]
        places: dict[str | None, list[int]] = {"number": [], "category": [], None: []}
        for place, column in enumerate(used):
            if column.role != "ignore":
                kind = kinds.get(column.name)
                places[kind if kind in places else None].append(place)
        numbers, categories = places["number"], places["category"]
        self.only_numbers = len(numbers) == len(used)
        self._numbers, self._categories, self._others = map(_picker, places.values())
        self._seeds = [used[place].key for place in categories]

        packed = sorted((used[place], slot) for slot, place in enumerate(numbers + categories))
        fields = [(slot, NUMBER if slot < len(numbers) else CATEGORY, column.key) for column, slot in packed]
        layout = make_layout(features, [column.name for column, _ in packed], [n for f in fields for n in f])
        self.cells = Cells(layout, np.empty((len(packed), 1)))
        self.rows = empty_rows(1, count_entries(self.cells))
        self._pack, self._buffer = (
            struct.Struct(f"{len(packed)}d").pack_into,
            self.cells.values.reshape(-1).data,
        )
        bounds = np.empty(len(packed) + 1, np.int64)
        self._assemble = bind(assemble, (self.cells.values, *layout[1:], NO_BAGS, self.rows, bounds))

    def fill_numbers(self, x: Mapping[Any, Any]) -> bool:
        """`fill` for a row of nothing but numbers."""
        if self.only_numbers:
            try:
                self._pack(self._buffer, 0, *x.values())
            except struct.error:
                return False
            return self._assemble()
        return False

    def fill(self, x: Mapping[Any, Any]) -> bool:
        """Fill `cells` and `rows`. False means that some value needs the general way."""
        values = tuple(x.values())
        nan, murmur = math.nan, mmh3.hash
        try:
            numbers = [nan if value is None else value for value in self._numbers(values)]
            keys = [
                murmur(value, seed, False) if value.__class__ is str and value else _other_key(value, seed)
                for value, seed in zip(self._categories(values), self._seeds, strict=False)
            ]
            self._pack(self._buffer, 0, *numbers, *keys)
        except (struct.error, TypeError, ValueError):
            return False
        for value in self._others(values):
            if value is not None:
                return False
        return self._assemble()


def _other_key(value: Any, seed: int) -> float:
    if value is None:
        return math.nan
    value = plain_value(value)
    if value is not None and not isinstance(value, _SCALARS):
        raise TypeError
    return category_key(value, seed)


def _picker(places: list[int]) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
