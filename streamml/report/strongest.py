"""The features that move a model's predictions most, by name."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamml.core.errors import InputError
from streamml.engine.columns import take_rows
from streamml.engine.sample import Sample
from streamml.features.batches import as_dicts

MAX_FEATURES = 15
_MAX_ROWS = 1000
_MAX_CELLS = 40_000


class Strength(NamedTuple):
    name: str
    size: float  # the mean size of its contribution, over all rows
    effect: float  # its mean contribution, over the rows that have it
    share: float  # of the rows that have it


def sampled_rows(sample: Sample) -> list[Mapping[Any, Any]]:
    """Rows from all along the stream, few enough to explain one at a time."""
    width = max((piece.num_columns for piece in sample.pieces), default=1)
    step = len(sample.y) // max(min(_MAX_ROWS, _MAX_CELLS // width), 1) + 1
    return [
        row
        for piece in sample.pieces
        for row in as_dicts(take_rows(piece, np.arange(0, piece.num_rows, step)))
    ]


def strongest_features(model: Any, rows: list[Mapping[Any, Any]]) -> list[Strength]:
    parts: dict[str, list[float]] = defaultdict(list)
    for row in rows:
        with contextlib.suppress(InputError):  # an early row may not fit the kind that its column took later
            for name, part in model.explain_one(row).items():
                parts[name].append(part)
    found = [
        Strength(name, sum(map(abs, own)) / len(rows), sum(own) / len(own), len(own) / len(rows))
        for name, own in parts.items()
        if not (name.startswith("(") and name.endswith(")")) and any(own)  # such as "(intercept)"
    ]
    return sorted(found, key=lambda strength: -strength.size)[:MAX_FEATURES]
