"""The loop that predicts, scores and learns. Batches are pushed into it; it knows no files."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from streamml.base.labels import extend_classes, read_weights
from streamml.base.protocol import LEARN, PREDICT, PREDICT_THEN_LEARN, Data, Encoded, Events, Learner, Target
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part, Stateful
from streamml.engine.aside import Aside
from streamml.engine.baseline import Baseline
from streamml.engine.columns import decoded
from streamml.engine.ids import read_ids
from streamml.engine.intake import EventBatch, Roles, required_times, without_bad_rows
from streamml.engine.join import Join
from streamml.engine.join_kernel import Steps
from streamml.engine.pending import Block, Pending, concat_data, concat_predictions
from streamml.engine.ranking import RankingTrend
from streamml.engine.sample import Sample
from streamml.engine.targets import LabelReader, common_target
from streamml.engine.times import END_OF_TIME, TimeOrder, read_times
from streamml.engine.trend import Trend
from streamml.metrics.scoreboard import Scoreboard

_RELEASE_ROWS = 16_384
_THREADED_EVENTS = 2048


class Scorer(Protocol):
    """A `Stateful` that judges one model's predictions. `Scoreboard` is the usual one.

    It may be updated on another thread, while the model has moved on.
    """

    def update_many(self, y: Array, predictions: Array, w: Array) -> Array | None:
        """Return each row's loss, if there is such a thing. Only a clusterer's rows can have a NaN `y`."""

    def scores(self) -> dict[str, float]: ...


class Outcome(NamedTuple):
    """What became of a batch of events."""

    predictions: dict[str, Array]  # by model, a row for each accepted event; empty if there was none
    ids: pa.Array | None  # of the accepted events
    rejected: dict[int, str]  # row of the batch -> reason


class Loop(Stateful):
    """Test-then-train over several models. No result depends on how the streams are cut into batches.

    Without a `join` each row is learned right after it is predicted. A call that raises changes nothing.
    """

    _parts = {
        name: Part()
        for name in (
            *("rows", "scored", "label_rows", "reader", "trends", "rankings", "baseline", "sample"),
            *("event_order", "label_order", "_pending", "_encoders"),
        )
    }

    def __init__(
        self,
        models: dict[str, Learner],
        roles: Roles,
        join: Join | None = None,
        target: Target | None = None,
        positive: Any = None,
        scorers: dict[str, Scorer] | None = None,
    ) -> None:
        self.models = models
        self.roles = roles
        self.join = join
        self.target = common_target(list(models.values()), target)
        self.positive = positive
        self.scorers: dict[str, Scorer] = scorers or {name: _usual_scorer(self.target) for name in models}
        negatives = join is not None and join.unlabelled == "negative"
        require(self.target == "binary" or not negatives, "--unlabelled negative needs a binary model")
        self.rows = self.scored = self.label_rows = 0
        self.reader = LabelReader(self.target, positive)
        if self.target == "multiclass":
            known = [label for model in models.values() for label in model.classes]
            _, self.reader.classes = extend_classes(known, ())
        self.trends = {name: Trend() for name in models}
        self.rankings = {name: RankingTrend() for name in models if self.target == "binary"}
        self.baseline = Baseline(self.target)
        self.sample = Sample()
        tolerance = join.wait if join and join.by == "id" else None
        self.event_order, self.label_order = TimeOrder(tolerance), TimeOrder(tolerance)
        self._pending = Pending()
        # Inside `with loop.aside:` scoring overlaps learning. Scores are complete when the block ends.
        self.aside = Aside()
        self._threads = ThreadPoolExecutor(len(models), "streamml-model")  # each starts when first needed
        # For each model, the first model that encodes as it does.
        encodings = [model.encoding for model in models.values()]
        self._encoders = [encodings.index(encoding) for encoding in encodings]

    def prepare(self, batch: pa.RecordBatch) -> tuple[EventBatch | None, dict[int, str]]:
        """The first of a batch's three steps: its good rows, encoded, and why the others are bad.

        It changes nothing, and may run on another thread. The result holds until an `admit` returns true.
        """
        return without_bad_rows(batch, self._read_events)

    def admit(self, new: EventBatch) -> bool:
        """The second step: record new columns and labels. Returns whether there were any."""
        with self._lock:
            # A plain `Encoded` with no new column has nothing to record, and need not wait for the encoder.
            pairs = [
                (model, own)
                for model, own in self._each_model(new.encoded)
                if own.new_columns or type(own) is not Encoded
            ]
            if pairs:
                counted = new.w > 0
                if self.join is None and self.target != "cluster":
                    counted &= ~np.isnan(new.y)
                for model, own in pairs:
                    model.admit(own, counted)
            return self.reader.remember(new.label_note) or any(own.new_columns for own in new.encoded)

    def process(self, new: EventBatch, learn: bool = True) -> dict[str, Array]:
        """The last step: predict these events, and learn and score what falls due among them.

        Labels up to the events' latest time must have been fed. With `learn=False` nothing changes.
        """
        with self._lock:
            if not learn:
                predictions = self._run([each.data for each in new.encoded], Events.each_row(PREDICT, new.y))
                return dict(zip(self.models, predictions, strict=True))
            self.aside.do(self.sample.add_rows, self.rows, new.features)
            if new.times is not None:
                self.aside.do(self.event_order.update, new.times)
            predictions = self._learn_now(new) if self.join is None else self._learn_later(new, self.join)
            self.rows += len(new.y)
            return dict(zip(self.models, predictions, strict=True))

    def feed_labels(self, batch: pa.RecordBatch, all_positive: bool = False) -> dict[int, str]:
        """Queue labels, which have an id and a time, until the clock reaches them. Returns the bad rows."""

        def read(batch: pa.RecordBatch) -> tuple[Array, Array, Array, Any]:
            columns, _ = self.roles.split(batch)
            keys, times = read_ids(columns["id"]), required_times(columns["time"])
            y, note = (np.ones(len(keys)), None) if all_positive else self.reader.read(columns["label"])
            return keys, times, y, note

        with self._lock:
            assert self.join is not None
            labels, rejected = without_bad_rows(batch, read)
            if labels is not None:
                keys, times, y, note = labels
                given = ~np.isnan(y)
                self.reader.remember(note)
                self.label_order.update(times[given])
                self.join.add_labels(keys[given], times[given], y[given])
                self.label_rows += len(y)
            return rejected

    def advance(self, time: int = END_OF_TIME) -> None:
        """Move the clock without an event, and learn what falls due. By default, every wait ends."""
        with self._lock:
            if self.join is not None:
                steps = self.join.advance(time)
                # In parts, so as not to copy all that waited at once.
                for start in range(0, len(steps.y), _RELEASE_ROWS):
                    self._carry_out(Steps(*(part[start : start + _RELEASE_ROWS] for part in steps)), None)
                self._pending.keep(self.join.span)

    def to_batch(self, outcome: Outcome | None) -> pa.RecordBatch:
        """Predictions as they are written out: the id if there is one, and a column for each model."""
        if outcome is None or not outcome.predictions:
            no_ids = pa.nulls(0) if self.roles.id else None
            outcome = Outcome(dict.fromkeys(self.models, np.zeros((0, 1))), no_ids, {})
        columns = {name: self.reader.to_column(values) for name, values in outcome.predictions.items()}
        ids = {} if outcome.ids is None else {self.roles.id: decoded(outcome.ids)}
        return pa.RecordBatch.from_arrays([*ids.values(), *columns.values()], [*ids, *columns])

    def _pack(self) -> dict[str, Any]:
        self.aside.settle()
        return super()._pack()

    def _read_events(self, batch: pa.RecordBatch) -> EventBatch:
        columns, features = self.roles.split(batch)
        by = self.join.by if self.join else None
        times = None
        if "time" in columns:
            times = (required_times if by in ("id", "time") else read_times)(columns["time"])
        keys = read_ids(columns["id"]) if by == "id" else None
        w = read_weights(columns.get("weight"), len(batch))
        models = list(self.models.values())
        encoded = [models[at].encode(features) for at in sorted(set(self._encoders))]
        # Labels come last: a row that is bad anyway, such as a repeated header, must not add a class.
        labelled = "label" in columns and by != "id"
        y, note = self.reader.read(columns["label"]) if labelled else (np.full(len(batch), np.nan), None)
        return EventBatch(features, encoded, columns.get("id"), keys, times, y, w, note)

    def _each_model(self, by_encoding: list[Any]) -> list[tuple[Learner, Any]]:
        shared = dict(zip(sorted(set(self._encoders)), by_encoding, strict=True))
        return [(model, shared[at]) for model, at in zip(self.models.values(), self._encoders, strict=True)]

    def _run(self, data: list[Data], events: Events) -> list[Array]:
        def run(model: Learner, own: Data) -> Array:
            answers = model.run(own, events._replace(classes=self.reader.classes_for(model)))
            return self.reader.align(model, answers)

        first, *others = self._each_model(data)
        if not others or len(events.y) < _THREADED_EVENTS:
            return [run(*pair) for pair in (first, *others)]
        later = [self._threads.submit(run, *pair) for pair in others]  # kernels release the GIL
        return [run(*first), *(answers.result() for answers in later)]

    def _learn_now(self, new: EventBatch) -> list[Array]:
        y = np.zeros(len(new.y)) if self.target == "cluster" else new.y  # which learns without labels
        events = Events.each_row(PREDICT_THEN_LEARN, y, new.w)
        learned = (events.actions == PREDICT_THEN_LEARN) & (new.w > 0)
        predictions = self._run([encoded.data for encoded in new.encoded], events)
        rows = slice(None) if learned.all() else np.flatnonzero(learned)
        scored = [own[rows] for own in predictions]
        self.aside.do(self._score, self.rows + events.rows[rows], new.y[rows], new.w[rows], scored)
        return predictions

    def _learn_later(self, new: EventBatch, join: Join) -> list[Array]:
        times = self.rows + np.arange(len(new.y)) if new.times is None or join.by == "rows" else new.times
        steps = join.add_events(
            np.zeros(len(new.y), np.uint64) if new.keys is None else new.keys, times, new.y
        )
        block = Block(new.w, [encoded.data for encoded in new.encoded], [])
        predictions = self._carry_out(steps, block)
        self._pending.append(self.rows, block._replace(predictions=predictions))
        self._pending.keep(join.span)
        return predictions

    def _carry_out(self, steps: Steps, new: Block | None) -> list[Array]:
        """Run steps on waiting events and on new ones, and return the predictions for the new ones."""
        waited = np.flatnonzero(steps.entries < self.rows)
        waited = waited[np.argsort(steps.entries[waited], kind="stable")]
        old = self._pending.pick(steps.entries[waited])
        blocks = old if new is None else [*old, new]
        rows = steps.entries + (len(waited) - self.rows)
        rows[waited] = np.arange(len(waited))
        w = np.concatenate([block.w for block in blocks])[rows]
        data = [concat_data(pieces) for pieces in zip(*(block.data for block in blocks), strict=True)]
        predicted = np.flatnonzero(steps.actions == PREDICT)
        fresh = [result[predicted] for result in self._run(data, Events(rows, steps.actions, steps.y, w))]
        learned = np.flatnonzero((steps.actions == LEARN) & (w > 0))
        stored = [
            concat_predictions([*(block.predictions[at] for block in old), own])[rows[learned]]
            for at, own in enumerate(fresh)
        ]
        self.aside.do(self._score, steps.entries[learned], steps.y[learned], w[learned], stored)
        return fresh

    def _score(self, numbers: Array, y: Array, w: Array, predictions: list[Array]) -> None:
        if not len(y):
            return
        self.scored += len(y)
        self.sample.add_labels(numbers, y)
        if self.target != "cluster":
            self.baseline.update(y, w)
        for name, own in zip(self.models, predictions, strict=True):
            losses = self.scorers[name].update_many(y, own, w)
            if ranking := self.rankings.get(name):
                ranking.update(y, own[:, 0], w)
            if losses is not None:
                known = ~np.isnan(losses)
                self.trends[name].update(*((losses, w) if known.all() else (losses[known], w[known])))


def _usual_scorer(target: Target) -> Scorer:
    if target != "cluster":
        return Scoreboard(target)
    from streamml.cluster.quality import AdjustedRand

    return AdjustedRand()
