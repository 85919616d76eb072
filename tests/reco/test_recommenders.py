import numpy as np
import pyarrow as pa
import pytest

import streamml
from replay.corpora import planted_ratings
from streamml import InputError, optim
from streamml.base.protocol import PREDICT_THEN_LEARN, Events
from streamml.core.model_file import dumps
from streamml.features import scaling
from streamml.reco import ALS, FunkMF, HashedMF

RATINGS = planted_ratings(100, 80, 30_000)
Y = np.array(RATINGS["rating"])
MODELS = [
    lambda **settings: FunkMF(max_ids=1000, **settings),
    lambda **settings: HashedMF(m=50_000, **settings),
    lambda **settings: ALS(snapshot_size=20_000, **settings),
]
every_model = pytest.mark.parametrize("make", MODELS, ids=["FunkMF", "HashedMF", "ALS"])
online_models = pytest.mark.parametrize("make", MODELS[:2], ids=["FunkMF", "HashedMF"])


def replayed(model, y=Y):
    return model.run(model.encode(RATINGS[: len(y)]).data, Events.each_row(PREDICT_THEN_LEARN, y))[:, 0]


def late_error(predictions, y=Y):
    return np.sqrt(np.mean((predictions - y)[-3000:] ** 2))


def factors_of(model, user, item):
    """Each one's factors and then the parts of its bias, as the kernel has just located them."""
    model.predict_one(user, item)
    return model._table[model._scratch.slots, 0] * model._scratch.signs


@every_model
def test_factors_find_what_biases_alone_cannot(make):
    assert late_error(replayed(make())) < 0.45
    assert late_error(replayed(make(n_factors=0))) > 0.9


@every_model
def test_a_replay_equals_predicting_and_learning_row_by_row(make):
    model, predictions = make(), []
    for row in RATINGS[:400].to_pylist():
        predictions.append(model.predict_one(row["user"], row["item"]))
        model.learn_one(row["user"], row["item"], row["rating"])
    assert replayed(make(), Y[:400]).tolist() == predictions


def test_a_step_is_the_gradient_of_the_log_loss():
    model = FunkMF(3, optim.SGD(0.1), optim.losses.Log(), l2=0.2, max_ids=4)
    model.learn_one("ann", "alien", True)
    user, item = factors_of(model, "ann", "alien")
    chance = 1 / (1 + np.exp(-(np.log(2 / 1) + user[3] + item[3] + user[:3] @ item[:3])))
    assert model.predict_one("ann", "alien") == pytest.approx(chance)
    model.learn_one("ann", "alien", False, w=2)
    for own, other, after in zip((user, item), (item, user), factors_of(model, "ann", "alien"), strict=True):
        gradient = 2 * np.append(chance * other[:3] + 0.2 * own[:3], chance)
        np.testing.assert_allclose(after, own - 0.1 * gradient, atol=1e-7)


def test_als_solves_each_items_ridge_regression():
    model, ratings = ALS(3, l2=2.0, snapshot_size=500, refit_every=10**6), RATINGS[:800]
    model.learn_many(ratings, Y[:800])
    model.refit()
    centre, spread = model._statistics[0, [scaling.CENTRE, scaling.SPREAD]]
    rows = [row for row in ratings[300:].to_pylist() if row["item"] == 5]
    users = np.array([factors_of(model, row["user"], 5)[0] for row in rows])
    targets = (np.array([row["rating"] for row in rows]) - centre) / spread - users[:, 3]
    users[:, 3] = 1
    expected = np.linalg.solve(users.T @ users + 2 * np.eye(4), users.T @ targets)
    np.testing.assert_allclose(factors_of(model, 0, 5)[1], expected, atol=1e-5)


@every_model
def test_unknown_and_absent_ids_get_the_prior(make):
    model = make()
    replayed(model, Y[:5000])
    prior = model.predict_one("nobody", "nothing")
    assert prior == model.predict_one(None, "other") == pytest.approx(Y.mean(), abs=0.1)
    assert (
        model.predict_one("nobody", 7)
        == model.predict_one("else", "7")
        == model.predict_one(None, 7.0)
        != prior
    )
    assert sum(model.explain_one({"User": 3, "item": 7}).values()) == pytest.approx(model.predict_one(3, 7))
    ranked = [model.predict_one(3, item) for item in model.rank(3, set(range(80)))]
    assert ranked == sorted(ranked, reverse=True)


@every_model
def test_the_scale_of_ratings_and_one_wild_rating_do_no_harm(make):
    clean, spoiled = late_error(replayed(make())), Y.copy()
    spoiled[20_000] = 1e90
    assert late_error(replayed(make(), Y * 1e9) / 1e9) == pytest.approx(clean, rel=0.01)
    assert late_error(replayed(make(), spoiled)) < clean + 0.02


@online_models
def test_clicks_are_learned_as_probabilities(make):
    clicks = (Y > 3.5) * 1.0
    chances = replayed(make(loss=optim.losses.Log()), clicks)
    assert 0 < chances.min() < chances.max() < 1
    assert late_error(chances, clicks) < 0.75 * clicks.std()


@pytest.mark.parametrize("optimizer", [optim.SGD(1e6), optim.NesterovMomentum(50), optim.Adam(1e6)])
def test_diverging_steps_stay_finite(optimizer):
    assert np.isfinite(replayed(FunkMF(optimizer=optimizer, max_ids=200), Y[:3000])).all()


def test_a_flood_of_new_ids_spares_the_frequent_ones():
    model = FunkMF(max_ids=2000)
    replayed(model)
    model.learn_many(pa.table({"user": np.arange(1000, 21_000), "item": np.arange(1000, 21_000)}), Y[:20_000])
    assert model.describe()["ids_held"] == 2000
    assert late_error(np.array(model.predict_many(RATINGS))) < 0.45


@online_models
def test_merged_workers_are_about_as_good_as_one(make):
    base, whole = make(), make()
    base.learn_many(RATINGS[:10_000], Y[:10_000])
    whole.learn_many(RATINGS[:20_000], Y[:20_000])
    workers = [base.clone(include_attributes=True) for _ in range(2)]
    for worker, start in zip(workers, (10_000, 20_000), strict=True):
        worker.learn_many(RATINGS[start : start + 10_000], Y[start : start + 10_000])
    merged = streamml.merge(workers, base)
    assert merged.describe()["rows_learned"] == 30_000
    errors = [late_error(np.array(model.predict_many(RATINGS))) for model in (merged, whole)]
    assert errors[0] < errors[1]


@every_model
def test_bad_input_changes_nothing(make):
    model = make()
    replayed(model, Y[:50])
    before = dumps(model)
    for call in (
        lambda: model.learn_one(1, 2, np.inf),
        lambda: model.learn_one(1, 2, "good"),
        lambda: model.learn_one(1, [2, 3], 4),
        lambda: model.learn_one(1, 2, 4, w=-1),
        lambda: model.learn_many(pa.table({"user": [1, 2], "item": [None, [3]]}), [1, 2]),
        lambda: model.learn_many(pa.table({"user": [1], "film": [2]}), [1]),
    ):
        with pytest.raises(InputError):
            call()
    model.learn_one("new", "new", None)
    model.learn_one("new", "new", 4, w=0)
    assert dumps(model) == before


@pytest.mark.parametrize("clicks", [False, True])
def test_the_engine_runs_it_on_named_columns(clicks):
    y = (Y[:500] > 3) * 1.0 if clicks else Y[:500]
    table = pa.table({"Who": RATINGS["user"][:500], "what": RATINGS["item"][:500], "y": y, "other": Y[-500:]})
    (scores,) = streamml.replay(table, "mf:max_ids=500", label="y", user="who", item="what").to_dict()[
        "models"
    ]
    loss = optim.losses.Log() if clicks else None
    predictions = replayed(FunkMF(loss=loss, max_ids=500, user="user", item="item"), y)
    expected = -np.log(np.abs(1 - y - predictions)).mean() if clicks else late_error(predictions, y)
    assert scores["log_loss" if clicks else "rmse"] == pytest.approx(expected, rel=0.01)
