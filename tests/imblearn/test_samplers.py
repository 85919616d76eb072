"""The samplers and RankSVM, on a stream with rare positives whose true probabilities are known."""

import numpy as np
import pyarrow as pa
import pytest
from river import linear_model as river_linear
from sklearn.metrics import roc_auc_score

from streamml import Features, InputError, imblearn, optim, snapshot
from streamml.base.protocol import LEARN
from streamml.core import model_file
from streamml.linear_model import LogisticRegression, RankSVM
from tests.snapshot.streams import log_losses, positive_chances, prequential


def rare(n_rows):
    rng = np.random.default_rng(0)
    a, b, site = rng.normal(size=n_rows), rng.normal(size=n_rows), rng.integers(3, size=n_rows)
    truth = 1 / (1 + np.exp(6 - 1.5 * a - site))
    return pa.table({"a": 1000 * a, "b": b, "site": site.astype(str)}), rng.random(n_rows) < truth, truth


def logistic():
    return LogisticRegression(features=Features(14))


def boosting():
    return snapshot.GradientBoostingClassifier(15, num_leaves=4, schedule=snapshot.Schedule(first=200))


MODELS = {
    "under": lambda: imblearn.RandomUnderSampler(logistic()),
    "under-trees": lambda: imblearn.RandomUnderSampler(boosting()),
    "over": lambda: imblearn.RandomOverSampler(logistic()),
    "ensemble": lambda: imblearn.EasyEnsemble(logistic(), 4),
    "smote": lambda: imblearn.SMOTE(logistic()),
    "rank": lambda: RankSVM(features=Features(14)),
}


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_ranking_is_near_the_best_and_probabilities_have_the_true_base_rate(make):
    table, y, truth = rare(40_000)
    chances, y, truth = prequential(make(), table, y)[20_000:], y[20_000:], truth[20_000:]
    assert roc_auc_score(y, chances) > roc_auc_score(y, truth) - 0.04
    assert chances.mean() == pytest.approx(y.mean(), rel=0.15)
    assert log_losses(chances, y).mean() < 1.12 * log_losses(truth, y).mean()


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_rows_one_at_a_time_give_a_replays_answers_and_state(make):
    (table, y, _), batched, singly, answers = rare(1500), make(), make(), []
    for x, label in zip(table.to_pylist(), y.tolist(), strict=True):
        answers.append(singly.predict_proba_one(x)[True])
        singly.learn_one(x, label)
    assert prequential(batched, table, y).tolist() == answers
    assert model_file.dumps(batched) == model_file.dumps(singly)


@pytest.mark.parametrize("sampler", [imblearn.RandomUnderSampler, imblearn.RandomOverSampler, imblearn.SMOTE])
@pytest.mark.parametrize("flipped", [False, True])
def test_the_classifier_sees_the_desired_mix(sampler, flipped):
    (table, y, _), classifier = rare(30_000), logistic()
    sampler(classifier, desired_dist={flipped: 0.7, not flipped: 0.3}).learn_many(table, y ^ flipped)
    totals = classifier._class_totals
    assert totals[int(flipped)] / totals.sum() == pytest.approx(0.7, abs=0.03)


def test_synthetic_rows_lie_between_near_neighbours(monkeypatch):
    classifier, made = logistic(), []

    def record(rows, events):
        made.extend(rows.values[rows.starts[:-1]][(events.actions == LEARN) & (events.y == 1)])
        return np.full((len(events.y), 1), 0.5)

    model = imblearn.SMOTE(classifier, k_neighbors=1)
    model.learn_many([{"x": x} for x in (50, 60, 40, 55, 45, 0, 100, 0.9, 100.9)], [0] * 5 + [1] * 4)
    monkeypatch.setattr(classifier, "run", record)
    model.learn_many([{"x": 50}] * 200, [0] * 200)
    assert len(set(made)) > 100 and {int(x) for x in made} == {0, 100}


def test_rank_svm_takes_the_textbook_steps():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(41, 3)), np.zeros(3)
    model = RankSVM(optimizer=optim.SGD(0.5), features=Features(scale=False))
    model.learn_many(X, [1] + [0] * 40)  # so that every pair is with the first row
    for seen, x in enumerate(X[1:], 1):
        if weights @ (X[0] - x) <= 1:
            weights += 0.5 * (2 / seen) * (X[0] - x)
    chances = positive_chances(model, pa.table(list(X.T), ["0", "1", "2"]))
    assert np.corrcoef(np.log(chances / (1 - chances)), X @ weights)[0, 1] == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize(
    "make",
    [
        lambda: imblearn.RandomUnderSampler(river_linear.LogisticRegression()),
        lambda: imblearn.RandomOverSampler(desired_dist={True: 1.0}),
        lambda: imblearn.SMOTE(boosting()),
        lambda: RankSVM(buffer_size=0),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(InputError):
        make()
