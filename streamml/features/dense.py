"""Named columns at fixed places in a dense matrix, for models that work on distances or splits."""

import functools
import json
import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array
from streamml.core.errors import InputError, require
from streamml.core.state import Part, Stateful
from streamml.features.arrow_columns import raw_values
from streamml.features.cells import BAG, Cells, Layout
from streamml.features.encoder import MAX_COLUMNS, MAX_PLANS
from streamml.features.rows import NUMBER


class DenseColumns(Stateful):
    """Gives each column the next free place when a learned row first has a value for it.

    A matrix is float64 and row-major, with NaN for an absent value. Where `categorical[place]`, the values
    are categories' 32-bit keys. Texts and lists have no place; with `categories=False`, nor have categories.
    Cells that would bring the columns past `limit` are refused. The owner holds its own lock.

    A model's `_encode` returns `encode(cells)`; its `run` calls `learn`, then `matrix`. A dict goes by `row`.

    >>> from streamml.features.encoder import Encoder
    >>> encoder, columns = Encoder(), DenseColumns()
    >>> columns.row(encoder.cells_one({"b": 2})[0], learn=True)
    array([2.])
    >>> batch = columns.encode(encoder.cells(pa.record_batch({"a": [1, None], "b": [3, 4]}))[0])
    >>> columns.learn(batch, np.arange(2))
    [0]
    >>> columns.names, columns.matrix(batch).tolist()
    (['b', 'a'], [[3.0, 1.0], [4.0, nan]])
    """

    _parts = {"names": Part(form=list[str]), "categorical": Part(form=list[bool])}

    def __init__(self, limit: int = MAX_COLUMNS, categories: bool = True) -> None:
        self.limit = limit
        self.categories = categories
        self.names: list[str] = []
        self.categorical: list[bool] = []
        self._restored()

    @property
    def width(self) -> int:
        return len(self.names)

    def encode(self, cells: Cells) -> pa.RecordBatch:
        """The cells in a form that can wait: it names its own columns, so later places do not affect it."""
        sources, names, categorical = self._usable(cells.layout)
        in_order = np.array_equal(sources, np.arange(len(cells.values)))
        values = (cells.values if in_order else cells.values[sources]).T
        return _as_batch(names, values if names else np.zeros((len(values), 1)), categorical)

    def learn(self, batch: pa.RecordBatch, rows: Array) -> list[int]:
        """Place the new columns of these rows, taken in this order.

        Returns, for each new place, the index into `rows` at which it was needed.
        """
        names, categorical, values = _opened(batch)
        new = [] if names == self.names else [at for at, name in enumerate(names) if name not in self._places]
        if not new or not len(rows):
            return []
        present = ~np.isnan(values[:, new])[rows]
        firsts = zip(present.argmax(axis=0).tolist(), present.max(axis=0).tolist(), new, strict=True)
        arrivals = sorted((first, natural_order(names[at]), at) for first, seen, at in firsts if seen)
        return [first for first, _, at in arrivals if self._place(names[at], categorical[at])]

    def matrix(self, batch: pa.RecordBatch) -> Array:
        """The batch as (rows, `width`). It may be the batch's own memory: do not write to it."""
        names, _, values = _opened(batch)
        if names == self.names:
            return values if names else values[:, :0]
        return _gathered(values, self._sources(names, range(len(names))))

    def row(self, cells: Cells, learn: bool = False) -> Array:
        """The one row of `Encoder.cells_one`, as a new array of `width` numbers."""
        layout = cells.layout
        route = self._routes.get(id(layout))
        if route is None or (learn and route[3]):
            sources, names, categorical = self._usable(layout)
            new = [at for at, name in enumerate(names) if name not in self._places] if learn else []
            for at in sorted(new, key=lambda at: natural_order(names[at])):
                if not np.isnan(cells.values[sources[at], 0]):
                    self._place(names[at], categorical[at])
            order = self._sources(names, sources)
            if len(self._routes) >= MAX_PLANS:
                self._routes.clear()
            # Holding the layout keeps its id from being used again.
            unplaced = any(name not in self._places for name in names)
            route = self._routes[id(layout)] = layout, order, bool((order >= 0).all()), unplaced
        return cells.values.take(route[1]) if route[2] else _gathered(cells.values.T, route[1])[0]

    def places_of(self, names: Sequence[str]) -> Array:
        """The place of each name, or -1."""
        return np.array([self._places.get(name, -1) for name in names], np.int64)

    def _usable(self, layout: Layout) -> tuple[list[int], list[str], list[bool]]:
        forms = layout.fields[:, 1]
        used = np.flatnonzero(forms != BAG if self.categories else forms == NUMBER)
        used = used[layout.fields[used, 0].argsort()]
        names = [layout.names[at] for at in used.tolist()]
        if self.width + len(names) > self.limit and len({*names, *self.names}) > self.limit:
            raise InputError(f"this model takes at most {self.limit:,} columns; ignore some")
        return layout.fields[used, 0].tolist(), names, (forms[used] != NUMBER).tolist()

    def _sources(self, names: Sequence[str], sources: Sequence[int]) -> Array:
        """For each place, where its value comes from, or -1."""
        order = np.full(self.width + 1, -1)
        order[self.places_of(names)] = sources
        return order[:-1]

    def _place(self, name: str, is_category: bool) -> bool:
        if self.width == self.limit:
            return False
        self._places[name] = self.width
        self.names.append(name)
        self.categorical.append(is_category)
        self._routes.clear()
        return True

    def _merge_parts(self, others: Sequence[Self], base: Self) -> dict[str, Any]:
        """All columns, in order of appearance. The owner moves each worker's values by `places_of`."""
        kinds = {
            name: kind
            for one in (base, *others)
            for name, kind in zip(one.names, one.categorical, strict=True)
        }
        return {"names": list(kinds), "categorical": list(kinds.values())}

    def _restored(self) -> None:
        self._places = {name: place for place, name in enumerate(self.names)}
        sound = len(self._places) == self.width == len(self.categorical) <= self.limit
        require(sound, f"the columns are not distinct, or over {self.limit:,}")
        # By a layout's id: the layout, `_sources`, whether none is -1, and whether a column is new.
        self._routes: dict[int, tuple[Layout, Array, bool, bool]] = {}


def _as_batch(names: Sequence[str], values: Array, categorical: Sequence[bool]) -> pa.RecordBatch:
    # One column of lists, named by a description: thousands of Arrow columns would be slow to make.
    values = np.ascontiguousarray(values, np.float64)
    flat = pa.Array.from_buffers(pa.float64(), values.size, [None, pa.py_buffer(values)])
    lists = pa.FixedSizeListArray.from_arrays(flat, values.shape[1])
    return pa.RecordBatch.from_arrays([lists], [json.dumps([names, categorical])])


def natural_order(name: str) -> tuple[list[str], str]:
    """Columns that arrive together are placed in this order. "x2" precedes "x10", as in most matrices."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)], name


@functools.lru_cache(8)
def _described(description: str) -> Any:
    return json.loads(description)


def _opened(batch: pa.RecordBatch) -> tuple[list[str], list[bool], Array]:
    names, categorical = _described(batch.schema.names[0])
    lists = batch.column(0)
    values = raw_values(lists.values, np.float64).reshape(-1, max(len(names), 1))
    return names, categorical, values[lists.offset : lists.offset + len(lists)]


def _gathered(values: Array, sources: Array) -> Array:
    if not values.shape[1]:
        return np.full((len(values), len(sources)), np.nan)
    matrix: Array = values.take(sources, axis=1)
    matrix[:, sources < 0] = np.nan
    return matrix
