import contextlib
import csv
import json
import math

import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.json
import pyarrow.parquet
import pytest

from streamml.engine.sinks import open_sink

ROWS = {"id": ['a"b', "c,d\ne", "é\\", "-x7"], "100%": [0.1, 1e-300, 1 / 3, 2.5]}
READERS = {
    "p.csv": pyarrow.csv.read_csv,
    "p.csv.gz": pyarrow.csv.read_csv,
    "p.tsv": lambda path: pyarrow.csv.read_csv(path, parse_options=pyarrow.csv.ParseOptions(delimiter="\t")),
    "p.jsonl.zst": pyarrow.json.read_json,
    "p.parquet": pyarrow.parquet.read_table,
    "p.arrow": pyarrow.feather.read_table,
}


def write_all(path, *batches):
    with contextlib.closing(open_sink(str(path))) as sink:
        for batch in batches:
            sink.write(pa.record_batch(batch))
        sink.finish()
    return path


@pytest.mark.parametrize("name", READERS)
def test_a_sink_goes_back_to_its_position(name, tmp_path):
    batch, path = pa.record_batch(ROWS), str(tmp_path / name)
    with contextlib.closing(open_sink(path, None, tmp_path)) as sink:
        sink.write(batch[:2])
        position = json.loads(json.dumps(sink.position()))
        sink.write(batch)
    with contextlib.closing(open_sink(path, position, tmp_path)) as sink:
        sink.write(batch[2:])
        sink.finish()
    assert READERS[name](path).to_pydict() == ROWS


def test_ids_of_several_types_become_text(tmp_path):
    path = write_all(tmp_path / "p.parquet", {"id": [1]}, {"id": [None]}, {"id": ["x"]})
    assert pyarrow.parquet.read_table(path).to_pydict() == {"id": ["1", None, "x"]}


def test_formulas_stay_text_in_csv(tmp_path):
    path = write_all(tmp_path / "p.csv", {"id": ["=1+1", "@SUM(A1)", "-12", "@ann"]})
    assert list(csv.reader(path.read_text().splitlines()))[1:] == [
        ["'=1+1"],
        ["'@SUM(A1)"],
        ["-12"],
        ["@ann"],
    ]


def test_an_undefined_prediction_is_null_in_json(tmp_path):
    assert write_all(tmp_path / "p.jsonl", {"p": [math.nan]}).read_text() == '{"p": null}\n'
