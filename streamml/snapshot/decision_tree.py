"""One CART tree, grown by scikit-learn and then pruned."""

from typing import Any

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.random import read_seed
from streamml.core.sizes import whole
from streamml.features.settings import Features
from streamml.optim.settings import within
from streamml.snapshot import pruning as prune
from streamml.snapshot.buffers import Snapshot
from streamml.snapshot.classifier import SnapshotClassifier
from streamml.snapshot.coding import Sample
from streamml.snapshot.core import SnapshotModel
from streamml.snapshot.fitting import Fit, fit_in_place, fit_trees, holdout_mask
from streamml.snapshot.nodes import Nodes
from streamml.snapshot.rules import printable, rule_lines
from streamml.snapshot.schedule import Schedule
from streamml.snapshot.targets import SnapshotRegressor
from streamml.snapshot.tree_import import mean_of, sklearn_nodes
from streamml.snapshot.trees import Trees

_BY_TRAINING_ERRORS = {
    "pessimistic": prune.pessimistic,
    "error_based": prune.error_based,
    "minimum_error": prune.minimum_error,
}
_BY_HELD_OUT_ROWS = ("cost_complexity", "reduced_error")


def smoothed(shares: Array, sizes: Array) -> Array:
    """Each node's shares of the classes with one more row, shared as at the root, so that none is 0."""
    return (shares * sizes[:, None] + shares[0]) / (sizes[:, None] + 1.0)  # type: ignore[no-any-return]


class DecisionTree(SnapshotModel):
    def _set_growth(
        self,
        max_depth: int | None,
        min_samples_leaf: int,
        min_gain: float,
        pruning: str | None,
        ccp_alpha: float | None,
        seed: int | None,
    ) -> None:
        methods = (*_BY_HELD_OUT_ROWS, *(_BY_TRAINING_ERRORS if self._classifies else ()))
        require(pruning is None or pruning in methods, f"pruning must be None or one of {', '.join(methods)}")
        require(
            ccp_alpha is None or pruning == "cost_complexity", 'ccp_alpha needs pruning="cost_complexity"'
        )
        self.max_depth = None if max_depth is None else whole("max_depth", max_depth, 1, 10_000)
        self.min_samples_leaf = whole("min_samples_leaf", min_samples_leaf, 1, 1 << 30)
        self.min_gain, self.pruning = within("min_gain", min_gain, high=1e200), pruning
        self.ccp_alpha = None if ccp_alpha is None else within("ccp_alpha", ccp_alpha, high=1e200)
        self.seed = read_seed(seed)

    def rules(self) -> str:
        """The tree as nested if-statements. Absent values and unseen categories take `else` unless named."""
        with self._lock:
            fitted = self._fitted()
            tree, sizes = fitted.predictor, fitted.facts["_sizes"]
            assert isinstance(tree, Trees)
            classes = self._label_column(fitted.classes).to_pylist()

            def leaf_text(leaf: int) -> str:
                values, rows = tree.values[leaf], f"{sizes[leaf]:,.0f} rows"
                if not classes:
                    return f"{values[0]:.6g} ({rows})"
                return f"{printable(classes[values.argmax()])} ({values.max():.0%}, {rows})"

            return "\n".join(rule_lines(tree, fitted.coding, self._dense.names, self._names, leaf_text))

    def _fit(self, sample: Sample) -> Fit:
        return fit_trees(sample, self._grow)

    def _grow(self, sample: Sample, factor: float) -> Fit:
        from sklearn import tree

        holds_out = self.pruning in _BY_HELD_OUT_ROWS and self.ccp_alpha is None
        held = holdout_mask(sample, 4) & holds_out
        estimator = tree.DecisionTreeClassifier() if self._classifies else tree.DecisionTreeRegressor()
        estimator.set_params(
            criterion=getattr(self, "criterion", "squared_error"),
            max_depth=self.max_depth,
            min_samples_leaf=self.min_samples_leaf,
            min_impurity_decrease=self.min_gain * factor**2,
            random_state=self.seed % (1 << 32),
        )
        nodes = sklearn_nodes(fit_in_place(estimator, sample.take(~held)))
        grown = prune.Grown(
            nodes.children, estimator.tree_.weighted_n_node_samples, nodes.values, estimator.tree_.impurity
        )
        if self._classifies:
            nodes = nodes._replace(values=smoothed(nodes.values, grown.sizes))
        kept, children = prune.survivors(grown, self._cuts(grown, nodes, sample.take(held), factor))
        pruned = Nodes(
            children, nodes.columns[kept], nodes.thresholds[kept], nodes.absent_left[kept], nodes.values[kept]
        )
        inner, risks = children[:, 0] >= 0, (grown.sizes * grown.impurities)[kept]
        gains = (risks[inner] - risks[children[inner]].sum(axis=1)).clip(0)
        facts = {"leaves": int((~inner).sum()), "_sizes": grown.sizes[kept][~inner]}
        n_inputs = sample.X.shape[1]
        return Fit(mean_of([pruned], n_inputs), np.bincount(pruned.columns[inner], gains, n_inputs), facts)

    def _cuts(self, grown: prune.Grown, nodes: Nodes, held: Sample, factor: float) -> Array:
        if self.pruning in _BY_TRAINING_ERRORS:
            return _BY_TRAINING_ERRORS[self.pruning](grown)
        if self.ccp_alpha is not None:
            return prune.cost_complexity(grown, self.ccp_alpha * factor**2, None)
        if not len(held.y):
            return np.zeros(len(grown.sizes), bool)
        leaves = np.flatnonzero(grown.children[:, 0] < 0)
        reached = leaves[mean_of([nodes], held.X.shape[1]).leaves(held.X)[:, 0]]
        errors, losses = _held_out_errors(grown, nodes.values, reached, held)
        if self.pruning == "reduced_error":
            return prune.reduced_error(grown, errors)
        return prune.cost_complexity(grown, None, losses)


def _held_out_errors(grown: prune.Grown, values: Array, reached: Array, held: Sample) -> tuple[Array, Array]:
    """If each node were a leaf: its wrong rows and its log loss, or twice its squared error."""
    if held.n_classes:
        counts = np.zeros(values.shape)
        np.add.at(counts, (reached, held.y), held.w)
        counts = grown.sum_up(counts)
        right = counts[np.arange(len(counts)), values.argmax(axis=1)]
        return counts.sum(axis=1) - right, -(counts * np.log(values)).sum(axis=1)
    y, means = held.y - values[0, 0], values[:, 0] - values[0, 0]
    sums = grown.sum_up(np.column_stack([np.bincount(reached, held.w * y**k, len(means)) for k in range(3)]))
    squares = (sums[:, 2] - 2 * means * sums[:, 1] + means**2 * sums[:, 0]).clip(0)
    return squares, squares


class DecisionTreeClassifier(DecisionTree, SnapshotClassifier):
    """A classification tree (Breiman et al. 1984), refitted on a snapshot.

    Parameters
    ----------
    criterion
        "gini" or "entropy".
    max_depth, min_samples_leaf, min_gain
        Limits on growth. A split's gain is the fall in impurity times the share of rows that reach it.
    pruning
        None, "cost_complexity", "reduced_error", "pessimistic", "error_based" (C4.5) or "minimum_error".
        The first two hold out a quarter of the snapshot.
    ccp_alpha
        The price of a leaf for "cost_complexity", which then needs no held-out rows.
    snapshot, schedule, features, positive, multiclass
        As for `Retrained`.

    Examples
    --------
    >>> model = DecisionTreeClassifier()
    >>> for row in range(120):
    ...     model.learn_one({"site": ("news", "shop")[row % 2]}, ("skip", "buy")[row % 2])
    >>> print(model.rules())
    if site in {'shop'} or absent:
        buy (99%, 37 rows)
    else:
        skip (99%, 37 rows)
    """

    def __init__(
        self,
        criterion: str = "gini",
        max_depth: int | None = 20,
        min_samples_leaf: int = 5,
        min_gain: float = 0.0,
        pruning: str | None = "cost_complexity",
        ccp_alpha: float | None = None,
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
        self._set_growth(max_depth, min_samples_leaf, min_gain, pruning, ccp_alpha, seed)
        self._configure(snapshot, schedule)


class DecisionTreeRegressor(DecisionTree, SnapshotRegressor):
    """`DecisionTreeClassifier` for numbers. It prunes by "cost_complexity" or "reduced_error"."""

    def __init__(
        self,
        max_depth: int | None = 20,
        min_samples_leaf: int = 5,
        min_gain: float = 0.0,
        pruning: str | None = "cost_complexity",
        ccp_alpha: float | None = None,
        seed: int | None = 0,
        snapshot: Snapshot | int = 50_000,
        schedule: Schedule | int = 10_000,
        features: Features | None = None,
    ) -> None:
        SnapshotRegressor.__init__(self, features)
        self._set_growth(max_depth, min_samples_leaf, min_gain, pruning, ccp_alpha, seed)
        self._configure(snapshot, schedule)
