"""Checks on the settings of optimisers, schedules and losses."""

import math
from numbers import Real
from typing import Any, TypeVar

from streamml.core.errors import InputError, require
from streamml.core.state import Settings

S = TypeVar("S", bound=Settings)


def within(name: str, value: Any, low: float = 0.0, high: float = 1e12, open_ends: str = "") -> float:
    """The setting as a float. `open_ends` may hold "low" and "high", which are then not allowed."""
    number = float(value) if isinstance(value, Real) else math.nan
    above = number > low if "low" in open_ends else number >= low
    below = number < high if "high" in open_ends else number <= high
    interval = f"{'(' if 'low' in open_ends else '['}{low:g}, {high:g}{')' if 'high' in open_ends else ']'}"
    require(above and below, f"{name} must be a number in {interval}, not {value!r}")
    return number


def adopt(given: Any, family: type[S]) -> S:
    """Return `given` if it is of this family, or our equal of River's object of the same name."""
    if isinstance(given, family):
        return given
    ours = {cls.__name__: cls for cls in _descendants(family)}
    if type(given).__module__.startswith("river.") and type(given).__name__ in ours:
        twin = ours[type(given).__name__]
        shared = twin.__init__.__code__.co_varnames if hasattr(twin.__init__, "__code__") else ()
        settings = given._get_params()
        extra = [name for name, value in settings.items() if name not in shared and value != 1]
        require(not extra, f"River's {twin.__name__} has settings that streamml's lacks: {', '.join(extra)}")
        return twin(**{name: getattr(given, name) for name in settings if name in shared})
    raise InputError(f"{given!r:.60} is not a known {family.__name__.lower()}; use one of {', '.join(ours)}")


def _descendants(cls: type[S]) -> list[type[S]]:
    return [found for child in cls.__subclasses__() for found in (child, *_descendants(child))]
