"""River's interface for clusterers, and the engine's."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from river import base as river_base

from streamml.base.frames import series_like
from streamml.base.protocol import LEARN, PREDICT, Data, Events
from streamml.base.single import answer_singly
from streamml.cluster.core import C, Learning
from streamml.cluster.points import Points
from streamml.core.arrays import Array
from streamml.core.names import canonical
from streamml.core.state import Part
from streamml.features.dense import natural_order

_FINE_BITS, _COARSE_BITS, _COARSE_FROM = 5, 3, 65


class ByColumn(dict[str, Any]):
    """Values by canonical column name, which are also found under the name as it was given."""

    def __missing__(self, name: Any) -> Any:
        if canonical(name) not in self:
            raise KeyError(name)
        return self[canonical(name)]


class Clusterer(Learning[C], river_base.Clusterer):
    """Answers must not ignore much of a short stream, nor may asking change what is learned.

    So they come from a stand-in that has learned the waiting rows too, but for at most the last sixteenth
    of the stream (a quarter, where fits are dear). It is made on demand, so learning alone pays nothing.
    """

    _parts = {"_flushed_at": Part()}
    _flushed_at = 0
    _stand_in: tuple[int, Self] | None

    @property
    def n_rows(self) -> int:
        """The number of rows learned."""
        with self._lock:
            return self._sample.seen + self._waiting.count

    @property
    def centers(self) -> dict[int, dict[str, float]]:
        """Each cluster's mean of each numeric column, in the column's own unit."""
        with self._lock:
            model = self._answering()
            rows = model._space.own_units(model._clusters.numbers).tolist()
            return dict(enumerate(self._named(rows)))

    @property
    def sizes(self) -> dict[int, float]:
        """The weight of each cluster's rows, less what is forgotten."""
        with self._lock:
            model = self._answering()
            sizes, rest = (
                model._clusters.sizes,
                self._waiting.gather()[model._sample.seen - self._sample.seen :],
            )
            if len(rest):
                kept = (1.0 - self.forgetting) ** len(rest)
                sizes = sizes * kept + np.bincount(self._assign(rest), rest.w, len(sizes))
            return dict(enumerate(sizes.tolist()))

    def predict_one(self, x: Mapping[Any, Any]) -> int:
        """The row's cluster; 0 until a row has been learned."""
        with self._lock:
            return int(self._assign(self._point(x))[0])

    def predict_many(self, X: Any) -> Any:
        if (cluster := answer_singly(self.predict_one, X)) is not None:
            return series_like(X, np.array([cluster]))
        return series_like(X, self._for_each_block(X, self._assign).astype(np.int64))

    def flush(self) -> None:
        """Let the answers cover every row so far, as at the end of a stream. Later learning is unaffected."""
        with self._lock:
            self._flushed_at = self.n_rows

    def run(self, data: Data, events: Events) -> Array:
        with self._lock:
            learning, asked = (events.actions & LEARN > 0) & (events.w > 0), events.actions & PREDICT > 0
            rows, w = (
                (events.rows, events.w) if learning.all() else (events.rows[learning], events.w[learning])
            )
            self._columns.learn(data, rows)
            if len(rows):  # the stream goes on after all
                self._flushed_at = 0
            points, answers = self._points(data), np.zeros((len(asked), 1))
            lesson = _rows_of(points, rows)
            lesson = Points(lesson.numbers, np.ascontiguousarray(w, np.float64), lesson.tokens)
            if not asked.any():
                self._feed(lesson)
                return answers
            questions, places = _rows_of(points, events.rows[asked]), np.flatnonzero(asked)
            learned_before, learned, answered = (learning.cumsum() - learning)[asked], 0, 0
            while answered < len(places):
                until = learned + self._rows_to_next_answers()
                now = slice(answered, int(learned_before.searchsorted(until)))
                if now.stop > answered:
                    answers[places[now], 0] = self._assign(questions[now])
                self._feed(lesson[learned:until])
                learned, answered = until, now.stop
            self._feed(lesson[learned:])
            return answers

    def describe(self) -> dict[str, Any]:
        with self._lock:
            facts = {"rows_learned": self.n_rows, "clusters": len(self.sizes)}
            return {**super().describe(), **facts, "sizes": self.sizes, "centers": self.centers}

    def _named(self, rows: list[list[Any]]) -> list[dict[str, Any]]:
        """Rows of values by place, as dicts in the order of the columns' names."""
        names = self._columns.names
        order = sorted(range(len(rows[0]) if rows else 0), key=lambda place: natural_order(names[place]))
        return [ByColumn({names[place]: row[place] for place in order}) for row in rows]

    def _assign(self, points: Points) -> Array:
        model = self._answering()
        if not len(model._clusters):
            return np.zeros(len(points), np.int32)
        return model._clusters.assign(model._space.place(points))

    def _for_each_block(self, X: Any, answer: Callable[[Points], Array], *shape: int) -> Array:
        with self._lock:
            pieces = list(map(answer, self._each_block(X)))
            return np.concatenate(pieces) if pieces else np.zeros((0, *shape))

    def _answering(self) -> Self:
        n_rows = self._sample.seen + self._waiting.count
        if n_rows != self._flushed_at:
            grain = self._grain(n_rows)
            n_rows = n_rows - n_rows % grain if grain < self._due else 0
        if n_rows <= self._sample.seen:
            return self
        if self._stand_in is None or self._stand_in[0] != n_rows:
            self._stand_in = None  # or the new one would keep the old alive
            self._stand_in = n_rows, self._ahead(n_rows - self._sample.seen)
        return self._stand_in[1]

    def _all_sampled(self) -> Points:
        """A copy of the sample, after the waiting rows were offered to it."""
        with self._lock:
            sample, waiting = copy.deepcopy(self._sample), self._waiting.gather()
            sample.offer(waiting.resized(self._columns.width), self._seed)
            return sample.points

    def _grain(self, n_rows: int) -> int:
        """The rows from one stand-in to the next. Where a fit is dear, they come less often."""
        is_dear = self.features.text or self._most >= _COARSE_FROM
        return 1 << max(n_rows.bit_length() - (_COARSE_BITS if is_dear else _FINE_BITS), 0)

    def _rows_to_next_answers(self) -> int:
        n_rows = self.n_rows
        return min(self._due - self._waiting.count, self._grain(n_rows) - n_rows % self._grain(n_rows))

    def _pack(self) -> dict[str, Any]:
        if self._flushed_at != self.n_rows:
            self._flushed_at = 0
        return super()._pack()

    def _forget_shortcuts(self) -> None:
        super()._forget_shortcuts()
        self._stand_in = None


def _rows_of(points: Points, rows: Array) -> Points:
    is_all = len(rows) == len(points) and (rows == np.arange(len(rows))).all()
    return points if is_all else points.take(rows)
