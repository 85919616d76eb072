"""Durations, shares and names, as people write them in flags and job files."""

import datetime
import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from streamml.core.errors import InputError, require

T = TypeVar("T")
MAX_PENDING = 5_000_000
_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        1e-3: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86_400: "d day days",
        604_800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_NUMBER = r"\d+(?:\.\d+)?"
_AMOUNT = rf"({_NUMBER}) *([a-z]+) *"


def microseconds(duration: Any, flag: str) -> int:
    """Read "90s", "1h30m", a `timedelta`, or a number of seconds."""
    text = str(duration).strip().lower()
    if isinstance(duration, datetime.timedelta):
        seconds = duration.total_seconds()
    elif re.fullmatch(_NUMBER, text):
        seconds = float(text)
    else:
        amounts = re.findall(_AMOUNT, text) if re.fullmatch(f"(?:{_AMOUNT})+", text) else []
        known = amounts and all(unit in _SECONDS for _, unit in amounts)
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in amounts) if known else -1
    require(0 <= seconds < 1e11, f"{flag} takes a duration such as 90s, 30m, 6h or 2d, not {duration!r:.60}")
    return round(seconds * 1e6)


def share(value: Any, flag: str) -> float:
    """Read "5%" or 0.05."""
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        number = -1
    require(0 <= number <= 1, f"{flag} takes a share such as 5% or 0.05, not {value!r:.60}")
    return number


def names(value: Any, flag: str) -> tuple[str, ...]:
    """Read "a,b" or ["a", "b"]."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, Iterable) or not all(isinstance(item, str) for item in items):
        raise InputError(f"{flag} takes column names, not {value!r:.60}")
    return tuple(name.strip() for item in items for name in item.split(",") if name.strip())


def pairs(value: Any) -> tuple[tuple[str, ...], ...]:
    """Read "a:b,c:d", ["a:b"] or [("a", "b")]."""
    items = value if isinstance(value, list | tuple) else [value]
    found: list[tuple[str, ...]] = []
    for item in items:
        spelled = names(item, "--cross")
        found += [tuple(pair.split(":")) for pair in spelled] if isinstance(item, str) else [spelled]
    require(all(len(pair) == 2 for pair in found), "--cross takes pairs of columns, such as site:device")
    return tuple(found)


def choose(name: str, choices: Mapping[str, T], what: str) -> T:
    """Look a name up, or raise with a suggestion."""
    if name in choices:
        return choices[name]
    close = difflib.get_close_matches(name, choices, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
    raise InputError(f"there is no {what} {name!r:.60}; {hint}")
