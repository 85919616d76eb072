"""Numbers for classes and categories, in order of first appearance."""

import contextlib
import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamml.base import labels
from streamml.base.accumulator import SHORT_COLUMN
from streamml.base.single import short_list
from streamml.core.arrays import Array
from streamml.core.errors import InputError, require
from streamml.core.state import Part, Stateful


class Vocabulary(Stateful):
    """Up to `limit` values. With `pool` all later ones share the code `limit`; otherwise they are refused.

    Reading changes nothing, and returns the new values for `extend`. An absent value has the code NaN.
    """

    _parts = {"values": Part(form=list[str | int | float])}

    def __init__(self, limit: int = labels.MAX_CLASSES, pool: bool = False) -> None:
        require(isinstance(limit, int) and 1 <= limit <= 1_000_000, "max_categories must be 1 to 1,000,000")
        self.limit = limit
        self.pool = pool
        self.values: list[Hashable] = []
        self._restored()

    @property
    def n_codes(self) -> int:
        """How many codes may be in use, the pooled one included."""
        return len(self.values) + (self.pool and len(self.values) == self.limit)

    def read_some(self, values: Iterable[Any]) -> tuple[list[float], list[Hashable]]:
        """The codes of a few values."""
        codes: list[float] = []
        new: dict[str, tuple[float, Hashable]] = {}
        for value in map(labels.plain, values):
            name = labels.class_name(value)
            if value is None:
                codes.append(math.nan)
            elif name in self._by_name:
                codes.append(self._by_name[name])
            elif name in new or len(self.values) + len(new) < self.limit:
                codes.append(new.setdefault(name, (float(len(self.values) + len(new)), value))[0])
            elif self.pool:
                codes.append(float(self.limit))
            else:
                raise InputError(f"there are over {self.limit:,} classes; is this column a number or an id?")
        return codes, [value for _, value in new.values()]

    def read(self, values: Any, w: Array) -> tuple[Array, list[Hashable]]:
        """The codes of a column. A row of weight 0 counts as absent."""
        if (listed := short_list(values, SHORT_COLUMN)) and w.all():
            with contextlib.suppress(KeyError):  # a new value
                return np.array(list(map(self.codes.__getitem__, listed))), []
        distinct, indices = labels.dictionary_of(labels.as_arrow(values))
        if not w.all():
            used, indices = labels.dictionary_of(pa.array(indices, mask=w == 0))
            distinct = distinct.take(used)
        if self.pool and len(self.values) == self.limit and distinct.type in _SPELLED_BY_ARROW:
            return self._look_up(distinct)[indices], []
        codes, new = self.read_some(distinct.to_pylist())
        return np.array(codes).take(indices), new

    def extend(self, new: Iterable[Hashable]) -> None:
        for value in new:
            self._by_name[labels.class_name(value)] = self.codes[value] = float(len(self.values))
            self.values.append(value)

    def learn_one(self, value: Any, w: float) -> float:
        """Read and extend in one step."""
        try:
            return self.codes[value]
        except (KeyError, TypeError):
            pass
        with self._lock:
            (code,), new = self.read_some([value if w else None])
            self.extend(new)
        return code

    def learn(self, values: Any, w: Array) -> Array:
        with self._lock:
            codes, new = self.read(values, w)
            self.extend(new)
        return codes

    def adopt(self, other: "Vocabulary") -> Array:
        """Learn another's values, and return our code for each of its codes, the pooled one included."""
        codes, new = self.read_some(other.values)
        self.extend(new)
        return np.array([*codes, self.limit], np.intp)

    def _look_up(self, distinct: pa.Array) -> Array:
        """With no room left, a million distinct values need not each become a Python object."""
        names = pc.utf8_trim_whitespace(distinct.cast(pa.large_string()))
        places = pc.index_in(names, pa.array(list(self._by_name), pa.large_string())).fill_null(self.limit)
        return np.where(np.asarray(pc.equal(names, "").fill_null(True)), np.nan, np.asarray(places))

    def _restored(self) -> None:
        values, self.values = self.values, []
        require(None not in map(labels.plain, values), "the vocabulary holds an absent value")
        self._by_name: dict[str, float] = {}
        self.codes: dict[Hashable, float] = {}  # for a quick first try with a value as it came
        self.extend(values)
        require(len(self._by_name) == len(values) <= self.limit, "the vocabulary is out of bounds")


_SPELLED_BY_ARROW = {pa.string(), pa.large_string(), pa.int32(), pa.int64(), pa.uint32(), pa.uint64()}


def widened(table: Array, *shape: int) -> Array:
    """The table, padded with zeros to at least this shape in its first axes."""
    padding = [(0, max(wanted - size, 0)) for size, wanted in zip(table.shape, (*shape, 0, 0), strict=False)]
    return np.pad(table, padding) if any(after for _, after in padding) else table
