"""Naive Bayes for raw columns of every kind."""

from typing import Any

from streamml.base.supervised import BinaryClassifier
from streamml.features.settings import Features
from streamml.naive_bayes import kernel
from streamml.naive_bayes.core import MulticlassNB, NaiveBayes


class MixedNB(MulticlassNB):
    """`GaussianNB` for numbers and `MultinomialNB` for categories and words, with no regard to units.

    Each class counts one row more than it has seen, and that row has the variance of the whole
    column: `variance = (squares in the class + column's variance) / (rows in the class + 1)`. So a
    class seen once is not certain of anything, and a column of large numbers does not blur the others.
    Wild numbers are tamed before they are counted, and the probabilities are calibrated as rows arrive.

    >>> model = MixedNB()
    >>> model.learn_many([{"kg": 4, "says": "meow"}, {"kg": 25, "says": "woof"}], ["cat", "dog"])
    >>> model.predict_one({"kg": 14, "says": "woof"})
    'dog'
    """

    def __init__(self, alpha: float = 1.0, features: Features | None = None) -> None:
        super().__init__(features)
        self.alpha = alpha
        self._configure(kernel.SHRUNK, alpha)


class BinaryMixedNB(NaiveBayes, BinaryClassifier):
    """`MixedNB` for a binary label, which is read as `LogisticRegression` reads it.

    >>> model = BinaryMixedNB(features=Features(text="body"))
    >>> model.learn_many([{"body": "win a prize"}, {"body": "lunch at noon"}], ["spam", "ham"])
    >>> model.predict_one({"body": "Win! A!"})
    True
    """

    def __init__(self, alpha: float = 1.0, features: Features | None = None, positive: Any = None) -> None:
        BinaryClassifier.__init__(self, features, positive)
        self.alpha = alpha
        self._configure(kernel.SHRUNK, alpha)
        self._make_room(0, 2)
