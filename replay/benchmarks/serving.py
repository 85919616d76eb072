"""`streamml serve` beside FastAPI and River, with the load generator on the same machine.

python -m replay.benchmarks.serving [numbers] [mixed] [arrow] [trees]
python -m replay.benchmarks.serving soak [MINUTES]
"""

import asyncio
import contextlib
import itertools
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import uvloop

from replay.benchmarks.harness import SCRATCH, STREAMML, best_seconds, show
from replay.benchmarks.http_load import Server, flat_out, paced, post, running
from replay.benchmarks.peers import present_rows
from replay.clicks import click_batches
from streamml.engine.join import REMEMBERED_IDS
from streamml.linear_model import LogisticRegression
from streamml.server.web.answers import to_stream
from streamml.server.web.bodies import ARROW

SECONDS = 1.0
LEARNED_A_SECOND = 200
BATCH_ROWS = 20_000
WRITERS = 256  # connections: each waits for the disk, so fewer would measure only the time of one sync
SHAPES = {"numbers": "10 numbers", "mixed": "13 numbers and 26 strings"}


@contextlib.contextmanager
def ours(*flags: str) -> Iterator[Server]:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=SCRATCH) as state,
        running([*STREAMML, "serve", "--state", state, "--port", "0", *flags]) as server,
    ):
        yield server


def events(shape: str, n_rows: int = 4000) -> list[tuple[dict[str, Any], bool]]:
    table = pa.Table.from_batches(click_batches(n_rows))
    columns = table.column_names[: 10 if shape == "numbers" else -1]
    return list(
        zip(present_rows(table.select(columns)), map(bool, table["clicked"].to_pylist()), strict=True)
    )


def requests(shape: str) -> tuple[Iterator[bytes], Iterator[bytes], Iterator[bytes]]:
    """Endless requests: to learn, to predict, and to predict with a new id."""
    rows = events(shape)
    marked = itertools.cycle([post("/predict", {"x": x, "id": "#" * 9}) for x, _ in rows])
    return (
        itertools.cycle([post("/learn", {"x": x, "y": y}) for x, y in rows]),
        itertools.cycle([post("/predict", {"x": x}) for x, _ in rows]),
        (request.replace(b"#" * 9, b"%09d" % at) for at, request in enumerate(marked)),
    )


def best_rate(server: Server, stream: Iterator[bytes], n_connections: int = 32) -> float:
    return max(uvloop.run(flat_out(server.port, stream, SECONDS, n_connections)) for _ in range(2))


def show_latency(
    job: str, server: Server, predict: Iterator[bytes], learn: Iterator[bytes], rate: float
) -> None:
    async def both() -> Any:
        port = server.port
        return await asyncio.gather(paced(port, predict, rate, 2), paced(port, learn, LEARNED_A_SECOND, 2))

    runs = [np.percentile(uvloop.run(both())[0], [50, 99]) for _ in range(3)]
    median, p99 = np.median(runs, axis=0) * 1e3
    load = f"{job}: {rate:,.0f} predictions and {LEARNED_A_SECOND} /learn a second"
    show(load, f"median {median:.1f} ms, p99 {p99:.1f} ms", "", "", "p99 10 ms" + ", missed" * int(p99 >= 10))


def single_rows(shape: str) -> None:
    learn, predict, predict_with_id = requests(shape)
    with running([sys.executable, "-m", "replay.benchmarks.serving_peer", shape]) as server:
        their_learning, theirs = best_rate(server, learn, WRITERS), best_rate(server, predict)
    with ours() as server:
        learning, rate = best_rate(server, learn, WRITERS), best_rate(server, predict)
        show_rates(f"/predict, {SHAPES[shape]}", rate, theirs, 2)
        show_latency(SHAPES[shape], server, predict, learn, rate / 2)
        show_rates(
            "/predict with an id (ours on disk, theirs not kept)",
            best_rate(server, predict_with_id, WRITERS),
            theirs,
        )
        show_rates("/learn (ours on disk, theirs not)", learning, their_learning)


def show_rates(job: str, rate: float, theirs: float, target: float | None = None) -> None:
    verdict = "" if target is None else f"{target}x" + ", missed" * (rate < target * theirs)
    show(job, f"{rate:,.0f} a second", f"FastAPI and River: {theirs:,.0f}", f"{rate / theirs:.1f}x", verdict)


def arrow_batches() -> None:
    batch = next(click_batches(BATCH_ROWS))
    x, y, model = batch.drop_columns("clicked"), batch["clicked"], LogisticRegression()
    jobs = {
        "/learn": (batch, lambda: model.learn_many(x, y)),
        "/predict": (x, lambda: model.predict_proba_many(x)),
    }
    with ours("--label", "clicked") as server:
        for path, (sent, in_process) in jobs.items():
            theirs = BATCH_ROWS / best_seconds(in_process)
            rate = BATCH_ROWS * best_rate(server, itertools.repeat(post(path, to_stream(sent), ARROW)), 2)
            verdict = "300,000 or 0.5x" + ", missed" * (rate < min(300_000, theirs / 2))
            job = f"{path}, Arrow batches of {BATCH_ROWS:,} rows of 39 columns"
            show(
                job,
                f"{rate:,.0f} rows a second",
                f"in process: {theirs:,.0f}",
                f"{rate / theirs:.2f}x",
                verdict,
            )


def while_fitting() -> None:
    learn, predict, _ = requests("mixed")
    with ours("--model", "boosting:schedule=300") as server:
        uvloop.run(flat_out(server.port, learn, 3))
        show_latency("boosting, refitted each 300 rows", server, predict, learn, 1000)


def soak(minutes: float) -> None:
    """Ever new ids and categories, two thirds of the events labelled, and the report drawn each minute."""
    rows, numbers = events("mixed"), itertools.count()

    def mixture() -> Iterator[bytes]:
        for first in itertools.count(0, 30):
            fresh = [
                {**rows[at % len(rows)][0], "user": f"u{next(numbers)}"} for at in range(first, first + 30)
            ]
            yield post("/predict", [{"id": first + at, "x": x} for at, x in enumerate(fresh)])
            yield post("/predict", {"x": fresh[0]})
            yield post(
                "/label", [{"id": at, "y": rows[at % len(rows)][1]} for at in range(first, first + 20)]
            )
            yield post("/learn", {"x": fresh[0], "y": rows[first % len(rows)][1]})

    pages = (
        f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode()
        for path in itertools.cycle(["/", "/metrics"])
    )
    with ours("--wait", "30s") as server:
        # The join remembers a fixed number of ids. Until that store is full, it grows by design.
        filler = post("/learn", to_stream(pa.record_batch({"y": np.arange(10_000) % 3 == 0})), ARROW)
        uvloop.run(paced(server.port, itertools.repeat(filler), 20, 2 * REMEMBERED_IDS / 200_000))
        stream = mixture()
        for minute in range(1, int(minutes) + 1):
            uvloop.run(paced(server.port, pages, 2, 1))
            uvloop.run(paced(server.port, stream, 160, 60))
            megabytes = psutil.Process(server.pid).memory_info().rss / 2**20
            show(f"minute {minute}", f"{megabytes:.0f} MB resident")


if __name__ == "__main__":
    if sys.argv[1:2] == ["soak"]:
        soak(float(sys.argv[2]) if sys.argv[2:] else 10)
    else:
        show("job", "streamml", "peer", "ratio", "target")
        show(*["---"] * 5)
        for name in sys.argv[1:] or [*SHAPES, "arrow", "trees"]:
            single_rows(name) if name in SHAPES else {"arrow": arrow_batches, "trees": while_fitting}[name]()
