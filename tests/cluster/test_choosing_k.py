import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.spatial.distance import pdist
from sklearn import metrics

import streamml
from streamml import Features, InputError
from streamml.cluster import ISODATA, MiniBatchKMeans, gap_statistic
from streamml.cluster.quality import AdjustedRand, assess, top_tokens
from tests.cluster.helpers import RAW, blobs, centres_of, fitted, miss


@pytest.mark.parametrize("name", ["s-set1", "R15"])
def test_the_gap_statistic_finds_fifteen(data, name):
    assert gap_statistic(streamml.read(data / "clusters" / f"{name}.csv", columns=["x", "y"])).k == 15


def test_the_gap_of_one_cluster_is_its_closed_form():
    x = np.random.default_rng(0).normal(size=(2000, 1))
    found = gap_statistic(x, max_clusters=3)
    assert found.gaps[1] == pytest.approx(np.log(np.ptp(x) ** 2 / 12 / x.var()), abs=0.02)
    assert found.k == 1 and 0.005 < found.errors[1] < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_uniform_data_has_one_cluster(seed):
    assert gap_statistic(np.random.default_rng(seed).random((400, 3)), 8, seed=seed).k == 1


def test_every_form_of_input_and_degenerate_ones():
    frame = pd.DataFrame(blobs(4, 3000)[0], columns=["x", "y"]).sort_values("x").assign(note="a")
    table, model = pa.Table.from_pandas(frame, preserve_index=False), fitted(MiniBatchKMeans(1), frame)
    forms = frame, table, table.to_batches(700), iter(table.to_batches(700)), table.to_pylist()
    found = [gap_statistic(X, 6, 3, sample_size=200) for X in forms]
    assert found[0].k == gap_statistic(model, 6, 3, 200).k == 4 and all(one == found[0] for one in found)
    assert [gap_statistic(np.arange(60.0)[:, None] % k).k for k in (1, 3)] == [1, 3]
    assert gap_statistic([{"a": 1}]).k == 1
    for X, message in (([], "no rows"), ([{"city": "Oslo"}], "numeric column")):
        with pytest.raises(InputError, match=message):
            gap_statistic(X)


@pytest.mark.parametrize("expected", [2, 6, 20])
@pytest.mark.parametrize("features", [None, RAW], ids=["scaled", "raw"])
def test_isodata_splits_and_merges_to_the_true_clusters(expected, features):
    X, _, centres = blobs(6, 7000)
    model = fitted(ISODATA(expected, 20, max_spread=2, min_distance=5, features=features), X)
    assert len(model.centers) == 6 and miss(model, centres) < 0.3


@pytest.mark.parametrize("expected", [4, 9])
def test_isodatas_defaults_need_no_units(expected):
    assert len(fitted(ISODATA(expected), blobs(6, 1024)[0] * 1e5).centers) == 6


def test_isodatas_rules_hold_when_they_conflict():
    X = np.random.default_rng(0).random((1024, 2))
    assert pdist(centres_of(fitted(ISODATA(8, max_spread=0.01, min_distance=0.4), X))).min() >= 0.4
    assert min(fitted(ISODATA(8, 150, max_spread=0.01, min_distance=0), X).sizes.values()) >= 150
    assert len(fitted(ISODATA(3, max_spread=0.01, min_distance=0), X).centers) == 12
    assert len(fitted(ISODATA(3, min_size=1e6), X).centers) == 1


def test_isodata_gains_clusters_as_they_appear_and_keeps_the_old_numbers():
    X, labels, _ = blobs(5, 30_000)
    model = fitted(ISODATA(2, max_spread=2, min_distance=5), X[labels < 2])
    before = model.predict_many(X[labels < 2])
    assert len(fitted(model, X).centers) == 5
    assert (
        len(set(before)) == 2 and metrics.adjusted_rand_score(before, model.predict_many(X[labels < 2])) == 1
    )


def test_scores_equal_scikit_learns():
    X, truth, _ = blobs(5, 640, d=3)
    model = fitted(MiniBatchKMeans(3, features=RAW), X)
    labels, index = model.predict_many(X), AdjustedRand()
    for found in (assess(model), assess(model, [X[:100], X[100:]])):
        assert found.silhouette == pytest.approx(metrics.silhouette_score(X, labels))
        assert found.inertia == pytest.approx(((X - centres_of(model)[labels]) ** 2).sum())
        assert found.sizes == np.bincount(labels).tolist()
    assert np.isnan(index.get())
    index.update_many(np.append(truth, np.nan), np.append(labels, 0.0)[:, None], np.ones(641))
    assert index.get() == pytest.approx(metrics.adjusted_rand_score(truth, labels))
    assert np.isnan(assess(fitted(MiniBatchKMeans(1), X)).silhouette)


def test_clusters_are_named_by_their_tokens():
    rows = [{"t": "the cat", "kind": "pet"}, {"t": "the tax", "kind": "law"}] * 8
    named = top_tokens(fitted(MiniBatchKMeans(2, features=Features(text="t")), rows), rows)
    assert named == [["kind=pet", "t:cat"], ["kind=law", "t:tax"]]
