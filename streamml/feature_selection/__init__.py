"""Transformers that keep the features worth learning from, and name them."""

from streamml.feature_selection.k_best import SelectKBest
from streamml.feature_selection.variance import VarianceThreshold

__all__ = ["SelectKBest", "VarianceThreshold"]
