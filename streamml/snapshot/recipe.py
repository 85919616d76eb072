"""An unfitted estimator as a known name and plain settings, which a file may hold."""

import copy
import importlib
from typing import Any

import numpy as np

from streamml.core.errors import InputError, import_extra, require
from streamml.core.state import Settings

_BOTH = {
    "sklearn.tree": "DecisionTree ExtraTree",
    "sklearn.ensemble": "RandomForest ExtraTrees GradientBoosting HistGradientBoosting",
    "lightgbm": "LGBM",
    "xgboost": "XGB XGBRF",
}
_SINGLE = {
    "sklearn.linear_model": "LogisticRegression LinearRegression Ridge Lasso ElasticNet HuberRegressor "
    "PoissonRegressor",
    "sklearn.svm": "SVC",
    "sklearn.neighbors": "KNeighborsClassifier",
    "sklearn.cluster": "DBSCAN",
}
# By library and class: the module to import it from.
_HOMES = {
    f"{home.partition('.')[0]}.{stem}{ending}": home
    for table, endings in ((_BOTH, ("Classifier", "Regressor")), (_SINGLE, ("",)))
    for home, stems in table.items()
    for stem in stems.split()
    for ending in endings
}
# LightGBM passes any keyword on, and some of them name files or hosts. These only shape the trees.
_LIGHTGBM_SETTINGS = """
    boosting_type class_weight colsample_bytree importance_type learning_rate max_depth min_child_samples
    min_child_weight min_split_gain n_estimators n_jobs num_leaves objective random_state reg_alpha reg_lambda
    subsample subsample_for_bin subsample_freq verbose verbosity seed num_threads deterministic force_col_wise
    force_row_wise max_bin min_data_in_bin min_data_in_leaf min_data_per_group min_gain_to_split cat_l2
    cat_smooth max_cat_threshold max_cat_to_onehot feature_fraction feature_fraction_bynode bagging_fraction
    bagging_freq lambda_l1 lambda_l2 max_delta_step path_smooth extra_trees is_unbalance scale_pos_weight
    sigmoid alpha tweedie_variance_power monotone_constraints data_sample_strategy top_rate other_rate
    drop_rate boost_from_average use_missing metric num_class min_sum_hessian_in_leaf
"""


class Recipe(Settings):
    """Nothing is imported until `build`, and then only one of a fixed list of classes."""

    def __init__(self, name: str, settings: dict[str, Any]) -> None:
        require(name in _HOMES and _is_plain(settings), f"{name!r:.60} is not an estimator that can be saved")
        allowed = not name.startswith("lightgbm.") or set(settings) <= set(_LIGHTGBM_SETTINGS.split())
        require(allowed, "these settings of LightGBM cannot be saved")
        self.name, self.settings = name, settings

    def build(self) -> Any:
        home = _HOMES[self.name]
        module = import_extra(home, "xgboost") if home == "xgboost" else importlib.import_module(home)
        return getattr(module, self.name.partition(".")[2])(**self.settings)


def name_of(estimator: Any) -> str:
    """Its library and class, as in "sklearn.SVC"."""
    if isinstance(estimator, Recipe):
        return estimator.name
    return f"{type(estimator).__module__.partition('.')[0]}.{type(estimator).__name__}"


def as_recipe(estimator: Any) -> Any:
    """The estimator's recipe if it has one, and otherwise the estimator."""
    if isinstance(estimator, Recipe) or name_of(estimator) not in _HOMES:
        return estimator
    settings = estimator.get_params(deep=False)
    if name_of(estimator).startswith(
        "sklearn."
    ):  # its defaults, and which settings exist, change with releases
        defaults = type(estimator)().get_params(deep=False)
        settings = {name: value for name, value in settings.items() if repr(value) != repr(defaults[name])}
    try:
        return Recipe(name_of(estimator), settings)
    except InputError:
        return estimator


def unfitted(estimator: Any) -> Any:
    """A new estimator, with a seed wherever it had none."""
    from sklearn.base import clone

    if isinstance(estimator, Recipe):
        estimator = estimator.build()
    elif hasattr(estimator, "get_params"):
        estimator = clone(estimator)
    else:
        return copy.deepcopy(estimator)
    settings = estimator.get_params()
    seeds = {name: 0 for name, value in settings.items() if name.endswith("random_state") and value is None}
    return estimator.set_params(**seeds) if seeds else estimator


def role_of(estimator: Any) -> str:
    """One of "classifier", "regressor" and "clusterer"."""
    name = name_of(estimator)
    if name in _HOMES:
        classifies = name.endswith(("Classifier", "SVC", "LogisticRegression"))
        return "classifier" if classifies else "clusterer" if name.endswith("DBSCAN") else "regressor"
    usable = hasattr(estimator, "fit") and not isinstance(estimator, type)
    require(usable, f"{estimator!r:.60} is not an estimator; pass one such as sklearn.svm.SVC()")
    require(hasattr(estimator, "predict"), f"{name} cannot place new rows, as it has no predict method")
    if hasattr(estimator, "__sklearn_tags__"):
        role = estimator.__sklearn_tags__().estimator_type
        if role is not None:
            return role if role in ("classifier", "regressor") else "clusterer"
    return "classifier" if hasattr(estimator, "predict_proba") else "regressor"


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain, value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float | np.integer | np.floating)
