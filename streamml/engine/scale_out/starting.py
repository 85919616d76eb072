"""Checks a job here, where errors come at once, and then hands it to the workers."""

import contextlib
import dataclasses
import time

from streamml.core.errors import import_extra, require
from streamml.engine.column_check import ColumnCheck
from streamml.engine.columns import split_off
from streamml.engine.feeds import Feed, LabelFeed, column_hints
from streamml.engine.job import Job
from streamml.engine.lineup import Lineup, ScorerMaker, save_models
from streamml.engine.loop import Loop
from streamml.engine.rejects import RejectLog
from streamml.engine.result import Result
from streamml.engine.scale_out.cluster import Workers
from streamml.engine.scale_out.partitions import anywhere
from streamml.engine.scale_out.rounds import Rounds, check_partitionable
from streamml.engine.scale_out.sweep import sweep
from streamml.engine.watching import Watcher

MAX_PARTITIONS = 1024
MAX_LOCAL_WORKERS = 256


def scale_out(job: Job, watcher: Watcher, make_scorer: ScorerMaker | None = None) -> Result:
    """`engine.run` for a job with --workers or --scheduler."""
    started = time.perf_counter()
    import_extra("distributed", "dask")
    most = MAX_PARTITIONS if job.scheduler else MAX_LOCAL_WORKERS
    require((job.workers or 1) <= most, f"--workers takes at most {most:,} here")
    require(job.learn and not job.follow, "workers replay a log to its end; leave out --follow or --workers")
    job = dataclasses.replace(job, sources=[*map(anywhere, job.sources)], labels=[*map(anywhere, job.labels)])
    warnings: list[str] = []

    def warn(message: str) -> None:
        if message not in warnings:
            warnings.append(message)
            watcher.warn(message)

    lineup = Lineup(job)
    columns = ColumnCheck(
        job, [name for model in lineup.ready for name in model.columns], warn, resumed=False
    )
    loop = _first_loop(job, lineup, columns, make_scorer)
    sweeping = len(loop.models) > 1 or job.workers == 1
    with contextlib.ExitStack() as stack:
        if not sweeping:
            check_partitionable(job, loop)
        rounds = None if sweeping else Rounds(job, lineup, loop, columns, warn, stack)
        n_local = min(job.workers or 0, len(loop.models)) if sweeping else job.workers or 0
        workers = Workers(job.scheduler, n_local, stack)
        count = job.workers or len(workers.addresses())
        with watcher.catching_signals():
            if rounds:
                result = rounds.complete(workers, count, watcher)
            else:
                result = sweep(job, loop, workers, count, watcher, make_scorer)
                lineup.adopt(result.loop)
            if job.save and not result.stopped_by:
                save_models(result.models, job.save)
    for message in result.warnings:
        warn(message)
    return dataclasses.replace(result, warnings=warnings, seconds=time.perf_counter() - started)


def _first_loop(job: Job, lineup: Lineup, columns: ColumnCheck, make_scorer: ScorerMaker | None) -> Loop:
    """The loop that a plain replay would start with, after the same look at the first rows."""
    rejects, unheard = RejectLog(), list[str]().append  # the workers will meet these rows again
    with contextlib.closing(Feed(job.sources, job, column_hints(job, lineup.ready), None, unheard)) as feed:
        first = feed.peek(lambda chunk: rejects.add(chunk.rejects) is None)  # type: ignore[func-returns-value]
    if first is None:
        rejects.check(0, job.max_rejects)
    require(first is not None, "the source has no rows")
    assert first is not None
    columns.see(first)
    if job.labels:
        with contextlib.closing(LabelFeed(job, None, rejects, unheard)) as feed:
            first = feed.peek(lambda _: True)
    labels = split_off(first.batch, [job.label])[0].get(job.label) if first and job.label else None
    return lineup.build(labels, make_scorer)
