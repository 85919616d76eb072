"""The two streams of a replay, as the loop takes them."""

import contextlib
import itertools
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from streamml.base.protocol import Learner
from streamml.core.model_file import refusing_nonsense
from streamml.core.names import canonical, find_column
from streamml.engine.catalog import Spec
from streamml.engine.column_check import id_is_feature, lists_only_positives, names_in
from streamml.engine.columns import split_off
from streamml.engine.job import Job
from streamml.engine.loop import Loop
from streamml.engine.numeric import with_numbers
from streamml.engine.pipeline import BACKLOG_ROWS
from streamml.engine.rejects import RejectLog
from streamml.features.encoder import MAX_COLUMNS
from streamml.sources import Chunk, Position, ReadOptions, open_source

_IDLE_SECONDS = 0.4  # a live label stream that had nothing is not asked again for so long
# At the start and after a large chunk, silence may only mean a busy reader. Going on would make labels late.
_BACKLOG_PATIENCE = 10  # empty chunks


def column_hints(job: Job, models: Sequence[Learner]) -> dict[str, Any]:
    """The arguments of `ReadOptions` by which columns are read as the flags and existing models take them."""
    kinds: dict[str, str] = {}
    text = [*job.categorical, *job.text, job.task, job.user, job.item]
    ignore, complete = set(job.ignore), not job.learn
    for at, model in enumerate(models):
        kinds |= model.columns
        complete &= 0 < len(model.columns) < MAX_COLUMNS
        if features := getattr(model, "features", None):
            text += [*(features.categorical or ()), *(features.text or ()), features.task]
            own = set(features.ignore or ())
            ignore = (ignore & own if at else own) | set(job.ignore)
    if not (id_is_feature(job, kinds) and kinds.get(canonical(job.id), "category") != "category"):
        text.append(job.id)
    roles = ReadOptions(columns=list(job.roles.values()))

    labels = [*filter(None, [job.label])]
    amounts = labels if _regresses(job, models) else []

    def of_kind(*wanted: str) -> list[str]:
        return [name for name, kind in kinds.items() if kind in wanted and not roles.keeps(name)]

    return {
        # A column that a model never learned from could only add noise to its predictions.
        "columns": [*kinds, *job.roles.values()] if complete else None,
        "ignore": sorted(name for name in ignore if not roles.keeps(name)),
        "text": [*filter(None, text), *of_kind("category", "text")],
        "times": [*filter(None, [job.time]), *of_kind("time")],
        "numbers": [*filter(None, [job.weight]), *job.numeric, *of_kind("number"), *amounts],
        "labels": [] if amounts else labels,
    }


def _regresses(job: Job, models: Sequence[Learner]) -> bool:
    """Whether the labels are known to be numbers before any is read."""
    given = job.model.values() if isinstance(job.model, dict) else job.model
    linear = any(isinstance(model, str) and Spec.parse(model).name == "linear" for model in given)
    return linear or "regression" in (job.target, *(model.target for model in models))


class Feed:
    """A source, the position up to which it has been dealt with, and a look at its first rows."""

    def __init__(
        self,
        sources: Any,
        job: Job,
        hints: dict[str, Any],
        position: Position | None,
        warn: Callable[[str], None] = warnings.warn,
    ) -> None:
        names = ("encoding", "follow", "batch_size", "format", "date_format", "decimal")
        with _judging(position):
            options = ReadOptions(**hints, **{name: getattr(job, name) for name in names})
            self._source = open_source(list(sources), options, position)
        self.chunks: Iterator[Chunk] = map(self._noted, self._read(position))
        self.position, self._warn = position, warn
        self._numeric, self._decimal = set(map(canonical, job.numeric)), options.decimal_mark

    def peek(self, passed: Callable[[Chunk], bool]) -> Chunk | None:
        """The first chunk with rows, left in the stream. Those before go to `passed`, which may give up."""
        for chunk in self.chunks:
            if chunk.batch.num_rows:
                self.chunks = itertools.chain([chunk], self.chunks)
                return chunk
            self.position = chunk.position
            if not passed(chunk):
                break
        return None

    def close(self) -> None:
        self._source.close()

    def _read(self, position: Position | None) -> Iterator[Chunk]:
        with _judging(position):
            first = list(itertools.islice(self._source, 1))
        yield from itertools.chain(first, self._source)

    def _noted(self, chunk: Chunk) -> Chunk:
        for note in chunk.notes:
            self._warn(note)
        return with_numbers(chunk, self._numeric, self._decimal) if self._numeric else chunk


class LabelFeed(Feed):
    """Reads labels only as far ahead as the events' clock needs."""

    def __init__(self, job: Job, saved: Any, rejects: RejectLog, warn: Callable[[str], None]) -> None:
        """`saved` is an earlier `state`, or None."""
        self._only_positives: bool | None
        position, self._only_positives = saved or (None, None)
        roles = job.roles | ({"time": job.label_time} if job.label_time else {})
        hints = {"columns": list(roles.values()), "text": [job.id], "times": [roles["time"]]}
        super().__init__(job.labels, job, {**hints, "labels": [*filter(None, [job.label])]}, position, warn)
        self._job, self._rejects = job, rejects
        self._idle_until, self._patience = 0.0, _BACKLOG_PATIENCE

    @property
    def state(self) -> Any:
        return self.position, self._only_positives

    def check(self, chunk: Chunk) -> None:
        """Judge the stream's columns by its first rows."""
        if self._only_positives is None and chunk.batch.num_rows:
            self._only_positives = lists_only_positives(self._job, chunk, self._warn)

    def _noted(self, chunk: Chunk) -> Chunk:
        """The loop knows the times of both streams by one name."""
        chunk, own, shared = super()._noted(chunk), self._job.label_time, self._job.roles["time"]
        if not own or not chunk.batch.num_rows:
            return chunk
        if self._only_positives is None:
            find_column(own, names_in(chunk), "--label-time")
        found, others = split_off(chunk.batch, [own])
        skipped = [name for name in chunk.skipped if canonical(name) != canonical(shared)]
        batch = others.append_column(shared, found[own]) if found else others
        return chunk._replace(batch=batch, skipped=skipped)

    def fetch(self, loop: Loop, until: int) -> None:
        """Feed labels until one is later than `until`, or a followed stream has no more for now."""
        while loop.label_order.latest <= until and self.fetch_one(loop):
            pass

    def fetch_one(self, loop: Loop) -> bool:
        """Feed one chunk, and tell whether to ask again."""
        if time.monotonic() < self._idle_until or (chunk := next(self.chunks, None)) is None:
            return False
        self.check(chunk)
        self._rejects.add_chunk(chunk, loop.feed_labels(chunk.batch, bool(self._only_positives)))
        self.position = chunk.position
        if not is_idle(chunk):
            self._patience = _BACKLOG_PATIENCE if chunk.batch.num_rows >= BACKLOG_ROWS else 0
        elif self._patience:
            self._patience -= 1
        elif self._job.follow:
            self._idle_until = time.monotonic() + _IDLE_SECONDS
            return False
        return True

    def drain(self, loop: Loop) -> None:
        """After the last event: let every wait end, then count the labels that are left."""
        assert loop.join is not None
        loop.aside.settle()
        last = loop.event_order.latest + loop.join.wait
        self.fetch(loop, last)
        loop.advance(last)
        while self.fetch_one(loop):
            loop.advance()


def _judging(position: Position | None) -> contextlib.AbstractContextManager[None]:
    """Only a source can tell whether a saved position makes sense, and only by reading from it."""
    return contextlib.nullcontext() if position is None else refusing_nonsense("the checkpoint")


def is_idle(chunk: Chunk) -> bool:
    return not chunk.batch.num_rows and not chunk.rejects
