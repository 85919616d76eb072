"""Checks each request against all that was accepted before it, whether or not that has been learned yet."""

import contextlib
import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamml.base import labels
from streamml.base.protocol import Encoded
from streamml.core.arrays import Array
from streamml.core.arrow import texts_to_arrow
from streamml.core.errors import BadRowsError, InputError
from streamml.engine.columns import take_rows
from streamml.engine.ids import read_ids
from streamml.engine.loop import Loop
from streamml.engine.targets import LabelReader
from streamml.features.encoder import NewColumns
from streamml.server.web.bodies import Body, split_arrow
from streamml.server.web.columnar import FEWEST_ROWS, quickest_form

TICKS_A_ROW = 2  # microseconds: one for the event, and one for a label that comes with it
_MOST_SPELLINGS = 4096


class Entry(NamedTuple):
    """The accepted rows of one request. Its rows have the times from `time` on, so no two share one."""

    time: int
    n_rows: int = 0  # with none, it only moves the clock
    x: Any = None  # dicts or a batch; None if these are labels
    keys: Array | None = None  # 0 for a row without an id
    y: Array | None = None
    w: Array | None = None
    label_note: Any = None

    @property
    def end(self) -> int:
        return self.time + TICKS_A_ROW * self.n_rows


class Checked(NamedTuple):
    """An entry, and what the gate is to remember if it is accepted."""

    entry: Entry
    new_columns: list[NewColumns]
    reader: LabelReader
    spellings: dict[Any, float]


class Gate:
    """It holds untrained twins of the models, which learn only the kinds of columns and the labels.

    So it shares no lock with the learner, and never waits for it. One thread uses it at a time.
    """

    def __init__(self, loop: Loop, flags: Mapping[str, Any]) -> None:
        self._flags = flags
        self._twins: list[Any] = []
        models: dict[Any, Any] = {model.encoding: model for model in loop.models.values()}
        for model in models.values():
            self._twins.append(model.clone())
            _admit(self._twins[-1], {name: (kind, np.ones(1, bool)) for name, kind in model.columns.items()})
        self._reader = copy.deepcopy(loop.reader)
        self._spellings: dict[Any, float] = {}

    def split(self, action: str, batch: pa.RecordBatch) -> Body:
        return split_arrow(action, batch, self._flags, self._twins[0].columns)

    def check(self, action: str, body: Body, time: int) -> Checked:
        """Raise `InputError` unless every row can be learned. Nothing changes."""
        keys, w = _read_keys(body.id, body.n_rows), _read_weights(body.w, body.n_rows)
        new_columns = [_new_columns(twin, body.x) for twin in self._twins if body.x is not None]
        y, note, reader, spellings = self._read_labels(body.y)
        if action == "predict" or body.w is not None:
            kept = np.flatnonzero((w > 0) & ((keys > 0) | (action != "predict")))
            if not len(kept):
                return Checked(Entry(time), [], self._reader, {})
            if len(kept) < body.n_rows:  # the others must leave no trace
                return self.check(action, _take(body, kept), time)
        return Checked(Entry(time, body.n_rows, body.x, keys, y, w, note), new_columns, reader, spellings)

    def admit(self, checked: Checked) -> None:
        for twin, new_columns in zip(self._twins, checked.new_columns, strict=False):
            _admit(twin, new_columns)
        self._reader = checked.reader
        if len(self._spellings) < _MOST_SPELLINGS:
            self._spellings |= checked.spellings

    def _read_labels(self, given: Any) -> tuple[Array | None, Any, LabelReader, dict[Any, float]]:
        reader, note, spellings = self._reader, None, dict[Any, float]()
        if given is None:
            return None, note, reader, spellings
        if isinstance(given, pa.Array):
            reader = copy.deepcopy(reader)
            reader.lenient = True  # so that the error names the rows
            y, note = reader.read(given)
            reader.remember(note)
        else:
            y = np.empty(len(given))
            for row, label in enumerate(given):
                key = type(label), label
                try:
                    if reader.target == "regression":
                        y[row] = labels.read_number(label)
                        continue
                    if key not in self._spellings and key not in spellings:
                        reader = reader if spellings else copy.deepcopy(reader)
                        (spellings[key],), note = reader.read(pa.array([label]))
                        reader.remember(note)
                    y[row] = spellings[key] if key in spellings else self._spellings[key]
                except (InputError, OverflowError) as error:
                    raise BadRowsError({row: str(error)}) from None
        if len(absent := np.flatnonzero(np.isnan(y))):
            raise BadRowsError(dict.fromkeys(absent.tolist(), "the label is missing"))
        return y, note, reader, spellings


def _new_columns(twin: Any, x: Any) -> NewColumns:
    if isinstance(x, list):
        if len(x) < FEWEST_ROWS:
            with contextlib.suppress(InputError):  # `encode` raises it again, and names the rows
                if not any(twin._encode_one(row)[1] for row in x):
                    return {}
        x = quickest_form(x)
    return twin.encode(x).new_columns  # type: ignore[no-any-return]


def _admit(twin: Any, new_columns: NewColumns) -> None:
    if new_columns:
        twin.admit(Encoded(None, new_columns))


def _read_keys(ids: Any, n_rows: int) -> Array:
    if isinstance(ids, pa.Array):
        return read_ids(ids)
    keys = np.zeros(n_rows, np.uint64)
    if ids is not None and (given := [row for row in range(n_rows) if ids[row] is not None]):
        keys[given] = read_ids(texts_to_arrow([str(ids[row]) for row in given]))
    return keys


def _read_weights(given: Any, n_rows: int) -> Array:
    if not isinstance(given, list):
        return labels.read_weights(given, n_rows)
    w = np.ones(n_rows)
    for row, weight in enumerate(given):
        try:
            w[row] = 1.0 if weight is None else labels.read_weight(weight)
        except InputError as error:
            raise BadRowsError({row: str(error)}) from None
    return w


def _take(body: Body, rows: Array) -> Body:
    def take(part: Any) -> Any:
        if isinstance(part, pa.Array):
            return take_rows(pa.record_batch([part], [""]), rows).column(0)
        if isinstance(part, pa.RecordBatch):
            return take_rows(part, rows)
        return part and [part[row] for row in rows.tolist()]

    return Body(len(rows), take(body.x), take(body.id), take(body.y), take(body.w))
