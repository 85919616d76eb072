"""Rows: the one sparse in-memory format."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamml.core.arrays import Array, recycled
from streamml.core.errors import require
from streamml.core.jit import lean_kernel

CATEGORY = 0  # the key hashes column and value; the value is the feature's strength, usually 1
NUMBER = 1  # the key hashes the column; the value is the number as given
WORD = 2  # the key hashes column and word; the value counts the word in the text
TASK = 3  # the key hashes the row's task; at most one a row


class Rows(NamedTuple):
    """Row `i` is entries `starts[i]:starts[i + 1]`, in an order that ignores the input's column order."""

    starts: Array  # int64
    keys: Array  # uint32: the low bits pick a slot, the top bit the sign
    values: Array  # float64, finite
    kinds: Array  # uint8

    @property
    def num_rows(self) -> int:
        return len(self.starts) - 1

    def take(self, indices: Array) -> "Rows":
        """The rows at these indices, copied."""
        indices = np.asarray(indices, np.int64)
        firsts = self.starts[:-1][indices]
        starts = starts_from_lengths(self.starts[1:][indices] - firsts)
        taken = empty_rows(0, starts[-1])._replace(starts=starts)
        _copy_rows(self, firsts, taken)
        return taken

    def check(self) -> None:
        """Refuse loaded arrays that a kernel could not read safely."""
        forms = [(part.dtype, part.ndim) for part in self]
        require(forms == [(part.dtype, 1) for part in empty_rows(0, 0)], "rows have the wrong form")
        size = min(len(self.keys), len(self.values), len(self.kinds))
        require((np.diff(self.starts, prepend=0, append=size) >= 0).all(), "rows are out of bounds")
        require(np.isfinite(self.values[: self.starts[-1]]).all(), "rows hold a value that is not finite")


def empty_rows(n_rows: int, n_entries: int) -> Rows:
    """Room for that many rows and entries."""
    return Rows(
        np.zeros(n_rows + 1, np.int64),
        recycled(n_entries, np.uint32),
        recycled(n_entries, np.float64),
        recycled(n_entries, np.uint8),
    )


def starts_from_lengths(lengths: Array) -> Array:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def concat_rows(pieces: Sequence[Rows]) -> Rows:
    """The rows of all pieces, in order."""
    pieces = pieces or [empty_rows(0, 0)]
    starts = starts_from_lengths(np.concatenate([np.diff(piece.starts) for piece in pieces]))
    entries = [[part[piece.starts[0] : piece.starts[-1]] for part in piece[1:]] for piece in pieces]
    return Rows(starts, *map(np.concatenate, zip(*entries, strict=True)))


@lean_kernel
def _copy_rows(source: Rows, firsts: Array, target: Rows) -> None:
    for row in range(len(firsts)):
        shift = firsts[row] - target.starts[row]
        for at in range(target.starts[row], target.starts[row + 1]):
            origin, destination = np.uint64(at + shift), np.uint64(at)
            target.keys[destination] = source.keys[origin]
            target.values[destination] = source.values[origin]
            target.kinds[destination] = source.kinds[origin]
