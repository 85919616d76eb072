"""Turns a raw batch into what the loop needs, setting bad rows aside. Nothing here changes any state."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from streamml.base.protocol import Encoded
from streamml.core.arrays import Array
from streamml.core.errors import BadRowsError
from streamml.core.state import Settings
from streamml.engine.columns import split_off, take_rows
from streamml.engine.times import NO_TIME, parse_times, read_times

T = TypeVar("T")


class Roles(Settings):
    """The columns that are not features."""

    def __init__(
        self,
        label: str | None = None,
        id: str | None = None,
        time: str | None = None,
        weight: str | None = None,
        ignore: tuple[str, ...] | None = None,
        date_format: str | None = None,
        id_is_feature: bool = False,
    ) -> None:
        self.label = label
        self.id = id
        self.time = time
        self.weight = weight
        self.ignore = ignore
        self.date_format = date_format
        self.id_is_feature = id_is_feature

    def split(self, batch: pa.RecordBatch) -> tuple[dict[str, pa.Array], pa.RecordBatch]:
        """The column of each role that has one (all null if the batch lacks it), and the features."""
        named = {role: name for role in ("label", "id", "time", "weight") if (name := getattr(self, role))}
        found, features = split_off(batch, [*named.values(), *(self.ignore or ())])
        columns = {
            role: found[name] if name in found else pa.nulls(len(batch)) for role, name in named.items()
        }
        if self.id_is_feature and self.id in found:
            features = features.append_column(self.id, found[self.id])
        if self.date_format and "time" in columns:
            columns["time"] = parse_times(columns["time"], self.date_format)
        return columns, features


class EventBatch(NamedTuple):
    """The accepted rows of a batch of events."""

    features: pa.RecordBatch
    encoded: list[Encoded]  # one for each way of encoding
    ids: pa.Array | None
    keys: Array | None
    times: Array | None
    y: Array
    w: Array
    label_note: Any


def without_bad_rows(
    batch: pa.RecordBatch, read: Callable[[pa.RecordBatch], T]
) -> tuple[T | None, dict[int, str]]:
    """Apply `read` to the rows that it accepts, if there are any, and give each other row's reason."""
    reasons: dict[int, str] = {}
    places = None
    while batch.num_rows:
        try:
            return read(batch), reasons
        except BadRowsError as error:
            places = np.arange(batch.num_rows) if places is None else places
            reasons |= {int(places[row]): reason for row, reason in error.reasons.items()}
            good = np.delete(np.arange(batch.num_rows), list(error.reasons))
            batch, places = take_rows(batch, good), places[good]
    return None, reasons


def required_times(column: pa.Array) -> Array:
    times = read_times(column)
    if len(absent := np.flatnonzero(times == NO_TIME)):
        raise BadRowsError(dict.fromkeys(absent.tolist(), "the time is missing"))
    return times
