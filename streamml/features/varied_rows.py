"""The quick way from dicts to Rows where the keys vary, and values are numbers or categories.

Each key is looked up once, for a record of bytes. A kernel reads the records and puts each row in order.
"""

import math
import struct
from collections.abc import Iterable, Mapping
from itertools import chain, compress, repeat
from typing import Any

import mmh3
import numpy as np

from streamml.core.arrays import Array
from streamml.core.jit import bind, helper, lean_kernel
from streamml.features.cells import MAX_ROW_ENTRIES, MAX_UNSCALED
from streamml.features.columns import MAX_CACHED_NAMES, Columns
from streamml.features.rows import CATEGORY, NUMBER, Rows, empty_rows, starts_from_lengths

# What a column may hold. From `_NEW` on, the code also counts the new columns of one call.
_OTHER, _NUMBERS, _CATEGORIES, _EITHER, _NEW = range(5)
_CODES = {"number": _NUMBERS, "category": _CATEGORIES}
_KEY, _CODE, _SOURCE, _PREFIX, _NAME = range(5)  # the columns of a table of entries
_END = 0xFF  # of a name, as UTF-8 has no such byte
_head = struct.Struct("<II").pack
_PLAIN_NUMBERS = {int, float, bool}
_MOST_ENTRIES = 1 << 14  # of a single row


class VariedRows(dict[Any, bytes]):
    """For each name given, its record: its key, its code, and the text that it sorts by.

    It holds for as long as `kinds` only grows, up to `max_columns`.
    """

    def __init__(self, columns: Columns, kinds: Mapping[str, str], max_columns: int) -> None:
        self._columns, self._kinds, self._max_columns = columns, kinds, max_columns
        self._new: dict[str, int] = {}
        self._passing: list[Any] = []
        self._capacity = 0

    def __missing__(self, given: Any) -> bytes:
        order, name, key, role, _ = self._columns[given]
        if role or name in self._kinds:
            code = _OTHER if role else _CODES.get(self._kinds[name], _OTHER)
        elif len(self._kinds) >= self._max_columns:
            code = _EITHER
        else:
            code = self._new.setdefault(name, _NEW + len(self._new))
            self._passing.append(given)
        record = self[given] = _head(key, code) + order.encode(errors="surrogatepass") + b"\xff"
        return record

    def read_one(self, x: dict[Any, Any]) -> tuple[Rows, dict[str, str]] | None:
        """A row of nothing but numbers, valid until the next call, and the kinds of its new columns."""
        size = len(x)
        if size > _MOST_ENTRIES or not _PLAIN_NUMBERS.issuperset(map(type, values := x.values())):
            return None
        try:
            if not math.hypot(*values) <= MAX_UNSCALED:
                return None
        except OverflowError:
            return None
        records = self._records(x)
        if size > self._capacity or not self._capacity:
            self._grow(2 * size + 1, records)
        struct.pack_into(f"{size}d", self._buffer, 0, *values)
        self._rows.starts[1] = size
        return (self._rows, dict.fromkeys(self._new, "number")) if self._arrange(records) else None

    def read(self, batch: list[Any]) -> tuple[Rows, dict[str, tuple[str, Array]]] | None:
        """The rows and their new columns, or None if the batch needs the general way."""
        if set(map(type, batch)) != {dict}:
            return None
        lengths = np.fromiter(map(len, batch), np.int64, len(batch))
        values = list(chain.from_iterable(map(dict.values, batch)))
        types, is_text, texts = set(map(type, values)), np.zeros(len(values), bool), []
        if not types <= {*_PLAIN_NUMBERS, str} or lengths.max() > MAX_ROW_ENTRIES:
            return None
        try:
            if str in types:
                flags = list(map(isinstance, values, repeat(str)))
                is_text[:], texts = flags, list(map(str.encode, compress(values, flags)))
                values = [1.0 if flag else value for flag, value in zip(flags, values, strict=True)]
            numbers = np.fromiter(values, np.float64, len(values))
        except (OverflowError, UnicodeEncodeError):
            return None
        if not (all(texts) and (np.abs(numbers) <= MAX_UNSCALED).all()):  # an empty text is absent
            return None
        rows = empty_rows(len(batch), len(values))._replace(starts=starts_from_lengths(lengths))
        table = np.empty((len(values), 5), np.int64)
        if not _arrange(numbers, is_text, table, *rows, self._records(chain.from_iterable(batch))):
            return None
        if texts:
            at = np.empty_like(table[:, _SOURCE])
            at[table[:, _SOURCE]] = np.arange(len(at))
            rows.keys[at[is_text]] = list(map(mmh3.hash, texts, table[is_text, _KEY].tolist(), repeat(False)))
        new_columns = self._new_columns(table[:, _CODE], is_text, lengths) if self._new else {}
        return None if new_columns is None else (rows, new_columns)

    def _records(self, names: Iterable[Any]) -> Array:
        for given in self._passing:  # they may have been admitted since
            self.pop(given, None)
        self._new, self._passing = {}, []
        if len(self) > MAX_CACHED_NAMES:
            self.clear()
        return np.frombuffer(b"".join(map(self.__getitem__, names)), np.uint8)

    def _new_columns(self, codes: Array, is_text: Array, lengths: Array) -> dict[str, Any] | None:
        """The first that there is room for. None if one holds both numbers and text."""
        names, entries = list(self._new), np.flatnonzero(codes >= _NEW)
        places, owners = codes[entries] - _NEW, np.repeat(np.arange(len(lengths)), lengths)[entries]
        holds_text, first_rows = np.zeros(len(names), bool), np.full(len(names), len(lengths))
        holds_text[places[is_text[entries]]] = True
        if (holds_text[places] != is_text[entries]).any():
            return None
        np.minimum.at(first_rows, places, owners)
        in_order = sorted(zip(first_rows.tolist(), names, range(len(names)), strict=True))
        taken = [place for _, _, place in in_order[: self._max_columns - len(self._kinds)]]
        slots = np.full(len(names), -1)  # the last row of `present` takes the others
        slots[taken] = np.arange(len(taken))
        present = np.zeros((len(taken) + 1, len(lengths)), bool)
        present[slots[places], owners] = True
        return {
            names[place]: ("category" if holds_text[place] else "number", present[slot])
            for slot, place in enumerate(taken)
        }

    def _grow(self, capacity: int, records: Array) -> None:
        self._capacity, self._rows, numbers = capacity, empty_rows(1, capacity), np.empty(capacity)
        self._buffer = numbers.data
        fixed = numbers, np.zeros(capacity, bool), np.empty((capacity, 5), np.int64), *self._rows
        self._arrange = bind(_arrange, fixed, records)


@lean_kernel
def _arrange(
    numbers: Array,
    is_text: Array,
    table: Array,
    starts: Array,
    keys: Array,
    values: Array,
    kinds: Array,
    records: Array,
) -> bool:
    """Fill the rows with their columns' keys. False if a value or a name needs the general way.

    In `table`, `_SOURCE` says which given entry each of the rows' is. The rest is in the order given.
    """
    at = 0
    for row in range(len(starts) - 1):
        first, end = starts[row], starts[row + 1]
        for entry in range(first, end):
            at = _read_record(records, at, table, entry)
            code = table[entry, _CODE]
            if code < _EITHER and code != (_CATEGORIES if is_text[entry] else _NUMBERS):
                return False
        _sort(records, table, first, end)
        for entry in range(first, end):
            source = table[entry, _SOURCE]
            if entry > first and not _precedes(records, table, table[entry - 1, _SOURCE], source):
                return False  # two names for one column
            keys[entry], values[entry] = table[source, _KEY], numbers[source]
            kinds[entry] = CATEGORY if is_text[source] else NUMBER
    return True


@helper
def _read_record(records: Array, at: int, table: Array, entry: int) -> int:
    """Returns where the next record starts. The prefix is the name's first 7 bytes as one number."""
    key = code = prefix = np.int64(0)
    for place in range(4):
        key |= np.int64(records[np.uint64(at + place)]) << 8 * place
        code |= np.int64(records[np.uint64(at + 4 + place)]) << 8 * place
    name = at = at + 8
    while records[np.uint64(at)] != _END:
        if at - name < 7:
            prefix |= np.int64(records[np.uint64(at)]) << 8 * (6 - (at - name))
        at += 1
    table[entry, _KEY], table[entry, _CODE], table[entry, _SOURCE] = key, code, entry
    table[entry, _PREFIX], table[entry, _NAME] = prefix, name
    return at + 1


@helper
def _precedes(records: Array, table: Array, left: int, right: int) -> bool:
    ours, theirs = table[np.uint64(left), _PREFIX], table[np.uint64(right), _PREFIX]
    if ours == theirs:
        left, right = table[left, _NAME], table[right, _NAME]
        while records[left] == records[right] and records[left] != _END:
            left, right = left + 1, right + 1
        ours, theirs = (np.int64(records[left]) + 1) & _END, (np.int64(records[right]) + 1) & _END
    return ours < theirs  # type: ignore[no-any-return]


@helper
def _sort(records: Array, table: Array, first: int, end: int) -> None:
    """Shell's method, on the column `_SOURCE`."""
    gap = end - first
    while gap > 1:
        gap = max(gap * 3 // 10, 1) | 1
        for entry in range(first + gap, end):
            moved, to = table[np.uint64(entry), _SOURCE], entry
            while to - gap >= first and _precedes(records, table, moved, table[np.uint64(to - gap), _SOURCE]):
                table[np.uint64(to), _SOURCE] = table[np.uint64(to - gap), _SOURCE]
                to -= gap
            table[np.uint64(to), _SOURCE] = moved
