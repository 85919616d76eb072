"""From a row's entries to the inputs of a linear model."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamml.core.arrays import Array
from streamml.core.jit import helper
from streamml.features import scaling
from streamml.features.hashing import LOW_32, mix, number_key
from streamml.features.rows import CATEGORY, NUMBER, TASK, WORD, Rows

INPUTS_PER_ENTRY = 6  # a number's value, range and code, each globally and for the task
TEXT_LENGTH = 4.0  # the Euclidean length of a row's words, however many there are
SETTLED = 4096.0  # after this many values, a column's statistics read only a sample of the rows
SAMPLE_EVERY = 8
_VALUE_STRENGTH, _RANGE_STRENGTH, _CODE_STRENGTH = 0.7, 0.3, 1.4
_LINEAR_REACH = 4.0
_ONE = int(np.float64(1.0).view(np.int64))


class Inputs(NamedTuple):
    """Scratch memory for a few rows."""

    keys: Array  # uint32
    values: Array  # signed
    spare: Array  # a number for each input, for the learner to use


def empty_inputs(n_entries: int, real: Any) -> Inputs:
    size = INPUTS_PER_ENTRY * n_entries + 1
    return Inputs(np.empty(size, np.uint32), np.empty(size, real), np.empty(size, real))


@helper
def expand(
    rows: Rows, row: int, scale: bool, statistics: Array, inputs: Inputs, start: int
) -> tuple[int, bool]:
    """Fill `inputs` from `start`. With a task, the second half of them are the task's own copies.

    Returns where they end, and whether the row holds news for the statistics.
    """
    first, end = rows.starts[row], rows.starts[row + 1]
    used, task, word_value, news = start, -1, 0.0, False
    for entry in range(first, end):
        at = np.uint64(entry)
        key, value, kind = int(np.int64(rows.keys[at])), rows.values[at], rows.kinds[at]
        if kind == CATEGORY:
            pass
        elif scale and kind == NUMBER:
            used, is_news = _expand_number(statistics, key, value, inputs, used)
            news |= is_news
            continue
        elif scale and kind == WORD:
            if word_value == 0.0:
                word_value = TEXT_LENGTH / math.sqrt(_count_words(rows, entry, end))
            value = word_value
        elif kind == TASK:
            task = key
        _put(inputs, used, key, value)
        used += 1
    if task >= 0:
        for index in range(start, used):
            key = int(np.int64(inputs.keys[np.uint64(index)]))
            _put(inputs, index + used - start, mix(key, task), inputs.values[np.uint64(index)])
        used += used - start
    for index in range(start, used):  # in a loop of their own, many signs are applied at once
        at = np.uint64(index)
        inputs.values[at] = -inputs.values[at] if inputs.keys[at] >= np.uint32(1 << 31) else inputs.values[at]
    return used, news


@helper
def _expand_number(statistics: Array, key: int, value: float, inputs: Inputs, used: int) -> tuple[int, bool]:
    """`expand` for one number: its standard score, its range and, if it may be a code, itself."""
    place, code = scaling.find(statistics, key), number_key(key, value)
    z, is_code, news = min(max(value, -1e6), 1e6), False, False
    if place >= 0:
        z, at = scaling.standardise(statistics, place, value), np.uint64(place)
        is_code = statistics[at, scaling.REPEATS] + (value == np.floor(value)) > 0
        news = (statistics[at, scaling.COUNT] < SETTLED) | scaling.is_among_smallest(statistics, place, code)
    # A heavy tail is bent, to at most twice the reach.
    size = min(abs(z), _LINEAR_REACH * (2.0 - _LINEAR_REACH / max(abs(z), _LINEAR_REACH)))
    _put(inputs, used, key, math.copysign(size, z) * _VALUE_STRENGTH)
    # A float's exponent and first bits: ranges that widen with the distance from the centre.
    distance = (int(np.float64(abs(z) + 1.125).view(np.int64)) - _ONE) >> 50
    signed = distance * (1 - 2 * (z < 0))
    _put(inputs, used + 1, (key + (1000 + signed) * 0x61C88647) & LOW_32, _RANGE_STRENGTH)
    _put(inputs, used + 2, code, _CODE_STRENGTH)
    return used + 2 + is_code, news


def origins_of(input_keys: Array, entry_keys: Array) -> Array:
    """The entry that each of a row's global inputs came from. An entry's first input has its key."""
    origins, entry, awaited = np.empty(len(input_keys), np.int64), -1, [*entry_keys.tolist(), None]
    for index, key in enumerate(input_keys.tolist()):
        origins[index] = entry = entry + (key == awaited[entry + 1])
    return origins


@helper
def is_sampled(n_learned: int) -> bool:
    """Whether the row after so many others is in the sample. Hashing keeps it out of step with cycles."""
    return mix(n_learned & LOW_32, 0) % SAMPLE_EVERY == 0


@helper
def observe_numbers(rows: Rows, row: int, statistics: Array, sampled: bool) -> None:
    """Update the statistics of the row's numeric columns."""
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        at = np.uint64(entry)
        if rows.kinds[at] != NUMBER:
            continue
        key, value = int(np.int64(rows.keys[at])), rows.values[at]
        place = scaling.find(statistics, key)
        if place >= 0:
            statistics[np.uint64(place), scaling.OWNER] = key + 1
            settled = statistics[np.uint64(place), scaling.COUNT] >= SETTLED
            n_rows = float(SAMPLE_EVERY * sampled) if settled else 1.0
            scaling.observe_repeats(statistics, place, number_key(key, value), n_rows)
            if n_rows:
                scaling.observe(statistics, place, value)


@helper
def _count_words(rows: Rows, first: int, end: int) -> int:
    n_words = 0
    for entry in range(first, end):
        n_words += rows.kinds[np.uint64(entry)] == WORD
    return n_words


@helper
def _put(inputs: Inputs, used: int, key: int, value: float) -> None:
    at = np.uint64(used)
    inputs.keys[at], inputs.values[at] = key, value
