"""One flat Arrow column as a row of float64 cells, read from its buffers in place."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array, read_only
from streamml.core.errors import InputError
from streamml.core.jit import lean_kernel
from streamml.features import values as scalars
from streamml.features.strings import Strings, hash_strings

_NUMPY_NAMES = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
NUMERIC = {pa.from_numpy_dtype(np.dtype(name)).id: np.dtype(name) for name in _NUMPY_NAMES.split()}
_TEXT_TYPES = (
    pa.string(),
    pa.large_string(),
    pa.string_view(),
    pa.binary(),
    pa.large_binary(),
    pa.binary_view(),
)
TEXTUAL = {text_type.id for text_type in (*_TEXT_TYPES, pa.binary(1))}
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def natural_kind(arrow_type: pa.DataType) -> str:
    """`values.kind_of` for a whole column."""
    if pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type):
        return "time"
    numeric = (pa.types.is_boolean, pa.types.is_decimal, pa.types.is_duration, pa.types.is_time)
    return "number" if arrow_type.id in NUMERIC or any(test(arrow_type) for test in numeric) else "category"


def raw_values(array: pa.Array, dtype: Any) -> Array:
    """The values buffer of a fixed-width array. Those of nulls are arbitrary."""
    buffer = array.buffers()[1]
    return np.frombuffer(
        buffer or b"", dtype, len(array), array.offset * np.dtype(dtype).itemsize if buffer else 0
    )


def blank_nulls(array: pa.Array, cells: Array) -> None:
    if array.null_count == len(array):
        cells[:] = np.nan
    elif array.null_count:
        _blank(read_only(np.frombuffer(array.buffers()[0], np.uint8)), array.offset, cells)


def read_numbers(array: pa.Array, name: str, cells: Array, reasons: dict[int, str]) -> None:
    arrow_type = array.type
    if arrow_type.id in NUMERIC:
        cells[:] = raw_values(array, NUMERIC[arrow_type.id])
    elif pa.types.is_boolean(arrow_type):
        cells[:] = _bits(array)
    elif pa.types.is_decimal(arrow_type):
        # By way of text, which rounds as Python does.
        cells[:] = raw_values(array.cast(pa.string()).cast(pa.float64()), np.float64)
    elif pa.types.is_duration(arrow_type) or pa.types.is_time(arrow_type):
        cells[:] = _microseconds(array) / scalars.MICROSECONDS
    else:
        _each_distinct(array, lambda value: scalars.to_number(value, name), cells, reasons)
    blank_nulls(array, cells)


def read_times(array: pa.Array, name: str, cells: Array, reasons: dict[int, str]) -> None:
    """In microseconds."""
    if natural_kind(array.type) == "time":
        cells[:] = _microseconds(
            array if pa.types.is_timestamp(array.type) else array.cast(pa.timestamp("ms"))
        )
    else:
        _each_distinct(array, lambda value: scalars.to_microseconds(value, name), cells, reasons)
    blank_nulls(array, cells)


def read_keys(array: pa.Array, seed: int, cells: Array) -> None:
    strings = as_strings(array)
    hash_strings(strings.data, strings.offsets, seed, cells)
    blank_nulls(array, cells)


def as_strings(array: pa.Array) -> Strings:
    """`values.spell` for a whole column."""
    if array.type.id in TEXTUAL:
        return Strings.from_arrow(array)
    if pa.types.is_integer(array.type) or pa.types.is_boolean(array.type):
        return Strings.from_arrow(array.cast(pa.large_string()))
    distinct, indices = _distinct(array)
    spellings = Strings.from_texts([scalars.spell(value) for value in distinct])
    buffers = [None, pa.py_buffer(spellings.offsets), pa.py_buffer(spellings.data)]
    return Strings.from_arrow(pa.Array.from_buffers(pa.large_binary(), len(distinct), buffers).take(indices))


def look_up(table: Array, indices: pa.Array, cells: Array) -> None:
    """`cells = table[indices]`, and NaN for a null index."""
    if len(table):
        narrow = indices if indices.type == pa.int32() else indices.cast(pa.int32())
        _gather(table, read_only(raw_values(narrow, np.uint32)), cells)
    blank_nulls(indices, cells)


def _distinct(array: pa.Array) -> tuple[list[Any], pa.Array]:
    if getattr(array.type, "unit", None) == "ns" and pa.types.is_timestamp(array.type):
        array = array.cast(pa.timestamp("us", array.type.tz), safe=False)
    if pa.types.is_float16(array.type):  # which Arrow's kernels may not take
        array = array.cast(pa.float32())
    coded = array.dictionary_encode()
    return [scalars.plain_value(value) for value in coded.dictionary.to_pylist()], coded.indices


def _each_distinct(
    array: pa.Array, convert: Callable[[Any], float], cells: Array, reasons: dict[int, str]
) -> None:
    distinct, indices = _distinct(array)
    table, errors = np.full(len(distinct), np.nan), {}
    for index, value in enumerate(distinct):
        try:
            table[index] = convert(value)
        except InputError as error:
            errors[index] = str(error)
    look_up(table, indices, cells)
    if errors:
        reasons |= {row: errors[index] for row, index in enumerate(indices.to_pylist()) if index in errors}


def _microseconds(array: pa.Array) -> Array:
    ticks = raw_values(array, f"i{array.type.bit_width // 8}")
    per_second = _PER_SECOND[array.type.unit]
    if per_second > scalars.MICROSECONDS:
        return (ticks // (per_second // scalars.MICROSECONDS)).astype(np.float64)
    return ticks * float(scalars.MICROSECONDS // per_second)


def _bits(array: pa.Array) -> Array:
    bits = np.frombuffer(array.buffers()[1] or b"", np.uint8)[array.offset // 8 :]
    return np.unpackbits(bits, count=array.offset % 8 + len(array), bitorder="little")[array.offset % 8 :]


@lean_kernel
def _blank(validity: Array, offset: int, cells: Array) -> None:
    for row in range(len(cells)):
        valid = validity[np.uint64((offset + row) >> 3)] >> ((offset + row) & 7) & 1
        cells[row] += _BLANKS[np.uint64(valid)]  # no branch, as nulls fall at random


_BLANKS = np.array([np.nan, -0.0])


@lean_kernel
def _gather(table: Array, indices: Array, cells: Array) -> None:
    last = np.uint64(len(table) - 1)
    for row in range(len(cells)):
        cells[row] = table[min(np.uint64(indices[row]), last)]  # a null's index is arbitrary
