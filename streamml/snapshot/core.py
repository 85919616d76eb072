"""What every retrained model shares: events in, a snapshot kept, and fits swapped in."""

import abc
import os
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.base.protocol import LEARN, PREDICT, Data, Events
from streamml.core.arrays import Array, writable
from streamml.core.errors import InputError, require
from streamml.core.state import Part
from streamml.snapshot import inspection
from streamml.snapshot.buffers import Snapshot, Stratified, Window
from streamml.snapshot.coding import ORDINAL, Sample
from streamml.snapshot.columns import in_one_piece
from streamml.snapshot.fitted import HEAD, OTHER, Fitted, Job, W, Y, fit_job
from streamml.snapshot.fitting import Fit
from streamml.snapshot.one_row import OneRow
from streamml.snapshot.refitter import Refitter
from streamml.snapshot.schedule import Schedule
from streamml.snapshot.table_model import TableModel


class SnapshotModel(TableModel):
    """Subclasses call `_configure` once, and say how to fit and how to answer."""

    _parts = {"_refitter": Part()}
    _classifies = False
    _style = ORDINAL

    def _configure(
        self, snapshot: Snapshot | int, schedule: Schedule | int, keep_recent: bool = False
    ) -> None:
        self.snapshot = snapshot.clone() if isinstance(snapshot, Snapshot) else Window(snapshot)
        self.schedule = schedule if isinstance(schedule, Schedule) else Schedule(schedule)
        stratified = isinstance(self.snapshot, Stratified)
        require(self._classifies or not stratified, "only a classifier can have a stratified snapshot")
        self._refitter = Refitter(self.snapshot, self.schedule, keep_recent)
        self._start_columns()
        self._one_row: OneRow | None = None
        self._entry = np.zeros((1, HEAD))

    @abc.abstractmethod
    def _fit(self, sample: Sample) -> Fit:
        """Runs on another thread, so it reads nothing but the settings."""

    @abc.abstractmethod
    def _respond(self, X: Array, events: Events, others: Array) -> Array:
        """The answers to events between which the fitted model stays the same. `X` has a row for each."""

    @property
    def headroom(self) -> int:
        """How many rows can be learned right now without waiting for a fit."""
        with self._lock:
            return self._refitter.headroom(self._fit_job)

    def wait_for_fit(self) -> None:
        """Wait until the fit under way has ended. Other threads can predict meanwhile."""
        with self._lock:
            running = self._refitter.running(self._fit_job)
        if running:
            running.wait()

    def refit(self) -> None:
        """Fit on the snapshot as it is now, and swap at once. If the fit fails, this raises."""
        with self._lock:
            job = self._refitter.job(self._dense.categorical)
        require(len(job.rows), "there is nothing to fit on; learn some rows first")
        fitted = self._fit_job(job)
        with self._lock:
            self._refitter.install(fitted)
            self._swapped()

    def snapshot_table(self) -> pa.Table:
        """The snapshot's columns, then "(label)", "(weight)" and "(position)" in the stream."""
        with self._lock:
            return inspection.as_table(self._refitter.rows, self._dense, self._names, self._label_column)

    def write_snapshot(self, path: str | os.PathLike[str]) -> None:
        """Write `snapshot_table` as Parquet, atomically."""
        inspection.write_parquet(self.snapshot_table(), path)

    def importances(self) -> dict[str, float]:
        """Each column's share of the gain of all splits (or of the coefficients), largest first."""
        with self._lock:
            fitted = self._refitter.fitted
            return inspection.ranked(self._dense.names, fitted.importances if fitted else np.zeros(0))

    def permutation_importances(self, repeats: int = 3) -> dict[str, float]:
        """How much the loss rises when a column is shuffled, on the snapshot's rows since the fit began."""
        with self._lock:
            fitted, rows, names = self._fitted(), self._refitter.rows, list(self._dense.names)
            unseen, weights = rows.rows(fitted.position), rows.weights(fitted.position)
        return inspection.permutation_importances(fitted, unseen, weights, names, repeats)

    def describe(self) -> dict[str, Any]:
        with self._lock:
            refitter = self._refitter
            facts = refitter.fitted.facts if refitter.fitted else {}
            return {
                **super().describe(),
                "rows_learned": refitter.rows.seen,
                "snapshot_rows": refitter.rows.held,
                "refits": list(refitter.refits),
                "failures": [dict(failure) for failure in refitter.failures],
                "drifts": list(refitter.drifts),
                "importances": self.importances(),
                **{name: fact for name, fact in facts.items() if not name.startswith("_")},
            }

    def run(self, data: Data, events: Events) -> Array:
        with self._lock:
            return self._run_events(data, events, np.zeros(len(events.y)))

    def _run_events(self, data: pa.RecordBatch, events: Events, others: Array) -> Array:
        """Cut the events wherever a fit begins or is swapped in."""
        refitter, places, batch = self._refitter, self._dense, in_one_piece(data)
        actions = np.where(events.w > 0, events.actions, events.actions & PREDICT).astype(np.uint8)
        y, w = (writable(values, np.float64) for values in (events.y, events.w))
        learning, matrix = np.flatnonzero(actions & LEARN), places.matrix(batch)

        def entries(chosen: Array) -> Array:
            rows = np.empty((len(chosen), HEAD + matrix.shape[1]))
            rows[:, Y], rows[:, W], rows[:, OTHER] = y[chosen], w[chosen], others[chosen]
            rows[:, HEAD:] = matrix.take(events.rows[chosen], axis=0)
            return rows

        answers, start = list[Array](), 0
        while start < len(actions) or not answers:
            chosen = learning[: refitter.room]
            if refitter.watching and len(chosen):
                chosen = chosen[: refitter.watch(entries(chosen)) or None]
            learning = learning[len(chosen) :]
            span = slice(
                start, chosen[-1] + 1 if len(learning) or len(chosen) == refitter.room else len(actions)
            )
            if places.learn(batch, events.rows[chosen]):
                matrix = places.matrix(batch)
            part = Events(events.rows[span], actions[span], y[span], w[span])
            answers.append(self._respond(matrix.take(part.rows, axis=0), part, others[span]))
            if len(chosen):
                self._add(entries(chosen))
            start = span.stop
        return answers[0] if len(answers) == 1 else np.concatenate(answers)

    def _add(self, entries: Array) -> None:
        refitter = self._refitter
        refitter.add(entries)
        if refitter.advance(self._fit_job, self._dense.categorical):
            self._swapped()

    def _add_one(self, row: Array, y: float, w: float, other: float = 0.0) -> None:
        entry = self._entry
        if entry.shape[1] != HEAD + len(row):
            entry = self._entry = np.zeros((1, HEAD + len(row)))
        entry[0, Y], entry[0, W], entry[0, OTHER], entry[0, HEAD:] = y, w, other, row
        if self._refitter.watching:
            self._refitter.watch(entry)
        self._add(entry)

    def _learn_one(self, x: Mapping[Any, Any], y: float, w: float, classes: Sequence[Hashable] = ()) -> None:
        if w and y == y:
            row = self._admitted_row(x)
            self._add_one(row, self._count_one(y, w, classes), w)
        else:
            self._encoder.cells_one(x)  # a bad row is refused all the same

    def _count_one(self, y: float, w: float, classes: Sequence[Hashable]) -> float:
        """Add a label to the running prior, and return it as the snapshot holds it."""
        return y

    def _predict_one(self, x: Mapping[Any, Any]) -> Sequence[float]:
        if self._one_row is None:
            if self._refitter.fitted is None:
                return super()._predict_one(x)
            self._one_row = OneRow(self._refitter.fitted, self._dense)
        return self._one_row.from_cells(*self._encoder.cells_one(x))

    def _make_way(self, n_rows: int) -> None:
        """Before learning takes the lock: wait here for a fit that it would wait for."""
        if self._refitter.room <= n_rows and self.schedule.wait:
            self.wait_for_fit()

    def _fit_job(self, job: Job) -> Fitted:
        return fit_job(job, self._classifies, self._style, self._fit)

    def _fitted(self) -> Fitted:
        if self._refitter.fitted is None:
            raise InputError("nothing has been fitted yet; learn more rows, or call refit()")
        return self._refitter.fitted

    def _label_column(self, y: Array) -> pa.Array:
        return pa.array(y)

    def _swapped(self) -> None:
        self._one_row = None

    def _restored(self) -> None:
        super()._restored()
        self._one_row = None
        n_classes = len(getattr(self, "_classes", (False, True))) if self._classifies else None
        self._refitter.check(self._dense.width, n_classes)
