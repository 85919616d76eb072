"""Bounded samples of a stream of rows of numbers."""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from streamml.base.labels import MAX_CLASSES
from streamml.core.arrays import Array, writable
from streamml.core.errors import require
from streamml.core.jit import bind, helper, lean_kernel
from streamml.core.random import below, random_bits, read_seed, uniform
from streamml.core.sizes import whole
from streamml.core.state import Part, Stateful
from streamml.optim.settings import within

MAX_SIZE = 100_000_000
WINDOW, RESERVOIR, STRATIFIED = range(3)
POSITION, STRATUM = range(2)  # the columns of `_tags`
SEEN, HELD = range(2)  # the rows of `_counts`


class Snapshot(Stateful):
    """At most `size` rows of float64. Which ones are kept never depends on how they were batched.

    Rows may grow wider at any time; earlier rows then have NaN in the new places.
    """

    _parts = {
        "seen": Part(),
        "width": Part(),
        "_values": Part(grows=True),
        "_tags": Part(grows=True),
        "_counts": Part(),
    }
    _policy: ClassVar[int]

    def __init__(self, size: int, seed: int | None = 0, least_chance: float = 0.0) -> None:
        self.size = whole("size", size, 1, MAX_SIZE)
        self._rule = (self._policy, self.size, read_seed(seed), least_chance)
        self.seen = self.width = 0
        self._values = np.zeros((0, 0))
        self._tags = np.zeros((0, 2), np.int64)
        self._counts = np.zeros((2, MAX_CLASSES if self._policy == STRATIFIED else 1), np.int64)
        self._offer: Callable[..., None] | None = None

    @property
    def held(self) -> int:
        return min(self.seen, self.size)

    def add(self, rows: Array) -> None:
        """Offer the rows of a 2-D array, in order."""
        rows = writable(rows, np.float64)
        require(rows.ndim == 2, "a snapshot takes a 2-D array of rows")
        if self._policy == STRATIFIED:
            known = rows.shape[1] and np.isin(rows[:, 0], np.arange(MAX_CLASSES)).all()
            require(known, f"a stratified row must start with a class's index, below {MAX_CLASSES:,}")
        with self._lock:
            self._add(rows)

    def _add(self, rows: Array) -> None:
        """`add` for an owner that holds its own lock, and vouches for the array's form."""
        n_rows, width = rows.shape
        if not n_rows:
            return
        if width > self.width or len(self._tags) < min(self.seen + n_rows, self.size):
            self._make_room(self.seen + n_rows, max(width, self.width))
        arguments = (self._rule, self.seen, rows, self._values, self._tags, self._counts)
        if self._offer is None:
            self._offer = bind(_offer, (), *arguments)
        self._offer(*arguments)
        self.seen += n_rows

    def rows(self, since: int = 0) -> Array:
        """A copy of the rows held, oldest first, without any of the stream's first `since`."""
        with self._lock:
            return self._values[self._order(since), : self.width]

    def positions(self, since: int = 0) -> Array:
        """Where each of `rows` was in the stream, from 0."""
        with self._lock:
            return self._tags[self._order(since), POSITION]  # type: ignore[no-any-return]

    def weights(self, since: int = 0) -> Array:
        """A weight for each of `rows` that undoes a bias between classes. Without one they are all 1."""
        with self._lock:
            strata = self._tags[self._order(since), STRATUM]
            if self._policy != STRATIFIED or not self.seen:
                return np.ones(len(strata))
            return self._counts[SEEN, strata] / self._counts[HELD, strata] * (self.held / self.seen)  # type: ignore[no-any-return]

    def _order(self, since: int) -> Array:
        positions = self._tags[: self.held, POSITION]
        order = positions.argsort(kind="stable")
        return order[positions[order].searchsorted(since) :]

    def _make_room(self, seen: int, width: int) -> None:
        # The shape follows from the counts alone, so that saved bytes do not depend on the batching.
        step = 1 << max(width.bit_length() - 4, 0)
        shape = (min(1 << (seen - 1).bit_length(), self.size), -(-width // step) * step)
        if shape != self._values.shape:
            values = np.full(shape, np.nan)
            values[: self.held, : self.width] = self._values[: self.held, : self.width]
            self._values = values
            self._tags = np.pad(self._tags, ((0, shape[0] - len(self._tags)), (0, 0)))
        self.width = width

    def _restored(self) -> None:
        room, width = self._values.shape
        sound = 0 <= self.held <= room and 0 <= self.width <= width and self._tags.shape == (room, 2)
        require(sound and self.seen < 1 << 62, "the snapshot is out of bounds")
        if self._policy == STRATIFIED:
            held = np.bincount(self._tags[: self.held, STRATUM].clip(0, MAX_CLASSES), minlength=MAX_CLASSES)
            sound = np.array_equal(held, self._counts[HELD]) and bool((self._counts[SEEN] >= held).all())
            require(sound and (self._tags >= 0).all(), "the snapshot's counts of classes are wrong")


class Window(Snapshot):
    """The last `size` rows.

    >>> window = Window(2)
    >>> window.add(np.array([[1.0], [2.0], [3.0]]))
    >>> window.rows().tolist()
    [[2.0], [3.0]]
    """

    _policy = WINDOW

    def __init__(self, size: int = 50_000) -> None:
        super().__init__(size)


class Reservoir(Snapshot):
    """A uniform sample of all rows so far (Vitter 1985), or one that favours recent rows.

    With `half_life`, a row that is older by so many rows is half as likely to be held (Aggarwal 2006).

    >>> reservoir = Reservoir(100, half_life=500)
    >>> reservoir.add(np.arange(100_000.0).reshape(-1, 1))
    >>> bool(reservoir.rows().min() > 90_000)
    True
    """

    _policy = RESERVOIR

    def __init__(self, size: int = 50_000, half_life: float | None = None, seed: int | None = 0) -> None:
        self.seed = read_seed(seed)
        # A new row replaces one of `size`, so rows cannot be forgotten faster than this.
        shortest = whole("size", size, 1, MAX_SIZE) * math.log(2)
        self.half_life = None if half_life is None else within("half_life", half_life, shortest, 1e18)
        super().__init__(size, self.seed, shortest / (self.half_life or math.inf))


class Stratified(Snapshot):
    """A uniform sample within each class, with the room shared as evenly as the classes' sizes allow.

    A row's first number is its class's index. This is the class-balancing reservoir of Chrysakis and
    Moens 2020; `weights` restores the classes' true shares.

    >>> sample = Stratified(100)
    >>> sample.add((np.arange(10_000) % 500 == 0).reshape(-1, 1))
    >>> int(sample.rows().sum()), round(float(np.average(sample.rows()[:, 0], weights=sample.weights())), 6)
    (20, 0.002)
    """

    _policy = STRATIFIED

    def __init__(self, size: int = 50_000, seed: int | None = 0) -> None:
        self.seed = read_seed(seed)
        super().__init__(size, self.seed)


@lean_kernel
def _offer(
    rule: tuple[int, int, int, float], seen: int, rows: Array, values: Array, tags: Array, counts: Array
) -> None:
    policy, size, seed, least_chance = rule
    for row in range(len(rows)):
        position, stratum = seen + row, 0
        place = position % size
        if policy == STRATIFIED:
            stratum = int(rows[row, 0])
            counts[SEEN, stratum] += 1
            if position >= size:
                place = _stratified_place(random_bits(seed, position), stratum, tags, counts, size)
                if place < 0:
                    continue
                counts[HELD, tags[place, STRATUM]] -= 1
            counts[HELD, stratum] += 1
        elif policy == RESERVOIR and position >= size:
            if uniform(seed, 2 * position) >= max(size / (position + 1), least_chance):
                continue
            place = below(seed, 2 * position + 1, size)
        tags[place, POSITION], tags[place, STRATUM] = position, stratum
        for column in range(values.shape[1]):
            values[place, column] = rows[row, column] if column < rows.shape[1] else np.nan


@helper
def _stratified_place(seed: int, stratum: int, tags: Array, counts: Array, size: int) -> int:
    """The place that a row of this class takes in a full sample, or -1."""
    giver = stratum
    if 2 * counts[HELD, stratum] < size:
        for other in range(counts.shape[1]):
            if counts[HELD, other] > max(counts[HELD, giver], counts[HELD, stratum] + 1):
                giver = other
    if giver == stratum and uniform(seed, 0) * counts[SEEN, stratum] >= counts[HELD, stratum]:
        return -1
    attempt = 1
    while tags[below(seed, attempt, size), STRATUM] != giver:
        attempt += 1
    return below(seed, attempt, size)
