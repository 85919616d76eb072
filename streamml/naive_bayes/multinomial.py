"""Naive Bayes for counts."""

from collections.abc import Mapping
from typing import Any

from river.base import tags

from streamml.base.protocol import Data, Encoded
from streamml.features.batches import Batch
from streamml.features.rows import Rows
from streamml.features.settings import Features
from streamml.naive_bayes import kernel
from streamml.naive_bayes.core import MulticlassNB
from streamml.stats.counts import refuse_negative


class MultinomialNB(MulticlassNB):
    """`P(feature | class) = (its count + alpha) / (the class's count + alpha * features seen)`.

    This is scikit-learn's model (McCallum and Nigam 1998). Numbers are counts, and a negative one is
    refused. A word counts each time it occurs and a category once. A feature never learned is left out.

    >>> model = MultinomialNB(features=Features(text="body"))
    >>> model.learn_many([{"body": "goal goal match"}, {"body": "vote poll"}], ["sport", "politics"])
    >>> model.predict_one({"body": "A late goal"})
    'sport'
    """

    _smallest_number = 0.0

    def __init__(self, alpha: float = 1.0, features: Features | None = None) -> None:
        super().__init__(features)
        self.alpha = alpha
        self._configure(kernel.COUNTS, alpha)

    def _more_tags(self) -> set[str]:
        return {tags.POSITIVE_INPUT}

    def _encode(self, batch: Batch) -> Encoded:
        rows, new_columns = self._encoder.rows(batch)
        refuse_negative(rows, self._encoder, _REMEDY)
        return Encoded(rows, new_columns)

    def _encode_one(self, x: Mapping[Any, Any]) -> tuple[Data, dict[str, str] | None]:
        encoded: tuple[Rows, dict[str, str] | None] = self._encoder.rows_one(x)
        refuse_negative(encoded[0], self._encoder, _REMEDY)
        return encoded


_REMEDY = "MultinomialNB needs counts; use MixedNB or GaussianNB"
