"""What late labels, checkpoints, more models and text formats cost a replay.

python -m replay.benchmarks.engine [late] [checkpoints] [models] [text] [memory]
"""

import datetime
import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

import streamml
from replay.benchmarks.harness import SCRATCH, STREAMML, best_seconds, run_process, show, show_ratio
from replay.clicks import click_batches, write_clicks
from replay.demo import EVENTS_A_SECOND, write_late_clicks
from streamml.engine.checkpoint import Checkpoints
from streamml.engine.text_rows import json_lines

FOLDER = SCRATCH / "engine"
ROWS = 2_000_000
PENDING = 1_000_000
RIVER_ROWS = 10_000


def clicks(n_rows: int, suffix: str = "parquet") -> Path:
    path = FOLDER / f"clicks-{n_rows}.{suffix}"
    if not path.exists() and suffix == "jsonl":
        with path.open("w") as file:
            for batch in click_batches(n_rows):
                print(*json_lines(batch), sep="\n", file=file)
    return path if path.exists() else write_clicks(path, n_rows)


def seconds(source: Path, repeats: int = 2, **settings: object) -> float:
    return best_seconds(lambda: streamml.replay(source, label="clicked", **settings), repeats)


def show_share(job: str, ours: float, other: str, theirs: float, target: float) -> None:
    verdict = f"{target:.0%}{'' if theirs / ours >= target else ', missed'}"
    show(job, f"{ours:.2f} s", f"{other}: {theirs:.2f} s", f"{theirs / ours:.0%} of its speed", verdict)


def late() -> None:
    shown, clicked = FOLDER / "shown.parquet", FOLDER / "clicked.parquet"
    if not clicked.exists():
        write_late_clicks(FOLDER, ROWS)
    plain, wait = seconds(clicks(ROWS)), PENDING // EVENTS_A_SECOND
    settings = {"id": "id", "time": "time", "labels": clicked, "wait": wait, "unlabelled": "negative"}
    joined = seconds(shown, **settings)
    show_share("2M events joined to late clicks, 1M pending", joined, "plain replay", plain, 0.5)
    delayed = seconds(clicks(ROWS), delay=PENDING)
    show_share("2M rows with --delay 1000000", delayed, "plain replay", plain, 0.5)
    river = river_seconds(shown, clicked) / RIVER_ROWS
    show_ratio("late labels, a row", joined / ROWS, "River's delayed validation", river, 20)


def river_seconds(shown: Path, clicked: Path) -> float:
    """River has no join, so its rows come with their labels, as dicts made beforehand."""
    from river import compose, evaluate, linear_model, metrics, optim, preprocessing

    events = next(pyarrow.parquet.ParquetFile(shown).iter_batches(RIVER_ROWS))
    labels = pc.is_in(events["id"], pyarrow.parquet.read_table(clicked)["id"]).to_pylist()
    rows = [{k: v for k, v in row.items() if v is not None} for row in events.drop_columns("id").to_pylist()]
    numbers = compose.SelectType(int, float) | preprocessing.StandardScaler()
    strings = compose.SelectType(str) | preprocessing.FeatureHasher(1 << 22, seed=0)
    model = (numbers + strings) | linear_model.LogisticRegression(optim.AdaGrad())
    delay = datetime.timedelta(seconds=RIVER_ROWS / 2 / EVENTS_A_SECOND)
    stream = zip(rows, labels, strict=True)
    return best_seconds(
        lambda: evaluate.progressive_val_score(stream, model, metrics.LogLoss(), "time", delay), 1
    )


def checkpoints() -> None:
    """Times a checkpoint itself, as whole runs vary by more than it costs: the pause, and for one that is
    written aside, also the work that it takes from the cores."""
    costs: dict[str, float] = {}

    def timing(name: str, clock: Callable[[], float]) -> Any:
        method = getattr(Checkpoints, name)

        def timed(self: Checkpoints, state: dict) -> None:
            start = clock()
            method(self, state)
            costs[name] = clock() - start

        return mock.patch.object(Checkpoints, name, timed)

    for name, delay in (("checkpoint of a 22-bit model", None), ("the same with 1M events pending", PENDING)):
        shutil.rmtree(FOLDER / "state", ignore_errors=True)
        clock = time.perf_counter
        with timing("save", clock), timing("save_aside", clock), timing("_write", time.thread_time):
            seconds(clicks(ROWS), 1, checkpoint=FOLDER / "state", delay=delay)
        pause, aside = (costs["save_aside"], costs["_write"]) if delay else (costs["save"], 0.0)
        share = (pause + aside / os.cpu_count()) / 10
        verdict = f"under 5%{'' if share < 0.05 else ', missed'}"
        show(
            name, f"a pause of {pause:.2f} s, and {aside:.2f} s aside", "every 10 s", f"{share:.1%}", verdict
        )


def models() -> None:
    one = seconds(clicks(ROWS))
    three = seconds(clicks(ROWS), model=["logistic", "svm", "logistic:l2=1e-6"])
    verdict = f"under 2x{'' if three < 2 * one else ', missed'}"
    show(
        "three models, 2M rows",
        f"{three:.2f} s",
        f"one: {one:.2f} s",
        f"{three / one:.2f}x the time",
        verdict,
    )


def text() -> None:
    for suffix, n_rows, module in (("csv", 1_000_000, pyarrow.csv), ("jsonl", 300_000, pyarrow.json)):
        path = clicks(n_rows, suffix)
        ours, kind = seconds(path), "csv" if suffix == "csv" else "json"
        streamed = best_seconds(lambda: sum(map(len, getattr(module, f"open_{kind}")(path))), 2)  # noqa: B023
        whole = best_seconds(lambda: getattr(module, f"read_{kind}")(path), 2)  # noqa: B023
        show_share(f"{n_rows:,} rows of {suffix}", ours, f"pyarrow's open_{kind}", streamed, 0.7)
        show_share(f"{n_rows:,} rows of {suffix}", ours, f"pyarrow's read_{kind}", whole, 0.7)
        pa.default_memory_pool().release_unused()


def memory() -> None:
    for flags in ([], ["--delay", 100_000]):
        small, large = (
            run_process([*STREAMML, "replay", *[clicks(ROWS // 2)] * copies, "--label", "clicked", *flags])
            for copies in (1, 10)
        )
        sizes = (f"{run.peak_megabytes:.0f} MB at {rows}M rows" for run, rows in ((large, 10), (small, 1)))
        growth = large.peak_megabytes / small.peak_megabytes
        name = " ".join(map(str, ["peak memory", *flags]))
        show(name, *sizes, f"{growth:.2f}x", f"flat{'' if growth < 1.15 else ', missed'}")


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    seconds(clicks(1000), 1, delay=10)  # loads the kernels
    show("work", "streamml", "against", "result", "target")
    show(*["---"] * 5)
    for part in (late, checkpoints, models, text, memory):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
