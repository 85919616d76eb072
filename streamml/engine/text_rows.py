"""Batches as lines of CSV or JSON."""

import io
import json
import math
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamml.core.arrow import texts_to_arrow
from streamml.engine.columns import decoded

# What a spreadsheet would run. An id such as "-x7" or "@ann" calls nothing, and stays as it is.
_FORMULA = r"(?s)^(\s*(?:=|[-+@].*[(|!]))"


def as_text(column: pa.Array) -> pa.Array:
    """Any column as strings, with nulls kept."""
    column = decoded(column)
    if not isinstance(column, pa.ExtensionArray):
        try:
            return column.cast(pa.large_string())
        except pa.ArrowException:  # nested values, or bytes that are not text
            pass
    return pa.array(
        [None if value is None else str(value) for value in column.to_pylist()], pa.large_string()
    )


def csv_lines(batch: pa.RecordBatch, delimiter: str, header: bool) -> bytes:
    columns = [column if _is_number(column) else _inert(as_text(column)) for column in batch.columns]
    names = _inert(texts_to_arrow(batch.schema.names)).to_pylist() if header else batch.schema.names
    lines = io.BytesIO()
    options = pyarrow.csv.WriteOptions(include_header=header, delimiter=delimiter, batch_size=8192)
    pyarrow.csv.write_csv(pa.RecordBatch.from_arrays(columns, names), lines, options)
    return lines.getvalue()


def json_lines(batch: pa.RecordBatch) -> list[str]:
    keys = [json.dumps(name).replace("%", "%%") for name in batch.schema.names]
    template = "{" + ", ".join(f"{key}: %s" for key in keys) + "}"
    return [template % row for row in zip(*map(_json_values, batch.columns), strict=True)]


def _json_values(column: pa.Array) -> list[Any]:
    if _is_number(column):
        return [
            "null" if value is None or not math.isfinite(value) else value for value in column.to_pylist()
        ]
    return list(map(json.JSONEncoder(ensure_ascii=False).encode, as_text(column).to_pylist()))


def _is_number(column: pa.Array) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def _inert(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, _FORMULA, r"'\1")
