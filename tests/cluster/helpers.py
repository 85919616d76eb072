import numpy as np
from scipy.spatial.distance import cdist

from streamml import Features

RAW = Features(scale=False)


def blobs(k, n_rows, d=2, seed=0):
    """Unit Gaussians about centres that are at least 12 apart: the rows, their clusters, and the centres."""
    rng = np.random.default_rng(seed)
    side = int(np.ceil(np.sqrt(k)))
    centres = 100 + rng.uniform(-1, 1, (k, d))
    centres[:, :2] += 14 * np.stack(np.divmod(np.arange(k), side), axis=1)
    labels = rng.integers(k, size=n_rows)
    return centres[labels] + rng.normal(size=(n_rows, d)), labels, centres


def fitted(model, X, w=None):
    model.learn_many(X, w)
    return model


def centres_of(model):
    return np.array([list(centre.values()) for centre in model.centers.values()])


def miss(model, centres):
    """How far the worst served true centre is from the model's nearest."""
    return cdist(centres, centres_of(model)).min(axis=1).max()
