"""What the selectors share: counting features, and passing on those that are kept."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from river import base as river_base

from streamml.base.frames import frame_like
from streamml.base.model import Model
from streamml.base.protocol import Data, Events
from streamml.base.single import answer_singly
from streamml.base.vocabulary import Vocabulary, widened
from streamml.core.arrays import Array, read_only
from streamml.core.errors import require
from streamml.core.state import Part
from streamml.feature_selection import kernel
from streamml.feature_selection.bound import Bound
from streamml.feature_selection.kernel import IS_NUMBER, LABEL, PRODUCTS
from streamml.feature_selection.naming import names_in_row, new_names, table_keys
from streamml.feature_selection.output import Found, given_names, spread_out, stays_absent
from streamml.features.batches import blocks, count_rows
from streamml.features.rows import Rows
from streamml.features.settings import Features
from streamml.stats import moments
from streamml.stats.counts import column_names
from streamml.stats.dense import Dense, TakesDense, in_lanes
from streamml.stats.feature_table import FeatureTable, signed_copies


class Selector(TakesDense, river_base.Transformer):
    """A feature is a number, a category ("site=news") or a word ("body:free").

    A number keeps its own key on the way out. A category comes out as 1 and a word as its count.
    """

    _parts = {
        "_totals": Part(grows=True),
        "_table": Part(),
        "_names": Part(form=list[str]),
        "_classes": Part(),
    }
    _rule: tuple[float, float, int]  # `ddof`, `threshold` and `number` for `kernel.choose`

    def __init__(self, test: int, sparse: bool, features: Features | None) -> None:
        Model.__init__(self, features)
        self.sparse = bool(sparse)
        self._test = test
        self._totals = np.zeros((0, 4))  # the label's moments in each class
        self._table = FeatureTable(PRODUCTS + 1 if test == kernel.REGRESSION else 4, 1 << self.features.bits)
        self._names: list[str] = []
        self._classes = Vocabulary()
        self._bound: Bound | None = None
        self._chosen = False
        self._own: tuple[tuple[Hashable, ...], dict[Any, Hashable]] = (), {}

    @property
    def selected(self) -> list[str]:
        """The names of the features that are kept."""
        with self._lock:
            return [self._names[place] for place in self._kept_places().tolist()]

    def transform_one(self, x: Mapping[Any, Any]) -> dict[Any, Any]:
        """The row's features that are kept."""
        with self._lock:
            row = self._encoder.rows_one(x)[0]
            found, own_keys, passed = iter(self._choice().find_kept(row)), self._own_keys(x), {}
            for key, place, value in zip(found, found, found, strict=False):
                if key in own_keys:
                    given = x[own_keys[key]]
                    passed[own_keys[key]] = given if isinstance(given, int) else value
                elif (name := self._name(int(key), int(place))) is not None:
                    passed[name] = value
            return passed

    def transform_many(self, X: Any) -> Any:
        """A column for each kept feature, in X's type of frame. Absent is 0, or NaN for a dense number."""
        if spread := answer_singly(self._spread_one, X):
            return frame_like(X, *spread)
        batches = blocks(X)
        with self._lock:
            kept = self._choice().kept
            found: list[Found] = []
            for span, encoded in self._encode_blocks(batches):
                rows = encoded.data
                if isinstance(rows, Dense):
                    keys = rows.keys.astype(np.int64) + IS_NUMBER
                    entries = kept[self._table.places(keys)]
                    matrix, taken = rows.values, rows.order[entries]
                    if 2 * len(taken) < len(keys):  # or memory would grow with the input, not the output
                        matrix, taken = matrix[:, taken], np.arange(len(taken))
                    found.append(((span, taken), keys[entries], matrix))
                    continue
                keys = table_keys(rows)
                entries = np.flatnonzero(kept[self._table.places(keys)])
                owners = span.start + np.searchsorted(rows.starts, entries, "right") - 1
                found.append((owners, keys[entries], rows.values[entries]))
            met = np.concatenate([np.empty(0, np.int64), *(keys for _, keys, _ in found)])
            unknown = np.unique(met[self._table.places(met) < 0])
            columns = self._output_columns(unknown.tolist(), given_names(X, batches))
        keys = np.array(list(columns), np.int64)
        values = spread_out(keys, self.sparse, sum(map(count_rows, batches)), found)
        return frame_like(X, list(columns.values()), values)

    def run(self, data: Data | Dense, events: Events) -> Array:
        """Learn each row in turn. There are no predictions."""
        y, w = np.array(events.y, np.float64), np.array(events.w, np.float64)
        if not isinstance(data, Dense):
            self._count(data, y, w)
        elif self._test == kernel.CONTINGENCY:
            self._count(data.take(), y, w)
        else:
            self._count_dense(data, y, w)
        return np.empty((len(y), 0))

    def _count_dense(self, data: Dense, y: Array, w: Array) -> None:
        table, keys, self._chosen = self._table, data.keys.astype(np.int64) + IS_NUMBER, False
        regression = self._test == kernel.REGRESSION

        def find_cells() -> tuple[Array, Array] | None:
            if table.free < len(keys):
                return None
            places = table.places(keys)
            if regression:
                labels = table.cells[places, 0, LABEL:PRODUCTS]
                if (labels != labels[0]).any():
                    return None
            return table.cells, places

        def add_totals(y: Array, w: Array, _: Array) -> None:
            moments.add_to_groups(self._totals, read_only(y * (not regression)), y, w)

        add_rows = functools.partial(in_lanes, kernel.add_pairs) if regression else None
        data.learn(y, w, find_cells, add_totals, self._count, add_rows)

    def _run_one(
        self, data: Data, action: int, y: float, w: float, classes: Sequence[Hashable]
    ) -> Sequence[float]:
        self._chosen = False
        if not (self._bound or self._bind()).count(data, y, w):
            self._count(data, np.array([y]), np.array([w]))
        return ()

    def _count(self, rows: Rows, y: Array, w: Array) -> None:
        row, room_made, table, self._chosen = 0, False, self._table, False
        while True:
            state = self._totals, table.slots, table.keys, table.cells
            row, room_made = kernel.count_rows(self._test, *state, y, w, *rows, row, room_made), True
            if row == len(y):
                return
            group = 0 if self._test == kernel.REGRESSION else int(y[row])
            self._make_room(int(rows.starts[row + 1] - rows.starts[row]), max(group + 1, len(self._totals)))

    def describe(self) -> dict[str, Any]:
        with self._lock:
            facts = {"features_seen": self._table.size, "selected": self.selected[:100]}
            return {"model": type(self).__name__, "columns": self.columns, **facts}

    def _count_one(self, x: Mapping[Any, Any], y: float, w: float) -> None:
        self._learn_one(x, y, w)
        if len(self._names) < self._table.size:
            keys = self._table.keys[len(self._names) : self._table.size]
            self._names += names_in_row(self._encoder, x, keys)

    def _count_many(self, X: Any, y: Array | None, w: Any) -> None:
        self._learn_many(X, y, w)
        if len(self._names) < self._table.size:
            self._names += new_names(self._encoder, self._table, len(self._names), blocks(X))

    def _make_room(self, n_entries: int, n_classes: int) -> None:
        self._totals, self._bound = widened(self._totals, n_classes), None
        if (kept := self._table.make_room(n_entries, n_classes)) is not None:
            self._names = [self._names[place] for place in kept[kept < len(self._names)].tolist()]

    def _scores(self) -> Array:
        """See `kernel.score_features`."""
        table, scores = self._table, np.empty((3, self._table.size))
        kernel.score_features(
            self._test, self.sparse, self._rule[0], self._totals, table.keys, table.cells, scores
        )
        return scores

    def _bind(self) -> Bound:
        self._bound = Bound(self._test, self.sparse, self._rule, self._totals, self._table)
        self._chosen = False
        return self._bound

    def _choice(self) -> Bound:
        bound = self._bound or self._bind()
        if not self._chosen:
            bound.choose()
            self._chosen = True
        return bound

    def _kept_places(self) -> Array:
        return self._choice().kept[: self._table.size].nonzero()[0]

    def _own_keys(self, names: Any) -> dict[Any, Hashable]:
        if (names := tuple(names)) != self._own[0]:
            self._own = names, {self._encoder._columns[name].key + IS_NUMBER: name for name in names}
        return self._own[1]

    def _name(self, key: int, place: int) -> str | None:
        """None for a word, a category or a cross that was never learned."""
        if place >= 0:
            return self._names[place]
        return column_names(self._encoder).get(key - IS_NUMBER) if key >= IS_NUMBER else None

    def _output_columns(self, unknown: list[int], given: Any) -> dict[int, Hashable]:
        """By key, the names of the features kept, and then of these that were never learned."""
        places, own_keys = self._kept_places(), self._own_keys(given)
        keys = self._table.keys[places].tolist() + unknown
        return {
            key: name
            for key, place in zip(keys, places.tolist() + [-1] * len(unknown), strict=True)
            if (name := own_keys[key] if key in own_keys else self._name(key, place)) is not None
        }

    def _spread_one(self, x: Mapping[Any, Any]) -> tuple[list[Hashable], Array]:
        with self._lock:
            found = self._choice().find_kept(self._encoder.rows_one(x)[0])
            unknown = {int(key) for key, place in zip(found[::3], found[1::3], strict=True) if place < 0}
            columns = self._output_columns(sorted(unknown), x)
        values = dict(zip(found[::3], found[2::3], strict=True))
        row = [values.get(key, np.nan if stays_absent(key, self.sparse) else 0.0) for key in columns]
        return list(columns.values()), np.array([row])

    def _merge_parts(self, others: Sequence[Self], base: Self) -> dict[str, Any]:
        merged = self.clone()
        names: dict[int, str] = {}
        for other, sign in signed_copies(others, base):
            places = merged._classes.adopt(other._classes)[:-1] if other._classes.values else np.arange(1)
            places = places[: len(other._totals)]
            totals = merged._totals = widened(merged._totals, places.max(initial=-1) + 1)
            totals[places] = moments.combined(totals[places], other._totals, sign)
            merged._table.absorb(other._table, places, sign, _combined)
            names |= dict(zip(other._table.keys.tolist(), other._names, strict=False))
        merged._names = [names[key] for key in merged._table.keys[: merged._table.size].tolist()]
        merged._make_room(0, len(merged._totals))
        merged._encoder = self._merge_part("_encoder", others, base)
        return {name: getattr(merged, name) for name in self._parts}

    def _restored(self) -> None:
        shape = (self._table.cells.shape[1], 4)
        require(
            self._totals.shape == shape and len(self._names) == self._table.size, "the counts do not add up"
        )
        require(self._test != kernel.REGRESSION or shape[0] or not self._table.size, "there are no counts")
        self._bound = None


def _combined(ours: Array, theirs: Array, sign: int) -> Array:
    if ours.shape[-1] == LABEL:
        return moments.combined(ours, theirs, sign)
    first, second = (cells[..., :PRODUCTS].reshape(*cells.shape[:-1], 2, 4) for cells in (ours, theirs))
    products = moments.combined_products(first, ours[..., PRODUCTS], second, theirs[..., PRODUCTS], sign)
    both = moments.combined(first, second, sign).reshape(*ours.shape[:-1], PRODUCTS)
    return np.concatenate([both, products[..., None]], -1)
