"""Settings and learned state, declared once so that saving, copying and merging are written once."""

import inspect
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from river import base as river_base

from streamml.core import forms, packing
from streamml.core.errors import InputError, require
from streamml.core.merging import MergeRule


@dataclass(frozen=True)
class Part:
    """Declares an attribute as learned state.

    It holds an array, plain data, an Arrow table, a `Stateful`, or lists, tuples and dicts of these.
    `merge` combines it across workers; a nested `Stateful` merges by its own rules. A loaded value
    must have the type, dtype and shape of a new object's. With `grows` only dtype and number of axes
    count, and a part that starts as None may hold anything.

    A loaded value must also have the `form`, which says what a container holds, and lie `within` the
    range. An int that starts at 0 is a count, and any other fits 64 bits. `_restored` checks the rest.
    """

    merge: MergeRule | None = None
    grows: bool = False
    form: Any = Any
    within: tuple[Any, Any] | None = None

    def admits(self, value: Any, fresh: Any) -> bool:
        """Whether a loaded value, of the type of a new object's, is as declared."""
        bounds = self.within
        if bounds is None and type(fresh) is int:
            bounds = forms.COUNT if fresh == 0 else (-(1 << 63), (1 << 63) - 1)
        return forms.conforms(value, self.form) and (bounds is None or forms.lies_within(value, bounds))


class Settings(river_base.Base, packing.Packable):
    """An object that its constructor's arguments describe in full."""

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def _pack(self) -> dict[str, Any]:
        return {"settings": self._arguments()}

    @classmethod
    def _unpack(cls, packed: dict[str, Any]) -> Self:
        return cls(**packed["settings"])

    def differences(self, other: "Settings") -> list[str]:
        """Name the settings in which the two differ, nested ones as `features.bits`."""
        if type(self) is not type(other):
            return ["type"]
        names, theirs = [], other._arguments()
        for name, mine in self._arguments().items():
            if isinstance(mine, Settings) and isinstance(theirs[name], Settings):
                names += [f"{name}.{inner}" for inner in mine.differences(theirs[name])]
            elif mine != theirs[name] and repr(mine) != repr(theirs[name]):
                names.append(name)
        return names


class Stateful(Settings):
    """Settings plus learned state. Subclasses list their state in `_parts`; the lists are inherited.

    Whatever reads or changes the state holds `_lock`, so other threads see it only between calls.
    """

    _parts: ClassVar[dict[str, Part]] = {}
    _lock: threading.RLock

    def __new__(cls, *_args: Any, **_kwargs: Any) -> Self:
        self = super().__new__(cls)
        self._lock = threading.RLock()
        return self  # type: ignore[no-any-return]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._parts = {
            name: part
            for owner in reversed(cls.__mro__)
            for name, part in vars(owner).get("_parts", {}).items()
        }
        cls.__signature__ = _constructor_signature(cls)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one checksummed file, atomically. `streamml.load` reads it."""
        from streamml.core import model_file

        model_file.save(self, path)

    def _restored(self) -> None:
        """Runs after the parts were replaced: check what kernels rely on, and rebuild derived values."""

    def _merge_parts(self, others: Sequence[Self], base: Self) -> dict[str, Any]:
        """Return the merged parts. Override it where parts can only be merged together."""
        return {name: self._merge_part(name, others, base) for name in self._parts}

    def _merge_part(self, name: str, others: Sequence[Self], base: Self) -> Any:
        values, start = [getattr(other, name) for other in others], getattr(base, name)
        if rule := self._parts[name].merge:
            return rule(values, start)
        if isinstance(start, Stateful):
            return merge(values, base=start)
        raise InputError(f"{type(self).__name__} cannot be merged")

    def _guard(self) -> threading.RLock:
        return self._lock

    def _pack(self) -> dict[str, Any]:
        return {**super()._pack(), "state": {name.lstrip("_"): getattr(self, name) for name in self._parts}}

    @classmethod
    def _unpack(cls, packed: dict[str, Any]) -> Self:
        self = super()._unpack(packed)
        parts = {name: packed["state"][name.lstrip("_")] for name in cls._parts}
        for name, part in cls._parts.items():
            require(part.admits(parts[name], getattr(self, name)), f"{name} is out of bounds")
        self._restore(parts)
        return self

    def _restore(self, parts: dict[str, Any]) -> None:
        for name, value in parts.items():
            require(_fits(value, getattr(self, name), self._parts[name].grows), f"{name} has the wrong form")
            setattr(self, name, value)
        self._restored()

    def __reduce__(self) -> tuple[Any, ...]:
        return packing.unpack, packing.pack(self, foreign=True)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return packing.duplicate(self)

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """River's `clone`: the same settings, and the learned state only if asked."""
        twin: Self = super().clone(new_params)
        if include_attributes:
            learned = packing.duplicate(self)
            twin._restore({name: getattr(learned, name) for name in self._parts})
        return twin


S = TypeVar("S", bound=Stateful)


def merge(models: Sequence[S], base: S | None = None) -> S:
    """Combine models, metrics or statistics that saw different parts of a stream into a new one.

    `base` is the state that they all started from; by default, an untrained one.
    """
    require(len(models) > 0, "merge needs at least one model")
    first = models[0]
    for other in [*models, *([] if base is None else [base])]:
        require(isinstance(other, Stateful), f"{type(other).__name__} cannot be merged")
        different = first.differences(other)
        require(not different, f"cannot merge models that differ in {', '.join(different)}")
    merged = first.clone()
    merged._restore(merged._merge_parts(models, first.clone() if base is None else base))
    return merged


def _constructor_signature(cls: type[Stateful]) -> inspect.Signature:
    # Without this, `inspect` may describe `__new__` instead, and River reads settings from the signature.
    if cls.__init__ is object.__init__:
        return inspect.Signature()
    signature = inspect.signature(cls.__init__)
    return signature.replace(parameters=list(signature.parameters.values())[1:])


def _fits(value: Any, fresh: Any, grows: bool) -> bool:
    if isinstance(fresh, np.ndarray):
        if not isinstance(value, np.ndarray) or value.dtype != fresh.dtype:
            return False
        return value.ndim == fresh.ndim if grows else value.shape == fresh.shape
    if isinstance(fresh, Stateful) and not grows:
        return isinstance(value, Stateful) and not fresh.differences(value)
    return fresh is None or isinstance(value, type(fresh))
