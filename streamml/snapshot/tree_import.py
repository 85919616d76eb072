"""Reading the fitted trees of scikit-learn, LightGBM and XGBoost."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.snapshot.lightgbm_import import import_lightgbm
from streamml.snapshot.nodes import Nodes, as_float32_sees, category_bits, join, link_of, set_bits
from streamml.snapshot.predictor import EXPONENTIAL, IDENTITY, LOGISTIC, SOFTMAX
from streamml.snapshot.trees import ABSENT, Trees


def family(model: Any) -> str:
    """An estimator's library and class, without "Classifier" or "Regressor"."""
    name = type(model).__name__.removesuffix("Classifier").removesuffix("Regressor")
    return f"{type(model).__module__.partition('.')[0]}.{name}"


def import_trees(model: Any) -> Trees:
    require(family(model) in IMPORTERS, f"a {type(model).__name__} is not a known kind of trees")
    return IMPORTERS[family(model)](model)


def sklearn_nodes(estimator: Any) -> Nodes:
    tree = estimator.tree_
    require(tree.n_outputs == 1, "trees with several targets have no flat form")
    children = np.column_stack([tree.children_left, tree.children_right])
    thresholds = as_float32_sees(tree.threshold)
    return Nodes(children, tree.feature, thresholds, tree.missing_go_to_left, tree.value[:, 0])


def mean_of(trees: Sequence[Nodes], n_inputs: int) -> Trees:
    shares = [tree._replace(values=tree.values / len(trees)) for tree in trees]
    return join(shares, n_inputs, np.zeros(trees[0].values.shape[1]), IDENTITY)


def _sklearn_forest(model: Any) -> Trees:
    members = getattr(model, "estimators_", [model])
    return mean_of([sklearn_nodes(member) for member in members], model.n_features_in_)


def _sklearn_boosting(model: Any) -> Trees:
    require(model.init in (None, "zero") and model.loss != "exponential", "this boosting has no flat form")
    trees = []
    for (_, output), member in np.ndenumerate(model.estimators_):
        tree = sklearn_nodes(member)
        trees.append(tree._replace(values=tree.values * model.learning_rate, output=output))
    link = _link_of_classes(model)
    scores = model.predict if link == IDENTITY else model.decision_function
    return _on_its_base(trees, model.n_features_in_, link, scores)


def _sklearn_histograms(model: Any) -> Trees:
    columns, known = np.arange(model.n_features_in_), []
    if model.is_categorical_ is not None:  # it renumbers the categories, and puts their columns first
        columns = np.argsort(~model.is_categorical_, kind="stable")
        known = model._preprocessor.named_transformers_["encoder"].categories_
        require(all(codes.dtype.kind in "iuf" for codes in known), "categories must be codes from 0")
        known = [codes[codes == codes] for codes in known]
        require(
            all((codes == codes.clip(0) // 1).all() for codes in known), "categories must be codes from 0"
        )
    trees = []
    for stage in model._predictors:
        for output, member in enumerate(stage):
            nodes, sets = member.nodes, {}
            children = np.column_stack([nodes["left"], nodes["right"]]).astype(np.int64)
            children[nodes["is_leaf"] > 0] = -1
            for at in np.flatnonzero(nodes["is_categorical"] > nodes["is_leaf"]).tolist():
                codes = known[nodes["feature_idx"][at]]
                left = set_bits(member.raw_left_cat_bitsets[nodes["bitset_idx"][at]])
                left = codes[left[left < len(codes)]]
                if nodes["missing_go_to_left"][at]:  # so do unknown categories: list those that go right
                    children[at], left = children[at, ::-1], np.setdiff1d(codes, left)
                sets[at] = category_bits(left)
            splits = (columns[nodes["feature_idx"]], nodes["num_threshold"], nodes["missing_go_to_left"])
            trees.append(Nodes(children, *splits, nodes["value"][:, None], sets, output))
    link = EXPONENTIAL if model.loss in ("poisson", "gamma") else _link_of_classes(model)
    return _sum_of(trees, model.n_features_in_, model._baseline_prediction.ravel(), link)


def _xgboost(model: Any) -> Trees:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    if booster is not model:
        require(np.isnan(model.missing), "XGBoost's missing= has no flat form; leave absent values as NaN")
        booster = booster[: getattr(model, "best_iteration", booster.num_boosted_rounds() - 1) + 1]
    learner = json.loads(booster.save_raw("json"))["learner"]
    require(learner["gradient_booster"]["name"] == "gbtree", "only XGBoost's gbtree has a flat form")
    forest, trees = learner["gradient_booster"]["model"], []
    for tree, output in zip(forest["trees"], forest["tree_info"], strict=True):
        require(int(tree["tree_param"]["size_leaf_vector"]) <= 1, "XGBoost's vector leaves have no flat form")
        children, sets = np.column_stack([tree["left_children"], tree["right_children"]]), {}
        spans = zip(
            tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
        )
        for at, start, size in spans:  # these go right, and unknown ones left
            children[at] = children[at, ::-1]
            absent = () if tree["default_left"][at] else (ABSENT,)
            sets[at] = category_bits(tree["categories"][start : start + size], *absent)
        conditions = np.array(tree["split_conditions"], np.float32)  # left if below; a leaf's value
        thresholds = as_float32_sees(np.nextafter(conditions, np.float32(-np.inf)).astype(np.float64))
        splits = (np.array(tree["split_indices"]), thresholds, np.array(tree["default_left"]))
        trees.append(Nodes(children, *splits, conditions[:, None].astype(np.float64), sets, output))
    return _on_its_base(
        trees,
        booster.num_features(),
        link_of(learner["objective"]["name"]),
        lambda X: booster.inplace_predict(X, predict_type="margin", validate_features=False),
    )


def _on_its_base(trees: list[Nodes], n_inputs: int, link: int, scores: Callable[[Array], Array]) -> Trees:
    """The starting score is whatever the library adds to the trees' sum."""
    row = np.zeros((1, n_inputs))
    expected = np.ravel(scores(row))
    base = expected - join(trees, n_inputs, np.zeros(len(expected)), IDENTITY).predict(row)[0]
    return _sum_of(trees, n_inputs, base, link)


def _sum_of(trees: list[Nodes], n_inputs: int, base: Array, link: int) -> Trees:
    if link == LOGISTIC:
        return join([tree._replace(output=1) for tree in trees], n_inputs, [0.0, base[0]], link)
    return join(trees, n_inputs, base, link)


def _link_of_classes(model: Any) -> int:
    return IDENTITY if not hasattr(model, "classes_") else LOGISTIC if len(model.classes_) == 2 else SOFTMAX


IMPORTERS: dict[str, Callable[[Any], Trees]] = {
    "sklearn.DecisionTree": _sklearn_forest,
    "sklearn.ExtraTree": _sklearn_forest,
    "sklearn.RandomForest": _sklearn_forest,
    "sklearn.ExtraTrees": _sklearn_forest,
    "sklearn.GradientBoosting": _sklearn_boosting,
    "sklearn.HistGradientBoosting": _sklearn_histograms,
    "lightgbm.LGBM": import_lightgbm,
    "lightgbm.Booster": import_lightgbm,
    "xgboost.XGB": _xgboost,
    "xgboost.XGBRF": _xgboost,
    "xgboost.Booster": _xgboost,
}
