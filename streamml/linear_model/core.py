"""What the linear models share: settings, state, and calls into the kernel."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from streamml.base.labels import MAX_CLASSES
from streamml.base.model import Model
from streamml.base.protocol import PREDICT, Data, Encoded, Events
from streamml.core.arrays import Array, writable
from streamml.core.errors import require
from streamml.core.forms import COUNT, lies_within
from streamml.core.jit import bind
from streamml.core.state import Part
from streamml.features import scaling
from streamml.features.batches import Batch
from streamml.features.expansion import Inputs, empty_inputs, origins_of
from streamml.features.rows import TASK, Rows, empty_rows
from streamml.linear_model import kernel
from streamml.linear_model.gain import gain_of
from streamml.optim import AdaGrad, Optimizer
from streamml.optim.losses import LOG, LossRule
from streamml.optim.schedulers import Scheduler, as_rate, schedule_of
from streamml.optim.settings import adopt, within

DEFAULT_OPTIMIZER = AdaGrad(lr=0.36, eps=1.0, forgetting=0.0002)
_TARGETS = {"binary": kernel.BINARY, "multiclass": kernel.MULTICLASS, "regression": kernel.REGRESSION}


class LinearModel(Model):
    """A score `intercept + sum(weight * input)` for each output. Subclasses call `_configure` once."""

    _parts = {f"_{name}": Part() for name in kernel.Weights._fields}

    def _configure(
        self,
        optimizer: Optimizer | None,
        loss: LossRule,
        l1: float,
        l2: float,
        intercept_lr: float | Scheduler | None,
        average: bool = False,
        unscaled_intercept_lr: float = 0.01,
        single: bool = False,
    ) -> None:
        self.optimizer = None if optimizer is None else adopt(optimizer, Optimizer)
        self.l1, self.l2 = within("l1", l1, high=1e6), within("l2", l2, high=1e6)
        self.intercept_lr = None if intercept_lr is None else as_rate(intercept_lr)
        self.average = bool(average)
        scale, chosen = self.features.scale, self.optimizer or DEFAULT_OPTIMIZER
        from_prior = intercept_lr is None and scale and loss.code == LOG
        self._plan = kernel.Plan(
            target=_TARGETS[self.target],
            mask=(1 << self.features.bits) - 1,
            scale=scale,
            loss=loss,
            schedule=chosen.schedule,
            intercept_schedule=schedule_of(
                unscaled_intercept_lr if self.intercept_lr is None else self.intercept_lr
            ),
            plain_intercept=intercept_lr is not None or not scale,
            from_prior=from_prior,
            automatic=optimizer is None,
            calibrated=optimizer is None and from_prior and self.target == "binary",
            l1=self.l1,
            l2=self.l2,
            average=self.average,
        )
        # Single precision is enough where inputs and sums of squares are both bounded, and is faster.
        single = single or (scale and optimizer is None and not (self.l1 or self.average))
        real = np.float32 if single else np.float64
        self._rule = type(chosen.rule)(*map(real, chosen.rule))
        n_outputs = MAX_CLASSES if self.target == "multiclass" else 1
        n_slots = self._plan.mask + 2 * n_outputs
        self._table: Array = np.zeros((n_slots, chosen.width + bool(self.l1) + self.average), real)
        self._counters = np.zeros(3)
        self._class_totals = np.zeros(max(n_outputs, 2))
        self._statistics = scaling.new_table() if scale else np.zeros((0, scaling.WIDTH))
        self._target_statistics = np.zeros((1, scaling.WIDTH))
        self._gain = np.zeros(2)
        self._heads = np.zeros(self._plan.mask + 1 if self.target == "multiclass" else 0, np.bool_)
        self._scores = np.zeros(n_outputs)
        self._single: _SingleEvent | None = None

    @property
    def n_iterations(self) -> int:
        """The number of rows learned."""
        return int(self._counters[kernel.STEPS])

    @property
    def intercept(self) -> float:
        """The raw score of a row without features (of the first class, if there are many)."""
        with self._lock:
            return self._intercept(0)

    def encode(self, batch: Batch) -> Encoded:
        # Not the model's lock, so that one batch is encoded while another is learned.
        with self._encoder._lock:
            return self._encode(batch)

    def run(self, data: Data, events: Events) -> Array:
        assert isinstance(data, Rows)
        with self._lock:
            y, w = self._labels_and_weights(events)
            answers = np.zeros((len(y), len(self.classes) if self.target == "multiclass" else 1))
            self._call(data, events.rows, events.actions, y, w, answers)
            return answers

    def explain_one(self, x: Mapping[Any, Any]) -> dict[str, float]:
        """Each feature's part in the raw score, largest first. With "(intercept)" they add up to it.

        The raw score is the log odds for a classifier (with many classes, the likeliest one's
        score), and the prediction itself for a regressor.
        """
        with self._lock:
            rows, names = self._encode_one(x)[0], self._encoder.feature_names(x)
            assert isinstance(rows, Rows)
            shared, personal, intercept = self._contributions(rows)
            kinds, keys = rows.kinds[: len(shared)].tolist(), rows.keys[: len(shared)].tolist()
        task = names[keys[kinds.index(TASK)]] if TASK in kinds else None
        parts, name = {"(intercept)": intercept}, ""
        for key, kind, share, own_share in zip(keys, kinds, shared.tolist(), personal.tolist(), strict=True):
            name = names.get(key, name)  # a cross of two numbers has a second entry, without a name
            parts[name] = parts.get(name, 0.0) + share
            if task is not None:
                own_name = name if kind == TASK else f"{name} for {task}"
                parts[own_name] = parts.get(own_name, 0.0) + own_share
        return dict(sorted(parts.items(), key=lambda part: -abs(part[1])))

    def describe(self) -> dict[str, Any]:
        with self._lock:
            n_slots = self._plan.mask + 1
            return {
                **super().describe(),
                "rows_learned": self.n_iterations,
                "slots": n_slots,
                "slots_used": int(np.count_nonzero(self._table[:n_slots, 0])),
            }

    def _labels_and_weights(self, events: Events) -> tuple[Array, Array]:
        return events.y, events.w

    def _contributions(self, rows: Rows) -> tuple[Array, Array, float]:
        """For the one row: each entry's global and per-task part in the raw score, and the intercept."""
        answers, zero = np.zeros((1, len(self._scores))), np.zeros(1)
        scratch = self._call(rows, np.zeros(1, np.int64), np.full(1, PREDICT, np.uint8), zero, zero, answers)
        output, n_entries, count = int(answers.argmax()), rows.starts[1], scratch.bounds[1]
        keys, values = scratch.inputs.keys[:count], scratch.inputs.values[:count]
        slots = (keys & self._plan.mask).astype(np.int64) + output
        parts = (
            kernel.answering_weight(self._plan, self._weights(), slots) * values.astype(float) * self._unit()
        )
        split = count // 2 if TASK in rows.kinds[:n_entries] else count
        origins = origins_of(keys[:split], rows.keys[:n_entries])
        shared = np.bincount(origins, parts[:split], n_entries)
        return (
            shared,
            np.bincount(origins[: count - split], parts[split:], n_entries),
            self._intercept(output),
        )

    def _unit(self) -> float:
        standardised = self.target == "regression" and self.features.scale
        return (
            float(self._target_statistics[0, scaling.SPREAD]) if standardised else float(gain_of(self._gain))
        )

    def _intercept(self, output: int) -> float:
        plan, weights = self._plan, self._weights()
        bias = float(kernel.answering_weight(plan, weights, kernel.intercept_slot(weights, output)))
        return (
            bias * self._unit()
            + kernel.prior(plan, weights, output)
            + float(self._target_statistics[0, scaling.CENTRE])
        )

    def _weights(self) -> kernel.Weights:
        return kernel.Weights(*(getattr(self, f"_{name}") for name in kernel.Weights._fields))

    def _call(
        self, rows: Rows, order: Array, actions: Array, y: Array, w: Array, answers: Array
    ) -> "_Scratch":
        longest = int((rows.starts[1:] - rows.starts[:-1]).max(initial=0))
        scratch = self._scratch(min(kernel.AHEAD, len(order)) * longest)
        # One form of each array, so that the kernel is compiled once.
        typed = ((order, np.int64), (actions, np.uint8), (y, np.float64), (w, np.float64))
        self._bound(scratch)(rows, *(writable(array, dtype) for array, dtype in typed), answers)
        return scratch

    def _scratch(self, n_entries: int) -> "_Scratch":
        return _Scratch(
            empty_inputs(n_entries, self._table.dtype), np.zeros(kernel.AHEAD + 1, np.int64), self._scores
        )

    def _bound(self, scratch: "_Scratch") -> Callable[..., None]:
        fixed = (self._rule, self._plan, self._weights(), *scratch)
        return bind(kernel.run_events, fixed, *_EXAMPLE)

    def _run_one(
        self, data: Data, action: int, y: float, w: float, classes: Sequence[Hashable]
    ) -> Sequence[float]:
        single = self._single
        if single is None or len(data.keys) > single.capacity:
            capacity = max(256, 2 * len(data.keys))
            single = self._single = _SingleEvent(
                self._bound(self._scratch(capacity)), capacity, len(self._scores)
            )
        single.action[0], single.y[0], single.w[0] = action, y, w
        single.call(data, *single.arrays)
        return single.answer

    def _merge_parts(self, others: Sequence[Self], base: Self) -> dict[str, Any]:
        from streamml.linear_model.merging import merge_linear

        return merge_linear(others, base)

    def _restored(self) -> None:
        super()._restored()
        require(lies_within(self._counters[kernel.STEPS], COUNT), "the count of rows is out of bounds")
        require(self._counters[kernel.N_CLASSES] == len(self.classes), "the count of classes is wrong")
        self._single = None


class _Scratch(NamedTuple):
    inputs: Inputs
    bounds: Array
    scores: Array


class _SingleEvent:
    """The arrays of a one-event list, reused from call to call and written through fast memoryviews."""

    def __init__(self, call: Callable[..., None], capacity: int, n_outputs: int) -> None:
        self.call, self.capacity = call, capacity
        self.arrays = _one_event(n_outputs)
        views: list[Any] = [array.reshape(-1).data for array in self.arrays[1:]]
        self.action, self.y, self.w = views[:3]
        self.answer: Sequence[float] = views[3]


def _one_event(n_outputs: int) -> tuple[Array, ...]:
    return np.zeros(1, np.int64), np.zeros(1, np.uint8), np.zeros(1), np.zeros(1), np.zeros((1, n_outputs))


_EXAMPLE = (empty_rows(0, 0), *_one_event(1))
