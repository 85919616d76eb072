"""Where predictions and bad rows go. A sink can go back to a position, so that no row is written twice."""

import hashlib
import importlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Protocol

import pyarrow as pa

from streamml.core.errors import require
from streamml.core.files import replacing, sync_folder
from streamml.engine.text_rows import as_text, csv_lines, json_lines
from streamml.engine.units import choose

# URL scheme -> a module with `open_sink(url, position) -> Sink`.
SCHEMES = dict.fromkeys(("kafka", "redis", "rediss"), "streamml.engine.broker_sinks")
_FORMATS = {
    **dict.fromkeys((".csv", ".txt", ".log", ""), "csv"),
    ".tsv": "tsv",
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), "arrow"),
}
_CODECS = {".gz": "gzip", ".zst": "zstd"}
_GROUP_ROWS = 1 << 18
_TAIL_BYTES = 4096


class Sink(Protocol):
    def write(self, batch: pa.RecordBatch) -> None:
        """Add rows. Readers should see them within a second, where the format allows."""

    def position(self) -> Any:
        """Make the rows so far durable, and return plain data from which `open_sink` goes on."""

    def finish(self) -> None:
        """No more rows come in this run."""

    def close(self) -> None:
        """Release what is held, also after a failure."""


def open_sink(target: str, position: Any = None, folder: Path | None = None) -> Sink:
    """Open a file by its extension, "-" or a URL. `folder` is the checkpoint's, if there is one."""
    if "://" in target:
        module = importlib.import_module(choose(target.partition("://")[0], SCHEMES, "output scheme"))
        return module.open_sink(target, position)  # type: ignore[no-any-return]
    path = Path(target)
    codec = _CODECS.get(path.suffix.lower())
    form = _FORMATS.get((path.with_suffix("") if codec else path).suffix.lower())
    if form in ("csv", "tsv", "jsonl"):
        piped = target == "-" or (path.exists() and not path.is_file())
        require(not (piped and folder), f"--checkpoint cannot take back rows written to {target}; use a file")
        file = open(sys.stdout.fileno(), "wb", closefd=False) if target == "-" else _reopen(path, position)  # noqa: SIM115
        return _LineSink(file, form, codec, header=position is None or not position["size"])
    require(form and not codec, f"{target} must end in .csv, .tsv, .jsonl, .parquet or .arrow")
    if folder is None:
        return _TableSink(tempfile.TemporaryFile(dir=path.parent), path, form == "parquet")
    spool = folder / f"{hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]}.rows"
    return _TableSink(_reopen(spool, position), path, form == "parquet")


def _reopen(path: Path, position: Any) -> IO[bytes]:
    if position is None or not position["size"]:
        return path.open("w+b" if path.is_file() or not path.exists() else "wb")
    remedy = "restore it, or start again with a new --checkpoint folder"
    require(path.is_file(), f"{path} is gone since the checkpoint; {remedy}")
    with path.open("rb") as file:
        require(_mark(file, position["size"]) == position, f"{path} changed since the checkpoint; {remedy}")
    os.truncate(path, position["size"])
    return path.open("a+b")


def _mark(file: IO[bytes], size: int) -> dict[str, Any]:
    tail = os.pread(file.fileno(), min(size, _TAIL_BYTES), max(size - _TAIL_BYTES, 0))
    return {"size": size, "tail": hashlib.sha256(tail).hexdigest()}


class _FileSink:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def position(self) -> Any:
        self._file.flush()
        os.fsync(self._file.fileno())
        sync_folder(Path(self._file.name).parent)
        return _mark(self._file, os.fstat(self._file.fileno()).st_size)

    def close(self) -> None:
        self._file.close()


class _LineSink(_FileSink):
    def __init__(self, file: IO[bytes], form: str, codec: str | None, header: bool) -> None:
        super().__init__(file)
        self._form, self._codec, self._header = form, codec, header

    def write(self, batch: pa.RecordBatch) -> None:
        if self._form == "jsonl":
            content = "\n".join([*json_lines(batch), ""]).encode()
        else:
            content = csv_lines(batch, "\t" if self._form == "tsv" else ",", self._header)
        # Compressed pieces laid end to end are one valid file.
        self._file.write(pa.compress(content, self._codec) if self._codec else content)
        self._file.flush()
        self._header = False

    def finish(self) -> None:
        pass


class _TableSink(_FileSink):
    """Parquet and Arrow files end in a footer and cannot be cut, so rows wait in a spool until the end."""

    def __init__(self, spool: IO[bytes], path: Path, parquet: bool) -> None:
        super().__init__(spool)
        self._path, self._parquet = path, parquet

    def write(self, batch: pa.RecordBatch) -> None:
        with pa.ipc.new_stream(self._file, batch.schema) as writer:
            writer.write(batch)

    def finish(self) -> None:
        import pyarrow.parquet

        kinds: dict[str, set[pa.DataType]] = {}
        for batch in self._spooled():
            for field in batch.schema:
                kinds.setdefault(field.name, set()).add(field.type)
        # Files may differ in the type of their ids; text holds them all.
        types = {name: seen - {pa.null()} or seen for name, seen in kinds.items()}
        schema = pa.schema(
            {name: seen.pop() if len(seen) == 1 else pa.large_string() for name, seen in types.items()}
        )
        open_writer = pyarrow.parquet.ParquetWriter if self._parquet else pa.ipc.new_file
        with replacing(self._path) as file, open_writer(file, schema) as writer:
            group, n_rows = [], 0
            for batch in self._spooled():
                columns = [
                    as_text(column) if kind == pa.large_string() else column.cast(kind)
                    for column, kind in zip(batch.columns, schema.types, strict=True)
                ]
                group.append(pa.RecordBatch.from_arrays(columns, schema=schema))
                if (n_rows := n_rows + batch.num_rows) >= _GROUP_ROWS:
                    writer.write(pa.concat_batches(group))
                    group, n_rows = [], 0
            if n_rows:
                writer.write(pa.concat_batches(group))

    def _spooled(self) -> Iterator[pa.RecordBatch]:
        size = self._file.seek(0, os.SEEK_END)
        self._file.seek(0)
        while self._file.tell() < size:
            yield from pa.ipc.open_stream(self._file)
