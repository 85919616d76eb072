"""Gradient-boosted trees, grown by LightGBM."""

from typing import Any

import numpy as np

from streamml.core.random import read_seed
from streamml.core.sizes import whole
from streamml.features.settings import Features
from streamml.optim.settings import within
from streamml.snapshot.buffers import Snapshot
from streamml.snapshot.classifier import SnapshotClassifier
from streamml.snapshot.coding import Sample
from streamml.snapshot.core import SnapshotModel
from streamml.snapshot.fitting import Fit, fit_trees
from streamml.snapshot.schedule import Schedule
from streamml.snapshot.targets import SnapshotRegressor
from streamml.snapshot.tree_import import import_trees


class GradientBoosting(SnapshotModel):
    def _set_growth(
        self,
        n_estimators: int,
        learning_rate: float,
        num_leaves: int,
        max_depth: int | None,
        min_samples_leaf: int,
        l2: float,
    ) -> None:
        self.n_estimators = whole("n_estimators", n_estimators, 1, 100_000)
        self.learning_rate = within("learning_rate", learning_rate, 0, 1, "low")
        self.num_leaves = whole("num_leaves", num_leaves, 2, 1 << 16)
        self.max_depth = None if max_depth is None else whole("max_depth", max_depth, 1, 10_000)
        self.min_samples_leaf = whole("min_samples_leaf", min_samples_leaf, 1, 1 << 30)
        self.l2 = within("l2", l2)

    def _set_sampling(
        self, colsample: float, max_samples: int | None, max_bin: int, n_jobs: int, seed: int | None
    ) -> None:
        self.colsample = within("colsample", colsample, 0, 1, "low")
        self.max_samples = None if max_samples is None else whole("max_samples", max_samples, 1, 1 << 30)
        self.max_bin, self.n_jobs = whole("max_bin", max_bin, 3, 1 << 16), whole("n_jobs", n_jobs, 1, 1024)
        self.seed = read_seed(seed)

    def _fit(self, sample: Sample) -> Fit:
        return fit_trees(sample, self._grow)

    def _grow(self, sample: Sample, factor: float) -> Fit:
        import lightgbm

        n_rows = len(sample.y)
        objective = {0: "regression", 2: "binary"}.get(sample.n_classes, "multiclass")
        settings = {
            "objective": objective,
            "num_class": sample.n_classes if objective == "multiclass" else 1,
            "learning_rate": self.learning_rate,
            "num_leaves": self.num_leaves,
            "max_depth": self.max_depth or -1,
            "min_data_in_leaf": self.min_samples_leaf,
            # Sets of categories overfit easily. These limits grow with the sample, so small ones still split.
            "min_data_per_group": min(100, 1 + n_rows // 20),
            "cat_smooth": min(50, 1 + n_rows // 100),
            "cat_l2": 50,
            "max_cat_threshold": 16,
            "bagging_fraction": min(1.0, (self.max_samples or n_rows) / n_rows),
            "bagging_freq": 1,
            "bin_construct_sample_cnt": 10_000,
            "lambda_l2": self.l2,
            # By tree, its generator can keep two of a few columns from ever being drawn together.
            "feature_fraction_bynode": self.colsample,
            "max_bin": self.max_bin,
            "num_threads": self.n_jobs,
            "seed": self.seed % (1 << 31),
            "deterministic": True,
            "force_col_wise": True,  # otherwise it times two methods, whose sums round differently
            "verbose": -1,
        }
        weights = sample.w if np.ptp(sample.w) else None
        rows = lightgbm.Dataset(sample.X, sample.y, weight=weights, categorical_feature=sample.categorical)
        booster = lightgbm.train(settings, rows, self.n_estimators, keep_training_booster=True)
        trees = import_trees(booster)
        facts = {"trees": len(trees.roots), "leaves": len(trees.values)}
        return Fit(trees, booster.feature_importance("gain"), facts)


class GradientBoostingClassifier(GradientBoosting, SnapshotClassifier):
    """Second-order boosting on histograms with leaf-wise growth (Ke et al. 2017), refitted on a snapshot.

    A leaf's value is `-learning_rate * G / (H + l2)`, from the sums of its rows' gradients and Hessians.
    Splits take sets of categories, and learn a side for absent values.

    Parameters
    ----------
    colsample
        The share of the columns that each split may choose from.
    max_samples
        The most rows that one tree draws, which bounds the time of a fit.
    max_bin
        The most bins in a numeric column's histogram.
    n_jobs
        Threads for a fit.
    snapshot, schedule, features, positive, multiclass
        As for `Retrained`.

    Examples
    --------
    >>> model = GradientBoostingClassifier()
    >>> for row in range(500):
    ...     model.learn_one({"site": "abc"[row % 3], "price": row % 10}, row % 3 == 1 and row % 10 > 4)
    >>> model.predict_one({"site": "b", "price": 8}), model.predict_one({"site": "a", "price": 8})
    (True, False)
    """

    def __init__(
        self,
        n_estimators: int = 30,
        learning_rate: float = 0.15,
        num_leaves: int = 15,
        max_depth: int | None = None,
        min_samples_leaf: int = 10,
        l2: float = 5.0,
        colsample: float = 0.8,
        max_samples: int | None = 10_000,
        max_bin: int = 127,
        n_jobs: int = 1,
        seed: int | None = 0,
        snapshot: Snapshot | int = 30_000,
        schedule: Schedule | int = 10_000,
        features: Features | None = None,
        positive: Any = None,
        multiclass: bool | None = None,
    ) -> None:
        SnapshotClassifier.__init__(self, features, positive, multiclass)
        self._set_growth(n_estimators, learning_rate, num_leaves, max_depth, min_samples_leaf, l2)
        self._set_sampling(colsample, max_samples, max_bin, n_jobs, seed)
        self._configure(snapshot, schedule)


class GradientBoostingRegressor(GradientBoosting, SnapshotRegressor):
    """`GradientBoostingClassifier` for numbers, by squared error."""

    def __init__(
        self,
        n_estimators: int = 30,
        learning_rate: float = 0.15,
        num_leaves: int = 15,
        max_depth: int | None = None,
        min_samples_leaf: int = 10,
        l2: float = 5.0,
        colsample: float = 0.8,
        max_samples: int | None = 10_000,
        max_bin: int = 127,
        n_jobs: int = 1,
        seed: int | None = 0,
        snapshot: Snapshot | int = 30_000,
        schedule: Schedule | int = 10_000,
        features: Features | None = None,
    ) -> None:
        SnapshotRegressor.__init__(self, features)
        self._set_growth(n_estimators, learning_rate, num_leaves, max_depth, min_samples_leaf, l2)
        self._set_sampling(colsample, max_samples, max_bin, n_jobs, seed)
        self._configure(snapshot, schedule)
