"""Losses of a raw score `z`. Kernels need only their slope, `d loss / d z`."""

import math
from typing import NamedTuple

from streamml.core.jit import helper
from streamml.core.state import Settings
from streamml.optim.settings import within

LOG, HINGE, SQUARED, ABSOLUTE, HUBER, QUANTILE = range(6)


class LossRule(NamedTuple):
    code: int
    setting: float = 0.0


@helper
def sigmoid(z: float) -> float:
    return 1.0 / (1.0 + math.exp(-max(z, -700.0)))


@helper
def slope(loss: LossRule, y: float, z: float) -> float:
    """For a classifier `y` is 0 or 1."""
    if loss.code == LOG:
        return sigmoid(z) - y
    if loss.code == HINGE:
        side = 2.0 * y - 1.0
        return -side if side * z <= loss.setting else 0.0
    if loss.code == SQUARED:
        return 2.0 * (z - y)
    if loss.code == ABSOLUTE:
        return 1.0 if z > y else -1.0
    if loss.code == HUBER:
        return min(max(z - y, -loss.setting), loss.setting)
    return (1.0 if z > y else 0.0) - loss.setting


class Loss(Settings):
    rule: LossRule


class BinaryLoss(Loss):
    """For labels that are positive or negative; `s` is +1 or -1."""


class RegressionLoss(Loss):
    """For numeric labels."""


class Log(BinaryLoss):
    """`log(1 + exp(-s z))`."""

    rule = LossRule(LOG)


class Hinge(BinaryLoss):
    """`max(0, threshold - s z)`."""

    def __init__(self, threshold: float = 1.0) -> None:
        self.threshold = within("threshold", threshold)
        self.rule = LossRule(HINGE, self.threshold)


class Squared(RegressionLoss):
    """`(z - y) ** 2`."""

    rule = LossRule(SQUARED)


class Absolute(RegressionLoss):
    """`abs(z - y)`."""

    rule = LossRule(ABSOLUTE)


class Huber(RegressionLoss):
    """Half the squared error up to `epsilon`, and linear beyond."""

    def __init__(self, epsilon: float = 0.1) -> None:
        self.epsilon = within("epsilon", epsilon, open_ends="low")
        self.rule = LossRule(HUBER, self.epsilon)


class Quantile(RegressionLoss):
    """The pinball loss, whose minimum is the `alpha` quantile of `y`."""

    def __init__(self, alpha: float = 0.5) -> None:
        self.alpha = within("alpha", alpha, high=1, open_ends="low high")
        self.rule = LossRule(QUANTILE, self.alpha)
