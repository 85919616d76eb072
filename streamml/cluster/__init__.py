"""Clustering of streams: k-means, ISODATA, Gaussian mixtures, and the choice of k."""

from streamml.cluster.gap import GapStatistic, gap_statistic
from streamml.cluster.isodata import ISODATA
from streamml.cluster.k_means import MiniBatchKMeans
from streamml.cluster.mixture import GaussianMixture
from streamml.cluster.quality import AdjustedRand

__all__ = ["ISODATA", "AdjustedRand", "GapStatistic", "GaussianMixture", "MiniBatchKMeans", "gap_statistic"]
