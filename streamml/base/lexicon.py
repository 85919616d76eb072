"""A bounded vocabulary that keeps the frequent words, and the base of models that learn words."""

import abc
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from river import base as river_base

from streamml.base.frames import frame_like
from streamml.core.arrays import Array
from streamml.core.errors import BadRowsError, require
from streamml.core.jit import helper
from streamml.core.sizes import whole
from streamml.core.slots import Slots
from streamml.core.state import Part, Stateful
from streamml.features.document_reader import DocumentReader
from streamml.features.documents import MAX_WORD_BYTES, NO_DOCUMENTS, Documents
from streamml.features.hashing import text_key
from streamml.features.settings import Features
from streamml.features.stop_words import ENGLISH

MAX_WORDS = 1 << 24
MAX_KEPT_BLOCKS = 32  # a longer input is read twice, to check and to learn, so that memory stays flat


class Lexicon(Slots):
    """`Slots` for words, with each row's spelling."""

    _parts = {"spellings": Part()}

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        self.spellings = np.zeros((capacity, MAX_WORD_BYTES), np.uint8)

    def words(self, rows: Array) -> list[str]:
        return [
            word.decode(errors="replace")
            for word in self.spellings[rows].view(f"S{MAX_WORD_BYTES}")[:, 0].tolist()
        ]

    def row_of(self, word: str) -> int:
        """The row of the word as written, or else of its lower case, or -1."""
        rows = self.rows_of(np.array([text_key(str(word)), text_key(str(word).lower())]))
        return int(rows[0] if rows[0] >= 0 else rows[1])


@helper
def note_spelling(spellings: Array, row: int, documents: Documents, entry: int) -> None:
    first, end = documents.spans[entry, 0], documents.spans[entry, 1]
    for at in range(MAX_WORD_BYTES):
        spellings[row, at] = documents.letters[first + at] if first + at < end else 0


class WordModel(Stateful, river_base.Transformer):
    """Learns from documents without labels."""

    _parts = {"_lexicon": Part()}
    _lowest_count: ClassVar[float | None] = 0.0

    def __init__(
        self, max_words: int, stop_words: str | Iterable[str] | None, features: Features | None
    ) -> None:
        require(features is None or isinstance(features, Features), "features must be a streamml.Features")
        self.max_words, self.features = whole("max_words", max_words, 1, MAX_WORDS), features or Features()
        named = isinstance(stop_words, str)
        require(not named or stop_words == "english", 'stop_words must be "english", None or a list of words')
        listed = ENGLISH if named else tuple(sorted({str(word).lower() for word in stop_words or ()}))
        self.stop_words = stop_words if named else listed or None
        self._reader = DocumentReader(self.features, listed, self._lowest_count)
        self._lexicon = Lexicon(self.max_words)

    @abc.abstractmethod
    def _learn(self, documents: Documents) -> None:
        """This cannot fail. The caller holds `_lock`."""

    @abc.abstractmethod
    def _vectorise(self, documents: Documents) -> Array:
        """A row for each document, which does not depend on the others."""

    def learn_one(self, x: Any) -> None:
        """Learn from a text, a list of words, or a dict. An empty document changes nothing."""
        with self._lock:
            self._learn(self._reader.one(x))

    def learn_many(self, X: Any) -> None:
        """`learn_one` on each row of a frame, a matrix or a sequence. One bad row stops them all."""
        with self._lock:
            kept: list[Documents] = []
            for index, documents in enumerate(self._read(X)):
                kept = [*kept, documents] if index < MAX_KEPT_BLOCKS else []
            for documents in kept or self._read(X):
                self._learn(documents)

    def transform_one(self, x: Any) -> dict[int, float]:
        """The document's numbers. Unknown words do not count."""
        with self._lock:
            return dict(enumerate(self._vectorise(self._reader.one(x))[0].tolist()))

    def transform_many(self, X: Any) -> Any:
        """`transform_one` for each row, in X's own kind of frame. A sparse matrix gets an array."""
        with self._lock:
            values = np.concatenate([self._vectorise(NO_DOCUMENTS), *map(self._vectorise, self._read(X))])
        like = (
            pa.table({})
            if isinstance(X, pa.Array | pa.ChunkedArray)
            else values
            if hasattr(X, "tocsr")
            else X
        )
        return frame_like(like, range(values.shape[1]), values)

    def describe(self) -> dict[str, Any]:
        """Plain facts about the model, for `streamml inspect`."""
        return {"model": type(self).__name__, "words_held": self._lexicon.used}

    def _more_tags(self) -> set[str]:
        return {river_base.tags.TEXT_INPUT} if self.features.text or self._lowest_count is None else set()

    def _read(self, X: Any) -> Iterator[Documents]:
        start = 0
        for n_rows, read in self._reader.many(X):
            try:
                yield read()
            except BadRowsError as error:
                raise BadRowsError({start + row: why for row, why in error.reasons.items()}) from None
            start += n_rows
