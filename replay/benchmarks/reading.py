"""Reading and replaying the click log in each format, beside pyarrow reading the same file.

python -m replay.benchmarks.reading [ROWS]
"""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.json
import pyarrow.parquet

import streamml
from replay.benchmarks.harness import SCRATCH, best_seconds, run_process, show, show_ratio
from replay.clicks import click_batches

FOLDER = SCRATCH / "reading"
N_TINY_FILES = 1000
_PEERS: dict[str, Callable[..., pa.Table]] = {
    ".parquet": lambda path, threads: pyarrow.parquet.read_table(path, use_threads=threads),
    ".csv": lambda path, threads: pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(use_threads=threads)),
    ".jsonl": lambda path, threads: pyarrow.json.read_json(path, pyarrow.json.ReadOptions(threads)),
}


def drain(path: Path) -> None:
    for _ in streamml.read(path, on_reject=lambda reject: None):
        pass


def write(table: pa.Table, name: str, **options: object) -> Path:
    path = FOLDER / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(table, path, **({"row_group_size": 131_072} | options))
    elif path.suffix == ".csv":
        polars.from_arrow(table).write_csv(path, **options)
    else:
        polars.from_arrow(table).write_ndjson(path)
    return path


def with_bad_lines(clean: Path) -> Path:
    """One line in 500 is cut short."""
    lines = clean.read_bytes().splitlines()
    lines[250::500] = [line[:40] for line in lines[250::500]]
    path = clean.with_stem("cut")
    path.write_bytes(b"\n".join(lines))
    return path


def compare_formats(table: pa.Table) -> None:
    for suffix, peer in _PEERS.items():
        path = write(table, f"clicks{suffix}")
        one, both = (best_seconds(partial(peer, path, threads)) for threads in (False, True))
        show_ratio(f"read {suffix}", best_seconds(partial(drain, path)), "pyarrow, one thread", one)
        if suffix == ".parquet":
            continue
        replay = best_seconds(partial(streamml.replay, path, label="clicked"))
        show_ratio(f"replay {suffix}", replay, "pyarrow reading, one thread", one, 0.7)
        show_ratio(f"replay {suffix}", replay, "pyarrow reading, all cores", both, 0.7)
        seconds = best_seconds(partial(drain, with_bad_lines(path)), 1)
        show_ratio(f"read {suffix}, 0.2% bad lines", seconds, "pyarrow, clean, one thread", one)


def compare_shapes(table: pa.Table) -> None:
    shapes = {
        "all quoted, NA for null": write(table, "quoted.csv", quote_style="always", null_value="NA"),
        "row groups of 100": write(table[:50_000], "groups.parquet", row_group_size=100),
    }
    for shape, path in shapes.items():
        theirs = best_seconds(partial(_PEERS[path.suffix], path, False), 2)
        ours = best_seconds(partial(drain, path), 2)
        show_ratio(f"read {path.suffix}, {shape}", ours, "pyarrow, one thread", theirs)
    for form in ("parquet", "csv"):
        for index in range(N_TINY_FILES):
            folder = write(table.slice(20 * index, 20), f"{form}/{index}.{form}").parent
        files = pyarrow.dataset.dataset(folder, table.schema, form)
        theirs, ours = best_seconds(files.to_table, 2), best_seconds(partial(drain, folder), 2)
        show_ratio(f"read {N_TINY_FILES:,} .{form} files of 20 rows", ours, "pyarrow.dataset", theirs)


def compare_memory(table: pa.Table) -> None:
    script = "import streamml, sys\nfor _ in streamml.read(sys.argv[1]): pass"
    for suffix in _PEERS:
        peaks = []
        for copies in (1, 10):
            rows = pa.concat_tables([table[:150_000]] * copies)
            options = {"row_group_size": len(rows)} if suffix == ".parquet" else {}
            path = write(rows, f"long{suffix}", **options)
            peaks.append(run_process([sys.executable, "-c", script, path]).peak_megabytes)
            path.unlink()
        shape = ", one row group" if suffix == ".parquet" else ""
        show(
            f"memory to read {suffix}{shape}",
            f"{peaks[0]:.0f} MB",
            f"10x the rows: {peaks[1]:.0f} MB",
            "",
            "flat",
        )


def main(n_rows: int = 600_000) -> None:
    table = pa.Table.from_batches(click_batches(n_rows))
    show("job", "streamml", "peer", "speed", "target")
    show(*["---"] * 5)
    try:
        compare_formats(table)
        compare_shapes(table)
        compare_memory(table)
    finally:
        shutil.rmtree(FOLDER, ignore_errors=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
