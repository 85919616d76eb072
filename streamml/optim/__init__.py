"""Optimisers, learning-rate schedules and losses. Any loss goes with any optimiser."""

from streamml.optim import losses, schedulers
from streamml.optim.optimizers import SGD, AdaGrad, Adam, FTRLProximal, Momentum, NesterovMomentum, Optimizer

__all__ = [
    "SGD",
    "AdaGrad",
    "Adam",
    "FTRLProximal",
    "Momentum",
    "NesterovMomentum",
    "Optimizer",
    "losses",
    "schedulers",
]
