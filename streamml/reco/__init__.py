"""Recommenders: matrix factorisation of ratings or clicks."""

from streamml.reco.als import ALS
from streamml.reco.online import FunkMF, HashedMF

__all__ = ["ALS", "FunkMF", "HashedMF"]
