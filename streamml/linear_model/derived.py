"""Events that a kernel derives from the stream's own, for an inner linear model to run."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamml.base.model import Model
from streamml.base.protocol import LEARN, PREDICT, Data, Events
from streamml.core.arrays import Array
from streamml.core.jit import bind, helper
from streamml.features.rows import Rows, empty_rows
from streamml.linear_model.rescored import Rescored
from streamml.linear_model.row_store import RowStore

_CHUNK_ENTRIES = 1 << 19


class Derived(NamedTuple):
    """A row for each derived event. Each of the stream's events gives exactly one that predicts."""

    rows: Rows
    actions: Array
    y: Array
    w: Array


@helper
def close_row(derived: Derived, count: int, end: int, action: int, y: float, w: float) -> int:
    derived.rows.starts[count + 1] = end
    derived.actions[count], derived.y[count], derived.w[count] = action, y, w
    return count + 1


class Deriving(Rescored):
    """Its kernel takes its own arguments, then the store's, `Derived`, the rows and the events' arrays."""

    _store: RowStore
    _most_rows: int  # derived from one event
    _entries_per_entry: int
    _single: tuple[int, Derived, Callable[..., int]] | None = None

    @property
    @abc.abstractmethod
    def _inner(self) -> Model: ...

    @abc.abstractmethod
    def _kernel(self) -> tuple[Callable[..., int], tuple[Any, ...]]:
        """The kernel, which returns the number of derived events, and its own arguments."""

    def _chances(self, data: Data, events: Events) -> Array:
        assert isinstance(data, Rows)
        lengths, chances = np.diff(data.starts)[events.rows], np.empty((1, len(events.rows)))
        self._make_room(int(lengths[events.actions & LEARN > 0].max(initial=0)))
        longest = int(lengths.max(initial=0))
        chunk = max(1, min(len(lengths), _CHUNK_ENTRIES // self._most_entries(longest)))
        derived, derive = self._prepared(longest, chunk)
        for start in range(0, len(lengths), chunk):
            span = slice(start, start + chunk)
            count = derive(data, *(part[span] for part in events[:4]))
            rows = derived.rows._replace(starts=derived.rows.starts[: count + 1])
            inner = Events(np.arange(count), derived.actions[:count], derived.y[:count], derived.w[:count])
            chances[0, span] = self._inner.run(rows, inner)[inner.actions & PREDICT > 0, 0]
        return chances

    def _chances_one(self, data: Data, event: Events, action: int, y: float) -> Sequence[float]:
        length = int(data.starts[1])
        if length > self._store.width and action & LEARN:
            self._make_room(length)
        if self._single is None or self._single[0] < length:
            self._single = (2 * length, *self._prepared(2 * length, 1))
        _, (rows, actions, labels, w), derive = self._single
        count, run_one = derive(data, *event[:4]), self._inner._run_one
        chance = run_one(rows, actions.item(0), y, w.item(0), ())[0]
        for at in range(1, count):
            run_one(Rows(rows.starts[at:], *rows[1:]), LEARN, labels.item(at), w.item(at), ())
        return (chance,)

    def _make_room(self, length: int) -> None:
        width = self._store.width
        self._store.make_room(length)
        if self._store.width != width:
            self._single = None

    def _most_entries(self, longest: int) -> int:
        return self._most_rows * self._entries_per_entry * (longest + self._store.width) + 1

    def _prepared(self, longest: int, n_events: int) -> tuple[Derived, Callable[..., int]]:
        n_rows = n_events * self._most_rows
        rows = empty_rows(n_rows, n_events * self._most_entries(longest))
        derived = Derived(rows, np.empty(n_rows, np.uint8), np.empty(n_rows), np.empty(n_rows))
        kernel, own = self._kernel()
        fixed = (*own, self._store.slots, self._store.statistics, self._store.scratch(longest), derived)
        return derived, bind(kernel, fixed, rows, *self._event[:4])

    def _restored(self) -> None:
        super()._restored()
        self._single = None
