"""The outcome of one fit: everything needed to answer for raw columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import InputError, require
from streamml.core.state import Settings
from streamml.snapshot.coding import Coding, Sample, make_coding
from streamml.snapshot.fitting import Fit
from streamml.snapshot.predictor import Predictor, typed

# A snapshot's row: the label, the sample weight, another model's answer if there is one, then the columns.
Y, W, OTHER, HEAD = range(4)
_LEAST_PROBABILITY = 1e-4  # in losses that compare models, so that no single row decides


class Job(NamedTuple):
    """A snapshot as it was when a fit began."""

    rows: Array
    weights: Array
    categorical: list[bool]
    position: int  # rows learned by then


class Fitted(Settings):
    """Never changes once made. `classes` holds the model's own index of each output, if it classifies."""

    def __init__(
        self,
        coding: Coding,
        predictor: Predictor,
        classes: Array,
        importances: Array,
        facts: dict[str, Any],
        position: int,
    ) -> None:
        self.coding, self.predictor, self.facts, self.position = coding, predictor, dict(facts), int(position)
        self.classes, self.importances = typed(classes, np.int64, 1), typed(importances, np.float64, 1)
        sound = isinstance(coding, Coding) and isinstance(predictor, Predictor)
        sound = sound and all(isinstance(name, str) for name in self.facts)
        sound = sound and (predictor.n_inputs, predictor.n_outputs) == (
            coding.n_inputs,
            len(self.classes) or 1,
        )
        require(
            sound and (np.diff(self.classes, prepend=-1) > 0).all(), "the fitted model's parts do not match"
        )

    def predict(self, raw: Array) -> Array:
        return self.predictor._predict(self.coding.apply(raw))

    def losses(self, rows: Array) -> Array:
        """The log loss or squared error for each of a snapshot's rows."""
        answers = self.predict(rows[:, HEAD:])
        if not len(self.classes):
            return (answers[:, 0] - rows[:, Y]) ** 2  # type: ignore[no-any-return]
        chances = (answers * (self.classes == rows[:, Y, None])).sum(axis=1)
        return -np.log(np.maximum(chances, _LEAST_PROBABILITY))  # type: ignore[no-any-return]


def fit_job(job: Job, classifies: bool, style: int, fit: Callable[[Sample], Fit]) -> Fitted:
    """Code the job's rows in this style, and fit on them."""
    y, classes = job.rows[:, Y].copy(), np.zeros(0)
    if classifies:
        classes, y = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("the snapshot holds only one class")
    require(job.categorical, "the snapshot holds no column with a value")
    w = job.rows[:, W] * job.weights
    w = w / w.max()
    raw = Sample(job.rows[:, HEAD:], y, w / w.mean(), len(classes), np.flatnonzero(job.categorical).tolist())
    coding = make_coding(style, raw)
    coded = raw.categorical if coding.ordinal else []
    predictor, importances, facts = fit(raw._replace(X=coding.apply(raw.X), categorical=coded))
    shares = np.zeros(0) if importances is None else coding.by_column(np.nan_to_num(importances))
    return Fitted(coding, predictor, classes, shares / (shares.sum() or 1.0), facts, job.position)
