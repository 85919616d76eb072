"""Small streams with a known rule."""

import numpy as np
import pyarrow as pa

from streamml.base.protocol import PREDICT_THEN_LEARN, Events
from streamml.snapshot import Schedule


def shop(n_rows, seed=0):
    """Buying depends on the price on some sites, and on the price's absence; `noise` does nothing."""
    rng = np.random.default_rng(seed)
    price, site = rng.normal(size=n_rows), rng.integers(6, size=n_rows)
    absent = rng.random(n_rows) < 0.1
    score = np.where(absent, 3.0, np.where(site % 2, 4, -4) * price)
    table = pa.table(
        {"price": pa.array(price, mask=absent), "site": [f"s{s}" for s in site], "noise": rng.random(n_rows)}
    )
    return table, rng.random(n_rows) < 1 / (1 + np.exp(-score))


def once(n_rows):
    """One fit, on exactly the first so many rows."""
    return Schedule(every=10**9, first=n_rows, lag=0)


def prequential(model, table, y):
    """Each row's answer from just before it was learned."""
    encoded = model.encode(table.combine_chunks().to_batches()[0])
    model.admit(encoded)
    return model.run(encoded.data, Events.each_row(PREDICT_THEN_LEARN, np.asarray(y, float)))[:, 0]


def log_losses(chances, y):
    return -np.log(np.where(y, chances, 1 - chances))


def positive_chances(model, table):
    return model.predict_proba_many(table)["True"].to_numpy()
