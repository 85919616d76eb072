"""Several models on many workers. Each group of models replays the whole stream, so nothing is merged."""

import dataclasses
import pickle
import time
import uuid
from pathlib import Path
from typing import Any

from streamml.core.errors import import_extra, require
from streamml.engine.driver import run
from streamml.engine.job import Job, flag
from streamml.engine.lineup import ScorerMaker
from streamml.engine.loop import Loop
from streamml.engine.places import is_path
from streamml.engine.result import Result
from streamml.engine.scale_out.cluster import Workers
from streamml.engine.watching import Watcher

_CHECK_SECONDS = 0.5


def sweep(
    job: Job, loop: Loop, workers: Workers, count: int, watcher: Watcher, make_scorer: ScorerMaker | None
) -> Result:
    """`loop` is what a plain replay would begin with; it names the models and settles the target."""
    names, addresses = list(loop.models), workers.addresses()
    count = min(count, len(names))
    require(count == 1 or not job.predictions, "workers cannot share --predictions; leave out one of the two")
    stop_name = f"streamml-stop-{uuid.uuid4().hex}"
    stop = import_extra("distributed", "dask").Event(stop_name, workers.client)
    orders = [pickle.dumps((_job_of_group(job, loop, at, count), make_scorer)) for at in range(count)]
    futures = [
        workers.submit(addresses[at % len(addresses)], _replay_group, sent, stop_name)
        for at, sent in enumerate(orders)
    ]
    try:
        if not workers.wait(futures, lambda: not watcher.stopped_by):
            stop.set()
            workers.wait(futures, lambda: True)
        results: list[Result] = [pickle.loads(answer) for answer in workers.results(futures)]
    except BaseException:
        if workers.client.status == "running":
            stop.set()  # Dask itself cannot stop a task that has begun
        raise
    whole = min(results, key=lambda result: result.rows)
    for part in ("models", "scorers", "trends", *["rankings"] * bool(whole.loop.rankings)):
        groups = [list(getattr(result.loop, part).values()) for result in results]
        setattr(whole.loop, part, {name: groups[at % count][at // count] for at, name in enumerate(names)})
    whole.loop._encoders = list(range(len(names)))
    whole.warnings = [message for result in results for message in result.warnings]
    whole.stopped_by = watcher.stopped_by if any(result.stopped_by for result in results) else None
    return whole


def _job_of_group(job: Job, loop: Loop, at: int, count: int) -> Job:
    outputs = {"predictions": job.predictions, "rejects": None if at else job.rejects}
    for name, target in outputs.items():
        require(target != "-", f"a worker cannot write {flag(name)} to standard output; name a file")
    named = isinstance(job.model, dict)
    changes: dict[str, Any] = {
        "model": dict(list(job.model.items())[at::count]) if named else job.model[at::count],
        "from_": [_absolute(path) for path in job.from_[at::count]],
        "target": None if loop.target == "cluster" else loop.target,
        "positive": loop.positive,
        "checkpoint": job.checkpoint and _absolute(f"{job.checkpoint}/group-{at + 1}"),
        **{name: target and _absolute(target) for name, target in outputs.items()},
    }
    return dataclasses.replace(job, save=None, report=None, workers=None, scheduler=None, **changes)


def _absolute(place: str) -> str:
    return str(Path(place).absolute()) if is_path(place) else place


def _replay_group(orders: bytes, stop_name: str) -> bytes:
    job, make_scorer = pickle.loads(orders)
    watcher = _RemoteWatcher(stop_name)
    result = run(job, watcher, make_scorer)
    result.warnings = watcher.warnings
    return pickle.dumps(result, pickle.HIGHEST_PROTOCOL)


class _RemoteWatcher(Watcher):
    def __init__(self, stop_name: str) -> None:
        self.warnings: list[str] = []
        self._stop = import_extra("distributed", "dask").Event(stop_name)
        self._check_at = time.monotonic() + _CHECK_SECONDS

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def progress(self, rows: int, share: float | None) -> None:
        if time.monotonic() > self._check_at:
            self._check_at = time.monotonic() + _CHECK_SECONDS
            if self._stop.is_set():
                self.stop()
