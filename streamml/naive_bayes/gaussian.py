"""Naive Bayes for measurements."""

from streamml.features.settings import Features
from streamml.naive_bayes import kernel
from streamml.naive_bayes.core import MulticlassNB


class GaussianNB(MulticlassNB):
    """Within each class, each number is normal with its own mean and variance, as in scikit-learn.

    `var_smoothing` times the largest variance of any column is added to every variance. An absent
    number is left out of the product. Categories and words are counted as in `MultinomialNB`.

    >>> model = GaussianNB()
    >>> model.learn_many([{"kg": 4}, {"kg": 5}, {"kg": 25}, {"kg": 32}], ["cat", "cat", "dog", "dog"])
    >>> model.predict_one({"kg": 20})
    'dog'
    """

    def __init__(self, var_smoothing: float = 1e-9, features: Features | None = None) -> None:
        super().__init__(features)
        self.var_smoothing = var_smoothing
        self._configure(kernel.TEXTBOOK, var_smoothing=var_smoothing)
