"""A model that reads its rows as dense, named columns, and remembers the names of their categories."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from streamml.base.model import Model
from streamml.base.protocol import Data, Encoded
from streamml.core.arrays import Array
from streamml.core.state import Part
from streamml.features.batches import Batch, Matrix, as_dicts
from streamml.features.cells import Cells
from streamml.features.dense import DenseColumns
from streamml.snapshot.columns import CategoryNames, without_bags

MAX_COLUMNS = 4096


class EncodedTable(Encoded):
    """It also carries what `admit` needs to name categories."""

    batch: Batch
    cells: Cells


class TableModel(Model):
    _parts = {"_dense": Part(), "_names": Part()}

    def _start_columns(self) -> None:
        self._dense, self._names = DenseColumns(MAX_COLUMNS), CategoryNames()
        self._category_places: tuple[int, list[tuple[int, str]]] = (0, [])

    @property
    def encoding(self) -> Hashable:
        return super().encoding, type(self)._data

    def admit(self, encoded: Encoded, rows: Array | None = None) -> None:
        with self._lock:
            super().admit(encoded, rows)
            if isinstance(encoded, EncodedTable):
                chosen = np.arange(encoded.data.num_rows) if rows is None else np.flatnonzero(rows)
                self._names.learn(
                    encoded.cells, chosen, lambda some: self._feature_names(encoded.batch, some)
                )

    def _feature_names(self, batch: Batch, rows: list[int]) -> list[dict[int, str]]:
        if isinstance(batch, Matrix):
            batch = batch.to_arrow()
        picked = [batch[row] for row in rows] if isinstance(batch, list) else batch.take(rows)
        return [self._encoder.feature_names(x) for x in as_dicts(picked)]

    def _data(self, cells: Cells) -> Data:
        return self._dense.encode(without_bags(cells))

    def _encode(self, batch: Batch) -> Encoded:
        cells, new_columns = self._encoder.cells(batch)
        encoded = EncodedTable(self._data(cells), new_columns)
        encoded.batch, encoded.cells = batch, cells
        return encoded

    def _encode_one(self, x: Mapping[Any, Any]) -> tuple[Data, dict[str, str] | None]:
        cells, new_columns = self._encoder.cells_one(x)
        return self._data(cells), new_columns

    def _admitted_row(self, x: Mapping[Any, Any]) -> Array:
        """A row that is about to be learned, with its new columns and categories recorded."""
        cells, new_columns = self._encoder.cells_one(x)
        places = self._dense
        row = places.row(without_bags(cells), learn=True)
        if new_columns:
            self._encoder.admit_one(new_columns)
        if self._category_places[0] != len(row):
            named = [(place, name) for place, name in enumerate(places.names) if places.categorical[place]]
            self._category_places = len(row), named
        if self._category_places[1] and self._names.lacks(self._category_places[1], row.tolist()):
            self._names.learn(cells, np.zeros(1, np.int64), lambda _: [self._encoder.feature_names(x)])
        return row

    def _learn_many(self, X: Any, y: Array | None, w: Any = None, classes: Sequence[Hashable] = ()) -> Array:
        with self._lock:
            sizes = self._names.sizes()
            try:
                return super()._learn_many(X, y, w, classes)
            except BaseException:
                self._names.truncate(sizes)
                raise
