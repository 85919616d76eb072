import copy
import pickle

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss

import streamml
from streamml import Features, InputError, optim
from streamml.core import patches
from streamml.core.packing import pack
from streamml.features import scaling
from streamml.features.hashing import text_key
from streamml.linear_model import LinearRegression, LogisticRegression, Perceptron, SoftmaxRegression

SMALL = Features(bits=16)
RAW = Features(bits=16, scale=False)
MAKERS = {
    "default": lambda: LogisticRegression(features=SMALL),
    "sgd": lambda: LogisticRegression(optim.SGD(0.05), features=SMALL),
    "adam": lambda: LogisticRegression(optim.Adam(0.003), features=SMALL),
    "ftrl": lambda: LogisticRegression(optim.FTRLProximal(0.2), features=SMALL),
    "l1": lambda: LogisticRegression(optim.AdaGrad(0.2), l1=1e-4, features=SMALL),
    "averaged": lambda: Perceptron(average=True, features=SMALL),
    "softmax": lambda: SoftmaxRegression(features=SMALL),
}


def clicks(n_rows, seed):
    rng = np.random.default_rng(seed)
    site, price = rng.integers(40, size=n_rows), rng.normal(500, 100, n_rows)
    y = rng.logistic(size=n_rows) < 2 * np.sin(site) + (price - 500) / 100
    return pa.table({"site": [f"s{code}" for code in site], "price": price}), y


def trained(base, X, y):
    model = copy.deepcopy(base)
    model.learn_many(X, y)
    return model


def positive(model, X):
    return model.predict_proba_many(X)["True"].to_numpy()


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_workers_that_saw_nothing_change_nothing(make):
    base = trained(make(), *clicks(300, 0))
    busy = trained(base, *clicks(300, 1))
    for merged in (streamml.merge([busy]), streamml.merge([base, busy, base], base)):
        assert pack(merged) == pack(busy)


@pytest.mark.parametrize("name", [name for name in MAKERS if name != "averaged"])
def test_merged_quarters_beat_each_and_by_default_match_one_pass(name):
    (X, y), (held_X, held_y) = clicks(16_000, 0), clicks(4000, 1)
    parts = [trained(MAKERS[name](), X[at : at + 4000], y[at : at + 4000]) for at in range(0, 16_000, 4000)]
    before = [pack(part) for part in parts]
    merged, whole = streamml.merge(parts), trained(MAKERS[name](), X, y)
    merged_loss, whole_loss, *losses = (
        log_loss(held_y, positive(m, held_X)) for m in (merged, whole, *parts)
    )
    assert merged_loss < np.mean(losses)
    if name in ("default", "softmax"):  # a small fixed rate gets only as far as one part takes it
        assert merged_loss < 1.01 * whole_loss
    assert merged.n_iterations == 16_000
    assert sorted(merged._class_totals[:2]) == sorted(np.bincount(y))
    assert [pack(part) for part in parts] == before


def test_changes_are_weighted_by_what_each_accumulator_gained():
    base = LogisticRegression(optim.AdaGrad(), features=RAW)
    base.learn_one({"a": 1.0, "b": 1.0}, True)
    often, once = copy.deepcopy(base), copy.deepcopy(base)
    for _ in range(30):
        often.learn_one({"a": 1.0}, True)
    once.learn_one({"a": 1.0, "b": 1.0, "c": 1.0}, False)
    merged = streamml.merge([often, once], base)
    a, b, c = (text_key(name) & 0xFFFF for name in "abc")
    deltas, gains = np.array([model._table[a] - base._table[a] for model in (often, once)]).T
    assert merged._table[a, 0] == pytest.approx(base._table[a, 0] + np.average(deltas, weights=gains))
    assert (merged._table[[b, c]] == once._table[[b, c]]).all()


@pytest.mark.parametrize("make", [MAKERS["sgd"], MAKERS["adam"], MAKERS["averaged"]])
def test_a_feature_that_one_worker_saw_is_not_diluted(make):
    parts = [trained(make(), pa.table({"ad": [f"{n}+", f"{n}-"] * 50}), [1, 0] * 50) for n in range(8)]
    own, merged = (model.explain_one({"ad": "3+"}) for model in (parts[3], streamml.merge(parts)))
    assert merged["ad=3+"] == pytest.approx(own["ad=3+"]) != 0


def test_columns_that_took_each_others_places_keep_their_own_statistics():
    places = {}
    for name in (f"c{n}" for n in range(5000)):
        if (rival := places.setdefault(text_key(name) % scaling.N_PLACES, name)) != name:
            break
    rng, parts = np.random.default_rng(0), []
    for first, shift in ((name, 0), (rival, 20)):
        columns = {name: rng.normal(100 + shift, 10, 2000), rival: rng.normal(-5, 0.1, 2000)}
        parts.append(LogisticRegression(features=SMALL))
        parts[-1].learn_one({first: columns[first][0]}, True)
        parts[-1].learn_many(pa.table(columns), rng.random(2000) < 0.5)
    table = streamml.merge(parts)._statistics
    found = [table[scaling.find(table, text_key(column))] for column in (name, rival)]
    assert [row[scaling.CENTRE] for row in found] == pytest.approx([110, -5], rel=0.01)
    assert [row[scaling.SPREAD] for row in found] == pytest.approx([11.5, 0.08], rel=0.1)
    assert [row[scaling.COUNT] for row in found] == [4001, 4001]


def test_a_constant_column_stays_constant():
    parts = [trained(MAKERS["default"](), pa.table({"v": [0.1] * n}), [1] * n) for n in (3, 7, 11)]
    assert not streamml.merge(parts)._statistics[:, scaling.SPREAD].any()


def test_regressors_whose_labels_have_different_spreads_keep_their_effects():
    parts = [
        trained(
            LinearRegression(features=SMALL), pa.table({"k": [up, up.upper()] * 500}), [size, -size] * 500
        )
        for up, size in (("a", 100.0), ("b", 5.0))
    ]
    merged = streamml.merge(parts)
    effects = [merged.predict_one({"k": key}) - merged.predict_one({"k": key.upper()}) for key in "ab"]
    assert effects == pytest.approx([200, 10], rel=0.02)


@pytest.mark.parametrize("known", [0, 1])
def test_classes_that_came_in_different_orders_are_lined_up(known):
    def taught(base, animals):
        sounds = [f"{animal} noise" for animal in animals]
        return trained(base, pa.table({"sound": pa.array(sounds * 40, pa.string())}), list(animals) * 40)

    base = taught(MAKERS["softmax"](), ["dog"]) if known else MAKERS["softmax"]()
    orders = (["dog", "cat", "cow"], ["owl", "cow", "dog", "cat"], ["cat", "dog"])
    merged = streamml.merge([taught(base, order) for order in orders], base)
    assert merged.classes == ("dog", "cat", "cow", "owl")
    for animal in merged.classes:
        assert merged.predict_proba_one({"sound": f"{animal} noise"})[animal] > 0.6
    assert merged._class_totals[:4].tolist() == [120 + 40 * known, 120, 80, 40]
    alone = taught(base, orders[1])
    names_only = copy.deepcopy(base)
    names_only.learn_many(pa.table({"other": ["x"] * 4}), merged.classes, w=1e-9)
    lined_up = streamml.merge([names_only, alone], base)
    assert lined_up.predict_proba_one({"sound": "cow noise"}) == pytest.approx(
        alone.predict_proba_one({"sound": "cow noise"}), abs=1e-3
    )


def test_what_cannot_be_merged_is_refused():
    number = trained(MAKERS["default"](), pa.table({"v": [1.5]}), [1])
    word = trained(MAKERS["default"](), pa.table({"v": ["x"]}), [1])
    with pytest.raises(InputError, match=r"features\.bits"):
        streamml.merge([number, LogisticRegression(features=Features(bits=10))])
    with pytest.raises(InputError, match="'v' is 'number' in one"):
        streamml.merge([number, word])
    with pytest.raises(InputError, match="base has learned more"):
        streamml.merge([MAKERS["default"]()], base=number)


@pytest.mark.parametrize("name", ["default", "ftrl", "softmax"])
def test_a_patch_holds_only_touched_slots_and_restores_every_bit(name):
    base = trained(MAKERS[name](), *clicks(500, 0))
    later = trained(base, *clicks(5, 1))
    sent = pickle.dumps(patches.difference(later, base))
    assert len(sent) < base._table.nbytes / 20
    assert pack(patches.patched(pickle.loads(sent), base)) == pack(later)
