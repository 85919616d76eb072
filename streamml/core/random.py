"""Counter-based random numbers: each is a function of (seed, counter), so random state is a step count.

The mixing is SplitMix64's (Steele, Lea and Flood 2014). Only the low 64 bits of any product are used, so
the helpers give the same answer in kernels and as plain Python.
"""

import math
import secrets
from numbers import Integral

import numpy as np
from numba.extending import overload

from streamml.core.errors import require
from streamml.core.jit import helper

_LOW_53 = (1 << 53) - 1
# SplitMix64's constants, as signed numbers.
_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)
_FIRST = 0xBF58476D1CE4E5B9 - (1 << 64)
_SECOND = 0x94D049BB133111EB - (1 << 64)


def read_seed(seed: int | None) -> int:
    """A `seed` setting as an int below 2**53, which a float64 holds exactly. None draws a new one."""
    if seed is None:
        return secrets.randbits(53)
    require(isinstance(seed, Integral), f"seed must be a whole number or None, not {seed!r:.40}")
    return int(seed) & _LOW_53


@helper
def random_bits(seed: int, counter: int) -> int:
    """53 random bits. They also serve as the seed of an independent stream."""
    return _mix(_mix(int(seed) ^ _GOLDEN) ^ _times(int(counter), _GOLDEN)) >> 11 & _LOW_53


@helper
def uniform(seed: int, counter: int) -> float:
    """From 0 up to, but never, 1."""
    return random_bits(seed, counter) * 2.0**-53


@helper
def below(seed: int, counter: int, n: int) -> int:
    """A whole number from 0 to `n - 1`."""
    return int(uniform(seed, counter) * n)


@helper
def normal(seed: int, counter: int) -> float:
    """Standard normal, by the Box-Muller transform. It takes one counter, like the others."""
    stream = random_bits(seed, counter)
    return math.sqrt(-2.0 * math.log(1.0 - uniform(stream, 0))) * math.cos(2.0 * math.pi * uniform(stream, 1))


@helper
def _mix(state: int) -> int:
    state = _times(state ^ _shift(state, 30), _FIRST)
    state = _times(state ^ _shift(state, 27), _SECOND)
    return state ^ _shift(state, 31)


@helper
def _shift(state: int, places: int) -> int:
    return state >> places & ((1 << (64 - places)) - 1)


def _times(first: int, second: int) -> int:
    return first * second


@overload(_times, jit_options={"forceinline": True})
def _compiled_times(first, second):  # type: ignore[no-untyped-def]
    # Unsigned, because the compiler may assume that a signed product never overflows.
    return lambda first, second: np.int64(np.uint64(first) * np.uint64(second))
