"""The kept requests of a state folder, as files and a job for `streamml replay`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.core import journal, model_file
from streamml.core.arrays import Array
from streamml.core.arrow import to_arrow
from streamml.core.errors import InputError, require
from streamml.engine.lineup import save_models
from streamml.server.web.columnar import as_columns
from streamml.server.web.gate import Gate
from streamml.server.web.live_loop import as_streams, runs
from streamml.server.web.store import ARCHIVE, JOURNAL, START, from_records

ID, TIME, WEIGHT, LABEL = "(id)", "(time)", "(weight)", "(label)"  # names that no feature is likely to have


def export(state: Path, folder: Path) -> Path:
    """Write the job file, and return its path. The server may be running."""
    start = state / ARCHIVE / START
    require(start.is_file(), f"{state} keeps no events; that needs --keep-events from its first start on")
    require(not (folder.exists() and any(folder.iterdir())), f"{folder} is not empty; use a new folder")
    saved = model_file.load(start)
    loop, settings = saved["loop"], saved["settings"]
    folder.mkdir(0o700, parents=True, exist_ok=True)
    gate, events, labels = Gate(loop, settings), _Files(folder / "events"), _Files(folder / "labels")
    for records in _kept_records(state):
        for run in runs(from_records(records, gate)):
            for entry in run:
                loop.reader.remember(entry.label_note)
            x, keys, times, w, (label_keys, label_times, y) = as_streams(run)
            at = 0
            for batch in [] if x is None else _batches(x):
                rows, at = slice(at, at + len(batch)), at + len(batch)
                batch = batch.append_column(WEIGHT, to_arrow(w[rows]))
                events.write(batch, keys[rows], times[rows])
            if len(y):
                labels.write(pa.record_batch({LABEL: _spelled(y, loop.reader)}), label_keys, label_times)
    require(events.close() and labels.close(), f"{state} has not yet had both an event and a label")
    (folder / "start").mkdir()
    for name, model in loop.models.items():
        save_models({name: model}, str(folder / "start" / f"{name.replace('/', '_')}.sml"))
    job = {
        "source": "events",
        "labels": "labels",
        "id": ID,
        "time": TIME,
        "weight": WEIGHT,
        "label": LABEL,
        **{name.replace("_", "-"): settings[name] for name in ("wait", "unlabelled", "max_pending")},
        "from": [f"start/{name.replace('/', '_')}.sml" for name in loop.models],
    }
    path = folder / "job.toml"
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in job.items()))
    return path


def _kept_records(state: Path) -> Iterator[list[bytes]]:
    """Each record once, in order. The journal is read first, so that it can only be older than the copies."""
    latest, number = journal.read(state / JOURNAL), 0
    for path in [*sorted((state / ARCHIVE).glob(f"*.{JOURNAL}")), None]:
        contents = latest if path is None else journal.read(path)
        require(contents.dropped <= number, f"the events after request {number:,} are missing from {state}")
        records = contents.after(number)
        number += len(records)
        yield records


def _batches(x: Any) -> Iterator[pa.RecordBatch]:
    if not isinstance(x, list):
        yield x
    elif (batch := as_columns(x)) is not None:
        yield batch
    elif len(x) > 1:
        yield from _batches(x[: len(x) // 2])
        yield from _batches(x[len(x) // 2 :])
    else:
        try:
            yield pa.RecordBatch.from_pylist(x)
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(f"an event has a value that Arrow cannot hold: {error!s:.200}") from None


def _spelled(y: Array, reader: Any) -> pa.Array:
    if reader.target == "regression":
        return to_arrow(y)
    classes = reader.classes if reader.target == "multiclass" else [False, True]
    alike = len(set(map(type, classes))) == 1
    return pa.array(classes if alike else list(map(str, classes))).take(to_arrow(y.astype(np.int64)))


class _Files:
    """Numbered Arrow streams: a new one whenever the columns change."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder, self._count = folder, 0
        self._writer: Any = None
        self._schema: Any = None

    def write(self, batch: pa.RecordBatch, keys: Array, times: Array) -> None:
        batch = batch.append_column(ID, to_arrow(keys))
        batch = batch.append_column(TIME, to_arrow(times).cast(pa.timestamp("us", "UTC")))
        if self._schema is None or batch.schema != self._schema:
            self.close()
            self._count, self._schema = self._count + 1, batch.schema
            self._writer = pa.ipc.new_stream(str(self._folder / f"{self._count:09}.arrow"), batch.schema)
        self._writer.write(batch)

    def close(self) -> int:
        if self._writer is not None:
            self._writer.close()
        return self._count
