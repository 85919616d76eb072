"""One model on many partitions: each learns some rows from a common base, and the results are merged."""

import contextlib
import dataclasses
import logging
import pickle
import time
import uuid
from collections.abc import Callable
from typing import Any

from streamml.core import patches
from streamml.core.errors import InputError, require
from streamml.core.state import merge
from streamml.engine.checkpoint import Checkpoints
from streamml.engine.column_check import ColumnCheck
from streamml.engine.feeds import column_hints
from streamml.engine.findings import final_warnings
from streamml.engine.job import Job, flag
from streamml.engine.lineup import Lineup
from streamml.engine.loop import Loop
from streamml.engine.rejects import RejectLog
from streamml.engine.result import Result
from streamml.engine.scale_out import worker
from streamml.engine.scale_out.cluster import Workers
from streamml.engine.scale_out.combining import add_scores, merged_patch, starting_baseline
from streamml.engine.scale_out.partitions import Cursor, plan_partitions
from streamml.engine.scale_out.worker import Sealed
from streamml.engine.sinks import open_sink
from streamml.engine.units import microseconds
from streamml.engine.watching import Watcher
from streamml.sources import Chunk
from streamml.sources.arrow import empty_batch

FIRST_ROWS = 8192  # learned by one worker, so that all share the columns' kinds, classes and centres
FEWEST_ROWS, MOST_ROWS = 2048, 1 << 21  # for a partition in a round
_SHOWN_REJECTS = 5
_log = logging.getLogger("streamml.scale_out")


def check_partitionable(job: Job, loop: Loop) -> None:
    for name in ("labels", "delay", "predictions"):
        in_order = f"{flag(name)} needs the whole stream in order, but workers each read a part"
        require(getattr(job, name) in (None, ()), f"{in_order}; leave out one of the two")
    (model,) = loop.models.values()
    try:
        merged_patch([patches.difference(model, model)] * 2, model)  # type: ignore[arg-type]
        merge(list(loop.scorers.values()) * 2)  # type: ignore[type-var]
    except InputError as error:
        raise InputError(
            f"{error}, so workers cannot share it; leave out --workers and --scheduler"
        ) from None


class Rounds:
    """A round has as many rows as all those before it, as early rows change the model most."""

    def __init__(
        self,
        job: Job,
        lineup: Lineup,
        loop: Loop,
        columns: ColumnCheck,
        warn: Callable[[str], None],
        stack: contextlib.ExitStack,
    ) -> None:
        self._job, self._columns, self._warn, self._stack = job, columns, warn, stack
        self._checkpoints = None
        if job.checkpoint:
            every = None if job.checkpoint_every is None else microseconds(job.checkpoint_every, "") / 1e6
            settings = job.identity() | {"--scheduler": None}
            self._checkpoints = stack.enter_context(Checkpoints(job.checkpoint, settings, every))
        saved = (self._checkpoints and self._checkpoints.load()) or {}
        self._loop: Loop = saved.get("loop", loop)
        lineup.adopt(self._loop)
        (self._model,) = self._loop.models.values()
        self._resumed_at = self._loop.rows
        self._round: int = saved.get("round", 0)
        self._cursors = [Cursor(*cursor) for cursor in saved.get("cursors", ())]
        self._layout = saved.get("layout")
        self._rejects: RejectLog = saved.get("rejects") or RejectLog()
        if job.rejects:
            folder = self._checkpoints.folder if self._checkpoints else None
            self._rejects.sink = open_sink(job.rejects, saved.get("rejects_file"), folder)
            stack.callback(self._rejects.sink.close)
        self._name = uuid.uuid4().hex
        self._patch: Sealed | None = None

    def complete(self, workers: Workers, count: int, watcher: Watcher) -> Result:
        self._partitions = plan_partitions(self._job.sources, len(self._cursors) or count, self._warn)
        layout = [partition.description() for partition in self._partitions]
        changed = "the files have changed since the checkpoint; restore them, or use a new folder"
        require(self._layout in (None, layout), changed)
        self._layout = layout
        self._stack.callback(self._release, workers)
        while not self._ended and not watcher.stopped_by and self._run_round(workers, watcher):
            progress = sum(cursor.progress for cursor in self._cursors) / len(self._cursors)
            self._rejects.check(self._loop.rows, self._job.max_rejects, min(progress, 0.999))
            watcher.progress(self._loop.rows, progress)
            if self._checkpoints and self._checkpoints.due:
                self._checkpoint()
        self._checkpoint()
        if self._ended:
            self._rejects.check(self._loop.rows, self._job.max_rejects)
            if not self._resumed_at:
                self._columns.finish()
        self._rejects.finish()
        for message in final_warnings(self._loop):
            self._warn(message)
        stopped_by = None if self._ended else watcher.stopped_by
        return Result(self._loop, self._rejects, resumed_at=self._resumed_at, stopped_by=stopped_by)

    @property
    def _ended(self) -> bool:
        return bool(self._cursors) and all(cursor.ended for cursor in self._cursors)

    def _run_round(self, workers: Workers, watcher: Watcher) -> bool:
        """Return False, having changed nothing, if the run was stopped first."""
        started, count = time.perf_counter(), len(self._partitions)
        cursors = self._cursors or [Cursor(column_hints(self._job, [self._model]))] * count
        goal, active = self._next_goal() if self._round else (FIRST_ROWS, [0])
        answers = self._ask(workers, {at: cursors[at] for at in active}, goal, watcher)
        if answers is None:
            return False
        answered = time.perf_counter()
        reports: list[worker.Report] = [pickle.loads(answer) for answer in answers]
        patch = merged_patch([report.patch for report in reports], self._model)
        self._patch = worker.sealed(patch)
        patches.apply(patch, self._model)
        add_scores(self._loop, reports)
        self._cursors = self._cursors or [Cursor(column_hints(self._job, [self._model]))] * count
        for at, report in zip(active, reports, strict=True):
            self._cursors[at] = report.cursor
            self._pass_on(report)
        self._round += 1
        facts = {
            "partitions": len(reports),
            "rows": sum(report.rows for report in reports),
            "bytes_up": sum(map(len, answers)),
            "bytes_down": len(self._patch),
            "learn_seconds": sum(report.seconds for report in reports),
            "merge_seconds": time.perf_counter() - answered,
            "seconds": time.perf_counter() - started,
        }
        _log.debug("round: %s", facts)
        return True

    def _next_goal(self) -> tuple[int, list[int]]:
        """The row up to which partitions learn next, and those that are short of it.

        With one goal for all, equal partitions end together, and none has the last word alone.
        """
        pairs = enumerate(zip(self._partitions, self._cursors, strict=True))
        done = {at: cursor.rows // own.stripes[1] for at, (own, cursor) in pairs if not cursor.ended}
        goal = min(done.values()) + min(max(self._loop.rows // len(self._cursors), FEWEST_ROWS), MOST_ROWS)
        return goal, [at for at, rows in done.items() if rows < goal]

    def _ask(
        self, workers: Workers, cursors: dict[int, Cursor], goal: int, watcher: Watcher
    ) -> list[Sealed] | None:
        addresses, shared = workers.addresses(), (goal, self._loop.reader, starting_baseline(self._loop))

        def submit(at: int, cursor: Cursor, setup: Sealed | None) -> Any:
            orders = worker.sealed(worker.Orders(self._name, self._round, at, cursor, *shared))
            patch = self._patch if setup is None else None
            return workers.submit(addresses[at % len(addresses)], worker.learn_round, orders, patch, setup)

        answers: dict[int, Sealed] = {}
        setup = self._setup() if self._patch is None else None
        # While the first rows are learned, the other workers rehearse, and so load their code meanwhile.
        idle = () if self._round else range(1, min(len(addresses), len(self._partitions)))
        rehearsals = [submit(at, cursors[0], setup) for at in idle]
        while missing := [at for at in cursors if at not in answers]:
            futures = [submit(at, cursors[at], setup) for at in missing]
            if not workers.wait(futures, lambda: not watcher.stopped_by):
                return None
            answers |= {
                at: got for at, got in zip(missing, workers.results(futures), strict=True) if got is not None
            }
            if len(answers) < len(cursors):  # a worker is new to the run, or has missed a round
                setup = self._setup()
        workers.wait(rehearsals, lambda: not watcher.stopped_by)
        return [answers[at] for at in cursors]

    def _setup(self) -> Sealed:
        loop: Any = self._loop
        scorers = {name: scorer.clone() for name, scorer in loop.scorers.items()}
        fresh = Loop(loop.models, loop.roles, None, loop.target, loop.positive, scorers)
        outputs: dict[str, Any] = dict.fromkeys(
            ("save", "rejects", "report", "checkpoint", "checkpoint_every")
        )
        job = dataclasses.replace(self._job, sources=(), model=(), from_=(), **outputs)
        return worker.sealed(worker.Setup(job, self._partitions, fresh))

    def _pass_on(self, report: worker.Report) -> None:
        for note in report.notes:
            self._warn(note)
        for file, (schema, skipped) in report.columns.items():
            self._columns.see(Chunk(empty_batch(schema), (), lambda _, f=file: (f, 0), {}, None, (), skipped))  # type: ignore[misc]
        for file, line, reason, _ in report.rejects[: max(_SHOWN_REJECTS - self._rejects.count, 0)]:
            self._warn(f"set aside {file} line {line}: {reason}")
        self._rejects.add(report.rejects)

    def _checkpoint(self) -> None:
        if self._checkpoints and self._patch is not None:
            state = {
                "loop": self._loop,
                "round": self._round,
                "cursors": self._cursors,
                "layout": self._layout,
            }
            sink = self._rejects.sink
            self._checkpoints.save(
                state | {"rejects": self._rejects, "rejects_file": sink and sink.position()}
            )

    def _release(self, workers: Workers) -> None:
        if self._job.scheduler and workers.client.status == "running":
            with contextlib.suppress(OSError):
                workers.client.run(worker.forget, self._name, on_error="ignore")
