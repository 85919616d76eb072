"""Every model and statistic through every interface, beside its fastest peer, and then a summary.

python -m replay.benchmarks.paths [FILTER]

FILTER is a regular expression for the names of jobs: "naive_bayes", "long text", "growth", "command|server".
"""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial

from threadpoolctl import threadpool_limits

from replay.benchmarks import serving, spam
from replay.benchmarks.harness import DATA, show
from replay.benchmarks.paths import accumulators, files, models, servers, timing
from replay.benchmarks.paths.subjects import subjects


def jobs() -> Iterator[tuple[str, Callable[[], None]]]:
    for subject in subjects():
        yield subject.name, partial(models.time_model, subject)
        yield f"growth of {subject.name}", partial(models.time_growth, subject)
    yield "growth of cluster.gap_statistic", models.time_gap_statistic
    yield from accumulators.jobs()
    yield from files.jobs()
    yield "server, HTTP, single rows", servers.time_single_rows
    yield "server, HTTP, Arrow", serving.arrow_batches
    if DATA.is_dir():
        yield "server, spamd", spam.latency


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the peers warn of small batches
    show("path, rows a call", "streamml", "fastest peer", "times faster", "growth or target")
    show(*["---"] * 5)
    with threadpool_limits(1):
        for name, job in jobs():
            if re.search("".join(sys.argv[1:]), name):
                job()
    timing.show_summary()
