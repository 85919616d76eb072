"""The snapshot, the fit under way, and the swap."""

import functools
import logging
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part, Stateful
from streamml.snapshot.background import Background
from streamml.snapshot.buffers import Snapshot, Window
from streamml.snapshot.fitted import HEAD, Fitted, Job, W, Y
from streamml.snapshot.schedule import RISING, Schedule, watch_losses

MAX_HISTORY = 1000  # swaps, and failures, that are remembered
RECENT_ROWS = 4096
FitFunction: TypeAlias = Callable[[Job], Fitted]


class Refitter(Stateful):
    """Its owner adds at most `room` rows at a time, calls `advance` when none is left, and holds the lock.

    A pending fit is saved as its input, and started again after loading, so saving never waits.
    """

    _parts = {
        "rows": Part(),
        "recent": Part(form=Window | None),
        "fitted": Part(form=Fitted | None),
        **dict.fromkeys(("refits", "drifts"), Part(form=list[int])),
        "failures": Part(form=list[dict[str, int | str]]),
        "_job": Part(form=tuple[np.ndarray, np.ndarray, list[bool], int] | None),
        **{name: Part() for name in ("_next_fit", "_gap", "_swap_at", "_origin", "_since", "_watch")},
    }

    def __init__(self, snapshot: Snapshot, schedule: Schedule, keep_recent: bool = False) -> None:
        self.snapshot, self.schedule, self.keep_recent = snapshot, schedule, keep_recent
        self.rows: Snapshot = snapshot.clone()
        self.recent = Window(RECENT_ROWS) if keep_recent or schedule.validate else None
        self.fitted: Fitted | None = None
        self.refits: list[int] = []
        self.failures: list[dict[str, Any]] = []
        self.drifts: list[int] = []
        self._job: Job | None = None
        self._running: Background[Fitted] | None = None
        self._next_fit = self._gap = min(schedule.first, schedule.every)
        self._swap_at = self._origin = self._since = 0
        self._watch = np.zeros(RISING + 1)

    @property
    def room(self) -> int:
        """The rows until the next fit or swap."""
        return (self._next_fit if self._job is None else self._swap_at) - self.rows.seen

    @property
    def watching(self) -> bool:
        """Whether losses are to be shown to `watch`. After a drift, the next model's are the first."""
        return bool(self.schedule.on_drift and self.fitted and self.fitted.position > self._origin)

    def headroom(self, fit: FitFunction) -> int:
        schedule, running = self.schedule, self.running(fit)
        if running and schedule.wait and not running.done:
            return self.room - 1
        rows = max(1, self._next_fit - self.rows.seen)
        return min(rows, schedule.first) if schedule.on_drift else rows

    def running(self, fit: FitFunction) -> Background[Fitted] | None:
        if self._running is None and self._job is not None:
            self._running = Background(functools.partial(fit, self._job))
        return self._running

    def watch(self, rows: Array) -> int:
        """Look for drift in rows about to be added. Returns how many to add if there is one, and else 0."""
        assert self.fitted is not None
        count = watch_losses(self._watch, np.sqrt(self.fitted.losses(rows)))
        if count:
            self._origin = self.rows.seen + count
            if self.schedule.on_drift == "forget":
                self._since = max(0, self._origin - int(self._watch[RISING]))
            self._gap = min(self.schedule.first, self.schedule.every)
            self._next_fit, self._job, self._running = self._origin + self._gap, None, None
            self._watch[:] = 0.0
            self.drifts = [*self.drifts, self._origin][-MAX_HISTORY:]
        return count

    def add(self, rows: Array) -> None:
        self.rows._add(rows)
        if self.recent is not None:
            self.recent._add(rows)

    def advance(self, fit: FitFunction, categorical: list[bool]) -> bool:
        """Do what is due, and say whether another model came in."""
        seen, fit_is_due = self.rows.seen, self.rows.seen >= self._next_fit
        swapped = self._swap_if_due(fit)
        if fit_is_due and self._job is None:
            self._job, self._swap_at = self.job(categorical), seen + self.schedule.lag_of(self._gap)
            self._gap = self.schedule.gap_after(seen - self._origin)
            self._next_fit = seen + self._gap
            swapped |= self._swap_if_due(fit)
        return swapped

    def job(self, categorical: list[bool]) -> Job:
        return Job(
            self.rows.rows(self._since), self.rows.weights(self._since), list(categorical), self.rows.seen
        )

    def install(self, fitted: Fitted) -> None:
        """Swap now. An older fit that is under way is dropped."""
        self.fitted, self._job, self._running = fitted, None, None
        self._next_fit = max(self._next_fit, self.rows.seen + 1)
        self.refits = [*self.refits, self.rows.seen][-MAX_HISTORY:]

    def check(self, n_columns: int, n_classes: int | None) -> None:
        """Refuse loaded state that would lead a kernel outside the owner's columns or classes."""
        fitted, recent = self.fitted, self.recent or self.rows
        for rows in (self.rows.rows(), recent.rows(), *(self._job or ())[:1]):
            sound = not len(rows) or HEAD <= rows.shape[1] <= HEAD + n_columns
            sound = sound and (n_classes is None or np.isin(rows[:, : Y + 1], np.arange(n_classes)).all())
            require(sound, "the snapshot does not match the model")
        if fitted is not None:
            sound = len(fitted.coding.plan) <= n_columns and bool(len(fitted.classes)) == bool(n_classes)
            require(sound and (fitted.classes < (n_classes or 0)).all(), "the fit does not match the model")

    def _swap_if_due(self, fit: FitFunction) -> bool:
        running = self.running(fit)
        if running is None or self.rows.seen < self._swap_at:
            return False
        if not (self.schedule.wait or running.done):
            self._swap_at += 1
            return False
        running.wait()
        self._job = self._running = None
        try:
            fitted = running.result()
            reason = self._objection(fitted)
        except Exception as error:  # whatever a library raises, the stream must go on
            reason = " ".join(str(error).split())[:300] or type(error).__name__
            if not self.failures or self.failures[-1]["reason"] != reason:
                message = "the fit after %s rows failed and was skipped: %s"
                logging.getLogger("streamml").warning(message, f"{self.rows.seen:,}", reason)
        if reason:
            self.failures = [*self.failures, {"rows": self.rows.seen, "reason": reason}][-MAX_HISTORY:]
        else:
            self.install(fitted)
        return not reason

    def _objection(self, fitted: Fitted) -> str:
        if not self.schedule.validate or self.fitted is None or self.recent is None:
            return ""
        rows = self.recent.rows(fitted.position)
        new, old = (np.average(model.losses(rows), weights=rows[:, W]) for model in (fitted, self.fitted))
        return "" if new < old else f"its loss on {len(rows):,} unseen rows was {new:.4g}, against {old:.4g}"

    def _restored(self) -> None:
        self._job, self._running = None if self._job is None else Job(*self._job), None
        require(
            all(failure.keys() == {"rows", "reason"} for failure in self.failures), "a failure has no reason"
        )
        in_order = self._since <= self._origin <= self.rows.seen and self._gap > 0
        require(in_order and self.room > 0, "the schedule has passed")
