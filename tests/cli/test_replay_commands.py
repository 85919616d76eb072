import json
import signal
import subprocess
import sys
import time

import pytest

import streamml
from streamml.engine.catalog import MODELS
from tests.engine.logs import FEATURES, ROOT, Command, clicks, replaced, start, write

ROLES = ("--label", "clicked", "--id", "id", "--time", "time")


@pytest.fixture
def command(capfd):
    return Command(capfd)


@pytest.fixture
def log(tmp_path):
    return write(clicks(400), tmp_path / "log.csv")


def test_replay_save_predict_inspect(command, log, tmp_path):
    model = tmp_path / "m.sml"
    status, out, _ = command("replay", log, *ROLES, "--save", model)
    assert status == 0 and "400 rows" in out and "ROC AUC" in out and "(no skill)" in out

    extra = write(clicks(50, seed=1).append_column("new", clicks(50)["id"]), tmp_path / "new.csv")
    status, out, err = command("predict", model, extra, "--id", "ID")
    expected = streamml.load(model).predict_proba_many(clicks(50, seed=1).select(FEATURES))["True"]
    assert (status, out.splitlines()[0]) == (0, '"ID","logistic"') and "warning" not in err
    assert [float(line.split(",")[1]) for line in out.splitlines()[1:]] == expected.to_pylist()
    assert "did you mean 'site'" in command.error("predict", model, extra, "--id", "sitee")
    assert "none of the model's columns" in command.error(
        "predict", model, write(clicks(5).select(["id"]), tmp_path / "ids.csv")
    )

    facts = command.json("inspect", model)
    assert (facts["rows_learned"], facts["columns"]) == (400, {"price": "number", "site": "category"})
    assert "features.bits" in command("inspect", model)[1]
    assert "not a streamml file" in command.error("inspect", log)


def test_json_is_one_object_with_null_for_what_is_undefined(command, tmp_path):
    source = write(replaced(clicks(9), "clicked", [1] * 9), tmp_path / "log.parquet")
    printed = command.json("replay", source, *ROLES)
    assert (printed["rows"], printed["rejected"]) == (9, 0)
    assert printed["models"][0]["name"] == "logistic" and printed["models"][0]["roc_auc"] is None


@pytest.mark.parametrize("name", MODELS)
def test_every_model_name_replays_saves_and_predicts(name, command, log, tmp_path):
    pair = ("--user", "site", "--item", "price") if name in ("mf", "hashed-mf", "als") else ()
    model, out = tmp_path / "m.sml", tmp_path / "p.jsonl"
    printed = command.json("replay", log, *ROLES, "--model", name, "--bits", 12, "--save", model, *pair)
    assert printed["models"][0]["name"] == name and printed["scored"] == 400
    assert command.json("predict", model, log, "--output", out)["rows"] == 400
    assert list(json.loads(out.read_text().splitlines()[0])) == [name]


@pytest.mark.parametrize(("label", "target"), [("site", "multiclass"), ("price", "regression")])
def test_the_labels_choose_the_kind_of_tree(label, target, command, log):
    assert (
        command.json("replay", log, "--label", label, "--ignore", "id", "--model", "tree")["target"] == target
    )


def test_a_clusterer_needs_no_label(command, log, tmp_path):
    streamml.replay(log, streamml.cluster.MiniBatchKMeans(3, 50), ignore="id,time", save=tmp_path / "m.sml")
    header, *clusters = command("predict", tmp_path / "m.sml", log)[1].split()
    assert header == '"kmeans"' and set(clusters) == {"0", "1", "2"}


def test_several_models_are_saved_apart(command, log, tmp_path):
    command.json("replay", log, *ROLES, "--model", "svm", "--model", "logistic", "--save", tmp_path / "m.sml")
    assert sorted(path.name for path in tmp_path.glob("*.sml")) == ["m-logistic.sml", "m-svm.sml"]


def test_flags_override_a_job_file_whose_paths_are_its_own(command, log, tmp_path):
    job = tmp_path / "job.toml"
    job.write_text('source = "log.csv"\nlabel = "clicked"\nignore = ["id"]\nmodel = "svm"\nsave = "m.sml"')
    assert command.json("replay", job, "--model", "perceptron")["models"][0]["name"] == "perceptron"
    assert (tmp_path / "m.sml").exists()
    job.write_text('source = "log.csv"\nlabl = "clicked"')
    assert "did you mean 'label'" in command.error("replay", job)
    job.write_text("source = ")
    assert "not a TOML file" in command.error("replay", job)


def test_a_bad_row_is_shown_with_its_line_and_cannot_steer_the_terminal(command, log):
    lines = log.read_text().splitlines()
    lines[300] = 'e0,1970-01-01 00:04:59,s1,"\x1b[2Jword",1'
    log.write_text("\n".join([*lines, ""]))
    status, out, err = command("replay", log, *ROLES)
    assert status == 0 and "1 rejected" in out and "log.csv line 301" in err and "\x1b" not in err


def test_a_followed_log_is_predicted_as_it_grows(log, tmp_path):
    out, model = tmp_path / "p.csv", tmp_path / "m.sml"
    with start("replay", log, *ROLES, "--follow", "--predictions", out, "--save", model, "--json") as process:
        for number in range(3):
            with log.open("a") as file:
                file.write(f"new{number},1970-01-02 00:00:00,s1,0.5,1\n")
                file.write("odd,1970-01-02 00:00:00,s1,0.5,maybe\n")
            deadline = time.monotonic() + 60
            while not (out.exists() and f"new{number}" in out.read_text()) and time.monotonic() < deadline:
                time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert json.loads(process.communicate()[0])["rows"] == 403
    assert process.returncode == 0 and streamml.load(model).n_iterations == 403


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("['--help']", "numpy pyarrow numba rich"),
        (
            "['replay', sys.argv[1], *sys.argv[2:], '--json']",
            "pandas matplotlib rich river.metrics scipy.stats",
        ),
    ],
)
def test_start_up_imports_only_what_it_needs(arguments, unwanted, tmp_path):
    script = f"import sys; from streamml.cli.app import run; assert not run({arguments}); print(*sys.modules)"
    flags = [write(clicks(9), tmp_path / "log.parquet"), *ROLES, "--predictions", tmp_path / "p.csv"]
    loaded = subprocess.check_output([sys.executable, "-c", script, *flags], cwd=ROOT, text=True).split()
    assert not set(unwanted.split()) & set(loaded)
