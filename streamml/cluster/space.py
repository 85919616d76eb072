"""The coordinates in which distances are measured, estimated from a sample."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamml.cluster.points import NO_TOKENS, Points, Record, require_shapes
from streamml.core.arrays import Array, read_only
from streamml.core.errors import require
from streamml.core.jit import helper, kernel, lean_kernel
from streamml.features.hashing import sign
from streamml.features.rows import WORD, Rows, empty_rows

OFFSET, UNIT, LOW, HIGH = range(4)
_UNSEEN = np.array([[0.0], [1.0], [0.0], [0.0]])
_HUGE = 1e300  # sums of a few values within this stay finite
_NO_FENCES = np.array([[0.0], [0.0], [-_HUGE], [_HUGE]])
_ALIKE, _UNLIKE = 4.0, 16.0  # the widest column's spread over the narrowest's
_FENCE = 2.0  # in ranges of the sample, beyond its ends
_TRIMMED_FROM, _ONE_TRIMMED_IN = 50, 500  # rows


class Change(NamedTuple):
    """From one space to another: `new[j] = old[source[j]] * gain[j] + shift[j]`, within the new fences."""

    source: Array  # -1 for a column that the old space lacks
    gain: Array
    shift: Array
    low: Array
    high: Array
    n_slots: int

    def reorder(self, table: Array, axis: int = 1) -> Array:
        """The table with its columns in the new order, and zeros for new ones."""
        padding = [(0, int(at == axis)) for at in range(table.ndim)]
        return np.pad(table, padding).take(self.source, axis)

    def move(self, centres: Array) -> Array:
        moved: Array = np.clip(self.reorder(centres) * self.gain + self.shift, self.low, self.high)
        return moved


@dataclass(eq=False)
class Space(Record):
    """A number becomes `(clip(x, low, high) - offset) / unit`. A category or a word gets a hashed slot.

    The fences lie far outside the sample's range, less its extremes, so that a wild value cannot claim a
    centre. A row's words get TF-IDF weights of length 1. Unscaled, numbers are only centred, words counted.
    """

    columns: Array  # (4, width): OFFSET, UNIT, LOW and HIGH
    rarity: Array  # the inverse document frequency of each slot; empty until a category or a word is met
    scale: bool

    @property
    def width(self) -> int:
        return int(self.columns.shape[1])

    def refitted(self, sample: Points, n_slots: int) -> "Space":
        """A column without values in the sample stays as it is."""
        columns = np.hstack([self.columns, np.repeat(_UNSEEN, sample.width - self.width, axis=1)])
        ordered = np.array(sample.numbers.T, order="C")
        ordered.sort()
        varies = np.zeros(sample.width, bool)
        _describe_columns(ordered, self.scale, columns, varies)
        if varies.any():
            columns[UNIT, varies] = _units(columns[UNIT, varies])
        rarity = self.rarity
        if sample.has_tokens:
            keys = sample.tokens.keys[: sample.tokens.starts[-1]]
            uses = np.bincount(keys & (n_slots - 1), minlength=n_slots)
            rarity = 1.0 + np.log((1.0 + len(sample)) / (1.0 + np.minimum(uses, len(sample))))
        return Space(columns, rarity, self.scale)

    def place(self, points: Points, fenced: bool = True) -> Points:
        """The points in these coordinates, without what this space has no room for. Keys become slots."""
        numbers, tokens = np.empty((len(points), self.width)), NO_TOKENS
        columns = self.columns if fenced else np.where(_NO_FENCES != 0, _NO_FENCES, self.columns)
        _standardise(read_only(points.resized(self.width).numbers), columns, numbers)
        if len(self.rarity) and points.has_tokens:
            tokens = empty_rows(len(points), points.tokens.starts[-1] - points.tokens.starts[0])
            _weigh_tokens(Rows(*map(read_only, points.tokens)), self.rarity, self.scale, tokens)
        return Points(numbers, points.w, tokens)

    def own_units(self, numbers: Array) -> Array:
        restored: Array = numbers * self.columns[UNIT] + self.columns[OFFSET]
        return restored

    def change_from(self, old: "Space", places: Array | None = None) -> Change:
        """`places` gives the new place of each old column, if they differ."""
        source = np.full(self.width, -1)
        source[np.arange(old.width) if places is None else places] = np.arange(old.width)
        offset, unit, low, high = self.columns
        before = np.where(source >= 0, np.hstack([old.columns, _UNSEEN])[:, source], self.columns)
        with np.errstate(over="ignore"):
            gain = np.minimum(before[UNIT] / unit, 1e100)
            shift = np.clip((before[OFFSET] - offset) / unit, -1e200, 1e200)
        return Change(source, gain, shift, (low - offset) / unit, (high - offset) / unit, len(self.rarity))

    def check(self, n_slots: int) -> None:
        require_shapes("the scales", (self.columns, (4, self.width)), (self.rarity, (len(self.rarity),)))
        sound = len(self.rarity) in (0, n_slots) and isinstance(self.scale, bool)
        require(sound and (self.columns[UNIT] > 0).all(), "the scales have the wrong form")


def no_space(scale: bool) -> Space:
    return Space(np.zeros((4, 0)), np.zeros(0), scale)


def _units(spreads: Array) -> Array:
    """Columns of like spread, such as coordinates, are taken to share a unit; unlike ones each get their own.

    Standardising the former would only distort distances and blow up the columns that hold no structure.
    """
    logs = np.log(spreads)
    unlike = np.interp(np.ptp(logs), np.log([_ALIKE, _UNLIKE]), [0.0, 1.0])
    units: Array = np.exp(unlike * logs + (1.0 - unlike) * logs.mean())
    return units


@lean_kernel
def _describe_columns(ordered: Array, scale: bool, columns: Array, varies: Array) -> None:
    """`ordered` has a sorted row for each column, with NaN last."""
    for column in range(len(ordered)):
        values, count = ordered[column], ordered.shape[1]
        while count and values[count - 1] != values[count - 1]:
            count -= 1
        if count == 0:
            continue
        offset, unit, low, high = _within(values[count // 2], -_HUGE, _HUGE), 1.0, -_HUGE, _HUGE
        if scale:
            trimmed = 1 + count // _ONE_TRIMMED_IN if count >= _TRIMMED_FROM else 0
            if values[trimmed] == values[count - 1 - trimmed]:  # a rare flag: the extremes are all there is
                trimmed = 0
            low = _within(values[trimmed], -_HUGE, _HUGE)
            high = _within(values[count - 1 - trimmed], -_HUGE, _HUGE)
            # A constant column gets a narrow range, so that any change shows, but only modestly.
            span = (
                max(high - low, 1e-290) if high > low else 1e-9 * (abs(offset) if abs(offset) > 1e-200 else 1)
            )
            varies[column] = high > low
            low, high = low - _FENCE * span, high + _FENCE * span
            total = squares = 0.0
            for at in range(count):
                deviation = (_within(values[at], low, high) - offset) * (1.0 / span)
                total += deviation
                squares += deviation * deviation
            variance = squares / count - (total / count) ** 2
            offset, unit = (
                offset + span * (total / count),
                span * (math.sqrt(variance) if variance > 0 else 1.0),
            )
        columns[OFFSET, column], columns[UNIT, column] = offset, unit
        columns[LOW, column], columns[HIGH, column] = low, high


@helper
def _within(value: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    value = low if value < low else value
    return high if value > high else value


@lean_kernel
def _standardise(numbers: Array, columns: Array, placed: Array) -> None:
    for row in range(len(numbers)):
        for at in range(numbers.shape[1]):
            placed[row, at] = standardised(numbers[row, at], columns, at)


@helper
def standardised(value: float, columns: Array, at: int) -> float:
    fenced = _within(value, columns[LOW, at], columns[HIGH, at])
    return float((fenced - columns[OFFSET, at]) / columns[UNIT, at])


@kernel
def _weigh_tokens(tokens: Rows, rarity: Array, scale: bool, placed: Rows) -> None:
    """Tokens of a row that share a slot become one entry."""
    mask, used = len(rarity) - 1, 0
    sums = np.zeros(len(rarity))
    for row in range(len(tokens.starts) - 1):
        first, end, squares = tokens.starts[row], tokens.starts[row + 1], 0.0
        for at in range(first, end):
            if scale and tokens.kinds[at] == WORD:
                squares += _tf_idf(tokens.values[at], rarity[tokens.keys[at] & mask]) ** 2
        for at in range(first, end):
            key, value = int(np.int64(tokens.keys[at])), tokens.values[at]
            if scale and tokens.kinds[at] == WORD:
                value = _tf_idf(value, rarity[key & mask]) / math.sqrt(squares)
            sums[key & mask] += value * sign(key)
        for at in range(first, end):
            slot = tokens.keys[at] & mask
            if sums[slot] != 0.0:
                placed.keys[used], placed.values[used], placed.kinds[used] = (
                    slot,
                    sums[slot],
                    tokens.kinds[at],
                )
                sums[slot] = 0.0
                used += 1
        placed.starts[row + 1] = used


@helper
def _tf_idf(count: float, rarity: float) -> float:
    return rarity * (1.0 + math.log(count)) if count > 1.0 else rarity
