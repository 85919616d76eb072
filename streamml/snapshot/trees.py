"""Trees of any library as flat arrays, and the one kernel that walks them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.jit import bind, helper, lean_kernel
from streamml.snapshot.predictor import Predictor, apply_link, check_link, typed

# A row of `splits`. INPUT is twice the column, plus one if an absent value goes right.
# A child is a later split's index, or `~leaf`.
INPUT, BITSET, LEFT, RIGHT = range(4)
# The first bits of a bitset, of which UNKNOWN is never set. Category `c` has the bit `FIRST_CATEGORY + c`.
ABSENT, UNKNOWN, FIRST_CATEGORY = range(3)
MAX_INPUTS = 1 << 20
_LANES = 2048  # pairs of a row and a tree that descend side by side, so that their loads overlap
_BLOCK_CELLS = 1 << 14


class Trees(Predictor):
    """`link(base + the sum of each tree's leaf values)`.

    A row goes left if its value is at most the split's threshold, or if the split's bitset has the value's
    bit. Numeric splits use bitset 0, which is empty, and splits on categories have the threshold NaN.
    Each row of `roots` holds a tree's root, and the first output that its leaves' `values` are added to.

    >>> from sklearn.ensemble import RandomForestRegressor
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> forest = RandomForestRegressor(10, random_state=0).fit(X, X[:, 0] * X[:, 1])
    >>> bool(np.allclose(Trees.from_library(forest).predict(X)[:, 0], forest.predict(X)))
    True
    """

    def __init__(
        self,
        n_inputs: int,
        roots: Array,
        splits: Array,
        thresholds: Array,
        bitsets: Array,
        values: Array,
        base: Array,
        link: int,
    ) -> None:
        self.n_inputs = int(n_inputs)
        self.roots, self.splits = typed(roots, np.int32, 2), typed(splits, np.int32, 2)
        self.thresholds, self.bitsets = typed(thresholds, np.float64, 1), typed(bitsets, np.uint32, 2)
        self.values, self.base = typed(values, np.float64, 2), typed(base, np.float64, 1)
        self.n_outputs = len(self.base)
        self.link = check_link(link, self.n_outputs)
        self._check()

    @staticmethod
    def from_library(model: Any) -> "Trees":
        """Convert fitted trees of scikit-learn, LightGBM or XGBoost. Categories must be codes from 0."""
        from streamml.snapshot.tree_import import import_trees

        return import_trees(model)

    def leaves(self, X: Any) -> Array:
        """For each row and tree, the leaf reached, as an index into `values`."""
        return self.walk(self._checked(X), with_leaves=True)[1]

    def walk(self, X: Array, with_leaves: bool) -> tuple[Array, Array]:
        answers = np.empty((len(X), self.n_outputs))
        leaves = np.empty((len(X) * with_leaves, len(self.roots)), np.int32)
        _walk(*self._arguments_of_walk(X, answers, leaves))
        return answers, leaves

    def bound(self, row: Array, leaves: Array | None = None) -> Callable[[], Sequence[float]]:
        answers = np.empty((1, self.n_outputs))
        arguments = self._arguments_of_walk(row, answers, self.roots[:0] if leaves is None else leaves)
        walk, answer = bind(_walk, arguments), answers[0].tolist

        def predict() -> Sequence[float]:
            walk()
            return answer()  # type: ignore[no-any-return]

        return predict

    def _predict(self, X: Array) -> Array:
        return self.walk(X, with_leaves=False)[0]

    def _arguments_of_walk(self, X: Array, answers: Array, leaves: Array) -> tuple[Any, ...]:
        n_rows = max(1, min(len(X), _LANES, max(64, _BLOCK_CELLS // self.n_inputs)))
        inputs = np.empty((n_rows, 2 * self.n_inputs))
        scratch = (inputs, np.empty(inputs.shape, np.uint32), np.empty((_LANES, 4), np.int32))
        model = (self.roots, self.splits, self.thresholds, self.bitsets, self.values, self.base, self.link)
        return *model, *scratch, X, answers, leaves

    def _check(self) -> None:
        splits, n_leaves = self.splits, len(self.values)
        shapes = splits.shape == (len(self.thresholds), 4) and self.roots.shape[1] == 2 and self.bitsets.size
        require(shapes and 0 < self.n_inputs <= MAX_INPUTS, "the trees have the wrong form")
        children, (roots, outputs) = splits[:, LEFT:], self.roots.T
        ranges = (
            (splits[:, INPUT], 0, 2 * self.n_inputs),
            (splits[:, BITSET], 0, len(self.bitsets)),
            (children, -n_leaves, len(splits)),
            (roots, -n_leaves, len(splits)),
            (outputs, 0, self.n_outputs - self.values.shape[1] + 1),
        )
        sound = all(((low <= values) & (values < high)).all() for values, low, high in ranges)
        descending = ((children < 0) | (children > np.arange(len(splits))[:, None])).all()
        require(sound and descending, "the trees are out of bounds")
        require(
            np.isfinite(self.values).all() and np.isfinite(self.base).all(), "a leaf's value is not finite"
        )


_NODE, _ROW, _PAIR, _REACHED = range(4)  # a lane


@lean_kernel
def _walk(
    roots: Array,
    splits: Array,
    thresholds: Array,
    bitsets: Array,
    values: Array,
    base: Array,
    link: int,
    inputs: Array,
    bits: Array,
    lanes: Array,
    X: Array,
    answers: Array,
    leaves: Array,
) -> None:
    for first_row in range(0, len(X), len(inputs)):
        n_rows = min(len(inputs), len(X) - first_row)
        for row in range(n_rows):
            _spread(X, first_row + row, row, inputs, bits, 32 * bitsets.shape[1] * (len(bitsets) > 1))
            for output in range(len(base)):
                answers[first_row + row, output] = base[output]
        for first_tree in range(0, len(roots), len(lanes) // n_rows):
            n_pairs = n_rows * min(len(lanes) // n_rows, len(roots) - first_tree)
            # Flat loops over the pairs: nested ones would cost more than the descent when there is one row.
            n_lanes, tree, row = 0, first_tree, 0
            for pair in range(n_pairs):
                lane, root = np.uint64(n_lanes), roots[np.uint64(tree), 0]
                lanes[lane, _NODE], lanes[lane, _ROW], lanes[lane, _PAIR] = root, row, pair
                lanes[pair, _REACHED] = root
                n_lanes += root >= 0
                tree, row = (tree + 1, 0) if row + 1 == n_rows else (tree, row + 1)
            while n_lanes:
                n_lanes = _descend(splits, thresholds, bitsets, inputs, bits, lanes, n_lanes)
            for column in range(values.shape[1]):
                tree, row = first_tree, 0
                for pair in range(n_pairs):
                    leaf, at = np.uint32(~lanes[pair, _REACHED]), np.uint64(first_row + row)
                    answers[at, np.uint64(roots[np.uint64(tree), 1] + column)] += values[leaf, column]
                    if len(leaves):
                        leaves[at, np.uint64(tree)] = leaf
                    tree, row = (tree + 1, 0) if row + 1 == n_rows else (tree, row + 1)
        for row in range(first_row, first_row + n_rows):
            apply_link(link, answers, row)


@helper
def _spread(X: Array, source: int, row: int, inputs: Array, bits: Array, n_bits: int) -> None:
    """Write each value twice, for splits that send an absent one left and right, and find its bit."""
    for column in range(X.shape[1]):
        value = X[source, column]
        inputs[row, 2 * column] = value if value == value else -np.inf
        inputs[row, 2 * column + 1] = value
    for column in range(X.shape[1] if n_bits else 0):
        value = X[source, column]
        bit = value + FIRST_CATEGORY if 0 <= value < n_bits - FIRST_CATEGORY - 1 else UNKNOWN
        bits[row, 2 * column] = bits[row, 2 * column + 1] = int(bit if value == value else ABSENT)


@helper
def _descend(
    splits: Array, thresholds: Array, bitsets: Array, inputs: Array, bits: Array, lanes: Array, n_lanes: int
) -> int:
    """Move each lane down a level, and keep those that are not at a leaf. No branch depends on the data."""
    kept, with_categories = 0, len(bitsets) > 1
    for lane in range(n_lanes):
        node, row, pair = np.uint32(lanes[lane, _NODE]), np.uint32(lanes[lane, _ROW]), lanes[lane, _PAIR]
        place = np.uint32(splits[node, INPUT])
        left = np.int64(inputs[row, place] <= thresholds[node])
        if with_categories:
            bit = np.int64(bits[row, place])
            left |= np.int64(bitsets[np.uint32(splits[node, BITSET]), np.uint64(bit >> 5)]) >> (bit & 31) & 1
        child, at = splits[node, np.uint64(RIGHT - left)], np.uint64(kept)
        lanes[at, _NODE], lanes[at, _ROW], lanes[at, _PAIR] = child, row, pair
        lanes[np.uint32(pair), _REACHED] = child
        kept += child >= 0
    return kept
