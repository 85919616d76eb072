"""A bounded sample of raw rows from the whole stream, for looking into columns and features by name."""

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part, Stateful
from streamml.engine.columns import decoded, take_rows

MAX_ROWS = 8192
MAX_BYTES = 16 << 20
_RUN = 256
_THINNING = 3  # not 2: streams often alternate between two kinds of row


class Sample(Stateful):
    """Every `stride`th run of 256 events, with their labels once known. The stride grows with the stream.

    Runs, rather than single rows, let most batches pass untouched.
    """

    _parts = {"_stride": Part(), "pieces": Part(), "y": Part(grows=True)}

    def __init__(self) -> None:
        self._stride = 1
        self.pieces: list[pa.RecordBatch] = []
        self.y = np.zeros(0)

    def add_rows(self, first: int, features: pa.RecordBatch) -> None:
        """Offer the events whose numbers in the stream start at `first`."""
        while first + features.num_rows > MAX_ROWS * self._stride:
            self._thin()
        rows = _kept(first, features.num_rows, self._stride)
        if not len(rows):
            return
        # A dictionary would keep every value of its batch alive.
        columns = [decoded(column) for column in take_rows(features, rows).columns]
        names = features.schema.names
        self._append(pa.RecordBatch.from_arrays(columns or [pa.nulls(len(rows))], names or [""]))
        self.y = np.append(self.y, np.full(len(rows), np.nan))
        if len(self.y) // 64 > (len(self.y) - len(rows)) // 64:
            while len(self.y) > _RUN and sum(p.get_total_buffer_size() for p in self.pieces) > MAX_BYTES:
                self._thin()

    def add_labels(self, numbers: Array, y: Array) -> None:
        """Offer the labels of the events with these numbers."""
        period = _RUN * self._stride
        if len(_kept(first := int(numbers.min()), int(numbers.max()) + 1 - first, self._stride)):
            runs, places = np.divmod(numbers, period)
            kept = np.flatnonzero(places < _RUN)
            self.y[runs[kept] * _RUN + places[kept]] = y[kept]

    def is_of(self, n_rows: int) -> bool:
        """Whether it is what a stream of this length leaves."""
        sized = self._stride < 1 << 40 and n_rows <= MAX_ROWS * self._stride
        return sized and len(self.y) == len(_kept(0, n_rows, self._stride))

    def _append(self, piece: pa.RecordBatch) -> None:
        if self.pieces and self.pieces[-1].num_rows < _RUN and self.pieces[-1].schema == piece.schema:
            piece = pa.concat_batches([self.pieces.pop(), piece])
        self.pieces.append(piece)

    def _thin(self) -> None:
        pieces, self.pieces, first = self.pieces, [], 0
        for piece in pieces:
            if len(rows := _kept(first, piece.num_rows, _THINNING)):
                self._append(take_rows(piece, rows))
            first += piece.num_rows
        self.y = self.y[_kept(0, len(self.y), _THINNING)]
        self._stride *= _THINNING

    def _restored(self) -> None:
        n_rows = sum(piece.num_rows for piece in self.pieces)
        require(self._stride >= 1 and n_rows == len(self.y), "the sample of rows has the wrong form")


def _kept(first: int, n_rows: int, stride: int) -> Array:
    """Which of the rows numbered from `first` lie in every `stride`th run."""
    period = _RUN * stride
    rows = (np.arange(-(first % period), n_rows, period)[:, None] + np.arange(_RUN)).ravel()
    return rows[(rows >= 0) & (rows < n_rows)]
