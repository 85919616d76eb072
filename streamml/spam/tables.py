"""Short texts or raw messages in CSV, Parquet and the other formats that `streamml.read` takes."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from streamml.core.errors import InputError, require
from streamml.core.names import canonical, find_column
from streamml.spam.mail import Document, read_message, read_text

if TYPE_CHECKING:
    from streamml.sources import Reject

_SUFFIXES = {".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".pq", ".arrow", ".feather"}


class Columns(NamedTuple):
    """The names that the user gave, if any."""

    text: str | None = None
    user: str | None = None
    label: str | None = None
    positive: str | None = None
    encoding: str | None = None


class Texts(NamedTuple):
    """Some rows of a table. A label is None if it is absent or was not asked for."""

    names: list[str]
    documents: list[Document]
    users: list[str]
    labels: list[bool | None]


def is_table(source: str) -> bool:
    return not _SUFFIXES.isdisjoint(Path(source.lower()).suffixes[-2:]) and not source.lower().endswith(
        ".eml"
    )


def read_table(
    source: str, columns: Columns, labelled: bool, on_reject: Callable[["Reject"], object]
) -> Iterator[Texts]:
    """A column of text holds short texts, and a column of bytes raw messages."""
    from streamml.base.labels import BinaryLabels
    from streamml.sources import ReadOptions, open_source
    from streamml.spam.inputs import user_name

    label = columns.label or "label"
    as_text = ["text", "message", "user", *filter(None, (columns.text, columns.user))]
    options = ReadOptions(text=as_text, labels=[label], encoding=columns.encoding or "utf-8", batch_size=4096)
    codes = BinaryLabels(columns.positive)
    for chunk in open_source(source, options):
        for reject in chunk.rejects:
            on_reject(reject)
        batch, n_rows = chunk.batch, chunk.batch.num_rows
        if not n_rows:
            continue
        names = batch.schema.names
        known = set(map(canonical, names))
        text = columns.text or ("message" if "message" in known and "text" not in known else "text")
        cells = batch[find_column(text, names, "the text (--text)")].to_pylist()
        users, labels = [""] * n_rows, [None] * n_rows
        if columns.user or "user" in known:
            column = batch[find_column(columns.user or "user", names, "--user-column")]
            users = list(map(user_name, column.to_pylist()))
        if labelled:
            try:
                values, seen = codes.read(batch[find_column(label, names, "the label (--label)")])
            except InputError as error:
                raise InputError(f"{source}: {str(error).partition(', or use a softmax')[0]}") from None
            codes.remember(seen)
            labels = [None if value != value else value == 1 for value in values.tolist()]
        places = ["{}:{}".format(*chunk.locate(row)) for row in range(n_rows)]
        yield Texts(places, [_document(cell, text) for cell in cells], users, list(labels))


def _document(cell: Any, column: str) -> Document:
    if isinstance(cell, bytes):
        return read_message(cell)
    require(
        cell is None or isinstance(cell, str), f"the column {column!r} is not text; name another with --text"
    )
    return read_text(cell or "")
