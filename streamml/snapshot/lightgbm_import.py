"""Reading LightGBM's text form, which lists splits and leaves apart just as `Trees` does."""

import re
from typing import Any

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.features.rows import starts_from_lengths
from streamml.snapshot.nodes import bitset_table, link_of, set_bits
from streamml.snapshot.predictor import LOGISTIC
from streamml.snapshot.trees import FIRST_CATEGORY, Trees

_CATEGORICAL, _ABSENT_LEFT = 1, 2  # bits of a split's decision_type
_ABSENT_IS_ZERO, _ZERO_IS_ABSENT = 0, 1  # in its next two bits


def import_lightgbm(model: Any) -> Trees:
    head, _, text = getattr(model, "booster_", model).model_to_string().partition("\nTree=")
    text = text.partition("end of trees")[0]

    def numbers(name: str, dtype: Any = np.int64) -> Array:
        """This field of every tree, end to end."""
        return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), dtype)

    header = dict(line.partition("=")[::2] for line in head.splitlines())
    objective, *options = header.get("objective", "custom").split()
    decisions, thresholds = numbers("decision_type"), numbers("threshold", float)
    absence, categorical = decisions >> 2 & 3, decisions & _CATEGORICAL > 0
    require("sqrt" not in options, "LightGBM's reg_sqrt has no flat form")
    require(not numbers("is_linear").any(), "LightGBM's linear_tree has no flat form")
    require((absence != _ZERO_IS_ABSENT).all(), "LightGBM's zero_as_missing has no flat form")

    n_leaves, n_sets = numbers("num_leaves"), numbers("num_cat")
    first_leaves, first_splits = starts_from_lengths(n_leaves)[:-1], starts_from_lengths(n_leaves - 1)[:-1]
    owners = np.repeat(np.arange(len(n_leaves)), n_leaves - 1)
    children = np.array([numbers("left_child"), numbers("right_child")])
    children += np.where(children < 0, -first_leaves[owners], first_splits[owners])
    absent_left = np.where(absence == _ABSENT_IS_ZERO, thresholds >= 0, decisions & _ABSENT_LEFT > 0)
    # A split on categories has, for its threshold, the number of a bitset within its tree.
    sets = np.where(categorical, 1 + starts_from_lengths(n_sets)[owners] + thresholds, 0)
    splits = np.column_stack([2 * numbers("split_feature") + ~absent_left, sets, *children])

    link, n_outputs = link_of(objective), int(header["num_tree_per_iteration"])
    factor = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    if "average_output" in header:
        factor /= len(n_leaves) // n_outputs
    outputs = np.arange(len(n_leaves)) % n_outputs + (link == LOGISTIC)
    return Trees(
        int(header["max_feature_idx"]) + 1,
        np.column_stack([np.where(n_leaves > 1, first_splits, ~first_leaves), outputs]),
        splits,
        np.where(categorical, np.nan, thresholds),
        _bitsets(numbers("cat_boundaries"), numbers("cat_threshold", np.uint32)),
        factor * numbers("leaf_value", float)[:, None],
        np.zeros(n_outputs + (link == LOGISTIC)),
        link,
    )


def _bitsets(boundaries: Array, words: Array) -> Array:
    sizes = np.diff(boundaries)
    starts, bits = 32 * starts_from_lengths(sizes[sizes > 0]), set_bits(words)  # each tree starts again at 0
    owners = np.searchsorted(starts, bits, "right")
    return bitset_table(len(starts) - 1, owners, bits - starts[owners - 1] + FIRST_CATEGORY)
