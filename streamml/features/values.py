"""What one Python value means in a column of each kind. The Arrow front end must agree with this file."""

import datetime as dt
import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from streamml.core.errors import InputError
from streamml.features.hashing import text_key

MICROSECONDS = 1_000_000
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_ABSENT_WORDS = {"", "na", "n/a", "null", "nan", "none"}
_NUMBER_TYPES = (float, int, Decimal, Fraction, dt.timedelta, dt.time)


def plain_value(value: Any) -> Any:
    """The value as a built-in type, or None if it is absent."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.char}8[us]")
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or type(value).__name__ in ("NAType", "NaTType"):  # pandas' own nulls
        return None
    if isinstance(value, str | bytes | bytearray):
        return (bytes(value) if isinstance(value, bytearray) else value) or None
    return None if isinstance(value, float | Decimal) and value != value else value


def kind_of(value: Any) -> str:
    """The kind that a column takes from its first value."""
    return (
        "number" if isinstance(value, _NUMBER_TYPES) else "time" if isinstance(value, dt.date) else "category"
    )


def to_number(value: Any, column: str) -> float:
    """A plain value of a numeric column. Durations and times of day count seconds."""
    if isinstance(value, dt.time):
        value = dt.datetime.combine(_EPOCH, value, dt.UTC) - _EPOCH
    if isinstance(value, dt.timedelta):
        return float(value // dt.timedelta.resolution) / MICROSECONDS
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        word = value.strip().lower() if isinstance(value, str) else value
        if word is None or word in _ABSENT_WORDS:
            return math.nan
        if word in ("true", "false"):
            return float(word == "true")
    raise InputError(
        f"column {column!r} holds numbers, but this is {value!r:.60}; correct it or leave it empty"
    )


def to_microseconds(value: Any, column: str) -> float:
    """A plain value of a time column, counted from 1970. A time without a zone is in UTC."""
    if value is None:
        return math.nan
    try:
        moment = dt.datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
        if not isinstance(moment, dt.datetime):
            moment = dt.datetime.combine(moment, dt.time())
    except (TypeError, ValueError):
        raise InputError(
            f"column {column!r} holds times, but this is {value!r:.60}; write it as 2024-01-31T09:30"
        ) from None
    return float(
        ((moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)) - _EPOCH) // dt.timedelta.resolution
    )


def time_parts(microseconds: Any) -> tuple[Any, Any, Any]:
    """Seconds since 1970, the hour and the weekday (Monday is 0), of one time or an array of them."""
    hours = microseconds // (3600 * MICROSECONDS)
    return microseconds / MICROSECONDS, hours % 24, (hours // 24 + 3) % 7


def spell(value: Any) -> str | bytes:
    """A plain value as a category's text, so that 12, 12.0 and "12" are one category."""
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float | Decimal) and math.isfinite(value):
        return str(int(value)) if value == int(value) else repr(float(value))
    if isinstance(value, dt.datetime) and value.tzinfo:
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    return "" if value is None else str(value)


def category_key(value: Any, seed: int) -> float:
    """The key of a plain value, or NaN if it is absent."""
    return math.nan if value is None else text_key(spell(value), seed)
