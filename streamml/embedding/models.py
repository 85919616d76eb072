"""Word2Vec and GloVe: two presets of one kernel."""

from collections.abc import Iterable

import numpy as np

from streamml.core.sizes import whole
from streamml.embedding import kernel
from streamml.embedding.base import WordVectors
from streamml.features.settings import Features
from streamml.optim.settings import within


class Word2Vec(WordVectors):
    """Skip-gram with negative sampling (Mikolov et al. 2013).

    For a word and a neighbour, it raises `log sigmoid(v[word] · c[neighbour])`, plus
    `log sigmoid(-v[word] · c[noise])` for each of `negative` words drawn by frequency to the power 3/4.

    Parameters
    ----------
    dimensions
        The length of a vector.
    window
        The furthest neighbour; each word draws its own reach up to this.
    sample
        Words more frequent than this are thinned out; 0 keeps all.
    min_count
        A word is learned from, and listed, from this occurrence on.
    lr
        A new word's learning rate. Each word's rate falls with its own errors.
    max_words
        The size of the vocabulary. When it is full, rare words give way.
    stop_words
        Words to leave out: "english", a list or None.
    features
        Its `text` names the columns to read; otherwise all but its `ignore` are read.

    Examples
    --------
    >>> model = Word2Vec(dimensions=8, window=2, sample=0)
    >>> model.learn_many(["pet cat purrs", "pet kitten purrs", "fast car honks", "fast van honks"] * 100)
    >>> model.most_similar("cat", 1)[0][0]
    'kitten'
    """

    def __init__(
        self,
        dimensions: int = 100,
        window: int = 5,
        negative: int = 5,
        sample: float = 1e-3,
        min_count: int = 5,
        lr: float = 0.15,
        max_words: int = 100_000,
        stop_words: str | Iterable[str] | None = None,
        features: Features | None = None,
        seed: int | None = 0,
    ) -> None:
        super().__init__(dimensions, window, min_count, lr, max_words, stop_words, features, seed)
        self.negative, self.sample = whole("negative", negative, 1, 100), within("sample", sample, high=1)
        self._configure(noise_size=10 * self.max_words, sample=self.sample, negative=self.negative)


class GloVe(WordVectors):
    """Weighted least squares on counts of co-occurrence (Pennington, Socher and Manning 2014).

    It lowers `sum(min(X / x_max, 1) ** alpha * (v[i] · c[j] + b[i] + b'[j] - log X) ** 2)`, where a pair of
    words `d` apart adds `1 / d` to its `X`. The table holds `max_pairs` counts, and rare pairs give way.
    Pairs are fitted as they stream by; `refine` goes over the table again. The other parameters are
    `Word2Vec`'s.

    Examples
    --------
    >>> model = GloVe(dimensions=8, window=2, max_pairs=1000)
    >>> model.learn_many(["pet cat purrs", "pet kitten purrs", "fast car honks", "fast van honks"] * 100)
    >>> model.refine(epochs=5)
    >>> model.vector("cat").shape
    (8,)
    """

    def __init__(
        self,
        dimensions: int = 100,
        window: int = 10,
        x_max: float = 100.0,
        alpha: float = 0.75,
        min_count: int = 5,
        lr: float = 0.1,
        max_words: int = 100_000,
        max_pairs: int = 4_000_000,
        stop_words: str | Iterable[str] | None = None,
        features: Features | None = None,
        seed: int | None = 0,
    ) -> None:
        super().__init__(dimensions, window, min_count, lr, max_words, stop_words, features, seed)
        self.x_max, self.alpha = within("x_max", x_max, open_ends="low"), within("alpha", alpha, high=1)
        self.max_pairs = whole("max_pairs", max_pairs, 1, 1 << 29)
        self._configure(max_pairs=self.max_pairs, sample=0.0, x_max=self.x_max, alpha=self.alpha)

    def refine(self, epochs: int = 1) -> None:
        """Fit every count in the table again, in random order, this many times."""
        for _ in range(whole("epochs", epochs, 0, 10_000)):
            with self._lock:
                self._counters[kernel.STEPS] += 1
                order = np.random.default_rng([self.seed, self._counters[kernel.STEPS]]).permutation(
                    self._pairs.used
                )
                tables, self._listing = (self._lexicon.directory, self._pairs.directory), None
                kernel.sweep_pairs(self._plan, self._weights(), *tables, self._scratch(), order)
