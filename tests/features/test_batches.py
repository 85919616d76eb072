import numpy as np
import pyarrow as pa
import pytest

from streamml import Features, InputError
from streamml.core import model_file
from streamml.features.batches import Matrix, blocks
from streamml.features.cells import to_rows
from streamml.features.encoder import Encoder
from streamml.linear_model import LogisticRegression

POOLS = [
    [0.5, -2.0, 3.0, float("nan")],
    [1, 2, None, 2**60 + 1],
    [1, 2.5, 2**60 + 1],
    [True, False, None],
    ["a b", "", "é", None],
    ["a", "\ud800"],
    ["a", 1],
    [2**70, 1],
    [1.0, float("inf")],
    [None],
]


def state_after(features, learn):
    model = LogisticRegression(features=features)
    try:
        learn(model)
    except InputError:
        return None
    return model_file.dumps(model)


@pytest.mark.parametrize("seed", range(120))
def test_a_list_of_dicts_is_learned_as_its_rows_are(seed):
    rng = np.random.default_rng(seed)
    n_keys, presence = [(2, 1.0), (3, 0.7), (40, 0.1)][seed % 3]
    pools = [POOLS[place] for place in rng.choice(rng.integers(len(POOLS), size=2), n_keys)]
    rows = [
        {
            f"K{key}": pool[rng.integers(len(pool))]
            for key, pool in enumerate(pools)
            if rng.random() < presence
        }
        for _ in range(20)
    ]
    roles = [{}, {"categorical": "k0"}, {"text": "k1"}, {"ignore": "k0"}][seed % 4]
    features, y = Features(bits=10, **roles), (rng.random(20) < 0.5).tolist()
    by_row = state_after(features, lambda model: list(map(model.learn_one, rows, y)))
    assert state_after(features, lambda model: model.learn_many(rows, y)) == by_row


@pytest.mark.parametrize(
    ("rows", "form"),
    [
        ([{"a": 1.0, "b": 2.0}] * 9, Matrix),
        ([{"a": 1.0, "b": "x"}, {"b": "y"}] * 9, pa.RecordBatch),
        ([{f"k{row}": 1.0} for row in range(9)], list),
        ([{"a": 1.0}, {"A": 2.0}] * 9, list),
    ],
)
def test_dicts_take_the_quickest_form_that_holds_them(rows, form):
    assert type(blocks(rows)[0]) is form


@pytest.mark.parametrize("seed", range(10))
def test_rows_whose_keys_keep_changing(seed):
    rng = np.random.default_rng(seed)
    values = [[1, 2.5, True, 2**60 + 1], ["x", "é"]]
    rows = [
        {f"K.{key}": rng.choice(np.array(values[key % 2], object)) for key in rng.integers(300, size=5)}
        for _ in range(60)
    ]
    y, features = [True, None, False] * 20, Features(bits=10)
    by_row = state_after(features, lambda model: list(map(model.learn_one, rows, y)))
    assert by_row and state_after(features, lambda model: model.learn_many(rows, y)) == by_row


def test_names_sort_alike_however_a_row_is_read():
    stems = ["", "a", "A ", "abcdefg", "abcdefgh", "é", "\U0001f600", "\uffff", "\ud800", "a.", "a b"]
    names = [stem + ending for stem in stems for ending in ("x", ".x", "xy")] + [7, 10, ""]
    rng = np.random.default_rng(0)
    rows = [
        {names[place]: float(place) for place in rng.permutation(len(names))[: rng.integers(8, 36)]}
        for _ in range(50)
    ]
    general = Encoder()._by_rows(rows, to_rows)[0]
    together, encoder = Encoder()._varied.read(rows)[0], Encoder()
    for place, (x, expected) in enumerate(zip(rows, general, strict=True)):
        for found in (together.take([place]), encoder._varied.read_one(x)[0]):
            for ours, theirs in zip(found, expected, strict=True):
                assert ours[: len(theirs)].tolist() == theirs.tolist()


@pytest.mark.parametrize("bad", [{"K1": 2.0}, {"site": 2.0, "k1": "word"}, {"new": float("inf")}])
def test_changing_keys_are_checked_like_any_others(bad):
    rows = [{f"k{key}": 1.0 for key in range(start, start + 9)} for start in range(0, 90, 9)]
    model = LogisticRegression(features=Features(bits=10))
    model.learn_many(rows, [True] * 10)
    before = model_file.dumps(model)
    with pytest.raises(InputError):
        model.learn_one(rows[0] | bad, True)
    with pytest.raises(InputError, match="row 10"):
        model.learn_many([*rows, rows[0] | bad], [True] * 11)
    assert model_file.dumps(model) == before


def test_columns_past_the_limit_go_by_each_value(monkeypatch):
    monkeypatch.setattr("streamml.features.encoder.MAX_COLUMNS", 20)
    rng = np.random.default_rng(0)
    rows = [{f"k{key}": 1.5 for key in rng.integers(500, size=10)} for _ in range(40)]
    rows[30:] = [dict.fromkeys((f"late{key}" for key in x), "word") | {"last": 1} for x in rows[30:]]
    rows[-1]["last"], y, features = "word", [True, False] * 20, Features(bits=10)
    by_row = state_after(features, lambda model: list(map(model.learn_one, rows, y)))
    halves = slice(25), slice(25, None)
    assert by_row and state_after(features, lambda m: [m.learn_many(rows[h], y[h]) for h in halves]) == by_row
