"""Whether plain data from a file has the form that its reader relies on."""

import types
import typing
from typing import Any

import numpy as np

# Ranges for `Part.within`.
COUNT = (0, 1 << 62)
FINITE = (-np.finfo(np.float64).max, np.finfo(np.float64).max)


def conforms(value: Any, form: Any) -> bool:
    """A form is a class, `Any`, a union, a `list`, `tuple` or `dict` of forms, or a dict of forms by key.

    >>> conforms({"rows": 3, "names": ["a", None]}, {"rows": int, "names": list[str | None]})
    True
    >>> conforms([(1, "a"), (2, 3)], list[tuple[int, str]])
    False
    """
    if isinstance(form, dict):
        same_keys = isinstance(value, dict) and value.keys() == form.keys()
        return same_keys and all(conforms(value[key], inner) for key, inner in form.items())
    origin, inner = typing.get_origin(form), typing.get_args(form)
    if origin is None:
        return form is Any or isinstance(value, form)
    if origin in (types.UnionType, typing.Union):
        return any(conforms(value, choice) for choice in inner)
    if not isinstance(value, origin):
        return False
    if origin is tuple:
        return len(value) == len(inner) and all(map(conforms, value, inner))
    if origin is dict:
        return all(conforms(key, inner[0]) and conforms(item, inner[1]) for key, item in value.items())
    return all(conforms(item, inner[0]) for item in value)


def lies_within(value: Any, bounds: tuple[Any, Any]) -> bool:
    """Whether a number, or every number of an array, is in the closed range. NaN never is."""
    return bool(np.all(value >= bounds[0]) and np.all(value <= bounds[1]))
