"""Random forests, grown by scikit-learn."""

from typing import Any

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.random import read_seed
from streamml.core.sizes import whole
from streamml.features.batches import blocks
from streamml.features.settings import Features
from streamml.optim.settings import within
from streamml.snapshot.buffers import Snapshot
from streamml.snapshot.classifier import SnapshotClassifier
from streamml.snapshot.coding import Sample
from streamml.snapshot.core import SnapshotModel
from streamml.snapshot.decision_tree import smoothed
from streamml.snapshot.fitting import Fit, fit_in_place, fit_trees
from streamml.snapshot.schedule import Schedule
from streamml.snapshot.targets import SnapshotRegressor
from streamml.snapshot.tree_import import mean_of, sklearn_nodes
from streamml.snapshot.trees import Trees

MAX_PROXIMITIES = 1 << 28
_OUT_OF_BAG_ROWS = 8192


class RandomForest(SnapshotModel):
    def _set_growth(
        self,
        n_estimators: int,
        max_depth: int | None,
        min_samples_leaf: int,
        max_features: float | str,
        max_samples: int | None,
        n_jobs: int,
        seed: int | None,
    ) -> None:
        self.n_estimators = whole("n_estimators", n_estimators, 1, 100_000)
        self.max_depth = None if max_depth is None else whole("max_depth", max_depth, 1, 10_000)
        self.min_samples_leaf = whole("min_samples_leaf", min_samples_leaf, 1, 1 << 30)
        named = max_features in ("sqrt", "log2")
        self.max_features = max_features if named else within("max_features", max_features, 0, 1, "low")
        self.max_samples = None if max_samples is None else whole("max_samples", max_samples, 1, 1 << 30)
        self.n_jobs, self.seed = whole("n_jobs", n_jobs, 1, 1024), read_seed(seed)

    @property
    def oob_score(self) -> float:
        """Accuracy, or R², on the snapshot's rows, each predicted by the trees that did not draw it."""
        with self._lock:
            return float(self._fitted().facts["oob_score"])

    def proximities(self, X: Any, other: Any = None) -> Array:
        """For each row of `X` and each of `other` (by default `X`), the share of trees where they meet."""
        from scipy import sparse

        with self._lock:
            first = self._leaves(X)
            second = first if other is None else self._leaves(other)
        require(
            len(first) * len(second) <= MAX_PROXIMITIES, f"there are over {MAX_PROXIMITIES:,} pairs of rows"
        )
        n_trees, n_leaves = first.shape[1], 1 + max(first.max(initial=0), second.max(initial=0))
        left, right = (
            sparse.csr_array(
                (np.ones(leaves.size), leaves.ravel(), n_trees * np.arange(len(leaves) + 1)),
                shape=(len(leaves), n_leaves),
            )
            for leaves in (first, second)
        )
        return (left @ right.T).toarray() / n_trees  # type: ignore[no-any-return]

    def _leaves(self, X: Any) -> Array:
        fitted = self._fitted()
        trees = fitted.predictor
        assert isinstance(trees, Trees)
        raw = [self._dense.matrix(encoded.data) for _, encoded in self._encode_blocks(blocks(X))]
        return trees.leaves(fitted.coding.apply(np.concatenate([np.empty((0, self._dense.width)), *raw])))

    def _fit(self, sample: Sample) -> Fit:
        return fit_trees(sample, self._grow)

    def _grow(self, sample: Sample, factor: float) -> Fit:
        from sklearn import ensemble

        forest = ensemble.RandomForestClassifier() if self._classifies else ensemble.RandomForestRegressor()
        forest.set_params(
            **{
                name: getattr(self, name)
                for name in ("n_estimators", "max_depth", "min_samples_leaf", "n_jobs")
            },
            criterion=getattr(self, "criterion", "squared_error"),
            max_features=self.max_features,
            max_samples=self.max_samples if self.max_samples and self.max_samples < len(sample.y) else None,
            random_state=self.seed % (1 << 32),
        )
        members = fit_in_place(forest, sample).estimators_
        nodes = [sklearn_nodes(member) for member in members]
        if self._classifies:
            sizes = (member.tree_.weighted_n_node_samples for member in members)
            nodes = [
                one._replace(values=smoothed(one.values, n)) for one, n in zip(nodes, sizes, strict=True)
            ]
        trees = mean_of(nodes, sample.X.shape[1])
        gains = np.mean([member.tree_.compute_feature_importances() for member in members], axis=0)
        facts = {"oob_score": _out_of_bag_score(trees, forest.estimators_samples_, sample)}
        return Fit(trees, gains, facts | {"leaves": len(trees.values)})


def _out_of_bag_score(trees: Trees, bags: list[Array], sample: Sample) -> float:
    every = slice(0, None, -(-len(sample.y) // _OUT_OF_BAG_ROWS))
    leaves = trees.leaves(sample.X[every])
    sums, counts = np.zeros((len(leaves), trees.n_outputs)), np.zeros(len(leaves))
    for reached, bag in zip(leaves.T, bags, strict=True):
        outside = np.bincount(bag, minlength=len(sample.y))[every] == 0
        sums += trees.values[reached] * outside[:, None]
        counts += outside / len(bags)
    scored = counts > 0
    y, w, answers = sample.y[every][scored], sample.w[every][scored], sums[scored] / counts[scored, None]
    if len(y) and sample.n_classes:
        return float(np.average(answers.argmax(axis=1) == y, weights=w))
    spread = (w * (y - np.average(y, weights=w)) ** 2).sum() if len(y) else 0.0
    return float(1.0 - (w * (y - answers[:, 0]) ** 2).sum() / spread) if spread else np.nan


class RandomForestClassifier(RandomForest, SnapshotClassifier):
    """The mean of trees grown on bootstrap samples and random columns (Breiman 2001), refitted on a snapshot.

    Parameters
    ----------
    max_features
        The columns that a split chooses from: "sqrt", "log2" or a share.
    max_samples
        The most rows that one tree draws, which bounds the time of a fit.
    n_jobs
        Threads for a fit. They do not change the result.
    snapshot, schedule, features, positive, multiclass
        As for `Retrained`.

    Examples
    --------
    >>> model = RandomForestClassifier(n_estimators=10)
    >>> for row in range(250):
    ...     model.learn_one({"price": row % 10, "noise": row % 7}, row % 10 > 4)
    >>> model.oob_score > 0.9, next(iter(model.importances()))
    (True, 'price')
    """

    def __init__(
        self,
        n_estimators: int = 50,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_leaf: int = 5,
        max_features: float | str = "sqrt",
        max_samples: int | None = 10_000,
        n_jobs: int = 1,
        seed: int | None = 0,
        snapshot: Snapshot | int = 50_000,
        schedule: Schedule | int = 10_000,
        features: Features | None = None,
        positive: Any = None,
        multiclass: bool | None = None,
    ) -> None:
        SnapshotClassifier.__init__(self, features, positive, multiclass)
        require(criterion in ("gini", "entropy"), 'criterion must be "gini" or "entropy"')
        self.criterion = criterion
        self._set_growth(n_estimators, max_depth, min_samples_leaf, max_features, max_samples, n_jobs, seed)
        self._configure(snapshot, schedule)


class RandomForestRegressor(RandomForest, SnapshotRegressor):
    """`RandomForestClassifier` for numbers, by squared error."""

    def __init__(
        self,
        n_estimators: int = 50,
        max_depth: int | None = None,
        min_samples_leaf: int = 5,
        max_features: float | str = 0.5,
        max_samples: int | None = 10_000,
        n_jobs: int = 1,
        seed: int | None = 0,
        snapshot: Snapshot | int = 50_000,
        schedule: Schedule | int = 10_000,
        features: Features | None = None,
    ) -> None:
        SnapshotRegressor.__init__(self, features)
        self._set_growth(n_estimators, max_depth, min_samples_leaf, max_features, max_samples, n_jobs, seed)
        self._configure(snapshot, schedule)
