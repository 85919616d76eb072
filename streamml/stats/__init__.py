"""One-pass, mergeable statistics with their p-values, cumulative or over a window."""

from streamml.stats.anova import ANOVA
from streamml.stats.chi_squared import ChiSquared
from streamml.stats.regression_f import RegressionF
from streamml.stats.variance import Var

__all__ = ["ANOVA", "ChiSquared", "RegressionF", "Var"]
