"""Alternating least squares, refitted on a snapshot of the latest ratings."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from streamml.base.protocol import LEARN, Events
from streamml.core import lanes
from streamml.core.arrays import Array
from streamml.core.errors import InputError, require
from streamml.core.jit import kernel
from streamml.core.lanes import add_scaled
from streamml.core.sizes import whole
from streamml.core.slots import Slots
from streamml.core.state import Part
from streamml.features import scaling
from streamml.optim import SGD
from streamml.optim.settings import within
from streamml.reco.base import Recommender
from streamml.reco.kernel import HIGHEST, ITEM, LOWEST, MAX_SLOPE, MAX_TARGET, START, USER
from streamml.snapshot.buffers import Window

BETWEEN_REFITS = 0.02  # the rate of the gradient steps that keep up until the next refit


class ALS(Recommender):
    """`FunkMF`'s model, fitted to the observed ratings of a snapshot (Koren, Bell and Volinsky 2009).

    With the items fixed, each user's factors and bias are a ridge regression, and the other way round.
    Between refits each rating takes a gradient step, so a new user need not wait. A refit starts from there,
    and forgets the ids that have left the snapshot.

    Parameters
    ----------
    l2
        The ridge penalty, on standardised ratings.
    n_iterations
        Alternations in each refit.
    snapshot_size
        How many of the latest ratings are kept.
    refit_every
        Ratings between refits. By default an eighth of those kept, so that the cost of a rating is constant.

    Examples
    --------
    >>> model = ALS(n_factors=2, l2=0.1)
    >>> for user, liked, disliked in [("ann", "alien", "amelie"), ("bo", "amelie", "alien")]:
    ...     model.learn_one(user, liked, 5)
    ...     model.learn_one(user, disliked, 1)
    >>> model.rank("bo", ["alien", "amelie"])
    ['amelie', 'alien']
    """

    _parts = {"_snapshot": Part(), "_fitted_at": Part()}

    def __init__(
        self,
        n_factors: int = 10,
        l2: float = 10.0,
        n_iterations: int = 4,
        snapshot_size: int = 500_000,
        refit_every: int | None = None,
        user: str = "user",
        item: str = "item",
        seed: int | None = 0,
    ) -> None:
        super().__init__(n_factors, user, item, seed)
        self.n_iterations = whole("n_iterations", n_iterations, 1, 1000)
        self.snapshot_size = whole("snapshot_size", snapshot_size, 1, 100_000_000)
        self.refit_every = None if refit_every is None else whole("refit_every", refit_every, 1, 1 << 62)
        self.l2 = within("l2", l2, low=1e-6, high=1e6)
        self._configure(SGD(BETWEEN_REFITS), None, 0.0, None, n_ids=2 * self.snapshot_size)
        self._snapshot, self._fitted_at = Window(self.snapshot_size), 0

    def refit(self) -> None:
        """Fit the snapshot now, as at the end of a stream."""
        with self._lock:
            if not self._snapshot.held:
                return
            *keys, y, w = np.ascontiguousarray(self._snapshot.rows().T)
            ids, rows = np.unique(np.array(keys, np.int64) + np.array([[0], [1 << 32]]), return_inverse=True)
            rows, width = rows.reshape(2, -1), self.n_factors + 1
            # Each row is an id's factors, then its bias. `_solve_side` needs one more column.
            factors, earlier = lanes.padded(len(ids), width + 1), self._ids.rows_of(ids)
            stored = self._table.reshape(-1, width)
            factors[:, :width] = stored[earlier] * (earlier >= 0)[:, None]
            noise = np.random.default_rng([self.seed, self._snapshot.seen]).random((len(ids), self.n_factors))
            factors[:, : self.n_factors] += START * (noise - 0.5)  # zeros would stay zeros
            self._totals[[LOWEST, HIGHEST]] = y.min(), y.max()
            _standardise(y, self._statistics)
            orders = [np.argsort(rows[side], kind="stable") for side in (USER, ITEM)]
            sides = [
                (rows[side, order], rows[1 - side, order], y[order], np.minimum(w[order], MAX_SLOPE))
                for side, order in enumerate(orders)
            ]
            for side in sides * self.n_iterations:
                _solve_side(factors, self.n_factors, *side, self.l2)
            stored[: self._ids.used] = 0.0
            stored[: len(ids)] = factors[:, :width]
            self._ids, self._single = Slots.holding(ids, self._ids.capacity), None
            self._fitted_at = self._snapshot.seen

    def _room(self) -> int:
        """Ratings until the next refit."""
        gap = self.refit_every or max(min(self._fitted_at, self.snapshot_size) // 8, 1)
        return self._fitted_at + gap - self._snapshot.seen

    def _remember(self, ratings: Array) -> None:
        self._snapshot.add(ratings)
        if not self._room():
            self.refit()

    def _run_pair(self, keys: tuple[int, int], action: int, y: float, w: float) -> float:
        answer = super()._run_pair(keys, action, y, w)
        if action == LEARN and min(keys) >= 0:
            self._remember(np.array([[*keys, y, w]], np.float64))
        return answer

    def _run_keys(self, keys: Array, events: Events) -> Array:
        learned = np.flatnonzero((events.actions & LEARN > 0) & (events.w > 0) & (keys >= 0).all(axis=1))
        ratings = np.column_stack([keys[learned], events.y[learned], events.w[learned]])
        answers, start, taken = np.zeros((len(keys), 1)), 0, 0
        while start < len(keys):
            room = self._room()
            end = learned[taken + room - 1] + 1 if taken + room <= len(learned) else len(keys)
            piece = Events._make([*(part[start:end] for part in events[:4]), ()])
            answers[start:end] = super()._run_keys(keys[start:end], piece)
            self._remember(ratings[taken : taken + room])
            start, taken = end, taken + room
        return answers

    def _merge_parts(self, others: Sequence[Self], base: Self) -> dict[str, Any]:
        raise InputError("ALS cannot be merged; use FunkMF or HashedMF")

    def _restored(self) -> None:
        super()._restored()
        sound = self._snapshot.width == (4 if self._snapshot.seen else 0)
        require(
            sound and 0 <= self._fitted_at <= self._snapshot.seen and self._room() > 0,
            "the snapshot is unsound",
        )


@kernel
def _standardise(y: Array, statistics: Array) -> None:
    statistics[0, scaling.COUNT] = 0.0
    for rating in y:
        scaling.observe(statistics, 0, rating)
    for row in range(len(y)):
        y[row] = min(max(scaling.standardise(statistics, 0, y[row]), -MAX_TARGET), MAX_TARGET)


@kernel
def _solve_side(
    factors: Array, n_factors: int, own: Array, other: Array, y: Array, w: Array, l2: float
) -> None:
    """A ridge regression for each id in the sorted `own`, by Gauss-Jordan elimination of `[A | b]`."""
    system, inputs = np.zeros((n_factors + 1, factors.shape[1])), np.zeros((1, factors.shape[1]))
    for rating in range(len(own)):
        for index in range(n_factors):
            inputs[0, index] = factors[other[rating], index]
        inputs[0, n_factors], inputs[0, n_factors + 1] = 1.0, y[rating] - factors[other[rating], n_factors]
        for index in range(len(system)):
            add_scaled(system, index, w[rating] * inputs[0, index], inputs, 0)
        if rating + 1 < len(own) and own[rating + 1] == own[rating]:
            continue
        for pivot in range(len(system)):
            system[pivot, pivot] = max(system[pivot, pivot], 0.0) + l2
            for index in range(len(system)):
                if index != pivot:
                    add_scaled(system, index, -system[index, pivot] / system[pivot, pivot], system, pivot)
        for index in range(len(system)):
            factors[own[rating], index] = system[index, n_factors + 1] / system[index, index]
        system.fill(0.0)
