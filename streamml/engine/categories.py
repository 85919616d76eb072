"""Finds columns of strings that would teach a model little as categories: sentences, and fractions."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable
from statistics import median

import pyarrow as pa

from streamml.engine.sample import Sample

_MOST_ROWS = 128
_MOST_PIECES = 4
_FEWEST_ROWS = 50
_FEWEST_WORDS = 4
_FRACTION = re.compile(rb"\s*[-+]?\d*\.\d+(?:[eE][-+]?\d+)?\s*")
_BYTES = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary()}  # Parquet's need not be UTF-8


def find_miscast(sample: Sample) -> dict[str, str]:
    """For each column whose values seldom repeat, the flag that would make use of them, if any would."""
    # Both ends, as a column may hold only a placeholder at first.
    ends = (_texts(sample.pieces), _texts(piece[-_MOST_ROWS:] for piece in reversed(sample.pieces)))
    return {
        name: flag for columns in ends for name, texts in columns.items() if (flag := _fitting_flag(texts))
    }


def _texts(pieces: Iterable[pa.RecordBatch]) -> dict[str, list[bytes]]:
    columns: dict[str, list[bytes]] = defaultdict(list)
    for piece in itertools.islice(pieces, _MOST_PIECES):
        for name, column in zip(piece.schema.names, piece.columns, strict=True):
            if column.type in _BYTES and (room := _MOST_ROWS - len(columns[name])):
                columns[name] += column.drop_null().slice(0, room).view(_BYTES[column.type]).to_pylist()
    return columns


def _fitting_flag(texts: list[bytes]) -> str | None:
    if len(texts) < _FEWEST_ROWS or 2 * len(set(texts)) <= len(texts):
        return None
    if median(len(text.split(None, _FEWEST_WORDS)) for text in texts) >= _FEWEST_WORDS:
        return "--text"
    return "--numeric" if sum(map(bool, map(_FRACTION.fullmatch, texts))) >= 0.9 * len(texts) else None
