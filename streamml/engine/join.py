"""Decides when each event is learned, if its label is not known on arrival."""

from typing import Literal

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part, Stateful
from streamml.engine.entries import HEAD, LEARNED, TAIL, Entries, index_entries
from streamml.engine.join_kernel import COUNTS, Arrivals, Rules, Steps, schedule
from streamml.engine.times import NO_TIME
from streamml.engine.units import MAX_PENDING

REMEMBERED_IDS = 500_000  # after their wait, to tell a late label from one for an unknown id
_DTYPES = tuple(map(np.dtype, ("uint64", "int64", "float64", "uint8")))


class Ledger(Stateful):
    """`Entries` that slide forward and grow as needed. Entry 0 is the stream's number `first`."""

    _parts = {"_columns": Part(), "_ends": Part(), "first": Part()}

    def __init__(self, memory: int = 0) -> None:
        self.memory = memory
        self._columns = [np.zeros(0, dtype) for dtype in _DTYPES]
        self._ends = np.zeros(2, np.int64)
        self.first = 0
        self._restored()

    def with_room(self, n_more: int) -> Entries:
        head, tail = self._ends.tolist()
        if tail + n_more > len(self._columns[0]):
            start = max(head - self.memory, 0)
            spare = n_more + (tail - start) // 2
            self._columns = [np.pad(column[start:tail], (0, spare)) for column in self._columns]
            self._ends -= start
            self.first += start
            self._restored()
        return self._entries

    def _restored(self) -> None:
        size = len(self._columns[0])
        forms = [(column.dtype, column.shape) for column in self._columns]
        require(forms == [(dtype, (size,)) for dtype in _DTYPES], "pending events have the wrong form")
        require(
            0 <= self._ends[HEAD] <= self._ends[TAIL] <= size < 1 << 31, "pending events are out of bounds"
        )
        keys, times, y, states = self._columns
        table = np.full(1 << (size * 2).bit_length(), -1, np.int32)
        heap, latest = np.zeros(size + 2, np.int32), np.array([NO_TIME])
        self._entries = Entries(keys, times, y, states, self._ends, table, heap, latest)
        if keys.any():
            index_entries(self._entries)

    @property
    def span(self) -> range:
        """The stream's numbers of the entries from the oldest that waits to the newest."""
        return range(self.first + int(self._ends[HEAD]), self.first + int(self._ends[TAIL]))

    @property
    def n_waiting(self) -> int:
        return int(np.count_nonzero(self._entries.states[self._ends[HEAD] : self._ends[TAIL]] < LEARNED))


class Join(Stateful):
    """Matches labels to events, whichever way the two streams are cut into batches.

    `by` is "id" for a stream of labels, or "time" or "rows" where each event brings a label that is
    held back. `wait` is in microseconds, or rows. Past `max_pending` waiting events the oldest is
    dropped, and counted as `overflowed`.

    Clicks come soon and non-clicks are known only after the wait, so learning each as early as possible
    would favour clicks. With `unlabelled="negative"`, both are by default learned when the wait ends.
    """

    _parts = {name: Part() for name in ("_events", "_strays", "_labels", "_counts")}

    def __init__(
        self,
        wait: int,
        by: Literal["id", "time", "rows"] = "id",
        unlabelled: str = "skip",
        learn_at: str | None = None,
        max_pending: int = MAX_PENDING,
    ) -> None:
        require(0 <= wait < 1 << 60, "the wait is out of range")
        require(1 <= max_pending <= 1 << 30, "--max-pending must be between 1 and 2^30")
        self.wait = wait
        self.by = by
        self.unlabelled = unlabelled
        self.learn_at = learn_at
        self.max_pending = max_pending
        self._events = Ledger(REMEMBERED_IDS if by == "id" else 0)
        self._strays = Ledger()  # labels whose event has not come
        self._labels = [np.zeros(0, dtype) for dtype in _DTYPES[:3]]  # those that the clock has not reached
        self._counts = np.zeros(len(COUNTS), np.int64)

    def add_labels(self, keys: Array, times: Array, y: Array) -> None:
        """Queue labels. Each takes effect, in this order, once the clock reaches its time."""
        self._labels = [np.concatenate(pair) for pair in zip(self._labels, (keys, times, y), strict=True)]

    def add_events(self, keys: Array, times: Array, y: Array) -> Steps:
        """What to predict and learn, in order. Steps name events by their number in the stream, from 0."""
        new = Arrivals(
            *(np.array(part, dtype) for part, dtype in zip((keys, times, y), _DTYPES, strict=False))
        )
        events, strays = self._events.with_room(len(keys)), self._strays.with_room(len(self._labels[0]))
        most = 2 * len(keys) + len(self._events.span)
        steps = Steps(np.empty(most, np.int64), np.empty(most, np.uint8), np.empty(most))
        labels = Arrivals(*self._labels)
        n_steps, n_labels = schedule(events, strays, new, labels, self._rules(), self._counts, steps)
        self._labels = [column[n_labels:] for column in labels]
        return Steps(steps.entries[:n_steps] + self._events.first, steps.actions[:n_steps], steps.y[:n_steps])

    def advance(self, time: int) -> Steps:
        """Move the clock without an event."""
        return self.add_events(np.zeros(0), np.array([time]), np.zeros(0))

    @property
    def span(self) -> range:
        """The numbers of the events from the oldest that waits to the newest."""
        return self._events.span

    def counts(self) -> dict[str, int]:
        counts = dict(zip(COUNTS, self._counts.tolist(), strict=True))
        shown = counts if self.by == "id" else {name: counts[name] for name in ("unlabelled", "overflowed")}
        return {**shown, "pending": self._events.n_waiting}

    @property
    def overflowed(self) -> int:
        return int(self._counts[COUNTS.index("overflowed")])

    @property
    def holds_labels(self) -> bool:
        """Whether every event is learned when its wait ends, even if its label came sooner."""
        usual = "wait" if self.unlabelled == "negative" else "label"
        return self.by != "id" or (self.learn_at or usual) == "wait"

    def _rules(self) -> Rules:
        by_id, hold, negative = self.by == "id", self.holds_labels, self.unlabelled == "negative"
        return Rules(int(self.wait), by_id, hold, negative, int(self.max_pending), self._events.memory)

    def _restored(self) -> None:
        forms = [(column.dtype, column.shape) for column in self._labels]
        wanted = [(dtype, (len(self._labels[0]),)) for dtype in _DTYPES[:3]]
        require(forms == wanted, "queued labels have the wrong form")
