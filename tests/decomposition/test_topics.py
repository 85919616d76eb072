import json

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.decomposition import LatentDirichletAllocation

import streamml
from replay.corpora import planted_topics, worst_overlap
from streamml.cli import app
from streamml.decomposition import HDP, LDA, PLSA
from streamml.decomposition.topic_kernel import exp_digamma
from tests.contract.case import text_rows
from tests.decomposition.test_factors import fitted


def test_exp_digamma_matches_scipy():
    points = np.geomspace(0.005, 1e40, 200)
    np.testing.assert_allclose(list(map(exp_digamma, points)), np.exp(special.digamma(points)), rtol=1e-6)


@pytest.mark.parametrize("n_topics", [3, 9])
@pytest.mark.parametrize("cls", [PLSA, LDA, HDP])
def test_planted_topics_are_recovered(cls, n_topics):
    topics, counts = planted_topics(n_topics, 400, 3000, 60, seed=20 + n_topics)
    model = fitted(HDP(max_words=400) if cls is HDP else cls(n_topics, max_words=400), counts)
    assert worst_overlap(topics, model) > 0.95
    assert len(model.top_words()) <= n_topics + 1
    np.testing.assert_allclose(model.components.sum(axis=1), 1)
    np.testing.assert_allclose(model.transform_many(counts[:5]).sum(axis=1), 1)


def test_hdp_adds_topics_that_appear_later():
    (old, early), (new, late) = (planted_topics(3, 400, 2000, 60, seed=seed) for seed in (31, 32))
    model = fitted(HDP(20, max_words=400), early)
    assert model.n_topics == 3
    fitted(model, sparse.vstack([early, late]).tocsr()[np.random.default_rng(0).permutation(4000)])
    assert model.n_topics <= 7
    assert worst_overlap(np.vstack([old, new]), model) > 0.95


def test_a_step_of_lda_is_scikit_learns():
    counts = planted_topics(4, 60, 612, 40, seed=5)[1]
    model = fitted(LDA(4, n_documents=5000, batch_size=100, max_words=60), counts[:512])
    batch = counts[512:][:, list(map(int, model.vocabulary))]
    counts = counts.multiply(
        counts[:512].sum(axis=0) > 0
    ).tocsr()  # without new words, as its vocabulary is fixed
    settings = {"learning_offset": 5 + 512 / 100, "total_samples": 5000, "mean_change_tol": 1e-6}
    peer = LatentDirichletAllocation(4, random_state=0, **settings).partial_fit(batch)
    peer.components_, peer.n_batch_iter_ = model.components * model._sizes()[:, None], 0
    expected_logs = special.digamma(peer.components_) - special.digamma(model._sizes())[:, None]
    peer.exp_dirichlet_component_ = np.exp(expected_logs)
    np.testing.assert_allclose(model.transform_many(counts[512:]), peer.transform(batch), atol=0.02)
    ours = fitted(model, counts[512:]).components * model._sizes()[:, None]
    np.testing.assert_allclose(ours, peer.partial_fit(batch).components_, rtol=0.02, atol=1)


def test_a_long_stream_outlives_the_shared_scale():
    topics, counts = planted_topics(2, 50, 4000, 50, seed=6)
    model = fitted(LDA(2, learning_decay=0.1, learning_offset=1, batch_size=16, max_words=50), counts)
    assert model._scale > 1e-50 > model._head
    assert worst_overlap(topics, model) > 0.95


def test_newsgroups_give_known_topics_of_even_size(data):
    model = LDA(20, features=streamml.Features(text="text"))
    for batch in streamml.read(data / "text" / "20news.parquet"):
        model.learn_many(batch)
    assert model.shares.max() < 0.25
    for pair in ({"god", "jesus"}, {"windows", "dos"}, {"game", "team"}):
        assert any(pair <= set(words) for words in model.top_words(15).values())


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [f"{at},the {row['text']} boilerplate" for at, row in enumerate(text_rows(300, 0)[0])]
    (tmp_path / "posts.csv").write_text("\n".join(["id,Body", *lines, "1,ragged,row", "2,"]))
    return lambda *arguments: (app.run(["topics", "posts.csv", *arguments]), *capsys.readouterr())


@pytest.mark.parametrize("name", ["lda", "plsa", "hdp", "nmf"])
def test_the_command_prints_topics(run, name):
    flags = "-k", "2", "--words", "3", "--stop-words", "english,boilerplate", "--save", "topics.sml"
    status, out, err = run("--text", "body", "--model", name, *flags, "--json")
    result = json.loads(out)
    assert (status, result["rows"], result["rejected"]) == (0, 301, 1)
    assert "line 302" in err
    sides = [{int(word[1:]) > 17 for word in topic["words"]} for topic in result["topics"]]
    assert sides in ([{True}, {False}], [{False}, {True}])
    assert streamml.load("topics.sml").top_words(3) == {
        one["topic"]: one["words"] for one in result["topics"]
    }


def test_the_command_names_a_missing_column(run):
    status, _, err = run("--text", "bodi")
    assert status
    assert "did you mean 'Body'" in err
