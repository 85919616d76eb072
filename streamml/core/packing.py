"""Turns objects into a JSON tree and compressed blobs, and back, without running any stored code."""

import contextlib
import copy
import importlib
import math
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
import pyarrow as pa

from streamml.core.errors import ModelFileError, require

MAX_BLOB_BYTES = 1 << 35
_MOST_COMPRESSION = 1 << 15  # zstd's densest block is 4 bytes for 128 KiB
_DTYPES = {np.dtype(code).name for code in "?bBhHiIqQfd"}
T = TypeVar("T")


class Packable:
    """A class that files may name. Only streamml's own are known, as `package.Class`."""

    _known: ClassVar[dict[str, type["Packable"]]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("streamml."):
            Packable._known[_stored_name(cls)] = cls

    def _guard(self) -> contextlib.AbstractContextManager[Any]:
        """Held while the object is packed."""
        return contextlib.nullcontext()

    def _pack(self) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def _unpack(cls, packed: dict[str, Any]) -> Self:
        raise NotImplementedError


def pack(value: Any, foreign: bool = False) -> tuple[Any, list[bytes]]:
    """Return a tree and its blobs. With `foreign`, other libraries' objects stay in the tree for pickle."""
    packer = _Packer(foreign)
    return packer.pack(value), packer.blobs


def unpack(tree: Any, blobs: list[bytes]) -> Any:
    """The inverse of `pack`."""
    return _unpack(tree, dict(enumerate(blobs)))


def _unpack(tree: Any, blobs: dict[int, bytes]) -> Any:
    if not isinstance(tree, dict):
        return [_unpack(item, blobs) for item in tree] if isinstance(tree, list) else tree
    match tree:
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(_unpack(items, blobs))
        case {"dict": list(pairs)}:
            return dict(_unpack(pairs, blobs))
        case {"bytes": blob}:
            return _inflate(blob, blobs).to_pybytes()
        case {"array": blob, "dtype": str(dtype), "shape": list(shape)} if dtype in _DTYPES:
            # The copy is NumPy's own memory: aligned, writable and on huge pages.
            return np.frombuffer(_inflate(blob, blobs), dtype).reshape(shape).copy()
        case {"arrow": blob, "batch": bool(is_batch)}:
            reader = pa.ipc.open_stream(_inflate(blob, blobs))
            table = reader.read_next_batch() if is_batch else reader.read_all()
            table.validate(full=True)
            return table
        case {"object": name, "content": content}:
            cls: Any = name if isinstance(name, type) else _find_class(name)
            return cls._unpack(_unpack(content, blobs))
        case {"foreign": (value,)} if isinstance(tree["foreign"], tuple):  # JSON cannot spell a tuple
            return value
    raise ValueError("it holds an unknown kind of value")


def duplicate(value: T) -> T:
    """A deep copy of settings and state, without scratch memory."""
    if isinstance(value, Packable):
        with value._guard():
            return cast(T, type(value)._unpack(copy.deepcopy(value._pack())))
    return copy.deepcopy(value)


class _Packer:
    def __init__(self, foreign: bool) -> None:
        self.foreign = foreign
        self.blobs: list[bytes] = []

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, Packable):
            return self._object(value)
        if isinstance(value, list):
            return [self.pack(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.pack(list(value))}
        if isinstance(value, dict):
            return {"dict": [[self.pack(key), self.pack(item)] for key, item in value.items()]}
        if isinstance(value, bytes):
            return {"bytes": self._deflate(value)}
        if isinstance(value, np.ndarray) and value.dtype.name in _DTYPES:
            raw = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
            return {"array": self._deflate(raw), "dtype": value.dtype.name, "shape": list(value.shape)}
        if isinstance(value, pa.Table | pa.RecordBatch):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, value.schema) as writer:
                writer.write(value)
            return {"arrow": self._deflate(sink.getvalue()), "batch": isinstance(value, pa.RecordBatch)}
        if self.foreign:
            return {"foreign": (value,)}
        raise _unsavable(value)

    def _object(self, value: Packable) -> dict[str, Any]:
        known = Packable._known.get(_stored_name(type(value))) is type(value)
        if not (known or self.foreign):
            raise _unsavable(value)
        with value._guard():
            content = self.pack(value._pack())
        return {"object": _stored_name(type(value)) if known else type(value), "content": content}

    def _deflate(self, raw: Any) -> list[int]:
        self.blobs.append(pa.Codec("zstd", 1).compress(raw, asbytes=True))
        return [len(self.blobs) - 1, len(raw)]


def _inflate(blob: list[int], blobs: dict[int, bytes]) -> pa.Buffer:
    """Each blob serves once, so that a small file cannot claim much memory."""
    index, size = blob
    compressed = blobs.pop(index, b"")
    require(0 <= size <= MAX_BLOB_BYTES, "an array is larger than 32 GiB")
    require(compressed and size <= len(compressed) * _MOST_COMPRESSION, "an array's data is missing")
    return pa.Codec("zstd").decompress(compressed, size)


def _stored_name(cls: type) -> str:
    return f"{cls.__module__.removeprefix('streamml.').partition('.')[0]}.{cls.__name__}"


def _find_class(name: str) -> type[Packable]:
    package, _, class_name = name.partition(".")
    if name not in Packable._known and package.isidentifier() and not package.startswith("_"):
        with contextlib.suppress(ModuleNotFoundError):
            getattr(importlib.import_module(f"streamml.{package}"), class_name, None)
    require(name in Packable._known, f"it holds a {name[:80]!r}, which this release does not have")
    return Packable._known[name]


def _unsavable(value: Any) -> ModelFileError:
    return ModelFileError(
        f"a {type(value).__name__} cannot be saved, as loading it would run code from the file; use pickle"
    )
