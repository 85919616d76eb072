"""From texts, lists of words, rows, frames and count matrices to Documents."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamml.core.errors import BadRowsError, InputError
from streamml.core.names import find_column
from streamml.core.slots import Slots
from streamml.features import arrow_columns
from streamml.features.batches import Matrix, as_dicts, blocks, frame_library
from streamml.features.columns import MAX_DEPTH, Columns, refuse_twins
from streamml.features.documents import MAX_COUNT, Documents, concat_documents, from_counts, from_words
from streamml.features.hashing import text_key
from streamml.features.settings import Features
from streamml.features.strings import Strings
from streamml.features.values import plain_value, spell, to_number
from streamml.features.words import split_words

BLOCK_ROWS = 1024
Block: TypeAlias = tuple[int, Callable[[], Documents]]  # its length, and a function that reads it


class _Used(NamedTuple):
    """The columns to read, in the order of their canonical names."""

    names: list[str]
    places: list[int]


class DocumentReader:
    """A row is text (strings to split, or lists of words) or counts (a number for each word), never both.

    Where `features.text` names columns, only those are read. A count below `lowest` makes its row bad,
    and with None every count does.
    """

    def __init__(self, features: Features, stop_words: Iterable[str], lowest: float | None) -> None:
        self._text, self._columns, self._lowest = features.text, Columns(features), lowest
        self._stop_words = Slots.holding(
            np.array([text_key(word) for word in stop_words], np.int64)
        ).directory

    def one(self, x: Any) -> Documents:
        try:
            if isinstance(x, Mapping) or frame_library(x) == "pandas":
                return self._from_dict(dict(x))
            x = plain_value(x)
            if isinstance(x, list | tuple) and not all(
                isinstance(word, str | bytes | None) for word in x[:1]
            ):
                return self._from_dict(dict(enumerate(x)))
            if not isinstance(x, str | bytes | list | tuple | None):
                raise InputError(f"a document is a text, a list of words or a dict, not {x!r:.40}")
            return self._from_parts([x])
        except BadRowsError as error:
            raise InputError(error.reasons[0]) from None

    def many(self, X: Any) -> list[Block]:
        if hasattr(X, "tocsr") and X.ndim == 2:
            X = X.tocsr()
            filled = np.flatnonzero(np.bincount(X.indices))  # hashed text has millions of empty columns
            return _cut(X[:, filled], X.shape[0], self._matrix_reader(filled.tolist()))
        if isinstance(X, pa.Array | pa.ChunkedArray):
            X = X.to_pylist()
        elif frame_library(X) and len(X.shape) == 1:
            X = X.to_list() if hasattr(X, "to_list") else X.tolist()
        if isinstance(X, list | tuple):
            return _cut(X, len(X), self._from_rows)
        cuts = []
        for batch in blocks(X):
            if isinstance(batch, Matrix) and not self._text:
                cuts += _cut(batch.values, len(batch.values), self._matrix_reader(batch.names))
            else:
                rows = batch.to_arrow() if isinstance(batch, Matrix) else batch
                cuts += _cut(rows, len(rows), self._from_rows if isinstance(rows, list) else self._from_arrow)
        return cuts

    def _used(self, names: Sequence[Any]) -> _Used:
        columns = enumerate(map(self._columns.__getitem__, names))
        used = sorted(
            (c.name, at) for at, c in columns if (c.role == "text" if self._text else c.role != "ignore")
        )
        refuse_twins([name for name, _ in used])
        return _Used([name for name, _ in used], [place for _, place in used])

    def _matrix_reader(self, names: Sequence[Any]) -> Callable[[Any], Documents]:
        used = self._used(names)
        words, places = Strings.from_texts(used.names), np.array(used.places, np.int64)
        return lambda block: self._from_matrix(words, block[:, places])

    def _from_dict(self, x: dict[Any, Any]) -> Documents:
        x = self._flattened(x)
        present, counting, values = {}, False, list(x.values())
        for name, place in zip(*self._used(list(x)), strict=True):
            value = values[place] if values[place].__class__ in (int, float) else plain_value(values[place])
            if value is not None and value == value:
                present[name] = value
                counting = counting or not isinstance(value, str | bytes | list | tuple)
        if self._text:  # as everywhere, the items of a list in a text column are split too
            lists = (value if isinstance(value, list | tuple) else [value] for value in present.values())
            return self._from_parts([plain_value(item) for items in lists for item in items])
        if not counting:
            return self._from_parts(list(present.values()))
        counts = [_to_count(value, name) for name, value in present.items()]
        return self._from_matrix(Strings.from_texts(list(present)), np.array([counts]))

    def _flattened(self, x: dict[Any, Any]) -> dict[Any, Any]:
        """With dotted names in place of nested dicts."""
        for _ in range(MAX_DEPTH):
            if dict not in map(type, x.values()):
                return x
            nested, x = x, {}
            for name, value in nested.items():
                if value.__class__ is not dict:
                    x[name] = value
                elif self._columns[name].role != "ignore":
                    x |= {f"{name}.{inner}": item for inner, item in value.items()}
        raise InputError(f"the row is nested over {MAX_DEPTH} deep; flatten it")

    def _from_rows(self, rows: Sequence[Any]) -> Documents:
        if all(isinstance(x, str) for x in rows):
            return self._from_texts(Strings.from_texts(rows))
        pieces, reasons = [], {}
        for index, x in enumerate(rows):
            try:
                pieces.append(self.one(x))
            except InputError as error:
                reasons[index] = str(error)
        if reasons:
            raise BadRowsError(reasons)
        return concat_documents(pieces)

    def _from_arrow(self, batch: pa.RecordBatch) -> Documents:
        names, places = self._used(batch.schema.names)
        if self._text and not names:
            find_column(self._text[0], batch.schema.names, "the text")
        batch = batch.select(places)
        kinds = {column.type.id for column in batch.columns}
        if len(names) == 1 and kinds <= arrow_columns.TEXTUAL and not batch.column(0).null_count:
            return self._from_texts(Strings.from_arrow(batch.column(0)))
        if kinds and kinds <= arrow_columns.TEXTUAL:
            texts = [column.cast(pa.large_binary()).fill_null(b"") for column in batch.columns]
            joined = pc.binary_join_element_wise(*texts, pa.scalar(b" ", pa.large_binary()))
            return self._from_texts(Strings.from_arrow(joined))
        if self._text or not kinds <= arrow_columns.NUMERIC.keys():
            return self._from_rows(as_dicts(batch))
        values = np.empty((batch.num_columns, batch.num_rows))
        for name, column, cells in zip(names, batch.columns, values, strict=True):
            arrow_columns.read_numbers(column, name, cells, {})
        return self._from_matrix(Strings.from_texts(names), values.T)

    def _from_texts(self, texts: Strings) -> Documents:
        return from_words(*split_words(texts), self._stop_words)

    def _from_parts(self, parts: list[Any]) -> Documents:
        """One document from its columns' values."""
        if not any(isinstance(part, list | tuple) for part in parts):
            texts = Strings.from_texts([piece for part in parts for piece in (spell(part), " ")])
            return self._from_texts(Strings(texts.data, texts.offsets[[0, -1]]))
        words: list[str | bytes] = []
        for part in parts:
            if isinstance(part, list | tuple):
                words += [word if word.__class__ is str else spell(plain_value(word)) for word in part]
            else:
                words += split_words(Strings.from_texts([spell(part)]))[0].to_texts()
        return from_words(Strings.from_texts(words), np.array([0, len(words)]), self._stop_words)

    def _from_matrix(self, words: Strings, matrix: Any) -> Documents:
        if isinstance(matrix, np.ndarray):
            starts = np.arange(len(matrix) + 1) * matrix.shape[1]
            columns, counts = np.tile(np.arange(matrix.shape[1]), len(matrix)), matrix.reshape(-1)
        else:
            matrix.sum_duplicates()  # which also sorts
            starts, columns, counts = matrix.indptr, matrix.indices, matrix.data
        documents = from_counts(words, starts, columns, counts)
        lowest = np.inf if self._lowest is None else self._lowest
        bad = np.flatnonzero((documents.counts < lowest) | (np.abs(documents.counts) > MAX_COUNT))
        if len(bad):
            rows, firsts = np.unique(documents.starts.searchsorted(bad, "right") - 1, return_index=True)
            complaints = (self._complaint(documents, entry) for entry in bad[firsts])
            raise BadRowsError(dict(zip(rows.tolist(), complaints, strict=True)))
        return documents

    def _complaint(self, documents: Documents, entry: int) -> str:
        name = documents.letters[slice(*documents.spans[entry])].tobytes().decode(errors="replace")
        if self._lowest is None:
            remedy = "this model needs words in order, so give it text or name Features(text=...)"
        elif abs(documents.counts[entry]) > MAX_COUNT:
            remedy = f"the limit is {MAX_COUNT:g}, so correct it or leave it empty"
        else:
            remedy = "this model takes no negative values, so shift the column or use PCA or LSA"
        return f"column {name!r} holds {documents.counts[entry]:g}; {remedy}"


def _to_count(value: Any, column: str) -> float:
    try:
        return to_number(value, column)
    except InputError:
        raise InputError(
            f"column {column!r} holds {value!r:.40} in a row of numbers; "
            "correct it, or name the text columns with Features(text=...)"
        ) from None


def _cut(rows: Any, n_rows: int, read: Callable[[Any], Documents]) -> list[Block]:
    def read_from(start: int) -> Documents:
        return read(rows[start : start + BLOCK_ROWS])

    starts = range(0, n_rows, BLOCK_ROWS)
    return [(min(BLOCK_ROWS, n_rows - start), functools.partial(read_from, start)) for start in starts]
