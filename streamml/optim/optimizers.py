"""The optimisers' settings. Their state lives in the model, so one object can serve many models.

In the equations `g` is the gradient for one weight `w`. Weights of absent features do not move.
"""

from typing import Any, ClassVar

from streamml.core.state import Settings
from streamml.optim import rules
from streamml.optim.schedulers import Schedule, Scheduler, as_rate, schedule_of
from streamml.optim.settings import within


class Optimizer(Settings):
    width: ClassVar[int]  # numbers stored for each weight, itself included
    sums_squares: ClassVar[bool] = False  # whether the second of them grows with the evidence seen
    lr: float | Scheduler
    rule: Any

    @property
    def schedule(self) -> Schedule:
        return schedule_of(self.lr)


class SGD(Optimizer):
    """`w -= lr g`.

    >>> from streamml import optim
    >>> optim.SGD(optim.schedulers.InverseScaling(0.1, power=1)).lr.get(9)
    0.01
    """

    width = 1

    def __init__(self, lr: float | Scheduler = 0.01) -> None:
        self.lr = as_rate(lr)
        self.rule = rules.SGDRule()


class AdaGrad(Optimizer):
    """`G = (1 - forgetting) G + g²; w -= lr g / sqrt(G + eps)` (Duchi et al. 2011).

    With `forgetting` above 0 the steps stop shrinking after about `1 / forgetting` updates of a
    weight, so the model keeps following drift.
    """

    width, sums_squares = 2, True

    def __init__(self, lr: float | Scheduler = 0.1, eps: float = 1e-8, forgetting: float = 0.0) -> None:
        self.lr = as_rate(lr)
        self.eps = within("eps", eps, open_ends="low")
        self.forgetting = within("forgetting", forgetting, high=1)
        self.rule = rules.AdaGradRule(self.eps, 1.0 - self.forgetting)


class Momentum(Optimizer):
    """`v = rho v + lr g; w -= v` (Polyak 1964)."""

    width = 2

    def __init__(self, lr: float | Scheduler = 0.1, rho: float = 0.9) -> None:
        self.lr = as_rate(lr)
        self.rho = within("rho", rho, high=1, open_ends="high")
        self.rule = rules.MomentumRule(self.rho)


class NesterovMomentum(Momentum):
    """`Momentum` with `g` taken at `w - rho v` (Sutskever et al. 2013)."""

    def __init__(self, lr: float | Scheduler = 0.1, rho: float = 0.9) -> None:
        super().__init__(lr, rho)
        self.rule = rules.NesterovRule(self.rho)


class Adam(Optimizer):
    """`m` and `v` are running means of `g` and `g²`; `w -= lr m / (sqrt(v) + eps)` (Kingma and Ba 2015).

    The bias correction uses the number of rows learned, which all weights share.
    """

    width = 3

    def __init__(
        self, lr: float | Scheduler = 0.1, beta_1: float = 0.9, beta_2: float = 0.999, eps: float = 1e-8
    ) -> None:
        self.lr = as_rate(lr)
        self.beta_1 = within("beta_1", beta_1, high=1, open_ends="high")
        self.beta_2 = within("beta_2", beta_2, high=1, open_ends="high")
        self.eps = within("eps", eps, open_ends="low")
        self.rule = rules.AdamRule(self.beta_1, self.beta_2, self.eps)


class FTRLProximal(Optimizer):
    """Follow the regularised leader (McMahan et al. 2013), whose `l1` sets weights to exactly zero.

    `z += g - w (sqrt(n + g²) - sqrt(n)) / alpha; n += g²`, and then
    `w = -sign(z) max(|z| - l1, 0) / ((beta + sqrt(n)) / alpha + l2)`.
    """

    width, sums_squares = 3, True

    def __init__(self, alpha: float = 0.05, beta: float = 1.0, l1: float = 0.0, l2: float = 1.0) -> None:
        self.alpha = self.lr = within("alpha", alpha, low=1e-12)
        self.beta = within("beta", beta)
        self.l1 = within("l1", l1)
        self.l2 = within("l2", l2)
        self.rule = rules.FTRLRule(max(self.beta, 1e-100), self.l1, self.l2)  # never divide by zero
