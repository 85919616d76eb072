"""The base of every model: all its public methods are lists of events for one `run`."""

import abc
import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from streamml.base.labels import read_weights
from streamml.base.protocol import LEARN, PREDICT, Data, Encoded, Events, Target
from streamml.base.single import answer_singly
from streamml.core.arrays import Array
from streamml.core.errors import BadRowsError, require
from streamml.core.state import Part, Stateful
from streamml.features.batches import Batch, blocks, count_rows
from streamml.features.encoder import Encoder
from streamml.features.settings import Features

# Further blocks are encoded twice, once to check them and once to learn them, so that memory stays flat.
MAX_KEPT_BLOCKS = 64


class Model(Stateful, abc.ABC):
    """Implements the engine's `Learner` protocol but for `run`, on Rows unless `_encode*` are overridden."""

    _parts = {"_encoder": Part()}
    target: ClassVar[Target]

    def __init__(self, features: Features | None = None) -> None:
        self._encoder = Encoder(features)
        self.features = self._encoder.features

    @abc.abstractmethod
    def run(self, data: Data, events: Events) -> Array:
        """See `Learner.run`. It holds `_lock`."""

    @property
    def classes(self) -> Sequence[Hashable]:
        return ()

    @property
    def columns(self) -> dict[str, str]:
        with self._lock:
            return dict(self._encoder.kinds)

    @property
    def encoding(self) -> Hashable:
        return type(self)._encode, self.features, tuple(self.columns.items())

    def encode(self, batch: Batch) -> Encoded:
        with self._lock:
            return self._encode(batch)

    def admit(self, encoded: Encoded, rows: Array | None = None) -> None:
        with self._lock:
            self._encoder.admit(encoded.new_columns, rows)

    def explain_one(self, x: Mapping[Any, Any]) -> dict[str, float]:
        return {}

    def describe(self) -> dict[str, Any]:
        """Plain facts about the model, for `streamml inspect`."""
        return {"model": type(self).__name__, "target": self.target, "columns": self.columns}

    def _encode(self, batch: Batch) -> Encoded:
        return Encoded(*self._encoder.rows(batch))

    def _encode_one(self, x: Mapping[Any, Any]) -> tuple[Data, dict[str, str] | None]:
        return self._encoder.rows_one(x)

    def _run_one(
        self, data: Data, action: int, y: float, w: float, classes: Sequence[Hashable]
    ) -> Sequence[float]:
        """`run` for one event. Override it to spare the arrays."""
        events = Events(
            np.zeros(1, np.int64), np.array([action], np.uint8), np.array([y]), np.array([w]), classes
        )
        return self.run(data, events)[0].tolist()  # type: ignore[no-any-return]

    def _predict_one(self, x: Mapping[Any, Any]) -> Sequence[float]:
        """The caller holds `_lock` until it has read the answer."""
        return self._run_one(self._encode_one(x)[0], PREDICT, 0.0, 0.0, ())

    def _learn_one(self, x: Mapping[Any, Any], y: float, w: float, classes: Sequence[Hashable] = ()) -> None:
        """The caller holds `_lock`, and has checked `w`."""
        data, new_columns = self._encode_one(x)
        if w and y == y:
            if new_columns:
                self._encoder.admit_one(new_columns)
            self._run_one(data, LEARN, y, w, classes)

    def _predict_many(self, X: Any) -> Array:
        with self._lock:
            if (answer := answer_singly(self._predict_one, X)) is not None:
                return np.array(answer[: self._n_answers()], np.float64, ndmin=2)
            return self._predict_blocks(X)

    def _predict_blocks(self, X: Any) -> Array:
        with self._lock:
            answers = [
                self.run(encoded.data, Events.each_row(PREDICT, np.zeros(rows.stop - rows.start)))
                for rows, encoded in self._encode_blocks(blocks(X))
            ]
            return np.concatenate(answers) if answers else np.empty((0, self._n_answers()))

    def _n_answers(self) -> int:
        return len(self.classes) if self.target == "multiclass" else 1

    def _learn_many(self, X: Any, y: Array | None, w: Any = None, classes: Sequence[Hashable] = ()) -> Array:
        """Learn each row in turn, or raise having learned none. Returns which rows were learned."""
        batches = blocks(X)
        n_rows = sum(map(count_rows, batches))
        y = np.zeros(n_rows) if y is None else y
        require(len(y) == n_rows, f"there are {n_rows:,} rows but {len(y):,} labels")
        weights = read_weights(w, n_rows)
        learned: Array = (weights > 0) & ~np.isnan(y)
        with self._lock:
            kinds_before = dict(self._encoder.kinds) if len(batches) > 1 else None
            kept: list[tuple[slice, Encoded]] = []
            try:
                for rows, encoded in self._encode_blocks(batches):
                    self.admit(encoded, learned[rows])  # the next block must be read with these kinds
                    if len(kept) < MAX_KEPT_BLOCKS:
                        kept.append((rows, encoded))
            except BaseException:
                if kinds_before is not None:
                    self._encoder._restore({"kinds": kinds_before})
                raise
            others = self._encode_blocks(batches[len(kept) :], kept[-1][0].stop if kept else 0)
            for rows, encoded in itertools.chain(kept, others):
                self.run(encoded.data, Events.each_row(LEARN, y[rows], weights[rows], classes))
        return learned

    def _encode_block(self, batch: Batch) -> Encoded:
        """`_encode` for the `*_many` methods, whose result goes to this model alone."""
        return self._encode(batch)

    def _encode_blocks(self, batches: Sequence[Batch], start: int = 0) -> Iterator[tuple[slice, Encoded]]:
        for batch in batches:
            try:
                encoded = self._encode_block(batch)
            except BadRowsError as error:
                raise BadRowsError({start + row: why for row, why in error.reasons.items()}) from None
            yield slice(start, start + count_rows(batch)), encoded
            start += count_rows(batch)
