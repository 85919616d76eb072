"""Boosted trees whose leaves feed an online logistic regression."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.base.protocol import LEARN, PREDICT, PREDICT_THEN_LEARN, Data, Events
from streamml.base.supervised import BinaryClassifier
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.jit import bind, helper, lean_kernel
from streamml.core.state import Part
from streamml.features.cells import Cells, to_rows
from streamml.features.dense import DenseColumns
from streamml.features.rows import CATEGORY, Rows
from streamml.features.settings import MAX_BITS, Features
from streamml.linear_model import LogisticRegression
from streamml.optim import AdaGrad
from streamml.optim.losses import sigmoid
from streamml.optim.odds import logit
from streamml.optim.settings import within
from streamml.snapshot.boosting import GradientBoosting
from streamml.snapshot.buffers import Snapshot
from streamml.snapshot.columns import attach_rows, attached_rows
from streamml.snapshot.fitted import HEAD, OTHER, Fitted, W, Y
from streamml.snapshot.one_row import OneRow
from streamml.snapshot.schedule import Schedule
from streamml.snapshot.targets import Supervised
from streamml.snapshot.trees import Trees

LINEAR, TREES, FIRST_LEAF = range(3)  # the inputs of the head; their keys are their slots
_LEAST_WARM_UP = 512
_STEP = 0.4  # for all of a row's leaves together


class LeafLogisticRegression(GradientBoosting, Supervised, BinaryClassifier):
    """The leaves of boosted trees as inputs to a logistic regression that learns each row (He et al. 2014).

    That regression, the head, also sees two log odds: the trees' own, and those of a `LogisticRegression`
    on the raw columns, which no swap disturbs. At a swap, the new leaves' weights are learned from the rows
    that came while the trees were being fitted, so the loss does not jump.

    Parameters
    ----------
    freshness
        The head's share in the answer's log odds; the rest is the mean of the other two. The head follows
        the latest labels closely, which helps when they come at once and misleads when they are late.
    n_estimators, learning_rate, ..., seed
        As for `GradientBoostingClassifier`.
    snapshot, schedule, features, positive
        As for `Retrained`.

    Examples
    --------
    >>> model = LeafLogisticRegression()
    >>> for row in range(1000):
    ...     model.learn_one({"a": row % 7, "b": row % 11}, (row % 7 > 3) != (row % 11 > 6))
    >>> model.predict_one({"a": 6, "b": 0}), model.predict_one({"a": 6, "b": 10})
    (True, False)
    """

    _parts = {"_linear": Part(), "_head": Part()}
    _classifies = True

    def __init__(
        self,
        n_estimators: int = 16,
        learning_rate: float = 0.25,
        num_leaves: int = 15,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2: float = 5.0,
        colsample: float = 0.8,
        max_samples: int | None = 10_000,
        max_bin: int = 63,
        n_jobs: int = 1,
        seed: int | None = 0,
        freshness: float = 0.5,
        snapshot: Snapshot | int = 30_000,
        schedule: Schedule | int = 15_000,
        features: Features | None = None,
        positive: Any = None,
    ) -> None:
        BinaryClassifier.__init__(self, features, positive)
        self._set_growth(n_estimators, learning_rate, num_leaves, max_depth, min_samples_leaf, l2)
        self._set_sampling(colsample, max_samples, max_bin, n_jobs, seed)
        self._configure(snapshot, schedule, keep_recent=True)
        self.freshness = within("freshness", freshness, high=1)
        bits = (FIRST_LEAF + self.n_estimators * self.num_leaves).bit_length()
        require(bits <= MAX_BITS, "there are too many leaves; lower n_estimators or num_leaves")
        self._linear = LogisticRegression(features=self.features)
        optimizer = AdaGrad(_STEP / math.sqrt(self.n_estimators), eps=1.0, forgetting=0.002)
        self._head = LogisticRegression(optimizer, intercept_lr=0.0, features=Features(bits, scale=False))
        self._head._table[:FIRST_LEAF, 0] = 0.5
        self._single: _Single | None = None

    def run(self, data: Data, events: Events) -> Array:
        with self._lock:
            actions = np.where(events.actions, events.actions | PREDICT, 0).astype(np.uint8)
            linear = self._linear.run(attached_rows(data), events._replace(actions=actions))
            return self._run_events(data, events, linear[:, 0]) * (events.actions[:, None] & PREDICT)  # type: ignore[no-any-return]

    def _data(self, cells: Cells) -> pa.RecordBatch:
        return attach_rows(super()._data(cells), to_rows(cells))

    def _respond(self, X: Array, events: Events, others: Array) -> Array:
        fitted = self._refitter.fitted
        if fitted is None:
            return others[:, None]
        chances, leaves = _trees(fitted).walk(fitted.coding.apply(X), with_leaves=True)
        rows = _head_rows(*leaves.shape)
        _fill(np.ascontiguousarray(others), chances, leaves, rows.keys, rows.values)
        answers = self._head.run(rows, events._replace(rows=np.arange(len(X))))
        _blend(self.freshness, rows.values, answers)
        return answers

    def _predict_one(self, x: Mapping[Any, Any]) -> Sequence[float]:
        linear = self._linear._run_one(self._encoder.rows_one(x)[0], PREDICT, 0.0, 0.0, ())[0]
        if self._refitter.fitted is None:
            return (linear,)
        single = self._single or self._new_single()
        rows = single.inputs(linear, single.trees.from_cells(*self._encoder.cells_one(x)))
        head = self._head._run_one(rows, PREDICT, 0.0, 0.0, ())[0]
        return (_mixed(self.freshness, head, *rows.values[:FIRST_LEAF].tolist()),)

    def _learn_one(self, x: Mapping[Any, Any], y: float, w: float, classes: Sequence[Hashable] = ()) -> None:
        raw = self._encoder.rows_one(x)[0]
        if w and y == y:
            linear = self._linear._run_one(raw, PREDICT_THEN_LEARN, y, w, ())[0]
            row = self._admitted_row(x)
            if self._refitter.fitted is not None:
                single = self._single or self._new_single()
                self._head._run_one(single.inputs(linear, single.trees.from_row(row)), LEARN, y, w, ())
            self._add_one(row, y, w, linear)

    def _new_single(self) -> "_Single":
        self._single = _Single(self._fitted(), self._dense)
        return self._single

    def _swapped(self) -> None:
        self._single, refitter = None, self._refitter
        assert refitter.recent is not None
        self._head._table[FIRST_LEAF : 1 << self._head.features.bits] = 0.0
        seen = refitter.rows.seen
        rows = refitter.recent.rows(min(self._fitted().position, seen - min(_LEAST_WARM_UP, seen // 10)))
        self._respond(rows[:, HEAD:], Events.each_row(LEARN, rows[:, Y], rows[:, W]), rows[:, OTHER])

    def _restored(self) -> None:
        super()._restored()
        fitted, self._single = self._refitter.fitted, None
        sound = not fitted or (isinstance(fitted.predictor, Trees) and len(fitted.classes) == 2)
        require(sound, "the fit is another model's")


class _Single:
    """The buffers for one row at a time."""

    def __init__(self, fitted: Fitted, columns: DenseColumns) -> None:
        leaves = np.empty((1, len(_trees(fitted).roots)), np.int32)
        self.linear, self.chances, self.rows = np.empty(1), np.empty((1, 2)), _head_rows(*leaves.shape)
        self.trees = OneRow(fitted, columns, leaves)
        arguments = (self.linear, self.chances, leaves, self.rows.keys, self.rows.values)
        self.fill: Callable[[], None] = bind(_fill, arguments)

    def inputs(self, linear: float, chances: Sequence[float]) -> Rows:
        self.linear[0], self.chances[0, 1] = linear, chances[1]
        self.fill()
        return self.rows


def _trees(fitted: Fitted) -> Trees:
    assert isinstance(fitted.predictor, Trees)
    return fitted.predictor


def _head_rows(n_rows: int, n_trees: int) -> Rows:
    starts = np.arange(n_rows + 1) * (FIRST_LEAF + n_trees)
    size = starts[-1]
    return Rows(starts, np.empty(size, np.uint32), np.empty(size), np.full(size, CATEGORY, np.uint8))


@lean_kernel
def _fill(linear: Array, chances: Array, leaves: Array, keys: Array, values: Array) -> None:
    for row in range(len(leaves)):
        first = row * (FIRST_LEAF + leaves.shape[1])
        keys[first + LINEAR], values[first + LINEAR] = LINEAR, logit(linear[row])
        keys[first + TREES], values[first + TREES] = TREES, logit(chances[row, 1])
        for tree in range(leaves.shape[1]):
            at = np.uint64(first + FIRST_LEAF + tree)
            keys[at], values[at] = FIRST_LEAF + leaves[row, tree], 1.0


@lean_kernel
def _blend(freshness: float, values: Array, answers: Array) -> None:
    for row in range(len(answers)):
        first = row * (len(values) // len(answers))
        answers[row, 0] = _mixed(freshness, answers[row, 0], values[first + LINEAR], values[first + TREES])


@helper
def _mixed(freshness: float, head: float, linear: float, trees: float) -> float:
    return sigmoid(freshness * logit(head) + (1.0 - freshness) * 0.5 * (linear + trees))
