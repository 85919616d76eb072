"""What the filter remembers beside its weights. Each has a fixed size, and drops its oldest entries."""

from collections.abc import Sequence

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part, Stateful
from streamml.features.hashing import LOW_32, mix
from streamml.features.rows import Rows, starts_from_lengths

_WAYS = 8
EXAMPLE_ENTRIES = 2560


class Ledger(Stateful):
    """A few numbers for each of up to `2 ** bits` 64-bit keys, in buckets of eight."""

    _parts = {"_tags": Part(), "_values": Part()}

    def __init__(self, bits: int, width: int) -> None:
        self.bits, self.width = bits, width
        self._tags = np.zeros(((1 << bits) // _WAYS, _WAYS), np.uint32)
        self._values = np.zeros((*self._tags.shape, width), np.float32)

    def get(self, key: int) -> list[float] | None:
        bucket, way = self._find(key)
        return None if way is None else self._values[bucket, way].tolist()

    def first_numbers(self, keys: Array) -> Array:
        """Each key's first number, or 0 if it is absent."""
        buckets, tags = keys % len(self._tags), keys >> 32 | 1
        return (self._values[buckets, :, 0] * (self._tags[buckets] == tags[:, None])).sum(axis=1)  # type: ignore[no-any-return]

    def put(self, key: int, numbers: Sequence[float]) -> None:
        bucket, way = self._find(key)
        tags, values, last = self._tags[bucket], self._values[bucket], _WAYS - 1 if way is None else way
        tags[1 : last + 1], values[1 : last + 1] = tags[:last], values[:last]
        tags[0], values[0] = key >> 32 | 1, numbers

    def remove(self, key: int) -> None:
        bucket, way = self._find(key)
        if way is not None:
            self._tags[bucket, way], self._values[bucket, way] = 0, 0

    def _find(self, key: int) -> tuple[int, int | None]:
        bucket, tag = key % len(self._tags), key >> 32 | 1
        tags = self._tags[bucket].tolist()
        return bucket, tags.index(tag) if tag in tags else None


class Examples(Stateful):
    """The hashed features of the latest `size` messages given: each one's headers and one passage."""

    _parts = {name: Part() for name in ("_keys", "_lengths", "_strengths", "_lessons", "_added")}

    def __init__(self, size: int) -> None:
        self.size = size
        self._keys = np.zeros((size, EXAMPLE_ENTRIES), np.uint32)
        self._lengths = np.zeros((size, 2), np.uint16)  # of the passage and of the headers
        self._strengths = np.zeros((size, 2))
        self._lessons = np.zeros(size, np.uint64)
        self._added = 0

    def add(self, lesson: int, rows: Rows, passage: int) -> None:
        place, used = self._added % self.size, 0
        self._added += 1
        self._lessons[place] = lesson
        for part, row in enumerate((passage, 0)):
            start, end = rows.starts[row : row + 2].tolist()
            length = min(end - start, EXAMPLE_ENTRIES - used)
            self._keys[place, used : used + length] = rows.keys[start : start + length]
            self._lengths[place, part], self._strengths[place, part] = length, length and rows.values[start]
            used += length
        self._keys[place, used:] = 0

    def remove(self, lesson: int) -> None:
        places = self._lessons == lesson
        for array in (self._keys, self._lengths, self._strengths, self._lessons):
            array[places] = 0

    def draw(self, count: int, seed: int = 0) -> Rows:
        """Up to `count` examples, chosen by the seed."""
        held, start = min(self._added, self.size), mix(seed & LOW_32, 0)
        places = [(start + step) % held for step in range(min(count, held))]
        places = [place for place in places if self._lessons[place]]
        lengths = self._lengths[places]
        totals = lengths.sum(axis=1, dtype=np.int64)
        pieces = [self._keys[place, :total] for place, total in zip(places, totals.tolist(), strict=True)]
        keys = np.concatenate([np.empty(0, np.uint32), *pieces])
        values = self._strengths[places].ravel().repeat(lengths.ravel())
        return Rows(starts_from_lengths(totals), keys, values, np.zeros(len(keys), np.uint8))

    def _restored(self) -> None:
        fit = (self._lengths.sum(axis=1) <= EXAMPLE_ENTRIES).all() and (np.abs(self._strengths) <= 1).all()
        require(fit and self._added >= 0, "the examples are not valid")


class LatestScores(Stateful):
    """The latest `size` numbers given."""

    _parts = {"_scores": Part(), "_added": Part()}

    def __init__(self, size: int) -> None:
        self.size = size
        self._scores = np.zeros(size)
        self._added = 0

    def add(self, score: float) -> None:
        self._scores[self._added % self.size] = score
        self._added += 1

    def latest(self, count: int) -> Array:
        return self._scores[
            np.arange(self._added - min(count, self._added, self.size), self._added) % self.size
        ]

    def _restored(self) -> None:
        require(0 <= self._added < 1 << 62 and np.isfinite(self._scores).all(), "the scores are not valid")
