"""`make demo`: replay a real data set and two generated logs, and write a report. All goes to build/demo.

The settings are the job files in replay/jobs, which `streamml replay` can run again by themselves.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from replay.clicks import click_batches, write_clicks
from streamml.cli.app import run

JOBS = Path(__file__).parent / "jobs"
OUTPUT = Path(__file__).parents[1] / "build" / "demo"
EVENTS_A_SECOND = 5
MEAN_CLICK_SECONDS = 300


def write_late_clicks(folder: Path, n_rows: int, seed: int = 0) -> tuple[Path, Path]:
    """The click log as two streams: what was shown, and the clicks that came some minutes later."""
    table = pa.Table.from_batches(click_batches(n_rows, seed))
    shown = 1_700_000_000_000 + np.arange(n_rows) * (1000 // EVENTS_A_SECOND)
    clicked = np.flatnonzero(table["clicked"].to_numpy())
    delays = np.random.default_rng(seed).exponential(1000 * MEAN_CLICK_SECONDS, len(clicked))
    clicks = pa.table({"id": clicked, "time": (shown[clicked] + delays).astype("datetime64[ms]")})
    events = table.drop_columns("clicked").append_column("id", pa.array(np.arange(n_rows)))
    paths = folder / "shown.parquet", folder / "clicked.parquet"
    pyarrow.parquet.write_table(
        events.append_column("time", pa.array(shown.astype("datetime64[ms]"))), paths[0]
    )
    pyarrow.parquet.write_table(clicks.sort_by("time"), paths[1])
    return paths


def write_inputs(folder: Path, n_rows: int) -> None:
    from river import datasets

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "phishing.csv.gz").write_bytes(Path(datasets.Phishing().path).read_bytes())
    write_clicks(folder / "clicks.parquet", n_rows)
    write_late_clicks(folder, n_rows // 4)


def main(jobs: Path = JOBS, folder: Path = OUTPUT, n_rows: int = 1_000_000) -> int:
    print(f"Writing the logs to {folder}", flush=True)
    write_inputs(folder, n_rows)
    for name in ("phishing", "clicks", "late-clicks"):
        job = jobs / f"{name}.toml"
        print(f"\n$ streamml replay replay/jobs/{job.name}\n{job.read_text().splitlines()[0]}\n", flush=True)
        if status := run(["replay", str(job)]):
            return status
    print(f"\nThe report is {folder / 'clicks.html'}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
