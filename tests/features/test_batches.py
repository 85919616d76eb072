import numpy as np
import pyarrow as pa
import pytest

from streamml import Features, InputError
from streamml.core import model_file
from streamml.features.batches import Matrix, blocks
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
