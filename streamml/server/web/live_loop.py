"""The engine's loop, fed by the server's clock while other threads predict."""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from streamml.base.protocol import Data, Events
from streamml.core.arrays import Array
from streamml.core.state import Part
from streamml.engine.intake import EventBatch
from streamml.engine.loop import Loop
from streamml.engine.pending import concat_predictions
from streamml.features.batches import blocks, count_rows
from streamml.metrics.scoreboard import Scoreboard
from streamml.server.web.columnar import quickest_form
from streamml.server.web.gate import TICKS_A_ROW, Entry
from streamml.sources.decoding import batch_of

T = TypeVar("T")
RECENT_ROWS = 10_000
_RUN_ROWS = 512  # of small requests that are learned as one batch
_SLICE_EVENTS = 256  # for which a refitted model is held at a time
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # odd, so distinct times give distinct keys


class LiveScores(Scoreboard):
    """The scores over all rows, and in `latest` those over the last few."""

    _parts = {"latest": Part()}

    def __init__(self, target: str) -> None:
        super().__init__(target)
        self.latest = Scoreboard(target, RECENT_ROWS)

    def update_many(self, y: Array, predictions: Array, w: Array | None = None) -> Array:
        self.latest.update_many(y, predictions, w)
        return super().update_many(y, predictions, w)


class Timed(NamedTuple):
    """Entries as the two streams that a replay with late labels reads."""

    x: Any  # None if there are no events
    keys: Array
    times: Array
    w: Array
    labels: tuple[Array, Array, Array]  # keys, times and y


def as_streams(entries: Sequence[Entry]) -> Timed:
    """Several entries can be joined only if none is Arrow. A row of /learn is an event and its label."""
    sizes = [entry.n_rows for entry in entries]
    starts = np.array([entry.time for entry in entries]) - TICKS_A_ROW * (np.cumsum(sizes) - sizes)
    times = np.repeat(starts, sizes) + TICKS_A_ROW * np.arange(sum(sizes))
    given, w = (np.concatenate([getattr(entry, part) for entry in entries]) for part in ("keys", "w"))
    y = np.concatenate([np.full(entry.n_rows, np.nan) if entry.y is None else entry.y for entry in entries])
    keys = np.where(given > 0, given, times.astype(np.uint64) * _SPREAD)
    # An id may have been used long ago. Its label comes after the event, or it would go to that old one.
    labelled, label_times = ~np.isnan(y), times + (given > 0)
    events = np.repeat([entry.x is not None for entry in entries], sizes)
    parts = [entry.x for entry in entries if entry.x is not None]
    x = [row for part in parts for row in part] if len(parts) > 1 else parts[0] if parts else None
    labels = keys[labelled], label_times[labelled], y[labelled]
    return Timed(x, keys[events], times[events], w[events], labels)


def runs(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Entries that `as_streams` can take together. No request is split."""
    run, n_rows = list[Entry](), 0
    for entry in entries:
        alone = entry.n_rows > _RUN_ROWS or not (entry.x is None or isinstance(entry.x, list))
        if run and (alone or n_rows >= _RUN_ROWS):
            yield run
            run, n_rows = [], 0
        if entry.n_rows:
            run.append(entry)
            n_rows += _RUN_ROWS if alone else entry.n_rows
    if run:
        yield run


def is_refitted(model: object) -> bool:
    """Whether it is fitted afresh now and then, on a thread of its own."""
    return hasattr(type(model), "wait_for_fit")


class LiveLoop(Loop):
    """Its join is by id. The first model is the one that answers."""

    @property
    def served(self) -> Any:
        return next(iter(self.models.values()))

    def for_saving(self) -> Self:
        """The same state behind other locks, so that saving it keeps no prediction waiting.

        Only the thread that learns may use it: nothing else changes the state.
        """
        view = _sharing_state(self)
        view.models = {name: _sharing_state(model) for name, model in self.models.items()}
        return view

    def learn(self, entries: Sequence[Entry]) -> None:
        """Carry out what the gate accepted. The result does not depend on how entries are grouped."""
        with self._lock:
            for run in runs(entries):
                for entry in run:
                    self.reader.remember(entry.label_note)
                self._learn_run(as_streams(run))
            if not entries[-1].n_rows:
                self.advance(entries[-1].time)

    def _learn_run(self, streams: Timed) -> None:
        assert self.join is not None
        batches, (_, label_times, _) = list(self._encode(streams)), streams.labels
        self.join.add_labels(*streams.labels)
        self.label_rows += len(label_times)
        # Predictions see a request whole or not at all. A refitted model may have to wait part of the way.
        with contextlib.nullcontext() if self._refitted else self.served._lock:
            for batch in batches:
                self.process(batch)
            if len(label_times) and not (batches and label_times[-1] <= streams.times[-1]):
                self.advance(int(label_times[-1]))

    def _encode(self, streams: Timed) -> Iterator[EventBatch]:
        if streams.x is None:
            return
        models, start = list(self.models.values()), 0
        for block in blocks(quickest_form(streams.x) if isinstance(streams.x, list) else streams.x):
            rows = slice(start, start + count_rows(block))
            start = rows.stop
            encoded = [models[at].encode(block) for at in sorted(set(self._encoders))]
            for model, own in self._each_model(encoded):
                model.admit(own)
            yield EventBatch(
                features=batch_of({}, count_rows(block)),  # no raw values are sampled into checkpoints
                encoded=encoded,
                ids=None,
                keys=streams.keys[rows],
                times=streams.times[rows],
                y=np.full(count_rows(block), np.nan),
                w=streams.w[rows],
                label_note=None,
            )

    @property
    def _refitted(self) -> list[Any]:
        return [model for model in self.models.values() if is_refitted(model)]

    def _run(self, data: list[Data], events: Events) -> list[Array]:
        """Wait for a fit that is due between calls, and not inside one, which would hold the model's lock."""
        if not (refitted := self._refitted) or not len(events.y):
            return super()._run(data, events)
        pieces, start = [], 0
        while start < len(events.y):
            for model in refitted:
                if not model.headroom:
                    model.wait_for_fit()
            size = max(1, min(_SLICE_EVENTS, *(model.headroom for model in refitted)))
            some = slice(start, start + size)
            part = Events(events.rows[some], events.actions[some], events.y[some], events.w[some])
            pieces.append(super()._run(data, part))
            start += size
        return [concat_predictions(own) for own in zip(*pieces, strict=True)]


def _sharing_state(original: T) -> T:
    view = object.__new__(type(original))
    vars(view).update(vars(original), _lock=threading.RLock())
    return view
