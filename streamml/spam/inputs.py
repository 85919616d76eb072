"""Reading the rows and batches that a `SpamFilter` takes."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from streamml.base.labels import plain
from streamml.core.errors import BadRowsError, InputError, require
from streamml.core.names import canonical
from streamml.features.batches import Batch, Matrix, as_dicts
from streamml.spam.mail import Document, read_message, read_text

COLUMNS = ("message", "text", "user")
_NO_TEXT = 'a row needs "message" (a raw mail) or "text"; rename the column that holds it'
_ONLY_NUMBERS = (
    'a row has no "message" or "text", so its numbers are read as words; '
    "give SpamFilter the text itself, or use linear_model for numbers"
)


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
    if "message" not in row and "text" not in row:
        return _read_numbers(row), user_name(row.get("user"))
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


def _read_numbers(row: Mapping[str, Any]) -> Document:
    """A row of numbers, which River expects any classifier to take, is read as its names and values.

    Text under another name is refused, since it is most likely the message.
    """
    numbers = {name: plain(value) for name, value in row.items() if name != "user" and not _is_absent(value)}
    for name, number in numbers.items():
        require(isinstance(number, int | float), _NO_TEXT)
        require(abs(number) <= sys.float_info.max, f"{name!r:.60} is not a finite number; correct it")
    if numbers:
        warnings.warn(_ONLY_NUMBERS, stacklevel=1)
    return read_text("\n".join(f"{name} {numbers[name]:g}" for name in sorted(numbers)))


def _is_absent(value: Any) -> bool:
    return plain(value) is None or type(value).__name__ == "NAType"


def _content(row: Mapping[str, Any], name: str) -> str | bytes:
    value = row.get(name)
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if _is_absent(value):
        return ""
    raise InputError(f'"{name}" must be text or bytes, not a {type(value).__name__}')
