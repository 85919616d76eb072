"""What the models of a document-word matrix share: mini-batches, transforms and top words."""

import abc
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from streamml.base.lexicon import WordModel
from streamml.core import lanes
from streamml.core.arrays import Array, read_only
from streamml.core.errors import require
from streamml.core.random import read_seed
from streamml.core.sizes import whole
from streamml.core.state import Part
from streamml.decomposition.counts import Counts, count_words, weigh_texts
from streamml.features.documents import Documents, concat_documents
from streamml.features.settings import Features

MAX_COMPONENTS = 1024
MAX_BATCH_SIZE = 1 << 16
MAX_CELLS = 1 << 31


def milestone(n_rows: int) -> int:
    """The count rounded down to five significant bits. Answers that are costly to refresh go by it."""
    dropped = max(n_rows.bit_length() - 5, 0)
    return n_rows >> dropped << dropped


class DocumentModel(WordModel):
    """Holds `_table`, with a row for each word of the lexicon and a column for each component."""

    _parts = {"_table": Part(), "_n_learned": Part(), "_waiting": Part()}
    tfidf: bool = False

    def __init__(
        self,
        n_components: int,
        batch_size: int,
        max_words: int,
        stop_words: str | Iterable[str] | None,
        features: Features | None,
        seed: int | None,
    ) -> None:
        super().__init__(max_words, stop_words, features)
        self.n_components = whole("n_components", n_components, 1, MAX_COMPONENTS)
        self.batch_size = whole("batch_size", batch_size, 1, MAX_BATCH_SIZE)
        self.seed = read_seed(seed)
        require(self.max_words * self.n_components <= MAX_CELLS, "use fewer max_words or n_components")
        self._table = lanes.padded(self.max_words, self._width())
        self._n_learned = 0
        self._pieces: list[Documents] = []
        self._n_waiting = 0
        self._draft: Self | None = None
        self._marks = np.zeros(self.max_words, np.int64)

    @abc.abstractmethod
    def _step(self, counts: Counts, new_rows: Array) -> None:
        """Learn one mini-batch, which `_n_learned` does not count yet. The `new_rows` changed hands."""

    @abc.abstractmethod
    def _transform(self, counts: Counts) -> Array:
        """Each document's weight on each component."""

    @abc.abstractmethod
    def _strengths(self) -> Array: ...

    @abc.abstractmethod
    def _components(self) -> Array:
        """(words held, components)."""

    def flush(self) -> None:
        """Learn the documents that wait for their mini-batch to fill, as at the end of a stream."""
        with self._lock:
            if self._pieces:
                documents, self._pieces, self._n_waiting = concat_documents(self._pieces), [], 0
                self._draft = None
                self._step(*self._counted(documents, learn=True))
                self._n_learned += documents.num_rows

    @property
    def vocabulary(self) -> list[str]:
        """The words held, in the order of the columns of `components`."""
        with self._lock:
            lexicon = self._answering()._lexicon
            return lexicon.words(np.arange(lexicon.used))

    @property
    def components(self) -> Array:
        """A row for each component, and a column for each word of `vocabulary`."""
        with self._lock:
            return self._answering()._components().T.copy()

    @property
    def shares(self) -> Array:
        """How much of what the model explains is due to each component. They add up to 1."""
        with self._lock:
            strengths = self._answering()._strengths()
            return strengths / (strengths.sum() or 1.0)

    def top_words(self, n: int = 10) -> dict[int, list[str]]:
        """For each component in use, the `n` words that mark it most."""
        n = whole("n", n, 1, 1 << 24)
        with self._lock:
            model = self._answering()
            scores = model._word_scores()
            best = {index: np.argsort(-scores[:, index], kind="stable")[:n] for index in model._in_use()}
            return {
                index: model._lexicon.words(rows[scores[rows, index] > 0]) for index, rows in best.items()
            }

    def describe(self) -> dict[str, Any]:
        with self._lock:
            topics = {str(index): " ".join(words) for index, words in self.top_words().items()}
            return {**super().describe(), "rows_learned": self._n_learned, "topics": topics}

    def _vectorise(self, documents: Documents) -> Array:
        model = self._answering()
        return model._transform(model._counted(documents)[0])

    def _answering(self) -> Self:
        """Until the first mini-batch is full, a draft that has learned the waiting documents answers."""
        if self._n_learned or not self._n_waiting:
            return self
        if self._draft is None or self._draft._n_learned != milestone(self._n_waiting):
            self._draft = self.clone()
            self._draft._learn(concat_documents(self._pieces).piece(0, milestone(self._n_waiting)))
            self._draft.flush()
        return self._draft

    def _due(self) -> int:
        """The size of the next mini-batch. The first must be large enough to start each component."""
        return self.batch_size if self._n_learned else max(self.batch_size, min(32 * self.n_components, 2048))

    def _width(self) -> int:
        return self.n_components

    def _word_scores(self) -> Array:
        return self._components()

    def _in_use(self) -> Iterable[int]:
        return range(self.n_components)

    def _learn(self, documents: Documents) -> None:
        documents, first = documents.without_empty(), 0
        while first < documents.num_rows:
            room = self._due() - self._n_waiting
            piece = documents.piece(first, first + room)
            first += room
            self._pieces.append(piece if piece.num_rows == room and not self._pieces else piece.compacted())
            self._n_waiting += piece.num_rows
            if piece.num_rows == room:
                self.flush()

    def _counted(self, documents: Documents, learn: bool = False) -> tuple[Counts, Array]:
        counts, new_rows = count_words(documents, self._lexicon, self._marks, learn)
        if self.tfidf:
            weigh_texts(counts, documents.is_text, self._lexicon, self._n_learned + learn * counts.num_rows)
        return counts, new_rows

    def _random(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self._n_learned])

    @property
    def _waiting(self) -> tuple[Array, ...]:
        return tuple(concat_documents(self._pieces))

    @_waiting.setter
    def _waiting(self, parts: tuple[Array, ...]) -> None:
        documents = Documents(*parts)
        documents.check()
        self._n_waiting = documents.num_rows
        self._pieces = [documents._replace(letters=read_only(documents.letters))] if self._n_waiting else []

    def _restored(self) -> None:
        self._draft = None
        require(
            self._n_learned >= 0 and self._n_waiting < self._due(), "the count of documents is out of bounds"
        )
        # Past this size, squares would overflow.
        require((np.abs(self._table[: self._lexicon.used]) < 1e150).all(), "a component is out of bounds")
