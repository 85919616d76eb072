"""Post-pruning of a grown tree. Each method says, for every node, whether it becomes a leaf."""

from typing import NamedTuple

import numpy as np

from streamml.core.arrays import Array

_C45_CONFIDENCE = 0.25


class Grown(NamedTuple):
    """A row for each node; a node comes before its children."""

    children: Array  # negative at a leaf
    sizes: Array  # the weight of the rows that reach the node
    values: Array  # their classes' shares, or their mean
    impurities: Array

    @property
    def errors(self) -> Array:
        return self.sizes * (1.0 - self.values.max(axis=1))  # type: ignore[no-any-return]

    def bottom_up(self) -> list[tuple[int, int, int]]:
        """Each split with its two children, which come before it."""
        splits = np.flatnonzero(self.children[:, 0] >= 0)[::-1]
        return list(zip(splits.tolist(), *self.children[splits].T.tolist(), strict=True))

    def sum_up(self, amounts: Array) -> Array:
        """For each node, the sum of these amounts over the leaves below it."""
        sums = amounts.astype(np.float64)
        for node, left, right in self.bottom_up():
            sums[node] = sums[left] + sums[right]
        return sums


def cheapest(tree: Grown, costs: Array, scores: Array | None = None) -> tuple[Array, Array]:
    """The smallest subtree whose leaves' costs add up to the least, and the sum of their `scores`.

    `costs` may have a column for each of several problems.
    """
    costs, cut = costs.reshape(len(costs), -1).copy(), np.zeros((len(costs), costs[0].size), bool)
    sums = np.zeros(costs.shape) + (0.0 if scores is None else scores[:, None])
    for node, left, right in tree.bottom_up():
        below = costs[left] + costs[right]
        cut[node] = costs[node] <= below * (1 + 1e-12)
        costs[node] = np.minimum(costs[node], below)
        sums[node] = np.where(cut[node], sums[node], sums[left] + sums[right])
    return cut, sums[0]


def cost_complexity(tree: Grown, alpha: float | None, held_out_losses: Array | None) -> Array:
    """Breiman et al. 1984: the least `impurity + alpha * leaves`. Held-out rows choose a missing `alpha`."""
    risks = tree.impurities * tree.sizes / tree.sizes[0]
    alphas = risks[0] * np.geomspace(1, 1e-6, 49) if alpha is None else np.array([alpha])
    cuts, losses = cheapest(tree, risks[:, None] + alphas, held_out_losses)
    return cuts[:, losses.argmin()]


def reduced_error(tree: Grown, held_out_errors: Array) -> Array:
    """Quinlan 1987: the smallest subtree with the least error on held-out rows."""
    return cheapest(tree, held_out_errors)[0][:, 0]


def pessimistic(tree: Grown) -> Array:
    """Quinlan 1987: cut where a leaf is within one standard error of its subtree, at half an error a leaf."""
    corrected = tree.errors + 0.5
    below = tree.sum_up(corrected)
    return corrected <= below + np.sqrt(below * np.maximum(tree.sizes - below, 0.0) / tree.sizes)  # type: ignore[no-any-return]


def error_based(tree: Grown) -> Array:
    """C4.5 (Quinlan 1993), without raising subtrees: a leaf costs the upper 25% limit of its errors."""
    from scipy.special import betaincinv

    rates = betaincinv(tree.errors + 1.0, tree.sizes - tree.errors, 1.0 - _C45_CONFIDENCE)
    return cheapest(tree, tree.sizes * rates)[0][:, 0]


def minimum_error(tree: Grown) -> Array:
    """Niblett and Bratko 1986: `e` errors in `n` rows of `k` classes mean a rate (e + k - 1) / (n + k)."""
    n_classes = tree.values.shape[1]
    return cheapest(tree, tree.sizes * (tree.errors + n_classes - 1) / (tree.sizes + n_classes))[0][:, 0]


def survivors(tree: Grown, cut: Array) -> tuple[Array, Array]:
    """The nodes that remain, and their children in the new numbering."""
    kept = np.ones(len(cut), bool)
    for node, left, right in reversed(tree.bottom_up()):
        kept[left] = kept[right] = kept[node] and not cut[node]
    is_leaf = cut | (tree.children[:, 0] < 0)
    return np.flatnonzero(kept), np.where(is_leaf[:, None], -1, (kept.cumsum() - 1)[tree.children])[kept]
