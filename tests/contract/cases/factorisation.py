import math

import numpy as np

from streamml import Features, optim
from streamml.decomposition import HDP, LDA, LSA, NMF, PCA, PLSA
from streamml.embedding import GloVe, Word2Vec
from streamml.reco import ALS, FunkMF, HashedMF
from tests.contract.case import Case, numeric_rows, text_rows


def rating_rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    users, items = rng.integers(20, size=n_rows).tolist(), rng.integers(15, size=n_rows).tolist()
    rows = [
        {"user": None if rng.random() < 0.05 else user, "item": None if rng.random() < 0.05 else f"i{item}"}
        for user, item in zip(users, items, strict=True)
    ]
    return rows, np.sin(users) * np.cos(items) + 0.1 * rng.normal(size=n_rows)


class RecommenderCase(Case):
    def learn_one(self, model, x, y):
        model.learn_one(x.get("user"), x.get("item"), y)

    def ask_one(self, model, x):
        return model.predict_one(x.get("user"), x.get("item"))


def recommender(name, make):
    return RecommenderCase(name, make, rating_rows, bad_values=())


def on_text(model, **settings):
    """The vocabulary is too small for the texts, so words are evicted all the time."""
    settings |= {"max_words": 30, "features": Features(text="text")}
    return Case(model.__name__, lambda: model(**settings), text_rows, n_rows=200, bad_values=())


def on_counts(model, *bad):
    bad_values = tuple(("price", value) for value in (math.inf, "cheap", *bad))
    return Case(
        f"{model.__name__}-counts",
        lambda: model(2, batch_size=32, max_words=20),
        numeric_rows,
        n_rows=200,
        bad_values=bad_values,
    )


CASES = [
    recommender("FunkMF", lambda: FunkMF(max_ids=25)),
    recommender("FunkMF-clicks", lambda: FunkMF(loss=optim.losses.Log(), max_ids=100)),
    recommender("HashedMF", lambda: HashedMF(m=64)),
    recommender("ALS", lambda: ALS(n_factors=3, snapshot_size=100, refit_every=37)),
    Case("PCA", lambda: PCA(3, batch_size=32), tolerance=1e-12),
    on_text(LSA, n_components=2, batch_size=32),
    on_text(NMF, n_components=2, batch_size=32),
    on_text(PLSA, n_components=2, batch_size=32),
    on_text(LDA, n_components=2, batch_size=32),
    on_text(HDP, n_components=5, batch_size=40),
    on_counts(LSA),
    on_counts(NMF, -1.0),
    on_counts(LDA, -1.0),
    on_text(Word2Vec, dimensions=5, min_count=2, sample=0.01),
    on_text(GloVe, dimensions=5, min_count=2, max_pairs=200),
]
