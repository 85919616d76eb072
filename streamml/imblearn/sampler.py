"""What the samplers share: the classifiers that they wrap, and the mix of classes that they aim for."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from streamml.base import labels
from streamml.base.protocol import Data, Encoded
from streamml.base.supervised import BinaryClassifier
from streamml.core.errors import require
from streamml.core.random import read_seed
from streamml.core.state import Part
from streamml.features.batches import Batch
from streamml.linear_model import LogisticRegression
from streamml.linear_model.rescored import Rescored
from streamml.optim.settings import within


class Sampler(Rescored):
    """Reads rows and labels as its classifier does. That classifier is the first of `models`."""

    _parts = {"models": Part(), "_seen": Part()}

    def __init__(
        self,
        classifier: BinaryClassifier | None = None,
        desired_dist: Mapping[Any, float] | None = None,
        seed: int | None = 0,
    ) -> None:
        classifier = LogisticRegression() if classifier is None else classifier
        usable = isinstance(classifier, BinaryClassifier) and classifier.target == "binary"
        require(
            usable,
            f"classifier must be one of streamml's binary classifiers, not {type(classifier).__name__}",
        )
        super().__init__(classifier.features, classifier.positive)
        self.models, self.seed = [classifier], read_seed(seed)
        self._encoder = classifier._encoder
        self.desired_dist = None if desired_dist is None else self._read_shares(desired_dist)
        shares = {
            self._labels.read_one(label)[0]: share for label, share in (self.desired_dist or {}).items()
        }
        self._odds = shares.get(1.0, 0.5) / shares.get(0.0, 0.5)
        self._seen = np.zeros(2, np.int64)

    @property
    def classifier(self) -> BinaryClassifier:
        return self.models[0]

    @property
    def encoding(self) -> Hashable:
        return self.classifier.encoding

    def describe(self) -> dict[str, Any]:
        with self._lock:
            counts = {"rows_learned": int(self._seen.sum()), "positives": int(self._seen[1])}
            return {**super().describe(), "classifier": type(self.classifier).__name__, **counts}

    def _read_shares(self, given: Mapping[Any, float]) -> dict[Any, float]:
        remedy = "desired_dist must give both classes a share, such as {False: 0.8, True: 0.2}"
        require(isinstance(given, Mapping), remedy)
        shares = {labels.plain(label): within("a share", share, 1e-6, 1) for label, share in given.items()}
        require(sorted(self._labels.read_one(label)[0] for label in shares) == [0.0, 1.0], remedy)
        return shares

    def _encode(self, batch: Batch) -> Encoded:
        return self.classifier._encode(batch)

    def _encode_one(self, x: Mapping[Any, Any]) -> tuple[Data, dict[str, str] | None]:
        return self.models[0]._encode_one(x)

    def _pack(self) -> dict[str, Any]:
        packed = super()._pack()
        packed["settings"]["classifier"] = self.classifier.clone()  # what it learned is in `models`
        return packed

    def _restored(self) -> None:
        super()._restored()
        require(((self._seen >= 0) & (self._seen < 1 << 60)).all(), "the counts of rows are out of bounds")
        usable = [isinstance(model, BinaryClassifier) and model.target == "binary" for model in self.models]
        sound = usable == [True] * getattr(self, "n_models", 1)
        require(sound and not any(map(self.classifier.differences, self.models)), "the classifiers differ")
        self.classifier._encoder = self._encoder
