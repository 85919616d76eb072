"""The half of a clusterer that faces users: it turns dicts and frames into mini-batches of `Points`."""

import abc
import math
import struct
from collections.abc import Callable, Hashable, Iterator, Mapping
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from streamml.base.labels import read_weight
from streamml.base.model import Model
from streamml.base.protocol import LEARN, Data, Encoded, Events
from streamml.base.single import learn_singly
from streamml.cluster.buffers import Waiting
from streamml.cluster.points import NO_TOKENS, Points, concat_points
from streamml.core.arrays import Array
from streamml.core.arrow import to_arrow, to_numpy
from streamml.core.errors import require
from streamml.core.names import canonical
from streamml.core.state import Part
from streamml.features.batches import Batch, Matrix, blocks, count_rows
from streamml.features.cells import MAX_UNSCALED, Cells, to_rows
from streamml.features.dense import DenseColumns
from streamml.features.rows import NUMBER, Rows
from streamml.features.settings import Features

MAX_COLUMNS = 4096
_ONE = np.ones(1)


class Intake(Model):
    """Calls `_step` with each `_due` rows learned, however they arrive."""

    _parts = {"_columns": Part(), "_waiting": Part()}
    _takes_tokens: ClassVar[bool] = True
    target = "cluster"
    # Shortcuts for input that has just our columns: a dict's values by place, and a matrix's.
    _pick: Callable[[Any], Any]
    _to_bytes: Callable[..., bytes]
    _plain_names: Any
    _plain_order: Array | None

    def __init__(self, features: Features | None, max_columns: int = MAX_COLUMNS) -> None:
        super().__init__(features)
        require(not (self.features.cross or self.features.task), "clustering takes neither cross nor task")
        self._columns = DenseColumns(max_columns, categories=False)
        self._waiting = Waiting()
        self._due = 1
        self._forget_shortcuts()

    @abc.abstractmethod
    def _step(self, points: Points) -> None:
        """Learn a mini-batch, without keeping its memory, and set `_due`."""

    @property
    def encoding(self) -> Hashable:
        return super().encoding, self._takes_tokens, self._columns.limit

    def learn_one(self, x: Mapping[Any, Any], w: float = 1.0) -> None:
        """Learn from one row, with sample weight `w`."""
        with self._lock:
            waiting, plain = self._waiting, self._as_plain(x) if w == 1.0 else None
            if plain:
                waiting.plain += plain
                waiting.count += 1
            else:
                self._learn_general(x, read_weight(w))
            if waiting.count >= self._due:
                self._step(waiting.pop())

    def learn_many(self, X: Any, w: Any = None) -> None:
        """The same as `learn_one` on each row in turn, except that one bad row stops them all."""
        if w is None and learn_singly(self.learn_one, X):
            return
        batches = blocks(X)
        if w is not None or not all(map(_is_ordinary, batches)):
            self._learn_many(X, None, w)
            return
        with self._lock:
            for batch in batches:  # the first can be refused for its columns, but then no later one can
                if (points := self._plain_points(batch)) is None:
                    encoded = self._encode(batch)
                    self.admit(encoded)
                    self.run(encoded.data, Events.each_row(LEARN, np.zeros(count_rows(batch))))
                else:
                    self._feed(points)

    def _as_plain(self, x: Mapping[Any, Any]) -> bytes | None:
        """The row's bytes, if it has the usual keys and an ordinary number for each."""
        if x.__class__ is dict and len(x) == self._waiting.plain_width:
            try:
                values = self._pick(x)
                if math.hypot(*values) < MAX_UNSCALED:
                    return self._to_bytes(*values)
            except (KeyError, TypeError, ValueError, OverflowError):
                pass
        return None

    def _learn_general(self, x: Mapping[Any, Any], w: float) -> None:
        cells, new_columns = self._encoder.cells_one(x)
        tokens = self._tokens(cells)
        numbers = self._columns.row(cells, learn=w > 0)
        if not w:
            return
        if new_columns:
            self._encoder.admit_one(new_columns)
        waiting = self._waiting
        if len(x) == len(numbers) > 1 and not tokens.num_rows and not np.isnan(numbers).any():
            self._expect_keys(x)
        if w == 1.0 and len(numbers) == waiting.plain_width > 0 and not tokens.num_rows:
            waiting.plain += numbers.tobytes()
            waiting.count += 1
        else:
            waiting.add(Points(numbers[None], np.array([w]), tokens))

    def _expect_keys(self, x: Mapping[Any, Any]) -> None:
        keys, names = {canonical(key): key for key in x}, self._columns.names
        if all(name in keys and self._encoder.kinds.get(name) == "number" for name in names):
            self._pick = itemgetter(*(keys[name] for name in names))
            self._to_bytes = struct.Struct(f"{len(names)}d").pack
            self._waiting.expect_plain(len(names))

    def _feed(self, points: Points) -> None:
        waiting, first = self._waiting, 0
        while first < len(points):
            piece = points[first : first + self._due - waiting.count]
            first += len(piece)
            if waiting.count + len(piece) < self._due:
                waiting.add(concat_points([piece]))
            else:
                self._step(concat_points([waiting.pop(), piece]) if waiting.count else piece)

    def _encode(self, batch: Batch) -> Encoded:
        cells, new_columns = self._encoder.cells(batch)
        data, tokens = self._columns.encode(cells), self._tokens(cells)
        if tokens.num_rows:
            lists = [pa.LargeListArray.from_arrays(to_arrow(tokens.starts), to_arrow(p)) for p in tokens[1:]]
            data = pa.RecordBatch.from_arrays(
                [*data.columns, *lists], [*data.schema.names, *Rows._fields[1:]]
            )
        return Encoded(data, new_columns)

    def _plain_points(self, batch: Batch) -> Points | None:
        """A matrix that `_is_ordinary` and has just our columns needs no encoding."""
        if not isinstance(batch, Matrix) or len(batch.names) != self._columns.width:
            return None
        if (batch.names, self._columns.width) != self._plain_names:
            names = list(map(canonical, batch.names))
            places = self._columns.places_of(names)
            numeric = all(self._encoder.kinds.get(name) == "number" for name in names)
            if not numeric or len(set(places.tolist()) - {-1}) < len(names):
                return None
            self._plain_names = batch.names, self._columns.width
            self._plain_order = None if names == self._columns.names else places.argsort()
        values = batch.values if self._plain_order is None else batch.values[:, self._plain_order]
        return Points(np.ascontiguousarray(values, np.float64), np.ones(len(values)))

    def _tokens(self, cells: Cells) -> Rows:
        fields = cells.layout.fields
        others = fields[fields[:, 1] != NUMBER]
        if not (self._takes_tokens and len(others)):
            return NO_TOKENS
        return to_rows(cells._replace(layout=cells.layout._replace(fields=others, names=())))

    def _points(self, data: Data, w: Array | None = None) -> Points:
        assert isinstance(data, pa.RecordBatch)
        tokens = NO_TOKENS
        if data.num_columns > 1:
            starts = to_numpy(data.column(1).offsets, np.int64)
            parts = zip(data.columns[1:], NO_TOKENS[1:], strict=True)
            tokens = Rows(starts, *(to_numpy(lists.values, like.dtype) for lists, like in parts))
        return Points(self._columns.matrix(data), np.ones(data.num_rows) if w is None else w, tokens)

    def _each_block(self, X: Any) -> Iterator[Points]:
        batches = blocks(X)
        if all(map(_is_ordinary, batches)):
            return (self._plain_points(b) or self._points(self._encode(b).data) for b in batches)
        return (self._points(encoded.data) for _, encoded in self._encode_blocks(batches))

    def _point(self, x: Mapping[Any, Any]) -> Points:
        if plain := self._as_plain(x):
            return Points(np.frombuffer(plain)[None], _ONE)
        cells = self._encoder.cells_one(x)[0]
        return Points(self._columns.row(cells)[None], _ONE, self._tokens(cells))

    def _forget_shortcuts(self) -> None:
        self._pick, self._to_bytes = tuple, bytes
        self._plain_names = self._plain_order = None

    def _restored(self) -> None:
        super()._restored()
        self._forget_shortcuts()
        self._waiting.expect_plain(0)
        waiting = self._waiting.gather()
        sound = len(waiting) < self._due and waiting.width <= self._columns.width
        require(sound and (self._takes_tokens or not waiting.has_tokens), "waiting rows have the wrong form")


def _is_ordinary(batch: Batch) -> bool:
    """Whether it is a matrix of floats without an absent or a huge value."""
    if not isinstance(batch, Matrix) or batch.values.dtype.kind != "f":
        return False
    values = batch.values
    flat = values.ravel("K") if values.flags.forc else None
    squares = np.einsum("ij,ij", values, values) if flat is None else np.vdot(flat, flat)
    return values.size > 0 and float(squares) < MAX_UNSCALED
