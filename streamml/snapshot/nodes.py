"""One tree as a list of nodes, which is how libraries hand it over, and joining such trees."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.snapshot.predictor import EXPONENTIAL, IDENTITY, LOGISTIC, SOFTMAX
from streamml.snapshot.trees import BITSET, FIRST_CATEGORY, INPUT, LEFT, RIGHT, Trees

MAX_CATEGORY = 1 << 16
_OBJECTIVES = {
    IDENTITY: "regression regression_l1 huber fair quantile mape reg:squarederror reg:absoluteerror "
    "reg:pseudohubererror reg:quantileerror reg:squaredlogerror",
    LOGISTIC: "binary binary:logistic",
    SOFTMAX: "multiclass multi:softprob",
    EXPONENTIAL: "poisson gamma tweedie count:poisson reg:gamma reg:tweedie",
}
_LINKS = {name: link for link, names in _OBJECTIVES.items() for name in names.split()}


class Nodes(NamedTuple):
    """Node 0 is the root, and a split comes before the splits below it."""

    children: Array  # (nodes, 2); negative at a leaf
    columns: Array
    thresholds: Array  # left if at most this
    absent_left: Array
    values: Array  # (nodes, outputs), read at the leaves
    categories: Mapping[int, Array] = {}  # for a node that splits on categories, the bits that go left
    output: int = 0


def join(trees: Sequence[Nodes], n_inputs: int, base: Any, link: int) -> Trees:
    """The flat form of a sum of trees."""
    roots, splits, thresholds, values = [], [], [], []
    sets: list[Array] = []
    n_splits = n_leaves = 0
    for tree in trees:
        inner = tree.children[:, 0] >= 0
        numbers = np.where(inner, n_splits + inner.cumsum() - 1, -(n_leaves + (~inner).cumsum()))
        table = np.zeros((len(inner), 4), np.int32)
        table[:, INPUT] = 2 * tree.columns.astype(np.int64) + (tree.absent_left == 0)
        table[inner, LEFT : RIGHT + 1] = numbers[tree.children[inner]]
        table[list(tree.categories), BITSET] = len(sets) + 1 + np.arange(len(tree.categories))
        sets += tree.categories.values()
        roots.append((numbers[0], tree.output))
        splits.append(table[inner])
        thresholds.append(np.where(table[:, BITSET], np.nan, tree.thresholds)[inner])
        values.append(tree.values[~inner])
        n_splits, n_leaves = n_splits + len(splits[-1]), n_leaves + len(values[-1])
    owners = np.repeat(np.arange(len(sets)) + 1, [len(one) for one in sets])
    bitsets = bitset_table(len(sets), owners, np.concatenate([np.zeros(0, np.int64), *sets]))
    all_splits, all_thresholds, all_values = map(np.concatenate, (splits, thresholds, values))
    return Trees(n_inputs, np.array(roots), all_splits, all_thresholds, bitsets, all_values, base, link)


def link_of(objective: str) -> int:
    """The link that goes with an objective of LightGBM or XGBoost."""
    require(objective in _LINKS, f"trees with the objective {objective!r} have no flat form")
    return _LINKS[objective]


def set_bits(words: Array) -> Array:
    return np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little").nonzero()[0]


def category_bits(codes: Any, *also: int) -> Array:
    """The bits of these categories, and `ABSENT` if given."""
    return np.concatenate([np.asarray(codes, np.int64) + FIRST_CATEGORY, np.array(also, np.int64)])


def as_float32_sees(thresholds: Array) -> Array:
    """Thresholds `t` with `x <= t` wherever `float32(x) <= threshold`, for libraries that round inputs."""
    with np.errstate(over="ignore"):
        below = thresholds.astype(np.float32)
        below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
        middle = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
        return np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))


def bitset_table(n_sets: int, owners: Array, bits: Array) -> Array:
    """Bitsets 1 to `n_sets`, each with the bits that it owns, after the empty bitset 0."""
    highest = int(bits.max(initial=0))
    require(highest < MAX_CATEGORY, f"categories must be codes below {MAX_CATEGORY - FIRST_CATEGORY:,}")
    table = np.zeros((n_sets + 1, (highest + 1) // 32 + 1), np.uint32)
    np.bitwise_or.at(table, (owners, bits >> 5), (1 << (bits & 31)).astype(np.uint32))
    return table
