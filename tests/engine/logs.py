"""Small seeded logs, and running the command line on them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from streamml.cli.app import run
from streamml.core.model_file import dumps

ROOT = Path(__file__).parents[2]
FEATURES = ["site", "price"]


def clicks(n_rows, seed=0):
    """Events a second apart, whose label depends on both features."""
    rng = np.random.default_rng(seed)
    site, price = rng.integers(6, size=n_rows), rng.normal(size=n_rows).round(3)
    return pa.table(
        {
            "id": [f"e{number}" for number in range(n_rows)],
            "time": np.arange(n_rows).astype("datetime64[s]"),
            "site": [f"s{number}" for number in site],
            "price": price,
            "clicked": (rng.logistic(size=n_rows) < site / 2 - 2 + price).astype(np.int64),
        }
    )


def late_labels(events, mean_seconds, seed=0):
    delays = np.random.default_rng(seed).exponential(mean_seconds, len(events)).astype("timedelta64[s]")
    columns = {"id": events["id"], "time": events["time"].to_numpy() + delays, "clicked": events["clicked"]}
    return pa.table(columns).sort_by("time")


def replaced(table, name, values):
    return table.set_column(table.schema.get_field_index(name), name, pa.array(values))


def write(table, path):
    (pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table)(table, path)
    return path


def same_models(one, other):
    return dumps(one) == dumps(other)


def start(*arguments, **options):
    command = [sys.executable, "-m", "streamml", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=ROOT, text=True, **pipes | options)


class Command:
    """Runs the command line in this process."""

    def __init__(self, capfd):
        self._capfd = capfd

    def __call__(self, *arguments):
        status = run(list(map(str, arguments)))
        out, err = self._capfd.readouterr()
        return status, out, "".join(line for line in err.splitlines(True) if not line.startswith("Compiling"))

    def json(self, *arguments):
        status, out, err = self(*arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    def error(self, *arguments):
        status, out, err = self(*arguments)
        *_, last = err.splitlines()
        assert status != 0 and not out and last.startswith("error: ") and "unexpected" not in last
        return last
