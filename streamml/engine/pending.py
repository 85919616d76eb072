"""Where events wait for their labels: already encoded, and with the predictions that they were given."""

import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from streamml.base.protocol import Data
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part, Stateful
from streamml.engine.columns import take_rows
from streamml.features.rows import Rows, concat_rows

_SMALL_BLOCK = 4096


class Block(NamedTuple):
    """Some events."""

    w: Array
    data: list[Data]  # one for each way of encoding
    predictions: list[Array]  # one for each model

    def pick(self, rows: Array) -> "Block":
        """The events at these distinct, ascending places."""
        run = slice(rows[0], rows[-1] + 1)
        if run.stop - run.start > len(rows):
            data = [d.take(rows) if isinstance(d, Rows) else take_rows(d, rows) for d in self.data]
            return Block(self.w[rows], data, [stored[rows] for stored in self.predictions])
        data = [
            d._replace(starts=d.starts[run.start : run.stop + 1]) if isinstance(d, Rows) else d[run]
            for d in self.data
        ]
        return Block(self.w[run], data, [stored[run] for stored in self.predictions])


def concat_data(pieces: Sequence[Any]) -> Data:
    """The rows of all pieces, in order."""
    if isinstance(pieces[0], Rows):
        return pieces[0] if len(pieces) == 1 and not pieces[0].starts[0] else concat_rows(pieces)
    tables = [pa.Table.from_batches([piece]) for piece in pieces]
    return pa.concat_batches(
        pa.concat_tables(tables, promote_options="permissive").to_batches() or pieces[:1]
    )


def concat_predictions(pieces: Sequence[Array]) -> Array:
    """Classes that appeared after a piece was predicted had probability 0."""
    width = max(piece.shape[1] for piece in pieces)
    return np.concatenate(
        [p if p.shape[1] == width else np.pad(p, ((0, 0), (0, width - p.shape[1]))) for p in pieces]
    )


class Pending(Stateful):
    """Blocks of consecutive events. Block `i` starts with the stream's event number `_firsts[i]`."""

    _parts = {"_firsts": Part(), "_blocks": Part()}

    def __init__(self) -> None:
        self._firsts: list[int] = []
        self._blocks: list[Block] = []

    def append(self, first: int, block: Block) -> None:
        self._firsts.append(first)
        self._blocks.append(block)
        # A trickle of single events would otherwise leave a million tiny blocks.
        while len(self._blocks) > 1 and len(self._blocks[-2].w) <= len(self._blocks[-1].w) < _SMALL_BLOCK:
            w, data, predictions = zip(*self._blocks[-2:], strict=True)
            self._firsts.pop()
            self._blocks[-2:] = [
                Block(
                    np.concatenate(w),
                    [concat_data(pair) for pair in zip(*data, strict=True)],
                    [concat_predictions(pair) for pair in zip(*predictions, strict=True)],
                )
            ]

    def pick(self, numbers: Array) -> list[Block]:
        """The events with these distinct, ascending numbers."""
        cuts = np.append(np.searchsorted(numbers, self._firsts), len(numbers))
        return [
            self._blocks[at].pick(numbers[cuts[at] : cuts[at + 1]] - self._firsts[at])
            for at in np.flatnonzero(np.diff(cuts)).tolist()
        ]

    def keep(self, span: range) -> None:
        """Free the blocks that lie wholly before these numbers."""
        n_done = bisect.bisect_right(self._firsts, span.start) - 1 if span else len(self._blocks)
        del self._firsts[:n_done], self._blocks[:n_done]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Blocks never change, so a copy shares them."""
        twin = type(self)()
        twin._firsts, twin._blocks = self._firsts.copy(), self._blocks.copy()
        return twin

    def _restored(self) -> None:
        self._blocks = [
            Block(w, [Rows(*d) if isinstance(d, tuple) else d for d in data], predictions)
            for w, data, predictions in self._blocks
        ]
        for _, block in zip(self._firsts, self._blocks, strict=True):
            for data in block.data:
                if isinstance(data, Rows):
                    data.check()
            sizes = {*(data.num_rows for data in block.data), *map(len, block.predictions)}
            weights_fit = block.w.dtype == np.float64 and block.w.ndim == 1
            require(sizes == {len(block.w)} and weights_fit, "pending events have the wrong form")
