"""The quick way from a dict to Rows where the keys vary, and values are numbers, categories or texts."""

import functools
import struct
from collections.abc import Mapping
from itertools import repeat
from operator import itemgetter
from typing import Any

import mmh3

from streamml.features.cells import MAX_UNSCALED
from streamml.features.columns import Columns
from streamml.features.rows import CATEGORY, NUMBER, TASK, WORD, empty_rows
from streamml.features.settings import Features
from streamml.features.words import count_words

MAX_ENTRIES = 1 << 14
_BY_COLUMN = itemgetter(0)


class LooseRow:
    """Writes a row's entries into `rows`, a buffer of its own."""

    def __init__(self, features: Features, columns: Columns) -> None:
        self._features, self._columns = features, columns
        self._grow(64)

    def fill(self, x: dict[Any, Any], kinds: Mapping[str, str]) -> dict[str, str] | None:
        """Return the kinds of the new columns, or None if the row needs the general way."""
        columns, task, murmur, kind_of = self._columns, self._features.task, mmh3.hash, kinds.get
        entries: list[tuple[str, int, float, int]] = []
        new_columns, texts = {}, []
        for given, value in x.items():
            order, name, key, role, _ = columns[given]
            cls = value.__class__
            if value is None or role == "ignore":
                continue
            if cls is str:
                if not value:
                    continue
                natural = role or "category"
                if natural == "text":
                    texts.append((order, key, value))
                else:
                    entries.append(
                        (order, murmur(value, key, False), 1.0, TASK if name == task else CATEGORY)
                    )
            elif (cls is float or cls is int or cls is bool) and not role and abs(value) <= MAX_UNSCALED:
                natural = "number"
                entries.append((order, key, value, NUMBER))
            elif cls is int and role == "category":
                natural = role
                entries.append(
                    (order, murmur(str(value), key, False), 1.0, TASK if name == task else CATEGORY)
                )
            elif cls is float and value != value:
                continue
            else:
                return None
            if (kind := kind_of(name)) != natural:
                if kind is not None:
                    return None
                new_columns[name] = natural
        if len({*map(_BY_COLUMN, entries), *map(_BY_COLUMN, texts)}) < len(entries) + len(texts):
            return None  # two names for one column
        for order, key, text in texts:
            if len(text) > 8 * MAX_ENTRIES:
                return None
            entries += zip(repeat(order), *count_words(text, key), repeat(WORD))
        return new_columns if self._write(entries) else None

    def _write(self, entries: list[tuple[str, int, float, int]]) -> bool:
        size = len(entries)
        if not 0 < size <= MAX_ENTRIES:
            return False
        if size > len(self._keys):
            self._grow(2 * size)
        entries.sort(key=_BY_COLUMN)
        _, keys, values, kinds = zip(*entries, strict=False)
        pack_keys, pack_values = _packers(size)
        pack_keys(self._keys, 0, *keys)
        pack_values(self._values, 0, *values)
        self._kinds[:size], self._starts[1] = bytes(kinds), size
        return True

    def _grow(self, n_entries: int) -> None:
        self.rows = empty_rows(1, n_entries)
        views: list[Any] = [part.data for part in self.rows]
        self._starts, self._keys, self._values, self._kinds = views


@functools.cache
def _packers(size: int) -> tuple[Any, Any]:
    return struct.Struct(f"{size}I").pack_into, struct.Struct(f"{size}d").pack_into
