"""Decompositions and topic models, as River transformers."""

from streamml.decomposition.hdp import HDP
from streamml.decomposition.lsa import LSA
from streamml.decomposition.nmf import NMF
from streamml.decomposition.pca import PCA
from streamml.decomposition.topics import LDA, PLSA

__all__ = ["HDP", "LDA", "LSA", "NMF", "PCA", "PLSA"]
