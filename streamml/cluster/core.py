"""What the clusterers share: a start from the first rows, mini-batch steps, and reviews on a sample."""

import abc
import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from streamml.cluster.buffers import Reservoir
from streamml.cluster.intake import MAX_COLUMNS, Intake
from streamml.cluster.points import Points, Record, concat_points
from streamml.cluster.space import Change, Space, no_space
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.random import read_seed
from streamml.core.sizes import whole
from streamml.core.state import Part, merge
from streamml.features.settings import Features
from streamml.optim.settings import within

MAX_CLUSTERS = 4096
MAX_ROWS = 1 << 20  # in a mini-batch
_TEXT_SLOTS, _CATEGORY_SLOTS, _MAX_SLOT_CELLS = 1 << 15, 1 << 13, 1 << 21
_SURPRISE = 0.05  # the share of the usual loss by which the stream may exceed it before a review
_MARGIN = 0.01  # by which new clusters must beat the present ones, on rows held out


class Clusters(Protocol):
    """An algorithm's parameters, in a `Space`. They are replaced, never changed."""

    numbers: Array
    sizes: Array

    def __len__(self) -> int: ...
    def assign(self, points: Points) -> Array: ...
    def learn(self, points: Points, keep: float) -> tuple[Self, float]: ...
    def scaled(self, factor: float) -> Self: ...
    def changed(self, change: Change) -> Self: ...
    def check(self, space: Space, most: int) -> None: ...


C = TypeVar("C", bound=Clusters)


@dataclass(eq=False)
class Watch(Record):
    """How the stream has gone since the last review. Losses are for a row of weight 1."""

    total: float = 0.0  # the weight of all rows, less what is forgotten
    reviewed_at: int = 0
    expected: float = 0.0
    excess: float = 0.0
    rebuilds: int = 0


class Learning(Intake, Generic[C]):
    """Mini-batch steps never undo a bad start, so a sample of the stream serves to check on them.

    A review rescales the columns and tries a fresh fit. It comes when the stream has grown eightfold, and
    early when rows lie further from the centres than the sample's did.
    """

    _parts = {name: Part() for name in ("_seed", "_sample", "_space", "_clusters", "_watch")}

    def __init__(
        self,
        clusters: C,
        most_clusters: int,
        batch_size: int,
        seed: int | None,
        forgetting: float,
        sample_size: int | None,
        features: Features | None,
        max_columns: int = MAX_COLUMNS,
    ) -> None:
        super().__init__(features, max_columns)
        self.batch_size = whole("batch_size", batch_size, 1, MAX_ROWS)
        self.seed, self._seed = seed, read_seed(seed)
        self.forgetting = within("forgetting", forgetting, high=1.0, open_ends="high")
        memory = 1.0 / self.forgetting if self.forgetting else math.inf
        if sample_size is None:
            capacity = min(max(int(min(memory, 4096)), 16 * most_clusters), 16_384)
        else:
            capacity = sample_size = whole("sample_size", sample_size, 2 * most_clusters, 1 << 16)
        self.sample_size = sample_size
        self._most = most_clusters
        affordable = 1 << (_MAX_SLOT_CELLS // most_clusters).bit_length() - 1
        wanted = _TEXT_SLOTS if self.features.text else _CATEGORY_SLOTS
        self._n_slots = min(1 << self.features.bits, wanted, affordable)
        self._sample = Reservoir(capacity, max(memory, capacity))
        self._space = no_space(self.features.scale)
        self._clusters = self._no_clusters = clusters
        self._watch = Watch()
        self._due = capacity

    @abc.abstractmethod
    def _fit(self, points: Points, start: C, rng: np.random.Generator) -> C:
        """Clusters for these points alone, from a start that may be empty."""

    @abc.abstractmethod
    def _loss_unit(self, loss: float) -> float:
        """What a change in this mean loss is measured against."""

    def _must_rebuild(self, sample: Points) -> bool:
        """Whether the clusters are unfit whatever their loss."""
        return not np.bincount(self._clusters.assign(sample), minlength=len(self._clusters)).all()

    def _prefers(self, loss: float, present_loss: float, proposal: C) -> bool:
        return loss < present_loss - _MARGIN * self._loss_unit(present_loss)

    def _blend(self, proposal: C, points: Points) -> C:
        """The proposal, fitted on these points, with whatever the whole stream has estimated better."""
        return proposal

    def _step(self, points: Points) -> None:
        watch, sample, self._due = self._watch, self._sample, self.batch_size
        points = points.resized(points.width_in_use(self._space.width))
        keep, weight = (1.0 - self.forgetting) ** len(points), float(points.w.sum())
        watch.total = watch.total * keep + weight
        sample.offer(points, self._seed)
        if sample.seen <= sample.capacity:
            return self._start()
        is_wider = points.width > self._space.width or (points.has_tokens and not len(self._space.rarity))
        if is_wider:
            self._rescale(concat_points([sample.points, points]))
        self._clusters, loss = self._clusters.learn(self._space.place(points), keep)
        watch.excess = max(watch.excess * keep + loss - watch.expected * weight, 0.0)
        since, horizon = sample.seen - watch.reviewed_at, min(watch.reviewed_at, sample.memory)
        surprised = watch.excess > _SURPRISE * watch.total * self._loss_unit(watch.expected)
        # Until the sample holds some of the surprising rows, a review could do nothing about them.
        is_due = since >= min(7 * watch.reviewed_at, 3 * sample.memory)
        if is_wider or is_due or (surprised and since >= horizon / 128):
            self._review()

    def _start(self) -> None:
        self._space = self._space.refitted(self._sample.points, self._n_slots)
        sample = self._space.place(self._sample.points)
        self._adopt(self._fit(sample, self._no_clusters, self._rng()), sample)
        self._note_review(sample)

    def _review(self) -> None:
        self._rescale(self._sample.points)
        sample, current, rng = self._space.place(self._sample.points), self._clusters, self._rng()
        order = rng.permutation(len(sample))
        training, held_out = sample.take(order[::2]), sample.take(order[1::2])
        proposal = self._fit(training, current, rng)
        loss = _mean_loss(self._blend(proposal, training), held_out)
        if self._prefers(loss, _mean_loss(current, held_out), proposal):
            self._adopt(self._blend(self._fit(sample, proposal, rng), sample), sample)
        elif self._must_rebuild(sample):
            self._adopt(self._blend(self._fit(sample, current, rng), sample), sample)
        self._note_review(sample)

    def _rescale(self, points: Points) -> None:
        old, self._space = self._space, self._space.refitted(points, self._n_slots)
        self._clusters = self._clusters.changed(self._space.change_from(old))

    def _adopt(self, clusters: C, sample: Points) -> None:
        self._clusters = clusters.scaled(self._watch.total / float(sample.w.sum()))
        self._watch.rebuilds += 1

    def _note_review(self, sample: Points) -> None:
        watch = self._watch
        watch.reviewed_at, watch.excess = self._sample.seen, 0.0
        watch.expected = _mean_loss(self._clusters, sample)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self._seed, self._sample.seen])

    def _ahead(self, n_rows: int) -> Self:
        """A stand-in that has also learned this many of the waiting rows. It is for reading only."""
        if not n_rows:
            return self
        twin = object.__new__(type(self))
        twin.__dict__ = dict(vars(self), _sample=copy.deepcopy(self._sample), _watch=copy.copy(self._watch))
        twin._step(self._waiting.gather()[:n_rows])
        return twin

    def _pool(self, workers: Sequence[C], base: C | None) -> None:
        """Improve on the merged sample's clusters. `base` is given if all still share its numbering."""

    def _merge_parts(self, others: Sequence[Self], base: Self) -> dict[str, Any]:
        base, *others = (copy.deepcopy(model) for model in (base, *others))
        merged = self.clone()
        merged._seed = others[0]._seed
        merged._encoder = merge([one._encoder for one in others], base._encoder)
        merged._columns = merge([one._columns for one in others], base._columns)
        shares, shared_rows = [], base._sample.seen + base._waiting.count
        rebuilds = base._watch.rebuilds
        for one in (base, *others):
            if one._waiting.count:
                one._step(one._waiting.pop())
            first, sample = 0 if one is base else shared_rows, one._sample
            require(sample.seen >= first, "the base has learned more rows than a model made from it")
            own = sample.points.take(np.flatnonzero(sample.arrivals >= first))
            numbers = np.full((len(own), merged._columns.width), np.nan)
            numbers[:, merged._columns.places_of(one._columns.names)] = own.numbers
            shares.append((Points(numbers, own.w, own.tokens), sample.seen - first))
        merged._sample.pool(shares, merged._rng())
        if len(merged._sample.points):
            # Forgetting has worn the base's share down by an unknown amount; it goes on fading anyway.
            repeats = 0 if self.forgetting else len(others) - 1
            merged._watch.total = sum(one._watch.total for one in others) - repeats * base._watch.total
            merged._start()
            space, columns = merged._space, merged._columns
            start, *ends = (
                one._clusters.changed(space.change_from(one._space, columns.places_of(one._columns.names)))
                for one in (base, *others)
            )
            in_step = rebuilds > 0 and all(one._watch.rebuilds == rebuilds for one in (base, *others))
            merged._pool(ends, start.scaled(repeats) if in_step else None)
        return {name: getattr(merged, name) for name in self._parts}

    def _restored(self) -> None:
        sample, watch, space = self._sample, self._watch, self._space
        self._due = self.batch_size if sample.seen else sample.capacity
        super()._restored()
        space.check(self._n_slots)
        self._clusters.check(space, self._most)
        sound = (
            sample.points.width == space.width <= self._columns.width
            and (sample.seen > 0) == (len(sample.points) > 0) == (len(self._clusters) > 0)
            and list(map(type, vars(watch).values())) == list(map(type, vars(Watch()).values()))
            and 0 <= self._seed < 1 << 53
            and 0 <= watch.total < math.inf
        )
        require(sound, "the parts of the clusterer do not fit together")


def _mean_loss(clusters: Clusters, points: Points) -> float:
    return clusters.learn(points, 1.0)[1] / float(points.w.sum())
