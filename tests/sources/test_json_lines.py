import json
import random

import pytest

from streamml.sources import ReadOptions
from streamml.sources.json_lines import JsonDecoder
from streamml.sources.kinds import Kinds
from tests.sources.reading import read_all


def jsonl(write, records):
    lines = (record if isinstance(record, str) else json.dumps(record) for record in records)
    return write("\n".join(lines) + "\n", "log.jsonl")


def test_lists_are_flat_and_a_list_of_objects_gives_a_list_for_each_key(write):
    record = {"tags": ["a", None, ["b"]], "vector": [1, 0.5], "cart": [{"sku": 3}, {"sku": 4}], "none": []}
    (row,) = read_all(jsonl(write, [record])).rows
    assert row == {"tags": ["a", "b"], "vector": [1, 0.5], "cart.sku": [3, 4]}


def test_strings_of_digits_and_long_integers_stay_as_written(write):
    records = [{"zip": "12", "id": 2**62 + i, "big": 10**25 + i, "price": "1.5"} for i in range(1500)]
    last = read_all(jsonl(write, records)).rows[-1]
    assert last == {"zip": "12", "id": str(2**62 + 1499), "big": str(10**25 + 1499), "price": 1.5}


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"a": "word"}', "holds numbers"),
        ('{"a": [1]}', "single values"),
        ('{"a": 1', "not valid JSON"),
        ('{"a": 1} {"a": 2}', "not valid JSON"),
        ("null", "not a JSON object"),
        ('{"a": 1, "A": 2}', "two of its keys"),
        ('{"b":' * 40 + "1" + "}" * 40, "nested over 32"),
        ('{"b":' + "[" * 100_000 + "]" * 100_000 + "}", "nested over 32"),
        ('{"a": ' + "9" * 5000 + "}", "thousands of digits"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_record_is_set_aside_alone(write, line, reason):
    outcome = read_all(jsonl(write, [{"a": 1}] * 1500 + ["", line, {"a": 2}]))
    (reject,) = outcome.rejects
    assert (reject.line, reject.text) == (1502, line) and reason in reject.reason
    assert len(outcome.rows) == 1501 and outcome.places[-1][1] == 1503


def test_an_ignored_object_may_have_any_number_of_keys(write):
    records = [{"a": i, "seen": {f"k{i}-{j}": 1 for j in range(20)}} for i in range(1200)]
    assert read_all(jsonl(write, records), ignore=["seen"]).rows == [{"a": i} for i in range(1200)]


def random_record(rng):
    usual = {
        "n": rng.choice([1, 2.5, None, 1e-7, 2**60]),
        "s": rng.choice(["a", " b ", "", "NA", "é"]),
        "flag": rng.choice([True, False, None]),
        "y": rng.choice([0, 1.0, 0.25]),
        "id": rng.randrange(2**62),
        "t": rng.choice(["2024-01-31T09:30:00Z", "2024-01-31"]),
        "u": rng.choice([None, {}, {"age": 3, "tags": rng.choice([[], ["x", None], None])}]),
        "cart": rng.choice([None, [], [{"sku": 1, "sizes": [1.5]}, {"sizes": [2, 3]}]]),
    }
    if rng.random() < 0.004:
        key = rng.choice([*usual, "N", f"late{rng.randrange(4)}"])
        usual[key] = rng.choice(["7", "n/a", "word", 7, 0.5, True, [1], {"k": 1}, "\ud800"])
    return json.dumps(usual)[: -1 if rng.random() < 0.002 else None]


@pytest.mark.parametrize("seed", range(4))
def test_arrow_and_python_parse_records_alike(write, monkeypatch, seed):
    rng = random.Random(seed)
    path = jsonl(write, [random_record(rng) for _ in range(4000)])
    quick = read_all(path, labels=["y"], text=["id"])
    monkeypatch.setattr("streamml.sources.json_shape.Shape.parse", lambda *_: None)
    slow = read_all(path, labels=["y"], text=["id"])
    assert quick.rows == slow.rows and quick.places == slow.places and len(quick.rows) > 3900
    assert quick.rejected_lines == slow.rejected_lines


def test_a_decoder_goes_on_from_anothers_kinds():
    first = JsonDecoder(ReadOptions())
    list(first.decode(b'{"a": 1}', "topic"))
    second = JsonDecoder(ReadOptions(), Kinds(ReadOptions(), first.kinds.state()))
    (rows,) = second.decode(b'{"a": "x"}\n{"a": "2"}', "topic", 10)
    assert rows.batch.to_pydict() == {"a": [2]} and rows.rejects[0].line == 10
