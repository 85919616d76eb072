"""Time-boxed cells, and the ratios that they add up to."""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

from replay.benchmarks.harness import show, show_ratio

BOX_SECONDS = 0.008
ratios: list[tuple[float, str]] = []  # the peer's time over ours
growths: list[tuple[float, str]] = []  # the cost of ten times the input, over the cost of the input


def seconds_a_call(work: Callable[..., object], calls: Sequence[tuple[Any, ...]], least: int = 1) -> float:
    """The mean of at least that many calls, in the better of two boxes. The first may include compiling."""
    means, arguments = [], itertools.cycle(calls)
    for _ in range(2):
        start, n_calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < BOX_SECONDS or n_calls < least:
            for _ in range(1 + n_calls // 8):  # reading the clock costs as much as the quickest calls
                work(*next(arguments))
                n_calls += 1
        means.append(elapsed / n_calls)
    return min(means)


def compare(path: str, ours: float, peers: dict[str, float]) -> None:
    fastest = min(peers, key=peers.__getitem__)
    show_ratio(path, ours, fastest, peers[fastest])
    ratios.append((peers[fastest] / ours, f"{path}, against {fastest}"))


def note_growth(path: str, small: float, large: float) -> None:
    show(path, "", "", "", f"costs {large / small:.1f}x")
    growths.append((large / small, path))


def show_worst(n_shown: int = 25) -> None:
    n_slower = sum(ratio < 1 for ratio, _ in ratios)
    print(f"\n{n_slower} of {len(ratios)} paths are slower than their peer. The worst:")
    for ratio, path in sorted(ratios)[:n_shown]:
        print(f"{ratio:6.2f}x  {path}")
    print("\nThe steepest growth:")
    for growth, path in sorted(growths, reverse=True)[:5]:
        print(f"{growth:6.1f}x  {path}")
