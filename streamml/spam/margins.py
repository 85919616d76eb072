"""The filter's one table of weights, on the shared linear kernel."""

from collections.abc import Callable

import numpy as np

from streamml.base.protocol import PREDICT, PREDICT_THEN_LEARN, Events
from streamml.base.supervised import Regressor
from streamml.core.arrays import Array
from streamml.features.rows import Rows
from streamml.features.settings import Features
from streamml.linear_model.core import LinearModel
from streamml.optim import AdaGrad
from streamml.optim.losses import Huber

RATE, EPS = 0.2, 1e-4
MAX_STEPS, NEAR = 200, 0.01
_FEW_ROWS, _FEW_ENTRIES = 64, 1 << 15


class Margins(LinearModel, Regressor):
    """Fits rows' sums to targets under a Huber loss. The rows bring their own intercepts.

    A lesson takes several small calls, so these reuse one set of scratch arrays.
    """

    def __init__(self, bits: int) -> None:
        super().__init__(Features(bits=bits, scale=False))
        self.bits = self.features.bits
        self._configure(AdaGrad(RATE, EPS), Huber(2.0).rule, l1=0.0, l2=0.0, intercept_lr=0.0, single=True)
        self._small: Callable[..., None] | None = None
        self._asking = Events.each_row(PREDICT, np.zeros(_FEW_ROWS))
        actions = np.array([PREDICT_THEN_LEARN, PREDICT], np.uint8)
        self._stepping = Events(np.zeros(2, np.int64), actions, np.zeros(2), np.zeros(2))

    def sums(self, rows: Rows) -> Array:
        n_rows, asking = rows.num_rows, self._asking
        if n_rows > _FEW_ROWS:
            return self.run(rows, Events.each_row(PREDICT, np.zeros(n_rows)))[:, 0]
        return self._run_few(rows, asking.rows[:n_rows], asking)

    def step(self, row: Rows, target: float, weight: float = 1.0) -> float:
        """Take one step towards the target. Returns how far the row's sum went."""
        stepping = self._stepping
        stepping.y[0], stepping.w[0] = target, weight
        before, after = self._run_few(row, stepping.rows, stepping).tolist()
        return float(after - before)

    def shift(self, row: Rows, distance: float) -> None:
        """Take as many steps as move the row's sum that far."""
        target = self.sums(row)[0] + distance
        for _ in range(MAX_STEPS):
            if abs(distance) < NEAR:
                return
            distance -= self.step(row, target)

    def _run_few(self, rows: Rows, order: Array, events: Events) -> Array:
        n_events = len(order)
        if rows.starts[-1] - rows.starts[0] > _FEW_ENTRIES:
            actions, y, w = (array[:n_events] for array in events[1:4])
            return self.run(rows, Events(order, actions, y, w))[:, 0]
        if self._small is None:
            self._small = self._bound(self._scratch(2 * _FEW_ENTRIES))  # a step reads its row twice
        answers = np.empty((n_events, 1))
        self._small(rows, order, events.actions, events.y, events.w, answers)
        return answers[:, 0]

    def _restored(self) -> None:
        super()._restored()
        self._small = None
