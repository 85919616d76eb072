"""What the CSV and JSON Lines decoders share: their result, and setting bad rows aside."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array
from streamml.core.arrow import to_arrow
from streamml.sources.protocol import Reject


class Decoded(NamedTuple):
    """The rows of some lines of text."""

    batch: pa.RecordBatch
    lines: Array  # the line on which each row starts
    rejects: list[Reject]


def batch_of(columns: Mapping[str, pa.Array], n_rows: int) -> pa.RecordBatch:
    if not columns:  # Arrow keeps the length only when columns are taken away
        return pa.RecordBatch.from_arrays([pa.nulls(n_rows)], [""]).select([])
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def set_aside(
    rows: Decoded, reasons: Mapping[int, str], reject: Callable[[int, str], Reject], blank: Sequence[int] = ()
) -> Decoded:
    """Turn the rows in `reasons` into rejects, by `reject(line, reason)`, and drop the blank ones."""
    batch, lines, rejects = rows
    if reasons or blank:
        rejects = rejects + [reject(int(lines[row]), reason) for row, reason in reasons.items()]
        kept = np.delete(np.arange(len(lines)), [*reasons, *blank])
        batch, lines = batch.take(to_arrow(kept)) if batch.num_columns else batch[: len(kept)], lines[kept]
    return Decoded(batch, lines, sorted(rejects))


def merged(first: Decoded, second: Decoded) -> Decoded:
    """The rows of both, in the order of their lines."""
    batch, lines = first.batch, np.concatenate([first.lines, second.lines])
    if len(second.lines):
        tables = [
            pa.Table.from_batches([rows.batch.append_column("\0", to_arrow(rows.lines))])
            for rows in (first, second)
        ]
        table = pa.concat_tables(tables, promote_options="default").take(to_arrow(np.argsort(lines)))
        (batch,) = table.combine_chunks().to_batches()
        batch = batch.drop_columns("\0")
    return Decoded(batch, np.sort(lines), sorted(first.rejects + second.rejects))


def count_lines(text: bytes) -> int:
    ends = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
    return ends + (not text.endswith(b"\n") and bool(text))


def is_utf8(text: bytes) -> bool:
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeDecodeError:
        return False


def as_text(line: bytes) -> str:
    return line.decode(errors="replace").rstrip("\r\n")
