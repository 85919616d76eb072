"""From a row's entries to the inputs of a linear model."""

import math
from typing import NamedTuple

import numpy as np

from streamml.core.arrays import Array
from streamml.core.jit import helper
from streamml.features import scaling
from streamml.features.hashing import mix, number_key, sign
from streamml.features.rows import NUMBER, TASK, WORD, Rows

INPUTS_PER_ENTRY = 6  # a number's value, range and code, each globally and for the task
TEXT_LENGTH = 4.0  # the Euclidean length of a row's words, however many there are
CODE_TRIAL = 16_384.0  # whole numbers count as codes for this many rows, then only if they repeat
_VALUE_STRENGTH, _RANGE_STRENGTH, _CODE_STRENGTH = 0.8, 0.7, 0.7
_LINEAR_REACH = 4.0
_ONE = int(np.float64(1.0).view(np.int64))


class Inputs(NamedTuple):
    """Scratch memory for one row."""

    keys: Array  # uint32
    values: Array  # float64, signed
    origins: Array  # int32: the entry, counted within its row, that each input came from


def empty_inputs(n_entries: int) -> Inputs:
    size = INPUTS_PER_ENTRY * n_entries + 1
    return Inputs(np.empty(size, np.uint32), np.empty(size), np.empty(size, np.int32))


@helper
def expand(rows: Rows, row: int, scale: bool, statistics: Array, inputs: Inputs) -> int:
    """Fill `inputs` and return their count. With a task, the second half are the task's own copies."""
    first, end = rows.starts[row], rows.starts[row + 1]
    count, task, word_value = 0, -1, 0.0
    for entry in range(first, end):
        at = np.uint64(entry)
        key, value, kind = int(np.int64(rows.keys[at])), rows.values[at], rows.kinds[at]
        if kind == TASK:
            task = key
        elif scale and kind == NUMBER:
            count = _expand_number(statistics, key, value, inputs, count, entry - first)
            continue
        elif scale and kind == WORD:
            if word_value == 0.0:
                word_value = TEXT_LENGTH / math.sqrt(_count_words(rows, entry, end))
            value = word_value
        count = _put(inputs, count, key, value, entry - first)
    if task >= 0:
        for index in range(count):
            key = int(np.int64(inputs.keys[index]))
            _put(
                inputs, count + index, mix(key, task), inputs.values[index] * sign(key), inputs.origins[index]
            )
        count *= 2
    return count


@helper
def observe_numbers(rows: Rows, row: int, statistics: Array) -> None:
    """Update the statistics of the row's numeric columns."""
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        at = np.uint64(entry)
        if rows.kinds[at] == NUMBER:
            key = int(np.int64(rows.keys[at]))
            place = scaling.find(statistics, key)
            if place >= 0:
                statistics[np.uint64(place), scaling.OWNER] = key + 1
                scaling.observe(statistics, place, rows.values[at])
                scaling.observe_repeats(statistics, place, number_key(key, rows.values[at]))


@helper
def _expand_number(statistics: Array, key: int, value: float, inputs: Inputs, count: int, origin: int) -> int:
    place = scaling.find(statistics, key)
    if place >= 0:
        z, at = scaling.standardise(statistics, place, value), np.uint64(place)
        on_trial = statistics[at, scaling.SEEN] < CODE_TRIAL and value == np.floor(value)
        is_code = statistics[at, scaling.REPEATS] > 0 or on_trial
    else:
        z, is_code = min(max(value, -1e6), 1e6), False
    size = abs(z)
    if size > _LINEAR_REACH:  # a heavy tail is bent, to at most twice the reach
        size = _LINEAR_REACH * (2.0 - _LINEAR_REACH / size)
    count = _put(inputs, count, key, math.copysign(size, z) * _VALUE_STRENGTH, origin)
    # A float's exponent and first bits: ranges that widen with the distance from the centre.
    distance = (int(np.float64(abs(z) + 1.125).view(np.int64)) - _ONE) >> 50
    count = _put(
        inputs, count, mix(key, 1000 - distance if z < 0 else 1000 + distance), _RANGE_STRENGTH, origin
    )
    return _put(inputs, count, number_key(key, value), _CODE_STRENGTH, origin) if is_code else count


@helper
def _count_words(rows: Rows, first: int, end: int) -> int:
    n_words = 0
    for entry in range(first, end):
        n_words += rows.kinds[np.uint64(entry)] == WORD
    return n_words


@helper
def _put(inputs: Inputs, count: int, key: int, value: float, origin: int) -> int:
    at = np.uint64(count)
    inputs.keys[at], inputs.values[at], inputs.origins[at] = key, value * sign(key), origin
    return count + 1
