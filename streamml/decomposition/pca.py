"""Principal components of numeric columns, from their exact running covariance."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from river import base as river_base

from streamml.base.frames import frame_like
from streamml.base.model import Model
from streamml.base.protocol import Data, Encoded, Events
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.sizes import whole
from streamml.core.state import Part
from streamml.decomposition.base import milestone
from streamml.decomposition.covariance import Scatter, stacked
from streamml.features.batches import Batch, blocks
from streamml.features.dense import DenseColumns
from streamml.features.encoder import Encoder
from streamml.features.hashing import text_key
from streamml.features.settings import Features

MAX_COLUMNS = 4096


class _Axes(NamedTuple):
    n_rows: int
    mean: Array
    components: Array  # (components, columns)
    variances: Array
    total_variance: float


class PCA(Model, river_base.Transformer):
    """The directions of largest variance (Pearson 1901): the leading eigenvectors of the covariance.

    The covariance is kept whole, so nothing is lost to truncation; the eigenvectors are found when asked for.
    Numeric columns are used as they are, and others are left out. An absent value counts as the mean.

    Parameters
    ----------
    n_components
        Beyond the rank of the data, components are 0.
    whiten
        Give each component unit variance.
    batch_size
        Rows are added to the covariance this many at a time.

    Examples
    --------
    >>> model = PCA(n_components=1)
    >>> model.learn_many([{"a": step, "b": 2 * step} for step in range(10)])
    >>> round(abs(model.transform_one({"a": 5.5, "b": 11})[0]), 3), model.explained_variance_ratio.round(3)
    (2.236, array([1.]))
    """

    _parts = {"_columns": Part(), "_learned": Part(), "_waiting": Part(grows=True)}

    def __init__(
        self,
        n_components: int = 2,
        whiten: bool = False,
        batch_size: int = 1024,
        features: Features | None = None,
    ) -> None:
        Model.__init__(self, features)
        # Unscaled features refuse numbers whose squares would overflow.
        self._encoder = Encoder(self.features.clone({"scale": False}))
        self.n_components, self.whiten = whole("n_components", n_components, 1, MAX_COLUMNS), bool(whiten)
        self.batch_size = whole("batch_size", batch_size, 1, 1 << 16)
        self._columns = DenseColumns(MAX_COLUMNS, categories=False)
        self._learned: tuple[Any, ...] = (0, np.zeros(0), np.zeros(0), np.zeros((0, 0)))  # a `Scatter`
        self._pieces: list[Array] = []
        self._n_waiting = 0
        self._cached: _Axes | None = None

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        with self._lock:
            cells, new_columns = self._encoder.cells_one(x)
            row = self._columns.row(cells, learn=True)
            if new_columns:
                self._encoder.admit_one(new_columns)
            self._add(row[None])

    def learn_many(self, X: Any) -> None:
        """The same as `learn_one` on each row in turn, except that one bad row stops them all."""
        self._learn_many(X, None)

    def transform_one(self, x: Mapping[Any, Any]) -> dict[int, float]:
        with self._lock:
            return dict(
                enumerate(self._project(self._columns.row(self._encoder.cells_one(x)[0])[None])[0].tolist())
            )

    def transform_many(self, X: Any) -> Any:
        with self._lock:
            pieces = [
                self._project(self._columns.matrix(block.data)) for _, block in self._encode_blocks(blocks(X))
            ]
        return frame_like(X, range(self.n_components), stacked(pieces, self.n_components))

    def run(self, data: Data, events: Events) -> Array:
        """Only `learn_many` calls this, with an event for each row."""
        with self._lock:
            self._columns.learn(data, events.rows)
            self._add(self._columns.matrix(data))
        return np.empty((len(events.rows), 0))

    @property
    def names(self) -> list[str]:
        """The columns, in the order of `components`."""
        with self._lock:
            return self._columns.names[: len(self._axes().mean)]

    @property
    def components(self) -> Array:
        """A unit row for each component."""
        return self._axes().components.copy()

    @property
    def explained_variance(self) -> Array:
        return self._axes().variances.copy()

    @property
    def explained_variance_ratio(self) -> Array:
        axes = self._axes()
        return axes.variances / (axes.total_variance or 1.0)

    def describe(self) -> dict[str, Any]:
        with self._lock:
            facts = {
                "model": "PCA",
                "columns": self.columns,
                "rows_learned": self._learned[0] + self._n_waiting,
            }
            return facts | {"explained_variance_ratio": self.explained_variance_ratio.tolist()}

    def _encode(self, batch: Batch) -> Encoded:
        cells, new_columns = self._encoder.cells(batch)
        return Encoded(self._columns.encode(cells), new_columns)

    def _add(self, rows: Array) -> None:
        if not rows.size or np.isnan(rows[:, 0].sum()):
            rows = rows[~np.isnan(rows).all(axis=1)]
        while len(rows) >= (room := self.batch_size - self._n_waiting):
            batch = stacked([*self._pieces, rows[:room]], rows.shape[1]) if self._pieces else rows[:room]
            self._learned = Scatter(*self._learned).plus(Scatter.of(batch))
            self._pieces, self._n_waiting, rows = [], 0, rows[room:]
        if len(rows):
            self._pieces.append(rows.copy())
            self._n_waiting += len(rows)

    def _project(self, rows: Array) -> Array:
        axes = self._axes()
        deviations = rows[:, : len(axes.mean)] - axes.mean
        deviations[np.isnan(deviations)] = 0.0
        scores: Array = deviations @ axes.components.T
        return scores / np.sqrt(np.where(axes.variances > 0, axes.variances, 1.0)) if self.whiten else scores

    def _axes(self) -> _Axes:
        from scipy.linalg import eigh

        with self._lock:
            n_rows = max(milestone(self._learned[0] + self._n_waiting), self._learned[0])
            if self._cached is not None and self._cached.n_rows == n_rows:
                return self._cached
            scatter = Scatter(*self._learned)
            if n_rows > scatter.n_rows:
                scatter = scatter.plus(Scatter.of(self._waiting[: n_rows - scatter.n_rows]))
            width, covariance = len(scatter.mean), scatter.products / max(n_rows - 1, 1)
            variances, components = np.zeros(self.n_components), np.zeros((self.n_components, width))
            if count := min(self.n_components, width):
                values, vectors = eigh(
                    covariance, subset_by_index=(width - count, width - 1), check_finite=False
                )
                # Signs go by a fixed direction, so that they do not flip under a learner further down.
                signs = np.copysign(
                    1.0, np.array([text_key(name) for name in self._columns.names[:width]]) @ vectors
                )
                real = values > 1e-15 * values[-1]
                variances[:count], components[:count] = (
                    (values * real)[::-1],
                    (vectors * signs * real).T[::-1],
                )
            self._cached = _Axes(n_rows, scatter.mean, components, variances, float(covariance.trace()))
            return self._cached

    @property
    def _waiting(self) -> Array:
        return stacked(self._pieces, self._columns.width)

    @_waiting.setter
    def _waiting(self, rows: Array) -> None:
        self._pieces, self._n_waiting = [rows] if len(rows) else [], len(rows)

    def _merge_parts(self, others: Sequence[Self], base: Self) -> dict[str, Any]:
        require(not base._columns.width, "PCA merges only models that started untrained")
        parts = {name: self._merge_part(name, others, base) for name in ("_encoder", "_columns")}
        columns, total = parts["_columns"], Scatter(*base._learned)
        for other in others:
            own = Scatter(*other._learned).plus(Scatter.of(other._waiting))
            total = total.plus(own.moved(columns.places_of(other._columns.names), columns.width))
        return parts | {"_learned": total}

    def _restored(self) -> None:
        n_rows, *arrays = self._learned
        width, limit = len(arrays[0]), self._columns.width
        sound = [np.shape(part) for part in arrays] == [(width,), (width,), (width, width)] and width <= limit
        sound &= isinstance(n_rows, int) and n_rows >= 0 and all(np.isfinite(part).all() for part in arrays)
        sound &= self._n_waiting < self.batch_size and all(rows.shape[1] == limit for rows in self._pieces)
        sound &= bool(np.all(arrays[0] >= 0))
        # NaN is an absent value. Past these sizes, squares would overflow.
        sound &= not any((np.abs(part) > 1e150).any() for part in (*self._pieces, *arrays[:2]))
        require(sound and (np.abs(arrays[2]) < 1e300).all(), "the covariance has the wrong form")
        self._cached = None
