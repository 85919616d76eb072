"""Update rules: a few lines each, acting on one weight.

A weight is `table[slot, 0]`, and its rule's state follows in the same row. A rule is a NamedTuple of
settings. Kernels call `pace`, `peek` and `step`, which numba resolves by the rule's class.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from streamml.core.arrays import Array
from streamml.core.jit import OPTIONS, helper


class SGDRule(NamedTuple):
    unused: float = 0.0  # numba cannot type an empty NamedTuple

    def step(self, table: Array, slot: Any, gradient: float, rate: float) -> None:
        table[slot, 0] -= rate * gradient


class AdaGradRule(NamedTuple):
    eps: float
    kept: float

    def step(self, table: Array, slot: Any, gradient: float, rate: float) -> None:
        table[slot, 0] -= adagrad_change(self, adagrad_squares(self, table, slot, gradient), gradient, rate)


@helper
def adagrad_squares(rule: AdaGradRule, table: Array, slot: Any, gradient: float) -> Any:
    squares = table[slot, 1] = rule.kept * table[slot, 1] + gradient * gradient
    return squares


@helper
def adagrad_change(rule: AdaGradRule, squares: float, gradient: float, rate: float) -> Any:
    return rate * gradient / np.sqrt(squares + rule.eps)


class MomentumRule(NamedTuple):
    rho: float

    def step(self, table: Array, slot: Any, gradient: float, rate: float) -> None:
        _coast(table, slot, self.rho, rate * gradient)


class NesterovRule(NamedTuple):
    rho: float

    def step(self, table: Array, slot: Any, gradient: float, rate: float) -> None:
        _coast(table, slot, self.rho, rate * gradient)

    def peek(self, table: Array, slot: Any) -> Any:
        return table[slot, 0] - self.rho * table[slot, 1]


class AdamRule(NamedTuple):
    beta_1: float
    beta_2: float
    eps: float

    def pace(self, rate: float, t: float) -> Any:
        return rate * math.sqrt(1.0 - self.beta_2 ** (t + 1.0)) / (1.0 - self.beta_1 ** (t + 1.0))

    def step(self, table: Array, slot: Any, gradient: float, rate: float) -> None:
        table[slot, 1] = self.beta_2 * table[slot, 1] + (1.0 - self.beta_2) * gradient * gradient
        table[slot, 2] = self.beta_1 * table[slot, 2] + (1.0 - self.beta_1) * gradient
        table[slot, 0] -= rate * table[slot, 2] / (math.sqrt(table[slot, 1]) + self.eps)


class FTRLRule(NamedTuple):
    beta: float
    l1: float
    l2: float

    def step(self, table: Array, slot: Any, gradient: float, rate: float) -> None:
        root_before = math.sqrt(table[slot, 1])
        table[slot, 1] += gradient * gradient
        root = math.sqrt(table[slot, 1])
        table[slot, 2] += gradient - (root - root_before) / rate * table[slot, 0]
        excess = max(abs(table[slot, 2]) - self.l1, 0.0)
        table[slot, 0] = -math.copysign(excess, table[slot, 2]) / ((self.beta + root) / rate + self.l2)


@helper
def _coast(table: Array, slot: Any, rho: float, push: float) -> None:
    table[slot, 1] = rho * table[slot, 1] + push
    table[slot, 0] -= table[slot, 1]


def step(self: Any, table: Array, slot: Any, gradient: float, rate: float) -> None:
    """Move one weight."""
    self.step(table, slot, gradient, rate)


def peek(self: Any, table: Array, slot: Any) -> Any:
    """The weight at which to take the gradient."""
    return self.peek(table, slot) if hasattr(self, "peek") else table[slot, 0]


def pace(self: Any, rate: float, t: float) -> Any:
    """The rate for all the steps of the row after `t` others."""
    return self.pace(rate, t) if hasattr(self, "pace") else rate


def looks_ahead(self: Any) -> bool:
    """Whether `peek` differs from the weight itself."""
    return hasattr(self, "peek")


def _resolve_by_class(function: Callable[..., Any], default: Callable[..., Any] | None = None) -> None:
    def choose(self, *_arguments):  # type: ignore[no-untyped-def]
        return getattr(self.instance_class, function.__name__, default)

    overload(function, strict=False, jit_options={"forceinline": True, **OPTIONS})(choose)


_resolve_by_class(step)
_resolve_by_class(peek, lambda self, table, slot: table[slot, 0])
_resolve_by_class(pace, lambda self, rate, t: rate)


@overload(looks_ahead)
def _looks_ahead(self):  # type: ignore[no-untyped-def]
    answer = looks_ahead(self.instance_class)
    return lambda self: answer
