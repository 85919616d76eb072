"""Runs a job: pulls chunks from its sources, pushes them through the loop, and keeps outputs in step."""

import contextlib
import importlib
import time
from typing import Any

import pyarrow as pa

from streamml.core.errors import require
from streamml.engine.checkpoint import Checkpoints
from streamml.engine.column_check import ColumnCheck
from streamml.engine.columns import split_off
from streamml.engine.feeds import Feed, LabelFeed, column_hints, is_idle
from streamml.engine.findings import final_warnings, refuse_disorder, urgent_warnings
from streamml.engine.job import Job
from streamml.engine.lineup import Lineup, ScorerMaker, save_models
from streamml.engine.loop import Loop, Outcome
from streamml.engine.pipeline import Piece, pieces
from streamml.engine.rejects import RejectLog
from streamml.engine.result import Result
from streamml.engine.sinks import Sink, open_sink
from streamml.engine.soundness import check_loop
from streamml.engine.watching import Watcher
from streamml.sources import Chunk

_STATE = {
    "loop": Loop,
    "rejects": RejectLog,
    "rows": int,
    "hints": dict[str, list[str] | None],
    "warnings": list[str],
    "labels": tuple[dict[str, Any] | None, bool | None] | None,
    **dict.fromkeys(("events", "predictions", "rejects_file"), Any),  # positions, which their owners judge
}
_MANY_WAITING = 100_000  # from which writing them is worth a copy of the models, and a thread
_KEPT_WARNINGS = 100  # and the latest; the watcher hears them all


def run(job: Job, watcher: Watcher | None = None, make_scorer: ScorerMaker | None = None) -> Result:
    """Replay a job and write all its outputs but the report. `make_scorer` replaces the usual scores."""
    watcher = watcher or Watcher()
    if job.workers or job.scheduler:
        return importlib.import_module("streamml.engine.scale_out").scale_out(job, watcher, make_scorer)  # type: ignore[no-any-return]
    with watcher.catching_signals(), contextlib.ExitStack() as stack:
        return _Run(job, watcher, make_scorer, stack).complete()


class _Run:
    def __init__(
        self, job: Job, watcher: Watcher, make_scorer: ScorerMaker | None, stack: contextlib.ExitStack
    ) -> None:
        self._started = time.perf_counter()
        self._job, self._watcher, self._stack = job, watcher, stack
        lineup = Lineup(job)
        self._checkpoints = None
        if job.checkpoint:
            checkpoints = Checkpoints(job.checkpoint, job.identity(), job.checkpoint_seconds)
            self._checkpoints = stack.enter_context(checkpoints)
        saved = (self._checkpoints and self._checkpoints.load(_STATE)) or {}
        if self._checkpoints and saved:
            check_loop(saved["loop"], self._checkpoints.folder, saved["rows"])
        self._rows = self._resumed_at = saved.get("rows", 0)
        self._warnings: list[str] = saved.get("warnings", [])
        self._hints = saved.get("hints") or column_hints(job, lineup.ready)
        self._rejects: RejectLog = saved.get("rejects") or RejectLog()
        self._columns = ColumnCheck(job, lineup.columns, self._warn, resumed=bool(saved))
        self._events = Feed(job.sources, job, self._hints, saved.get("events"), self._warn)
        stack.callback(self._events.close)
        self._labels = LabelFeed(job, saved.get("labels"), self._rejects, self._warn) if job.labels else None
        if self._labels:
            stack.callback(self._labels.close)
        self._rejects.sink = self._open(job.rejects, saved.get("rejects_file"))
        # Looking first means that a wrong name or a changed source is refused before predictions are touched.
        first = self._events.peek(lambda chunk: self._passed(chunk) and not saved)
        if saved:
            self._loop: Loop = saved["loop"]
            lineup.adopt(self._loop)
        else:
            self._loop = lineup.build(self._first_labels(first), make_scorer)
        self._loop.reader.lenient = job.follow
        self._predictions = self._open(job.predictions, saved.get("predictions"))
        self._saved_at: Any = self._positions() if saved else None

    def complete(self) -> Result:
        job, loop = self._job, self._loop
        with loop.aside:
            ended = self._pump()
            # Before the last waits are cut short, so that a log that has grown can go on from here.
            self._checkpoint()
            if ended:
                if self._labels:
                    self._labels.drain(loop)
                loop.advance()
        if self._checkpoints:
            self._checkpoints.settle()
        if ended:
            self._judge(1.0)
            self._columns.finish()
        self._rejects.finish()
        if self._predictions:
            if not self._rows:
                self._predictions.write(loop.to_batch(None))
            self._predictions.finish()
        if job.save and (ended or job.follow):
            save_models(loop.models, job.save)
        for message in final_warnings(loop) if job.learn else ():
            self._warn(message)
        seconds = time.perf_counter() - self._started
        stopped_by = None if ended or job.follow else self._watcher.stopped_by
        return Result(loop, self._rejects, self._warnings, self._rows, seconds, self._resumed_at, stopped_by)

    def _pump(self) -> bool:
        """Return whether the stream ended."""
        with contextlib.closing(pieces(self._events.chunks, self._loop, self._job.learn)) as stream:
            for piece in stream:
                self._process(piece)
                if piece.last:
                    self._end_chunk(piece)
                if self._watcher.stopped_by and (piece.last or not self._checkpoints):
                    return False
        return True

    def _process(self, piece: Piece) -> None:
        loop, events = self._loop, piece.events
        if events is None:
            if self._labels and self._job.follow and is_idle(piece.chunk) and self._labels.fetch_one(loop):
                loop.advance(loop.label_order.latest)
            return
        if self._labels and events.times is not None:
            self._labels.fetch(loop, int(events.times.max()))
        predictions = loop.process(events, self._job.learn)
        self._rows += len(events.y)
        if self._predictions:
            self._predictions.write(loop.to_batch(Outcome(predictions, events.ids, {})))

    def _end_chunk(self, piece: Piece) -> None:
        chunk = piece.chunk
        if chunk.batch.num_rows:
            self._columns.see(chunk)
        self._rejects.add_chunk(chunk, piece.rejected)
        self._events.position = chunk.position
        self._judge(chunk.progress and min(chunk.progress, 0.999))
        self._watcher.progress(self._rows, chunk.progress)
        # A live source moves on, so a run that was killed could not find its beginning again.
        unanchored = self._job.follow and self._saved_at is None
        if self._checkpoints and (unanchored or self._checkpoints.due):
            self._checkpoint()

    def _judge(self, progress: float | None) -> None:
        self._rejects.check(self._rows + self._loop.label_rows, self._job.max_rejects, progress)
        refuse_disorder(self._loop)
        self._rejects.show(self._watcher.warn)
        for message in urgent_warnings(self._loop):
            self._warn(message)

    def _passed(self, chunk: Chunk) -> bool:
        self._rejects.add(chunk.rejects)
        self._rejects.check(self._rows, self._job.max_rejects, None)
        return not self._watcher.stopped_by

    def _first_labels(self, first: Chunk | None) -> pa.Array | None:
        job = self._job
        if first is None:
            self._rejects.check(0, job.max_rejects)
            require(not job.learn, "the source has no rows")
            return None
        self._columns.see(first)
        if self._labels and (
            first := self._labels.peek(lambda chunk: self._passed(chunk) and not job.follow)
        ):
            self._labels.check(first)
        return split_off(first.batch, [job.label])[0].get(job.label) if first and job.label else None

    def _open(self, target: str | None, position: Any) -> Sink | None:
        if target is None:
            return None
        sink = open_sink(target, position, self._checkpoints.folder if self._checkpoints else None)
        self._stack.callback(sink.close)
        return sink

    def _positions(self) -> dict[str, Any]:
        return {"events": self._events.position, "labels": self._labels and self._labels.state}

    def _checkpoint(self) -> None:
        if self._checkpoints and (positions := self._positions()) != self._saved_at:
            sinks = {"predictions": self._predictions, "rejects_file": self._rejects.sink}
            state = {"loop": self._loop, "rejects": self._rejects, "rows": self._rows, "hints": self._hints}
            state["warnings"] = self._warnings
            many_wait = self._loop.join and len(self._loop.join.span) >= _MANY_WAITING
            save = self._checkpoints.save_aside if many_wait else self._checkpoints.save
            save(state | positions | {key: sink and sink.position() for key, sink in sinks.items()})
            self._saved_at = positions

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings[_KEPT_WARNINGS:] = [message]
            self._watcher.warn(message)
