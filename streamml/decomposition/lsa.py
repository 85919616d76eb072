"""Latent semantic analysis: a truncated singular value decomposition, updated by mini-batches."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamml.core.arrays import Array
from streamml.decomposition.base import DocumentModel
from streamml.decomposition.counts import Counts
from streamml.features.settings import Features

POWER_STEPS = 2
BLOCK_WORDS = 1024  # rotated at a time, so that the copy stays in the cache


class LSA(DocumentModel):
    """The leading right singular vectors of the document-word matrix (Deerwester et al. 1990).

    The documents so far are summed up by a few rows `S V'`. Each mini-batch is stacked under them, and the
    stack is cut back to that rank (Zha and Simon 1999), here by subspace iteration. A component keeps its
    sign from one step to the next.

    With `tfidf` a text's counts become `(1 + log count) * idf` at unit length; numbers are always used as
    they are, and may be negative. The other parameters are `LDA`'s.

    Examples
    --------
    >>> model = LSA(n_components=2)
    >>> model.learn_many(["goal goal match"] * 3 + ["vote vote party"] * 2)
    >>> model.top_words(2)
    {0: ['goal', 'match'], 1: ['vote', 'party']}
    """

    _lowest_count = -np.inf

    def __init__(
        self,
        n_components: int = 10,
        tfidf: bool = True,
        batch_size: int = 1024,
        max_words: int = 100_000,
        stop_words: str | Iterable[str] | None = "english",
        features: Features | None = None,
        seed: int | None = 0,
    ) -> None:
        super().__init__(n_components, batch_size, max_words, stop_words, features, seed)
        self.tfidf = bool(tfidf)
        self._lengths: Array | None = None

    @property
    def singular_values(self) -> Array:
        with self._lock:
            return self._answering()._singular_values().copy()

    def _width(self) -> int:
        return self.n_components + 10  # spare directions may yet grow into leading ones

    def _step(self, counts: Counts, new_rows: Array) -> None:
        self._table[new_rows], self._lengths = 0.0, None
        sketch, batch = self._table[: self._lexicon.used], counts.matrix()
        rank, inner, across = sketch.shape[1], sketch.T @ sketch, batch @ sketch[counts.words]

        def times_gram(left: Array) -> Array:
            """`stack @ stack.T @ left`, without forming either."""
            top, bottom = left[:rank], left[rank:]
            return np.vstack([inner @ top + across.T @ bottom, across @ top + batch @ (batch.T @ bottom)])

        # The old directions, with noise as large as is needed to find new ones.
        image = np.vstack([inner, across])
        noise = self._random().standard_normal(image.shape) / np.sqrt(len(image))
        image = image / (np.linalg.norm(image, axis=0) + 1e-300) + 0.1 * noise
        for _ in range(POWER_STEPS + (0 if self._n_learned else 3)):
            image = times_gram(_orthonormal(image))
        left = _orthonormal(image)
        top, bottom, rotation = (
            left[:rank],
            left[rank:],
            np.linalg.eigh(left.T @ times_gram(left))[1][:, ::-1],
        )
        agreement = np.diagonal((inner @ top + across.T @ bottom) @ rotation)  # with the old components
        rotation = rotation * np.copysign(
            1.0, agreement if self._n_learned else bottom.sum(axis=0) @ rotation
        )
        turn = top @ rotation
        for start in range(0, len(sketch), BLOCK_WORDS):
            sketch[start : start + BLOCK_WORDS] @= turn
        sketch[counts.words] += batch.T @ (bottom @ rotation)

    def _singular_values(self) -> Array:
        if self._lengths is None:
            lengths = np.linalg.norm(self._table[: self._lexicon.used, : self.n_components], axis=0)
            self._lengths = np.where(lengths > 1e-7 * lengths.max(), lengths, 0.0)  # the rest is rounding
        return self._lengths

    def _directions(self, words: Any) -> Array:
        lengths = self._singular_values()
        return self._table[words, : self.n_components] / np.where(lengths > 0, lengths, np.inf)

    def _transform(self, counts: Counts) -> Array:
        return counts.sparse() @ self._directions(counts.words)  # type: ignore[no-any-return]

    def _strengths(self) -> Array:
        return self._singular_values() ** 2

    def _components(self) -> Array:
        return self._directions(slice(self._lexicon.used))

    def _word_scores(self) -> Array:
        """A component has two ends; the heavier one names it."""
        components = self._components()
        return components * np.sign((components * np.abs(components)).sum(axis=0))  # type: ignore[no-any-return]

    def _restored(self) -> None:
        super()._restored()
        self._lengths = None


def _orthonormal(columns: Array) -> Array:
    # Not SciPy's, whose BLAS has threads of its own that would contend with NumPy's between products.
    return np.linalg.qr(columns)[0]
