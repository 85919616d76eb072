"""A short run of the fuzzers, without bounds checks. `python -m tests.fuzz SECONDS` is the long one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps on memory need /proc")


def in_a_new_process(script, **environment):
    """The harness forks, which is unsafe in a process where other tests have left threads."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | environment
    root, command = Path(__file__).parents[2], [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout)


# These share a few kernels, so that a cold run is short too.
QUICK = {
    "model:LogisticRegression-crowded": 150,
    "model:SoftmaxRegression": 100,
    "model:ConfusionMatrix-window": 200,
    "model:ROCAUC-window": 100,
    "checkpoint:late-labels": 80,
    "journal:serve": 20,
    "spec:logistic": 40,
    "job": 40,
    "spamd": 150,
}


def test_damaged_input_is_refused_or_works():
    script = f"""
import json
from tests.fuzz.harness import fuzz
from tests.fuzz.targets import TARGETS
print(json.dumps({{name: fuzz(name, TARGETS[name], range(n)) for name, n in {QUICK}.items()}}))
"""
    for name, (findings, counts) in in_a_new_process(script).items():
        assert not findings
        assert counts.keys() == {"refused", "accepted"}, f"{name} tries only one side of the checks"


def test_the_harness_sees_each_kind_of_failure():
    script = """
import json, os, time, numba, numpy as np
from streamml import InputError
from tests.fuzz import harness
harness.CPU_SECONDS, harness.MORE_RESIDENT = 0.5, 20 << 20
read = numba.njit(lambda array, at: array[at])
def refuse(): raise InputError("no")
def spin():
    while True: pass
def target(attempt):
    return lambda _: lambda rng: ("", attempt if rng else lambda: read(np.zeros(2), 0))
attempts = [refuse, dict, os.abort, spin, lambda: (np.ones(5 << 20), time.sleep(20)), lambda: {}[0]]
attempts.append(lambda: read(np.zeros(2), 2))
results = [harness.fuzz("", target(attempt), [0]) for attempt in attempts]
print(json.dumps([found[0].failure if found else [*counts][0] for found, counts in results]))
"""
    outcomes = in_a_new_process(script, NUMBA_BOUNDSCHECK="1", NUMBA_DISABLE_JIT="0")
    starts = ["refused", "accepted", "a crash", "a hang", "a huge allocation", "KeyError", "IndexError"]
    assert [outcome[: len(start)] for outcome, start in zip(outcomes, starts, strict=True)] == starts
