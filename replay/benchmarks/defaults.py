"""Test-then-train log loss of the default model, beside Vowpal Wabbit and River.

python -m replay.benchmarks.defaults
"""

import subprocess
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from river import compose

import streamml
from replay.benchmarks.harness import DATA, SCRATCH, show
from replay.benchmarks.peers import VW, log_loss, present_rows, river_pipeline, row_by_row, write_vw

MOST_RIVER_ROWS = 500_000
Stream = tuple[str, pa.Table, np.ndarray, Collection[str]]  # name, features, labels, columns of codes


def public_streams() -> Iterator[Stream]:
    for file, label, codes in (
        ("flights.parquet", "late", ()),
        ("flights-3m.parquet", "late", ()),
        ("criteo-sample.csv", "label", ()),
        ("elec2.csv", "class", ()),
        ("fashion-clicks.parquet", "click", ("item_id", "position")),
        ("kdd99.parquet", "label", ()),
    ):
        table = _read(DATA / "tables" / file)
        table = table.filter(pc.is_valid(table[label]))
        y = pc.starts_with(table[label], "normal") if file.startswith("kdd") else table[label]
        yield file, table.drop_columns(label), y.to_numpy().astype(bool), codes


def _read(path) -> pa.Table:
    tables = [pa.table(batch) for batch in streamml.read(path, ignore=["id", "time"])]
    plain = [{name: _plain(table[name]) for name in table.column_names} for table in tables]
    return pa.concat_tables(map(pa.table, plain), promote_options="permissive")


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(pa.string()) if pa.types.is_dictionary(column.type) else column


def generated_streams(n_rows: int = 50_000) -> Iterator[Stream]:
    rng = np.random.default_rng(2024)

    def stream(name: str, columns: np.ndarray, logit: np.ndarray, are_codes: bool = False) -> Stream:
        table = pa.table({f"x{place}": column for place, column in enumerate(columns.T)})
        return name, table, rng.logistic(size=n_rows) < logit, table.column_names if are_codes else ()

    normal, slopes = rng.normal(size=(n_rows, 10)), rng.normal(0, 0.5, 10)
    yield stream("steady, linear in normal numbers", normal, normal @ slopes)
    walk = np.cumsum(rng.normal(0, 0.01, normal.shape), axis=0)
    yield stream("drifting slopes", normal, (normal * walk).sum(axis=1))
    yield stream(
        "heavy tails, any scale", np.exp(2 * normal) * 10.0 ** rng.integers(-4, 6, 10), normal @ slopes
    )
    sizes = (5, 20, 100, 300, 2000, 20_000)
    ranks = [((size + 1) ** rng.random(n_rows)).astype(int) - 1 for size in sizes]
    codes = np.column_stack([rng.permutation(size)[rank] for size, rank in zip(sizes, ranks, strict=True)])
    effect = sum(rng.normal(size=size)[rank] for size, rank in zip(sizes, ranks, strict=True))
    effect -= effect.mean()
    yield stream("integer codes", codes, 0.6 * effect - 1, True)
    yield stream("integer codes, rare positives", codes, effect - 8, True)


def vw_loss(X: pa.Table, y: np.ndarray, codes: Collection[str]) -> float:
    text = write_vw(X.append_column("_y", pa.array(y)).to_batches(), "_y", SCRATCH / "stream.vw", codes)
    answers = text.with_suffix(".txt")
    subprocess.run([*VW, "--quiet", "-d", text, "--link", "logistic", "-p", answers], check=True)
    return log_loss(y, np.loadtxt(answers))


def river_loss(X: pa.Table, y: np.ndarray, codes: Collection[str]) -> float:
    one_hot = compose.FuncTransformer(lambda x: {f"{name}={value}": 1 for name, value in x.items()})
    return log_loss(y, row_by_row(river_pipeline(one_hot), present_rows(X, codes), y.tolist()))


if __name__ == "__main__":
    SCRATCH.mkdir(parents=True, exist_ok=True)
    show("stream", "positives", "streamml", "VW", "River", "against the better peer")
    show(*["---"] * 6)
    for name, X, y, codes in (*(public_streams() if DATA.is_dir() else ()), *generated_streams()):
        ours = streamml.replay(X.append_column("y", pa.array(y)), label="y").to_dict()["models"][0][
            "log_loss"
        ]
        peers = [vw_loss(X, y, codes), *([river_loss(X, y, codes)] if len(y) <= MOST_RIVER_ROWS else [])]
        losses = [*(f"{loss:.4f}" for loss in (ours, *peers)), "not run"][:3]
        show(name, f"{y.mean():.1%}", *losses, f"{ours / min(peers) - 1:+.1%}")
