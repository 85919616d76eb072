"""Documents: rows as words in order, with their spellings, for models that name the words they learn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamml.core.arrays import Array, read_only
from streamml.core.errors import BadRowsError, require
from streamml.core.jit import kernel, lean_kernel
from streamml.core.slots import Directory, find
from streamml.features.cells import MAX_ROW_ENTRIES
from streamml.features.hashing import murmur3
from streamml.features.rows import starts_from_lengths
from streamml.features.strings import Strings

MAX_WORD_BYTES = 64
MAX_COUNT = 1e30  # so that sums of squares of sums stay finite


class Documents(NamedTuple):
    """Document `i` is entries `starts[i]:starts[i + 1]`: a text's words, or a row's numeric columns."""

    starts: Array  # int64
    is_text: Array  # bool, by document
    keys: Array  # uint32
    counts: Array  # float64: 1 for a word of a text
    spans: Array  # int64, (entries, 2): where the word is spelled in `letters`
    letters: Array  # uint8, read-only

    @property
    def num_rows(self) -> int:
        return len(self.is_text)

    def piece(self, first: int, end: int) -> "Documents":
        """These documents, as a view."""
        starts = self.starts[first : end + 1]
        entries = (part[starts[0] : starts[-1]] for part in (self.keys, self.counts, self.spans))
        return Documents(starts - starts[0], self.is_text[first:end], *entries, self.letters)  # type: ignore[call-arg]

    def without_empty(self) -> "Documents":
        kept = self.starts[1:] > self.starts[:-1]
        if kept.all():
            return self
        return self._replace(starts=np.append(0, self.starts[1:][kept]), is_text=self.is_text[kept])

    def compacted(self) -> "Documents":
        """A copy that holds nothing else, and is the same wherever the documents came from."""
        spans, letters = _gather_letters(self.spans, self.letters)
        return Documents(*(part.copy() for part in self[:4]), spans, read_only(letters))  # type: ignore[call-arg]

    def check(self) -> None:
        """Refuse loaded arrays that a kernel could not read safely."""
        forms = [[(part.dtype, part.ndim, part.shape[1:]) for part in one] for one in (self, NO_DOCUMENTS)]
        require(forms[0] == forms[1], "documents have the wrong form")
        sizes = {len(self.keys), len(self.counts), len(self.spans), *self.starts[-1:].tolist()}
        sound = len(sizes) == 1 and len(self.starts) == self.num_rows + 1 and self.starts[0] == 0
        sound &= bool(
            (self.starts[1:] >= self.starts[:-1]).all() and (np.abs(self.counts) <= MAX_COUNT).all()
        )
        first, end = self.spans.T
        sound &= bool(((first >= 0) & (first <= end) & (end <= len(self.letters))).all())
        require(sound, "documents are out of bounds")


NO_DOCUMENTS = Documents(
    np.zeros(1, np.int64),
    np.empty(0, bool),
    np.empty(0, np.uint32),
    np.empty(0),
    np.empty((0, 2), np.int64),
    read_only(np.empty(0, np.uint8)),
)


def concat_documents(pieces: Sequence[Documents]) -> Documents:
    if len(pieces) < 2:
        return pieces[0] if pieces else NO_DOCUMENTS
    shifts = starts_from_lengths(np.array([len(piece.letters) for piece in pieces]))
    return Documents(
        starts_from_lengths(np.concatenate([piece.starts[1:] - piece.starts[:-1] for piece in pieces])),
        np.concatenate([piece.is_text for piece in pieces]),
        np.concatenate([piece.keys for piece in pieces]),
        np.concatenate([piece.counts for piece in pieces]),
        np.concatenate([piece.spans + shift for piece, shift in zip(pieces, shifts, strict=False)]),
        read_only(np.concatenate([piece.letters for piece in pieces])),
    )


def from_words(words: Strings, starts: Array, stop_words: Directory) -> Documents:
    """Texts that are split already. Stop words and overlong words are left out."""
    size = len(words.offsets)
    kept = np.zeros(len(starts), np.int64), np.empty(size, np.uint32), np.empty((size, 2), np.int64)
    _keep_words(words.data, words.offsets, starts, stop_words, *kept)
    starts, keys, spans = kept[0], kept[1][: kept[0][-1]], kept[2][: kept[0][-1]]
    if len(keys) > MAX_ROW_ENTRIES and len(long := np.flatnonzero(np.diff(starts) > MAX_ROW_ENTRIES)):
        raise BadRowsError(dict.fromkeys(long.tolist(), f"it has over {MAX_ROW_ENTRIES:,} words; split it"))
    return Documents(starts, np.ones(len(starts) - 1, bool), keys, np.ones(len(keys)), spans, words.data)


def from_counts(names: Strings, starts: Array, columns: Array, counts: Array) -> Documents:
    """A matrix in compressed rows, whose columns are the words `names`. Zeros and NaN are left out."""
    typed = starts.astype(np.int64), columns.astype(np.int64), counts.astype(np.float64)
    starts, keys, counts, spans = _keep_counts(names.data, names.offsets, *typed)
    return Documents(starts, np.zeros(len(starts) - 1, bool), keys, counts, spans, names.data)


@lean_kernel
def _keep_words(
    letters: Array,
    offsets: Array,
    starts: Array,
    stop_words: Directory,
    kept_starts: Array,
    keys: Array,
    spans: Array,
) -> None:
    kept = 0
    for document in range(len(starts) - 1):
        for word in range(starts[document], starts[document + 1]):
            first, end = offsets[word], offsets[word + 1]
            key = murmur3(letters, first, end, 0)
            keys[kept], spans[kept, 0], spans[kept, 1] = key, first, end
            kept += 0 < end - first <= MAX_WORD_BYTES and find(stop_words, key) < 0
        kept_starts[document + 1] = kept


@kernel
def _keep_counts(
    letters: Array, offsets: Array, starts: Array, columns: Array, counts: Array
) -> tuple[Array, Array, Array, Array]:
    known, kept_starts, kept = np.full(len(offsets), -1), np.zeros(len(starts), np.int64), 0
    keys, spans = np.empty(len(columns), np.uint32), np.empty((len(columns), 2), np.int64)
    for document in range(len(starts) - 1):
        for entry in range(starts[document], starts[document + 1]):
            column, count = columns[entry], counts[entry]
            first, end = offsets[column], offsets[column + 1]
            if known[column] < 0:
                known[column] = murmur3(letters, first, end, 0)
            keys[kept], counts[kept], spans[kept, 0], spans[kept, 1] = known[column], count, first, end
            kept += count != 0 and count == count
        kept_starts[document + 1] = kept
    return kept_starts, keys[:kept], counts[:kept], spans[:kept]


@kernel
def _gather_letters(spans: Array, letters: Array) -> tuple[Array, Array]:
    moved, size = np.empty_like(spans), 0
    for entry in range(len(spans)):
        moved[entry, 0] = size
        size += min(spans[entry, 1] - spans[entry, 0], MAX_WORD_BYTES)
        moved[entry, 1] = size
    gathered = np.empty(size, np.uint8)
    for entry in range(len(spans)):
        for at in range(moved[entry, 1] - moved[entry, 0]):
            gathered[moved[entry, 0] + at] = letters[spans[entry, 0] + at]
    return moved, gathered
