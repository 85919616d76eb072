"""Linear models over hashed features, all on one kernel."""

from streamml.linear_model.binary import LinearSVM, LogisticRegression, Perceptron
from streamml.linear_model.rank_svm import RankSVM
from streamml.linear_model.regression import LinearRegression
from streamml.linear_model.softmax import SoftmaxRegression

__all__ = [
    "LinearRegression",
    "LinearSVM",
    "LogisticRegression",
    "Perceptron",
    "RankSVM",
    "SoftmaxRegression",
]
