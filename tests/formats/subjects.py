"""Everything that can be saved, as contract cases: the models, and the metrics and statistics too."""

import numpy as np

from streamml import Features, cluster, imblearn, metrics, optim, snapshot, stats
from streamml.linear_model import LinearRegression, LogisticRegression
from tests.contract.case import Case, all_cases


class AccumulatorCase(Case):
    """A row holds the arguments of `update`, in order."""

    def learn_one(self, model, x, y):
        model.update(*x.values())

    def learn_many(self, model, X, y):
        model.update_many(*(column.to_pylist() for column in X.columns))

    def ask_one(self, model, x):
        return [model.get(), getattr(model, "p_value", None)]

    ask_many = ask_one


class ScorerCase(AccumulatorCase):
    def learn_one(self, model, x, y):
        model.update_many(np.array([x["a"]], float), np.array([[x["b"]]], float), np.ones(1))

    def learn_many(self, model, X, y):
        for x in X.to_pylist():
            self.learn_one(model, x, None)


_DRAWS = {
    "truth": lambda score: score > 0,
    "probability": lambda score: round(1 / (1 + 2**-score), 3),
    "number": lambda score: round(score, 3),
    "size": lambda score: round(abs(score), 3),
    "code": lambda score: round(abs(score)),
    "word": lambda score: "abcdefgh"[round(abs(score))],
}


def accumulators(cls, *kinds, **settings):
    """One over all rows and one over a window."""

    def rows(n_rows, seed):
        scores = np.random.default_rng(seed).normal(size=(n_rows, 3))
        pairs = (scores[:, :2] + scores[:, 2:]).clip(-7, 7).tolist()
        return [{n: _DRAWS[kind](s) for n, kind, s in zip("ab", kinds, p, strict=False)} for p in pairs], None

    name = "-".join([cls.__name__, *settings.values()])
    if cls is cluster.AdjustedRand:
        return [ScorerCase(name, cls, rows, n_rows=60)]
    return [
        AccumulatorCase(name, lambda: cls(**settings), rows, n_rows=60),
        AccumulatorCase(f"{name}-window", lambda: cls(**settings, window=25), rows, n_rows=60),
    ]


_TINY = Features(bits=6)
_REFITS = {"snapshot": 60, "schedule": snapshot.Schedule(first=70)}
_OPTIMIZERS = [
    optim.SGD(optim.schedulers.InverseScaling(0.1)),
    optim.Momentum(optim.schedulers.StepDecay(0.01)),
    optim.NesterovMomentum(optim.schedulers.ExponentialDecay(0.01)),
    optim.Adam(),
    optim.FTRLProximal(),
]
ACCUMULATORS = [
    *accumulators(metrics.ROCAUC, "truth", "probability"),
    *accumulators(metrics.PRAUC, "truth", "probability"),
    *accumulators(metrics.LogLoss, "truth", "probability"),
    *accumulators(metrics.Accuracy, "word", "word"),
    *accumulators(metrics.ConfusionMatrix, "word", "word"),
    *accumulators(metrics.MAE, "number", "number"),
    *accumulators(metrics.RMSE, "number", "number"),
    *accumulators(stats.ChiSquared, "word", "word"),
    *accumulators(stats.ChiSquared, "size", "word", form="counts"),
    *accumulators(stats.ANOVA, "number", "word"),
    *accumulators(stats.RegressionF, "number", "number"),
    *accumulators(stats.Var, "number"),
    *accumulators(cluster.AdjustedRand, "code", "code"),
]
# What the contract suite covers through a sibling, but a file names.
SIBLINGS = [
    Case("RandomUnderSampler", lambda: imblearn.RandomUnderSampler(LogisticRegression(features=_TINY))),
    Case("DecisionTreeRegressor", lambda: snapshot.DecisionTreeRegressor(**_REFITS)),
    Case("RandomForestClassifier", lambda: snapshot.RandomForestClassifier(2, **_REFITS)),
    Case("GradientBoostingClassifier", lambda: snapshot.GradientBoostingClassifier(3, **_REFITS)),
    *(
        Case(f"LinearRegression-{type(rule).__name__}", lambda o=rule: LinearRegression(o, features=_TINY))
        for rule in _OPTIMIZERS
    ),
]
SUBJECTS = {case.name: case for case in [*all_cases(), *SIBLINGS, *ACCUMULATORS]}
