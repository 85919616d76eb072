"""Naive Bayes classifiers. Their counts merge exactly."""

from streamml.naive_bayes.gaussian import GaussianNB
from streamml.naive_bayes.mixed import BinaryMixedNB, MixedNB
from streamml.naive_bayes.multinomial import MultinomialNB

__all__ = ["BinaryMixedNB", "GaussianNB", "MixedNB", "MultinomialNB"]
