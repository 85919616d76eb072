"""Every public model, the shapes that it is timed on, and its peers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import lightgbm
from river import cluster as r_cluster
from river import ensemble as r_ensemble
from river import feature_extraction, optim, preprocessing
from river import feature_selection as r_selection
from river import imblearn as r_imblearn
from river import linear_model as r_linear
from river import naive_bayes as r_bayes
from river import reco as r_reco
from river import stats as r_stats
from sklearn import cluster as s_cluster
from sklearn import decomposition as s_decomposition
from sklearn import ensemble, mixture, neighbors, pipeline, svm, tree
from sklearn import feature_selection as s_selection
from sklearn import linear_model as s_linear
from sklearn import naive_bayes as s_bayes
from sklearn.preprocessing import StandardScaler

from replay.benchmarks.paths.peers import Peer, river, scikit, word2vec
from replay.benchmarks.paths.shapes import BATCH_SIZES
from streamml import (
    Features,
    cluster,
    decomposition,
    embedding,
    imblearn,
    linear_model,
    naive_bayes,
    reco,
    snapshot,
    spam,
    stats,
)
from streamml import feature_selection as selection

NARROW, WIDE, CLASSES, TEXT = "3 columns", "2,000 columns", "100 classes", "long text"
STRINGS, KEYS = "distinct strings", "changing keys"
WORDS = Features(text="text")


class Subject(NamedTuple):
    """The job is to call `answer` and then to learn. With no `answer` it is only to learn."""

    make: Callable[[], Any]
    shape: str
    target: str  # "binary", "classes", "number", "rating", or "" for none
    answer: str
    peers: Sequence[Peer]
    note: str = ""
    learns: bool = True
    period: int = 1  # rows between the model's own mini-batches, which a cell has to span
    first_passes: int = 1  # over the first rows. Clusterers and PCA refit often while a stream is young
    most_rows: int = BATCH_SIZES[-1]

    @property
    def name(self) -> str:
        model = getattr(self.make, "func", self.make)
        return f"{model.__module__.split('.')[1]}.{model.__name__}{self.note}, {self.shape}"


def linear() -> Iterator[Subject]:
    def logistic() -> Any:
        return r_linear.LogisticRegression(optim.AdaGrad())

    def under() -> Any:
        return r_imblearn.RandomUnderSampler(logistic(), even)

    def over() -> Any:
        return r_imblearn.RandomOverSampler(logistic(), even)

    def ten() -> Any:
        return r_ensemble.VotingClassifier([under() for _ in range(10)])

    def sgd(loss: str) -> Any:
        return partial(s_linear.SGDClassifier, loss, shuffle=False)

    hinge = partial(r_linear.LogisticRegression, loss=optim.losses.Hinge())
    regressor, even = partial(s_linear.SGDRegressor, shuffle=False), {False: 0.5, True: 0.5}
    proba, log = "predict_proba", sgd("log_loss")
    for make, shapes, target, theirs, batched in (
        (linear_model.LogisticRegression, (NARROW, WIDE), "binary", logistic, log),
        (linear_model.Perceptron, (NARROW,), "binary", r_linear.Perceptron, sgd("perceptron")),
        (linear_model.LinearSVM, (NARROW,), "binary", hinge, sgd("hinge")),
        (linear_model.RankSVM, (NARROW,), "binary", hinge, sgd("hinge")),
        (linear_model.LinearRegression, (NARROW,), "number", r_linear.LinearRegression, regressor),
        (linear_model.SoftmaxRegression, (CLASSES,), "classes", r_linear.SoftmaxRegression, log),
        (imblearn.RandomUnderSampler, (NARROW,), "binary", under, None),
        (imblearn.RandomOverSampler, (NARROW,), "binary", over, None),
        (imblearn.SMOTE, (NARROW,), "binary", over, None),  # no peer makes up rows in a stream
    ):
        answer = "predict" if target == "number" else proba
        peers = [river(theirs, target, answer, preprocessing.StandardScaler)]
        peers += [scikit(batched, "predict", "scale")] if batched else []
        yield from (Subject(make, shape, target, answer, peers) for shape in shapes)
    voting = river(ten, "binary", "predict", preprocessing.StandardScaler)
    yield Subject(imblearn.EasyEnsemble, NARROW, "binary", "predict", [voting])
    make = linear_model.LogisticRegression
    plain = [river(logistic, "binary", proba), scikit(log, proba)]
    yield Subject(
        partial(make, features=Features(scale=False)), NARROW, "binary", proba, plain, "(scale=False)"
    )
    hashing = [river(logistic, "binary", proba, preprocessing.FeatureHasher), scikit(log, proba, "hash")]
    yield Subject(make, STRINGS, "binary", proba, hashing)
    yield Subject(
        make,
        KEYS,
        "binary",
        proba,
        [river(logistic, "binary", proba, preprocessing.StandardScaler), hashing[1]],
    )
    words = [river(logistic, "binary", proba, _bag_of_words), scikit(log, proba, "words")]
    yield Subject(partial(make, features=WORDS), TEXT, "binary", proba, words)
    yield Subject(spam.SpamFilter, TEXT, "binary", proba, words)


def bayes() -> Iterator[Subject]:
    for answer, note in (("predict_proba", ""), ("", " learning")):
        gaussian = [river(r_bayes.GaussianNB, "classes", answer), scikit(s_bayes.GaussianNB, answer)]
        for shape in (NARROW, WIDE, CLASSES):
            yield Subject(naive_bayes.GaussianNB, shape, "classes", answer, gaussian, note)
        for shape, prepare in ((NARROW, ""), (KEYS, "hash"), (TEXT, "words")):
            bag = _bag_of_words if shape == TEXT else None
            peers = [
                river(r_bayes.MultinomialNB, "classes", answer, bag),
                scikit(s_bayes.MultinomialNB, answer, prepare),
            ]
            make = partial(naive_bayes.MultinomialNB, features=WORDS)
            yield Subject(make, shape, "classes", answer, peers, note)
        if answer:
            yield Subject(naive_bayes.MixedNB, CLASSES, "classes", answer, gaussian)
            yield Subject(naive_bayes.BinaryMixedNB, NARROW, "binary", answer, gaussian)


def selectors() -> Iterator[Subject]:
    correlation = partial(r_selection.SelectKBest, r_stats.PearsonCorr(), 2)
    for shape in (NARROW, WIDE):
        peers = [river(r_selection.VarianceThreshold, "", "transform")]
        peers += [scikit(partial(s_selection.VarianceThreshold), "transform")]
        yield Subject(selection.VarianceThreshold, shape, "", "transform", peers)
        for test, target, theirs in (
            (stats.ANOVA(), "classes", s_selection.f_classif),
            (stats.RegressionF(), "number", s_selection.f_regression),
        ):
            peers = [river(correlation, target, "transform")]
            peers += [scikit(partial(s_selection.SelectKBest, theirs, k=2), "transform")]
            make = partial(selection.SelectKBest, test, 2)
            yield Subject(make, shape, target, "transform", peers, f"({type(test).__name__})")


def unsupervised() -> Iterator[Subject]:
    batched = partial(s_cluster.MiniBatchKMeans, 8, n_init=1, compute_labels=False)
    k_means = [river(partial(r_cluster.KMeans, 8), "", "predict"), scikit(batched, "predict")]
    em = partial(mixture.GaussianMixture, 8, max_iter=1, warm_start=True)
    pca = [scikit(partial(s_decomposition.IncrementalPCA, 2, batch_size=1024), "transform")]
    for make, shape, answer, peers in (
        (cluster.MiniBatchKMeans, NARROW, "predict", k_means),
        (cluster.MiniBatchKMeans, WIDE, "predict", k_means),
        (cluster.ISODATA, NARROW, "predict", k_means),
        (cluster.GaussianMixture, NARROW, "predict", [scikit(em, "predict")]),
        (decomposition.PCA, NARROW, "transform", pca),
        (decomposition.PCA, WIDE, "transform", pca),
    ):
        yield Subject(make, shape, "", answer, peers, period=1024, first_passes=33)
    lda = partial(s_decomposition.LatentDirichletAllocation, learning_method="online", batch_size=256)
    for make, theirs, period in (
        (decomposition.LSA, partial(s_decomposition.TruncatedSVD, 10), 1024),
        (decomposition.NMF, partial(s_decomposition.MiniBatchNMF, 10), 512),
        (decomposition.PLSA, lda, 256),
        (decomposition.LDA, lda, 256),
        (decomposition.HDP, partial(lda, 50), 256),
    ):
        yield Subject(make, TEXT, "", "", [scikit(theirs, "", "words")], period=period)
    for make in (embedding.Word2Vec, embedding.GloVe):
        yield Subject(make, TEXT, "", "", [word2vec()], most_rows=100)
    for make in (reco.FunkMF, reco.HashedMF, reco.ALS):
        yield Subject(make, "ratings", "rating", "predict", [river(r_reco.BiasedMF, "rating", "predict")])


def retrained() -> Iterator[Subject]:
    """Only predicting, as these models are fitted by the peer's own library."""
    boosted = {"n_estimators": 30, "num_leaves": 15, "n_jobs": 1, "verbose": -1}
    forest = {"n_estimators": 50, "min_samples_leaf": 5}
    for make, target, theirs in (
        (snapshot.DecisionTreeClassifier, "binary", partial(tree.DecisionTreeClassifier, min_samples_leaf=5)),
        (snapshot.DecisionTreeRegressor, "number", partial(tree.DecisionTreeRegressor, min_samples_leaf=5)),
        (snapshot.RandomForestClassifier, "binary", partial(ensemble.RandomForestClassifier, **forest)),
        (snapshot.RandomForestRegressor, "number", partial(ensemble.RandomForestRegressor, **forest)),
        (snapshot.GradientBoostingClassifier, "binary", partial(lightgbm.LGBMClassifier, **boosted)),
        (snapshot.GradientBoostingRegressor, "number", partial(lightgbm.LGBMRegressor, **boosted)),
        (snapshot.LeafLogisticRegression, "binary", partial(lightgbm.LGBMClassifier, **boosted)),
        (partial(snapshot.Retrained, s_linear.Ridge()), "number", scaled_ridge),
        (snapshot.KernelSVM, "binary", svm.SVC),
        (snapshot.KNNClassifier, "binary", neighbors.KNeighborsClassifier),
        (snapshot.DBSCAN, "", partial(neighbors.NearestNeighbors, n_neighbors=1)),
    ):
        peer = scikit(theirs, "predict" if target else "kneighbors", learns=False)
        yield Subject(make, NARROW, target, "predict", [peer], learns=False)


def scaled_ridge() -> Any:
    return pipeline.make_pipeline(StandardScaler(), s_linear.Ridge())


def _bag_of_words() -> Any:
    return feature_extraction.BagOfWords(on="text", strip_accents=False)


def subjects() -> list[Subject]:
    return [*linear(), *bayes(), *selectors(), *unsupervised(), *retrained()]
