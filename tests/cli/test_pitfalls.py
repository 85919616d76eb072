"""Commands that could lose data or give a wrong answer without a word."""

import csv
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import streamml
from streamml.engine.job import Job
from tests.engine.logs import Command, clicks, late_labels, replaced, start, write

REPLAY = ("replay", "logs/a.csv", "--label", "clicked", "--bits", 8)


@pytest.fixture
def command(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    write(clicks(300), tmp_path / "logs/a.csv")
    return Command(capfd)


def column(path, name):
    with path.open() as file:
        return [row[name] for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("source", "flag", "output"),
    [
        ("logs", "--save", "logs/a.csv"),
        ("logs/*", "--report", "logs/a.csv"),
        ("logs/a.csv", "--predictions", "linked.csv"),
        ("file://{}/logs/a.csv", "--rejects", "logs/a.csv"),
        ("other.parquet", "--save", "logs/a.csv"),
    ],
)
def test_no_output_overwrites_a_log(command, tmp_path, source, flag, output):
    os.link("logs/a.csv", "linked.csv")
    before = (tmp_path / "logs/a.csv").read_bytes()
    assert "would overwrite" in command.error(
        "replay", source.format(tmp_path), "--label", "clicked", flag, output
    )
    assert (tmp_path / "logs/a.csv").read_bytes() == before


def test_no_output_overwrites_standard_input_or_the_job_file(command, tmp_path):
    log = tmp_path / "logs/a.csv"
    with (
        log.open() as file,
        start("replay", "-", "--label", "clicked", "--predictions", log, stdin=file) as run,
    ):
        assert "would overwrite a source" in run.communicate()[1]
    (tmp_path / "job.toml").write_text('source = "logs"\nlabel = "clicked"\nsave = "job.toml"')
    assert "would overwrite job.toml" in command.error("replay", "job.toml")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--save", "s3://key:secret@bucket/m.sml"), "--save takes a local path, not s3://bucket/m.sml"),
        (("--checkpoint", "-"), "--checkpoint takes a local path"),
        (("--predictions", "-", "--rejects", "/dev/stdout"), "only one output"),
        (("--user", "site"), "for --model mf"),
        (("--model", "logistic:features=x"), "no logistic setting 'features'"),
        (("job.toml",), "is a job file"),
    ],
)
def test_a_flag_that_cannot_work_is_refused(command, flags, words):
    assert words in command.error(*REPLAY, *flags)


def test_models_whose_file_names_would_be_alike_are_all_saved(command, tmp_path):
    models = {"a b": "logistic", "a_b": "svm", "A/b": "perceptron"}
    streamml.replay("logs", models, label="clicked", bits=8, save="m.sml")
    assert len({type(streamml.load(path)) for path in tmp_path.glob("m-*.sml")}) == 3


def test_a_saved_models_classes_cannot_be_swapped(command):
    command.json(*REPLAY, "--save", "m.sml")
    assert "as negative" in command.error(*REPLAY, "--from", "m.sml", "--positive", "0")
    command.json(*REPLAY, "--from", "m.sml", "--positive", "1")


@pytest.mark.parametrize("name", ["site", "price"])
def test_naming_a_feature_as_the_id_changes_no_prediction(command, tmp_path, name):
    command.json(*REPLAY, "--id", "id", "--time", "time", "--save", "m.sml")
    command.json("predict", "m.sml", "logs", "--output", "plain.csv")
    assert not command.json("predict", "m.sml", "logs", "--output", "named.csv", "--id", name)["warnings"]
    assert column(tmp_path / "named.csv", "logistic") == column(tmp_path / "plain.csv", "logistic")
    (warning,) = command.json(*REPLAY, "--from", "m.sml", "--id", name)["warnings"]
    assert f"learned from the column {name!r}" in warning


def test_the_user_may_be_the_id_and_unread_columns_are_no_leak():
    log = clicks(300)
    log = log.append_column("copy", log["clicked"])
    settings = {"label": "clicked", "user": "site", "item": "price"}
    plain, named = (streamml.replay(log, "mf", **settings, id=name) for name in (None, "site"))
    assert plain.scores == named.scores and not plain.warnings


def test_labels_taken_as_all_positive_are_warned_of(command, tmp_path):
    write(late_labels(clicks(300), 5), tmp_path / "labels.csv")
    join = (
        "--labels",
        "labels.csv",
        "--id",
        "id",
        "--time",
        "time",
        "--wait",
        60,
        "--unlabelled",
        "negative",
    )
    warnings = command.json("replay", "logs", "--ignore", "clicked", *join)["warnings"]
    assert "if one of 'clicked' says which are" in warnings[0]


def test_days_written_as_numbers_are_not_silently_seconds():
    log = replaced(clicks(280), "time", 20240101 + np.arange(280) // 10)
    settings = {"label": "clicked", "id": "id", "time": "time", "bits": 8}
    with pytest.warns(UserWarning, match="span only 27 s"):
        streamml.replay(log, delay="1d", **settings)
    days = streamml.replay(log, delay="1d", date_format="%Y%m%d", **settings)
    assert days.scores == streamml.replay(log, delay="1s", **settings).scores


def test_whole_classes_are_written_as_numbers(tmp_path):
    log = pa.table({"site": list("abc") * 15, "kind": [5, 6, 7] * 15})
    streamml.replay(log, "softmax", label="kind", bits=8, predictions=tmp_path / "p.parquet", batch_size=7)
    assert pyarrow.parquet.read_table(tmp_path / "p.parquet")["softmax"].to_pylist()[-3:] == [5, 6, 7]


def test_two_label_columns_are_refused():
    log = clicks(50)
    with pytest.raises(streamml.InputError, match="two columns are named 'clicked'"):
        streamml.replay(log.append_column("Clicked ", log["clicked"]), label="clicked")


def test_a_clusterer_takes_no_delay(command):
    command.json("cluster", "logs", "-k", 2, "--save", "k.sml")
    assert "waits for no label" in command.error("replay", "logs", "--from", "k.sml", "--delay", 5)


@pytest.mark.parametrize("flag", ["predictions", "rejects"])
def test_a_sink_may_not_feed_its_own_source(flag):
    with pytest.raises(streamml.InputError, match="would write into a source") as caught:
        Job("redis://:secret@127.0.0.1:1/log?start=latest", label="y", **{flag: "redis://127.0.0.1:1/log"})
    assert "secret" not in str(caught.value)


def test_free_text_that_is_taken_for_categories_gets_a_warning():
    log = pa.table({"note": [f"call me at {n} today" for n in range(60)], "y": [0, 0, 1] * 20})
    with pytest.warns(UserWarning, match="'note' looks like free text.* --text"):
        streamml.replay(log, label="y", bits=8)
    for flag in ("text", "categorical", "ignore"):
        assert not streamml.replay(log, label="y", bits=8, **{flag: "note"}).warnings


def test_amounts_can_be_predicted(tmp_path):
    prices = [950, 1200, 250_000] * 10
    (tmp_path / "homes.csv").write_text(
        "n,price\n" + "".join(f'1,"${price:,}"\n' for price in prices) + "2,$1.5\n"
    )
    clean = pa.table({"n": [1] * 30 + [2], "price": [*prices, 1.5]})
    ours, theirs = (streamml.replay(log, "linear", label="price") for log in (tmp_path / "homes.csv", clean))
    assert ours.scores == theirs.scores


def test_numbers_stored_as_strings_get_a_warning_and_a_flag():
    log = clicks(300)
    prices = log["price"].to_pylist()
    spelled = replaced(log, "price", list(map(str, prices)))
    with pytest.warns(UserWarning, match="'price' looks like numbers.* --numeric"):
        streamml.replay(spelled, label="clicked", bits=8)
    spelled = replaced(log, "price", [*map(str, prices[:7]), "cheap", *map(str, prices[8:])])
    with pytest.warns(UserWarning, match="line 8: column 'price' holds numbers"):
        result = streamml.replay(spelled, label="clicked", numeric="PRICE", bits=8)
    others = pa.concat_tables([log[:7], log[8:]])
    assert result.scores == streamml.replay(others, label="clicked", bits=8).scores


def test_a_log_sorted_by_label_gets_a_warning():
    log = clicks(300)
    assert not streamml.replay(log, label="clicked", bits=8).warnings
    with pytest.warns(UserWarning, match="sorted by label"):
        streamml.replay(log.sort_by("clicked"), label="clicked", bits=8)


def test_labels_may_spell_ids_as_pandas_does_and_name_their_own_times(tmp_path):
    events = pa.table({"id": range(100), "shown": range(100), "n": range(100)})
    lines = "".join(f"{n}.0,0,{n + 5},{n % 2}\n" for n in range(100))
    (tmp_path / "labels.csv").write_text("id,shown,Clicked At,y\n" + lines)
    settings = {"labels": tmp_path / "labels.csv", "label": "y", "id": "id", "time": "shown", "bits": 8}
    counts = streamml.replay(events, wait=6, label_time="clicked at", **settings).to_dict()["counts"]
    assert (counts["labels_matched"], counts["labels_early"]) == (100, 0)
    with pytest.raises(streamml.InputError, match="--label-time; did you mean 'Clicked At'"):
        streamml.replay(events, wait=6, label_time="clicked_at", **settings)


def test_times_in_a_table_are_read_as_those_in_a_file_are():
    log = pa.table({"at": ["30/04/2024 09:30", "31/04/2024 09:30", "01/05/2024"], "y": [0, 1, 1]})
    with pytest.warns(UserWarning, match="line 2: the time '31/04/2024 09:30' does not match"):
        assert streamml.replay(log, label="y", time="at", date_format="%d/%m/%Y", max_rejects=0.5).rows == 2
    with pytest.raises(streamml.InputError, match="strptime's codes"):
        streamml.replay(log, label="y", time="at", date_format="dd/mm/yyyy")


def test_numbers_that_follow_a_placeholder_do_not_become_categories_in_silence():
    log = pa.table({"a": ["unknown"] * 2000 + [str(n / 8) for n in range(200)], "y": [0, 1] * 1100})
    with pytest.warns(UserWarning, match="'a' looks like numbers"):
        streamml.replay(log, label="y", bits=8)
