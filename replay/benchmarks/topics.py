"""Decompositions and word vectors beside scikit-learn and gensim, on one thread.

`python -m replay.benchmarks.topics [pca] [factors] [lda] [planted] [vectors]`
"""

import collections
import functools
import re
import sys
import time
import warnings

import numpy as np
import pyarrow.parquet
from scipy import sparse, stats
from sklearn import datasets
from sklearn import decomposition as sk
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from threadpoolctl import threadpool_limits

from replay.benchmarks.harness import DATA, best_seconds, show, show_ratio
from replay.corpora import components_by_column, planted_topics, worst_overlap
from streamml.decomposition import HDP, LDA, LSA, NMF, PCA, PLSA
from streamml.embedding import GloVe, Word2Vec


@functools.cache
def news():
    """The training texts, their groups and their counts, and the counts of 2,000 test texts."""
    table = pyarrow.parquet.read_table(DATA / "text" / "20news.parquet").to_pandas()
    train, test = table[table.split == "train"], table[table.split == "test"]
    counter = CountVectorizer(stop_words="english", min_df=5, max_df=0.5)
    counts = sparse.csr_array(counter.fit_transform(train.text))
    return train.text.tolist(), train.group.tolist(), counts, counter.transform(test.text[:2000])


def timed(work):
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def fitted(model, X):
    model.learn_many(X)
    model.flush()
    return model


def fit_seconds(make, X):
    """A fitted model and its time, once its kernels are loaded."""
    fitted(make(), X[:700])
    return timed(lambda: fitted(make(), X))


def verdict(met):
    return "met" if met else "missed"


def pca():
    rng = np.random.default_rng(0)
    shapes = {
        f"{n:,} x {d:,}": rng.normal(size=(n, d)) / np.arange(1, d + 1) ** 0.3 @ rng.normal(size=(d, d))
        for n, d in ((200_000, 12), (50_000, 100), (4_000, 1_000))
    }
    for name, X in {"digits": datasets.load_digits().data, **shapes}.items():

        def ours(X=X):
            model = PCA(10)
            model.learn_many(X)
            return model.components[:, np.argsort(list(map(int, model.names)))]

        share = (X @ ours().T).var(axis=0).sum() / np.linalg.eigvalsh(np.cov(X.T, bias=True))[-10:].sum()
        show(f"PCA, {name}", f"{share:.2%} of exact PCA's variance", "target: 99%", verdict(share >= 0.99))
        peers = [
            sk.IncrementalPCA(10, batch_size=size) for size in ((200, 2000) if X.shape[1] < 500 else (100,))
        ]
        theirs = min(best_seconds(functools.partial(peer.fit, X), 2) for peer in peers)
        show_ratio(f"PCA, {name}", best_seconds(ours), "IncrementalPCA", theirs, 1)


def residual(X, weights, components):
    explained = (
        2 * ((X @ components.T) * weights).sum() - ((weights.T @ weights) * (components @ components.T)).sum()
    )
    return np.sqrt(sparse.csr_array(X).power(2).sum() - explained)


def factors():
    texts, _, counts, _ = news()
    matrices = {
        "20 Newsgroups tf-idf": (TfidfTransformer().fit_transform(counts), 20),
        "20 Newsgroups raw counts": (counts.astype(float), 20),
        "digits": (datasets.load_digits().data, 10),
    }
    for name, (X, k) in matrices.items():
        for make, peer in (LSA, sk.TruncatedSVD(k, random_state=0)), (NMF, sk.NMF(k, random_state=0)):
            model, seconds = fit_seconds(functools.partial(make, k), X)
            weights, theirs = timed(functools.partial(peer.fit_transform, X))
            ours = residual(X, model.transform_many(X), components_by_column(model, X.shape[1]))
            excess, job = ours / residual(X, weights, peer.components_) - 1, f"{make.__name__}, {name}"
            show(job, f"error {excess:+.2%} against scikit-learn's", "target: 2%", verdict(excess <= 0.02))
            show_ratio(job, seconds, type(peer).__name__, theirs)
    vectorizer = TfidfVectorizer(stop_words="english", sublinear_tf=True)
    theirs = timed(lambda: sk.TruncatedSVD(20).fit(vectorizer.fit_transform(texts)))[1]
    show_ratio("LSA, from text", fit_seconds(lambda: LSA(20), texts)[1], "TruncatedSVD", theirs)


def perplexity(topics, test):
    """Document completion: half of each text's words give its topics, and the other half are predicted."""
    topics = (topics + 1e-12) / (topics + 1e-12).sum(axis=1, keepdims=True)
    entries = test.tocoo()
    seen = np.random.default_rng(0).binomial(entries.data, 0.5)
    chances, mixtures = topics.T[entries.col], np.ones((test.shape[0], len(topics)))
    adder = sparse.csr_array((seen, (entries.row, np.arange(len(seen)))), (test.shape[0], len(seen)))
    for _ in range(20):
        joint = mixtures[entries.row] * chances
        mixtures = 0.05 + adder @ (joint / joint.sum(axis=1, keepdims=True))
    mixtures /= mixtures.sum(axis=1, keepdims=True)
    likelihoods = (mixtures[entries.row] * chances).sum(axis=1)
    return np.exp(-np.average(np.log(likelihoods), weights=entries.data - seen))


def lda():
    texts, _, counts, test = news()
    settings = {"learning_method": "online", "random_state": 0}
    grid = [(128, counts.shape[0]), (128, 10**6), (512, 10**6)]
    peers = [
        sk.LatentDirichletAllocation(20, batch_size=size, total_samples=n, **settings) for size, n in grid
    ]
    times = [timed(functools.partial(peer.partial_fit, counts))[1] for peer in peers]
    theirs = min(perplexity(peer.components_, test) for peer in peers)
    show("scikit-learn's online LDA, one pass", f"perplexity {theirs:,.0f}")
    for make in (functools.partial(LDA, 20), functools.partial(PLSA, 20), HDP):
        model, seconds = fit_seconds(make, counts)
        name, in_use = type(model).__name__, list(model.top_words(1))
        ours = perplexity(components_by_column(model, counts.shape[1])[in_use], test)
        show(
            f"{name}, {len(in_use)} topics",
            f"perplexity {ours:,.0f}",
            verdict(ours <= theirs) * (name == "LDA"),
        )
        show_ratio(f"{name}, from counts", seconds, "scikit-learn", min(times), 2 if name == "LDA" else None)
    peer = sk.LatentDirichletAllocation(20, batch_size=256, **settings)
    theirs = timed(
        lambda: peer.partial_fit(CountVectorizer(stop_words="english", min_df=5).fit_transform(texts))
    )
    show_ratio("LDA, from text", fit_seconds(lambda: LDA(20), texts)[1], "scikit-learn", theirs[1], 2)


def planted():
    for seed, (k, n_words, length) in enumerate([(4, 300, 40), (12, 1500, 80), (25, 2500, 120)], 100):
        topics, counts = planted_topics(k, n_words, 5000, length, seed=seed)
        models = [fitted(model, counts) for model in (PLSA(k), LDA(k), HDP())]
        overlaps = [f"{type(model).__name__} {worst_overlap(topics, model):.2f}" for model in models]
        show(f"{k} planted topics", "worst overlap:", *overlaps, f"HDP finds {models[-1].n_topics}")


def vectors():
    import gensim
    from gensim.test.utils import datapath

    texts, groups = (part[:6000] for part in news()[:2])
    documents = [re.findall(r"[^\W_]+", text.lower()) for text in texts]
    uses = collections.defaultdict(collections.Counter)
    for words, group in zip(documents, groups, strict=True):
        for word in set(words):
            uses[word][group] += 1
    words = sorted(uses, key=lambda word: (-uses[word].total(), word))[:6000]
    homes = np.array([uses[word].most_common(1)[0][0] for word in words])
    asked = [at for at, word in enumerate(words) if 2 * uses[word][homes[at]] > uses[word].total()]
    places = {word: at for at, word in enumerate(words)}
    with open(datapath("wordsim353.tsv")) as file:  # noqa: PTH123
        judged = [line.lower().split() for line in file if not line.startswith("#")]
    pairs = np.array([(places[a], places[b], float(s)) for a, b, s in judged if a in places and b in places])

    def report(name, vector):
        units = np.array([vector(word) / np.linalg.norm(vector(word)) for word in words])
        neighbours = np.argsort(-units[asked] @ units.T, axis=1)[:, 1:11]
        cosines = units[pairs[:, :2].astype(int)].prod(axis=1).sum(axis=1)
        agreement, rho = (
            (homes[neighbours] == homes[asked, None]).mean(),
            stats.spearmanr(cosines, pairs[:, 2])[0],
        )
        show(name, f"neighbours from the same newsgroup: {agreement:.1%}", f"WordSim-353: {rho:.2f}")

    times = []
    for rate in (0.025, 0.1):
        peer, seconds = timed(
            lambda rate=rate: gensim.models.Word2Vec(documents, sg=1, epochs=1, workers=1, alpha=rate)
        )
        report(f"gensim, alpha={rate}", peer.wv.get_vector)
        times.append(seconds)
    for make in (Word2Vec, GloVe):
        make().learn_one("load the kernel")
        model = make()
        seconds = timed(functools.partial(model.learn_many, documents))[1]
        report(make.__name__, model.vector)
        show_ratio(
            f"{make.__name__}, one pass",
            seconds,
            "gensim's skip-gram",
            min(times),
            1 if make is Word2Vec else None,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (pca, factors, lda, planted, vectors)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
