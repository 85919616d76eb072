"""Arrow's and dicts' ways in give the same rows."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamml import Features, InputError
from streamml.features.batches import as_dicts, blocks
from streamml.features.cells import to_rows
from streamml.features.encoder import Encoder

WORDS = ["a", "Hello, wörld", None, "", "a", "中文 007", "x" * 40]
WHOLE = [3, 0, None, 12, 3, 100, 7]
MOMENTS = [None if n is None else dt.datetime(1965 + n, 3, 4, n % 24, 5, 6) for n in WHOLE]
COLUMNS = {
    **{name: pa.array(WHOLE, name) for name in ("int8", "uint16", "int32", "uint64", "int64")},
    **{
        name: pa.array([0.5, None, np.nan, -0.0, 2.0, 1e3, -7.25]).cast(name)
        for name in ("float16", "float32", "float64")
    },
    "bool": pa.array([True, False, None, True, True, False, True]),
    "decimal": pa.array([None if n is None else Decimal(n) / 10 for n in WHOLE], pa.decimal128(10, 3)),
    **{
        name: pa.array(WORDS, name)
        for name in ("string", "large_string", "string_view", "binary", "large_binary")
    },
    "binary_view": pa.array(WORDS, pa.binary_view()),
    "fixed binary": pa.array([b"ab", b"\xff\x00", None, b"ab", b"cd", b"ef", b"ab"], pa.binary(2)),
    "dictionary": pa.array(WORDS).dictionary_encode(),
    "dictionary with a null": pa.array(WORDS).dictionary_encode("encode"),
    "small dictionary": pa.array(WORDS).dictionary_encode().cast(pa.dictionary(pa.int8(), pa.large_string())),
    "dictionary of numbers": pa.array(WHOLE).dictionary_encode(),
    "runs": pa.RunEndEncodedArray.from_arrays([2, 3, 7], ["a", None, "b"]),
    **{f"timestamp {unit}": pa.array(MOMENTS, pa.timestamp(unit)) for unit in ("s", "ms", "us", "ns")},
    "zoned": pa.array(MOMENTS, pa.timestamp("us", "+05:30")),
    "date32": pa.array([moment and moment.date() for moment in MOMENTS]),
    "date64": pa.array([moment and moment.date() for moment in MOMENTS], pa.date64()),
    "time": pa.array([moment and moment.time() for moment in MOMENTS]),
    "duration": pa.array(WHOLE, pa.duration("ms")),
    "null": pa.nulls(7),
    "list": pa.array([["a"], ["b", "a", "b"], None, [], [None, "c"], ["d"], ["e", ""]]),
    "large list": pa.array([[1], [2, 1, 2], None, [], [None, 3], [4], [5]], pa.large_list(pa.int32())),
    "vector": pa.array(
        [[0.5, None], [1.0, 2.0], None, [3.0, 4.0], [0.0, 1.5], [1.0, 1.0], [2.5, 0.0]],
        pa.list_(pa.float32(), 2),
    ),
    "list of lists": pa.array([[["a"], ["b"]], None, [], [[]], [["a", "c"]], [["d"]], [["e"]]]),
    "struct": pa.array(
        [{"n": n, "inner": {"word": word}} if n else None for n, word in zip(WHOLE, WORDS, strict=True)]
    ),
    "list of structs": pa.array([[{"sku": word, "n": n}] for n, word in zip(WHOLE, WORDS, strict=True)]),
    "map": pa.array(
        [[(f"k{n}", 1.5), ("k", 2.0)] if n else None for n in WHOLE], pa.map_(pa.string(), pa.float64())
    ),
}


def entries(rows, row):
    return [part[rows.starts[row] : rows.starts[row + 1]].tolist() for part in rows[1:]]


def assert_batch_equals_dicts(batch, features):
    encoder = Encoder(features)
    rows, new_columns = encoder.rows(batch)
    encoder.admit(new_columns)
    singly = Encoder(features)
    for _ in range(4):  # later passes take the quick way, which is planned for keys seen before
        for index, x in enumerate(as_dicts(batch)):
            row, kinds = singly.rows_one(x)
            assert entries(row, 0) == entries(rows, index)
            assert entries(to_rows(singly.cells_one(x)[0]), 0) == entries(rows, index)
            singly.admit_one(kinds or {})
    assert singly.kinds == encoder.kinds
    return rows


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize(
    "role", [{}, {"categorical": "c"}, {"text": "c"}, {"cross": [("c", "other")]}], ids=str
)
@pytest.mark.parametrize("start", [0, 1])
def test_every_arrow_type_equals_its_python_values(name, role, start):
    batch = pa.record_batch({"c": COLUMNS[name], "other": list("pqpqpqp")})[start:]
    rows = assert_batch_equals_dicts(batch, Features(**role))
    assert (len(rows.keys) > batch.num_rows) == (name != "null")


def test_all_types_together_and_in_any_order():
    features = Features(
        text="string", task="int8", cross=[("list", "string"), ("int32", "int64")], ignore="bool"
    )
    columns = {name: column for name, column in COLUMNS.items() if "of" not in name and name != "map"}
    forward = assert_batch_equals_dicts(pa.record_batch(columns), features)
    backward = assert_batch_equals_dicts(pa.record_batch(dict(reversed(columns.items()))), features)
    assert all(map(np.array_equal, forward, backward))


def test_frames_agree_and_a_pandas_index_is_no_feature():
    table = pa.table(
        {name: COLUMNS[name] for name in ("int64", "float64", "string", "dictionary", "timestamp us", "bool")}
    )
    frames = table, pl.from_arrow(table), table.to_pandas().set_index(pd.Index(list("abcdefg")))
    first, *others = (Encoder().rows(blocks(frame)[0])[0] for frame in frames)
    assert all(all(map(np.array_equal, first, other)) for other in others)


def test_names_match_whatever_their_case_and_spaces():
    encoder = Encoder(Features(ignore="ID"))
    assert entries(encoder.rows_one({" Site ": "a", "id": 3})[0], 0) == entries(
        encoder.rows_one({"site": "a"})[0], 0
    )
    with pytest.raises(InputError, match="two columns"):
        encoder.rows_one({"Site": "a", "site": "b"})


def test_a_numeric_column_reads_numbers_in_text_and_refuses_words():
    encoder = Encoder()
    encoder.admit_one(encoder.rows_one({"a": 1})[1])
    rows = encoder.rows(pa.record_batch({"a": [" 1.5", "n/a", None, "2"]}))[0]
    assert rows.values.tolist() == [1.5, 2.0]
    with pytest.raises(InputError, match="row 1: column 'a' holds numbers"):
        encoder.rows(pa.record_batch({"a": ["1", "one"]}))


@pytest.mark.parametrize("others", [{}, {"b": "x"}])
def test_a_dict_changed_in_place_is_read_again(others):
    encoder, x = Encoder(Features(categorical="a")), {"a": 1} | others
    for value in [1, True, 1.0, "1", "\ud800", "\u00a0é", [1], 2] * 5:
        x["a"] = value
        row, kinds = encoder.rows_one(x)
        assert entries(row, 0) == entries(Encoder(encoder.features).rows([x])[0], 0)
        encoder.admit_one(kinds or {})


@pytest.mark.parametrize("features", [Features(), Features(task="c0", cross=[("c1", "n1")])], ids=str)
def test_rows_that_leave_out_absent_columns_equal_the_batch(features):
    rng = np.random.default_rng(0)
    columns = {f"n{at}": rng.normal(size=300) for at in range(6)}
    columns |= {f"c{at}": rng.choice([*"abc"], 300) for at in range(6)}
    batch = pa.record_batch({name: pa.array(v, mask=rng.random(300) < 0.25) for name, v in columns.items()})
    rows, singly = Encoder(features).rows(batch)[0], Encoder(features)
    for index, x in enumerate(batch.to_pylist()):
        row, kinds = singly.rows_one({name: value for name, value in x.items() if value is not None})
        assert entries(row, 0) == entries(rows, index)
        singly.admit_one(kinds or {})


def test_endless_nesting_is_refused():
    loop, chain = {}, []
    loop["again"] = loop
    chain.append(chain)
    for x in (loop, {"chain": chain}):
        with pytest.raises(InputError, match="nested"):
            Encoder().rows_one(x)
