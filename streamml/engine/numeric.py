"""--numeric for the formats that state their own types, in which numbers may be stored as strings."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from streamml.core.names import canonical
from streamml.engine.columns import as_strings, take_rows
from streamml.engine.rejects import rejects_of
from streamml.sources import Chunk, casting
from streamml.sources.kinds import misfit


def with_numbers(chunk: Chunk, names: Collection[str], decimal: str | None) -> Chunk:
    """Strings in the columns of these canonical names become numbers. Rows that hold others are set aside."""
    batch, reasons = chunk.batch, dict[int, str]()
    for at, name in enumerate(batch.schema.names):
        if canonical(name) in names and (texts := as_strings(batch.column(at))) is not None:
            numbers, bad = casting.to_numbers(texts, decimal)
            batch = batch.set_column(at, pa.field(name, numbers.type), numbers)
            reasons |= {row: misfit(name, "numbers", text) for row, text in bad.items()}
    if not reasons:
        return chunk._replace(batch=batch)
    kept = np.delete(np.arange(batch.num_rows), list(reasons))
    return chunk._replace(
        batch=take_rows(batch, kept),
        rejects=rejects_of(chunk, reasons),
        locate=lambda row: chunk.locate(int(kept[row])),
    )
