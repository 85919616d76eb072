import io
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import streamml
from streamml.cluster import MiniBatchKMeans
from tests.cluster.helpers import blobs
from tests.engine.logs import Command


@pytest.fixture
def command(capfd):
    return Command(capfd)


def points(n_rows=310):
    X, labels, _ = blobs(4, n_rows)
    return pd.DataFrame(
        {"id": np.arange(n_rows), "x": X[:, 0].round(3), "y": X[:, 1].round(3), "truth": labels}
    )


@pytest.fixture
def log(tmp_path):
    points().to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


@pytest.mark.parametrize("method", ["kmeans", "isodata", "gmm"])
def test_scores_and_outputs_describe_the_saved_model(command, log, tmp_path, method):
    outputs = "--save", tmp_path / "m.sml", "--predictions", tmp_path / "p.csv"
    told = command.json(
        "cluster", log, "-k", 4, "--method", method, "--id", "id", "--truth", "truth", *outputs
    )
    found, model, frame = told["models"][0], streamml.load(tmp_path / "m.sml"), points()
    labels, centres = model.predict_many(frame), pd.DataFrame(found["centers"])
    assert (told["rows"], told["k"], found["name"], list(centres)) == (310, 4, method, ["x", "y"])
    assert found["centers"] == list(model.centers.values()) and found["sizes"] == np.bincount(labels).tolist()
    assert found["inertia"] == pytest.approx(((frame[["x", "y"]].values - centres.values[labels]) ** 2).sum())
    assert found["ari"] == 1 and found["silhouette"] > 0.8
    written = pd.read_csv(tmp_path / "p.csv")
    assert written["id"].tolist() == frame["id"].tolist()
    assert found["ari_online"] == pytest.approx(adjusted_rand_score(frame["truth"], written[method]))


def test_auto_from_a_pipe_with_a_bad_row_and_a_report(command, log, tmp_path, monkeypatch):
    text = log.read_text().replace("x,y", "<b>x,y") + "999,oops,1,1\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    status, out, err = command(
        "cluster", "-", "-k", "auto", "--ignore", "id,truth", "--report", tmp_path / "r.html"
    )
    assert status == 0 and "chose k = 4" in out and "1 rejected" in out and err.count("oops") == 1
    page = (tmp_path / "r.html").read_text()
    assert page.count("<svg") == 2 and "&lt;b&gt;x" in page and "<b>" not in page


def test_a_checkpoint_or_a_saved_model_goes_on_as_an_unbroken_run(command, tmp_path):
    frame, log = points(5000).drop(columns=["id", "truth"]), tmp_path / "first.csv"
    job = "cluster", log, "-k", "auto", "--checkpoint", tmp_path / "state"
    frame[:300].to_csv(log, index=False)
    command.json(*job, "--save", tmp_path / "half.sml")
    assert command.json(*job, "--save", tmp_path / "resumed.sml")["resumed_at"] == 300
    assert (tmp_path / "resumed.sml").read_bytes() == (tmp_path / "half.sml").read_bytes()
    frame[300:].to_csv(tmp_path / "rest.csv", index=False)
    command.json(
        "cluster", tmp_path / "rest.csv", "--from", tmp_path / "half.sml", "--save", tmp_path / "on.sml"
    )
    unbroken = MiniBatchKMeans(4)
    unbroken.learn_many(frame)
    unbroken.flush()
    assert streamml.load(tmp_path / "on.sml").centers == unbroken.centers
    assert "saved settings" in command.error("cluster", log, "--from", tmp_path / "half.sml", "-k", 3)


def test_text_alone_and_too_few_distinct_rows(command, tmp_path):
    (tmp_path / "t.csv").write_text("note\n" + "red apple\nblue sea\n" * 10)
    status, out, _ = command(
        "cluster", tmp_path / "t.csv", "-k", 5, "--text", "note", "--report", tmp_path / "r.html"
    )
    assert status == 0 and "note:apple" in out and "too few distinct rows" in out
    assert "numeric column" in command.error("cluster", tmp_path / "t.csv", "-k", "auto", "--text", "note")
    assert "numeric column" in command.error("cluster", tmp_path / "t.csv", "-k", 2, "--method", "gmm")


def test_mistakes_get_one_line(command, log, tmp_path):
    (tmp_path / "empty.csv").write_text("x,y\n")
    assert "no rows" in command.error("cluster", tmp_path / "empty.csv", "-k", 2)
    assert "-k" in command.error("cluster", log)
    assert "whole number" in command.error("cluster", log, "-k", "many")
    assert "from 1" in command.error("cluster", log, "-k", 0)
    assert "--min-size" in command.error("cluster", log, "-k", 2, "--min-size", 3)
    assert "twice" in command.error("cluster", "-", "-k", "auto", "--follow")
    assert "overwrite" in command.error("cluster", log, "-k", 2, "--save", log)
