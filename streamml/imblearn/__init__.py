"""Learning from rare positives by resampling, with probabilities brought back to the true base rate."""

from streamml.imblearn.random import EasyEnsemble, RandomOverSampler, RandomUnderSampler
from streamml.imblearn.smote import SMOTE

__all__ = ["SMOTE", "EasyEnsemble", "RandomOverSampler", "RandomUnderSampler"]
