"""The peers of each model, as steps that do the same job on ready dicts or on a NumPy array."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import StandardScaler

N_HASHED = 1 << 16  # few, in the peers' favour: their steps cost time for every column


class Peer(NamedTuple):
    """`start(X, y)` learns a first batch, and returns the step that is timed on later ones."""

    name: str
    reads: str  # "row" for one dict a call, "dicts" or "array"
    start: Callable[[Any, Any], Callable[[Any, Any], object]]


def row_step(model: Any, target: str, answer: str) -> Callable[[Any, Any], object]:
    """Answer for a dict and then learn it. River's models and streamml's are called alike."""
    ask, learn = getattr(model, f"{answer}_one", id), model.learn_one
    if target == "rating":
        return lambda x, y: (ask(x["user"], x["item"]), learn(x["user"], x["item"], y))
    return (lambda x, y: (ask(x), learn(x, y))) if target else (lambda x, y: (ask(x), learn(x)))


def river(
    make: Callable[[], Any], target: str, answer: str, prepare: Callable[[], Any] | None = None
) -> Peer:
    """`prepare` makes a transformer. It is called directly, as a pipeline would add to the peer's time."""

    def start(rows: Any, labels: Any) -> Callable[[Any, Any], object]:
        model = make()
        step = inner = row_step(model, target, answer)
        if prepare:
            first = prepare()
            observe = getattr(first, "learn_one", id)

            def step(x: Any, y: Any) -> None:
                observe(x)
                inner(first.transform_one(x), y)

        for x, y in zip(rows, labels, strict=True):
            model.learn_one(x, y) if target in ("classes", "binary") and not prepare else step(x, y)
        return step

    return Peer("River", "row", start)


def scikit(make: Callable[[], Any], answer: str, prepare: str = "", learns: bool = True) -> Peer:
    """Answer for a batch, and then `partial_fit` it, or `fit` it where there is no such method."""

    def start(X: Any, y: Any) -> Callable[[Any, Any], object]:
        model, convert = make(), _CONVERTERS[prepare]()
        learn, ask = getattr(model, "partial_fit", model.fit), getattr(model, answer, id)
        needs_classes = is_classifier(model) and hasattr(model, "partial_fit")
        learn(convert(X), y, **({"classes": np.unique(y)} if needs_classes else {}))

        def step(X: Any, y: Any) -> None:
            ask(X := convert(X))
            if learns:
                learn(X, y)

        return step

    name = type(make()).__module__.partition(".")[0].replace("sklearn", "scikit-learn")
    return Peer(name, "dicts" if prepare in ("hash", "words") else "array", start)


def _scaler() -> Callable[[Any], Any]:
    scaler = StandardScaler()
    return lambda X: scaler.partial_fit(X).transform(X)


def _words() -> Callable[[Any], Any]:
    words = HashingVectorizer(n_features=N_HASHED // 2, alternate_sign=False, norm=None)
    return lambda rows: words.transform([x["text"] for x in rows])


_CONVERTERS: dict[str, Callable[[], Callable[[Any], Any]]] = {
    "": lambda: np.asarray,
    "scale": _scaler,
    "hash": lambda: FeatureHasher(N_HASHED, alternate_sign=False).transform,
    "words": _words,
}


def word2vec() -> Peer:
    from gensim.models import Word2Vec

    def start(rows: Any, _: Any) -> Callable[[Any, Any], object]:
        model = Word2Vec([x["text"].split() for x in rows], sg=1, min_count=1, epochs=1, workers=1)
        return lambda rows, _: model.train(
            [x["text"].split() for x in rows], total_examples=len(rows), epochs=1
        )

    return Peer("gensim", "dicts", start)
