import bz2
import gzip
import lzma
import os
import subprocess
import sys
import threading
from pathlib import Path

import duckdb
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamml
from streamml import InputError
from streamml.sources import ReadOptions, open_source
from tests.sources.reading import chunks_of, outcome_of, read_all

TABLE = pa.table({"site": ["news", "shop", "blog"], "n": [1, 2, 3]})
ROWS = TABLE.to_pylist()
COMPRESSORS = {
    "": bytes,
    ".gz": lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]),
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    ".lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}
FORMATS = ["csv", "jsonl", "parquet", "arrow", "arrows"]


def content(form):
    if form in ("csv", "jsonl"):
        frame = polars.from_arrow(TABLE)
        return (frame.write_csv() if form == "csv" else frame.write_ndjson()).encode()
    new = {"parquet": pq.ParquetWriter, "arrow": pa.ipc.new_file, "arrows": pa.ipc.new_stream}[form]
    with new(sink := pa.BufferOutputStream(), TABLE.schema) as writer:
        writer.write_table(TABLE)
    return sink.getvalue().to_pybytes()


@pytest.fixture
def pipe(monkeypatch):
    """Make standard input a new pipe, and return its writing end."""
    ends = []

    def pipe(data=None):
        ends.extend(os.fdopen(end, mode, 0) for end, mode in zip(os.pipe(), ("rb", "wb"), strict=True))
        monkeypatch.setattr(sys, "stdin", ends[-2])
        if data is not None:
            ends[-1].write(data)
            ends[-1].close()
        return ends[-1]

    yield pipe
    for end in ends:
        end.close()


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_every_format_and_compression_by_name_by_content_and_through_a_pipe(write, pipe, form, suffix):
    data = COMPRESSORS[suffix](content(form))
    pipe(data)
    for source in (write(data, f"log.{form}{suffix}"), write(data, "nameless"), "-"):
        assert read_all(source).rows == ROWS


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_a_cut_compressed_file_is_an_error(write, suffix):
    data = COMPRESSORS[suffix]("".join(f"n{i},m\n" for i in range(5000)).encode())
    with pytest.raises(InputError, match=r"log\.csv.*cut short"):
        read_all(write(data[:-20], f"log.csv{suffix}"))


def test_a_pipe_gives_a_trickle_at_once_and_stops_while_its_writer_is_silent(pipe):
    writer, n_threads = pipe(), threading.active_count()
    source = open_source("-", ReadOptions())
    assert next(source).batch.num_rows == 0
    writer.write(b"a,b\n1,x\n2,")
    assert next(chunk for chunk in source if len(chunk.batch)).batch.to_pylist() == [{"a": 1, "b": "x"}]
    writer.write(b"y\n")
    assert next(chunk for chunk in source if len(chunk.batch)).batch.to_pylist() == [{"a": 2, "b": "y"}]
    source.close()
    assert threading.active_count() == n_threads


def test_a_pipe_resumes_only_on_the_same_bytes(pipe, small_blocks):
    data = b"a,b\n" + b"".join(b"%d,x\n" % i for i in range(2000))
    pipe(data)
    chunks = chunks_of("-", batch_size=50)
    pipe(data)
    assert outcome_of(chunks[:30] + chunks_of("-", chunks[29].position)).column("a") == list(range(2000))
    pipe(data.replace(b"\n7,x", b"\n7,y"))
    with pytest.raises(InputError, match="standard input: it is not what the earlier run read"):
        read_all("-", chunks[29].position)


def test_folders_globs_and_uris_give_files_in_natural_order(write, tmp_path):
    for name in ("10.csv", "2.csv", "1.csv", "sub/3.csv", "_tmp/9.csv", ".9.csv"):
        write(f"n,x\n{Path(name).stem},a\n", f"logs/{name}")
    write("", "logs/_SUCCESS"), write("About these logs", "logs/README.md")
    for prefix in ("", "file://"):
        folder = f"{prefix}{tmp_path}/logs"
        outcome = read_all(folder)
        assert outcome.column("n") == [1, 2, 10, 3] and "README.md" in outcome.notes[0]
        assert read_all(f"{folder}/*.csv").column("n") == [1, 2, 10]
        assert read_all(f"{folder}/**/?.csv").column("n") == [1, 2, 3]
        assert read_all([f"{folder}/2.csv", f"{folder}/1.csv"]).places == [
            (f"{folder}/2.csv", 2),
            (f"{folder}/1.csv", 2),
        ]
        for missing, message in (("*.parquet", "no file matches"), ("none.csv", "there is no file")):
            with pytest.raises(InputError, match=message):
                streamml.read(f"{folder}/{missing}")


def test_rotated_logs_are_read_oldest_first(write, tmp_path):
    for n, name in enumerate(["app.csv.2", "app.csv.1", "app.csv"]):
        os.utime(write(f"n,x\n{n},a\n", name), (5, 5))
    assert read_all(f"{tmp_path}/app.csv*").column("n") == [0, 1, 2]


def test_hive_partitions_become_columns(tmp_path):
    table = pa.table({"n": [1, 2, 3], "month": [10, 2, 2], "place": ["a/b", None, "NA"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["month", "place"])
    expected = [
        {"n": 3, "month": 2, "place": "NA"},
        {"n": 2, "month": 2},
        {"n": 1, "month": 10, "place": "a/b"},
    ]
    assert read_all(tmp_path).rows == read_all(f"file://{tmp_path}").rows == expected
    assert read_all(tmp_path, columns=["month"]).rows == [{"month": 2}, {"month": 2}, {"month": 10}]


def test_files_may_differ_in_format_and_columns_but_a_column_keeps_its_kind(write):
    files = [
        write("a,b\n1,x\n", "1.csv"),
        write("B;c;A\n7;2,5;2\n8;1;word\n", "2.csv"),
        write("9;3,5;3\n", "3.csv"),
        write("", "4.csv"),
        write('{"a": 4.5, "d": true}\n', "5.jsonl"),
        TABLE[:1],
    ]
    outcome = read_all(files)
    assert outcome.rows == [
        {"a": 1, "b": "x"},
        {"b": "7", "c": 2.5, "a": 2},
        {"b": "9", "c": 3.5, "a": 3},
        {"a": 4.5, "d": True},
        ROWS[0],
    ]
    assert [(Path(reject.file).name, reject.line) for reject in outcome.rejects] == [("2.csv", 3)]


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_tiny_files_are_joined_and_still_located(write, form):
    files = [write(content(form), f"logs/{index}.{form}") for index in range(200)]
    (chunk,) = chunks_of(files[0].parent)
    assert len(chunk.batch) == 600 and chunk.locate(301) == (str(files[100]), 2 + (form == "csv"))


def test_rows_before_a_damaged_file_are_given(write):
    batches = streamml.read([write(content("csv")), write(b"PAR1\x15", "bad.parquet")])
    assert len(next(batches)) == 3
    with pytest.raises(InputError, match=r"bad\.parquet"):
        next(batches)


@pytest.mark.parametrize(
    "make",
    [
        lambda: TABLE,
        lambda: TABLE.to_reader(2),
        lambda: iter(TABLE.to_batches(1)),
        lambda: polars.from_arrow(TABLE),
        lambda: pandas.DataFrame(ROWS, index=[7, 3, 5]),
        lambda: duckdb.from_arrow(TABLE),
    ],
)
def test_objects_with_the_arrow_stream_interface(make):
    assert read_all(make()).rows == ROWS
    assert read_all(make(), chunks_of(make(), batch_size=1)[0].position).rows == ROWS[1:]


@pytest.mark.parametrize("source", [3, [], "", "nosuch://bucket/x", pandas.DataFrame({"a": [1, "x"]})])
def test_what_is_no_source_is_an_input_error(source):
    with pytest.raises(InputError):
        list(streamml.read(source))


def test_an_arrow_file_with_false_offsets_is_refused(write):
    offsets = pa.array([0, 4, 8, 12], pa.int32()).buffers()[1].to_pybytes()
    data = content("arrow").replace(offsets, offsets[:4] + b"\xff\xff\xff\x7f" + offsets[8:])
    with pytest.raises(InputError, match="damaged"):
        read_all(write(data, "log.arrow"))


def test_reading_imports_no_pandas_and_an_abandoned_source_lets_python_exit(write):
    paths = [write(content(form), f"day=1/log.{form}") for form in FORMATS]
    paths.append(write("a,t\n" + "1,2024-01-01\nNA,\n" * 20 + "x,y\n"))
    script = (
        "import sys, streamml\n"
        "list(streamml.read(sys.argv[1:]))\n"
        "next(left := streamml.read(sys.argv[1:], batch_size=1))\n"
        "assert not {'pandas', 'numba', 'pyarrow.dataset'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script, *paths], check=True, cwd=Path(__file__).parents[2], timeout=60
    )
