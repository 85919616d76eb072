"""The update rules against River, the papers and naive loops."""

import math

import numpy as np
import pytest
from river import compose, datasets, ensemble, evaluate, preprocessing
from river import linear_model as river_linear
from river import metrics as river_metrics
from river import optim as river_optim

from streamml import Features, InputError, linear_model, optim

UNSCALED = Features(bits=18, scale=False)
OPTIMIZERS = ("SGD", "AdaGrad", "Momentum", "NesterovMomentum", "Adam")


def sparse_stream(n_rows=400):
    """Rows in which features come and go, and some are an explicit zero."""
    rng = np.random.default_rng(0)
    truth = rng.normal(size=6)
    for _ in range(n_rows):
        values = rng.normal(size=6) * (rng.random(6) > 0.1)
        x = {f"f{place}": value for place, value in enumerate(values.tolist()) if rng.random() > 0.2}
        yield x, float(values @ truth + rng.normal()), float(rng.uniform(0.5, 2))


def assert_same_answers(ours, theirs, label, weighted=True):
    ask = "predict_proba_one" if hasattr(ours, "predict_proba_one") else "predict_one"
    for x, score, w in sparse_stream():
        assert getattr(ours, ask)(x) == pytest.approx(getattr(theirs, ask)(x), abs=1e-9)
        for model in (ours, theirs):
            model.learn_one(x, label(score), **({"w": w} if weighted else {}))


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("l2", [0.0, 0.01])
def test_logistic_regression_matches_river(name, l2):
    ours = linear_model.LogisticRegression(getattr(optim, name)(), l2=l2, features=UNSCALED)
    theirs = river_linear.LogisticRegression(getattr(river_optim, name)(), l2=l2)
    assert_same_answers(ours, theirs, lambda score: score > 0)


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("loss", ["Squared", "Absolute", "Huber", "Quantile"])
def test_linear_regression_matches_river(name, loss):
    ours = linear_model.LinearRegression(
        getattr(optim, name)(0.01), getattr(optim.losses, loss)(), features=UNSCALED
    )
    theirs = river_linear.LinearRegression(
        getattr(river_optim, name)(0.01), getattr(river_optim.losses, loss)()
    )
    assert_same_answers(ours, theirs, float)


def test_hinge_perceptron_l1_and_schedules_match_river():
    decay = river_optim.SGD(river_optim.schedulers.InverseScaling(0.5, power=1))
    pairs = [
        (
            linear_model.LinearSVM(optim.SGD(), features=UNSCALED),
            river_linear.LogisticRegression(loss=river_optim.losses.Hinge()),
        ),
        (linear_model.Perceptron(features=UNSCALED), river_linear.Perceptron()),
        (
            linear_model.LogisticRegression(optim.SGD(0.1), l1=0.02, features=UNSCALED),
            river_linear.LogisticRegression(river_optim.SGD(0.1), l1=0.02),
        ),
        (linear_model.LogisticRegression(decay, features=UNSCALED), river_linear.LogisticRegression(decay)),
    ]
    for ours, theirs in pairs:
        for x, score, w in sparse_stream():
            assert sum(ours.explain_one(x).values()) == pytest.approx(theirs._raw_dot_one(x), abs=1e-9)
            ours.learn_one(x, score > 0, w)
            theirs.learn_one(x, score > 0, w)


@pytest.mark.parametrize(
    ("scheduler", "rate"),
    [
        (optim.schedulers.StepDecay(0.1, 0.5, 50), lambda t: 0.1 * 0.5 ** (t // 50)),
        (optim.schedulers.ExponentialDecay(0.1, 0.01), lambda t: 0.1 * math.exp(-0.01 * t)),
    ],
)
def test_decaying_rates_match_a_naive_loop(scheduler, rate):
    model, weight = (
        linear_model.LinearRegression(optim.SGD(scheduler), intercept_lr=0, features=UNSCALED),
        0.0,
    )
    for t, (_, y, value) in enumerate(sparse_stream()):
        model.learn_one({"a": value}, y)
        weight -= rate(t) * 2 * (weight * value - y) * value
    assert model.predict_one({"a": 1}) == pytest.approx(weight, abs=1e-9)


def test_ftrl_follows_mcmahan_and_zeroes_weights():
    alpha, beta, l1, l2 = 0.1, 1.0, 3.0, 0.5
    ftrl = optim.FTRLProximal(alpha, beta, l1, l2)
    model, z, n = linear_model.LogisticRegression(ftrl, intercept_lr=0, features=UNSCALED), {}, {}

    def weight(name):
        excess = max(abs(z.setdefault(name, 0.0)) - l1, 0.0)
        return -math.copysign(excess, z[name]) / ((beta + math.sqrt(n.setdefault(name, 0.0))) / alpha + l2)

    for index, (x, score, _) in enumerate(sparse_stream()):
        x["noise"] = 0.1 * (-1) ** index
        weights = {name: weight(name) for name in x}
        probability = 1 / (1 + math.exp(-sum(weights[name] * x[name] for name in x)))
        assert model.predict_proba_one(x)[True] == pytest.approx(probability, abs=1e-9)
        model.learn_one(x, score > 0)
        for name, value in x.items():
            gradient = (probability - (score > 0)) * value
            z[name] += (
                gradient - (math.sqrt(n[name] + gradient**2) - math.sqrt(n[name])) / alpha * weights[name]
            )
            n[name] += gradient**2
    assert model.explain_one({"noise": 1})["noise"] == 0


def test_softmax_matches_a_naive_loop_with_classes_that_come_late():
    model, weights = linear_model.SoftmaxRegression(optim.SGD(0.1), features=UNSCALED), {}
    for index, (x, score, w) in enumerate(sparse_stream()):
        y = "late" if index > 200 and score > 1 else "up" if score > 0 else "down"
        odds = {k: math.exp(sum(own.get(name, 0) * x[name] for name in x)) for k, own in weights.items()}
        expected = {k: value / sum(odds.values()) for k, value in odds.items()}
        assert model.predict_proba_one(x) == pytest.approx(expected, abs=1e-9)
        model.learn_one(x, y, w)
        weights.setdefault(y, {})
        for k, own in weights.items():
            for name in x:
                own[name] = own.get(name, 0) - 0.1 * w * (expected.get(k, 0) - (k == y)) * x[name]
    assert len(model.classes) == 3


@pytest.mark.parametrize("seed", range(5))
def test_the_perceptron_keeps_novikoffs_bound(seed):
    rng = np.random.default_rng(seed)
    points, normal = rng.normal(size=(2000, 4)), rng.normal(size=4)
    distances = points @ normal / np.linalg.norm(normal)
    points, distances = points[abs(distances) > 0.5], distances[abs(distances) > 0.5]
    model, mistakes = linear_model.Perceptron(features=UNSCALED), 0
    for point, distance in zip(points.tolist(), distances, strict=True):
        x = dict(enumerate(point))
        mistakes += model.predict_one(x) != (distance > 0)
        model.learn_one(x, distance > 0)
    assert 0 < mistakes <= ((points**2).sum(axis=1).max() + 1) / abs(distances).min() ** 2


def test_the_averaged_perceptron_answers_with_the_mean_of_its_weights():
    averaged, plain = (linear_model.Perceptron(average=flag, features=UNSCALED) for flag in (True, False))
    probe, scores = {"f0": 1.0, "f3": -2.0}, []
    for x, score, _ in sparse_stream():
        averaged.learn_one(x, score > 0)
        plain.learn_one(x, score > 0)
        scores.append(sum(plain.explain_one(probe).values()))
    assert sum(averaged.explain_one(probe).values()) == pytest.approx(np.mean(scores), abs=1e-9)


@pytest.mark.parametrize("make", [linear_model.LogisticRegression, linear_model.SoftmaxRegression])
def test_class_weights_are_sample_weights(make):
    by_class, by_sample = make(class_weight={True: 5}), make()
    for x, score, w in sparse_stream(100):
        by_class.learn_one(x, score > 0, w)
        by_sample.learn_one(x, score > 0, w * (5 if score > 0 else 1))
    assert by_class.predict_proba_one({"f0": 1}) == by_sample.predict_proba_one({"f0": 1})


def test_explanations_add_up_to_the_answer():
    features = Features(bits=16, text="title", cross=[("site", "price")], task="user")
    classifier, regressor = (
        linear_model.LogisticRegression(features=features),
        linear_model.LinearRegression(features=features),
    )
    for index in range(200):
        x = {"site": f"s{index % 2}", "price": index % 7, "title": "cheap pills", "user": "ann"}
        classifier.learn_one(x, index % 2)
        regressor.learn_one(x, 100 + index % 2)
    parts, chance = classifier.explain_one(x), classifier.predict_proba_one(x)[True]
    assert sum(parts.values()) == pytest.approx(math.log(chance / (1 - chance)), abs=1e-5)
    assert next(iter(parts)).startswith("site=s1")
    assert {"title:pills", "price for user=ann", "price × site=s1"} <= set(parts)
    assert sum(regressor.explain_one(x).values()) == pytest.approx(regressor.predict_one(x), abs=1e-4)


def test_models_work_inside_rivers_tools():
    def small():
        return linear_model.LogisticRegression(features=Features(bits=14))

    for model in (
        small(),
        compose.Discard("https") | preprocessing.StandardScaler() | small(),
        ensemble.BaggingClassifier(small(), n_models=3, seed=1),
        ensemble.VotingClassifier([small(), small()]),
    ):
        assert (
            evaluate.progressive_val_score(datasets.Phishing(), model, river_metrics.Accuracy()).get() > 0.88
        )


@pytest.mark.parametrize(
    "make",
    [
        lambda: optim.SGD(-1),
        lambda: optim.Adam(beta_1=1),
        lambda: linear_model.LogisticRegression(l2=math.nan),
        lambda: linear_model.LogisticRegression(optimizer="adam"),
        lambda: linear_model.LinearRegression(loss=optim.losses.Hinge()),
        lambda: Features(bits=40),
    ],
)
def test_senseless_settings_are_refused(make):
    with pytest.raises(InputError):
        make()
