"""What a row means depends neither on the batch size nor on where a run resumed."""

import csv
import gzip
import io
import json
import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamml import InputError
from tests.sources.reading import chunks_of, outcome_of, read_all


def records(rng, n_rows):
    texts = ["a", "b, c", 'say "hi"', "two\nlines", "é", "NA"]
    for row in range(n_rows):
        yield {
            "n": "oops" if row % 37 == 36 else row / 2,
            "text": rng.choice(texts),
            "late": rng.choice(["x1", "x2", "3"]) if row > n_rows / 2 else None,
        }


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), ["n", "text", "late"])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def make_source(kind, write):
    rows = list(records(random.Random(0), 240))
    table = pa.Table.from_pylist([row for row in rows if row["n"] != "oops"])
    if kind == "csv":
        return write("A title\n" + as_csv(rows) + '1,"open\n\n2\n')
    if kind == "csv.gz":
        return write(gzip.compress(as_csv(rows).encode()), "log.csv.gz")
    if kind == "jsonl":
        return write("".join(json.dumps(row) + "\n" for row in rows) + "{", "log.jsonl")
    if kind.startswith("tiny"):
        for at in range(0, 240, 8):
            part = [row | {"text": row["text"].replace("\n", " ")} for row in rows[at : at + 8]]
            text = as_csv(part) if kind == "tiny csv" else "\n".join(map(json.dumps, part))
            path = write(text, f"logs/day={at // 100}/{at}.{kind[5:]}")
        return path.parents[1]
    if kind == "table":
        return pa.Table.from_batches(table.to_batches(50))
    path = write("", f"log.{kind}")
    if kind == "parquet":
        pq.write_table(table, path, row_group_size=50)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, 50)
    return path


@pytest.mark.parametrize(
    "kind", ["csv", "csv.gz", "jsonl", "tiny csv", "tiny jsonl", "parquet", "arrow", "table"]
)
def test_any_batch_size_and_any_resumption_give_the_same_rows(write, small_blocks, kind):
    source = make_source(kind, write)
    whole = read_all(source)
    assert len(whole.rows) == 234 and len(whole.rejects) in (0, 6, 7, 8)
    for size in (1, 7, 100):
        chunks = chunks_of(source, batch_size=size)
        assert outcome_of(chunks)[:3] == whole[:3] and max(len(chunk.batch) for chunk in chunks) <= size
        assert chunks[-1].progress == 1
        for at in {*random.Random(size).choices(range(len(chunks)), k=6), 0, len(chunks) - 1}:
            rest = chunks_of(source, chunks[at].position, batch_size=13)
            assert outcome_of(chunks[: at + 1] + rest)[:3] == whole[:3]


@pytest.mark.parametrize("seed", range(6))
def test_csv_cells_and_lines_match_pythons_reader(write, small_blocks, seed):
    rng = random.Random(seed)
    rows = [
        ["".join(["<", *rng.choices('ab",;\n é', k=rng.randrange(9)), ">"]) for _ in "xyz"]
        for _ in range(300)
    ]
    quoting, separator = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(",;\t")
    csv.writer(text := io.StringIO(), quoting=quoting, delimiter=separator).writerows([list("xyz"), *rows])
    outcome = read_all(write(text.getvalue()))
    assert [list(row.values()) for row in outcome.rows] == rows
    reader = csv.reader(io.StringIO(text.getvalue(), newline=""), delimiter=separator)
    assert [line for _, line in outcome.places] == [reader.line_num + 1 for _ in reader][:-1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda folder: (folder / "1.csv").write_text("a,b\n9,9\n9,9\n"), r"1\.csv has another size"),
        (lambda folder: os.utime(folder / "3.csv", (0, 0)), r"3\.csv has another size or modification"),
        (lambda folder: (folder / "2.csv").unlink(), r"2\.csv is gone"),
        (lambda folder: (folder / "0.csv").write_text("a,b\n1,2\n"), r"0\.csv is new"),
        (lambda folder: (folder / "4.csv").write_text("a,b\n1,2\n"), r"4\.csv is new"),
    ],
)
def test_a_changed_source_is_refused_by_name(write, change, message):
    folder = [write("a,b\n1,2\n", f"logs/{index}.csv") for index in (1, 2, 3)].pop().parent
    position = chunks_of(folder, batch_size=1)[1].position
    change(folder)
    with pytest.raises(InputError, match=message):
        read_all(folder, position)


def test_a_changed_table_is_refused():
    position = chunks_of(pa.table({"a": [1, 2, 3, 4]}), batch_size=2)[0].position
    for values in ([1, 9, 3, 4], [9, 2, 3, 4], [1]):
        with pytest.raises(InputError, match="<Table>: it is not what the earlier run read"):
            read_all(pa.table({"a": values}), position)
