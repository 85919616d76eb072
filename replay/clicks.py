"""A seeded click log: 13 numeric and 26 string columns, skewed values, some nulls.

python -m replay.clicks clicks.parquet 1000000
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

BATCH_ROWS = 131_072
N_NUMBERS = 13
CARDINALITIES = np.geomspace(4, 1_000_000, 26).astype(int)
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


def click_batches(n_rows: int, seed: int = 0) -> Iterator[pa.RecordBatch]:
    """Rows whose label `clicked` follows a hidden additive model of the other columns."""
    rng = np.random.default_rng(seed)
    spellings = [_random_codes(rng, size) for size in CARDINALITIES]
    effects = [rng.normal(0, rng.uniform(0.05, 0.35), size) for size in CARDINALITIES]
    slopes = rng.normal(0, 0.2, N_NUMBERS)
    for start in range(0, n_rows, BATCH_ROWS):
        size = min(BATCH_ROWS, n_rows - start)
        columns, logit = {}, np.full(size, -1.5)
        for index, slope in enumerate(slopes):
            level, absent = rng.normal(size=size), rng.random(size) < 0.1 * (index % 3)
            amount = np.exp(level * (1 + index % 2) + index / 3)
            amount = amount.round(2) if index % 4 == 3 else amount.astype(np.int64)
            columns[f"n{index + 1}"] = pa.array(amount, mask=absent)
            logit += np.where(absent, 0, slope * level)
        for index, cardinality in enumerate(CARDINALITIES):
            # A log-uniform rank follows Zipf's law.
            rank = ((cardinality + 1) ** rng.random(size)).astype(np.int64) - 1
            absent = rng.random(size) < (0.1 if index % 4 == 0 else 0)
            columns[f"c{index + 1}"] = spellings[index].take(pa.array(rank, mask=absent))
            logit += np.where(absent, 0, effects[index][rank])
        yield pa.record_batch({**columns, "clicked": (rng.logistic(size=size) < logit).astype(np.int8)})


def write_clicks(path: Path, n_rows: int, seed: int = 0) -> Path:
    """Write the log as Parquet or CSV, by the file's extension, with pyarrow's default settings."""
    batches = click_batches(n_rows, seed)
    first = next(batches)
    if path.suffix == ".csv":
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        writer = pyarrow.csv.CSVWriter(path, first.schema, write_options=options)
    else:
        writer = pyarrow.parquet.ParquetWriter(path, first.schema)
    with writer:
        writer.write(first)
        for batch in batches:
            writer.write(batch)
    return path


def _random_codes(rng: np.random.Generator, size: int) -> pa.Array:
    digits = _HEX_DIGITS[rng.integers(16, size=(size, 8))]
    digits[:, 0] = ord("x")  # so that no code looks like a number
    return pa.array(digits.view("S8").ravel()).cast(pa.string())


if __name__ == "__main__":
    write_clicks(Path(sys.argv[1]), int(sys.argv[2]))
