"""One model through each interface and size of batch."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from replay.benchmarks.paths.peers import Peer, row_step
from replay.benchmarks.paths.shapes import BATCH_SIZES, INTERFACES, SHAPES, Stream, stream_of
from replay.benchmarks.paths.subjects import CLASSES, KEYS, NARROW, WIDE, Subject
from replay.benchmarks.paths.timing import compare, note_growth, seconds_a_call
from streamml import cluster

FIRST_ROWS = 1024  # learned before any timing
MOST_DICT_CELLS = 1 << 17  # a batch of dicts is cut to this, and a peer's time is scaled up from it


@functools.cache
def batches(shape: str, interface: str, n_rows: int, shrink: int = 1) -> list[Any]:
    """Different batches of this size, from the stream's start."""
    stream = stream_of(shape, shrink)
    n_batches = min(len(stream.score) // n_rows, 8 if shape == WIDE else 64)
    if interface == "dicts":
        return [stream.dicts(n_rows * place, n_rows) for place in range(n_batches)]
    return [
        INTERFACES[interface].from_arrow(stream.rows[n_rows * place :][:n_rows]) for place in range(n_batches)
    ]


def calls(subject: Subject, interface: str, n_rows: int, shrink: int = 1) -> list[tuple[Any, Any]]:
    y, column = stream_of(subject.shape, shrink).labels(subject.target), INTERFACES[interface].column
    pieces = batches(subject.shape, interface, n_rows, shrink)
    return [(X, column(y[n_rows * place :][:n_rows])) for place, X in enumerate(pieces)]


def interfaces_of(shape: str) -> list[str]:
    if shape == KEYS:
        return ["dicts"]
    return [name for name in INTERFACES if name != "NumPy" or shape in (NARROW, WIDE, CLASSES)]


def most_dicts(stream: Stream) -> int:
    return min(len(stream.score), MOST_DICT_CELLS // len(stream.dicts(0, 1)[0]))


@functools.cache
def conversion_seconds(shape: str, interface: str, n_rows: int, to_array: bool, width: int) -> float:
    """What a peer spends on getting a batch into its own form, and its answers back into the caller's.

    The answers have `width` columns, as ours have: 0 for none, 1 for a series.
    """
    form, stream = INTERFACES[interface], stream_of(shape)
    n_timed = n_rows if to_array else min(n_rows, most_dicts(stream))
    convert, answers = form.to_dicts, np.zeros((n_timed, width))
    answer = functools.partial(*((form.table, answers) if width > 1 else (form.column, answers.ravel())))
    if to_array:
        convert = (
            (lambda rows: np.array([[*x.values()] for x in rows])) if interface == "dicts" else np.asarray
        )
    pieces = [(X,) for X in batches(shape, interface, n_timed)]
    return seconds_a_call(lambda X: (convert(X), width and answer()), pieces) * n_rows / n_timed


def peer_timer(subject: Subject, peer: Peer) -> Callable[[int], float]:
    """The peer's time for a batch of so many rows in its own form, or infinity if it cannot take one."""
    form = "NumPy" if peer.reads == "array" else "dicts"
    n_first = FIRST_ROWS if form == "NumPy" else min(most_dicts(stream_of(subject.shape)), 100)
    step = peer.start(*calls(subject, form, n_first)[0])

    @functools.cache
    def seconds(n_rows: int) -> float:
        if peer.reads == "row":
            return n_rows * seconds(1) if n_rows > 1 else seconds_a_call(step, single_rows(subject))
        with contextlib.suppress(ValueError):  # too few rows to fit
            return seconds_a_call(step, calls(subject, form, n_rows))
        return math.inf

    return seconds


def single_rows(subject: Subject) -> list[tuple[Any, Any]]:
    stream = stream_of(subject.shape)
    return list(zip(*calls(subject, "dicts", min(most_dicts(stream), 2000))[0], strict=True))


def batch_step(subject: Subject, interface: str, shrink: int = 1) -> tuple[Any, Callable[[Any, Any], object]]:
    """A model that has learned its first rows, and its step."""
    model = subject.make()

    def learn(X: Any, y: Any) -> None:
        model.learn_many(X, y) if subject.target else model.learn_many(X)

    for X, y in (
        calls(subject, interface, min(FIRST_ROWS, subject.most_rows), shrink)[:1] * subject.first_passes
    ):
        learn(X, y)
    ask = getattr(model, f"{subject.answer}_many", id)
    step = (lambda X, y: (ask(X), learn(X, y))) if subject.learns else lambda X, y: ask(X)
    step(*calls(subject, interface, 100, shrink)[0])
    return model, step


def our_cells(subject: Subject) -> Iterator[tuple[str, int, int, float]]:
    """The interface, the rows in a call, the columns of its answer, and the seconds that it takes."""
    stream, interfaces = stream_of(subject.shape), interfaces_of(subject.shape)
    model, step = batch_step(subject, interfaces[:2][-1])
    width = 0
    if subject.answer:
        first = getattr(model, f"{subject.answer}_many")(batches(subject.shape, interfaces[:2][-1], 1)[0])
        width = len(first[0]) if isinstance(first, list) else getattr(first, "num_columns", 1)
    for interface in interfaces:
        if interface == "NumPy":  # its columns have other names
            model, step = batch_step(subject, interface)
        largest = most_dicts(stream) if interface == "dicts" else len(stream.score)
        for n_rows in sorted({min(size, largest, subject.most_rows) for size in BATCH_SIZES}):
            work, arguments = step, calls(subject, interface, n_rows)
            if (interface, n_rows) == ("dicts", 1):
                work, arguments = row_step(model, subject.target, subject.answer), single_rows(subject)
                work = work if subject.learns else lambda x, _, model=model: model.predict_one(x)
                for x, y in arguments[:30]:
                    work(x, y)
            least = math.ceil(subject.period / n_rows)
            yield interface, n_rows, width, seconds_a_call(work, arguments, least)


def time_model(subject: Subject) -> None:
    timers = [(peer, peer_timer(subject, peer)) for peer in subject.peers]
    for interface, n_rows, width, ours in our_cells(subject):
        peers = {
            peer.name: seconds(n_rows)
            + conversion_seconds(subject.shape, interface, n_rows, peer.reads == "array", width)
            * (interface != ("NumPy" if peer.reads == "array" else "dicts"))
            for peer, seconds in timers
        }
        if min(peers.values()) < math.inf:
            way = "by dict" if (interface, n_rows) == ("dicts", 1) else f"{interface} {n_rows:,}"
            compare(subject.name, way, ours, peers)


def time_growth(subject: Subject) -> None:
    """Ten times the rows of a narrow shape, or ten times the columns, classes, keys, words or ids."""
    interface = interfaces_of(subject.shape)[:2][-1]
    if subject.shape == NARROW:
        what, sizes = "rows", [(6400, 1), (64_000, 1)]
    else:
        n_rows = min(FIRST_ROWS, subject.most_rows)
        what, sizes = f"size {SHAPES[subject.shape][1] // 10}", [(n_rows, 10), (n_rows, 1)]
    costs = [
        seconds_a_call(batch_step(subject, interface, shrink)[1], calls(subject, interface, n_rows, shrink))
        for n_rows, shrink in sizes
    ]
    note_growth(f"{subject.name}, 10x the {what}", *costs)


def time_gap_statistic() -> None:
    """No peer has it."""
    search = functools.partial(cluster.gap_statistic, max_clusters=4)
    costs = [seconds_a_call(search, [(batches(NARROW, "NumPy", n_rows)[0],)]) for n_rows in (1000, 10_000)]
    note_growth("cluster.gap_statistic, 10x the rows", *costs)
