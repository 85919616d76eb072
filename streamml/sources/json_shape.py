"""The shape of the JSON records met so far, with which Arrow parses more of the same at its full speed."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streamml.sources.json_values import by_key
from streamml.sources.limits import MAX_COLUMNS

_RANKS = (type(None), bool, str, int, float)
_TYPES = dict(zip(_RANKS, (pa.null(), pa.bool_(), pa.string(), pa.int64(), pa.float64()), strict=True))
_BYTES_A_THREAD = 1 << 20

Form = Any  # a type of _RANKS, [the form of a list's items] or {key: form}


class Shape:
    """Only a shortcut: text that does not fit is refused whole, and is then read record by record."""

    def __init__(self) -> None:
        self._form: dict[str, Form] = {}
        self._parsing: pyarrow.json.ParseOptions | None = None
        self.n_keys = 0

    def learn(self, records: list[dict[str, Any]]) -> None:
        if records and self.n_keys <= MAX_COLUMNS:
            self._form = self._merged(self._form, records)
            schema = pa.schema(_arrow_type(self._form))
            self._parsing = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")

    def parse(self, text: bytes, n_lines: int) -> list[tuple[str, pa.Array]] | None:
        """Dotted names and their columns, or None unless each line is one record of this shape."""
        if not self._form or self.n_keys > MAX_COLUMNS or not text.lstrip().startswith(b"{"):
            return None
        # Parsing JSON costs several times more than learning from it, so it gets every core.
        threads = len(text) > _BYTES_A_THREAD and len(text) < n_lines * (_BYTES_A_THREAD >> 6)
        reading = pyarrow.json.ReadOptions(threads, _BYTES_A_THREAD if threads else len(text) + 1)
        try:
            table = pyarrow.json.read_json(pa.BufferReader(text), reading, self._parsing)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None
        if table.num_rows != n_lines:
            return None
        columns = zip(table.column_names, table.columns, strict=True)
        return [leaf for name, column in columns for leaf in _leaves(name.strip(), column.combine_chunks())]

    def _merged(self, form: Form, values: list[Any]) -> Form:
        """The form of most of the values, keeping what `form` knows besides."""
        types = list(map(type, values))
        counts = {kind: types.count(kind) for kind in (*_RANKS[1:], list, dict)}
        if counts[float] or form is float:
            counts[float] += counts.pop(int)
        usual = max(counts, key=counts.__getitem__)
        if not counts[usual]:
            return form
        values = [value for value in values if type(value) is usual]
        if usual is list:
            items = [item for value in values for item in value]
            return [self._merged(form[0] if type(form) is list else _RANKS[0], items)]
        if usual is not dict:
            return usual
        form = form if type(form) is dict else {}
        known = {key: items for key, items in by_key(values).items() if key.isprintable()}
        self.n_keys += len(known.keys() - form.keys())
        return form | {key: self._merged(form.get(key, _RANKS[0]), items) for key, items in known.items()}


def _arrow_type(form: Form) -> pa.DataType:
    if type(form) is dict:
        return pa.struct({key: _arrow_type(inner) for key, inner in form.items()})
    return pa.list_(_arrow_type(form[0])) if type(form) is list else _TYPES[form]


def _leaves(name: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """As `json_values.leaves` does."""
    if isinstance(column, pa.StructArray):
        for field, child in zip(column.type, column.flatten(), strict=True):
            yield from _leaves(f"{name}.{field.name.strip()}", child)
    elif isinstance(column, pa.ListArray):
        for inner, items in _leaves(name, column.values):
            yield inner, _flat_lists(column.offsets, items)
    else:
        yield name, column


def _flat_lists(ends: pa.Array, items: pa.Array) -> pa.Array:
    """Without inner lists or null items, and null where empty."""
    if isinstance(items, pa.ListArray):
        ends, items = items.offsets.take(ends), items.values
    if items.null_count:
        before = pa.concat_arrays([ends.slice(0, 1), pc.cumulative_sum(items.is_valid().cast(pa.int32()))])
        ends, items = before.take(ends), items.drop_null()
    return pa.ListArray.from_arrays(ends, items, mask=pc.equal(ends[1:], ends[:-1]))
