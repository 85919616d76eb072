"""`streamml replay` on each format and layout of file, as a whole process, beside Vowpal Wabbit."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from replay.benchmarks.harness import SCRATCH, STREAMML, Process, run_process
from replay.benchmarks.paths.timing import compare, note_growth
from replay.benchmarks.peers import VW, write_vw
from replay.clicks import click_batches

FOLDER = SCRATCH / "paths"
N_ROWS = 500_000


def _tiny_files(table: pa.Table, folder: Path) -> None:
    folder.mkdir()
    for place, piece in enumerate(pl.DataFrame(table).iter_slices(N_ROWS // 10_000)):
        piece.write_csv(folder / f"{place:05}.csv")


WRITERS: dict[str, Callable[[pa.Table, Path], object]] = {
    "usual.parquet": lambda table, path: pq.write_table(table, path, 131_072),
    "one-row-group.parquet": lambda table, path: pq.write_table(table, path, len(table)),
    "groups-of-100.parquet": lambda table, path: pq.write_table(table, path, 100),
    "usual.arrow": lambda table, path: pl.DataFrame(table).write_ipc(path),
    "usual.csv": lambda table, path: pl.DataFrame(table).write_csv(path),
    "usual.csv.gz": lambda table, path: pl.DataFrame(table).write_csv(
        path, compression="gzip", compression_level=1
    ),
    "usual.tsv.zst": lambda table, path: pl.DataFrame(table).write_csv(
        path, separator="\t", compression="zstd"
    ),
    "usual.jsonl": lambda table, path: pl.DataFrame(table).write_ndjson(path),
    "10,000-tiny-files": _tiny_files,
    "usual.vw": lambda table, path: write_vw(table.to_batches(), "clicked", path),
}


@functools.cache
def _table() -> pa.Table:
    plain = (pl.DataFrame(batch).cast({pl.Categorical: pl.String}) for batch in click_batches(N_ROWS))
    return pl.concat(plain).to_arrow()


def _written(name: str, n_rows: int = N_ROWS) -> Path:
    path = FOLDER / str(n_rows) / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        WRITERS[name](_table()[:n_rows], partial := path.with_name(f"partial-{name}"))
        partial.rename(path)
    return path


def _replay(name: str, n_rows: int) -> Process:
    return run_process([*STREAMML, "replay", _written(name, n_rows), "--label", "clicked", "--json"])


@functools.cache
def _vw_seconds() -> float:
    return run_process([*VW, "--quiet", "-d", _written("usual.vw")]).seconds


def time_file(name: str) -> None:
    _replay(name, N_ROWS // 10)  # compiles
    small, large = _replay(name, N_ROWS // 10), _replay(name, N_ROWS)
    compare("command line", name, large.seconds, {"VW from one text file": _vw_seconds()})
    note_growth(f"command line, {name}, time at 10x the rows", small.seconds, large.seconds)
    note_growth(f"command line, {name}, memory at 10x the rows", small.peak_megabytes, large.peak_megabytes)


def jobs() -> Iterator[tuple[str, Callable[[], None]]]:
    for name in WRITERS:
        if not name.endswith(".vw"):
            yield f"command line, {name}", functools.partial(time_file, name)
