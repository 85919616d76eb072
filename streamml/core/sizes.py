"""The check on settings that count things."""

from numbers import Integral
from typing import Any

from streamml.core.errors import require


def whole(name: str, value: Any, low: int, high: int) -> int:
    """The setting as an int from `low` to `high`."""
    fits = isinstance(value, Integral) and low <= int(value) <= high
    require(fits, f"{name} must be a whole number from {low:,} to {high:,}, not {value!r:.40}")
    return int(value)
