"""Encoder: `Features` plus the one thing it learns, the kind of each column."""

import operator
from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from streamml.core import merging
from streamml.core.arrays import Array
from streamml.core.errors import BadRowsError, InputError, require
from streamml.core.state import Part, Stateful
from streamml.features.batches import Batch, Matrix, as_dicts, count_rows
from streamml.features.cells import BAG, NO_BAGS, Cells, make_layout, oversized_numbers, to_rows
from streamml.features.columns import Columns
from streamml.features.flat_plan import FlatPlan
from streamml.features.from_arrow import ArrowCells, NeedsRowsError
from streamml.features.from_dict import DictRow
from streamml.features.from_matrix import MatrixPlan, header_of
from streamml.features.loose_row import LooseRow
from streamml.features.rows import CATEGORY, TASK, Rows, concat_rows
from streamml.features.settings import Features
from streamml.features.varied_rows import VariedRows

MAX_COLUMNS = 1 << 14  # whose kinds are remembered; further ones go by each value's own type
MAX_PLANS = 256
MAX_PADDED = 512
PLAN_AFTER = 12  # sightings of one tuple of keys, because a plan costs as much as that many rows
FEWEST_VARIED = 8  # entries in a row; Python sorts fewer sooner than a kernel starts
KINDS = ("number", "category", "text", "time")

NewColumns: TypeAlias = dict[str, tuple[str, Array]]  # name -> (kind, which rows have a value)
T = TypeVar("T")
_NO_ROW: tuple[Any, Any, tuple[Rows, dict[str, str] | None]] = (None, (), (NO_BAGS, None))


class Encoder(Stateful):
    """Turns dicts and batches into Rows or Cells, alike to the bit.

    A column keeps the kind of the first value learned from it, so that a stray word cannot turn
    numbers into categories. Encoding changes nothing; `admit` records the new columns.
    The owner holds its own lock around every call.
    """

    _parts = {"kinds": Part(merging.union)}

    def __init__(self, features: Features | None = None) -> None:
        require(features is None or isinstance(features, Features), "features must be a streamml.Features")
        self.features = features or Features()
        self.kinds: dict[str, str] = {}
        self._columns = Columns(self.features)
        self._plans: dict[tuple[Any, ...], FlatPlan] = {}
        self._sightings: dict[tuple[Any, ...], int] = {}
        self._blanks: dict[Any, None] = {}
        self._loose = LooseRow(self.features, self._columns)
        self._varied = VariedRows(self._columns, self.kinds, MAX_COLUMNS)
        self._last = _NO_ROW
        self._matrix_plan: MatrixPlan | None = None
        self._dictionaries: dict[str, Any] = {}

    def rows_one(self, x: Mapping[Any, Any]) -> tuple[Rows, dict[str, str] | None]:
        """One row, valid until the next call, and the kinds of its new columns."""
        if x.__class__ is dict:
            keys = tuple(x)
            plan = self._plans.get(keys)
            if plan is not None and plan.fill_numbers(x):
                self._last = _NO_ROW
                return plan.rows, None
            # A row is mostly predicted and then learned. Only rows of immutable values are remembered.
            last_keys, last_values, last_answer = self._last
            if keys == last_keys and all(map(operator.is_, x.values(), last_values)):
                return last_answer
            self._last = _NO_ROW
            if answer := self._quickly(x, plan or self._plan(keys)):
                self._last = keys, tuple(x.values()), answer
                return answer
        row = DictRow(x, self._columns, self.kinds)
        return to_rows(row.cells(self.features)), row.new_columns

    def cells_one(self, x: Mapping[Any, Any]) -> tuple[Cells, dict[str, str] | None]:
        """`rows_one` in dense form. Dicts with the same keys mostly share one `layout` object."""
        self._last = _NO_ROW
        plan = self._plan(tuple(x)) if x.__class__ is dict else None
        if plan is not None and (plan.fill_numbers(x) or plan.fill(x)):
            return plan.cells, None
        row = DictRow(x, self._columns, self.kinds)
        return _checked(row.cells(self.features)), row.new_columns

    def rows(self, batch: Batch) -> tuple[Rows, NewColumns]:
        """A batch in sparse form, and its new columns. `BadRowsError` lists every bad row."""
        if isinstance(batch, list) and not self.features.cross and (varied := self._varied.read(batch)):
            return varied
        try:
            cells, new_columns = self._by_columns(batch)
            return to_rows(cells), new_columns
        except NeedsRowsError:
            pieces, new_columns = self._by_rows(batch, to_rows)
            return concat_rows(pieces), new_columns

    def cells(self, batch: Batch) -> tuple[Cells, NewColumns]:
        """`rows` in dense form. Columns without any value may be left out."""
        try:
            cells, new_columns = self._by_columns(batch)
            return _checked(cells), new_columns
        except NeedsRowsError:
            pieces, new_columns = self._by_rows(batch, _checked)
            return self._side_by_side(pieces), new_columns

    def matrix_plan(self, batch: Matrix | pa.RecordBatch) -> MatrixPlan:
        """How to read the batch as nothing but numbers, if it can be."""
        header, plan = header_of(batch), self._matrix_plan
        if plan is None or type(header) is not type(plan.header) or header != plan.header:
            plan = self._matrix_plan = MatrixPlan(header, self.features, self._columns, self.kinds)
        return plan

    def holds_numbers(self, keys: tuple[Any, ...]) -> bool:
        """Whether dicts with these keys come often, and each key is known as a column of numbers."""
        return keys in self._plans and self._plans[keys].only_numbers

    def feature_names(self, x: Mapping[Any, Any]) -> dict[int, str]:
        """A readable name for each key of a row."""
        return DictRow(x, self._columns, self.kinds).feature_names(self.features)

    def admit_one(self, kinds: Mapping[str, str]) -> None:
        if len(self.kinds) >= MAX_COLUMNS:
            return
        names = sorted(name for name in kinds if name not in self.kinds)
        for name in names[: MAX_COLUMNS - len(self.kinds)]:
            self.kinds[name] = kinds[name]
        if names:
            self._forget_plans()

    def admit(self, new_columns: NewColumns, rows: Array | None = None) -> None:
        """Record new columns in the order in which the rows of this mask would have brought them."""
        by_first_row: dict[int, dict[str, str]] = {}
        for name, (kind, present) in new_columns.items():
            seen = present if rows is None else present & rows
            if seen.any():
                by_first_row.setdefault(int(seen.argmax()), {})[name] = kind
        for row in sorted(by_first_row):
            self.admit_one(by_first_row[row])

    def _restored(self) -> None:
        require(all(kind in KINDS for kind in self.kinds.values()), "a column has an unknown kind")
        self._forget_plans()
        self._varied = VariedRows(self._columns, self.kinds, MAX_COLUMNS)

    def _forget_plans(self) -> None:
        self._plans.clear()
        self._sightings.clear()
        self._last, self._matrix_plan = _NO_ROW, None

    def _plan(self, keys: tuple[Any, ...]) -> FlatPlan | None:
        plan = self._plans.get(keys)
        if plan is None:
            if len(self._sightings) >= MAX_PLANS:
                self._sightings.clear()
            sightings = self._sightings[keys] = self._sightings.get(keys, 0) + 1
            if sightings == PLAN_AFTER and len({self._columns[key].name for key in keys}) == len(keys):
                if len(self._plans) >= MAX_PLANS:
                    self._plans.clear()
                plan = self._plans[keys] = FlatPlan(keys, self.features, self._columns, self.kinds)
        return plan

    def _quickly(self, x: Any, plan: FlatPlan | None) -> tuple[Rows, dict[str, str] | None] | None:
        if plan is not None and plan.fill(x):
            return plan.rows, None
        if plan is None and (rows := self._padded(x)):
            return rows, None
        if self.features.cross:
            return None
        if len(x) >= FEWEST_VARIED and (answer := self._varied.read_one(x)):
            return answer
        try:
            new_columns = self._loose.fill(x, self.kinds)
        except UnicodeEncodeError:  # a lone surrogate
            return None
        return None if new_columns is None else (self._loose.rows, new_columns)

    def _padded(self, x: dict[Any, Any]) -> Rows | None:
        """Rows that leave out their absent columns share the plan for all the keys seen."""
        blanks = self._blanks
        if not x.keys() <= blanks.keys():
            if len(blanks) + len(x) <= MAX_PADDED:
                blanks.update(dict.fromkeys(x))
        elif (
            len(x) < len(blanks) <= 2 * len(x)
            and (plan := self._plan(tuple(blanks)))
            and plan.fill(blanks | x)
        ):
            return plan.rows
        return None

    def _by_columns(self, batch: Batch) -> tuple[Cells, NewColumns]:
        if isinstance(batch, list):
            raise NeedsRowsError
        plan = self.matrix_plan(batch)
        if plan.layout is not None and count_rows(batch):
            return plan.read(batch)
        if isinstance(batch, Matrix):
            batch = batch.to_arrow()
        if len(self._dictionaries) > MAX_COLUMNS:
            self._dictionaries.clear()
        arrow = ArrowCells(batch, self._columns, self.kinds, self._dictionaries)
        return arrow.cells(self.features), arrow.new_columns

    def _by_rows(self, batch: Batch, finish: Callable[[Cells], T]) -> tuple[list[T], NewColumns]:
        pieces, reasons = [], {}
        new_columns: NewColumns = {}
        provisional: dict[str, str] = {}
        for index, x in enumerate(as_dicts(batch)):
            try:
                row = DictRow(
                    x, self._columns, ChainMap(provisional, self.kinds) if provisional else self.kinds
                )
                pieces.append(finish(row.cells(self.features)))
            except InputError as error:
                reasons[index] = error.reasons[0] if isinstance(error, BadRowsError) else str(error)
                continue
            for name in sorted(row.new_columns)[: MAX_COLUMNS - len(self.kinds) - len(provisional)]:
                provisional[name] = row.new_columns[name]
                new_columns[name] = (provisional[name], np.zeros(count_rows(batch), bool))
            for column, *_ in row.leaves if provisional else ():
                if column.name in new_columns:
                    new_columns[column.name][1][index] = True
        if reasons:
            raise BadRowsError(reasons)
        return pieces, new_columns

    def _side_by_side(self, pieces: list[Cells]) -> Cells:
        """Join rows into one matrix. Where a column is a bag in some rows only, its other rows are absent."""
        forms = {
            name: CATEGORY if form == TASK else form
            for piece in pieces
            for name, form in zip(piece.layout.names, piece.layout.fields[:, 1].tolist(), strict=True)
        }
        columns = sorted(self._columns[name] for name in forms)
        places = {column.name: place for place, column in enumerate(columns)}
        values, n_bags = np.full((len(columns), len(pieces)), np.nan), 0
        for row, piece in enumerate(pieces):
            for name, (place, form, _) in zip(piece.layout.names, piece.layout.fields.tolist(), strict=True):
                if (form == BAG) == (forms[name] == BAG):
                    values[places[name], row] = piece.values[place, 0] + (n_bags if form == BAG else 0)
            n_bags += piece.bags.num_rows
        fields = [
            part for column in columns for part in (places[column.name], forms[column.name], column.key)
        ]
        bags = concat_rows([piece.bags for piece in pieces if piece.bags.num_rows])
        return Cells(make_layout(self.features, list(places), fields), values, bags)


def _checked(cells: Cells) -> Cells:
    largest = np.fmax.reduce(np.abs(cells.values), axis=None, initial=0.0)
    if largest > cells.layout.limit and (reasons := oversized_numbers(cells)):
        raise BadRowsError(reasons)
    return cells
