import datetime
import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from sklearn import metrics

import streamml
from streamml import Features, InputError, linear_model, optim, snapshot
from tests.engine.logs import FEATURES, clicks, replaced, same_models, write

ROLES = {"label": "clicked", "id": "id", "time": "time"}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_replay_is_predict_then_learn_on_each_row(tmp_path):
    log = clicks(600)
    labels = [None if row % 7 == 0 else y for row, y in enumerate(log["clicked"].to_pylist())]
    weights = np.arange(600) % 4
    log = replaced(log, "clicked", labels).append_column("w", pa.array(weights))
    model, reference = (linear_model.LogisticRegression(features=Features(bits=12)) for _ in range(2))
    result = streamml.replay(
        log, model, weight="w", predictions=tmp_path / "p.parquet", batch_size=77, **ROLES
    )

    expected = []
    for x, y, w in zip(log.select(FEATURES).to_pylist(), labels, weights, strict=True):
        expected.append(reference.predict_proba_one(x)[True])
        reference.learn_one(x, y, w)
    assert result.model is model and model.n_iterations == reference.n_iterations
    assert pyarrow.parquet.read_table(tmp_path / "p.parquet").to_pydict() == {
        "id": log["id"].to_pylist(),
        "logistic": expected,
    }
    y, p, w = np.array([row for row in zip(labels, expected, weights, strict=True) if row[0] is not None]).T
    scores = result.scores["logistic"]
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(y, p, sample_weight=w))
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(y, p, sample_weight=w), abs=1e-4)
    constant = np.full(len(y), np.average(y, weights=w))
    assert result.baseline["log_loss"] == pytest.approx(metrics.log_loss(y, constant, sample_weight=w))


@pytest.mark.parametrize("spec", ["logistic", "softmax", "linear"])
@pytest.mark.parametrize("delay", [None, 40])
def test_batching_changes_no_result(spec, delay, tmp_path):
    log = clicks(700)
    if spec == "softmax":  # with a class that comes late
        log = replaced(
            log, "clicked", [y + 2 * (row > 400) for row, y in enumerate(log["clicked"].to_pylist())]
        )
    runs = []
    for size in (13, 256, 10_000):
        out = tmp_path / f"{size}.csv"
        result = streamml.replay(log, spec, bits=12, delay=delay, batch_size=size, predictions=out, **ROLES)
        runs.append((result.model, result.scores, result.baseline, out.read_text()))
    assert all(same_models(run, runs[0]) for run in runs)


def test_models_that_share_a_pass_learn_as_they_would_alone():
    log, specs = clicks(5000), ["logistic", "svm", "logistic:bits=8", "softmax"]
    together = streamml.replay(log, specs, **ROLES)
    assert list(together.models) == ["logistic", "svm", "logistic:bits=8", "softmax"]
    for spec in specs:
        alone = streamml.replay(log, spec, target="binary", **ROLES)
        assert same_models(alone.model, together.models[spec])
        assert list(alone.scores.values()) == [together.scores[spec]]


def test_going_on_from_a_saved_model_needs_no_settings(tmp_path):
    log, settings = clicks(800), {"bits": 10, "cross": "site:price", "ignore": "note", **ROLES}
    log = log.append_column("note", log["clicked"])
    whole = streamml.replay(log, "logistic:optimizer=adam", **settings)
    streamml.replay(log[:300], "logistic:optimizer=adam", save=tmp_path / "m.sml", **settings)
    rest = streamml.replay(log[300:], from_=tmp_path / "m.sml", label="clicked")
    assert same_models(rest.model, whole.model)
    repeated = streamml.replay(log[300:], "logistic:optimizer=adam", from_=tmp_path / "m.sml", **settings)
    assert same_models(repeated.model, whole.model)
    with pytest.raises(InputError, match="--bits cannot change"):
        streamml.replay(log, from_=tmp_path / "m.sml", label="clicked", bits=11)
    with pytest.raises(InputError, match=r"--model differs in optimizer\.lr"):
        streamml.replay(log, "logistic:optimizer=adam,lr=9", from_=tmp_path / "m.sml", label="clicked")


def test_a_saved_model_warns_of_a_column_that_is_gone(tmp_path):
    streamml.replay(clicks(50), save=tmp_path / "m.sml", bits=8, **ROLES)
    log = clicks(50).drop_columns("price").rename_columns({"site": " SITE ", "clicked": "Clicked"})
    with pytest.warns(UserWarning, match="lacks the column 'price' that the model knows"):
        assert len(streamml.replay(log, from_=tmp_path / "m.sml", **ROLES).warnings) == 1


def test_specs_reach_optimisers_schedules_losses_and_features():
    spec = "logistic:optimizer=nesterov,lr=0.2,rho=0.5,schedule=step,every=9,l2=1e-6,loss=hinge,scale=false"
    model = streamml.replay(clicks(5), spec, bits=8, label="clicked").model
    expected = linear_model.LogisticRegression(
        optim.NesterovMomentum(optim.schedulers.StepDecay(0.2, every=9), rho=0.5),
        optim.losses.Hinge(),
        l2=1e-6,
        features=Features(bits=8, scale=False, ignore=["clicked"]),
    )
    assert model.differences(expected) == []


def test_ftrl_gets_its_own_penalties():
    model = streamml.replay(clicks(5), "logistic:optimizer=ftrl,l1=2", bits=8, label="clicked").model
    assert (model.optimizer.l1, model.l1) == (2, 0)


def test_a_tree_given_as_an_object_takes_the_classes_it_meets():
    result = streamml.replay(clicks(50), snapshot.DecisionTreeClassifier(), label="site", ignore="id")
    assert result.loop.target == "multiclass" and len(result.model.classes) == 6


def test_blocks_encoded_ahead_heed_late_classes_and_columns():
    batches = []
    for number, batch in enumerate(clicks(20_000).to_batches(1000)):
        batch = replaced(batch, "clicked", batch["clicked"].to_numpy() + [0, 9, 5, 7][number // 5])
        # Digits in a column that began as numbers stay numbers.
        late = batch["price"] if number == 12 else batch["price"].cast(pa.string())
        batches.append(batch.append_column("late", late) if number >= 12 else batch)
    ahead = streamml.replay(batches, "softmax", bits=10, batch_size=1000, **ROLES)
    in_turn = streamml.replay(batches, "softmax", bits=10, batch_size=500, **ROLES)
    assert same_models((ahead.model, ahead.scores), (in_turn.model, in_turn.scores))


def test_bad_rows_are_set_aside_and_leave_no_trace(tmp_path):
    log = clicks(1000)
    prices = log["price"].to_pylist()
    prices[10] = prices[700] = math.inf
    source = write(replaced(log, "price", prices), tmp_path / "log.parquet")
    outputs = {"rejects": tmp_path / "bad.parquet", "predictions": tmp_path / "p.parquet"}
    result = streamml.replay(source, bits=10, batch_size=300, **outputs, **ROLES)
    clean = log.take([row for row in range(1000) if row not in (10, 700)])
    assert (result.rows, result.rejected) == (998, 2)
    assert same_models(result.model, streamml.replay(clean, bits=10, **ROLES).model)
    assert pyarrow.parquet.read_table(outputs["predictions"])["id"].to_pylist() == clean["id"].to_pylist()
    bad = pyarrow.parquet.read_table(outputs["rejects"]).to_pydict()
    assert bad["line"] == [11, 701] and "price" in bad["reason"][0] and "e700" in bad["text"][1]


def test_too_many_bad_rows_stop_the_run_but_an_early_cluster_of_them_does_not(tmp_path):
    log = clicks(1000)

    def spoiled(n_bad):
        return replaced(log, "price", [math.inf] * n_bad + log["price"].to_pylist()[n_bad:])

    assert streamml.replay(spoiled(10), bits=8, batch_size=20, **ROLES).rejected == 10
    with pytest.raises(InputError, match=r"11 of 1,000 rows are bad.*--max-rejects"):
        streamml.replay(spoiled(11), bits=8, save=tmp_path / "m.sml", rejects=tmp_path / "bad.jsonl", **ROLES)
    assert not (tmp_path / "m.sml").exists() and len((tmp_path / "bad.jsonl").read_text().splitlines()) == 11
    assert streamml.replay(spoiled(300), bits=8, max_rejects="30%", **ROLES).rejected == 300


def test_only_the_column_that_gives_the_label_away_is_named():
    log = clicks(40_000)
    y, rng = log["clicked"].to_numpy(), np.random.default_rng(1)
    log = log.append_column("dwell", pa.array(y * rng.uniform(1, 9, len(y))))
    log = log.append_column("unique", pa.array([f"u{n}" for n in rng.permutation(len(y))]))
    (warning,) = streamml.replay(log, bits=10, **ROLES).warnings
    assert "'dwell' all but gives the label away" in warning


def test_drift_is_marked_soon_after_a_change_and_not_without_one():
    log = clicks(30_000)
    assert streamml.replay(log, bits=10, **ROLES).drifts == {"logistic": []}
    y = log["clicked"].to_numpy()
    flipped = replaced(log, "clicked", np.where(np.arange(len(y)) < 20_000, y, 1 - y))
    drifts = streamml.replay(flipped, "logistic:optimizer=sgd,lr=0.002", bits=10, **ROLES).drifts["logistic"]
    assert drifts and 20_000 < drifts[0] < 23_000


def test_an_unsorted_log_gets_a_warning():
    log = clicks(500).take(np.random.default_rng(0).permutation(500))
    assert "far from sorted by --time" in streamml.replay(log, bits=8, **ROLES).warnings[0]


@pytest.mark.parametrize(
    ("spell", "date_format"),
    [
        (lambda time: time.timestamp(), None),
        (lambda time: int(time.timestamp() * 1e3), None),
        (
            lambda time: time.astimezone(
                datetime.timezone(datetime.timedelta(hours=time.second % 3))
            ).isoformat(),
            None,
        ),
        (lambda time: time.strftime("%d/%m/%Y %H.%M.%S"), "%d/%m/%Y %H.%M.%S"),
    ],
)
def test_times_mean_the_same_however_they_are_written(spell, date_format):
    log, first = clicks(200), datetime.datetime(2024, 5, 3, tzinfo=datetime.UTC)
    times = [spell(first + datetime.timedelta(seconds=row)) for row in range(200)]
    result = streamml.replay(
        replaced(log, "time", times), delay="1m", date_format=date_format, bits=8, **ROLES
    )
    assert same_models(result.model, streamml.replay(log, delay=60, bits=8, **ROLES).model)


def test_regression_beats_the_running_mean():
    log = clicks(2000)
    y = 100 + 30 * log["price"].to_numpy()
    result = streamml.replay(replaced(log, "clicked", y), "linear", bits=10, **ROLES)
    errors = y[1:] - (np.cumsum(y) / np.arange(1, 2001))[:-1]
    assert result.baseline["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert result.scores["linear"]["rmse"] < result.baseline["rmse"] / 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label": "clickd"}, "did you mean 'clicked'"),
        ({"label": None}, "--label"),
        ({"ignore": "prise"}, "for --ignore; did you mean 'price'"),
        ({"text": "nothing_like_it"}, "no column 'nothing_like_it' for --text"),
        ({"lable": "x"}, "did you mean 'label'"),
        ({"model": "logistc"}, "did you mean 'logistic'"),
        ({"model": "logistic:l3=1"}, "no logistic setting 'l3'"),
        ({"model": "logistic:lr=fast"}, "--model logistic: "),
        ({"model": ["logistic", "linear"]}, "cannot mix"),
        ({"model": object()}, "cannot be replayed"),
        ({"label": "site"}, "--model softmax"),
        ({"wait": "6h"}, "--wait needs --labels"),
        ({"delay": "soon"}, "takes a duration"),
        ({"delay": "5m", "time": None}, "needs --time"),
        ({"cross": "site"}, "pairs of columns"),
        ({"predictions": "p.xlsx"}, "must end in"),
        ({"save": "no/such/m.sml"}, "there is no folder"),
        ({"predictions": "log.parquet"}, "would overwrite a source"),
        ({"rejects": "bad.parquet", "labels": "*.parquet", "wait": "1h"}, "would be read as part of"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(settings, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        streamml.replay(write(clicks(30), tmp_path / "log.parquet"), **{"bits": 8, **ROLES, **settings})
