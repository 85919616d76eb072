"""Event times as microseconds since 1970, and how well they are in order."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamml.core.arrays import Array
from streamml.core.arrow import has_value, to_numpy
from streamml.core.errors import BadRowsError, InputError
from streamml.core.state import Part, Stateful
from streamml.engine.columns import as_strings, decoded
from streamml.sources import casting
from streamml.sources.spellings import PLAIN_NUMBER

NO_TIME = np.iinfo(np.int64).min
END_OF_TIME = 1 << 62
_LARGEST = 1 << 61
_MICROSECONDS = {"s": 1_000_000, "ms": 1_000, "us": 1}


def read_times(column: pa.Array) -> Array:
    """Timestamps, dates, ISO 8601 text or numbers as microseconds; NO_TIME where there is none.

    A number is in seconds, unless it is large enough to be a date after 1973 in ms, µs or ns.
    """
    column = decoded(column)
    kind = column.type
    if pa.types.is_date(kind):
        column = column.cast(pa.timestamp("ms"))
    elif pa.types.is_time(kind):
        column = column.cast(pa.time64("ns"))
    elif pa.types.is_null(kind):
        return np.full(len(column), NO_TIME)
    elif (texts := as_strings(column)) is not None:
        return _from_text(texts)
    elif not pa.types.is_temporal(kind):
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
            raise InputError(f"--time must name a column of timestamps, dates or numbers, not of {kind}")
        numbers = to_numpy(column.cast(pa.float64(), safe=False), np.float64)
        return _from_numbers(np.where(has_value(column), numbers, np.nan))
    ticks, unit = to_numpy(column, np.int64), column.type.unit
    times = ticks // 1000 if unit == "ns" else ticks * _MICROSECONDS[unit]
    return np.where(has_value(column), times, NO_TIME) if column.null_count else times


def parse_times(column: pa.Array, date_format: str) -> pa.Array:
    """Text, or numbers such as 20240131, as timestamps. Any other column stays as it is."""
    column = decoded(column)
    texts = as_strings(column.cast(pa.string()) if pa.types.is_integer(column.type) else column)
    if texts is None:
        return column
    times, bad = casting.to_times(texts, date_format)
    _refuse(bad, "does not match --date-format")
    return times


def _refuse(bad: dict[int, str], fault: str) -> None:
    if bad:
        raise BadRowsError({row: f"the time {text!r:.60} {fault}" for row, text in bad.items()})


def _from_numbers(numbers: Array) -> Array:
    size = np.abs(numbers)
    scaled = numbers * np.select([size < 1e11, size < 1e14, size < 1e17], [1e6, 1e3, 1.0], 1e-3)
    if len(bad := np.flatnonzero(np.abs(scaled) > _LARGEST)):
        raise BadRowsError({row: f"the time {numbers[row]:g} is out of range" for row in bad.tolist()})
    return np.where(np.isnan(scaled), NO_TIME, np.rint(scaled)).astype(np.int64)


def _from_text(texts: pa.Array) -> Array:
    numeric = pc.match_substring_regex(texts, f"^{PLAIN_NUMBER}$")
    nothing = pa.nulls(len(texts), pa.string())
    dates, bad = casting.to_times(pc.if_else(numeric, nothing, texts), "")
    _refuse(bad, "is neither ISO 8601 (2024-05-31 14:30:00) nor a number; see --date-format")
    # NO_TIME is the least value, and each row has it in at least one of the two.
    return np.maximum(read_times(dates), read_times(pc.if_else(numeric, texts, nothing).cast(pa.float64())))


class TimeOrder(Stateful):
    """Counts the rows whose time is before an earlier row's, and those that are far before it.

    Far is more than `tolerance` microseconds; by default, a twentieth of the span of times so far.
    """

    _parts = {name: Part() for name in ("rows", "behind", "far_behind", "earliest", "latest")}

    def __init__(self, tolerance: int | None = None) -> None:
        self.tolerance = tolerance
        self.rows = self.behind = self.far_behind = 0
        self.earliest, self.latest = END_OF_TIME, -END_OF_TIME

    def update(self, times: Array) -> None:
        if len(times) and times.min() == NO_TIME:
            times = times[times != NO_TIME]
        if not len(times):
            return
        if times[0] < self.latest or (times[1:] < times[:-1]).any():
            latest = np.maximum(np.maximum.accumulate(times), self.latest)
            tolerance: Any = self.tolerance
            if tolerance is None:
                tolerance = (latest - np.minimum(np.minimum.accumulate(times), self.earliest)) // 20
            self.behind += int(np.count_nonzero(times < latest))
            self.far_behind += int(np.count_nonzero(latest - times > tolerance))
        self.rows += len(times)
        self.earliest, self.latest = min(self.earliest, int(times.min())), max(self.latest, int(times.max()))

    @property
    def far_from_sorted(self) -> bool:
        return self.far_behind > max(self.rows / 10, 1)
