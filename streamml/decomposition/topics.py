"""Topic models by stepwise EM: each mini-batch's expected counts are blended into the topics."""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.sizes import whole
from streamml.core.state import Part
from streamml.decomposition.base import DocumentModel
from streamml.decomposition.counts import Counts
from streamml.decomposition.topic_kernel import share_out, word_weights
from streamml.features.settings import Features
from streamml.optim.settings import within

FIRST_ROUNDS = 3  # of EM on the first mini-batch
FIRST_SMOOTHING = 0.1
DOCUMENTS_PER_HEAD_COUNT = 3000
RELEVANCE = 0.6  # Sievert and Shirley 2014: rank by P(word | topic) / P(word) ** (1 - RELEVANCE)


class TopicModel(DocumentModel):
    """A topic's count of a word is `eta + _scale * _table[word, topic]`, so forgetting touches one number."""

    _parts = {"_totals": Part(), "_scale": Part(), "_prior": Part(), "_head": Part()}
    _bayes_documents: ClassVar[bool] = True
    _bayes_topics: ClassVar[bool] = False
    n_documents: int | None = None

    def _configure(self, alpha: float, eta: float, learning_decay: float, learning_offset: float) -> None:
        self.eta = within("eta", eta, low=1e-9, high=1e6)
        self.learning_decay = within("learning_decay", learning_decay, high=1)
        self.learning_offset = within("learning_offset", learning_offset, low=1)
        self._totals, self._scale = np.zeros(self.n_components), 1.0
        self._prior = np.full(self.n_components, alpha)
        self._head = 0.0  # a new word's count in each topic, which fades as if it was there from the start

    def _step(self, counts: Counts, new_rows: Array) -> None:
        n_topics = self.n_components
        self._totals = np.maximum(self._totals - self._table[new_rows, :n_topics].sum(axis=0), 0.0)
        self._table[new_rows] = 0.0
        self._add(new_rows, np.full((len(new_rows), n_topics), self._head))
        if not self._n_learned:
            self._start(counts)
        self._blend(counts)

    def _start(self, counts: Counts) -> None:
        """Clusters of documents make far better first topics than random ones, which one pass never mends."""
        given = np.zeros((len(counts.words), self._table.shape[1]))
        given[:, : self.n_components] = counts.sparse().T @ counts.groups(self.n_components)
        given += FIRST_SMOOTHING * self._random().random(given.shape)  # parts topics that got no documents
        for _ in range(FIRST_ROUNDS):
            totals = given.sum(axis=0)[: self.n_components] + FIRST_SMOOTHING * len(given)
            weights = word_weights(given, np.arange(len(given)), 1.0, FIRST_SMOOTHING, totals, False)
            given = share_out(counts, weights, np.full(self.n_components, 1 / self.n_components), True, True)[
                1
            ]
        self._add(
            counts.words,
            given[:, : self.n_components] * ((self.n_documents or counts.num_rows) / counts.num_rows),
        )

    def _blend(self, counts: Counts) -> Array:
        """One step. Returns the words that each document gave to each topic."""
        weights = self._weights(counts.words, self._bayes_topics)
        shares, given = share_out(counts, weights, self._prior, self._bayes_documents, True)
        kept, gain = self._blending(counts.num_rows)
        self._scale *= kept
        if self._scale < 1e-50:
            self._table[: self._lexicon.used] *= self._scale
            self._totals, self._head, self._scale = self._totals * self._scale, self._head * self._scale, 1.0
        self._add(counts.words, given[:, : self.n_components] * (gain / self._scale))
        return shares

    def _blending(self, n_rows: int) -> tuple[float, float]:
        """The factors for the old counts and for the new ones of this many documents."""
        rate = (self.learning_offset + 1.0 + self._n_learned / self.batch_size) ** -self.learning_decay
        rate *= min(n_rows / self.batch_size, 1.0)
        return 1.0 - rate, rate * (self.n_documents or self._n_learned + n_rows) / n_rows

    def _add(self, words: Array, amounts: Array) -> None:
        self._table[words, : self.n_components] += amounts
        self._totals += amounts.sum(axis=0)

    def _sizes(self) -> Array:
        return self._scale * self._totals + self.eta * max(self._lexicon.used, 1)

    def _weights(self, words: Array, bayes: bool = False) -> Array:
        return word_weights(self._table, words, self._scale, self.eta, self._sizes(), bayes)

    def _transform(self, counts: Counts) -> Array:
        weights = self._weights(counts.words, self._bayes_topics)
        gamma = self._prior + share_out(counts, weights, self._prior, self._bayes_documents, False)[0]
        return gamma / gamma.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]

    def _strengths(self) -> Array:
        return np.maximum(self._totals - self._head * self._lexicon.used, 0.0)

    def _components(self) -> Array:
        return self._weights(np.arange(self._lexicon.used))[:, : self.n_components]

    def _word_scores(self) -> Array:
        chances = self._components()
        return chances / (chances @ self._sizes())[:, None] ** (1.0 - RELEVANCE)  # type: ignore[no-any-return]

    def _restored(self) -> None:
        super()._restored()
        sound = all(np.isfinite(part).all() and (part >= 0).all() for part in (self._totals, self._prior))
        require(sound and self._prior.any() and 0 < self._scale <= 1, "the topics' sizes are out of bounds")


class PLSA(TopicModel):
    """Probabilistic latent semantic analysis (Hofmann 1999) by online EM (Cappé and Moulines 2009).

    `P(word | document) = sum(P(word | topic) P(topic | document))`, by maximum likelihood. `eta` is added
    to each count. The other parameters are `LDA`'s.

    Examples
    --------
    >>> model = PLSA(n_components=2)
    >>> model.learn_many(["goal goal match", "vote vote party"] * 5)
    >>> sorted(model.top_words(2).values())
    [['goal', 'match'], ['vote', 'party']]
    """

    _bayes_documents = False

    def __init__(
        self,
        n_components: int = 10,
        eta: float = 0.05,
        learning_decay: float = 0.6,
        learning_offset: float = 4.0,
        batch_size: int = 256,
        max_words: int = 100_000,
        stop_words: str | Iterable[str] | None = "english",
        features: Features | None = None,
        seed: int | None = 0,
    ) -> None:
        super().__init__(n_components, batch_size, max_words, stop_words, features, seed)
        self._configure(1e-9, eta, learning_decay, learning_offset)


class LDA(TopicModel):
    """Latent Dirichlet allocation by online variational Bayes (Hoffman, Blei and Bach 2010).

    After mini-batch `t` of `B` documents, `lambda = (1 - rho) lambda + rho (eta + D / B * expected counts)`,
    with `rho = (learning_offset + t) ** -learning_decay`.

    Parameters
    ----------
    n_components
        The number of topics.
    alpha, eta
        The Dirichlet priors on a document's topics and a topic's words; by default `1 / n_components`.
    n_documents
        `D`. Leave it large even for a short stream: with small counts, variational Bayes feeds the
        largest topic.
    batch_size
        Documents wait until there are this many, or until `flush`.
    max_words
        The size of the vocabulary. When it is full, rare words give way.
    stop_words
        Words to leave out of texts: "english", a list or None.
    features
        Its `text` names the columns to read; otherwise all but its `ignore` are read.
    seed
        For the noise in the first topics.

    Examples
    --------
    >>> model = LDA(n_components=2)
    >>> model.learn_many(["the goal of the match, a late goal", "a vote for the party is a vote"] * 5)
    >>> sorted(model.top_words(1).values())
    [['goal'], ['vote']]
    >>> model.transform_one("unknown words")
    {0: 0.5, 1: 0.5}
    """

    _bayes_topics = True

    def __init__(
        self,
        n_components: int = 10,
        alpha: float | None = None,
        eta: float | None = None,
        learning_decay: float = 0.7,
        learning_offset: float = 4.0,
        n_documents: int = 1_000_000,
        batch_size: int = 256,
        max_words: int = 100_000,
        stop_words: str | Iterable[str] | None = "english",
        features: Features | None = None,
        seed: int | None = 0,
    ) -> None:
        super().__init__(n_components, batch_size, max_words, stop_words, features, seed)
        self.alpha = within("alpha", 1 / self.n_components if alpha is None else alpha, low=1e-9, high=1e6)
        self.n_documents = whole("n_documents", n_documents, 1, 10**15)
        self._configure(
            self.alpha, 1 / self.n_components if eta is None else eta, learning_decay, learning_offset
        )
        # Without a head start, a word could never leave the topic of its first document.
        self._head = 1.0 + self.n_documents / DOCUMENTS_PER_HEAD_COUNT
