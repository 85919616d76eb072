"""A topic model that finds its own number of topics."""

from collections.abc import Iterable

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part
from streamml.decomposition.counts import Counts
from streamml.decomposition.topic_kernel import TINY, log_likelihood, share_out
from streamml.decomposition.topics import TopicModel
from streamml.features.settings import Features
from streamml.optim.settings import within

MAX_REFUSALS = 4  # of merges, in one round
POOLED = 8  # documents that make a new topic
MIN_SHARE = 1e-4  # of the tables: a topic below it is dropped


class HDP(TopicModel):
    """The hierarchical Dirichlet process topic model, learned online (Wang, Paisley and Blei 2011).

    A document's topics are `Dirichlet(alpha * beta)`. The corpus weights `beta` follow each topic's expected
    number of tables in the Chinese restaurant franchise, which stands in for the paper's document-level
    sticks, so the inner step is LDA's. Gradient steps alone leave duplicate topics. So each mini-batch,
    before it is learned, tests merging like topics and adding one for ill-fitted documents, and keeps the
    moves that raise its variational bound (after Bryant and Sudderth 2012).

    Parameters
    ----------
    n_components
        The most topics at any time. Those not in use get 0 in a transform.
    alpha
        How many topics a document mixes: more if larger.
    gamma
        How readily topics are added. The other parameters are `LDA`'s.

    Examples
    --------
    >>> model = HDP(batch_size=32, n_components=8)
    >>> model.learn_many(["goal match team goal", "vote party law vote", "star orbit moon star"] * 200)
    >>> model.n_topics, sorted(model.top_words(1).values())
    (3, [['goal'], ['star'], ['vote']])
    """

    _parts = {"_tables": Part()}

    def __init__(
        self,
        n_components: int = 50,
        alpha: float = 1.0,
        gamma: float = 1.0,
        eta: float = 0.05,
        learning_decay: float = 0.6,
        learning_offset: float = 1.0,
        batch_size: int = 256,
        max_words: int = 100_000,
        stop_words: str | Iterable[str] | None = "english",
        features: Features | None = None,
        seed: int | None = 0,
    ) -> None:
        super().__init__(n_components, batch_size, max_words, stop_words, features, seed)
        self.alpha, self.gamma = within("alpha", alpha, 1e-3, 1e6), within("gamma", gamma, 1e-9, 1e9)
        self._configure(self.alpha / self.n_components, eta, learning_decay, learning_offset)
        self._tables = np.ones(self.n_components)

    @property
    def n_topics(self) -> int:
        """The number of topics in use."""
        with self._lock:
            return int(np.count_nonzero(self._answering()._tables))

    def _due(self) -> int:
        return self.batch_size if self._n_learned else max(self.batch_size, min(8 * self.n_components, 2048))

    def _start(self, counts: Counts) -> None:
        """From every other document, as moves are tested on documents that are not learned yet."""
        super()._start(counts.take(np.arange(0, counts.num_rows, 2)))

    def _in_use(self) -> list[int]:
        return np.flatnonzero(self._tables).tolist()

    def _blend(self, counts: Counts) -> Array:
        from scipy.special import digamma

        unseen = counts if self._n_learned else counts.take(np.arange(1, counts.num_rows, 2))
        while unseen.num_rows and self._merge_topics(unseen):
            pass
        self._add_topic(unseen)
        shares, used = super()._blend(counts), self._in_use()
        kept, gain = self._blending(counts.num_rows)
        prior = self._prior[used]
        tables = prior * (digamma(prior + shares[:, used]) - digamma(prior)).sum(axis=0)
        self._tables[used] = kept * self._tables[used] + gain * tables + TINY
        for topic in used:
            if self._tables[topic] < MIN_SHARE * self._tables.sum():
                self._clear(topic)
        self._prior = self._prior_from(self._tables)
        return shares

    def _prior_from(self, tables: Array) -> Array:
        return self.alpha * tables / (tables.sum() + self.gamma)  # type: ignore[no-any-return]

    def _clear(self, topic: int) -> None:
        self._table[: self._lexicon.used, topic] = self._totals[topic] = self._tables[topic] = self._prior[
            topic
        ] = 0.0

    def _merge_topics(self, counts: Counts) -> bool:
        """Try the most alike pairs, and say whether any merged."""
        weights, used = self._weights(counts.words), np.array(self._in_use())
        bounds, shares = _bounds(counts, weights, self._prior)
        roots = np.sqrt(weights[:, used] / weights[:, used].sum(axis=0))
        firsts, seconds = np.triu_indices(len(used), 1)
        likeness = (roots.T @ roots)[firsts, seconds]
        # A pair of unlike topics that share their documents is one topic in two halves.
        usage = shares[:, used] / (np.linalg.norm(shares[:, used], axis=0) + TINY)
        likeness += (usage.T @ usage)[firsts, seconds]
        refusals = 0
        for pair in np.argsort(-likeness, kind="stable").tolist():
            both = used[[firsts[pair], seconds[pair]]]
            if refusals == MAX_REFUSALS:
                break
            if not self._tables[both].all():
                continue
            kept, lost = both[np.argsort(-self._tables[both], kind="stable")]
            affected = np.flatnonzero(shares[:, both].sum(axis=1) > 0.01 * shares.sum(axis=1))
            merged, prior, sizes = weights.copy(), self._prior.copy(), self._scale * self._totals[both]
            joint = self.eta + self._scale * self._table[counts.words[:, None], both].sum(axis=1)
            merged[:, kept] = joint / (sizes.sum() + self.eta * self._lexicon.used)
            prior[kept], prior[lost] = prior[both].sum(), 0.0
            new_bounds, new_shares = _bounds(counts.take(affected), merged, prior)
            if (new_bounds - bounds[affected]).sum() < np.log(self.gamma):
                refusals += 1
                continue
            weights, bounds[affected], shares[affected], self._prior = merged, new_bounds, new_shares, prior
            for amounts in (self._table[: self._lexicon.used].T, self._totals, self._tables):
                amounts[kept] += amounts[lost]
            self._clear(lost)
        return len(self._in_use()) < len(used)

    def _add_topic(self, counts: Counts) -> None:
        """Pool an ill-fitted document with those most like it, and try that as a topic on the others."""
        if self._tables.all() or counts.num_rows < 4 * POOLED:
            return
        topic, weights, matrix = int(self._tables.argmin()), self._weights(counts.words), counts.sparse()
        bounds = _bounds(counts, weights, self._prior)[0]
        worst = np.argsort(bounds / (matrix.sum(axis=1) + TINY), kind="stable")[
            self._random().integers(POOLED)
        ]
        order = np.argsort(-counts.likeness()[worst], kind="stable")
        pooled, others = order[: 2 * POOLED : 2], np.delete(order, np.s_[: 2 * POOLED : 2])
        amounts = matrix[pooled].sum(axis=0)
        weights[:, topic] = (amounts + self.eta) / (amounts.sum() + self.eta * self._lexicon.used)
        tables = self._tables.copy()
        tables[topic] = tables.sum() * POOLED / counts.num_rows
        prior = self._prior_from(tables)
        if (_bounds(counts.take(others), weights, prior)[0] - bounds[others]).sum() > -np.log(self.gamma):
            self._table[counts.words, topic] = amounts / self._scale
            self._totals[topic], self._tables, self._prior = amounts.sum() / self._scale, tables, prior

    def _restored(self) -> None:
        super()._restored()
        sound = np.isfinite(self._tables).all() and np.array_equal(self._tables > 0, self._prior > 0)
        require(sound and self._tables.min() >= 0, "the topics' weights are out of bounds")


def _bounds(counts: Counts, weights: Array, prior: Array) -> tuple[Array, Array]:
    """Each document's variational lower bound on its log likelihood, and the words it gives to each topic."""
    from scipy.special import digamma, gammaln

    shares, used = share_out(counts, weights, prior, True, False)[0], np.flatnonzero(prior)
    gamma = prior[used] + shares[:, used]
    expected_logs, theta = (
        digamma(gamma) - digamma(gamma.sum(axis=1))[:, None],
        np.zeros((len(gamma), weights.shape[1])),
    )
    theta[:, used] = np.exp(expected_logs)
    each_topic = gammaln(gamma) - gammaln(prior[used]) - shares[:, used] * expected_logs
    divergence = gammaln(gamma.sum(axis=1)) - gammaln(prior.sum()) - each_topic.sum(axis=1)
    return log_likelihood(counts, weights, theta) - divergence, shares
