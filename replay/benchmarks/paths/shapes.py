"""Seeded streams of shapes that nothing was tuned on, and the forms in which callers hold them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

BATCH_SIZES = (1, 100, 65_536)
MOST_CELLS = 1 << 21  # numbers or words: the largest batch of a wide shape is cut to this


class Stream(NamedTuple):
    rows: pa.Table | list[dict[str, Any]]
    score: np.ndarray  # uniform on [0, 1), and the source of every label
    n_classes: int = 2

    def labels(self, target: str) -> np.ndarray:
        classes = (self.score * self.n_classes).astype(int)
        return {"binary": self.score > 0.8, "classes": classes}.get(target, self.score)

    def dicts(self, start: int, n_rows: int) -> list[dict[str, Any]]:
        piece = self.rows[start : start + n_rows]
        return piece if isinstance(piece, list) else piece.to_pylist()


def numbers(n_columns: int, n_classes: int = 2) -> Stream:
    values = np.random.default_rng(1).random((n_columns, min(BATCH_SIZES[-1], MOST_CELLS // n_columns)))
    table = pa.table({f"x{place}": column for place, column in enumerate(values)})
    return Stream(table, (values[0] + 0.2 * values[1]) % 1, n_classes)


def strings(n_columns: int) -> Stream:
    """Strings that never repeat, beside as many whole numbers."""
    rng, n_rows = np.random.default_rng(2), min(BATCH_SIZES[-1], MOST_CELLS // 8 // n_columns)
    codes = rng.integers(1 << 60, size=(n_columns, n_rows))
    columns = {f"s{place}": pa.array(column).cast(pa.string()) for place, column in enumerate(codes)}
    counts = {f"n{place}": column % 100 for place, column in enumerate(codes)}
    return Stream(pa.table(columns | counts), rng.random(n_rows))


def changing_keys(n_keys: int) -> Stream:
    rng = np.random.default_rng(3)
    rows = [dict.fromkeys(words, 1 + len(words[0]) % 3) for words in _words(rng, 100_000 // n_keys, n_keys)]
    return Stream(rows, rng.random(len(rows)))


def texts(n_words: int) -> Stream:
    rng = np.random.default_rng(4)
    bodies = [" ".join(words) for words in _words(rng, min(1024, MOST_CELLS // 2 // n_words), n_words)]
    return Stream(pa.table({"text": bodies}), rng.random(len(bodies)))


def ratings(n_ids: int) -> Stream:
    rng = np.random.default_rng(5)
    user, item = rng.integers(n_ids, size=(2, BATCH_SIZES[-1]))
    return Stream(pa.table({"user": user, "item": item}), rng.random(len(user)))


def _words(rng: np.random.Generator, n_rows: int, n_words: int) -> list[list[str]]:
    """Words by Zipf's law, from a vocabulary of 30,000."""
    vocabulary = np.array([f"w{rank}" for rank in range(30_001)], object)
    return vocabulary[(30_000 ** rng.random((n_rows, n_words))).astype(int)].tolist()


# Each is a function and its argument, which the check of growth divides by ten.
SHAPES: dict[str, tuple[Callable[[int], Stream], int]] = {
    "3 columns": (numbers, 3),
    "2,000 columns": (numbers, 2000),
    "100 classes": (lambda n_classes: numbers(20, n_classes), 100),
    "distinct strings": (strings, 10),
    "changing keys": (changing_keys, 50),
    "long text": (texts, 1000),
    "ratings": (ratings, 20_000),
}


@functools.cache
def stream_of(shape: str, shrink: int = 1) -> Stream:
    make, size = SHAPES[shape]
    return make(size // shrink)


class Interface(NamedTuple):
    """A kind of frame. A peer that cannot read it pays for `to_dicts` or `np.asarray`, and for answering."""

    from_arrow: Callable[[pa.Table], Any]
    column: Callable[[np.ndarray], Any]
    to_dicts: Callable[[Any], list[dict[Any, Any]]]
    table: Callable[[np.ndarray], Any]


def _as_dicts(X: np.ndarray) -> list[dict[Any, Any]]:
    return [dict(enumerate(row)) for row in X.tolist()]


def _as_arrow(X: np.ndarray) -> pa.Table:
    return pa.table(list(X.T), list(map(str, range(X.shape[1]))))


INTERFACES = {
    "dicts": Interface(pa.Table.to_pylist, np.ndarray.tolist, list, _as_dicts),
    "Arrow": Interface(lambda table: table, pa.array, pa.Table.to_pylist, _as_arrow),
    "pandas": Interface(pa.Table.to_pandas, pd.Series, lambda X: X.to_dict("records"), pd.DataFrame),
    "polars": Interface(pl.DataFrame, pl.Series, pl.DataFrame.to_dicts, pl.from_numpy),
    "NumPy": Interface(
        lambda table: np.column_stack(table.columns),
        np.asarray,
        _as_dicts,
        id,
    ),
}
