"""Time-boxed cells, and the ratios that they add up to."""

import gc
import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

from replay.benchmarks.harness import show, show_ratio
from streamml.core.jit import compile_listeners

ONE_BY_ONE = ("by dict", "by value")
BOX_SECONDS = 0.008
LONG_SECONDS = 0.2  # a box that took this long is not repeated, unless it compiled
ratios: list[tuple[str, str, str, float]] = []  # the job, the way in, the peer, and its time over ours
growths: list[tuple[float, str]] = []  # the cost of ten times the input, over the cost of the input
compilations: list[None] = []
compile_listeners.append(lambda: compilations.append(None))


def seconds_a_call(work: Callable[..., object], calls: Sequence[tuple[Any, ...]], least: int = 1) -> float:
    """Processor time, which other programs disturb least. A box is the mean of at least so many calls."""
    means, arguments = [], itertools.cycle(calls)
    gc.disable()  # as `timeit` does: a collection would go through all the prepared batches
    for _ in range(2):
        compilations.clear()
        start, n_calls = time.process_time(), 0
        while (elapsed := time.process_time() - start) < BOX_SECONDS or n_calls < least:
            for _ in range(1 + n_calls // 8):  # reading the clock costs more than the quickest calls
                work(*next(arguments))
                n_calls += 1
        means.append(elapsed / n_calls)
        if elapsed > LONG_SECONDS and not compilations:
            break
    gc.enable()
    return min(means)


def compare(job: str, way: str, ours: float, peers: dict[str, float]) -> None:
    fastest = min(peers, key=peers.__getitem__)
    show_ratio(f"{job}, {way}", ours, fastest, peers[fastest])
    ratios.append((job, way, fastest, peers[fastest] / ours))


def note_growth(path: str, small: float, large: float) -> None:
    show(path, "", "", "", f"costs {large / small:.1f}x")
    growths.append((large / small, path))


def show_summary() -> None:
    """The counts and medians, and then each path that is slower than its peer, worst job first."""
    groups = {
        "all": ratios,
        "one row a call, as a dict or a value": [r for r in ratios if r[1] in ONE_BY_ONE],
        "one row a call, as a batch": [r for r in ratios if r[1].endswith(" 1")],
        "100 rows a call": [r for r in ratios if r[1].endswith(" 100")],
    }
    named = {path for group in list(groups.values())[1:] for path in group}
    groups["large batches, files and servers"] = [path for path in ratios if path not in named]
    _header("paths", "count", "median times faster", "slower than the peer")
    for name, group in groups.items():
        if found := [ratio for *_, ratio in group]:
            show(name, len(found), f"{statistics.median(found):.1f}x", sum(ratio < 1 for ratio in found))
    slower: dict[str, dict[str, list[str]]] = {}
    for job, way, peer, ratio in sorted(ratios, key=lambda path: path[-1]):
        if ratio < 1:
            slower.setdefault(job, {}).setdefault(peer, []).append(f"{way}: {ratio:.2f}")
    _header("slower than the peer", "way in and rows a call: times as fast")
    for job, by_peer in slower.items():
        show(job, ". ".join(f"Against {peer}, {'; '.join(ways)}" for peer, ways in by_peer.items()))
    _header("steepest growth", "cost")
    for growth, path in sorted(growths, reverse=True)[:5]:
        show(path, f"{growth:.1f}x")


def _header(*cells: str) -> None:
    print()
    show(*cells)
    show(*["---"] * len(cells))
