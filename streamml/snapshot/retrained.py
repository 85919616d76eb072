"""Any scikit-learn-style estimator, kept fresh on a stream."""

from collections.abc import Iterator
from typing import Any

from streamml.core.errors import require
from streamml.features.settings import Features
from streamml.snapshot import recipe
from streamml.snapshot.buffers import Snapshot
from streamml.snapshot.classifier import SnapshotClassifier
from streamml.snapshot.coding import ORDINAL, SCALED, UNSCALED, Sample
from streamml.snapshot.core import SnapshotModel
from streamml.snapshot.fitting import Fit, fit_estimator
from streamml.snapshot.schedule import Schedule
from streamml.snapshot.targets import SnapshotClusterer, SnapshotRegressor

_TAKE_RAW_COLUMNS = (
    "sklearn.DecisionTree",
    "sklearn.ExtraTree",
    "sklearn.RandomForest",
    "sklearn.HistGradientBoosting",
    "lightgbm.",
    "xgboost.",
)


class Retrained(SnapshotModel):
    """Keeps a bounded snapshot of the stream, refits a copy of `estimator` on it, and swaps the result in.

    It is a classifier, a regressor or a clusterer, as the estimator is. Trees get absent values and
    categories as they are. Other estimators get standardised numbers and one-hot categories; with
    `Features(scale=False)`, and for DBSCAN, the numbers stay untouched.

    Parameters
    ----------
    estimator
        Anything with `fit` and `predict`. It is never changed itself.
    snapshot
        A `Window`, `Reservoir` or `Stratified`. A number is a window's size.
    schedule
        A `Schedule`. A number is its `every`.
    positive
        The positive label, unless the labels are a usual pair such as 0/1 or ham/spam.
    multiclass
        By default a classifier answers with False and True while the labels are a usual pair, and with the
        labels themselves otherwise. True or False fixes one of the two ways.

    Examples
    --------
    Logistic regression by SAGA (Defazio et al. 2014):

    >>> from sklearn.linear_model import LogisticRegression
    >>> model = Retrained(LogisticRegression(solver="saga", max_iter=1000), snapshot=1000)
    >>> for row in range(200):
    ...     model.learn_one({"price": row % 10, "site": "news"}, row % 10 > 4)
    >>> model.predict_one({"price": 8, "site": "never seen"}), model.describe()["refits"]
    (True, [55, 105])
    """

    multiclass: bool | None

    def __new__(cls, estimator: Any = None, *_args: Any, **_kwargs: Any) -> Any:
        return super().__new__(_BY_ROLE[recipe.role_of(estimator)] if cls is Retrained else cls)  # type: ignore[type-abstract]

    def __init__(
        self,
        estimator: Any,
        snapshot: Snapshot | int = 50_000,
        schedule: Schedule | int = 10_000,
        features: Features | None = None,
        positive: Any = None,
        multiclass: bool | None = None,
    ) -> None:
        if isinstance(self, SnapshotClassifier):
            SnapshotClassifier.__init__(self, features, positive, multiclass)
        else:
            require(positive is None and multiclass is None, "positive and multiclass are for classifiers")
            super().__init__(features)
            self.positive = self.multiclass = None
        self.estimator = recipe.as_recipe(estimator)
        name = recipe.name_of(estimator)
        scaled = self.features.scale and name != "sklearn.DBSCAN"
        self._style = ORDINAL if name.startswith(_TAKE_RAW_COLUMNS) else SCALED if scaled else UNSCALED
        self._configure(snapshot, schedule)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        names = {RetrainedRegressor: "Ridge", RetrainedClusterer: "DBSCAN"}
        yield {"estimator": recipe.Recipe(f"sklearn.{names.get(cls, 'LogisticRegression')}", {})}

    def _fit(self, sample: Sample) -> Fit:
        return fit_estimator(recipe.unfitted(self.estimator), sample)


class RetrainedClassifier(Retrained, SnapshotClassifier):
    """What `Retrained` gives for a classifier."""


class RetrainedRegressor(Retrained, SnapshotRegressor):
    """What `Retrained` gives for a regressor."""


class RetrainedClusterer(Retrained, SnapshotClusterer):
    """What `Retrained` gives for a clusterer."""


_BY_ROLE = {
    "classifier": RetrainedClassifier,
    "regressor": RetrainedRegressor,
    "clusterer": RetrainedClusterer,
}
