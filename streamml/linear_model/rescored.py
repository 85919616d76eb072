"""A binary model whose inner models learn from altered rows, and whose answers are calibrated after them."""

import abc
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from streamml.base.protocol import LEARN, PREDICT, Data, Events
from streamml.base.supervised import BinaryClassifier
from streamml.core.arrays import Array, writable
from streamml.core.errors import require
from streamml.core.forms import FINITE
from streamml.core.jit import bind
from streamml.core.state import Part
from streamml.features.settings import Features
from streamml.linear_model.calibration import NEGATIVES, ROWS, calibrate, calibrated, new_calibration
from streamml.optim.odds import logit


class Rescored(BinaryClassifier):
    _parts = {"_calibration": Part(within=FINITE)}

    def __init__(self, features: Features | None, positive: Any) -> None:
        BinaryClassifier.__init__(self, features, positive)
        self._calibration = new_calibration()
        self._event = Events.each_row(LEARN, np.zeros(1))
        views: list[Any] = [part.data for part in self._event[1:4]]  # quicker to write to than arrays
        self._action, self._y, self._w = views
        self._calibrate_one: tuple[Any, Callable[[], None]] | None = None

    @abc.abstractmethod
    def _chances(self, data: Data, events: Events) -> Array:
        """Carry out the events. Returns a row for each inner model: its answer just before each event."""

    @abc.abstractmethod
    def _chances_one(self, data: Data, event: Events, action: int, y: float) -> Sequence[float]:
        """`_chances` for one event about row 0, whose arrays are the same at every call."""

    def run(self, data: Data, events: Events) -> Array:
        forms = (np.int64, np.uint8, np.float64, np.float64)
        rows, actions, y, w = (writable(part, form) for part, form in zip(events, forms, strict=False))
        actions = np.where(w > 0, actions, actions & PREDICT)
        answers = np.empty((len(rows), 1))
        with self._lock:
            chances = self._chances(data, Events(rows, actions, y, w))
            calibrate(self._calibration, chances, actions, y, w, answers)
        return answers

    def _run_one(
        self, data: Data, action: int, y: float, w: float, classes: Sequence[Hashable]
    ) -> Sequence[float]:
        self._action[0], self._y[0], self._w[0] = action, y, w
        event = self._event
        chances = self._chances_one(data, event, action, y)
        if action == PREDICT:
            score = 0.0
            for chance in chances:
                score += logit(chance)
            return (calibrated(self._calibration.data, score / len(chances)),)
        if self._calibrate_one is None:
            arguments = (self._calibration, np.empty((len(chances), 1)), *event[1:4], np.empty((1, 1)))
            self._calibrate_one = arguments[1].reshape(-1).data, bind(calibrate, arguments)
        buffer, call = self._calibrate_one
        for model, chance in enumerate(chances):
            buffer[model] = chance  # type: ignore[call-overload]
        call()
        return ()

    def _restored(self) -> None:
        super()._restored()
        require((self._calibration[NEGATIVES : ROWS + 1] >= 0).all(), "the calibration is out of bounds")
        self._calibrate_one = None
