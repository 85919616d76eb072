"""One pass over a job's source that predicts nothing. Bad rows are set aside as in a replay."""

import contextlib
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from streamml.core.errors import require
from streamml.engine.column_check import ColumnCheck
from streamml.engine.feeds import Feed
from streamml.engine.job import Job
from streamml.engine.rejects import RejectLog
from streamml.engine.sinks import open_sink
from streamml.engine.watching import Watcher


def scan(
    job: Job, hints: dict[str, Any], watcher: Watcher, take: Callable[[pa.RecordBatch], dict[int, str]]
) -> tuple[int, int]:
    """Give each batch to `take`, which returns the reason for each bad row. Counts the good and the bad."""
    rejects, n_rows = RejectLog(), 0
    columns = ColumnCheck(job, (), watcher.warn, resumed=False)
    with contextlib.ExitStack() as stack:
        feed = stack.enter_context(contextlib.closing(Feed(job.sources, job, hints, None, watcher.warn)))
        if job.rejects:
            rejects.sink = stack.enter_context(contextlib.closing(open_sink(job.rejects)))
        for chunk in feed.chunks:
            if chunk.batch.num_rows:
                columns.see(chunk)
            reasons = take(chunk.batch)
            n_rows += chunk.batch.num_rows - len(reasons)
            rejects.add_chunk(chunk, reasons)
            rejects.check(n_rows, job.max_rejects, chunk.progress and min(chunk.progress, 0.999))
            rejects.show(watcher.warn)
            watcher.progress(n_rows, chunk.progress)
        rejects.check(n_rows, job.max_rejects)
        rejects.finish()
    require(n_rows, "the source has no rows")
    columns.finish()
    return n_rows, rejects.count
