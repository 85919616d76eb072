"""The file that holds a model or a checkpoint. docs/file-formats.md gives the layout."""

import contextlib
import hashlib
import itertools
import json
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamml.core import packing
from streamml.core.errors import ModelFileError, StreammlError
from streamml.core.files import replacing

MAGIC = b"\x89SML\r\n\x1a\n"
FORMAT_VERSION = 1
_PREFIX = struct.Struct("<8sIQ")  # magic, format version, length of the JSON header
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# What a file with a valid checksum but senseless content can cause.
_NONSENSE = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
    MemoryError,
    StopIteration,
    struct.error,
    pa.ArrowException,
)


def dumps(value: Any) -> bytes:
    """The bytes of a file that holds `value`. Equal states give equal bytes."""
    return b"".join(_pieces(value))


def _pieces(value: Any) -> list[bytes]:
    tree, blobs = packing.pack(value)
    header = json.dumps({"blobs": [len(blob) for blob in blobs], "content": tree}).encode()
    pieces = [_PREFIX.pack(MAGIC, FORMAT_VERSION, len(header)), header, *blobs]
    checksum = hashlib.sha256()
    for piece in pieces:
        checksum.update(piece)
    return [*pieces, checksum.digest()]


def loads(content: bytes, name: str = "the model") -> Any:
    """The inverse of `dumps`."""
    if not content.startswith(MAGIC):
        raise ModelFileError(f"{name} is not a streamml file; make one with --save or model.save")
    body = memoryview(content)[:-_CHECKSUM_BYTES]
    if len(body) < _PREFIX.size or hashlib.sha256(body).digest() != content[-_CHECKSUM_BYTES:]:
        raise ModelFileError(f"{name} is damaged or cut short; restore it from a copy")
    _, version, header_size = _PREFIX.unpack_from(body)
    if version != FORMAT_VERSION:
        raise ModelFileError(f"{name} has format version {version}; upgrade streamml to read it")
    try:
        header = json.loads(bytes(body[_PREFIX.size : _PREFIX.size + header_size]))
        ends = itertools.accumulate(header["blobs"], initial=_PREFIX.size + header_size)
        blobs: list[Any] = [body[start:end] for start, end in itertools.pairwise(ends)]
        return packing.unpack(header["content"], blobs)
    except (*_NONSENSE, OSError) as error:  # Arrow reports bad data as an OSError
        raise _invalid(name, error) from error


@contextlib.contextmanager
def refusing_nonsense(name: str) -> Iterator[None]:
    """For the first use of saved data that only its user can judge: a position, or a journal's record."""
    try:
        yield
    except StreammlError:
        raise
    except _NONSENSE as error:
        raise _invalid(name, error) from error


def _invalid(name: str, error: Exception) -> ModelFileError:
    if isinstance(error, MemoryError):
        return ModelFileError(f"{name} needs more memory than there is; load it on a larger machine")
    # The cause may quote the file.
    cause = "".join(char if char.isprintable() else " " for char in f"{error!s:.200}")
    cause = f"it lacks {cause}" if isinstance(error, KeyError) else cause
    return ModelFileError(f"{name} is not a valid streamml file ({cause}); restore it from a copy")


def save(value: Any, path: str | os.PathLike[str]) -> None:
    """Write `value` so that a crash or a full disk leaves the earlier file intact."""
    pieces = _pieces(value)
    with replacing(path) as file:
        file.writelines(pieces)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `model.save` or `--save` wrote. A damaged file raises `ModelFileError`."""
    with Path(path).open("rb") as file:
        start = file.read(len(MAGIC))
        return loads(start + file.read() if start == MAGIC else start, name=os.fspath(path))
