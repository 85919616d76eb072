"""apache/parquet-testing and csv-spectrum."""

import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamml
from streamml import InputError
from tests.sources.reading import read_all


def unpacked(data, name, folder):
    with tarfile.open(data / "formats" / f"{name}.tar.gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (folder / member.name.rpartition("/")[2]).write_bytes(archive.extractfile(member).read())
    return folder


def test_parquet_files_read_as_pyarrow_reads_them_or_are_refused_by_cause(data, tmp_path):
    folder = unpacked(data, "parquet-testing", tmp_path)
    for path in folder.glob("*.encrypted"):
        with pytest.raises(InputError, match="encrypted Parquet"):
            list(streamml.read(path))
    with pytest.raises(InputError, match="Map keys must be annotated as required"):
        list(streamml.read(folder / "incorrect_map_schema.parquet"))
    paths = sorted(set(folder.glob("*.parquet")) - {folder / "incorrect_map_schema.parquet"})
    assert len(paths) == 70
    for path in paths:
        expected = pq.ParquetFile(path, coerce_int96_timestamp_unit="us").read()
        batches = [batch.cast(expected.schema) for batch in streamml.read(path)]
        table = pa.Table.from_batches(batches, expected.schema)
        assert table.equals(expected) or repr(table.to_pydict()) == repr(expected.to_pydict()), path.name


def test_csv_files_give_their_expected_values(data, tmp_path):
    paths = sorted(unpacked(data, "csv-spectrum", tmp_path).glob("*.csv"))
    assert len(paths) == 12
    for path in paths:
        expected = json.loads(path.with_suffix(".json").read_bytes())
        if path.stem == "location_coordinates":  # its JSON has another phone number than its CSV
            expected = [expected | {"Contact Phone Number": "2095257564"}]
        rows = [{name.lower(): value for name, value in row.items() if value} for row in expected]
        assert read_all(path, text=list(expected[0])).rows == rows, path.name
        outcome = read_all(path)
        assert len(outcome.rows) == len(rows) and not outcome.rejects, path.name


def test_hexadecimal_codes_in_a_real_click_log_are_text(data):
    (batch,) = streamml.read(data / "tables" / "criteo-sample.csv")
    assert batch.schema.types == [pa.float64()] * 14 + [pa.string()] * 26 and batch.num_rows == 7200
