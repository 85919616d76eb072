"""Random under-sampling and over-sampling, and an ensemble of under-sampled learners."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from streamml.base.protocol import LEARN, PREDICT, PREDICT_THEN_LEARN, Data, Events
from streamml.base.supervised import BinaryClassifier
from streamml.core.arrays import Array
from streamml.core.jit import bind, lean_kernel
from streamml.core.random import random_bits, uniform
from streamml.core.sizes import whole
from streamml.imblearn.sampler import Sampler


class RandomSampler(Sampler):
    """Each model learns each row with its weight times a random whole number."""

    _over: bool
    _draw_one: tuple[Array, Callable[[], None]] | None = None

    def _chances(self, data: Data, events: Events) -> Array:
        weights = np.empty((len(self.models), len(events.y)))
        _draw(self._over, self._odds, self.seed, self._seen, events.actions, events.y, events.w, weights)
        asked = events._replace(actions=events.actions | PREDICT)
        pairs = zip(self.models, weights, strict=True)
        return np.array([model.run(data, asked._replace(w=w))[:, 0] for model, w in pairs])

    def _chances_one(self, data: Data, event: Events, action: int, y: float) -> Sequence[float]:
        if action == PREDICT:
            return [model._run_one(data, PREDICT, 0.0, 0.0, ())[0] for model in self.models]
        if self._draw_one is None:
            weights = np.empty((len(self.models), 1))
            arguments = (self._over, self._odds, self.seed, self._seen, *event[1:4], weights)
            self._draw_one = weights[:, 0], bind(_draw, arguments)
        self._draw_one[1]()
        pairs = zip(self.models, self._draw_one[0].tolist(), strict=True)
        return [model._run_one(data, PREDICT_THEN_LEARN if w else PREDICT, y, w, ())[0] for model, w in pairs]

    def _restored(self) -> None:
        super()._restored()
        self._draw_one = None


class RandomUnderSampler(RandomSampler):
    """Skips rows of the commoner class at random, so that the classifier sees `desired_dist`.

    Parameters
    ----------
    classifier
        Any of streamml's binary classifiers; `LogisticRegression()` by default. It is trained in place.
    desired_dist
        Each class's share, such as `{False: 0.8, True: 0.2}`; half and half by default.

    Examples
    --------
    >>> model = RandomUnderSampler()
    >>> for row in range(5000):
    ...     model.learn_one({"site": "news"}, row % 50 == 0)
    >>> model.classifier.n_iterations < 300, round(model.predict_proba_one({"site": "news"})[True], 2)
    (True, 0.02)
    """

    _over = False


class RandomOverSampler(RandomSampler):
    """Draws each row of the rarer class several times, so that the classifier sees `desired_dist`.

    The copies of a row are learned in one step, with their weights added up: a run of equal rows would
    throw an online learner off. The settings are `RandomUnderSampler`'s.
    """

    _over = True


class EasyEnsemble(RandomSampler):
    """The mean log odds of `n_models` classifiers, each under-sampled on its own (after Liu et al. 2009).

    Together they use more of the commoner class than one does. The other settings are `RandomUnderSampler`'s.
    """

    _over = False

    def __init__(
        self,
        classifier: BinaryClassifier | None = None,
        n_models: int = 10,
        desired_dist: Mapping[Any, float] | None = None,
        seed: int | None = 0,
    ) -> None:
        super().__init__(classifier, desired_dist, seed)
        self.n_models = whole("n_models", n_models, 1, 1000)
        self.models += [self.classifier.clone() for _ in range(self.n_models - 1)]


@lean_kernel
def _draw(
    over: bool, odds: float, seed: int, seen: Array, actions: Array, y: Array, w: Array, weights: Array
) -> None:
    for event in range(len(actions)):
        rate, stream = 0.0, random_bits(seed, seen[0] + seen[1])
        if actions[event] & LEARN:
            own = int(y[event])
            seen[own] += 1
            # How many times as common as it is this class should be, beside the other.
            shortfall = (odds if own else 1.0 / odds) * seen[1 - own] / seen[own] if seen[1 - own] else 1.0
            rate = max(shortfall, 1.0) if over else min(shortfall, 1.0)
        for model in range(len(weights)):
            weights[model, event] = w[event] * np.floor(rate + uniform(stream, model)) if rate else 0.0
