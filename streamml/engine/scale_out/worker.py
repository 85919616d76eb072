"""A worker's share of a round.

Its answer depends on its orders alone. What a worker keeps between rounds only saves time, so a task
may run again anywhere.
"""

import contextlib
import copy
import pickle
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamml.core import patches
from streamml.core.arrays import Array
from streamml.engine.baseline import Baseline
from streamml.engine.job import Job
from streamml.engine.loop import Loop
from streamml.engine.pipeline import pieces
from streamml.engine.rejects import RejectLog
from streamml.engine.sample import Sample
from streamml.engine.scale_out.partitions import Cursor, Partition, PartitionReader
from streamml.engine.targets import LabelReader
from streamml.engine.times import TimeOrder
from streamml.engine.trend import BLOCK_ROWS
from streamml.sources import Reject

_FORGOTTEN_SECONDS = 3600.0  # after which a run that never said goodbye is dropped


Sealed: TypeAlias = Any  # an array of bytes


def sealed(value: Any) -> Sealed:
    """Pickled once, in a form that Dask passes along without looking into it or copying it."""
    return np.frombuffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.uint8)


class Setup(NamedTuple):
    """All that a worker needs to join a run at some round."""

    job: Job
    partitions: list[Partition]
    loop: Loop  # with the merged model, and nothing scored


class Orders(NamedTuple):
    run: str
    round: int
    partition: int
    cursor: Cursor
    goal: int  # the row of the partition up to which to learn
    reader: LabelReader
    baseline: Baseline


class Report(NamedTuple):
    patch: patches.Patch
    cursor: Cursor
    rows: int
    scored: int
    scorer: Any
    losses: Array  # the rows, weighted loss and weight of each block of rows
    reader: LabelReader
    baseline: Baseline
    order: TimeOrder
    sample: Sample | None
    rejects: list[Reject]
    notes: list[str]
    columns: dict[str, Any]  # by file: a schema, and the names that were left out
    seconds: float


class _Run:
    def __init__(self, setup: Setup, round_number: int) -> None:
        self.setup, self.round = setup, round_number
        self.readers: dict[int, PartitionReader] = {}
        self.used = time.monotonic()


_runs: dict[str, _Run] = {}
_lock = threading.Lock()


def learn_round(sent_orders: Sealed, patch: Sealed | None, setup: Sealed | None) -> Sealed | None:
    """A pickled `Report`; or None to ask for the `setup`, where the last round's `patch` is not enough."""
    started, orders = time.perf_counter(), pickle.loads(sent_orders)
    with _lock:
        if (run := _catch_up(orders, patch, setup)) is None:
            return None
        loop, reader = copy.deepcopy(run.setup.loop), run.readers.pop(orders.partition, None)
    if reader is None or reader.cursor != orders.cursor:
        if reader:
            reader.close()
        reader = PartitionReader(run.setup.partitions[orders.partition], run.setup.job, orders.cursor)
    with contextlib.ExitStack() as unless_kept:
        unless_kept.callback(reader.close)
        report = _learn(loop, run.setup.loop, reader, orders)
        with _lock:
            if _runs.get(orders.run) is run and run.readers.setdefault(orders.partition, reader) is reader:
                unless_kept.pop_all()
    return sealed(report._replace(seconds=time.perf_counter() - started))


def forget(run: str) -> None:
    with _lock:
        _drop(run)


def _drop(name: str) -> None:
    if run := _runs.pop(name, None):
        for reader in run.readers.values():
            reader.close()


def _catch_up(orders: Orders, patch: Sealed | None, setup: Sealed | None) -> _Run | None:
    run = _runs.get(orders.run)
    if run and patch is not None and run.round == orders.round - 1:
        (model,) = run.setup.loop.models.values()
        patches.apply(pickle.loads(patch), model)  # type: ignore[arg-type]
        run.round += 1
    if not run or run.round != orders.round:
        if setup is None:
            return None
        stale = [name for name, other in _runs.items() if time.monotonic() - other.used > _FORGOTTEN_SECONDS]
        for name in (orders.run, *stale):
            _drop(name)
        run = _runs[orders.run] = _Run(pickle.loads(setup), orders.round)
    run.used = time.monotonic()
    return run


def _learn(loop: Loop, base: Loop, reader: PartitionReader, orders: Orders) -> Report:
    (name,), losses, rejects = loop.models, _LossBlocks(), _AllRejects()
    loop.reader, loop.baseline, loop.trends = orders.reader, orders.baseline, {name: losses}  # type: ignore[dict-item]
    if orders.round:
        loop.sample = _NoSample()
    columns = {}
    with contextlib.closing(pieces(reader.chunks(orders.goal), loop, learn=True)) as stream:
        for chunk, events, rejected, last in stream:
            if events:
                loop.process(events)
            if last:
                rejects.add_chunk(chunk, rejected)
            if last and chunk.batch.num_rows:
                columns[chunk.locate(0)[0]] = chunk.batch.schema, list(chunk.skipped)
    notes, reader.notes[:] = list(reader.notes), []
    return Report(
        patches.difference(loop.models[name], base.models[name]),  # type: ignore[arg-type]
        reader.cursor,
        loop.rows,
        loop.scored,
        loop.scorers[name],
        losses.sums(),
        loop.reader,
        loop.baseline,
        loop.event_order,
        None if orders.round else loop.sample,
        rejects.all,
        notes,
        columns,
        0.0,
    )


class _LossBlocks:
    """Stands in for a `Trend`, which only the driver can keep."""

    def __init__(self) -> None:
        self._rows = [np.zeros((2, 0))]

    def update(self, losses: Array, w: Array) -> None:
        self._rows.append(np.stack([losses * w, w]))

    def sums(self) -> Array:
        rows = np.concatenate(self._rows, axis=1)
        starts = np.arange(0, rows.shape[1], BLOCK_ROWS)
        return np.vstack([np.diff(starts, append=rows.shape[1]), np.add.reduceat(rows, starts, axis=1)])


class _NoSample(Sample):
    """The first round's rows are the sample. Drawing one in each round would cost a tenth of its time."""

    def add_rows(self, *_: Any) -> None:
        pass

    def add_labels(self, *_: Any) -> None:
        pass


class _AllRejects(RejectLog):
    def __init__(self) -> None:
        self.all: list[Reject] = []

    def add(self, rejects: Sequence[Reject]) -> None:
        self.all += rejects
