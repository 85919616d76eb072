"""`streamml serve` beside FastAPI and River, a row a request."""

import sys

from replay.benchmarks import serving
from replay.benchmarks.http_load import running
from replay.benchmarks.paths.timing import compare


def time_single_rows() -> None:
    learn, predict, _ = serving.requests("mixed")
    seconds = []
    for start in (running([sys.executable, "-m", "replay.benchmarks.serving_peer", "mixed"]), serving.ours()):
        with start as server:
            rates = serving.best_rate(server, learn, serving.WRITERS), serving.best_rate(server, predict)
        seconds.append([1 / rate for rate in rates])
    for path, theirs, ours in zip(("/learn", "/predict"), *seconds, strict=True):
        compare("server, HTTP", path, ours, {"FastAPI and River": theirs})
