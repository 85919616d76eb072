"""Logistic regression on a click log, beside Vowpal Wabbit, River and scikit-learn.

python -m replay.benchmarks.headline [ROWS]
"""

import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from river import linear_model as river_linear
from river import optim, preprocessing
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import SGDClassifier

from replay.benchmarks.harness import SCRATCH, STREAMML, best_seconds, run_process, show, show_ratio
from replay.benchmarks.peers import VW, present_rows, row_by_row, write_vw
from replay.clicks import click_batches, write_clicks
from streamml.linear_model import LogisticRegression

ROUNDS = 5  # the peers take turns, so that a slow minute of the machine falls on all alike
# The quickest way that we know to decode the file, on all cores, and do nothing else.
DECODE = """
import sys, pyarrow.parquet as pq
names = [name for name in pq.read_schema(sys.argv[1]).names if name[1:].isdigit() and name[0] == "c"]
file = pq.ParquetFile(sys.argv[1], read_dictionary=names[: int(sys.argv[2])])
for group in range(file.num_row_groups): file.read_row_group(group)
"""


def click_log(n_rows: int, suffix: str) -> Path:
    path = SCRATCH / f"clicks-{n_rows}{suffix}"
    if not path.exists():
        SCRATCH.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial{suffix}")
        if suffix == ".vw":
            write_vw(click_batches(n_rows), "clicked", partial)
        else:
            write_clicks(partial, n_rows)
        partial.rename(path)
    return path


def replay_command(path: Path) -> list[object]:
    return [*STREAMML, "replay", path, "--label", "clicked", "--json"]


def whole_process(n_rows: int) -> None:
    text, parquet = click_log(n_rows, ".vw"), click_log(n_rows, ".parquet")
    commands = (
        [*VW, "-d", text],
        [*VW, "-d", text, "--cache_file", text.with_suffix(".cache")],  # the first run writes the cache
        replay_command(parquet),
        replay_command(click_log(n_rows, ".csv")),
    )
    rounds = [[run_process(command) for command in commands] for _ in range(ROUNDS)]
    from_text, from_cache, ours, from_csv = map(min, zip(*rounds, strict=True))
    assert f"number of examples = {n_rows}\n" in from_cache.stderr + from_cache.stdout
    decoding = min(run_process([sys.executable, "-c", DECODE, parquet, n], 2) for n in (16, 21, 26))
    tenth = run_process(replay_command(click_log(n_rows // 10, ".parquet")))
    show_ratio(
        f"replay of {n_rows:,} rows, Parquet", ours.seconds, "VW from its cache", from_cache.seconds, 2
    )
    show_ratio("the same", ours.seconds, "VW from text", from_text.seconds, 4)
    share = f"{decoding.seconds / ours.seconds:.0%} of its speed"
    show("the same", f"{ours.seconds:.2f} s", f"only decoding the file: {decoding.seconds:.2f} s", share, "")
    show_ratio("the same from CSV", from_csv.seconds, "VW from text", from_text.seconds, 2)
    vw_loss = float(re.findall(r"average loss = ([\d.]+)", from_text.stderr + from_text.stdout)[0])
    show("log loss", f"{json.loads(ours.stdout)['models'][0]['log_loss']:.4f}", f"VW: {vw_loss:.4f}", "", "")
    for job, run in (("Parquet", ours), ("a tenth of the rows", tenth), ("CSV", from_csv)):
        show(f"peak memory, {job}", f"{run.peak_megabytes:.0f} MB", "", "", "600 MB")


def start_up() -> None:
    small = replay_command(click_log(1000, ".parquet"))
    with tempfile.TemporaryDirectory() as empty:
        first = run_process(small, env={"NUMBA_CACHE_DIR": empty})
    for job, run, target in (
        ("`--help`", run_process([*STREAMML, "--help"], 3), 0.3),
        ("a warm replay of 1,000 rows", run_process(small, 3), 2),
        ("the first run ever", first, 20),
    ):
        show(job, f"{run.seconds:.2f} s", "", "", f"{target} s")


def in_turns(*works) -> list[float]:
    rounds = [[best_seconds(work, 1) for work in works] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def river_model(first_step):
    return first_step | river_linear.LogisticRegression(optim.AdaGrad())


def in_memory() -> None:
    table = pa.Table.from_batches(click_batches(500_000))
    X, y = table.drop_columns("clicked"), table["clicked"].to_numpy().astype(bool)
    rows, labels = present_rows(X[:20_000]), y[:20_000].tolist()  # the peers get their dicts for free

    def river_learns() -> None:
        model = river_model(preprocessing.FeatureHasher(2**22, seed=0))
        for x, label in zip(rows, labels, strict=True):
            model.learn_one(x, label)

    def sklearn_learns() -> None:
        learner.partial_fit(hasher.transform(rows), labels, classes=[False, True])

    hasher, learner = FeatureHasher(2**22), SGDClassifier("log_loss", shuffle=False)
    ours, river, sklearn = in_turns(
        lambda: LogisticRegression().learn_many(X, y), river_learns, sklearn_learns
    )
    show_ratio("`learn_many` on Arrow, a row", ours / len(y), "River", river / len(rows), 30)
    show_ratio("the same", ours / len(y), "scikit-learn", sklearn / len(rows), 5)

    numbers = [
        dict(zip("abcdefghij", row, strict=True))
        for row in np.random.default_rng(0).normal(size=(len(rows), 10)).tolist()
    ]
    for job, our_rows, their_rows, step in (
        ("10 numbers", numbers, numbers, preprocessing.StandardScaler()),
        ("click rows", X[: len(rows)].to_pylist(), rows, preprocessing.FeatureHasher(2**22, seed=0)),
        ("click rows without their null keys", rows, rows, preprocessing.FeatureHasher(2**22, seed=0)),
    ):
        ours, theirs = in_turns(
            lambda x=our_rows: row_by_row(LogisticRegression(), x, labels),
            lambda x=their_rows, s=step: row_by_row(river_model(s.clone()), x, labels),
        )
        show_ratio(f"predict and learn one row, {job}", ours / len(rows), "River", theirs / len(rows), 2)


if __name__ == "__main__":
    show("work", "streamml", "peer", "ratio", "target")
    show(*["---"] * 5)
    start_up()
    in_memory()
    whole_process(int(sys.argv[1]) if len(sys.argv) > 1 else 5_000_000)
