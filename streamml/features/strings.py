"""Strings laid end to end, as kernels read them, and the keys that they hash to."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array, read_only
from streamml.core.jit import kernel, lean_kernel
from streamml.features.hashing import murmur3
from streamml.features.rows import Rows


class Strings(NamedTuple):
    """String `i` is `data[offsets[i]:offsets[i + 1]]`. An empty one is absent."""

    data: Array  # uint8, read-only
    offsets: Array  # int64

    @classmethod
    def from_texts(cls, texts: Sequence[str | bytes]) -> "Strings":
        encoded = [text.encode(errors="surrogatepass") if isinstance(text, str) else text for text in texts]
        offsets = np.array([0, *accumulate(map(len, encoded))], np.int64)
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets)

    @classmethod
    def from_arrow(cls, array: pa.Array) -> "Strings":
        """Read any string or binary array in place. A null's bytes are arbitrary: mask it afterwards."""
        width = _OFFSET_TYPES.get(array.type.id)
        if width is None:
            array, width = array.cast(pa.large_binary()), np.int64
        _, offsets, data = array.buffers()
        if not len(array):
            return cls.from_texts([])
        window = np.frombuffer(offsets, width, len(array) + 1, array.offset * width().itemsize)
        return cls(read_only(np.frombuffer(data or b"", np.uint8)), window.astype(np.int64))

    def to_texts(self) -> list[str]:
        data, offsets = self.data[: self.offsets[-1]].tobytes(), self.offsets.tolist()
        return [data[start:end].decode(errors="replace") for start, end in pairwise(offsets)]


_OFFSET_TYPES: dict[int, type[np.int32 | np.int64]] = {
    pa.string().id: np.int32,
    pa.binary().id: np.int32,
    pa.large_string().id: np.int64,
    pa.large_binary().id: np.int64,
}


@lean_kernel
def hash_strings(data: Array, offsets: Array, seed: int, keys: Array) -> None:
    """Fill the float64 `keys` with each string's key, or NaN for an empty one."""
    for index in range(len(keys)):
        start, end = offsets[index], offsets[index + 1]
        keys[index] = murmur3(data, start, end, seed) if end > start else np.nan


def count_strings(strings: Strings, starts: Array, seed: int, kind: int) -> Rows:
    """Row `i` counts the distinct strings among `starts[i]:starts[i + 1]`, in order of appearance."""
    keys = np.empty(len(strings.offsets) - 1)
    hash_strings(strings.data, strings.offsets, seed, keys)
    return count_keys(keys, starts, kind)


def count_keys(keys: Array, starts: Array, kind: int) -> Rows:
    """`count_strings` for strings that are already hashed."""
    return Rows(*distinct_keys(keys, starts, kind))


@kernel
def distinct_keys(keys: Array, starts: Array, kind: int) -> tuple[Array, Array, Array, Array]:
    longest = 0
    for row in range(len(starts) - 1):
        longest = max(longest, starts[row + 1] - starts[row])
    size = 16
    while size < 2 * longest:
        size *= 2
    # Open addressing. A place that points before the current row's first entry counts as free.
    places = np.full(size, -1, np.int64)
    row_starts = np.empty(len(starts), np.int64)
    distinct, counts = np.empty(len(keys), np.uint32), np.empty(len(keys), np.float64)
    used = 0
    for row in range(len(starts) - 1):
        first = row_starts[row] = used
        for at in range(starts[row], starts[row + 1]):
            if keys[at] != keys[at]:
                continue
            key = np.int64(keys[at])
            probe = key & (size - 1)
            while places[probe] >= first and distinct[places[probe]] != key:
                probe = (probe + 1) & (size - 1)
            if places[probe] < first:
                places[probe], distinct[used], counts[used] = used, key, 0.0
                used += 1
            counts[places[probe]] += 1.0
    row_starts[-1] = used
    return row_starts, distinct[:used], counts[:used], np.full(used, kind, np.uint8)
