"""Running, outlier-proof location and spread of each numeric column, in a table of fixed size."""

import numpy as np

from streamml.core.arrays import Array
from streamml.core.jit import helper

N_PLACES = 1 << 14
MAX_PROBES = 16
# REPEATS is 1 where any value may be a code, 0 where only a whole number may, and -1 where none may.
# A row of the table. OWNER is the column's key plus one, and 0 in a free row.
OWNER, CENTRE, SPREAD, SEEN, REPEATS, COUNT, CHANGES, LAST, LOW, HIGH, CLIPPED, REVIEW_AT = range(12)
SMALLEST_HASHES = 12  # four numbers from here, which estimate the count of distinct values
WIDTH = 16

CLIP = 4.0  # a value pulls on the statistics by at most this many spreads
MEMORY = 8192.0  # values observed, beyond which the statistics forget
REVIEW_EVERY = 256.0
CODE_TRIAL = 16_384.0  # whole numbers count as codes for this many rows, then only if they repeat
_HUGE = 1e300  # differences of values within this stay finite
_HASH_RANGE = float(1 << 32)


def new_table() -> Array:
    return np.zeros((N_PLACES, WIDTH))


@helper
def find(table: Array, key: int) -> int:
    """The column's row, or the free row that it would take, or -1 if the table is too full."""
    place = key & (N_PLACES - 1)
    if table[np.uint64(place), OWNER] == key + 1:
        return place
    for probe in range(MAX_PROBES):
        place = (key + probe) & (N_PLACES - 1)
        owner = table[np.uint64(place), OWNER]
        if owner == key + 1 or owner == 0:
            return place
    return -1


@helper
def standardise(table: Array, place: int, value: float) -> float:
    """The distance from the centre in spreads, at most a million; 0 until the column has varied."""
    at = np.uint64(place)
    spread = table[at, SPREAD]
    return min(max((value - table[at, CENTRE]) / spread, -1e6), 1e6) if spread > 0 else 0.0


@helper
def observe(table: Array, place: int, value: float) -> None:
    """Move the centre, a clipped mean, and the spread, a clipped mean deviation, towards a value."""
    at = np.uint64(place)
    value = min(max(value, -_HUGE), _HUGE)
    count = table[at, COUNT] = table[at, COUNT] + 1.0
    if count == 1.0:
        table[at, CENTRE] = table[at, LAST] = table[at, LOW] = table[at, HIGH] = value
        table[at, SPREAD] = table[at, CHANGES] = table[at, CLIPPED] = 0.0
        table[at, REVIEW_AT] = 4.0
        return
    spread, deviation = table[at, SPREAD], value - table[at, CENTRE]
    reach = CLIP * spread if spread > 0 else np.inf
    table[at, CLIPPED] += abs(deviation) > 8.0 * reach
    deviation = min(max(deviation, -reach), reach)
    table[at, CENTRE] += deviation / min(count, MEMORY)
    # Only changes count for the spread, so that a column that is nearly always 0 keeps a useful one.
    changed = 1.0 if value != table[at, LAST] else 0.0
    table[at, CHANGES] += changed
    table[at, SPREAD] += changed * (abs(deviation) - spread) / min(max(table[at, CHANGES], 1.0), MEMORY)
    table[at, LAST] = value
    table[at, LOW], table[at, HIGH] = min(table[at, LOW], value), max(table[at, HIGH], value)
    if count >= table[at, REVIEW_AT]:
        _review(table, place)


@helper
def _review(table: Array, place: int) -> None:
    """Start afresh if the recent values are on another scale: it changed, or the first were outliers."""
    count, low, high = table[place, COUNT], table[place, LOW], table[place, HIGH]
    period = min(count / 2.0, REVIEW_EVERY)
    extent = high - low if count <= 64.0 else max(abs(low), abs(high))
    if table[place, CLIPPED] > 0.75 * period or (low < high and extent < table[place, SPREAD] / 30.0):
        table[place, COUNT] = 0.0
    table[place, LOW], table[place, HIGH], table[place, CLIPPED] = _HUGE, -_HUGE, 0.0
    table[place, REVIEW_AT] = count + min(count, REVIEW_EVERY)


@helper
def is_among_smallest(table: Array, place: int, value_key: int) -> bool:
    """Whether this value would change the estimate of the count of distinct values."""
    return table[np.uint64(place), _bucket(value_key)] < _HASH_RANGE - value_key  # type: ignore[no-any-return]


@helper
def observe_repeats(table: Array, place: int, value_key: int, n_rows: float) -> None:
    """Judge whether the column's values repeat, as codes do. The value stands for `n_rows` rows."""
    at, bucket = np.uint64(place), _bucket(value_key)
    # Stored as the distance below the largest hash, so that a row of zeros is a valid start.
    table[at, bucket] = max(table[at, bucket], _HASH_RANGE - value_key)
    seen = table[at, SEEN] = table[at, SEEN] + n_rows
    smallest = 4.0
    for column in range(SMALLEST_HASHES, WIDTH):
        smallest -= table[at, column] / _HASH_RANGE
    # There are about 12 / smallest distinct values; each should have come four times.
    if seen * smallest > 48.0:
        table[at, REPEATS] = 1.0
    else:
        # Codes with a long tail fail that test, but their common values often come twice running.
        echoes = table[at, COUNT] - table[at, CHANGES] - 1.0
        table[at, REPEATS] = 0.0 if seen < CODE_TRIAL or echoes > 2e-4 * table[at, COUNT] + 1.0 else -1.0


@helper
def _bucket(value_key: int) -> np.uint64:
    return np.uint64(SMALLEST_HASHES + (value_key & 3))
