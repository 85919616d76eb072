"""Non-negative matrix factorisation by mini-batches."""

from collections.abc import Iterable

import numpy as np

from streamml.core import lanes
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.jit import kernel
from streamml.core.lanes import add_scaled
from streamml.core.state import Part
from streamml.decomposition.base import DocumentModel
from streamml.decomposition.counts import Counts
from streamml.features.settings import Features

FIRST_ROUNDS = 25  # the first mini-batch gets this many times the alternations of a later one
MAX_RESTARTS = 8
MAX_SWEEPS = 100
TOLERANCE = 1e-3  # of a row's last sweep, against its first
MEMORY = 1.0  # the n-th document weighs n ** MEMORY, as early weights came from poor components


class NMF(DocumentModel):
    """`x ≈ h @ components` in least squares, with nothing negative (Mairal et al. 2010).

    Each mini-batch finds its weights `h` and adds to the sums `A = sum(h' h)` and `B = sum(x' h)`. Coordinate
    descent on `A` and `B` then moves the components. A negative input is an error. `tfidf` is as in `LSA`,
    and the other parameters are `LDA`'s.

    Examples
    --------
    >>> model = NMF(n_components=2)
    >>> model.learn_many([{"tea": 2, "milk": 1}, {"gin": 3}, {"tea": 4, "milk": 2, "gin": 3}] * 3)
    >>> sorted(model.top_words(1).values())
    [['gin'], ['tea']]
    """

    _parts = {"_squares": Part(), "_products": Part()}

    def __init__(
        self,
        n_components: int = 10,
        tfidf: bool = True,
        batch_size: int = 512,
        max_words: int = 100_000,
        stop_words: str | Iterable[str] | None = "english",
        features: Features | None = None,
        seed: int | None = 0,
    ) -> None:
        super().__init__(n_components, batch_size, max_words, stop_words, features, seed)
        self.tfidf = bool(tfidf)
        self._squares, self._products = (
            lanes.padded(self._table.shape[1], self.n_components),
            lanes.padded(self.max_words, self.n_components),
        )
        self._gram: Array | None = None

    def _step(self, counts: Counts, new_rows: Array) -> None:
        self._table[new_rows] = self._products[new_rows] = 0.0
        used, batch = self._lexicon.used, counts.matrix()
        table, products = self._table[:used], self._products[:used]
        weights = lanes.padded(counts.num_rows, self.n_components)
        rounds = 4 if used <= counts.num_rows else 1  # an alternation takes time for every word held
        if not self._n_learned:
            table[counts.words, : self.n_components] = batch.T @ counts.groups(self.n_components)
            for _ in range(FIRST_ROUNDS * rounds):
                _descend(weights, table.T @ table, batch @ table[counts.words], 5)
                products[counts.words] = batch.T @ weights
                _descend(table, weights.T @ weights, products, 3)
        energies = counts._replace(values=counts.values**2).sparse().sum(axis=1)
        kept = self._kept(counts.num_rows, float(energies.sum()))
        self._squares *= kept
        products *= kept
        for turn in range(MAX_RESTARTS + 1):
            gram, targets = table.T @ table, batch @ table[counts.words]
            _descend(weights, gram, targets, MAX_SWEEPS)
            misfits = energies - (weights * targets).sum(axis=1)
            strengths = ((self._squares.diagonal() + (weights**2).sum(axis=0)) * gram.diagonal())[
                : self.n_components
            ]
            if turn == MAX_RESTARTS or misfits.max() <= strengths.min() + 1e-6 * energies.max():
                break
            self._restart(int(strengths.argmin()), counts, int(misfits.argmax()))
            weights[:] = 0.0
        squares, earlier = self._squares, products[counts.words]
        for turn in range(rounds):
            if turn:
                _descend(weights, table.T @ table, batch @ table[counts.words], 5)
            self._squares, products[counts.words] = squares + weights.T @ weights, earlier + batch.T @ weights
            _descend(table, self._squares, products, 3)
        self._gram = None

    def _kept(self, n_rows: int, energy: float) -> float:
        """The share of the sums to keep. A few huge documents must not fade before a run of small ones."""
        by_rows = self._n_learned / (self._n_learned + n_rows)
        self._gram = None  # the table has lost the rows that changed hands
        explained = float((self._squares * self._gram_and_lengths()[0]).sum())
        return float(max(by_rows, explained / (explained + energy or 1.0)) ** MEMORY)

    def _restart(self, component: int, counts: Counts, document: int) -> None:
        """A component that explains less than one document leaves unexplained becomes that document."""
        used, entries = self._lexicon.used, slice(*counts.starts[document : document + 2])
        self._table[:used, component] = self._products[:used, component] = 0.0
        self._squares[component] = self._squares[:, component] = 0.0
        self._table[counts.words[counts.columns[entries]], component] = counts.values[entries]

    def _gram_and_lengths(self) -> tuple[Array, Array]:
        if self._gram is None:
            table = self._table[: self._lexicon.used]
            self._gram = table.T @ table
        return self._gram, np.sqrt(self._gram.diagonal()[: self.n_components])

    def _transform(self, counts: Counts) -> Array:
        weights, (gram, lengths) = lanes.padded(counts.num_rows, self.n_components), self._gram_and_lengths()
        _descend(weights, gram, counts.sparse() @ self._table[counts.words], MAX_SWEEPS)
        return weights[:, : self.n_components] * lengths

    def _strengths(self) -> Array:
        return self._squares.diagonal()[: self.n_components] * self._gram_and_lengths()[1] ** 2  # type: ignore[no-any-return]

    def _components(self) -> Array:
        lengths = self._gram_and_lengths()[1]
        return self._table[: self._lexicon.used, : self.n_components] / np.where(lengths > 0, lengths, 1.0)

    def _restored(self) -> None:
        super()._restored()
        sums = self._squares, self._products[: self._lexicon.used]
        require(all(np.isfinite(part).all() for part in sums), "a sum is not finite")
        self._gram = None


@kernel
def _descend(rows: Array, gram: Array, targets: Array, max_sweeps: int) -> None:
    """Move each row `r` towards the `r >= 0` that minimises `r @ gram @ r / 2 - r @ target`."""
    width = rows.shape[1]
    pull, inverse = np.empty((1, width)), np.zeros(width)
    for index in range(width):
        inverse[index] = 1.0 / gram[index, index] if gram[index, index] > 1e-300 else 0.0
    for row in range(len(rows)):
        for index in range(width):
            pull[0, index] = targets[row, index]
        for index in range(width):
            if rows[row, index] != 0.0:
                add_scaled(pull, 0, -rows[row, index], gram, index)
        first_gain = 0.0
        for _ in range(max_sweeps):
            gain = 0.0
            for index in range(width):
                change = max(pull[0, index] * inverse[index], -rows[row, index])
                if change != 0.0:
                    rows[row, index] += change
                    gain += change * change * gram[index, index]
                    add_scaled(pull, 0, -change, gram, index)
            first_gain = first_gain or gain
            if gain <= TOLERANCE**2 * first_gain:
                break
