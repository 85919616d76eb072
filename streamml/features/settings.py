"""Features: how raw columns become a model's inputs."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from streamml.core.errors import require
from streamml.core.names import canonical
from streamml.core.state import Settings

MAX_BITS = 28


class Features(Settings):
    """Signed feature hashing (Weinberger et al. 2009) of raw columns into a table of fixed size.

    A feature's MurmurHash3 picks its slot with the low `bits` bits and its sign with the top bit, so
    inner products of hashed rows are unbiased, with variance O(1 / 2**bits).

    Parameters
    ----------
    bits
        The table has `2 ** bits` slots.
    scale
        Standardise numbers as they stream by, and add a feature for the range that a number falls in
        and, where values repeat, for the value itself. If False, each number is one untouched input.
    ignore
        Columns to leave out.
    categorical
        Columns whose numbers are only codes.
    text
        Columns to split into words.
    cross
        Pairs of columns whose combinations are features too.
    task
        A column such as the user. Each feature is hashed once globally and once with its value.

    Examples
    --------
    >>> Features(bits=20, text="title", cross=[("site", "device")]).cross
    (('device', 'site'),)
    """

    def __init__(
        self,
        bits: int = 22,
        scale: bool = True,
        ignore: Iterable[Any] | None = None,
        categorical: Iterable[Any] | None = None,
        text: Iterable[Any] | None = None,
        cross: Iterable[Iterable[Any]] | None = None,
        task: str | None = None,
    ) -> None:
        require(isinstance(bits, Integral) and 1 <= bits <= MAX_BITS, f"bits must be from 1 to {MAX_BITS}")
        self.bits = int(bits)
        self.scale = bool(scale)
        self.ignore = _names(ignore)
        self.categorical = _names(categorical)
        self.text = _names(text)
        pairs = [() if isinstance(pair, str) else tuple(map(canonical, pair)) for pair in cross or ()]
        require(all(len(pair) == 2 for pair in pairs), 'cross takes pairs of columns: [("site", "device")]')
        self.cross = tuple(sorted({(min(pair), max(pair)) for pair in pairs})) or None
        self.task = None if task is None else canonical(task)
        both = {*(self.text or ())} & {*(self.categorical or ()), self.task}
        require(not both, f"{', '.join(sorted(both))} cannot be both text and a category")
        both = {*(self.ignore or ())} & {*(name for pair in pairs for name in pair), self.task}
        require(
            not both, f"{', '.join(sorted(both))} cannot be both ignored and used in a cross or as the task"
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Features) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))


def _names(names: Iterable[Any] | None) -> tuple[str, ...] | None:
    # None stands for "no columns", because River cannot clone an empty tuple.
    listed = [names] if isinstance(names, str) else () if names is None else names
    return tuple(sorted(set(map(canonical, listed)))) or None
