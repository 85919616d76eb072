"""Rules by which a piece of state combines across workers.

A rule takes each worker's value and the value that they all started from, and returns a new value.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from streamml.core.errors import InputError

MergeRule: TypeAlias = Callable[[Sequence[Any], Any], Any]


def add(values: Sequence[Any], base: Any) -> Any:
    """Counts and sums: everything that each worker added."""
    return sum((value - base for value in values), start=base)


def mean(values: Sequence[Any], base: Any) -> Any:
    """Estimates of one and the same quantity."""
    return base + sum(value - base for value in values) / len(values)


def largest(values: Sequence[Any], base: Any) -> Any:
    return np.maximum.reduce([base, *values])


def smallest(values: Sequence[Any], base: Any) -> Any:
    return np.minimum.reduce([base, *values])


def union(values: Sequence[dict[str, Any]], base: dict[str, Any]) -> dict[str, Any]:
    """Facts by name, on which the workers must agree."""
    merged = dict(base)
    for facts in values:
        for name, fact in facts.items():
            if merged.setdefault(name, fact) != fact:
                raise InputError(f"cannot merge: {name!r} is {merged[name]!r} in one and {fact!r} in another")
    return merged
