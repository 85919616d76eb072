"""What the engine needs of a model. It knows this protocol, and no model by name."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array
from streamml.features.rows import Rows

PREDICT = 1
LEARN = 2
PREDICT_THEN_LEARN = PREDICT | LEARN

Target: TypeAlias = Literal["binary", "multiclass", "regression", "cluster"]
# A model's own form of a batch. Both have `num_rows` and `take`, and can wait in a checkpoint.
Data: TypeAlias = Rows | pa.RecordBatch


class Events(NamedTuple):
    """Things to do to a model, in order. Training, test-then-train and late labels differ only here."""

    rows: Array  # int64: the row of the data that each event is about
    actions: Array  # uint8: PREDICT, LEARN or both
    y: Array  # float64, read when learning: 0 or 1, a number, or an index into `classes`
    w: Array  # float64, finite and not negative; learning with 0 changes nothing
    classes: Sequence[Hashable] = ()

    @classmethod
    def each_row(
        cls, action: int, y: Array, w: Array | None = None, classes: Sequence[Hashable] = ()
    ) -> "Events":
        """One event a row. A row whose `y` is NaN has no label, and is not learned from."""
        actions = np.where(np.isnan(y), action & PREDICT, action).astype(np.uint8)
        return cls(np.arange(len(y)), actions, y, np.ones(len(y)) if w is None else w, classes)


class Encoded(NamedTuple):
    """A batch in a model's own form."""

    data: Data
    # Columns that the model has not met: name -> (kind, which rows have a value).
    new_columns: dict[str, tuple[str, Array]]


class Learner(Protocol):
    """A model as the engine drives it: `encode`, `admit`, `run`. Each is also a `Stateful`."""

    @property
    def target(self) -> Target: ...

    @property
    def classes(self) -> Sequence[Hashable]:
        """A multiclass model's classes, in the order in which it first learned them."""

    @property
    def columns(self) -> dict[str, str]:
        """The canonical name and the kind ("number", "category", "text" or "time") of each column met."""

    @property
    def encoding(self) -> Hashable:
        """Models with equal values here encode alike, and may share one `Encoded`."""

    def encode(self, batch: pa.RecordBatch) -> Encoded:
        """Check and convert feature columns, changing nothing. `BadRowsError` lists every bad row."""

    def admit(self, encoded: Encoded, rows: Array | None = None) -> None:
        """Record the kinds of the new columns, as seen in the rows of this mask (by default, all)."""

    def run(self, data: Data, events: Events) -> Array:
        """Carry out the events; this cannot fail. Returns a float64 row for each PREDICT event, in its place.

        The shape is (events, 1) for P(positive), a number or a cluster's index, and (events, classes)
        for a multiclass model, where a class that was unknown at the time has probability 0.
        """

    def explain_one(self, x: dict[Any, Any]) -> dict[str, float]:
        """Named contributions to the prediction, largest first. Empty if the model has none."""
