"""JSON records that Python has parsed, as flat columns."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.core.arrow import texts_to_arrow, to_arrow
from streamml.core.errors import InputError
from streamml.sources.kinds import LIST_TYPES
from streamml.sources.limits import MAX_DEPTH

_TOO_DEEP = f"it is nested over {MAX_DEPTH} deep"


def parse_record(line: bytes) -> dict[str, Any]:
    """Raises `InputError` with the reason why the line is no record."""
    try:
        record = json.loads(line.decode())
    except json.JSONDecodeError as error:
        raise InputError(
            f"it is not valid JSON ({error.msg.removesuffix(' at')} at character {error.colno})"
        ) from None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except ValueError:
        raise InputError("it is not UTF-8 text, or holds a number of thousands of digits") from None
    if not isinstance(record, dict):
        raise InputError('it is not a JSON object, such as {"name": 1}')
    return record


def leaves(record: dict[str, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Dotted names with single values or flat lists. A list of objects gives a list for each key."""
    if depth > MAX_DEPTH:
        raise InputError(_TOO_DEEP)
    for key, value in record.items():
        if type(value) is list:
            items = list(_items(value, depth))
            if dict in map(type, items):
                value = by_key(item if type(item) is dict else {"value": item} for item in items)
            else:
                value = items or None
        if type(value) is dict:
            yield from leaves(value, f"{prefix}{key.strip()}.", depth + 1)
        else:
            yield prefix + key.strip(), value


def by_key(objects: Iterable[dict[str, Any]]) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = {}
    for key, value in chain.from_iterable(map(dict.items, objects)):
        values.setdefault(key, []).append(value)
    return values


def _items(values: list[Any], depth: int) -> Iterator[Any]:
    if depth > MAX_DEPTH:
        raise InputError(_TOO_DEEP)
    for value in values:
        if type(value) is list:
            yield from _items(value, depth + 1)
        elif value is not None:
            yield value


def spelled(values: Sequence[Any]) -> pa.Array:
    """Single values as text. Arrow spells the floats, as it does when it has parsed them itself."""
    floats = np.array([value for value in values if type(value) is float])
    spellings = iter(to_arrow(floats).cast(pa.string()).to_pylist() if len(floats) else ())
    return texts_to_arrow([next(spellings) if type(value) is float else _spell(value) for value in values])


def _spell(value: str | int | None) -> str | None:
    if value is None or isinstance(value, str):
        return value or None
    return str(value).lower()


def list_kind(values: Sequence[list[Any] | None]) -> str:
    items = list(chain.from_iterable(filter(None, values)))
    for kind in ("list of integers", "list of numbers"):
        if sum(_fits(item, kind) for item in items) >= 0.9 * len(items) and not (
            kind == "list of integers" and float in map(type, items)
        ):
            return kind
    return "list of text"


def to_lists(values: Sequence[list[Any] | None], kind: str) -> tuple[pa.Array, dict[int, Any]]:
    """The lists, and for each row that does not fit the kind, an item that does not."""
    bad = {row: item for row, items in enumerate(values) for item in items or () if not _fits(item, kind)}
    lists = [[] if row in bad else items or [] for row, items in enumerate(values)]
    items, item_type = list(chain.from_iterable(lists)), LIST_TYPES[kind]
    dtype = np.int64 if item_type == pa.int64() else np.float64
    flat = spelled(items) if item_type == pa.string() else to_arrow(np.array(items, dtype))
    ends = np.cumsum([0, *map(len, lists)]).astype(np.int32)
    return pa.ListArray.from_arrays(to_arrow(ends), flat, mask=to_arrow(np.diff(ends) == 0)), bad


def _fits(item: Any, kind: str) -> bool:
    if kind == "list of text" or (type(item) is int and abs(item) < 2**63):
        return True
    return kind == "list of numbers" and type(item) is float
