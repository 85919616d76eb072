"""Recommenders that take one gradient step for each rating or click."""

from typing import Any

import numpy as np

from streamml.core.sizes import whole
from streamml.optim import AdaGrad, Optimizer
from streamml.optim.losses import BinaryLoss, Loss
from streamml.optim.settings import adopt, within
from streamml.reco import kernel
from streamml.reco.base import Recommender


def _or_default(optimizer: Optimizer | None, loss: Loss | None, forgetting: float) -> Optimizer:
    # The log loss has far smaller slopes than the squared loss.
    clicks = loss is not None and isinstance(adopt(loss, Loss), BinaryLoss)
    return optimizer or AdaGrad(lr=0.25, eps=0.5 if clicks else 5.0, forgetting=forgetting)


class FunkMF(Recommender):
    """Matrix factorisation with biases (Funk 2006; Koren, Bell and Volinsky 2009).

    `y = mean + b[user] + b[item] + p[user] · q[item]`. Ratings are standardised as they stream by, so any
    scale works. An unknown user or item adds nothing to the mean.

    Parameters
    ----------
    n_factors
        The length of `p` and `q`.
    optimizer
        By default, AdaGrad with mild forgetting.
    loss
        Squared by default. With `optim.losses.Log()` the labels are clicks, and predictions probabilities.
    l2
        The penalty on the factors.
    max_ids
        Room for users and items together. When it is full, the rarely seen give way.
    user, item
        Their columns in a batch.
    positive
        The label of a click, if the pair is not a usual one.
    seed
        For the factors' first values.

    Examples
    --------
    >>> model = FunkMF()
    >>> for _ in range(30):
    ...     for user, liked, disliked in [("ann", "alien", "amelie"), ("bo", "amelie", "alien")]:
    ...         model.learn_one(user, liked, 5)
    ...         model.learn_one(user, disliked, 1)
    >>> model.rank("bo", ["alien", "amelie", "unknown"])
    ['amelie', 'unknown', 'alien']
    """

    def __init__(
        self,
        n_factors: int = 10,
        optimizer: Optimizer | None = None,
        loss: Loss | None = None,
        l2: float = 0.02,
        max_ids: int = 1_000_000,
        user: str = "user",
        item: str = "item",
        positive: Any = None,
        seed: int | None = 0,
    ) -> None:
        super().__init__(n_factors, user, item, seed)
        self.optimizer = None if optimizer is None else adopt(optimizer, Optimizer)
        self.max_ids = whole("max_ids", max_ids, 2, 1 << 28)
        self.l2 = within("l2", l2, high=1e6)
        self._configure(_or_default(self.optimizer, loss, 0.002), loss, self.l2, positive, n_ids=self.max_ids)


class HashedMF(Recommender):
    """`FunkMF` with both factor matrices hashed into two vectors of length `m` (Weinberger et al. 2009).

    `M[i, j] = sum_k xi(k, i) xi'(k, j) u[h(k, i)] w[h'(k, j)]`, where `h` and `h'` are independent hashes
    and `xi` and `xi'` are signs. Two thirds of each vector hold the biases, hashed likewise, and a Bloom
    filter of `m` bytes tells unknown ids. Memory is the same for any number of users and items. The other
    parameters are `FunkMF`'s.

    Examples
    --------
    >>> model = HashedMF(m=1000)
    >>> for _ in range(10):
    ...     model.learn_one("ann", "alien", 5)
    ...     model.learn_one("ann", "amelie", 1)
    >>> model.rank("ann", ["amelie", "alien"])
    ['alien', 'amelie']
    """

    def __init__(
        self,
        n_factors: int = 10,
        m: int = 1 << 20,
        optimizer: Optimizer | None = None,
        loss: Loss | None = None,
        l2: float = 0.1,
        user: str = "user",
        item: str = "item",
        positive: Any = None,
        seed: int | None = 0,
    ) -> None:
        super().__init__(n_factors, user, item, seed)
        self.optimizer = None if optimizer is None else adopt(optimizer, Optimizer)
        self.m = whole("m", m, 2, 1 << 30)
        self.l2 = within("l2", l2, high=1e6)
        # Several ids add to each sum of squared gradients, so it has to forget faster.
        self._configure(_or_default(self.optimizer, loss, 0.01), loss, self.l2, positive, m=self.m)
        factors = self._table.reshape(2, self.m, -1)[:, self._plan.bias_room :, 0]
        factors[:] = kernel.START * np.random.default_rng(self.seed).standard_normal(factors.shape)
