import errno
import json
import math
import os
import random
import signal
import threading
import time

import pyarrow.parquet
import pytest

import streamml
from streamml import Features, InputError, ModelFileError, linear_model
from streamml.core import model_file
from streamml.engine import Job, Watcher, run
from streamml.engine.checkpoint import Checkpoints
from tests.engine.logs import clicks, late_labels, replaced, same_models, start, write

ROLES = {"label": "clicked", "id": "id", "time": "time"}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class StopAfter(Watcher):
    def __init__(self, n_chunks):
        self.left = n_chunks

    def progress(self, rows, share):
        self.left -= 1
        if not self.left:
            self.stop()


def spoiled_clicks(n_rows):
    log = clicks(n_rows)
    prices = [math.inf if row % 211 == 210 else price for row, price in enumerate(log["price"].to_pylist())]
    return replaced(log, "price", prices)


def wait_until(condition, process):
    deadline = time.monotonic() + 120
    while process.poll() is None and not condition():
        assert time.monotonic() < deadline
        time.sleep(0.003)


def test_kill_9_at_random_points_loses_and_repeats_nothing(tmp_path):
    log = spoiled_clicks(12_000)
    write(log.drop_columns("clicked"), tmp_path / "events.parquet")
    write(late_labels(log, 100), tmp_path / "labels.csv")
    job = {"source": "events.parquet", "labels": "labels.csv", "wait": "5m", "bits": 10, "batch_size": 100}
    job |= {"save": "m.sml", "predictions": "p.csv", "rejects": "bad.jsonl", **ROLES}
    (tmp_path / "job.toml").write_text(
        "".join(f"{key} = {json.dumps(value)}\n" for key, value in job.items())
    )
    outputs = [tmp_path / name for name in ("m.sml", "p.csv", "bad.jsonl")]
    unbroken = streamml.replay(tmp_path / "job.toml").to_dict()
    expected = [path.read_bytes() for path in outputs]
    for path in outputs:
        path.unlink()

    command = (
        "replay",
        tmp_path / "job.toml",
        "--checkpoint",
        tmp_path / "state",
        "--checkpoint-every",
        "5ms",
    )
    rng, killed = random.Random(0), 0
    for _ in range(5):
        size = len(expected[1]) * (killed + rng.random()) / 7
        with start(*command) as process:
            wait_until(lambda size=size: outputs[1].exists() and outputs[1].stat().st_size > size, process)
            time.sleep(rng.random() * 0.01)
            process.kill()
        killed += process.returncode == -signal.SIGKILL
    with start(*command, "--json") as process:
        resumed = json.loads(process.communicate()[0])
    assert killed and resumed["resumed_at"] > 0
    assert [path.read_bytes() for path in outputs] == expected
    assert all(resumed[key] == unbroken[key] for key in ("rows", "rejected", "models", "counts", "baseline"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_checkpoints_and_stops(number, tmp_path):
    source, out = write(clicks(20_000), tmp_path / "log.parquet"), tmp_path / "p.csv"
    (tmp_path / "job.toml").write_text(
        'source = "log.parquet"\nlabel = "clicked"\nbits = 8\nbatch-size = 2\ncheckpoint = "state"\n'
        'predictions = "p.csv"\nsave = "m.sml"'
    )
    with start("replay", tmp_path / "job.toml") as process:
        wait_until(lambda: out.exists() and out.stat().st_size, process)
        process.send_signal(number)
        assert "goes on from the checkpoint" in process.communicate()[1]
    assert process.returncode == 128 + number and not (tmp_path / "m.sml").exists()
    written = len(out.read_text().splitlines()) - 1
    with start("inspect", tmp_path / "state", "--json") as process:
        assert json.loads(process.communicate()[0])["rows"] == written
    result = streamml.replay(tmp_path / "job.toml", batch_size=5000)
    assert 0 < result.resumed_at == written < 20_000
    assert same_models(result.model, streamml.replay(source, label="clicked", bits=8).model)


@pytest.mark.parametrize(
    ("settings", "name"),
    [({}, "p.parquet"), ({"model": "softmax", "delay": 150}, "p.jsonl.gz"), ({"model": "linear"}, "p.arrow")],
)
def test_stopping_after_every_few_chunks_changes_nothing(settings, name, tmp_path):
    source = write(spoiled_clicks(1500), tmp_path / "log.parquet")
    settings = {"bits": 10, "batch_size": 130, **settings, **ROLES}
    unbroken = run(Job(source, predictions=tmp_path / f"whole-{name}", **settings))
    job = Job(source, checkpoint=tmp_path / "state", predictions=tmp_path / name, **settings)
    while (result := run(job, StopAfter(3))).stopped_by:
        pass
    for finished in (result, run(job)):  # a finished job may be run again
        assert finished.resumed_at and finished.rejected == unbroken.rejected
        assert same_models((finished.model, finished.scores), (unbroken.model, unbroken.scores))
        assert (tmp_path / name).read_bytes() == (tmp_path / f"whole-{name}").read_bytes()


def test_the_callers_own_model_receives_the_checkpoint(tmp_path):
    source = write(clicks(500), tmp_path / "log.parquet")
    first, second, whole = (linear_model.LogisticRegression(features=Features(bits=8)) for _ in range(3))
    settings = {"checkpoint": tmp_path / "state", "batch_size": 100, **ROLES}
    run(Job(source, first, **settings), StopAfter(2))
    with pytest.raises(InputError, match="logistic's l2 changed"):
        streamml.replay(source, first.clone({"l2": 1.0}), **settings)
    assert streamml.replay(source, second, **settings).resumed_at == 200
    assert same_models(second, streamml.replay(source, whole, **ROLES).model)


def test_what_changed_is_refused_by_name(tmp_path):
    source = write(clicks(500), tmp_path / "log.parquet")
    settings = {"checkpoint": tmp_path / "state", "predictions": tmp_path / "p.csv", "bits": 8, **ROLES}
    run(Job(source, batch_size=100, **settings), StopAfter(2))
    written = (tmp_path / "p.csv").read_bytes()
    with pytest.raises(InputError, match="--bits was 8 and is now 9"):
        streamml.replay(source, **settings | {"bits": 9})
    with pytest.raises(InputError, match=r"the source was .*log\.parquet and is now .*other\.parquet"):
        streamml.replay(write(clicks(500), tmp_path / "other.parquet"), **settings)
    (tmp_path / "p.csv").write_bytes(written[:-9])
    with pytest.raises(InputError, match=r"p\.csv changed since the checkpoint"):
        streamml.replay(source, **settings)
    (tmp_path / "p.csv").write_bytes(written)
    with pytest.raises(InputError, match=r"log\.parquet"):
        streamml.replay(write(clicks(500, seed=1), source), **settings)
    assert (tmp_path / "p.csv").read_bytes() == written
    state = tmp_path / "state" / "checkpoint.sml"
    state.write_bytes(state.read_bytes()[:-1])
    with pytest.raises(ModelFileError, match="damaged"):
        streamml.replay(source, **settings)


def test_two_runs_cannot_share_a_folder(tmp_path):
    with Checkpoints(tmp_path, {}), pytest.raises(InputError, match="another run is using"):
        streamml.replay(clicks(10), checkpoint=tmp_path, **ROLES)


@pytest.mark.parametrize("failing_sync", range(9, 13))
def test_a_full_disk_loses_nothing_already_saved(failing_sync, tmp_path, monkeypatch):
    source = write(clicks(600), tmp_path / "log.parquet")
    settings = {
        "checkpoint": tmp_path / "state",
        "checkpoint_every": 0,
        "predictions": tmp_path / "p.parquet",
    }
    calls = iter(range(1, 1000))

    def sync(_descriptor):
        if next(calls) >= failing_sync:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", sync)
        streamml.replay(source, bits=8, batch_size=100, **settings, **ROLES)
    result = streamml.replay(source, bits=8, **settings, **ROLES)
    assert result.resumed_at >= 200
    assert same_models(result.model, streamml.replay(source, bits=8, **ROLES).model)
    assert (
        pyarrow.parquet.read_table(tmp_path / "p.parquet")["id"].to_pylist() == clicks(600)["id"].to_pylist()
    )


@pytest.mark.parametrize("model", ["logistic", "tree"])
def test_a_checkpoint_written_aside_holds_the_state_of_its_moment(model, tmp_path, monkeypatch):
    """The first is written only when the whole stream has been learned, and the second fails."""
    source, state = write(clicks(3000), tmp_path / "log.parquet"), tmp_path / "state"
    settings = {"model": model, "delay": 150, "batch_size": 700, **ROLES}
    at_end, save = threading.Event(), model_file.save

    class Releasing(Watcher):
        def progress(self, rows, share):
            if rows == 3000:
                at_end.set()

    def save_late(value, path):
        assert at_end.wait(120)
        if path.exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        save(value, path)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("streamml.engine.driver._MANY_WAITING", 1)
        patch.setattr(model_file, "save", save_late)
        run(Job(source, checkpoint=state, checkpoint_every=0, **settings), Releasing())
    resumed, unbroken = run(Job(source, checkpoint=state, **settings)), run(Job(source, **settings))
    assert resumed.resumed_at == 600 and resumed.scores == unbroken.scores
    assert same_models(resumed.model, unbroken.model)


def test_a_followed_log_that_rotates_after_an_early_crash_loses_no_row(tmp_path):
    log, path = clicks(300), tmp_path / "log.csv"
    job = Job(write(log[:100], path), follow=True, checkpoint=tmp_path / "state", bits=8, **ROLES)

    class Crashing(Watcher):
        calls = 0

        def progress(self, rows, share):
            self.calls += 1
            if self.calls == 2:
                raise MemoryError

    class Stopping(Watcher):
        def progress(self, rows, share):
            if rows >= 200:
                self.stop()

    with pytest.raises(MemoryError):
        run(job, Crashing())
    path.rename(tmp_path / "log.csv.1")
    write(log[100:], path)
    assert run(job, Stopping()).rows == 300


def test_a_followed_join_learns_late_labels_and_keeps_the_rest_waiting(tmp_path):
    log = clicks(3000)
    labels = late_labels(log, 50)
    events, label_file = write(log.drop_columns("clicked"), tmp_path / "e.csv"), tmp_path / "l.csv"
    first, rest = (lines := write(labels, label_file).read_text().splitlines(True))[:-40], lines[-40:-3]
    label_file.write_text("".join(first))

    class Writer(Watcher):
        idle = 0

        def progress(self, rows, share):
            self.idle += rows == 3000
            if self.idle == 2:
                with label_file.open("a") as file:
                    file.writelines(rest)
            if self.idle == 12:
                self.stop()

    result = run(Job(events, labels=label_file, wait="1h", follow=True, bits=8, **ROLES), Writer())
    assert (result.loop.scored, result.counts["pending"], result.stopped_by) == (2997, 3, None)
