"""Finds columns of sentences, which as categories would teach a model nothing."""

from collections import defaultdict
from statistics import median

import pyarrow as pa

from streamml.engine.sample import Sample

_MOST_ROWS = 256
_FEWEST_ROWS = 50
_FEWEST_WORDS = 4


def find_prose(sample: Sample) -> list[str]:
    """Name the columns whose values have several words and seldom repeat."""
    columns: dict[str, list[bytes]] = defaultdict(list)
    for piece in sample.pieces:
        for name, column in zip(piece.schema.names, piece.columns, strict=True):
            if column.type in (pa.string(), pa.large_string()) and len(columns[name]) < _MOST_ROWS:
                texts = column.drop_null().slice(0, _MOST_ROWS - len(columns[name])).view(_raw(column))
                columns[name] += texts.to_pylist()
    return [
        name
        for name, texts in columns.items()
        if len(texts) >= _FEWEST_ROWS
        and len(set(texts)) > 0.8 * len(texts)
        and median(len(text.split(None, _FEWEST_WORDS)) for text in texts) >= _FEWEST_WORDS
    ]


def _raw(column: pa.Array) -> pa.DataType:
    """Bytes, as a Parquet file's text need not be valid UTF-8."""
    return pa.binary() if column.type == pa.string() else pa.large_binary()
