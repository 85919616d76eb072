"""How a binary model's ROC AUC moves along the stream, in fixed memory."""

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part, Stateful
from streamml.engine.trend import History

MAX_POINTS = 32
_FIRST_ROWS = 128  # in a stretch
# The top 17 bits of a float are a cheap logarithm: 32 bins each time that the odds double.
_SHIFT = 47
_LOWEST, _HIGHEST = (np.array([2.0**-20, 2.0**12]).view(np.int64) >> _SHIFT).tolist()
_BINS = _HIGHEST - _LOWEST


class RankingTrend(Stateful):
    """For each stretch of rows, a histogram of each class's predictions. Stretches double as they run out."""

    _parts = {"_weights": Part(), "_stride": Part(), "rows": Part()}

    def __init__(self) -> None:
        self._weights = np.zeros((MAX_POINTS, 2, _BINS))
        self._stride = _FIRST_ROWS
        self.rows = 0

    def update(self, y: Array, probabilities: Array, w: Array) -> None:
        with np.errstate(divide="ignore"):
            cells = (probabilities / (1 - probabilities)).view(np.int64) >> _SHIFT
        cells = cells.clip(_LOWEST, _HIGHEST - 1) + (y * _BINS - _LOWEST).astype(np.int64)
        while len(cells):
            if self.rows == MAX_POINTS * self._stride:
                pairs = self._weights[::2] + self._weights[1::2]
                self._weights, self._stride = np.concatenate([pairs, np.zeros_like(pairs)]), 2 * self._stride
            point, filled = divmod(self.rows, self._stride)
            n_rows = min(self._stride - filled, len(cells))
            np.add.at(self._weights[point].reshape(-1), cells[:n_rows], w[:n_rows])
            cells, w, self.rows = cells[n_rows:], w[n_rows:], self.rows + n_rows

    def history(self) -> History:
        """NaN where there is only one class."""
        weights = self._weights[: -(-self.rows // self._stride)]
        rows = np.minimum(np.arange(1, len(weights) + 1) * self._stride, self.rows)
        return History(rows, _areas(weights), _areas(weights.cumsum(axis=0)))

    def _restored(self) -> None:
        fits = self._stride >= 1 and 0 <= self.rows <= MAX_POINTS * self._stride
        require(fits, "the history of the AUC has the wrong form")


def _areas(weights: Array) -> Array:
    negatives, positives = weights[:, 0], weights[:, 1]
    wins = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    with np.errstate(invalid="ignore"):
        return np.asarray(wins / (negatives.sum(axis=1) * positives.sum(axis=1)))
