"""Arrow files and streams, and objects that give Arrow batches: pandas, polars, DuckDB and others."""

import functools
import re
import zlib
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import pyarrow as pa

from streamml.core.errors import InputError, require
from streamml.sources.limits import check_schema
from streamml.sources.protocol import CHANGED, Chunk, Position, ReadOptions

Batches = Iterator[tuple[pa.RecordBatch, float | None]]  # each with the share of the source that is read
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")  # an index without a name only numbers the rows


def is_arrow(source: Any) -> bool:
    return hasattr(source, "__arrow_c_stream__") or isinstance(source, Iterator)


def ipc_batches(file: Any, is_stream: bool) -> Batches:
    n_batches = 0
    if is_stream:
        reader = batches = pa.ipc.open_stream(file)
    else:
        reader = pa.ipc.open_file(file)
        batches = map(reader.get_batch, range(n_batches := reader.num_record_batches))
    for count, batch in enumerate(_at_least_one(batches, reader.schema), 1):
        batch.validate(full=True)  # Arrow trusts the file's offsets, and so do the kernels
        yield batch, count / n_batches if n_batches else None


def object_batches(source: Any) -> Batches:
    if not hasattr(source, "__arrow_c_stream__"):
        for item in source:
            require(hasattr(item, "__arrow_c_stream__"), f"it yields a {type(item).__name__}, not a table")
            yield from ((batch, None) for batch, _ in object_batches(item))
        return
    try:
        reader = (
            source if isinstance(source, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(source)
        )
    except (pa.ArrowInvalid, pa.ArrowTypeError, ValueError) as error:
        raise InputError(
            f"Arrow cannot take it as a table ({error!s:.200}); give each column one type"
        ) from error
    total = len(source) if is_in_memory(source) else 0
    row = 0
    for batch in _at_least_one(reader, reader.schema):
        row += batch.num_rows
        yield batch, row / total if total else None


def is_in_memory(source: Any) -> bool:
    """Whether it is a table or a pandas or polars frame, and not a query or a stream."""
    return isinstance(source, pa.Table | pa.RecordBatch) or (
        type(source).__name__ == "DataFrame" and isinstance(source, Sized)
    )


def numbered(
    name: str, batches: Batches, options: ReadOptions, cursor: Position | None, checked: bool
) -> Iterator[Chunk]:
    """Chunks of the kept columns, from where the cursor points.

    `checked` is for sources with no size and time to know them by: the first row and the last one given
    are compared instead.
    """
    skip, row, first = cursor["row"] if cursor else 0, 0, 0
    schema, kept, skipped = None, [], []
    for batch, progress in batches:
        if schema is None or batch.schema != schema:
            schema = batch.schema
            kept = [at for at, name in enumerate(schema.names) if is_kept(name, options)]
            skipped = [name for name in schema.names if not options.keeps(name)]
            check_schema(pa.schema([schema.field(at) for at in kept]))
        batch, start, row = batch.select(kept), row, row + batch.num_rows
        if checked and not start and row:
            first = _checksum(batch, 0, 0)
        if checked and cursor and start < skip <= row:
            require(cursor["checksum"] == _checksum(batch, skip - start - 1, first), CHANGED)
        for at in range(max(skip - start, 0), batch.num_rows if row else 1, options.batch_size):
            part = batch.slice(at, options.batch_size)
            checksum = _checksum(part, part.num_rows - 1, first) if checked and row else 0
            end = start + at + part.num_rows
            share = progress and progress * end / max(row, 1)
            yield row_chunk(name, part, start + at, {"row": end, "checksum": checksum}, share, skipped)
    require(row >= skip, CHANGED)


def row_chunk(
    name: str, batch: pa.RecordBatch, start: int, cursor: Position, progress: float | None, skipped: list[str]
) -> Chunk:
    """A chunk of a format without lines, whose first row has `start` rows before it."""
    return Chunk(
        batch, [], functools.partial(_locate, name, start), {"cursor": cursor}, progress, (), skipped
    )


def is_kept(name: str, options: ReadOptions) -> bool:
    return options.keeps(name) and not _PANDAS_INDEX.fullmatch(name)


def _locate(name: str, start: int, row: int) -> tuple[str, int]:
    return name, start + row + 1


def _at_least_one(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """A source without rows still shows its columns."""
    batch = None
    for batch in batches:
        yield batch
    if batch is None:
        yield empty_batch(schema)


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema.names)


def _checksum(batch: pa.RecordBatch, row: int, seed: int) -> int:
    cells = []
    for cell in batch.slice(row, 1).columns:
        if isinstance(cell, pa.DictionaryArray):
            cell = pa.nulls(1) if cell.null_count else cell.dictionary.slice(cell.indices[0].as_py(), 1)
        cells.append(cell.to_string())
    return zlib.crc32("".join(cells).encode(errors="replace"), seed)
