"""A linear model that learns to rank positives above negatives."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamml.base.model import Model
from streamml.base.protocol import LEARN, PREDICT
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.jit import helper, lean_kernel
from streamml.core.random import below, random_bits, read_seed
from streamml.core.sizes import whole
from streamml.core.state import Part
from streamml.features.expansion import INPUTS_PER_ENTRY, Inputs, expand, is_sampled, observe_numbers
from streamml.features.hashing import sign
from streamml.features.rows import CATEGORY, Rows
from streamml.features.settings import Features
from streamml.linear_model.binary import LinearSVM
from streamml.linear_model.derived import Derived, Deriving, close_row
from streamml.linear_model.row_store import RowStore, Scratch, keep_row, subtract
from streamml.optim import AdaGrad, Optimizer

DEFAULT_OPTIMIZER = AdaGrad(lr=0.05, eps=1.0, forgetting=0.002)


class RankSVM(Deriving):
    """The pairwise hinge loss `max(0, 1 - (score(positive) - score(negative)))`, which bounds 1 - AUC.

    Each row is paired with rows drawn from a reservoir of the other class (Zhao et al. 2011), so rare
    positives need no reweighting. Scores become probabilities by a calibration that is learned alongside.

    Parameters
    ----------
    buffer_size
        The rows kept of each class.
    n_pairs
        The pairs made for each row.
    optimizer, l2, features, positive
        As for `LogisticRegression`.

    Examples
    --------
    >>> model = RankSVM()
    >>> for row in range(1000):
    ...     model.learn_one({"amount": row % 100}, row % 100 > 97)
    >>> model.predict_proba_one({"amount": 99})[True] > 10 * model.predict_proba_one({"amount": 40})[True]
    True
    """

    _parts = {"_svm": Part(), "_store": Part(), "_seen": Part(), "_weights": Part()}
    _entries_per_entry = INPUTS_PER_ENTRY

    def __init__(
        self,
        buffer_size: int = 500,
        n_pairs: int = 1,
        optimizer: Optimizer | None = None,
        l2: float = 0.0,
        seed: int | None = 0,
        features: Features | None = None,
        positive: Any = None,
    ) -> None:
        super().__init__(features, positive)
        self.buffer_size = whole("buffer_size", buffer_size, 1, 100_000)
        self.n_pairs, self.seed = whole("n_pairs", n_pairs, 1, 100), read_seed(seed)
        # Rows reach it already scaled, since the difference of two raw rows means nothing.
        untouched = Features(self.features.bits, scale=False)
        self._svm = LinearSVM(optimizer or DEFAULT_OPTIMIZER, l2=l2, intercept_lr=0.0, features=untouched)
        self.optimizer, self.l2 = optimizer and self._svm.optimizer, self._svm.l2
        self._store, self._most_rows = RowStore(2 * self.buffer_size), 1 + self.n_pairs
        self._seen, self._weights = np.zeros(2, np.int64), np.zeros(2 * self.buffer_size)

    def describe(self) -> dict[str, Any]:
        with self._lock:
            return {
                **super().describe(),
                "rows_learned": int(self._seen.sum()),
                "pairs": self._svm.n_iterations,
            }

    @property
    def _inner(self) -> Model:
        return self._svm

    def _kernel(self) -> tuple[Callable[..., int], tuple[Any, ...]]:
        return _pair, (self.features.scale, self.n_pairs, self.seed, self._seen, self._weights)

    def _restored(self) -> None:
        super()._restored()
        require(
            (self._seen >= 0).all() and (self._seen < 1 << 60).all(), "the counts of rows are out of bounds"
        )


@lean_kernel
def _pair(
    scale: bool,
    n_pairs: int,
    seed: int,
    seen: Array,
    weights: Array,
    slots: Rows,
    statistics: Array,
    scratch: Scratch,
    derived: Derived,
    rows: Rows,
    order: Array,
    actions: Array,
    y: Array,
    w: Array,
) -> int:
    count, size = 0, len(weights) // 2
    for event in range(len(order)):
        row, learning = order[event], actions[event] & LEARN
        middle, news = expand(rows, row, scale, statistics, scratch.inputs, 0)
        count = close_row(derived, count, _copy(scratch.inputs, middle, derived, count), PREDICT, 0.0, 0.0)
        if not learning:
            continue
        own, n_learned = int(y[event]), seen[0] + seen[1]
        stream, others = random_bits(seed, n_learned), seen[1 - own]
        for pair in range(n_pairs if others else 0):
            if pair:
                expand(rows, row, scale, statistics, scratch.inputs, 0)
            slot = (1 - own) * size + below(stream, pair + 1, min(others, size))
            end = _copy(
                scratch.inputs, subtract(scratch, middle, slots, slot, scale, statistics), derived, count
            )
            # A row stands for its pairs with all earlier rows of the other class.
            weight = w[event] * weights[slot] * 2.0 * others / n_learned / n_pairs
            count = close_row(derived, count, end, LEARN, y[event], weight)
        place = seen[own] if seen[own] < size else below(stream, 0, seen[own] + 1)
        if place < size:
            keep_row(rows, row, slots, own * size + place)
            weights[own * size + place] = w[event]
        seen[own] += 1
        if scale and (news or is_sampled(n_learned)):
            observe_numbers(rows, row, statistics, is_sampled(n_learned))
    return count


@helper
def _copy(inputs: Inputs, n_inputs: int, derived: Derived, count: int) -> int:
    """Write the inputs that are not 0, without their keys' signs, which the inner model applies again."""
    rows, end = derived.rows, derived.rows.starts[count]
    for index in range(n_inputs):
        at, key = np.uint64(end), int(np.int64(inputs.keys[index]))
        rows.keys[at], rows.values[at], rows.kinds[at] = key, inputs.values[index] * sign(key), CATEGORY
        end += inputs.values[index] != 0.0
    return end  # type: ignore[no-any-return]
