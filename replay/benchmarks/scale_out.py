"""Scale-out: held-out loss against one pass, two one-core workers against one, and the size of a round.

python -m replay.benchmarks.scale_out [PASSES]

The timed log lists the same files PASSES times, by default 4.
"""

import logging
import logging.handlers
import os
import sys
from pathlib import Path

import distributed
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet

import streamml
from replay.benchmarks.harness import DATA, SCRATCH, best_seconds, show, show_ratio
from replay.benchmarks.peers import log_loss
from replay.clicks import BATCH_ROWS, click_batches
from streamml.engine.scale_out.cluster import local_cluster

N_FILES, FILE_BATCHES = 8, 2


def click_files() -> tuple[list[Path], pa.Table]:
    """Eight files of 262,144 rows, and the 131,072 rows that follow them."""
    paths = [SCRATCH / "scale-out" / f"{at}.parquet" for at in range(N_FILES + 1)]
    if not paths[-1].exists():
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        batches = click_batches((N_FILES * FILE_BATCHES + 1) * BATCH_ROWS)
        for path in paths:
            own = [batch for _, batch in zip(range(FILE_BATCHES), batches, strict=False)]
            pyarrow.parquet.write_table(pa.Table.from_batches(own), path)
    return paths[:-1], pyarrow.parquet.read_table(paths[-1])


def public_logs():
    """Each shuffled, with a tenth held out: name, rows to learn, held-out rows, and settings."""
    if not DATA.is_dir():
        return
    flights = pyarrow.parquet.read_table(DATA / "tables" / "flights.parquet").drop_columns(["id", "time"])
    news = pyarrow.parquet.read_table(DATA / "text" / "20news.parquet")
    computing = [str(group).startswith("comp.") for group in news["group"].to_pylist()]
    for name, table, settings in (
        ("flights", flights.filter(flights["late"].is_valid()), {"label": "late"}),
        ("20 Newsgroups", pa.table({"text": news["text"], "y": computing}), {"label": "y", "text": "text"}),
    ):
        table = table.take(np.random.default_rng(0).permutation(len(table)))
        yield name, table[len(table) // 10 :], table[: len(table) // 10], settings


def quality(scheduler: str, name: str, source, held: pa.Table, settings: dict) -> None:
    def loss(**sharing) -> float:
        model = streamml.replay(source, **settings, **sharing).model
        return log_loss(held[settings["label"]].to_numpy(), model.predict_proba_many(held)["True"])

    alone = loss()
    excess = [loss(scheduler=scheduler, workers=count) / alone - 1 for count in (2, 8)]
    show(name, f"{alone:.4f}", *(f"{each:+.2%}" for each in excess), "1%" + ", missed" * (max(excess) > 0.01))


def keep_to_one_core(core: int) -> None:
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, {core})
    pa.set_cpu_count(1)


def speed(cluster, files: list[Path], passes: int) -> None:
    with distributed.Client(cluster, set_as_default=False) as client:
        for address, core in zip(sorted(client.nthreads()), sorted(os.sched_getaffinity(0)), strict=False):
            client.run(keep_to_one_core, core, workers=[address])
    log, rounds = logging.getLogger("streamml.scale_out"), logging.handlers.BufferingHandler(10_000)
    log.setLevel(logging.DEBUG)
    log.addHandler(rounds)
    job = {"label": "clicked", "scheduler": cluster.scheduler_address}
    repeats = 2 if passes <= 4 else 1
    one, two = (
        best_seconds(lambda count=count: streamml.replay(files * passes, **job, workers=count), repeats)
        for count in (1, 2)
    )
    print("\n| job | 2 workers | against | ratio | target |\n|---|---|---|---|---|")
    show_ratio(f"{passes * N_FILES * FILE_BATCHES * BATCH_ROWS:,} click rows", two, "1 worker", one, 1.6)
    half = files * (passes // 2)
    if passes <= 4:  # what the machine allows: two workers that each replay half as much, and never sync
        apart = best_seconds(lambda: streamml.replay(half, ["logistic"] * 2, **job), repeats)
        show_ratio("the same work without any merging", apart, "1 worker", one)
    print(
        "\n| rows a worker | MB up, each | MB down | learning, s | merging, s | round, s |\n"
        + "|---" * 6
        + "|"
    )
    for facts in (record.args for record in rounds.buffer[-len(rounds.buffer) // repeats :]):
        rows, up, learn = (facts[key] / facts["partitions"] for key in ("rows", "bytes_up", "learn_seconds"))
        seconds = (f"{each:.3f}" for each in (learn, facts["merge_seconds"], facts["seconds"]))
        show(f"{rows:,.0f}", f"{up / 1e6:.1f}", f"{facts['bytes_down'] / 1e6:.1f}", *seconds)


def main() -> None:
    files, held = click_files()
    with local_cluster(2) as cluster:
        print(
            "| log | held-out log loss, one pass | 2 partitions | 8 partitions | target |\n"
            + "|---" * 5
            + "|"
        )
        for log in [("clicks", files, held, {"label": "clicked"}), *public_logs()]:
            quality(cluster.scheduler_address, *log)
        speed(cluster, files, int(sys.argv[1]) if len(sys.argv) > 1 else 4)


if __name__ == "__main__":
    main()
