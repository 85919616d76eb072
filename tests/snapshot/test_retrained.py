import pickle
import subprocess
import sys
import threading
from pathlib import Path

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import ensemble, linear_model, naive_bayes, neighbors, pipeline, preprocessing

import streamml
from streamml import Features, InputError, ModelFileError, snapshot
from streamml.core import model_file
from streamml.snapshot import Retrained, Schedule, Stratified
from streamml.snapshot.recipe import Recipe
from tests.snapshot.streams import log_losses, once, positive_chances, prequential, shop


class Mean:
    """A regressor whose fits can be held up, spoiled or broken from outside."""

    gate, behaviour = threading.Event(), "sound"

    def fit(self, X, y):
        if self.behaviour == "slow":
            assert self.gate.wait(30)
        if self.behaviour == "broken":
            raise RuntimeError("out of\nluck")
        self.mean = y.mean() + 100 * (self.behaviour == "spoiled")

    def predict(self, X):
        return np.full(len(X), self.mean)


def learn_numbers(model, numbers):
    for number in numbers:
        model.learn_one({"x": 1}, number)


def test_fits_double_then_settle_and_use_the_window():
    model = Retrained(Mean(), snapshot=10, schedule=Schedule(every=40, first=10, lag=0.5))
    assert model.predict_one({}) == 0
    learn_numbers(model, range(14))
    assert model.predict_one({}) == 6.5  # the running mean, as the first fit is not in yet
    learn_numbers(model, range(14, 150))
    assert model.describe()["refits"] == [15, 25, 50, 100, 140]
    assert model.predict_one({}) == np.mean(range(110, 120))


def test_a_failed_fit_keeps_the_old_model_and_is_reported(monkeypatch, caplog):
    model = Retrained(Mean(), schedule=Schedule(every=10, lag=0))
    learn_numbers(model, [1] * 10)
    monkeypatch.setattr(Mean, "behaviour", "broken")
    learn_numbers(model, [5] * 20)
    assert model.predict_one({}) == 1
    assert model.describe()["failures"] == [{"rows": n, "reason": "out of luck"} for n in (20, 30)]
    assert caplog.text.count("out of luck") == 1
    with pytest.raises(RuntimeError):
        model.refit()


def test_a_new_model_must_beat_the_old_on_unseen_rows(monkeypatch):
    model = Retrained(Mean(), snapshot=10, schedule=Schedule(every=10, lag=0.5, validate=True))
    learn_numbers(model, [1] * 15)
    monkeypatch.setattr(Mean, "behaviour", "spoiled")
    learn_numbers(model, [5] * 10)
    assert model.predict_one({}) == 1
    assert "5 unseen rows" in model.describe()["failures"][0]["reason"]
    monkeypatch.setattr(Mean, "behaviour", "sound")
    learn_numbers(model, [5] * 10)
    assert model.predict_one({}) == 5


def test_a_slow_fit_blocks_neither_predicting_nor_copying(monkeypatch):
    monkeypatch.setattr(Mean, "behaviour", "slow")
    monkeypatch.setattr(Mean, "gate", threading.Event())
    model = Retrained(Mean(), schedule=Schedule(first=10, lag=0.5))
    hasty = Retrained(Mean(), schedule=Schedule(first=10, lag=0.5, wait=False))
    try:
        learn_numbers(model, range(10))
        assert model.headroom == 4
        learn_numbers(model, range(10, 14))
        assert model.headroom == 0
        learner = threading.Thread(target=learn_numbers, args=(model, [14]))
        learner.start()
        learner.join(0.1)
        assert model.predict_one({}) == 6.5 and learner.is_alive()
        twin = pickle.loads(pickle.dumps(model))
        learn_numbers(hasty, range(30))
        assert hasty.describe()["refits"] == []
    finally:
        Mean.gate.set()
    learner.join()
    learn_numbers(twin, [14])
    hasty.wait_for_fit()
    learn_numbers(hasty, [30])
    assert model.predict_one({}) == twin.predict_one({}) == hasty.predict_one({}) == 4.5


def test_drift_brings_a_refit_that_forgets_the_old_rule():
    table, y = shop(9000)
    y[7000:] ^= True
    losses = {}
    for on_drift in (None, "forget"):
        model = snapshot.DecisionTreeClassifier(schedule=Schedule(on_drift=on_drift))
        losses[on_drift] = log_losses(prequential(model, table, y), y)[8000:].mean()
    (drift,) = model.describe()["drifts"]
    assert 7000 < drift < 7100
    assert losses["forget"] < 0.55 and losses[None] > 1
    by_rows = model.clone()
    for x, label in zip(table.to_pylist(), y.tolist(), strict=True):
        by_rows.learn_one(x, label)
    assert model_file.dumps(by_rows) == model_file.dumps(model)


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.RandomForestClassifier(5, random_state=0),
        lightgbm.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1),
        linear_model.LogisticRegression(),
        neighbors.KNeighborsClassifier(weights="distance"),
        naive_bayes.GaussianNB(),
    ],
)
def test_predictions_equal_the_librarys_on_plain_numbers(estimator):
    X = np.random.default_rng(0).normal(size=(700, 4))
    y = np.digitize(X[:, 0] * X[:, 1] + X[:, 2], [-0.5, 0.5])
    y[:3] = 0, 1, 2
    model = Retrained(estimator, schedule=once(500), features=Features(scale=False))
    model.learn_many(X[:500], y[:500])
    assert not hasattr(estimator, "classes_")
    expected = estimator.fit(X[:500], y[:500]).predict_proba(X[500:])
    np.testing.assert_allclose(model.predict_proba_many(X[500:]), expected, atol=1e-9)


@pytest.mark.parametrize("name", ["HistGradientBoosting", "GradientBoosting", "ExtraTrees", "LGBM", "XGB"])
def test_raw_columns_work_with_every_library_and_save(name):
    home = pytest.importorskip("xgboost") if name == "XGB" else lightgbm if name == "LGBM" else ensemble
    size = {"max_iter" if name.startswith("Hist") else "n_estimators": 25}
    (table, y), (new, new_y) = shop(1000), shop(500, seed=1)
    model = Retrained(getattr(home, f"{name}Classifier")(**size), schedule=once(1000))
    model.learn_many(table, y)
    loaded = model_file.loads(model_file.dumps(model))
    assert np.mean((positive_chances(loaded, new) > 0.5) == new_y) > 0.75
    assert 0 <= loaded.predict_proba_one({"site": "unseen", "brand new": 3})[True] <= 1
    assert repr(loaded) == repr(model)


def test_a_saved_model_predicts_without_the_libraries(tmp_path):
    table, y = shop(300)
    models = [snapshot.GradientBoostingClassifier(), Retrained(ensemble.RandomForestClassifier(3))]
    for index, model in enumerate(models):
        model.learn_many(table, y)
        model.save(tmp_path / str(index))
    script = (
        "import sys; sys.modules.update(sklearn=None, lightgbm=None); import streamml\n"
        "print([streamml.load(path).predict_proba_one({'price': 1})[True] for path in sys.argv[1:]])"
    )
    command = [sys.executable, "-c", script, tmp_path / "0", tmp_path / "1"]
    printed = subprocess.check_output(command, text=True, cwd=Path(streamml.__file__).parents[1])
    assert printed.strip() == repr([model.predict_proba_one({"price": 1})[True] for model in models])


def test_an_unknown_estimator_pickles_but_says_that_it_cannot_be_saved(tmp_path):
    model = Retrained(pipeline.make_pipeline(preprocessing.PolynomialFeatures(), naive_bayes.BernoulliNB()))
    model.learn_many(*shop(200))
    with pytest.raises(ModelFileError, match="Pipeline cannot be saved"):
        model.save(tmp_path / "model.sml")
    assert pickle.loads(pickle.dumps(model)).predict_proba_one({}) == model.predict_proba_one({})


def test_a_file_can_name_only_known_estimators_and_settings():
    for name, settings in [("os.system", {}), ("lightgbm.LGBMClassifier", {"forcedsplits_filename": "x"})]:
        with pytest.raises(InputError):
            Recipe(name, settings)


@pytest.mark.parametrize(
    "estimator", [linear_model.LogisticRegression(), pipeline.make_pipeline(naive_bayes.GaussianNB())]
)
def test_a_stratified_snapshot_keeps_the_true_base_rate(estimator):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20_000, 1)), rng.random(20_000) < 0.05
    model = Retrained(estimator, Stratified(2000), once(20_000))
    model.learn_many(X, y)
    assert model.snapshot_table()["(label)"].to_numpy().mean() > 0.45
    assert model.predict_proba_many(X)[:, 1].mean() == pytest.approx(0.05, abs=0.01)


def test_the_snapshot_is_written_as_parquet_with_its_own_names(tmp_path):
    (table, y), model = shop(40), snapshot.DecisionTreeClassifier(snapshot=30)
    assert model.snapshot_table().num_rows == 0
    model.learn_many(table, np.where(y, "buy", "skip"), np.arange(1, 41))
    model.write_snapshot(tmp_path / "rows.parquet")
    written = pq.read_table(tmp_path / "rows.parquet").to_pydict()
    assert {name: written[name] for name in table.column_names} == table[10:].to_pydict()
    assert written["(label)"] == np.where(y, "buy", "skip")[10:].tolist()
    assert written["(weight)"] == list(range(11, 41)) and written["(position)"] == list(range(10, 40))


def test_labels_decide_between_two_classes_and_many():
    model = snapshot.KNNClassifier(schedule=once(4))
    assert model.predict_proba_one({}) == {False: 0.5, True: 0.5}
    model.learn_many([{"x": 0}] * 3, ["No", "no", "NO"])
    assert model.predict_proba_one({})[True] < 0.2
    model.learn_one({"x": 1}, "yes")
    assert model.predict_proba_one({"x": 1}) == {False: 0.75, True: 0.25}
    model.learn_one({"x": 2}, "maybe")
    chances = model.predict_proba_one({"x": 1})
    assert chances["maybe"] > 0 and sum(chances.values()) == pytest.approx(1)
    with pytest.raises(InputError, match="'1', '2'"):
        snapshot.KNNClassifier(multiclass=False).learn_many([{}, {}], [1, 2])


def test_late_labels_and_columns_that_come_and_go_replay_like_a_plain_loop(tmp_path):
    table, y = shop(600)
    rows = [x | ({"extra": f"e{at % 3}"} if at // 70 % 2 else {}) for at, x in enumerate(table.to_pylist())]
    for at in range(0, 600, 35):
        piece = [x | {"y": bool(label)} for x, label in zip(rows[at : at + 35], y[at:], strict=False)]
        pq.write_table(pa.Table.from_pylist(piece), tmp_path / f"part{at:03}.parquet")
    replayed = snapshot.LeafLogisticRegression(4, features=Features(12))
    by_hand, expected = replayed.clone(), []
    models = [snapshot.DecisionTreeClassifier(features=Features(12)), replayed]  # they encode differently
    streamml.replay(str(tmp_path / "part*"), models, label="y", delay=100, predictions=tmp_path / "p.parquet")
    for at, x in enumerate(rows):
        if at >= 100:
            by_hand.learn_one(rows[at - 100], y[at - 100])
        expected.append(by_hand.predict_proba_one(x)[True])
    assert pq.read_table(tmp_path / "p.parquet")["leaves"].to_pylist() == expected


@pytest.mark.parametrize("make", [snapshot.DecisionTreeClassifier, snapshot.LeafLogisticRegression])
def test_a_file_whose_snapshot_has_an_unknown_class_is_refused(make):
    model = make(features=Features(8))
    model.learn_many(*shop(20))
    model._refitter.rows._values[3, 0] = 700
    with pytest.raises(ModelFileError, match="does not match"):
        model_file.loads(model_file.dumps(model))
