"""Parquet files, a run of row groups at a time, in memory that does not grow with a group's size."""

import functools
import math
import zlib
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from streamml.core.errors import require
from streamml.sources.arrow import empty_batch, is_kept, row_chunk
from streamml.sources.limits import check_schema
from streamml.sources.protocol import CHANGED, Chunk, Position, ReadOptions

BATCH_BYTES = 32 << 20
_BUFFER_BYTES = 1 << 16
_FEW_ROWS = 2048
_LONG_VALUE = 256  # bytes
_MIN_DICTIONARY_ROWS = 16_384
_MAX_DICTIONARY_BYTES = 1_200_000  # writers give a dictionary up when it passes 1 MB


def parquet_chunks(name: str, file: Any, options: ReadOptions, cursor: Position | None) -> Iterator[Chunk]:
    reopen = functools.partial(
        pyarrow.parquet.ParquetFile,
        file,
        pre_buffer=False,  # it would hold on to every row group that it has read
        buffer_size=_BUFFER_BYTES,
        coerce_int96_timestamp_unit="us",  # nanoseconds would wrap around outside 1677 to 2262
        page_checksum_verification=True,
    )
    reader = reopen()
    metadata, schema = reader.metadata, reader.schema_arrow
    kept = [field for field in schema if is_kept(field.name, options)]
    check_schema(pa.schema(kept))
    names = [field.name for field in kept] if len(kept) < len(schema) else None
    texts = {field.name for field in kept if field.type in (pa.string(), pa.large_string(), pa.binary())}
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    skipped = [field.name for field in schema if not options.keeps(field.name)]
    starts = [0, *accumulate(group.num_rows for group in groups)]
    total = starts[-1]
    # Through a pipe, the footer is all that a file can be known by.
    mark = zlib.crc32(repr((metadata.serialized_size, [group.total_byte_size for group in groups])).encode())
    require(not cursor or cursor["checksum"] == mark, CHANGED)
    skip = cursor["row"] if cursor else 0
    if not total:
        yield row_chunk(name, empty_batch(pa.schema(kept)), 0, {"row": 0, "checksum": mark}, 1.0, skipped)
    for run, n_rows in _runs(groups, options):
        if (row := starts[run[0]]) + n_rows <= skip:
            continue
        row_bytes = 8 * len(kept) + sum(groups[index].total_byte_size for index in run) / n_rows
        size = max(1, min(options.batch_size, int(BATCH_BYTES / max(row_bytes, 1))))
        size = math.ceil(n_rows / math.ceil(n_rows / size))  # evenly, so that no batch is a small remainder
        if coded := _worth_dictionaries(groups[run[0]], texts, size):
            run_reader = reopen(metadata=metadata, read_dictionary=coded)
        else:
            run_reader = reader
        for batch in run_reader.iter_batches(size, run, names, use_threads=False):
            start, row = row, row + batch.num_rows
            if row > skip:
                rest = batch.slice(skip - start) if skip > start else batch
                yield row_chunk(
                    name, rest, max(start, skip), {"row": row, "checksum": mark}, row / total, skipped
                )


def _runs(groups: list[Any], options: ReadOptions) -> Iterator[tuple[list[int], int]]:
    """Small neighbouring row groups together, as Arrow then fills one batch from several."""
    run: list[int] = []
    n_rows, (first, step) = 0, options.share
    for index in range(first, len(groups), step):
        if n_rows and (step > 1 or n_rows + groups[index].num_rows > options.batch_size):
            yield run, n_rows
            run, n_rows = [], 0
        if groups[index].num_rows:
            run.append(index)
            n_rows += groups[index].num_rows
    if n_rows:
        yield run, n_rows


def _worth_dictionaries(group: Any, texts: set[str], batch_size: int) -> list[str]:
    """The text columns with few distinct values, going by the bits that a row's index takes in the file.

    Each batch gets its own copy of the dictionary, which must be much shorter than the batch to pay.
    """
    if not texts or batch_size < _FEW_ROWS:
        return []
    most_bits = math.log2(min(group.num_rows / 2, batch_size)) - 0.5
    # A batch with dictionaries ends with its row group. Only long values are worth such small batches.
    least_length = _LONG_VALUE if min(group.num_rows, batch_size) < _MIN_DICTIONARY_ROWS else 0
    coded = []
    for column in map(group.column, range(group.num_columns)):
        if column.path_in_schema in texts and column.has_dictionary_page:
            dictionary_bytes = column.data_page_offset - column.dictionary_page_offset
            bits = 8 * (column.total_compressed_size - dictionary_bytes) / group.num_rows
            whole = column.total_uncompressed_size <= _MAX_DICTIONARY_BYTES + 2 * group.num_rows
            if whole and bits <= most_bits:
                length = (column.total_uncompressed_size - bits * group.num_rows / 8) / 2**bits
                if not least_length or length >= least_length:
                    coded.append(column.path_in_schema)
    return coded
