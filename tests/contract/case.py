"""How the contract suite drives a model. Each file in cases/ lists its family's `CASES`."""

import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from streamml.core import model_file


def mixed_rows(n_rows, seed):
    """Raw rows of several kinds with some values absent, and a hidden score for each."""
    rng = np.random.default_rng(seed)
    rows, scores = [], []
    for index in range(n_rows):
        price, site, app = rng.lognormal(3, 1), int(rng.integers(6)), int(rng.integers(12))
        row = {"price": price, "tiny": rng.normal() * 1e-6, "app": app, "site": f"s{site}"}
        row |= {"mobile": bool(rng.integers(2)), "late": rng.normal() if index > n_rows // 2 else None}
        rows.append({name: None if rng.random() < 0.1 else value for name, value in row.items()})
        scores.append(math.log(price) - 3 + (site % 3 - 1) + 0.3 * rng.normal())
    return rows, np.array(scores)


def numeric_rows(n_rows, seed):
    """Three blobs of positive numbers, with no value absent."""
    rng = np.random.default_rng(seed)
    blobs = rng.integers(3, size=n_rows)
    points = np.abs(5.0 + 4.0 * np.eye(3)[blobs] + rng.normal(size=(n_rows, 3)))
    return [dict(zip(("price", "b", "c"), point, strict=True)) for point in points.tolist()], blobs - 1.0


def text_rows(n_rows, seed):
    """Short texts in the column "text", about one of two subjects."""
    rng = np.random.default_rng(seed)
    subjects = rng.integers(2, size=n_rows)
    texts = [" ".join(f"w{word}" for word in 15 * subject + rng.integers(20, size=8)) for subject in subjects]
    return [{"text": text} for text in texts], 2.0 * subjects - 1.0


LABELS = {
    "binary": lambda scores: (scores > 0).tolist(),
    "multiclass": lambda scores: np.array(["low", "mid", "high"])[np.digitize(scores, [-0.5, 0.5])].tolist(),
    "regression": lambda scores: scores.tolist(),
}


@dataclass
class Case:
    """Subclass it for a model whose methods take other arguments."""

    name: str
    make: Callable  # a new model; keep its tables small, and its mini-batches and refits well under `n_rows`
    rows: Callable = mixed_rows
    labels: str | None = None  # a key of LABELS; by default the model's `target`, or no labels
    n_rows: int = 300
    bad_values: tuple = (("price", math.inf), ("price", "cheap"))  # each makes a row bad
    river_checks: bool = True
    tolerance: float = 0.0  # between answers for one row and for a batch; states must be equal regardless

    def stream(self, seed=0):
        """Dict rows and their labels, which are all None for a model that takes none."""
        rows, scores = self.rows(self.n_rows, seed)
        kind = self.labels or getattr(self.make(), "target", None)
        return rows, LABELS[kind](scores) if kind in LABELS else [None] * len(rows)

    def learn_one(self, model, x, y):
        model.learn_one(x) if y is None else model.learn_one(x, y)

    def learn_many(self, model, X, y):
        model.learn_many(X) if y[0] is None else model.learn_many(X, y)

    def ask_one(self, model, x):
        return getattr(model, f"{_question(model)}_one")(x)

    def ask_many(self, model, X):
        return getattr(model, f"{_question(model)}_many")(X)

    def trained(self, rows, labels, model=None):
        model = self.make() if model is None else model
        for x, y in zip(rows, labels, strict=True):
            self.learn_one(model, x, y)
        return model


def _question(model):
    return next(name for name in ("predict_proba", "predict", "transform") if hasattr(model, f"{name}_many"))


def as_table(rows):
    return pa.Table.from_pylist(rows)


def state(model):
    return model_file.dumps(model)


def all_cases():
    families = sorted(path.stem for path in Path(__file__).with_name("cases").glob("*.py"))
    return [
        case for name in families for case in importlib.import_module(f"tests.contract.cases.{name}").CASES
    ]
