"""A mini-batch of documents as a sparse matrix over just the words in it."""

from typing import Any, NamedTuple

import numpy as np

from streamml.base.lexicon import Lexicon, note_spelling
from streamml.core.arrays import Array
from streamml.core.jit import kernel, lean_kernel
from streamml.core.slots import COUNT, Directory, admit, expect, find
from streamml.features.documents import Documents

MAX_CLUSTERED = 2048


class Counts(NamedTuple):
    """Compressed rows. Column `j` is the word in the lexicon's row `words[j]`."""

    starts: Array  # int64
    columns: Array  # int64
    values: Array  # float64
    words: Array  # int64, distinct

    @property
    def num_rows(self) -> int:
        return len(self.starts) - 1

    def sparse(self) -> Any:
        from scipy import sparse

        return sparse.csr_array((self.values, self.columns, self.starts), (self.num_rows, len(self.words)))

    def matrix(self) -> Any:
        """As a SciPy array, or as a NumPy one where that is about as small."""
        dense = 4 * len(self.values) > self.num_rows * len(self.words)
        return self.sparse().toarray() if dense else self.sparse()

    def take(self, documents: Array) -> "Counts":
        taken = self.sparse()[documents]
        return Counts(taken.indptr.astype(np.int64), taken.indices.astype(np.int64), taken.data, self.words)

    def likeness(self) -> Array:
        """The cosine of each two documents, on the square roots of their counts."""
        roots = self._replace(values=np.sqrt(self.values)).matrix()
        products = roots @ roots.T
        products = products if isinstance(products, np.ndarray) else products.toarray()
        lengths = np.sqrt(products.diagonal()) + 1e-150
        return products / lengths / lengths[:, None]

    def groups(self, n_groups: int) -> Array:
        """(documents, groups), with a 1 for each document's group under Ward's clustering."""
        from scipy.cluster import hierarchy

        n_used = min(self.num_rows, MAX_CLUSTERED)
        members = np.zeros((self.num_rows, n_groups))
        if n_used <= n_groups:
            np.fill_diagonal(members, 1.0)
            return members
        cosines = self.take(np.arange(n_used)).likeness()[np.triu_indices(n_used, 1)]
        tree = hierarchy.ward(np.sqrt(np.maximum(1.0 - cosines, 0.0)))
        members[np.arange(n_used), hierarchy.fcluster(tree, n_groups, "maxclust") - 1] = 1.0
        return members


def count_words(documents: Documents, lexicon: Lexicon, marks: Array, learn: bool) -> tuple[Counts, Array]:
    """The counts of the words held, and the rows that changed hands. `marks` is scratch, a number a row.

    Learning admits the new words, and counts for each word the documents that have it.
    """
    size = len(documents.keys)
    columns, words, latest, new_rows = np.empty((4, size), np.int64)
    room = Counts(np.zeros(len(documents.starts), np.int64), columns, np.empty(size), words)
    n_words, n_new = _tally(
        documents, lexicon.directory, lexicon.spellings, marks, learn, room, latest, new_rows
    )
    used, new_rows = room.starts[-1], new_rows[:n_new]
    counts = Counts(room.starts, columns[:used], room.values[:used], words[:n_words])
    if not len(new_rows):
        return counts, new_rows
    live = marks[counts.words] == np.arange(len(counts.words))
    if not live.all():  # some words lost their rows to later ones of the same batch
        kept = live[counts.columns]
        starts, columns = (
            np.append(0, kept.cumsum())[counts.starts],
            (live.cumsum() - 1)[counts.columns[kept]],
        )
        counts = Counts(starts, columns, counts.values[kept], counts.words[live])
    return counts, np.unique(new_rows)


@lean_kernel
def _tally(
    documents: Documents,
    directory: Directory,
    spellings: Array,
    marks: Array,
    learn: bool,
    room: Counts,
    latest: Array,
    new_rows: Array,
) -> tuple[int, int]:
    """Fill `room` and `new_rows`, and count the words and new rows. `latest` is each word's last entry."""
    starts, columns, values, words = room
    size = len(documents.keys)
    used = n_words = n_new = 0
    for document in range(len(starts) - 1):
        for entry in range(documents.starts[document], documents.starts[document + 1]):
            expect(directory, documents.keys[min(entry + 8, size - 1)])
            row = find(directory, documents.keys[entry])
            column = marks[row] if row >= 0 else n_words
            in_batch = column < n_words and words[column] == row  # a mark may be left from another batch
            if in_batch and latest[column] >= starts[document]:
                values[latest[column]] += documents.counts[entry]
                continue
            if learn:
                row, is_new = admit(directory, documents.keys[entry], 1.0)
                if is_new:
                    note_spelling(spellings, row, documents, entry)
                    new_rows[n_new] = row
                    n_new += 1
            if row >= 0:
                if not in_batch:
                    column = marks[row] = n_words
                    words[column] = row
                    n_words += 1
                columns[used], values[used], latest[column] = column, documents.counts[entry], used
                used += 1
        starts[document + 1] = used
    return n_words, n_new


def weigh_texts(counts: Counts, is_text: Array, lexicon: Lexicon, n_documents: float) -> None:
    """Replace the counts of texts by `(1 + log count) * idf`, at unit length."""
    idf = 1.0 + np.log((1.0 + n_documents) / (1.0 + np.maximum(lexicon.counts[counts.words, COUNT], 0.0)))
    _weigh(counts, is_text, idf)


@kernel
def _weigh(counts: Counts, is_text: Array, idf: Array) -> None:
    for document in np.flatnonzero(is_text):
        entries, squares = range(counts.starts[document], counts.starts[document + 1]), 0.0
        for entry in entries:
            count = counts.values[entry]
            counts.values[entry] = (1.0 + np.log(count) if count > 1.0 else 1.0) * idf[counts.columns[entry]]
            squares += counts.values[entry] ** 2
        for entry in entries:
            counts.values[entry] /= np.sqrt(squares)
