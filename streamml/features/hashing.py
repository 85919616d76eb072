"""MurmurHash3 (x86, 32 bits) for kernels, and the keys made from it.

All arithmetic keeps only the low 32 bits, so the helpers give the same answer as plain Python.
Multipliers above 2**31 are written less 2**32, because a product must not overflow 64 signed bits.
"""

import mmh3
import numpy as np

from streamml.core.arrays import Array
from streamml.core.jit import helper

LOW_32 = 0xFFFFFFFF


def text_key(text: str | bytes, seed: int = 0) -> int:
    """The key of a column's name, or, with that key as the seed, of a value in that column."""
    return mmh3.hash(text.encode(errors="surrogatepass") if isinstance(text, str) else text, seed, False)


@helper
def murmur3(data: Array, start: int, end: int, seed: int) -> int:
    """Equal to `mmh3.hash(data[start:end], seed, signed=False)`."""
    state = seed
    tail = end - ((end - start) & 3)
    for at in range(start, tail, 4):
        block = (
            _byte(data, at) | _byte(data, at + 1) << 8 | _byte(data, at + 2) << 16 | _byte(data, at + 3) << 24
        )
        state = (_rotate(state ^ _scramble(block), 13) * 5 + 0xE6546B64) & LOW_32
    block = 0
    for at in range(tail, end):
        block |= _byte(data, at) << (8 * (at - tail))
    return _avalanche(state ^ _scramble(block) ^ (end - start))


@helper
def mix(first: int, second: int) -> int:
    """The key of a pair of keys."""
    return _avalanche((first * 0x2C1B3C6D + (second ^ second >> 15) * 0x297A2D39 + 0x1B873593) & LOW_32)


@helper
def number_key(column_key: int, value: float) -> int:
    """The key of one exact value of a numeric column."""
    bits = int(np.float64(value + 0.0).view(np.int64))  # adding zero turns -0.0 into 0.0
    return mix(column_key, ((bits >> 32 & LOW_32) * 0x2545F491 + (bits & LOW_32)) & LOW_32)


@helper
def sign(key: int) -> float:
    return 1.0 - 2.0 * (key >> 31)


@helper
def _byte(data: Array, at: int) -> int:
    return int(np.int64(data[np.uint64(at)]))


@helper
def _rotate(value: int, places: int) -> int:
    return (value << places | value >> (32 - places)) & LOW_32


@helper
def _scramble(block: int) -> int:
    return _rotate(block * -0x3361D2AF & LOW_32, 15) * 0x1B873593 & LOW_32


@helper
def _avalanche(state: int) -> int:
    state = (state ^ state >> 16) * -0x7A143595 & LOW_32
    state = (state ^ state >> 13) * -0x3D4D51CB & LOW_32
    return state ^ state >> 16
