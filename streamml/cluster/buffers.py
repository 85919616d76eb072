"""The rows that a clusterer keeps: those that wait for their mini-batch, and a sample of all."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamml.cluster.points import Points, concat_points, no_points
from streamml.core.arrays import Array, read_only
from streamml.core.errors import require
from streamml.core.jit import lean_kernel
from streamml.core.random import uniform
from streamml.core.state import Part, Stateful
from streamml.features.rows import concat_rows


class Waiting(Stateful):
    """Rows in order of arrival. A row of `plain_width` numbers and weight 1 may be added to `plain` raw."""

    _parts = {"_pieces": Part()}
    plain: bytearray
    count: int

    def __init__(self) -> None:
        self._pieces: list[Points] = []
        self._restored()

    def add(self, points: Points) -> None:
        """Keep these rows, which the caller must not change afterwards."""
        self._seal()
        self._pieces.append(points)
        self.count += len(points)

    def expect_plain(self, width: int) -> None:
        self._seal()
        self.plain_width = width

    def gather(self) -> Points:
        self._seal()
        if len(self._pieces) > 1:
            self._pieces = [concat_points(self._pieces)]
        return self._pieces[0] if self._pieces else no_points()

    def pop(self) -> Points:
        points = self.gather()
        self._pieces, self.count = [], 0
        return points

    def _seal(self) -> None:
        if self.plain:
            numbers = np.frombuffer(self.plain).reshape(-1, self.plain_width)
            self._pieces.append(Points(numbers, np.ones(len(numbers))))
            self.plain = bytearray()

    def _pack(self) -> dict[str, Any]:
        if self.count:
            points = self.gather()
            self._pieces = [points.normalised(points.width_in_use())]
        return super()._pack()

    def _restored(self) -> None:
        require(all(isinstance(piece, Points) for piece in self._pieces), "waiting rows have the wrong form")
        self.count = sum(map(len, self._pieces))
        self.plain, self.plain_width = bytearray(), 0


class Reservoir(Stateful):
    """A uniform sample (Vitter's algorithm R). Past `memory` rows, old ones fade exponentially."""

    _parts = {"points": Part(), "arrivals": Part(grows=True), "seen": Part()}

    def __init__(self, capacity: int, memory: float = np.inf) -> None:
        self.capacity = capacity
        self.memory = memory
        self.points = no_points()
        self.arrivals = np.zeros(0, np.int64)  # each row's number in the stream
        self.seen = 0

    def offer(self, points: Points, seed: int) -> None:
        """The points must be at least as wide as all before them."""
        kept = self.points.resized(points.width)
        if room := min(self.capacity - len(kept), len(points)):
            kept = concat_points([kept, points[:room]]).normalised(points.width)
            self.arrivals = np.append(self.arrivals, self.seen + np.arange(room))
            self.seen, points = self.seen + room, points[room:]
        if len(points):
            offered = read_only(points.numbers), read_only(points.w)
            _replace(*offered, self.seen, float(self.memory), seed, kept.numbers, kept.w, self.arrivals)
            if kept.has_tokens or points.has_tokens:
                is_new, slots = self.arrivals >= self.seen, np.arange(len(kept))
                new = points.token_rows().take(self.arrivals[is_new] - self.seen)
                slots[is_new] = len(kept) + np.arange(new.num_rows)
                kept = Points(kept.numbers, kept.w, concat_rows([kept.token_rows(), new]).take(slots))
            self.seen += len(points)
        self.points = kept

    def pool(self, shares: Sequence[tuple[Points, int]], rng: np.random.Generator) -> None:
        """Become a sample of several streams, given a sample of each and the number of its rows."""
        points = concat_points([sample for sample, _ in shares])
        rates = [np.full(len(sample), len(sample) / max(rows, 1)) for sample, rows in shares]
        chosen = np.argsort(rng.random(len(points)) * np.concatenate(rates))[: self.capacity]
        self.points = points.take(np.sort(chosen)).normalised(points.width)
        self.seen = sum(rows for _, rows in shares)
        self.arrivals = np.linspace(0, self.seen - 1, len(chosen)).astype(np.int64)

    def _restored(self) -> None:
        sound = len(self.points) == len(self.arrivals) <= min(self.capacity, self.seen) and self.seen < 2**62
        require(sound and (self.arrivals < self.seen).all(), "the sample has the wrong form")


@lean_kernel
def _replace(
    numbers: Array,
    w: Array,
    seen: int,
    memory: float,
    seed: int,
    kept_numbers: Array,
    kept_w: Array,
    arrivals: Array,
) -> None:
    for row in range(len(w)):
        slot = int(uniform(seed, seen + row) * min(seen + row + 1.0, memory))
        if slot < len(kept_w):
            kept_w[slot], arrivals[slot] = w[row], seen + row
            for column in range(numbers.shape[1]):
                value = numbers[row, column]
                kept_numbers[slot, column] = value if value == value else np.nan  # one spelling of NaN
