"""The long run: `python -m tests.fuzz SECONDS`. It exits with 1 if anything was found.

Kernels are compiled again with bounds checks, once; that time is not counted.
"""

import argparse
import os
import re
import sys
from collections import Counter

parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
parser.add_argument("seconds", type=float, help="shared equally by the targets")
parser.add_argument("--only", default="", help="a regular expression for the targets' names")
parser.add_argument("--seed", type=int, default=0, help="the first seed")
parser.add_argument("--trials", type=int, default=100_000, help="the most for each target")
options = parser.parse_args()

# One thread each, since a forked child has none of its parent's.
os.environ.update(NUMBA_BOUNDSCHECK="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
from tests.fuzz.harness import fuzz  # noqa: E402
from tests.fuzz.targets import TARGETS  # noqa: E402

names = [name for name in TARGETS if re.search(options.only, name)]
seeds, totals = range(options.seed, options.seed + options.trials), Counter()
for name in names:
    findings, counts = fuzz(name, TARGETS[name], seeds, options.seconds / len(names))
    counts["failed"] = len(findings)
    totals.update(counts)
    print(f"{name}: {dict(counts)}", *findings, sep="\n", flush=True)
print(f"in all: {dict(totals)}")
sys.exit(totals["failed"] > 0)
