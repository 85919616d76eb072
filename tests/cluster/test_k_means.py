import copy

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster as sk_cluster
from sklearn.metrics import adjusted_rand_score

import streamml
from streamml import Features, InputError
from streamml.base.protocol import LEARN, PREDICT, Events
from streamml.cluster import ISODATA, GaussianMixture, MiniBatchKMeans
from streamml.cluster.buffers import Reservoir
from streamml.cluster.centres import Centres
from streamml.cluster.points import Points
from streamml.core import model_file
from tests.cluster.helpers import RAW, blobs, centres_of, fitted, miss
from tests.contract.case import mixed_rows, state, text_rows

every_class = pytest.mark.parametrize("cls", [MiniBatchKMeans, ISODATA, GaussianMixture])


def test_steps_are_sculleys():
    X = blobs(4, 1000, d=3)[0]
    w = np.random.default_rng(0).uniform(0.5, 2, len(X))
    model = fitted(MiniBatchKMeans(4, 16, sample_size=200, features=RAW), X[:200], w[:200])
    centres, counts = centres_of(model), np.array(list(model.sizes.values()))
    for first in range(200, 1000, 16):
        batch = slice(first, first + 16)
        for x, weight, nearest in zip(X[batch], w[batch], cdist(X[batch], centres).argmin(1), strict=True):
            counts[nearest] += weight
            centres[nearest] += weight / counts[nearest] * (x - centres[nearest])
    fitted(model, X[200:], w[200:])
    np.testing.assert_allclose(centres_of(model), centres, rtol=1e-12)
    np.testing.assert_allclose(list(model.sizes.values()), counts)


@pytest.mark.parametrize(("k", "d"), [(1, 1), (5, 3), (13, 40)])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e4), (1e-30, 0), (1e30, 0)])
def test_the_nearest_centre_is_exact_where_single_precision_is_not(k, d, scale, offset):
    rng = np.random.default_rng(k)
    centres, X = (rng.normal(size=(n, d)) * scale + offset for n in (k, 301))
    X[:50] = (centres[0] + centres[-1]) / 2 + 1e-9 * scale * rng.normal(size=(50, d))
    X[rng.random(X.shape) < 0.01] = np.nan
    found = Centres(centres, np.zeros((0, k)), np.ones(k), np.ones((k, d))).assign(Points(X, np.ones(301)))
    np.testing.assert_array_equal(found, np.nansum((X[:, None] - centres) ** 2, axis=2).argmin(axis=1))


@pytest.mark.parametrize(("name", "k"), [("s-set1", 15), ("R15", 15), ("D31", 31), ("cluto-t4-8k", 6)])
def test_inertia_is_no_worse_than_scikit_learns(data, name, k):
    X = pd.read_csv(data / "clusters" / f"{name}.csv")[["x", "y"]].to_numpy()
    ours = [centres_of(fitted(MiniBatchKMeans(k, seed=seed), X)) for seed in range(4)]
    theirs = [sk_cluster.MiniBatchKMeans(k, random_state=seed).fit(X).cluster_centers_ for seed in range(4)]
    own, peer = (sum(cdist(X, c, "sqeuclidean").min(1).sum() for c in fits) for fits in (ours, theirs))
    assert own <= peer


@every_class
@pytest.mark.parametrize(("n_rows", "batch_size"), [(900, 1024), (5000, 1024), (5000, 32), (60_000, 1024)])
def test_a_stream_sorted_by_cluster_recovers(cls, n_rows, batch_size):
    X, labels, centres = blobs(9, n_rows)
    model = fitted(cls(9, batch_size=batch_size), X[labels.argsort()])
    assert len(model.centers) == 9 and miss(model, centres) < 0.5
    assert sum(model.sizes.values()) == pytest.approx(n_rows)
    np.testing.assert_allclose(list(model.sizes.values()), n_rows / 9, rtol=0.3)


@every_class
def test_forgetting_follows_clusters_that_move(cls):
    (before, _, _), (after, _, centres) = blobs(4, 12_000), blobs(4, 6000, seed=1)
    X = np.vstack([before, 1000 * after])
    assert miss(fitted(cls(4, batch_size=100, forgetting=0.002), X), 1000 * centres) < 500
    assert miss(fitted(MiniBatchKMeans(4), X), 1000 * centres) > 3000


def test_a_dead_centre_is_reseeded():
    X, labels, centres = blobs(4, 8000)
    model = fitted(MiniBatchKMeans(4, 50, sample_size=200, features=RAW), [[-1e6, 0.0], *X[labels < 3][:199]])
    assert centres_of(model).min() < -1e5
    assert miss(fitted(model, X), centres) < 0.5


@every_class
@pytest.mark.parametrize("wild", [1e9, -1e308])
@pytest.mark.parametrize("place", [0, 450])
def test_one_wild_value_takes_no_centre(cls, wild, place):
    X, labels, _ = blobs(3, 600)
    spoiled = X.copy()
    spoiled[place, 0] = wild
    model = fitted(cls(3, batch_size=50, sample_size=200), spoiled)
    assert adjusted_rand_score(labels, model.predict_many(X)) > 0.95
    assert state(model_file.loads(state(model))) == state(model)


@every_class
@pytest.mark.parametrize("factors", [(1e9, 1e9), (1e-9, 1e-9), (1e-200, 1e200), (1, 1000)])
def test_units_do_not_matter_and_centres_keep_them(cls, factors):
    X, labels, centres = blobs(4, 1000)
    model = fitted(cls(4), X * factors)
    assert adjusted_rand_score(labels, model.predict_many(X * factors)) > 0.99
    assert cdist(centres, centres_of(model) / factors).min(axis=1).max() < 0.3


@every_class
def test_absent_values_are_left_out_rather_than_zero(cls):
    X, labels, centres = blobs(4, 6000, d=3)
    X[np.random.default_rng(0).random(len(X)) < 0.5, 2] = np.nan
    X[:50, 1] = np.nan
    model = fitted(cls(4, features=RAW), X)
    assert miss(model, centres) < 0.3
    assert adjusted_rand_score(labels[50:], model.predict_many(X[50:])) > 0.99


@every_class
def test_a_late_column_and_a_constant_one_that_starts_to_vary(cls):
    X, _, centres = blobs(4, 9000, d=3)
    X[:500, 0], X[:100, 1] = np.nan, 100.0
    model = fitted(cls(4, batch_size=50, sample_size=100), X)
    assert miss(model, centres) < 1


def test_text_and_categories_form_clusters():
    rows, subjects = text_rows(600, 0)
    model = fitted(MiniBatchKMeans(2, 50, sample_size=100, features=Features(text="text")), rows)
    assert adjusted_rand_score(subjects, model.predict_many(rows)) > 0.95
    rows = [{"city": f"c{row % 3}", "tags": [f"t{row % 3}", "all"]} for row in range(90)]
    assert fitted(MiniBatchKMeans(3), rows).predict_many(rows) == [0, 1, 2] * 30


@every_class
def test_degenerate_streams(cls):
    model = cls(5)
    assert (model.predict_one({"a": 1}), model.centers, model.sizes) == (0, {}, {})
    model.learn_many(np.zeros((0, 2)))
    for x in [{"A": 1.0, "b": 7}, {"A": 5.0, "b": 7}] * 16:
        model.learn_one(x)
    np.testing.assert_allclose(centres_of(model), [(1, 7), (5, 7)])
    assert model.centers[1]["A"] == pytest.approx(5)
    assert model.predict_many([{"a": 4.9}, {"a": 0}, {}]) == [1, 0, 0]
    assert len(fitted(cls(3, batch_size=8, sample_size=32), [{}] * 300).centers) == 1
    assert len(fitted(cls(3, batch_size=8, sample_size=32), np.ones((300, 2))).centers) == 1


@every_class
def test_events_in_one_list_answer_as_they_do_singly(cls):
    rows, rng = mixed_rows(150, 0)[0], np.random.default_rng(0)
    order, actions = rng.integers(150, size=220), rng.integers(1, 4, size=220).astype(np.uint8)
    w = rng.choice([0.0, 1.0, 2.5], 220)
    one, many = (cls(2, batch_size=8, sample_size=40, features=Features(bits=6)) for _ in range(2))
    expected = []
    for row, action, weight in zip(order, actions, w, strict=True):
        expected.append(one.predict_one(rows[row]) if action & PREDICT else 0)
        one.learn_one(rows[row], weight if action & LEARN else 0.0)
    found = many.run(many.encode(pa.RecordBatch.from_pylist(rows)).data, Events(order, actions, w * 0, w))
    assert found[:, 0].tolist() == expected and many.centers == one.centers


def test_arrays_frames_and_dicts_give_one_state():
    X = blobs(3, 700, d=12)[0].astype(np.float32)
    names = [f"x{column}" for column in np.random.default_rng(0).permutation(12)]
    frame, by_frame, by_row = (
        pd.DataFrame(X, columns=names),
        *(MiniBatchKMeans(3, 64, 0, 0, 99) for _ in "ab"),
    )
    for first in range(0, 700, 90):
        piece = frame[first : first + 90].astype(float)
        by_frame.learn_many(piece)
        piece.iloc[:] = 0.0  # the model must not hold on to the caller's memory
    for x in frame.to_dict("records"):
        by_row.learn_one(x)
    assert state(by_frame) == state(by_row)
    assert by_frame.predict_many(frame).tolist() == list(map(by_row.predict_one, frame.to_dict("records")))


def test_flush_brings_the_answers_up_to_date_and_changes_no_later_state():
    X = np.vstack([blobs(2, 1024)[0], [[0.0, 0.0]] * 30])
    model = fitted(MiniBatchKMeans(3), X)
    unflushed = copy.deepcopy(model)
    model.flush()
    assert miss(model_file.loads(state(model)), [[0, 0]]) < 1e-9 < miss(unflushed, [[0, 0]])
    assert state(fitted(model, X)) == state(fitted(unflushed, X))


def test_merging_from_common_centres_is_by_counts():
    X = blobs(4, 4000, d=3)[0]
    base = fitted(MiniBatchKMeans(4, 100, sample_size=500, features=RAW), X[:1000])
    workers = [fitted(copy.deepcopy(base), part) for part in (X[1000:1530], X[1530:])]
    merged, labels = streamml.merge(workers, base), base.predict_many(X)
    np.testing.assert_allclose(centres_of(merged), [X[labels == at].mean(axis=0) for at in range(4)])
    np.testing.assert_allclose(list(merged.sizes.values()), np.bincount(labels))
    assert merged.n_rows == 4000


@every_class
def test_merging_workers_that_saw_different_clusters(cls):
    X, labels, centres = blobs(6, 3000)
    first = fitted(cls(6, sample_size=600), X[labels < 2])
    second = fitted(cls(6, sample_size=600), [{1: X[labels >= 2][0, 1]}])  # its columns get other places
    merged = streamml.merge([first, fitted(second, X[labels >= 2]), cls(6, sample_size=600)])
    assert miss(merged, centres) < 0.5 and sum(merged.sizes.values()) == pytest.approx(3001)
    assert streamml.merge([cls(6), cls(6)]).centers == {}


def test_the_reservoir_is_uniform():
    reservoir = Reservoir(2000)
    for piece in np.split(np.arange(100_000.0), [7, 1990, 2500, 60_000]):
        reservoir.offer(Points(piece[:, None], np.ones(len(piece))), seed=1)
    np.testing.assert_array_equal(reservoir.points.numbers[:, 0], reservoir.arrivals)
    np.testing.assert_allclose(np.bincount(reservoir.arrivals // 20_000), 400, rtol=0.15)


@pytest.mark.parametrize(
    "settings",
    [{"n_clusters": 0}, {"batch_size": 1.5}, {"forgetting": 1}, {"sample_size": 3}, {"seed": "a"}],
    ids=lambda settings: next(iter(settings)),
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        MiniBatchKMeans(**settings)


@every_class
@pytest.mark.parametrize(
    "part", ["_clusters.numbers", "_clusters.sizes", "_space.columns", "_sample.arrivals"]
)
def test_a_file_whose_arrays_disagree_is_refused(cls, part):
    model = fitted(cls(3, sample_size=50), blobs(3, 80)[0])
    owner, name = part.split(".")
    setattr(getattr(model, owner), name, getattr(getattr(model, owner), name)[..., :-1].copy())
    with pytest.raises(streamml.ModelFileError):
        model_file.loads(state(model))
