import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from sklearn import cluster, datasets, ensemble, svm, tree

from streamml import Features, InputError, snapshot
from streamml.linear_model import LogisticRegression
from streamml.snapshot import Schedule, pruning
from streamml.snapshot.fitting import _pairwise
from tests.snapshot.streams import log_losses, once, positive_chances, prequential, shop

CLASSIFIERS = [
    snapshot.DecisionTreeClassifier(schedule=once(1500)),
    snapshot.RandomForestClassifier(10, schedule=once(1500)),
    snapshot.GradientBoostingClassifier(schedule=once(1500)),
    snapshot.KernelSVM(schedule=once(1500)),
    snapshot.KNNClassifier(15, schedule=once(1500)),
]


@pytest.mark.parametrize("empty", CLASSIFIERS, ids=str)
def test_a_classifier_learns_whatever_the_scale_and_despite_an_outlier(empty):
    (table, y), (new, new_y), accuracies = shop(1500), shop(1000, seed=1), []
    for factor, shift, outlier in ((1, 0, 0), (1e-9, 0, 0), (1e9, 0, 0), (1, 1e9, 0), (1, 0, 1e308)):
        model, prices = empty.clone(), [t["price"].to_numpy() * factor + shift for t in (table, new)]
        prices[0][700] += outlier
        model.learn_many(table.set_column(0, "price", pa.array(prices[0])), y)
        chances = positive_chances(model, new.set_column(0, "price", pa.array(prices[1])))
        accuracies.append(np.mean((chances > 0.5) == new_y))
    assert min(accuracies) > 0.79 and np.ptp(accuracies) < 0.02


@pytest.mark.parametrize("name", ["DecisionTree", "RandomForest", "GradientBoosting"])
def test_a_regressor_learns_labels_far_from_zero(name):
    X = np.random.default_rng(0).normal(size=(1500, 3))
    y, model = 1e9 + 10 * np.abs(X[:, 0]), getattr(snapshot, f"{name}Regressor")(schedule=once(1000))
    model.learn_many(X[:1000], y[:1000])
    assert np.abs(model.predict_many(X[1000:]) - y[1000:]).mean() < 1.5
    assert model.importances()["0"] > 0.8


def test_words_reach_the_trees():
    model = snapshot.GradientBoostingClassifier(features=Features(text="title"), schedule=once(200))
    titles = [f"w{row % 7} {'cheap' if row % 2 else 'fine'} thing" for row in range(200)]
    model.learn_many(pa.table({"title": titles}), np.arange(200) % 2)
    assert [model.predict_one({"title": title}) for title in ("Cheap pills", "a fine day")] == [True, False]


def fitted_tree(X, y, **settings):
    model = snapshot.DecisionTreeClassifier(schedule=once(len(y)), **settings)
    model.learn_many(X, y)
    return model


@pytest.mark.parametrize("alpha", [0.001, 0.004, 0.02])
def test_cost_complexity_agrees_with_scikit_learn(alpha):
    X, y = datasets.make_classification(600, 5, flip_y=0.2, random_state=0)
    theirs = tree.DecisionTreeClassifier(min_samples_leaf=5, ccp_alpha=alpha, random_state=0).fit(X, y)
    assert fitted_tree(X, y, ccp_alpha=alpha).describe()["leaves"] == theirs.get_n_leaves()


@pytest.mark.parametrize(
    "method", ["cost_complexity", "reduced_error", "pessimistic", "error_based", "minimum_error"]
)
def test_pruning_shrinks_a_tree_and_keeps_its_accuracy(method):
    (table, y), (new, new_y) = shop(2000), shop(2000, seed=1)
    full, pruned = (fitted_tree(table, y, pruning=m, criterion="entropy") for m in (None, method))
    assert pruned.describe()["leaves"] < 0.8 * full.describe()["leaves"]
    hits = [np.mean((positive_chances(model, new) > 0.5) == new_y) for model in (full, pruned)]
    assert hits[1] >= hits[0] - 0.005


def stump(left, right):
    counts = np.array([np.add(left, right), left, right], float)
    sizes = counts.sum(axis=1)
    return pruning.Grown(np.array([[1, 2], [-1, -1], [-1, -1]]), sizes, counts / sizes[:, None], sizes)


def test_each_estimate_of_error_follows_its_formula():
    def upper(errors, n):
        return n * stats.binomtest(errors, n, alternative="less").proportion_ci(0.75).high

    for a, b, c, d in np.random.default_rng(0).integers(1, 12, size=(60, 4)).tolist():
        grown, nodes = (
            stump((a, b), (c, d)),
            [(min(a + c, b + d), a + b + c + d), (min(a, b), a + b), (min(c, d), c + d)],
        )
        for method, cost in (
            (pruning.error_based, upper),
            (pruning.minimum_error, lambda e, n: n * (e + 1) / (n + 2)),
        ):
            assert method(grown)[0] == (cost(*nodes[0]) <= cost(*nodes[1]) + cost(*nodes[2]) + 1e-9)
        (errors, n), below = nodes[0], nodes[1][0] + nodes[2][0] + 1
        assert pruning.pessimistic(grown)[0] == (errors + 0.5 <= below + (below * (n - below) / n) ** 0.5)


def test_following_the_printed_rules_gives_the_trees_answers():
    table, y = shop(1500)
    model = fitted_tree(table, np.where(y, "buy", "skip"), pruning=None, max_depth=5)
    lines = model.rules().splitlines()

    def holds(test, x):
        name, _, condition = test.partition(" ")
        if x[name] is None:
            return condition.endswith("absent")
        if condition.startswith("<="):
            return x[name] <= float(condition.split()[1])
        return repr(x[name]) in condition

    for x in [*shop(300, seed=1)[0].to_pylist(), {"price": 1.0, "site": "unseen", "noise": None}]:
        at = 0
        while (line := lines[at].lstrip()).startswith("if "):
            otherwise = lines.index(lines[at].removesuffix(line) + "else:", at)
            at = 1 + (at if holds(line[3:-1], x) else otherwise)
        assert line.split()[0] == model.predict_one(x)


def test_a_forests_score_importances_and_proximities():
    X, y = datasets.make_friedman1(900, 6, random_state=0)
    model = snapshot.RandomForestRegressor(25, schedule=once(600))
    model.learn_many(X, y)
    theirs = ensemble.RandomForestRegressor(
        25, min_samples_leaf=5, max_features=0.5, oob_score=True, random_state=0
    )
    leaves = theirs.fit(X[:600], y[:600]).apply(X[:30])
    assert model.oob_score == pytest.approx(theirs.oob_score_)
    assert [model.importances()[name] for name in "012345"] == pytest.approx(theirs.feature_importances_)
    np.testing.assert_allclose(model.proximities(X[:30]), (leaves[:, None] == leaves).mean(axis=2))
    shuffled = list(model.permutation_importances())
    assert (shuffled[0], shuffled[-1]) == ("3", "5")


def test_leaves_beat_the_linear_model_and_do_not_jump_at_a_swap():
    table, y = shop(30_000)
    model = snapshot.LeafLogisticRegression(
        snapshot=3000, schedule=Schedule(every=1000), features=Features(16)
    )
    losses = log_losses(prequential(model, table, y), y)
    assert losses.mean() < 0.7 * log_losses(prequential(LogisticRegression(), table, y), y).mean()
    swaps = [at for at in model.describe()["refits"] if at > 3000]
    before, after = (np.mean([losses[at + start : at + start + 100] for at in swaps]) for start in (-100, 0))
    assert len(swaps) > 20 and after < before + 0.02


@pytest.mark.parametrize(("kernel", "n_classes"), [("rbf", 2), ("poly", 4), ("sigmoid", 3), ("linear", 3)])
def test_decision_values_equal_libsvms(kernel, n_classes):
    X, y = datasets.make_blobs(120, centers=n_classes, cluster_std=3, random_state=0)
    theirs = svm.SVC(kernel=kernel, coef0=0.5, decision_function_shape="ovo").fit(X / 5, y)
    np.testing.assert_allclose(_pairwise(theirs).predict(X).squeeze(), theirs.decision_function(X), atol=1e-6)


def test_dbscan_gives_core_points_their_cluster_and_far_points_none():
    X = datasets.make_moons(400, noise=0.08, random_state=0)[0]
    model, theirs = snapshot.DBSCAN(0.12, schedule=once(400)), cluster.DBSCAN(0.12).fit(X)
    assert model.predict_one({0: 0.0}) == -1
    model.learn_many(X)
    found, core = model.predict_many(X), theirs.core_sample_indices_
    np.testing.assert_array_equal(found[core], theirs.labels_[core])
    np.testing.assert_array_equal(found < 0, theirs.labels_ < 0)
    assert list(model.centers[0].values()) == pytest.approx(X[core][theirs.labels_[core] == 0].mean(axis=0))


@pytest.mark.parametrize(
    "make",
    [
        lambda: snapshot.DecisionTreeRegressor(pruning="pessimistic"),
        lambda: snapshot.RandomForestClassifier(max_features="all"),
        lambda: snapshot.GradientBoostingRegressor(snapshot=snapshot.Stratified()),
        lambda: snapshot.DBSCAN(schedule=Schedule(validate=True)),
        lambda: snapshot.Retrained(svm.SVC),
        lambda: snapshot.Retrained(cluster.SpectralClustering()),
        lambda: snapshot.KernelSVM().refit(),
        lambda: snapshot.DecisionTreeClassifier().rules(),
    ],
)
def test_what_cannot_work_is_refused_at_once(make):
    with pytest.raises(InputError):
        make()
