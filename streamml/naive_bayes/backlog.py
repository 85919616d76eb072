"""Rows that wait to be learned as one matrix, since a call of the kernel costs more than its work."""

import math
import struct
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from streamml.core.arrays import Array
from streamml.features.batches import Matrix
from streamml.features.cells import MAX_UNSCALED

_CELLS = 1 << 14


class Backlog:
    """Takes only what cannot be refused later: an ordinary number for each of two or more keys."""

    def __init__(self, keys: tuple[Any, ...], signed: bool) -> None:
        self._keys, self._signed = keys, signed
        self._width, self._pick = len(keys), itemgetter(*keys)
        self._table = np.empty((max(_CELLS // len(keys), 64), 2 + len(keys)))
        self._buffer, self._row_bytes = self._table.reshape(-1).data, self._table.strides[0]
        self._pack, self._end = struct.Struct(f"{2 + len(keys)}d").pack_into, self._table.nbytes
        self._used = 0

    def add(self, x: Mapping[Any, Any], y: float, w: float) -> bool:
        """Say whether the row was taken."""
        if x.__class__ is dict and self._used < self._end and len(x) == self._width:
            try:
                values = self._pick(x)
                if math.hypot(*values) < MAX_UNSCALED and (self._signed or min(values) >= 0):
                    self._pack(self._buffer, self._used, y, w, *values)
                    self._used += self._row_bytes
                    return True
            except (KeyError, TypeError, ValueError, OverflowError):
                pass
        return False

    @property
    def is_full(self) -> bool:
        return self._used == self._end

    def rows(self) -> tuple[Matrix, Array, Array]:
        """With their labels and weights."""
        table = self._table[: self._used // self._row_bytes]
        return Matrix(self._keys, table[:, 2:].copy()), table[:, 0].copy(), table[:, 1].copy()
