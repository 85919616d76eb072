"""Timing and printing, shared by every benchmark."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("STREAMML_DATA", ROOT.parent / "shared" / "data"))
SCRATCH = ROOT / "build" / "benchmarks"
STREAMML = [sys.executable, "-m", "streamml"]

# A child's peak memory starts at its parent's, so a small go-between starts the command and reports.
_GO_BETWEEN = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024, file=open(sys.argv[1], "w"))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Process(NamedTuple):
    seconds: float
    peak_megabytes: float
    stdout: str
    stderr: str


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall time of several runs, which also leaves out compilation."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def run_process(command: Sequence[object], repeats: int = 1, env: dict[str, str] | None = None) -> Process:
    """The fastest of several runs of a whole process."""
    runs = []
    for _ in range(repeats):
        with tempfile.NamedTemporaryFile("r") as usage:
            arguments = [sys.executable, "-S", "-c", _GO_BETWEEN, usage.name, *map(str, command)]
            done = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | (env or {}))
            if done.returncode:
                raise RuntimeError(f"{command} failed: {done.stderr[-2000:]}")
            runs.append(Process(*map(float, usage.read().split()), done.stdout, done.stderr))
    return min(runs)


def show(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def show_ratio(job: str, ours: float, peer: str, theirs: float, target: float | None = None) -> None:
    """Print both times, in seconds, and how many times faster streamml is."""
    verdict = "" if target is None else f"{target:g}x{'' if theirs / ours >= target else ', missed'}"
    show(job, _duration(ours), f"{peer}: {_duration(theirs)}", f"{theirs / ours:.1f}x", verdict)


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"
