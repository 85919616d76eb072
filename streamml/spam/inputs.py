"""Reading the rows and batches that a `SpamFilter` takes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from streamml.base.labels import plain
from streamml.core.errors import BadRowsError, InputError
from streamml.core.names import canonical
from streamml.features.batches import Batch, Matrix, as_dicts
from streamml.spam.mail import Document, read_message, read_text

COLUMNS = ("message", "text", "user")
_NO_TEXT = 'a row needs "message" (a raw mail) or "text"; rename the column that holds it'


class Mail(NamedTuple):
    """Documents, and the user of each ("" for none)."""

    documents: Sequence[Document]
    users: Sequence[str]

    def to_arrow(self) -> pa.RecordBatch:
        """A form that can wait in a checkpoint."""
        columns = [*([document[at] for document in self.documents] for at in range(3)), self.users]
        encoded = [[text.encode(errors="surrogatepass") for text in column] for column in columns]
        return pa.record_batch(
            [pa.array(texts, pa.large_binary()) for texts in encoded], [*Document._fields, "user"]
        )

    @classmethod
    def from_arrow(cls, batch: pa.RecordBatch) -> "Mail":
        *fields, users = (
            [text.decode(errors="surrogatepass") for text in column.to_pylist()] for column in batch.columns
        )
        return cls(list(map(Document, *fields)), users)


def user_name(user: Any) -> str:
    """One spelling for a user: `Ann@Example.org` is `ann@example.org`, and 7.0 is 7."""
    name = plain(user)
    return "" if name is None else canonical(name)


def read_row(x: Mapping[Any, Any]) -> tuple[Document, str]:
    row = {canonical(name): value for name, value in x.items()}
    if "message" not in row and "text" not in row and row.keys() - {"user"}:
        raise InputError(_NO_TEXT)
    message, text = _content(row, "message"), _content(row, "text")
    if message and text:
        raise InputError('a row has both "message" and "text"; give one of them')
    if message:
        raw = message if isinstance(message, bytes) else message.encode(errors="replace")
        return read_message(raw), user_name(row.get("user"))
    return read_text(text), user_name(row.get("user"))


def read_batch(batch: Batch) -> Mail:
    """`BadRowsError` lists every bad row."""
    if isinstance(batch, Matrix):
        batch = batch.to_arrow()
    if not isinstance(batch, list):
        names = list(map(canonical, batch.schema.names))
        if "message" in names or "text" in names:
            batch = batch.select([at for at, name in enumerate(names) if name in COLUMNS])
    rows, reasons = [], {}
    for index, x in enumerate(as_dicts(batch)):
        try:
            rows.append(read_row(x))
        except InputError as error:
            reasons[index] = str(error)
    if reasons:
        raise BadRowsError(reasons)
    return Mail([document for document, _ in rows], [user for _, user in rows])


def _content(row: Mapping[str, Any], name: str) -> str | bytes:
    value = row.get(name)
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if plain(value) is None or type(value).__name__ == "NAType":
        return ""
    raise InputError(f'"{name}" must be text or bytes, not a {type(value).__name__}')
