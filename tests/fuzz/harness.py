"""Runs trials in forked processes under caps on memory and time, so that a crash or a hang is a finding.

A target is a function of a scratch folder. It returns `trial(rng)`, which gives a description and an
attempt to call; `trial(None)` is the undamaged input, which must work and loads the kernels.
"""

import multiprocessing
import random
import resource
import signal
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from streamml.core import jit
from streamml.core.errors import StreammlError

CPU_SECONDS = 5  # for one attempt, which usually takes milliseconds
SILENT_SECONDS = 300  # for a deadlock, which uses no processor
# Beyond what the process had. Tables are reserved in full but cost nothing until they are written.
MORE_RESIDENT, MORE_RESERVED = 1 << 30, 12 << 30


class Finding(NamedTuple):
    target: str
    seed: int
    change: str
    failure: str

    def __str__(self):
        return f"{self.target} seed {self.seed}: {self.change}\n    {self.failure}"


def fuzz(name, target, seeds, seconds=float("inf")):
    """Return the findings, and how many inputs were refused and accepted."""
    findings, counts, seeds = [], Counter(), list(seeds)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        trial = target(Path(folder))
        trial(None)[1]()
        end = time.monotonic() + seconds
        while seeds and time.monotonic() < end:
            for seed, change, outcome in _outcomes(name, trial, seeds[:], end):
                seeds.remove(seed)
                if outcome in ("refused", "accepted"):
                    counts[outcome] += 1
                else:
                    findings.append(Finding(name, seed, change, outcome))
    return findings, counts


def _generator(name, seed):
    return random.Random(f"{name} {seed}")


def _outcomes(name, trial, seeds, end):
    """Yield what one child reports, and the cause of its death if it dies in a trial."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_work, args=(name, trial, seeds, end, writer))
    child.start()
    writer.close()
    try:
        for seed in seeds:
            change = None
            try:
                change = reader.recv()
                if excess := _watch(child, reader):
                    yield seed, change, excess
                    return
                yield seed, change, reader.recv()
            except EOFError:
                child.join()
                if change is None and child.exitcode:
                    raise RuntimeError(f"the fuzzer itself failed on {name}, seed {seed}") from None
                if change is not None:
                    hung = child.exitcode == -signal.SIGPROF
                    yield seed, change, "a hang" if hung else f"a crash, status {child.exitcode}"
                return
    finally:
        child.kill()
        child.join()


def _watch(child, reader):
    """Wait for the attempt to end, or return the cap that it broke."""
    end = time.monotonic() + SILENT_SECONDS
    while not reader.poll(0.05):
        if _memory(child.pid)[1] > _memory("self")[1] + MORE_RESIDENT:
            return "a huge allocation"
        if time.monotonic() > end:
            return "a deadlock"
    return None


def _memory(process):
    """Bytes reserved, and bytes resident that no file backs."""
    reserved, resident, shared = map(int, Path(f"/proc/{process}/statm").read_text().split()[:3])
    return reserved * resource.getpagesize(), (resident - shared) * resource.getpagesize()


def _work(name, trial, seeds, end, writer):
    resource.setrlimit(resource.RLIMIT_AS, (_memory("self")[0] + MORE_RESERVED,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # The signal's default action ends the process even inside a kernel. Compiling is not a hang.
    jit.compile_listeners.append(lambda: signal.setitimer(signal.ITIMER_PROF, 20 * CPU_SECONDS))
    for seed in seeds:
        if time.monotonic() >= end:
            return
        change, attempt = trial(_generator(name, seed))
        writer.send(ascii(change)[1:-1][:300])
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        outcome = _outcome(attempt)
        signal.setitimer(signal.ITIMER_PROF, 0)
        writer.send(outcome)


def _outcome(attempt):
    try:
        attempt()
    except BaseException as error:  # a panic in a library's Rust is no `Exception`
        cause = error.__cause__
        lucky = str(cause) == "index is out of bounds"  # without bounds checks the kernel would have gone on
        if isinstance(error, StreammlError) and not lucky:
            return "refused"
        error = cause if lucky else error
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((f for f in frames[::-1] if "/streamml/" in f.filename), frames[-1])
        place = "/".join(Path(frame.filename).parts[-2:])
        return f"{type(error).__name__} at {place}:{frame.lineno}: {str(error)[:100]!a}"
    return "accepted"
