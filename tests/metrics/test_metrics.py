import copy
import math
import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import datasets, evaluate, linear_model, naive_bayes, preprocessing, utils
from river import metrics as river_metrics
from sklearn import metrics as reference

import streamml
from streamml import InputError, metrics

BINARY = [metrics.ROCAUC, metrics.PRAUC, metrics.LogLoss]
ALL = [*BINARY, metrics.Accuracy, metrics.ConfusionMatrix, metrics.RMSE, metrics.MAE]


def confusion(y, p, sample_weight):
    table = reference.confusion_matrix(y, p, sample_weight=sample_weight)
    return dict(enumerate(dict(enumerate(row)) for row in table))


REFERENCES = {
    metrics.ROCAUC: reference.roc_auc_score,
    metrics.PRAUC: reference.average_precision_score,
    metrics.LogLoss: reference.log_loss,
    metrics.Accuracy: reference.accuracy_score,
    metrics.ConfusionMatrix: confusion,
    metrics.RMSE: reference.root_mean_squared_error,
    metrics.MAE: reference.mean_absolute_error,
}


def stream(cls, n, seed=0):
    rng = np.random.default_rng(seed)
    w = rng.integers(0, 7, n) / 3
    if cls in BINARY:
        p = rng.random(n)
        return rng.random(n) < p, p, w
    y = rng.integers(0, 4, n)
    return y, np.where(rng.random(n) < 0.6, y, rng.integers(0, 4, n)), w


def flat(value):
    return [cell for row in value.values() for cell in row.values()] if isinstance(value, dict) else value


@pytest.mark.parametrize("window", [None, 500])
@pytest.mark.parametrize("cls", ALL)
def test_equal_to_scikit_learn_whole_or_merged(cls, window):
    y, p, w = stream(cls, 3000)
    kept = np.flatnonzero(w)[-(window or 0) :]
    expected = pytest.approx(flat(REFERENCES[cls](y[kept], p[kept], sample_weight=w[kept])), rel=1e-9)
    whole, base = cls(window=window), cls(window=window)
    whole.update_many(y, p, w)
    assert flat(whole.get()) == expected
    base.update_many(y[:2], p[:2], w[:2])
    workers = [copy.deepcopy(base) for _ in range(3)]
    for worker, rows in zip(workers, np.split(np.arange(2, 3000), [2700, 2900]), strict=True):
        for row in rows:
            worker.update(y[row], p[row], w[row])
    assert flat(streamml.merge(workers, base).get()) == expected


@pytest.mark.parametrize("window", [None, 333])
@pytest.mark.parametrize("cls", ALL)
def test_rows_batches_and_saves_give_the_same_bytes(cls, window, tmp_path):
    y, p, w = (column.tolist() for column in stream(cls, 12_000))
    y[::13], p[::19] = [None] * len(y[::13]), [None] * len(p[::19])
    whole, mixed = cls(window=window), cls(window=window)
    whole.update_many(y, p, w)
    cuts = [0, 1, 1, 40, 5000, 5003, 11_000, 12_000]
    for step, rows in enumerate(map(slice, cuts, cuts[1:])):
        if step % 2:
            mixed.update_many(y[rows], p[rows], w[rows])
        else:
            for row in zip(y[rows], p[rows], w[rows], strict=True):
                mixed.update(*row)
        mixed.save(tmp_path / "metric.sml")
        mixed = streamml.load(tmp_path / "metric.sml")
    assert pickle.dumps(mixed) == pickle.dumps(whole)


@pytest.mark.parametrize("cls", ALL)
def test_rivers_rolling_equals_a_window(cls):
    rolling, windowed = utils.Rolling(cls, window_size=100), cls(window=100)
    y, p, w = stream(cls, 1500)
    for row in zip(y, p, w + 0.1, strict=True):
        rolling.update(*row)
        windowed.update(*row)
    assert flat(rolling.get()) == pytest.approx(flat(windowed.get()))
    with pytest.raises(InputError, match="cannot revert"):
        windowed.revert(y[0], p[0])


def test_a_long_rolling_auc_does_not_drift():
    y, p, _ = stream(metrics.ROCAUC, 90_000)
    p += np.linspace(0, 3, len(p))
    rolling = utils.Rolling(metrics.ROCAUC, window_size=20_000)
    for row in zip(y.tolist(), p.tolist(), strict=True):
        rolling.update(*row)
    assert rolling.get() == pytest.approx(reference.roc_auc_score(y[-20_000:], p[-20_000:]), abs=1e-4)


def test_an_outlier_taken_back_leaves_nothing():
    rolling = utils.Rolling(metrics.RMSE, window_size=2)
    for y in (1e12, 0.1, 0.1):
        rolling.update(y, 0)
    assert rolling.get() == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("dataset", "model", "names"),
    [
        (datasets.Phishing(), linear_model.LogisticRegression(), "ROCAUC LogLoss Accuracy"),
        (datasets.TrumpApproval(), linear_model.LinearRegression(), "RMSE MAE"),
        (datasets.ImageSegments().take(300), linear_model.SoftmaxRegression(), "LogLoss Accuracy"),
    ],
)
def test_progressive_validation_agrees_with_river(dataset, model, names):
    theirs = {"LogLoss": "CrossEntropy"} if isinstance(model, linear_model.SoftmaxRegression) else {}
    pairs = [(getattr(metrics, n)(), getattr(river_metrics, theirs.get(n, n))()) for n in names.split()]
    first, *rest = (metric for pair in pairs for metric in pair)
    evaluate.progressive_val_score(dataset, preprocessing.StandardScaler() | model, sum(rest, start=first))
    for ours, river in pairs:
        if not isinstance(river, river_metrics.CrossEntropy):  # it charges nothing for an unseen class
            assert ours.get() == pytest.approx(river.get(), rel=1e-9)
        assert ours.get() > 0


def test_rivers_model_selection_interface():
    good, bad = metrics.LogLoss(window=5), metrics.LogLoss(window=5)
    good.update(True, 0.9)
    bad.update(True, 0.2)
    assert good.is_better_than(bad) and good > bad and not bad.is_better_than(good)
    assert good.clone().window == 5 and math.isnan(good.clone().get())
    assert bad.is_better_than(bad.clone()) and not bad.clone().is_better_than(bad)
    assert metrics.ROCAUC().works_with(naive_bayes.GaussianNB())
    assert not metrics.RMSE().works_with(naive_bayes.GaussianNB())


@pytest.mark.parametrize(
    ("no", "yes", "pos_val"),
    [("0", "1", None), (-1, 1, None), ("Ham", " SPAM", None), (1, 2, 2), (2, 1, 1), ("up", "down", "down")],
)
@pytest.mark.parametrize("cls", [*BINARY, metrics.Accuracy, metrics.ConfusionMatrix])
def test_labels_are_read_as_the_models_read_them(cls, no, yes, pos_val):
    y, p, _ = stream(metrics.ROCAUC, 50)
    plain, many, one = cls(), cls(pos_val), cls(pos_val)
    plain.update_many(y, p if cls in BINARY else p > 0.5)
    written = [yes if label else no for label in y]
    many.update_many(written, pa.table({"False": 1 - p, "True": p}))
    for label, score in zip(written, p, strict=True):
        one.update(label, {False: 1 - score, True: score})
    assert plain.get() == many.get() == one.get()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch, None])
def test_tables_of_many_classes(frame):
    rng = np.random.default_rng(0)
    y, p = rng.integers(0, 3, 40), rng.dirichlet([1, 1, 1], 40)
    table = frame({str(label): p[:, label] for label in (2, 0, 1)}) if frame else p
    loss, accuracy, one = metrics.LogLoss(), metrics.Accuracy(), metrics.LogLoss()
    loss.update_many(y, table)
    accuracy.update_many(y, table)
    for label, row in zip(y, p, strict=True):
        one.update(label, dict(enumerate(row)))
    assert one.get() == loss.get() == pytest.approx(reference.log_loss(y, p))
    assert accuracy.get() == reference.accuracy_score(y, p.argmax(axis=1))


def test_confusion_counts():
    matrix = metrics.ConfusionMatrix()
    matrix.update_many(list("aaabbc"), list("aabbcc"))
    counts = matrix.true_positives, matrix.false_negatives, matrix.false_positives, matrix.true_negatives
    assert [count("b") for count in counts] == [1, 1, 1, 3]
    assert (matrix.true_positive_rate("b"), matrix.false_positive_rate("b")) == (0.5, 0.25)
    assert (matrix.classes, matrix.total_weight, matrix["z"]["a"]) == (["a", "b", "c"], 6, 0)
    assert repr(matrix).split()[:7] == ["a", "b", "c", "a", "2", "1", "0"]


@pytest.mark.parametrize(
    ("cls", "y", "p", "w", "message"),
    [
        (metrics.ROCAUC, 2, 0.5, 1, "labels seen"),
        (metrics.ROCAUC, 0, math.inf, 1, "prediction"),
        (metrics.ROCAUC, 0, 0.5, -1, "weight"),
        (metrics.LogLoss, 0, 1.5, 1, "from 0 to 1"),
        (metrics.Accuracy, 0, 1, math.nan, "weight"),
        (metrics.RMSE, math.inf, 1, 1, "label"),
    ],
)
def test_bad_input_changes_nothing(cls, y, p, w, message):
    metric = cls()
    metric.update(1, 1)
    before = pickle.dumps(metric)
    with pytest.raises(InputError, match=message):
        metric.update(y, p, w)
    with pytest.raises(InputError, match=message):
        metric.update_many([0, y], [0, p], [1, w])
    with pytest.raises(InputError, match="length"):
        metric.update_many([0, 1], [0])
    metric.update(1, 0, 0)
    assert pickle.dumps(metric) == before


def test_auc_of_one_class_is_undefined():
    metric = metrics.ROCAUC()
    metric.update(True, 0.4)
    assert math.isnan(metric.get()) and math.isnan(metric.error_bound)


def test_threads_lose_no_rows():
    matrix = metrics.ConfusionMatrix()

    def work():
        for row in range(20_000):
            matrix.update(row % 5, row % 7)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        matrix.get()
    assert matrix.total_weight == 60_000
