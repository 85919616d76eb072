"""What `Features` says about each column name."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from streamml.core.errors import InputError
from streamml.core.names import canonical
from streamml.features.hashing import text_key
from streamml.features.settings import Features

MAX_CACHED_NAMES = 1 << 16
MAX_DEPTH = 32


class Column(NamedTuple):
    order: str  # sorts a nested column's parts together, whichever way they came
    name: str  # canonical, with dots between the parts of a nested name
    key: int
    role: str  # "ignore", "category", "text", or "" where the values decide
    depth: int = 0


class Columns(dict[Any, Column]):
    """Looks up `columns[name]`, and remembers the most recent names."""

    def __init__(self, features: Features) -> None:
        self._roles = {
            **dict.fromkeys(features.categorical or (), "category"),
            **dict.fromkeys(features.text or (), "text"),
            **dict.fromkeys(features.ignore or (), "ignore"),
            **({} if features.task is None else {features.task: "category"}),
        }

    def __missing__(self, given: Any) -> Column:
        name = scope = canonical(given)
        while self._roles and scope and scope not in self._roles:
            scope = scope.rpartition(".")[0]
        column = Column(name.replace(".", "\0"), name, text_key(name), self._roles.get(scope, ""))
        if len(self) >= MAX_CACHED_NAMES:
            self.clear()
        self[given] = column
        return column

    def child(self, parent: Column, name: Any) -> Column:
        if parent.depth >= MAX_DEPTH:
            raise InputError(
                f"column {parent.name[:60]!r} is nested over {MAX_DEPTH} deep; flatten or ignore it"
            )
        return Column(*self[f"{parent.name}.{canonical(name)}"][:4], parent.depth + 1)


def refuse_twins(names: Collection[str]) -> None:
    """Raise if two columns have one canonical name."""
    if len(set(names)) < len(names):
        seen: set[str] = set()
        for name in names:
            if name in seen:
                raise InputError(f"two columns are named {name!r} (letter case and spaces aside); rename one")
            seen.add(name)


def places_within(scope: str, names: Iterable[str]) -> list[int]:
    """Where the column `scope` is among the names, or its parts if it is nested."""
    inside = {name: place for place, name in enumerate(names) if f"{name}.".startswith(f"{scope}.")}
    return [inside[scope]] if scope in inside else list(inside.values())
