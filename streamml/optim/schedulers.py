"""Learning rates that fall with `t`, the number of rows learned so far."""

import math
from numbers import Real
from typing import Any, NamedTuple

from streamml.core.jit import helper
from streamml.core.state import Settings
from streamml.optim.settings import adopt, within


class Schedule(NamedTuple):
    """Every schedule is a case of `start * factor ** (t // every) / (t + 1) ** power`."""

    start: float
    factor: float = 1.0
    every: float = 1.0
    power: float = 0.0


@helper
def rate_at(schedule: Schedule, t: float) -> float:
    rate = schedule.start
    if schedule.factor != 1.0:
        rate *= schedule.factor ** (t // schedule.every)
    if schedule.power != 0.0:
        rate /= (t + 1.0) ** schedule.power
    return rate


class Scheduler(Settings):
    schedule: Schedule

    def get(self, t: int) -> float:
        """The rate for the row after `t` others."""
        return rate_at(self.schedule, t)


class Constant(Scheduler):
    """`learning_rate` throughout. A plain number means this."""

    def __init__(self, learning_rate: float) -> None:
        self.learning_rate = within("the learning rate", learning_rate)
        self.schedule = Schedule(self.learning_rate)


class StepDecay(Scheduler):
    """`learning_rate * factor ** (t // every)`.

    >>> [StepDecay(0.4, factor=0.5, every=10).get(t) for t in (0, 9, 10, 20)]
    [0.4, 0.4, 0.2, 0.1]
    """

    def __init__(self, learning_rate: float, factor: float = 0.5, every: int = 10_000) -> None:
        self.learning_rate = within("the learning rate", learning_rate)
        self.factor = within("factor", factor, high=1, open_ends="low")
        self.every = int(within("every", every, low=1, high=1e15))
        self.schedule = Schedule(self.learning_rate, self.factor, float(self.every))


class ExponentialDecay(Scheduler):
    """`learning_rate * exp(-decay * t)`."""

    def __init__(self, learning_rate: float, decay: float = 1e-5) -> None:
        self.learning_rate = within("the learning rate", learning_rate)
        self.decay = within("decay", decay)
        self.schedule = Schedule(self.learning_rate, math.exp(-self.decay))


class InverseScaling(Scheduler):
    """`learning_rate / (t + 1) ** power`. A power of 1 is the 1/t decay."""

    def __init__(self, learning_rate: float, power: float = 0.5) -> None:
        self.learning_rate = within("the learning rate", learning_rate)
        self.power = within("power", power, high=10)
        self.schedule = Schedule(self.learning_rate, power=self.power)


def as_rate(rate: Any) -> float | Scheduler:
    """Check a setting that is a number or a scheduler."""
    return Constant(float(rate)).learning_rate if isinstance(rate, Real) else adopt(rate, Scheduler)


def schedule_of(rate: float | Scheduler) -> Schedule:
    return rate.schedule if isinstance(rate, Scheduler) else Schedule(rate)
