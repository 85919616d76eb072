"""A request's body, JSON or Arrow, as rows. Only their form is checked here."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import pyarrow as pa
from pydantic_core import from_json

from streamml.core.errors import BadRowsError, require
from streamml.core.names import canonical
from streamml.engine.columns import split_off
from streamml.server.web.refusal import Refusal
from streamml.sources.arrow import ipc_batches, is_kept
from streamml.sources.limits import check_schema
from streamml.sources.protocol import ReadOptions

JSON, ARROW = "application/json", "application/vnd.apache.arrow.stream"
ACTIONS = ("predict", "label", "learn")
MAX_ROWS = 1_000_000
MAX_UNPACKED_BYTES = 1 << 30
# What each action needs, and all that it takes.
_NEEDED = {"predict": ("x",), "label": ("id", "y"), "learn": ("x", "y")}
_KNOWN = {"predict": {"x", "id", "w"}, "label": {"id", "y"}, "learn": {"x", "y", "id", "w"}}
_FLAGS = {"id": "id", "y": "label", "w": "weight"}


class Body(NamedTuple):
    """Lists from JSON, or a batch and its columns from Arrow. A part that no row has is None."""

    n_rows: int
    x: Any
    id: Any
    y: Any
    w: Any
    single: bool = False  # one JSON object, outside any list


def read_json(action: str, content: bytes) -> Body:
    try:
        value = from_json(content, cache_strings="keys")
    except ValueError as error:
        raise Refusal(400, f"the body is not valid JSON: {error}") from None
    if action == "predict" and type(value) is dict and len(value) == 1 and type(value.get("x")) is dict:
        return Body(1, [value["x"]], None, None, None, True)
    rows = value if type(value) is list else [value]
    _check_size(len(rows), 0)
    reasons = {at: reason for at, row in enumerate(rows) if (reason := _fault(action, row))}
    if reasons:
        raise BadRowsError(reasons)
    parts = [[row.get(key) for row in rows] for key in ("x", "id", "y", "w")]
    x, ids, y, w = (part if part.count(None) < len(rows) else None for part in parts)
    return Body(len(rows), x, ids, y, w, rows is not value)


def read_arrow(content: bytes) -> pa.RecordBatch:
    batches, n_rows, n_bytes = [], 0, 0
    try:
        for batch, _ in ipc_batches(pa.py_buffer(content), is_stream=True):
            check_schema(batch.schema)
            # A column of nulls takes no bytes until it is encoded.
            n_rows += batch.num_rows
            n_bytes += max(batch.get_total_buffer_size(), 8 * batch.num_rows * batch.num_columns)
            _check_size(n_rows, n_bytes)
            batches.append(batch)
        batch = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        names = batch.schema.names
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise Refusal(400, f"the body is not an Arrow IPC stream: {error!s:.200}") from None
    require(len(set(map(canonical, names))) == len(names), "two columns have one name (letter case aside)")
    return batch.select([at for at, name in enumerate(names) if is_kept(name, ReadOptions())])


def split_arrow(action: str, batch: pa.RecordBatch, flags: Mapping[str, Any], known: Collection[str]) -> Body:
    """The features are a struct `x`, as in JSON, or else all columns but the id, the label and the weight.

    Unless `flags` name those, they are `id` and `y`, where these are not among the model's `known` columns.
    """
    names = batch.schema.names
    if "x" in names and pa.types.is_struct(batch["x"].type) and set(names) <= _KNOWN["learn"]:
        parts = {key: batch[key] for key in names}
        x = pa.RecordBatch.from_arrays(batch["x"].flatten(), [field.name for field in batch["x"].type])
        require(x.num_rows == batch.num_rows, "the struct x has no fields")
    else:
        usual = {key: key for key in ("id", "y") if action == "label" or key not in known}
        roles = usual | {key: flags[flag] for key, flag in _FLAGS.items() if flags.get(flag)}
        found, x = split_off(batch, list(roles.values()))
        parts = {key: found[name] for key, name in roles.items() if name in found}
    for key in _NEEDED[action]:
        if key != "x" and key not in parts:
            flag = _FLAGS[key]
            remedy = f"call it {flags[flag]!r}" if flags.get(flag) else f"call it {key!r}, or use --{flag}"
            require(False, f"there is no column for the {flag}; {remedy}")
    parts["x"] = x
    x, ids, y, w = (parts.get(key) if key in _KNOWN[action] else None for key in ("x", "id", "y", "w"))
    return Body(batch.num_rows, x, ids, y, w)


def _fault(action: str, row: Any) -> str | None:
    needed = _NEEDED[action]
    if type(row) is not dict:
        return f"it must be an object with {' and '.join(needed)}"
    if unknown := row.keys() - _KNOWN[action]:
        takes = ", ".join(sorted(_KNOWN[action]))
        return f"/{action} takes only the keys {takes}, not {min(unknown)!r:.60}; features go inside x"
    for key in needed:
        if row.get(key) is None:
            return f"{key} is missing"
    if type(row.get("x", {})) is not dict:
        return "x must be an object of column names and values"
    if type(row.get("y")) in (dict, list):
        return "y must be a single value"
    given = row.get("id")
    if not (given is None or type(given) is int or (type(given) is str and given.strip())):
        return f"the id must be text or a whole number, not {given!r:.60}"
    return None


def _check_size(n_rows: int, n_bytes: int) -> None:
    if n_rows > MAX_ROWS or n_bytes > MAX_UNPACKED_BYTES:
        raise Refusal(413, f"a request may hold {MAX_ROWS:,} rows and 1 GB unpacked; send smaller batches")
