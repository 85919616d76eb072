"""How a model's loss moves along the stream: a fixed number of points, and where it drifted upwards."""

import itertools
from typing import NamedTuple

import numpy as np

# The core of river.drift.ADWIN. Importing river.drift itself loads scipy.stats, which takes over a second.
from river._river_rust.drift import AdaptiveWindowing

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part, Stateful

BLOCK_ROWS = 64
MAX_POINTS = 256
MAX_DRIFTS = 1000
_SMALLEST_RISE = 0.15  # of the log of the loss
_LATEST_BLOCKS = 8
_MOST_LEVELS = 1 << 15  # with no alarm for so many blocks, the older half is forgotten
_STRETCH = 3  # ADWIN's bound has a term for values that span 1, far more than these logs do


class History(NamedTuple):
    rows: Array  # scored by the end of each stretch
    recent: Array  # the score within the stretch
    overall: Array  # the score up to its end


class Trend(Stateful):
    """Sums losses in blocks of 64 rows, and runs ADWIN (Bifet and Gavaldà 2007) on the logs of their means.

    Logs make the test blind to the loss's scale. Only rises count: a model that learns gets better.
    """

    _parts = {
        **dict.fromkeys(("_sums", "_totals", "_latest", "_stride", "_n_blocks"), Part()),
        **dict.fromkeys(("_carry", "_window"), Part(grows=True)),
        "drifts": Part(form=list[int]),
    }
    _window: Array
    _detector: AdaptiveWindowing

    def __init__(self) -> None:
        self._sums = np.zeros((2, MAX_POINTS))  # weighted loss, and weight
        self._totals = np.zeros(2)
        self._latest = np.zeros(_LATEST_BLOCKS)
        self._stride = 1  # blocks in a point
        self._n_blocks = 0
        self._carry = np.zeros((2, 0))
        self._restart(np.zeros(0))
        self.drifts: list[int] = []  # the rows scored when each was noticed

    def update(self, losses: Array, w: Array) -> None:
        n_carried = self._carry.shape[1]
        rows = np.empty((2, n_carried + len(w)))
        rows[:, :n_carried], rows[1, n_carried:] = self._carry, w
        np.multiply(losses, w, out=rows[0, n_carried:])
        n_blocks = rows.shape[1] // BLOCK_ROWS
        self._carry = rows[:, n_blocks * BLOCK_ROWS :].copy()
        if n_blocks:
            blocks = rows[:, : n_blocks * BLOCK_ROWS].reshape(2, n_blocks, BLOCK_ROWS).sum(axis=2)
            self._detect(blocks)
            self._record(blocks)

    def history(self) -> History:
        sums = self._sums[:, : -(-self._n_blocks // self._stride)].copy()
        if not self._n_blocks:
            sums = np.zeros((2, min(self._carry.shape[1], 1)))
        sums[:, -1:] += self._carry.sum(axis=1, keepdims=True)
        rows = np.arange(1, sums.shape[1] + 1) * self._stride * BLOCK_ROWS
        rows[-1:] = self._n_blocks * BLOCK_ROWS + self._carry.shape[1]
        return History(rows, sums[0] / sums[1], sums[0].cumsum() / sums[1].cumsum())

    def _record(self, blocks: Array) -> None:
        while blocks.size:
            if self._n_blocks == MAX_POINTS * self._stride:
                self._sums = np.pad(self._sums[:, ::2] + self._sums[:, 1::2], ((0, 0), (0, MAX_POINTS // 2)))
                self._stride *= 2
            fitting, blocks = np.hsplit(blocks, [MAX_POINTS * self._stride - self._n_blocks])
            points = (self._n_blocks + np.arange(fitting.shape[1])) // self._stride
            for sums, values in zip(self._sums, fitting, strict=True):
                np.add.at(sums, points, values)
            self._n_blocks += len(points)

    def _detect(self, blocks: Array) -> None:
        totals = np.cumsum(np.column_stack([self._totals, blocks]), axis=1)[:, 1:]
        self._totals = totals[:, -1].copy()
        # A tenth of the overall mean keeps blocks with next to no loss from dominating the logs.
        levels = _STRETCH * np.log(
            np.clip(blocks[0] / blocks[1] + 0.1 * totals[0] / totals[1], 1e-300, 1e300)
        )
        latest = np.append(self._latest, levels)
        self._latest = latest[-_LATEST_BLOCKS:].copy()
        done = 0
        while done < len(levels):
            if len(self._window) == _MOST_LEVELS:
                self._restart(self._window[_MOST_LEVELS // 2 :])
            fed = levels[done : done + _MOST_LEVELS - len(self._window)]
            total, width = self._detector.get_total(), self._detector.get_width()
            alarms = map(self._detector.update, fed.tolist())
            if not (n_fed := next(itertools.compress(itertools.count(1), alarms), 0)):
                self._window, done = np.append(self._window, fed), done + len(fed)
                continue
            before = np.cumsum(np.append(total, levels[done : done + n_fed - 1]))[-1] / (width + n_fed - 1)
            done += n_fed
            # ADWIN may keep much of the old window, which then shows the direction but not the size.
            upwards = self._detector.get_total() / self._detector.get_width() > before
            rise = latest[done : done + _LATEST_BLOCKS].mean() - before
            if upwards and rise > _STRETCH * _SMALLEST_RISE and len(self.drifts) < MAX_DRIFTS:
                self.drifts.append((self._n_blocks + done) * BLOCK_ROWS)
            self._restart(np.zeros(0))

    def _restart(self, window: Array) -> None:
        """A new detector that has seen these levels. Files keep them: its state is private to River."""
        self._window, self._detector = window, AdaptiveWindowing(delta=0.002, clock=8)
        for level in window.tolist():
            self._detector.update(level)

    def _restored(self) -> None:
        fits = 1 <= self._stride < 1 << 40 and self._n_blocks <= MAX_POINTS * self._stride
        fits &= len(self._carry) == 2 and len(self._window) <= _MOST_LEVELS
        require(fits, "the history of the loss has the wrong form")
        self._restart(self._window)
