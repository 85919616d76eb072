"""River's recommender interface and the engine's, over the one kernel."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from river.reco.base import Ranker

from streamml.base import labels
from streamml.base.frames import series_like
from streamml.base.model import Model
from streamml.base.protocol import LEARN, PREDICT, Data, Encoded, Events
from streamml.base.single import answer_singly, learn_singly
from streamml.core.arrays import Array, writable
from streamml.core.errors import require
from streamml.core.forms import COUNT, lies_within
from streamml.core.jit import bind
from streamml.core.names import canonical
from streamml.core.random import read_seed
from streamml.core.sizes import whole
from streamml.core.slots import Slots
from streamml.core.state import Part
from streamml.features import scaling
from streamml.features.batches import Batch
from streamml.features.hashing import text_key
from streamml.features.settings import Features
from streamml.optim import Optimizer
from streamml.optim.losses import LOG, BinaryLoss, Loss, Squared
from streamml.optim.settings import adopt
from streamml.reco import kernel
from streamml.reco.pairs import id_key, keys_of, read_pairs

MAX_FACTORS = 1024
MAX_WEIGHTS = 1 << 31
HASHED_BIAS_PARTS = 2  # a hashed bias is spread over this many slots, so that one collision does little harm


class Recommender(Model, Ranker):
    """A prior, two biases and a dot product. Subclasses call `_configure` once."""

    _parts = {f"_{name}": Part() for name in (*kernel.Weights._fields, "ids", "labels")}

    def __init__(self, n_factors: int, user: str, item: str, seed: int | None) -> None:
        self.user, self.item = canonical(user), canonical(item)
        require(self.user != self.item, f"the user and the item cannot both be the column {user!r}")
        Model.__init__(self, Features(categorical=(user, item)))
        self.n_factors = whole("n_factors", n_factors, 0, MAX_FACTORS)
        self.seed = read_seed(seed)
        self._column_keys = text_key(self.user), text_key(self.item)

    def _configure(
        self, optimizer: Optimizer, loss: Loss | None, l2: float, positive: Any, n_ids: int = 0, m: int = 0
    ) -> None:
        self.loss = None if loss is None else adopt(loss, Loss)
        self._labels = labels.BinaryLabels(positive)
        self.positive = self._labels.positive
        rule, binary = (self.loss or Squared()).rule, isinstance(self.loss, BinaryLoss)
        require(rule.code == LOG or not binary, "for clicks use loss=optim.losses.Log()")
        require(binary or positive is None, "positive= is for clicks; add loss=optim.losses.Log()")
        self.target = "binary" if binary else "regression"  # type: ignore[misc]
        n_biases = HASHED_BIAS_PARTS if m else 1
        width = self.n_factors + n_biases
        require(
            n_ids * width <= MAX_WEIGHTS, f"that is over {MAX_WEIGHTS:,} weights; use fewer ids or factors"
        )
        self._rule = optimizer.rule
        self._plan = kernel.Plan(
            self.n_factors, n_biases, m, 2 * m // 3, binary, rule, optimizer.schedule, l2, self.seed
        )
        self._table: Array = np.zeros((2 * m + n_ids * width, optimizer.width), np.float32)
        self._totals, self._statistics = np.zeros(5), np.zeros((1, scaling.WIDTH))
        self._seen: Array = np.zeros(m, np.uint8)
        self._ids = Slots(max(n_ids, 1))
        self._scratch = kernel.Scratch(np.zeros((2, width), np.int64), np.ones((2, width)), np.zeros(4))
        self._single: _SingleEvent | None = None

    def learn_one(self, user: Hashable, item: Hashable, y: Any, x: Any = None, w: float = 1.0) -> None:
        """Learn one rating or click, with sample weight `w`. The context `x` is not used."""
        if w != 1.0:
            w = labels.read_weight(w)
        with self._lock:
            label, note = self._labels.read_one(y) if self._plan.binary else (labels.read_number(y), None)
            keys = self._keys(user, item)
            if w and label == label:
                self._run_pair(keys, LEARN, label, w)
                if note is not None:
                    self._labels.remember(note)

    def predict_one(self, user: Hashable, item: Hashable, x: Any = None) -> float:
        """The rating, within the range of those learned, or the probability of a click."""
        with self._lock:
            return self._run_pair(self._keys(user, item), PREDICT, 0.0, 0.0)

    def rank(self, user: Hashable, items: Iterable[Hashable], x: Any = None) -> list[Hashable]:
        """The items, best first. Ties keep their order."""
        items = list(items)
        keys = np.full((len(items), 2), id_key(user, self.user, self._column_keys[0]))
        keys[:, 1] = [id_key(item, self.item, self._column_keys[1]) for item in items]
        with self._lock:
            scores = self._run_keys(keys, Events.each_row(PREDICT, np.zeros(len(items))))[:, 0]
        return [items[place] for place in np.argsort(-scores, kind="stable").tolist()]

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """`learn_one` on each row of a frame with the user and item columns. One bad row stops them all."""
        if w is None and learn_singly(lambda x, label: self.learn_one(*self._ids_in(x), label), X, y):
            return
        with self._lock:
            codes, note = self._labels.read(y) if self._plan.binary else (labels.read_numbers(y), None)
            if (self._learn_many(X, codes, w) & (codes == 0)).any() and note is not None:
                self._labels.remember(note)

    def predict_many(self, X: Any) -> Any:
        answer = answer_singly(lambda x: self.predict_one(*self._ids_in(x)), X)
        return series_like(X, self._predict_blocks(X)[:, 0] if answer is None else np.array([answer]))

    @property
    def columns(self) -> dict[str, str]:
        return {self.user: "category", self.item: "category"}

    def run(self, data: Data, events: Events) -> Array:
        with self._lock:
            return self._run_keys(keys_of(data, events.rows), events)

    def explain_one(self, x: Mapping[Any, Any]) -> dict[str, float]:
        """The terms of the log odds, or of the rating before it is clipped to the range, largest first."""
        with self._lock:
            self._predict_one(x)
            centre, spread = self._statistics[0, [scaling.CENTRE, scaling.SPREAD]]
            terms = self._scratch.terms * (1.0 if self._plan.binary else spread) + [centre, 0, 0, 0]
        names = "(intercept)", self.user, self.item, f"{self.user} × {self.item}"
        return dict(sorted(zip(names, terms.tolist(), strict=True), key=lambda term: -abs(term[1])))

    def describe(self) -> dict[str, Any]:
        with self._lock:
            held = {} if self._plan.m else {"ids_held": self._ids.used}
            return {**super().describe(), "rows_learned": int(self._totals[kernel.STEPS]), **held}

    def _encode(self, batch: Batch) -> Encoded:
        return Encoded(read_pairs(self._encoder, batch, self.user, self.item), {})

    def _encode_one(self, x: Mapping[Any, Any]) -> tuple[Data, None]:
        return self._encode([x]).data, None

    def _ids_in(self, x: Mapping[Any, Any]) -> tuple[Any, Any]:
        """Any other spelling, or a missing column, is left to the way of batches."""
        require(self.user in x and self.item in x, "the user or the item is missing")
        return x[self.user], x[self.item]

    def _keys(self, user: Any, item: Any) -> tuple[int, int]:
        user_seed, item_seed = self._column_keys
        return id_key(user, self.user, user_seed), id_key(item, self.item, item_seed)

    def _run_keys(self, keys: Array, events: Events) -> Array:
        answers = np.zeros((len(keys), 1))
        typed = ((keys, np.int64), (events.actions, np.uint8), (events.y, np.float64), (events.w, np.float64))
        self._bound().call(*(writable(array, dtype) for array, dtype in typed), answers)
        return answers

    def _run_pair(self, keys: tuple[int, int], action: int, y: float, w: float) -> float:
        single = self._single or self._bound()
        single.keys[0], single.keys[1] = keys
        single.action[0], single.y[0], single.w[0] = action, y, w
        single.call(*single.arrays)
        return single.answer[0]  # type: ignore[no-any-return]

    def _bound(self) -> "_SingleEvent":
        if self._single is None:
            weights = kernel.Weights(self._table, self._totals, self._statistics, self._seen)
            self._single = _SingleEvent(self._rule, self._plan, weights, self._ids.directory, self._scratch)
        return self._single

    def _merge_parts(self, others: Sequence[Self], base: Self) -> dict[str, Any]:
        from streamml.reco.merging import merge_recommenders

        return merge_recommenders(others, base)

    def _restored(self) -> None:
        super()._restored()
        require(lies_within(self._totals[kernel.STEPS], COUNT), "the count of rows is out of bounds")
        self._single = None

    def _unit_test_skips(self) -> set[str]:
        return set()


class _SingleEvent:
    """The kernel with a model's state filled in, and the reusable arrays of a one-event list."""

    def __init__(self, *fixed: Any) -> None:
        self.arrays = (
            np.zeros((1, 2), np.int64),
            np.zeros(1, np.uint8),
            np.zeros(1),
            np.zeros(1),
            np.zeros((1, 1)),
        )
        self.call = bind(kernel.run_events, fixed, *self.arrays)
        views: list[Any] = [array.reshape(-1).data for array in self.arrays]
        self.keys, self.action, self.y, self.w, self.answer = views
