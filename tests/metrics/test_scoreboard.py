import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics as reference

import streamml
from streamml.metrics.scoreboard import Scoreboard

N = 200_000


def scored(n, rate=0.3, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < rate).astype(float)
    return y, rng.normal(size=n) + y, rng


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


SHAPES = {
    "probabilities": sigmoid,
    "near zero": lambda z: sigmoid(z - 12),
    "near one": lambda z: sigmoid(z + 20),
    "margins": lambda z: 1e6 * z,
    "bunched": lambda z: 0.5 + 1e-10 * z,
    "bunched later": lambda z: np.where(np.arange(len(z)) < len(z) // 4, sigmoid(z), 0.3 + 1e-9 * z),
    "bunched with outliers": lambda z: np.where(np.arange(len(z)) % 10, 0.3 + 1e-9 * z, np.exp(9 * z)),
    "drifting": lambda z: z + np.linspace(0, 30, len(z)),
    "ties": lambda z: sigmoid(z).round(1),
    "one heavy tie": lambda z: np.maximum(z, 0.5),
}


@pytest.mark.parametrize("rate", [0.3, 0.005])
@pytest.mark.parametrize("shape", SHAPES)
def test_auc_is_close_and_within_its_own_bound(shape, rate):
    y, z, _ = scored(N, rate)
    p = SHAPES[shape](z)
    board = Scoreboard("binary")
    board.update_many(y, p)
    scores = board.scores()
    error = abs(scores["roc_auc"] - reference.roc_auc_score(y, p))
    assert error < 2e-5
    assert error - 1e-12 <= scores["roc_auc_error"] < 2e-4
    assert scores["pr_auc"] == pytest.approx(reference.average_precision_score(y, p), abs=1e-4)
    arrays = [part for part in vars(board._histogram).values() if isinstance(part, np.ndarray)]
    assert sum(array.nbytes for array in arrays) < 1e6


@pytest.mark.parametrize("direction", [1, -1])
def test_a_stream_sorted_by_score(direction):
    y, z, _ = scored(N)
    order = np.argsort(direction * z)
    board = Scoreboard("binary")
    board.update_many(y[order], z[order])
    assert board.scores()["roc_auc"] == pytest.approx(reference.roc_auc_score(y, z), abs=1e-5)


@pytest.mark.parametrize("window", [None, 700])
def test_binary_scores_and_curves(window):
    y, z, rng = scored(3000)
    p, w = sigmoid(z).round(3), rng.random(3000)
    board = Scoreboard("binary", window)
    losses = board.update_many(y, p[:, None], w)
    assert losses.mean() == pytest.approx(reference.log_loss(y, p))
    y, p, w = (column[-(window or 0) :] for column in (y, p, w))
    assert board.rows == len(y)
    assert board.scores() == pytest.approx(
        {
            "log_loss": reference.log_loss(y, p, sample_weight=w),
            "roc_auc": reference.roc_auc_score(y, p, sample_weight=w),
            "roc_auc_error": 0,
            "pr_auc": reference.average_precision_score(y, p, sample_weight=w),
            "accuracy": reference.accuracy_score(y, p > 0.5, sample_weight=w),
        }
    )
    expected = reference.roc_curve(y, p, sample_weight=w, drop_intermediate=False)
    np.testing.assert_allclose(board.roc_curve(None), expected, atol=1e-12)
    precision, recall, thresholds = reference.precision_recall_curve(y, p, sample_weight=w)
    expected = recall[-2::-1], precision[-2::-1], thresholds[::-1]
    np.testing.assert_allclose(board.pr_curve(None), expected, atol=1e-9)
    assert 10 < len(board.roc_curve(20).x) <= 20


def test_calibration_of_true_probabilities():
    rng = np.random.default_rng(0)
    p = rng.beta(1, 5, N)
    board = Scoreboard("binary")
    board.update_many((rng.random(N) < p).astype(float), p)
    curve = board.calibration_curve(10)
    np.testing.assert_allclose(curve.x, np.sort(p).reshape(10, -1).mean(axis=1), atol=1e-3)
    np.testing.assert_allclose(curve.y, curve.x, atol=0.01)


def test_classes_that_appear_late():
    board = Scoreboard("multiclass")
    board.update_many(np.array([0.0]), np.empty((1, 0)))
    board.update_many(np.array([0.0, 2.0, np.nan, 1.0]), np.array([[0, 0], [0.5, 0.5], [1, 0], [0.2, 0.8]]))
    loss = -(3 * math.log(1e-15) + math.log(0.8)) / 4
    assert board.scores() == pytest.approx({"log_loss": loss, "accuracy": 0.25})


def test_regression():
    board = Scoreboard("regression")
    assert board.update_many(np.array([1.0, 5.0]), np.array([[2.0], [2.0]])).tolist() == [1, 9]
    assert board.scores() == {"rmse": math.sqrt(5), "mae": 2}


@pytest.mark.parametrize("n", [0, 5, 20_000])
def test_auc_of_one_class_is_undefined(n):
    board = Scoreboard("binary")
    board.update_many(np.ones(n), np.linspace(0, 1, n))
    assert all(math.isnan(board.scores()[name]) for name in ("roc_auc", "roc_auc_error", "pr_auc"))
    assert len(board.roc_curve().x) == len(board.pr_curve().x) == 0


@pytest.mark.parametrize("window", [None, 999])
def test_cuts_reads_and_saves_leave_no_trace(window, tmp_path):
    y, z, rng = scored(40_000)
    y[::17] = np.nan
    p, w = sigmoid(z), rng.integers(0, 4, len(y)) / 3
    whole, cut = Scoreboard("binary", window), Scoreboard("binary", window)
    whole.update_many(y, p, w)
    for rows in np.split(np.arange(len(y)), np.sort(rng.integers(0, len(y), 12))):
        cut.update_many(y[rows], p[rows], w[rows])
        cut.scores()
        cut.save(tmp_path / "board.sml")
        cut = streamml.load(tmp_path / "board.sml")
    assert pickle.dumps(cut) == pickle.dumps(whole)


@pytest.mark.parametrize("window", [None, 100_000])
@pytest.mark.parametrize("shared", [0, 30_000])
def test_workers_merge(shared, window):
    y, z, _ = scored(N)
    p = sigmoid(z)
    base, whole = Scoreboard("binary", window), Scoreboard("binary", window)
    base.update_many(y[:shared], p[:shared])
    whole.update_many(y, p)
    workers = [base.clone(include_attributes=True) for _ in range(4)]
    for worker, rows in zip(workers, np.split(np.arange(shared, N), 4), strict=True):
        worker.update_many(y[rows], p[rows])
    merged, expected = streamml.merge(workers, base).scores(), whole.scores()
    assert merged.pop("roc_auc_error") < 5e-4
    del expected["roc_auc_error"]
    assert merged == pytest.approx(expected, abs=2e-5)


def test_rivers_metrics_stay_unimported():
    check = "import sys, streamml.metrics.scoreboard; sys.exit('river.metrics' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
