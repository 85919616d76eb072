"""Points: rows as clustering sees them, with dense numbers beside sparse categories and words."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.packing import Packable
from streamml.features.rows import Rows, concat_rows, empty_rows

NO_TOKENS = empty_rows(0, 0)


@dataclass(eq=False)
class Record(Packable):
    """Named values that a model file may hold. Whoever loads one checks it."""

    def _pack(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def _unpack(cls, packed: dict[str, Any]) -> Self:
        return cls(**packed)


def require_shapes(what: str, *expected: tuple[Any, tuple[int, ...]], finite: bool = True) -> None:
    """Refuse loaded values that are not float64 arrays of these shapes."""
    for array, shape in expected:
        sound = isinstance(array, np.ndarray) and array.dtype == np.float64 and array.shape == shape
        require(sound and (not finite or np.isfinite(array).all()), f"{what} have the wrong form")


@dataclass(eq=False)
class Points(Record):
    numbers: Array  # float64, (rows, columns), NaN where absent; columns further right are absent too
    w: Array
    tokens: Rows = NO_TOKENS  # a row for each point, or no rows at all

    def __len__(self) -> int:
        return len(self.w)

    def __getitem__(self, rows: slice) -> "Points":
        """Consecutive rows, not copied."""
        first, end, _ = rows.indices(len(self))
        tokens = self.tokens
        if tokens.num_rows:
            tokens = Rows(tokens.starts[first : end + 1], *tokens[1:])
        return Points(self.numbers[rows], self.w[rows], tokens)

    @property
    def width(self) -> int:
        return int(self.numbers.shape[1])

    @property
    def has_tokens(self) -> bool:
        return bool(self.tokens.starts[-1] > self.tokens.starts[0])

    def take(self, rows: Array) -> "Points":
        tokens = self.tokens.take(rows) if self.tokens.num_rows else NO_TOKENS
        return Points(self.numbers[rows], self.w[rows], tokens)

    def width_in_use(self, at_least: int = 0) -> int:
        """Leaves out the empty columns on the right, which only later rows of the same batch have opened."""
        if self.width <= at_least:
            return at_least
        used = np.flatnonzero(~np.isnan(self.numbers[:, at_least:]).all(axis=0))
        return at_least + int(used.max(initial=-1)) + 1

    def resized(self, width: int) -> "Points":
        if width == self.width:
            return self
        numbers = np.full((len(self), width), np.nan)
        numbers[:, : self.width] = self.numbers[:, :width]
        return Points(numbers, self.w, self.tokens)

    def token_rows(self) -> Rows:
        return self.tokens if self.tokens.num_rows else empty_rows(len(self), 0)

    def normalised(self, width: int) -> "Points":
        """A copy whose bytes depend on the values alone."""
        numbers = self.resized(width).numbers
        tokens = concat_rows([self.tokens]) if self.has_tokens else NO_TOKENS
        return Points(np.where(np.isnan(numbers), np.nan, numbers), self.w.copy(), tokens)

    @classmethod
    def _unpack(cls, packed: dict[str, Any]) -> Self:
        self = cls(packed["numbers"], packed["w"], Rows(*packed["tokens"]))
        shapes = (self.numbers, (len(self), self.width)), (self.w, (len(self),))
        require_shapes("stored rows", *shapes, finite=False)
        self.tokens.check()
        weighted = ((self.w > 0) & (self.w < np.inf)).all()
        require(weighted and self.tokens.num_rows in (0, len(self)), "stored rows have the wrong form")
        return self


def no_points() -> Points:
    return Points(np.zeros((0, 0)), np.zeros(0))


def concat_points(pieces: Sequence[Points]) -> Points:
    """A copy of the rows of all pieces, in order."""
    width = max(piece.width for piece in pieces)
    has_tokens = any(piece.tokens.num_rows for piece in pieces)
    return Points(
        np.concatenate([piece.resized(width).numbers for piece in pieces]),
        np.concatenate([piece.w for piece in pieces]),
        concat_rows([piece.token_rows() for piece in pieces]) if has_tokens else NO_TOKENS,
    )
