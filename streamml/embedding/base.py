"""What the word-vector models share: state, neighbours and export."""

import os
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamml.base.lexicon import WordModel
from streamml.core import lanes
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.files import replacing
from streamml.core.random import read_seed
from streamml.core.sizes import whole
from streamml.core.slots import COUNT, Slots
from streamml.core.state import Part
from streamml.embedding import kernel
from streamml.features.documents import Documents
from streamml.features.settings import Features
from streamml.optim.settings import within

MAX_CELLS = 1 << 31


class WordVectors(WordModel):
    """Subclasses call `_configure` once. A word has a vector from its `min_count`-th occurrence."""

    _parts = {f"_{name}": Part() for name in (*kernel.Weights._fields, "pairs")}
    _lowest_count = None

    def __init__(
        self,
        dimensions: int,
        window: int,
        min_count: int,
        lr: float,
        max_words: int,
        stop_words: str | Iterable[str] | None,
        features: Features | None,
        seed: int | None,
    ) -> None:
        super().__init__(max_words, stop_words, features)
        self.dimensions, self.window = (
            whole("dimensions", dimensions, 1, 4096),
            whole("window", window, 1, 1000),
        )
        self.min_count, self.lr = (
            whole("min_count", min_count, 1, 10**9),
            within("lr", lr, high=1, open_ends="low"),
        )
        self.seed = read_seed(seed)
        require(self.max_words * self.dimensions <= MAX_CELLS, "use fewer max_words or dimensions")

    def _configure(self, noise_size: int = 0, max_pairs: int = 1, **plan: Any) -> None:
        self._plan = kernel.Plan(
            self.dimensions, self.window, self.min_count, lr=self.lr, seed=self.seed, **plan
        )
        self._vectors = lanes.padded(2 * self.max_words, self.dimensions, np.float32)
        self._extras = np.zeros((2 * self.max_words, 2), np.float32)
        self._counters, self._noise = np.zeros(3, np.int64), np.zeros(noise_size, np.int32)
        self._pairs = Slots(max_pairs)
        self._listing: tuple[Array, Array] | None = None

    @property
    def vocabulary(self) -> list[str]:
        """The words that have vectors, most frequent first."""
        with self._lock:
            return self._lexicon.words(self._listed_rows())

    def vector(self, word: str) -> Array:
        """The word's vector; zeros for an unknown word."""
        with self._lock:
            return self._vectors_of(np.array([self._lexicon.row_of(word)]))[0]  # type: ignore[no-any-return]

    def most_similar(
        self, positive: str | Iterable[str], n: int = 10, negative: str | Iterable[str] = ()
    ) -> list[tuple[str, float]]:
        """The `n` words, and their cosines, nearest to the `positive` words less the `negative` ones.

        Unknown words add nothing, and if all are unknown there is no answer.
        """
        n = whole("n", n, 1, 1 << 24)
        added, taken = ([words] if isinstance(words, str) else list(words) for words in (positive, negative))
        with self._lock:
            asked = np.array([self._lexicon.row_of(word) for word in added + taken], np.int64)
            signs = np.repeat(np.array([1, -1], np.float32), [len(added), len(taken)])
            direction = _unit(signs @ _unit(self._vectors_of(asked)))
            if not direction.any():
                return []
            if self._listing is None:
                self._listing = (rows := self._listed_rows()), _unit(self._vectors_of(rows))
            rows, units = self._listing
            cosines, wanted = units @ direction, min(n + len(asked), len(rows))
            best = np.argpartition(-cosines, wanted - 1)[:wanted]
            best = best[np.argsort(-cosines[best], kind="stable")]
            best = best[~np.isin(rows[best], asked)][:n]
            return list(zip(self._lexicon.words(rows[best]), cosines[best].tolist(), strict=True))

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write word2vec's text format, most frequent word first. White space within a word becomes `_`."""
        with self._lock:
            rows = self._listed_rows()
            words, vectors = self._lexicon.words(rows), self._vectors_of(rows)
        line = "%s" + " %.9g" * self.dimensions + "\n"
        with replacing(path) as file:
            file.write(f"{len(words)} {self.dimensions}\n".encode())
            for word, vector in zip(words, vectors, strict=True):
                file.write((line % (re.sub(r"\s", "_", word), *vector.tolist())).encode())

    def _vectorise(self, documents: Documents) -> Array:
        """The mean vector of each document's known words."""
        from scipy import sparse

        rows, columns = np.unique(self._lexicon.rows_of(documents.keys), return_inverse=True)
        uses = sparse.csr_array(
            (documents.counts, columns, documents.starts), (documents.num_rows, len(rows))
        )
        return uses @ self._vectors_of(rows) / np.maximum(uses @ self._has_vector(rows), 1.0)[:, None]  # type: ignore[no-any-return]

    def _has_vector(self, rows: Array) -> Array:
        return (rows >= 0) & (self._lexicon.counts[rows, COUNT] >= self.min_count)  # type: ignore[no-any-return]

    def _listed_rows(self) -> Array:
        rows = np.flatnonzero(self._has_vector(np.arange(self._lexicon.used)))
        return rows[np.argsort(-self._lexicon.counts[rows, COUNT], kind="stable")]

    def _vectors_of(self, rows: Array) -> Array:
        """A word's two vectors, as a centre and as a neighbour, add up to a better one than either."""
        vectors = self._vectors[2 * rows, : self.dimensions] + self._vectors[2 * rows + 1, : self.dimensions]
        return np.where(self._has_vector(rows)[:, None], vectors, 0)

    def _learn(self, documents: Documents) -> None:
        lexicon, self._listing = self._lexicon, None
        arguments = lexicon.directory, lexicon.spellings, self._pairs.directory, self._scratch()
        kernel.learn_documents(
            self._plan, self._weights(), *arguments, documents, np.empty(len(documents.keys), np.int64)
        )

    def _weights(self) -> kernel.Weights:
        return kernel.Weights(self._vectors, self._extras, self._counters, self._noise)

    def _scratch(self) -> kernel.Scratch:
        size = self._plan.negative + 1
        return kernel.Scratch(
            np.zeros_like(self._vectors[:1]), np.empty(size, np.int64), np.empty(size, np.float32)
        )

    def _restored(self) -> None:
        sound = ((self._noise >= 0) & (self._noise < self.max_words)).all()
        sound &= np.isfinite(self._extras).all() and (self._extras[:, kernel.SQUARES] >= 0).all()
        sound &= ((self._counters >= 0) & (self._counters < 1 << 62)).all()
        require(
            sound and np.isfinite(self._vectors[: 2 * self._lexicon.used]).all(),
            "the vectors are out of bounds",
        )
        self._listing = None


def _unit(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
