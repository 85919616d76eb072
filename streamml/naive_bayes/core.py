"""What the naive Bayes models share: their counts, calls into the kernel, and merging."""

import contextlib
import functools
import struct
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from streamml.base import labels
from streamml.base.model import Model
from streamml.base.protocol import LEARN, PREDICT, Data, Events
from streamml.base.supervised import MulticlassClassifier
from streamml.base.vocabulary import widened
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.jit import bind
from streamml.core.state import Part
from streamml.features import scaling
from streamml.features.rows import Rows, empty_rows
from streamml.features.scaling_merge import merge_tables
from streamml.naive_bayes import calibration, kernel
from streamml.naive_bayes.backlog import Backlog
from streamml.optim.settings import within
from streamml.stats import moments
from streamml.stats.dense import Dense, TakesDense
from streamml.stats.feature_table import FeatureTable, signed_copies

_STREAK = 256  # rows learned with nothing asked between them, after which the next ones may wait
_write_event = struct.Struct("4d").pack_into


class NaiveBayes(TakesDense):
    """`P(class | x)` is proportional to `P(class)` times each feature's `P(x_j | class)`.

    Subclasses call `_configure` once.
    """

    _parts = {
        "_totals": Part(grows=True),
        "_counts": Part(),
        "_moments": Part(),
        "_scales": Part(),
        "_calibrator": Part(grows=True),
    }

    def _configure(self, numbers: int, alpha: float = 1.0, var_smoothing: float = 0.0) -> None:
        # As in scikit-learn, no smoothing at all would give the logarithm of zero.
        smoothing = max(within("alpha", alpha, high=1e12), 1e-10)
        self._plan = numbers, float(smoothing), float(within("var_smoothing", var_smoothing, high=1e6))
        self._totals = np.zeros((0, 2))
        self._counts = FeatureTable(1, 1 << self.features.bits)
        self._moments = FeatureTable(4, 1 << self.features.bits)
        self._mixed = numbers == kernel.SHRUNK
        self._scales = scaling.new_table() if self._mixed else np.zeros((0, scaling.WIDTH))
        self._calibrator = np.zeros((1, 3))
        self._single: tuple[Callable[..., int], Any, Any] | None = None
        self._call: Callable[..., int] | None = None
        self._backlog: Backlog | None = None
        self._streak = 0

    def run(self, data: Data | Dense, events: Events) -> Array:
        with self._lock:
            self._catch_up()
            y = self._class_codes(events)
            if isinstance(data, Dense) and not self._mixed and not (events.actions & PREDICT).any():
                self._learn_dense(data, y, events.w * (events.actions == LEARN))
                return self._answered(np.zeros((len(y), self._n_classes())))
            rows = data.take() if isinstance(data, Dense) else data
            answers = self._carry_out(rows, events.rows, events.actions, y, events.w)
        return np.ascontiguousarray(self._answered(answers))

    def explain_one(self, x: Mapping[Any, Any]) -> dict[str, float]:
        """Each feature's part in the log odds, largest first. With "(prior)" they add up to it.

        With many classes these are the odds of the likeliest class against the next.
        """
        with self._lock:
            self._catch_up()
            row, names = self._encode_one(x)[0], self._encoder.feature_names(x)
            assert isinstance(row, Rows)
            n_entries = int(row.starts[1])
            # An empty row, and then each entry as a row of its own.
            alone = row._replace(starts=np.arange(-1, n_entries + 1).clip(0))
            order, zeros = np.arange(n_entries + 1), np.zeros(n_entries + 1)
            raw = zeros + (PREDICT | kernel.RAW)
            scores = self._carry_out(alone, order, raw + kernel.UNCALIBRATED, zeros, zeros)
            empty, whole = (
                self._carry_out(rows, zeros[:1], raw[:1], zeros[:1], zeros[:1])[0] for rows in (alone, row)
            )
            keys = row.keys[:n_entries].tolist()
        if scores.shape[1] < 2:
            return {}
        scores[1:] -= scores[0]
        against, chosen = (0, 1) if self.target == "binary" else whole.argsort()[-2:]
        prior, shares = float(empty[chosen] - empty[against]), scores[1:, chosen] - scores[1:, against]
        if self._mixed and abs(shares.sum()) > 1e-9:  # calibration shrinks all parts alike
            shares *= (whole[chosen] - whole[against] - prior) / shares.sum()
        parts, name = {"(prior)": prior}, ""
        for key, share in zip(keys, shares.tolist(), strict=True):
            name = names.get(key, name)
            parts[name] = parts.get(name, 0.0) + share
        return dict(sorted(parts.items(), key=lambda part: -abs(part[1])))

    def describe(self) -> dict[str, Any]:
        with self._lock:
            self._catch_up()
            return {
                **super().describe(),
                "weight_learned": float(self._totals[:, kernel.CLASS_WEIGHT].sum()),
                "features_kept": self._counts.size + self._moments.size,
            }

    def _class_codes(self, events: Events) -> Array:
        return events.y

    def _n_classes(self) -> int:
        return 2 if self.target == "binary" else len(self.classes)

    def _answered(self, probabilities: Array) -> Array:
        return probabilities[:, 1:] if self.target == "binary" else probabilities

    def _carry_out(self, rows: Rows, *columns: Array) -> Array:
        events = np.column_stack(columns).astype(np.float64, copy=False)
        answers, done = np.zeros((len(events), self._n_classes())), 0
        while (done := done + self._bound()(events[done:], answers[done:], *rows)) < len(events):
            row, _, label, _ = events[done].tolist()
            n_entries = rows.starts[int(row) + 1] - rows.starts[int(row)]
            self._make_room(int(n_entries), max(int(label) + 1, len(self._totals)))
            events[done, kernel.ACTION] = LEARN | kernel.ROOM_MADE
        return answers

    def _learn_dense(self, data: Dense, y: Array, w: Array) -> None:
        def find_cells() -> tuple[Array, Array] | None:
            table = self._counts if self._plan[0] == kernel.COUNTS else self._moments
            fits = min(self._counts.free, self._moments.free) >= len(data.keys)
            return (table.cells, table.places(data.keys)) if fits else None

        def add_totals(y: Array, w: Array, sums: Array) -> None:
            np.add.at(self._totals[:, kernel.CLASS_WEIGHT], y.astype(np.intp), w)
            np.add.at(self._totals[:, kernel.CLASS_COUNT], y.astype(np.intp), sums * w)

        def learn_rows(rows: Rows, y: Array, w: Array) -> None:
            self._carry_out(rows, np.arange(len(y)), np.full(len(y), LEARN), y, w)

        data.learn(y, w, find_cells, add_totals, learn_rows)

    def _make_room(self, n_entries: int, n_classes: int) -> None:
        self._totals = widened(self._totals, n_classes)
        self._calibrator = widened(self._calibrator, 1 + n_classes)
        self._counts.make_room(n_entries, n_classes)
        self._moments.make_room(n_entries, n_classes)
        self._single = self._call = None

    def _bound(self) -> Callable[..., int]:
        if self._call is None:
            tables = [part for t in (self._counts, self._moments) for part in (t.slots, t.keys, t.cells)]
            scratch = kernel.new_scratch(self._moments.cells[: 0 if self._plan[0] == kernel.COUNTS else None])
            fixed = (*self._plan, self._totals, *tables, self._scales, self._calibrator, *scratch)
            table = np.zeros((1, 4))
            self._call = bind(kernel.run_events, fixed, table, table, *empty_rows(0, 0))
        return self._call

    def _learn_one(self, x: Mapping[Any, Any], y: float, w: float, classes: Sequence[Hashable] = ()) -> None:
        if backlog := self._backlog:
            if classes is self._classes and backlog.add(x, y, w):
                return
            self._catch_up()
            self._streak = _STREAK - 1 if backlog.is_full else 0
        Model._learn_one(self, x, y, w, classes)
        self._streak += 1
        if self._streak == _STREAK:
            self._streak = 0
            if classes and len(x) > 1 and self._encoder.holds_numbers(keys := tuple(x)):
                self._backlog = Backlog(keys, self._smallest_number < 0)

    def _predict_one(self, x: Mapping[Any, Any]) -> Sequence[float]:
        if self._backlog:
            self._catch_up()
        self._streak = 0
        return self._run_one(self._encode_one(x)[0], PREDICT, 0.0, 0.0, ())

    def _catch_up(self) -> None:
        """Learn the rows that wait. Whatever reads the counts calls this first."""
        if backlog := self._backlog:
            self._backlog = None
            self._learn_many(*backlog.rows(), self._classes)

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:  # type: ignore[override]
        with self._lock:
            self._catch_up()
            yield

    def _run_one(
        self, data: Data, action: int, y: float, w: float, classes: Sequence[Hashable]
    ) -> Sequence[float]:
        if self._single is None:
            event, answer = np.zeros((1, 4)), np.zeros((1, self._n_classes()))
            bound = functools.partial(self._bound(), event, answer)
            self._single = bound, event.data, self._answered(answer)[0].data
        call, event_bytes, probabilities = self._single
        _write_event(event_bytes, 0, 0.0, action, y, w)
        if not call(*data):
            return Model._run_one(self, data, action, y, w, classes)
        return probabilities  # type: ignore[no-any-return]

    def _merge_parts(self, others: Sequence[Self], base: Self) -> dict[str, Any]:
        merged, classes = self.clone(), list(base.classes)
        calibrators, scales = [], []
        for other, sign in signed_copies(others, base):
            codes, classes = labels.extend_classes(other.classes, classes)
            places = np.array(codes if self.target == "multiclass" else [0, 1], np.intp)
            merged._totals = widened(merged._totals, len(classes))
            merged._totals[places] += sign * other._totals
            merged._counts.absorb(other._counts, places, sign, lambda ours, theirs, by: ours + by * theirs)
            merged._moments.absorb(other._moments, places, sign, moments.combined)
            if sign > 0:
                scales.append(other._scales[other._scales[:, scaling.OWNER] > 0])
                calibrators.append((np.append(0, 1 + places), other._calibrator))
        merged._make_room(0, len(merged._totals))
        if self._mixed:
            places, rows = merge_tables(scales, base._scales)
            merged._scales[:] = base._scales
            merged._scales[places] = rows
            merged._calibrator = calibration.merged(calibrators, len(merged._totals))
        own = {name: getattr(merged, name) for name in NaiveBayes._parts if name != "_encoder"}
        own["_classes"] = classes
        return {
            name: own[name] if name in own else self._merge_part(name, others, base) for name in self._parts
        }

    def _restored(self) -> None:
        super()._restored()
        widths = {len(self._totals), self._counts.cells.shape[1], self._moments.cells.shape[1]}
        require(widths == {self._n_classes()} and self._totals.shape[1] == 2, "the classes do not add up")
        sound = self._calibrator.shape == (1 + len(self._totals), 3) and np.isfinite(self._calibrator).all()
        require(sound, "the calibration has the wrong form")
        self._single = self._call = self._backlog = None


class MulticlassNB(NaiveBayes, MulticlassClassifier):
    """Naive Bayes for any number of classes, which may appear at any time."""

    def _class_codes(self, events: Events) -> Array:
        return self._own_labels(events)
