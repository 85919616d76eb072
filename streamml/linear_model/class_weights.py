"""Class weights, which multiply the sample weights."""

from collections.abc import Mapping
from typing import Any

from streamml.base.labels import plain
from streamml.core.errors import require
from streamml.optim.settings import within


def read_class_weight(class_weight: Mapping[Any, float] | None) -> dict[Any, float] | None:
    if class_weight is None:
        return None
    require(isinstance(class_weight, Mapping), "class_weight must be a dict of labels and their weights")
    return {
        plain(label): within("a class weight", weight, low=1e-12) for label, weight in class_weight.items()
    }
