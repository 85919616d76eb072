import http.client
import json
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import streamml
from streamml import Features, InputError, linear_model
from streamml.cli.app import run
from streamml.core import model_file
from streamml.server.web.store import Store
from streamml.snapshot.core import SnapshotModel
from tests.engine.logs import start
from tests.server.web.servers import BITS, bytes_after, clicks, labelled, serving, serving_process, until


def logistic():
    return linear_model.LogisticRegression(features=Features(bits=BITS))


def test_kill_9_at_random_points_loses_and_repeats_nothing(tmp_path):
    """A client retries only what was not acknowledged, so a lost event or a doubled one changes the bits."""
    rng, rows, requests, learned = random.Random(0), clicks(200), [], []
    for at in range(0, len(rows), 2):
        requests.append(("/predict", {"id": at, "x": rows[at][0]}))
        requests.append(("/learn", {"id": at + 1, "x": rows[at + 1][0], "y": rows[at + 1][1]}))
        learned.append(rows[at + 1])
        if at >= 40:
            requests.append(("/label", {"id": at - 40, "y": rows[at - 40][1]}))
            learned.append(rows[at - 40])
    done = 0
    for every in ("1h", "1ms", "1ms"):
        with serving_process(tmp_path, "--bits", str(BITS), "--checkpoint-every", every) as server:
            last, killer = (
                done + rng.randrange(50, 85),
                threading.Timer(rng.random() / 200, server.process.kill),
            )
            with pytest.raises((OSError, http.client.HTTPException)):
                while True:
                    if done == last:
                        killer.start()
                    elif done == last + 5:
                        server.process.wait()
                    server.ok(*requests[done])
                    done += 1
    with serving(tmp_path, {}) as server:
        for request in requests[done:]:
            server.ok(*request)
        assert server.model_bytes() == bytes_after(logistic(), learned)
        assert server.metric("pending_events") == 20


def test_a_crash_at_each_step_of_a_checkpoint(tmp_path, monkeypatch):
    rows, state, copies = clicks(20), tmp_path / "state", []
    replace = type(state).replace

    def copy_around(draft, target):
        copies.append(shutil.copytree(state, tmp_path / str(len(copies))))
        return replace(draft, target)

    with serving(state, {"bits": BITS, "keep_events": True}) as server:
        server.ok("/learn", labelled(rows))
        monkeypatch.setattr(type(state), "replace", copy_around)
    monkeypatch.undo()
    assert len(copies) == 3  # before the kept events, the checkpoint and the journal are each replaced
    for copy in copies:
        with serving(copy, {}) as server:
            assert server.model_bytes() == bytes_after(logistic(), rows)
            server.ok("/learn", labelled(rows))
        assert run(["serve", "--state", str(copy), "--export", str(copy / "out")]) == 0
        assert streamml.replay(copy / "out" / "job.toml").rows == 40


def test_sigterm_ends_cleanly(tmp_path):
    with serving_process(
        tmp_path / "state", "--bits", str(BITS), "--save", str(tmp_path / "m.sml")
    ) as server:
        server.ok("/learn", labelled(clicks(5)))
        server.process.terminate()
        assert (server.process.wait(), server.process.stderr.read()) == (0, "")
    assert (tmp_path / "m.sml").read_bytes() == bytes_after(logistic(), clicks(5))


def test_a_folder_has_one_server_and_keeps_its_settings(tmp_path):
    flags = {"bits": BITS, "wait": "60m", "text": ("a,b",)}
    with serving(tmp_path, flags), pytest.raises(InputError, match="another run"), serving(tmp_path):
        pass
    with serving(tmp_path, {"wait": "1h", "text": ("a", "b"), "model": ("logistic",)}):
        pass
    with pytest.raises(InputError, match="another --bits"), serving(tmp_path, {"bits": 5}):
        pass
    (tmp_path / "checkpoint.sml").unlink()
    with pytest.raises(InputError, match="no checkpoint"), serving(tmp_path):
        pass


@pytest.mark.filterwarnings("ignore:.*(repeated an id|gives the label away)")
@pytest.mark.parametrize("models", [("logistic", "bayes"), ("softmax",), ("linear",), ("tree:schedule=100",)])
def test_replaying_the_accepted_events_offline_gives_the_same_bits(tmp_path, models):
    def label(x, y):
        return {"softmax": x["site"], "linear": x["price"] + y}.get(models[0], "yes" if y else "no")

    def client(seed):
        rng, rows = random.Random(seed), [(x, label(x, y)) for x, y in clicks(150, seed)]
        for at in range(0, len(rows), 10):
            some, ids = rows[at : at + 10], [f"{seed}-{at + n}" for n in range(10)]
            rng.choice(some)[0].update(rng.choice([{"code": "007"}, {"geo": {"zip": 1}}, {"tags": ["u"]}]))
            send = rng.choice([list, pa.Table.from_pylist])
            if rng.random() < 0.4:
                server.ok("/learn", send(labelled(some)))
                continue
            for _ in range(rng.choice([1, 2])):
                server.ok(
                    "/predict", send([{"id": id, "x": x} for id, (x, _) in zip(ids, some, strict=True)])
                )
                server.ok("/label", send([{"id": ids[n], "y": some[n][1]} for n in rng.sample(range(10), 7)]))

    flags = {"model": models, "bits": BITS, "keep_events": True}
    with serving(tmp_path / "state", flags, every=0.0) as server, ThreadPoolExecutor(4) as pool:
        list(pool.map(client, range(4)))
    assert run(["serve", "--state", str(tmp_path / "state"), "--export", str(tmp_path / "out")]) == 0
    offline, live = streamml.replay(tmp_path / "out" / "job.toml"), server.store.loop
    assert offline.rejected == 0 and offline.loop.scored == live.scored > 400
    for name, model in live.models.items():
        assert model_file.dumps(model) in map(model_file.dumps, offline.models.values())
        assert live.scorers[name].scores() in offline.scores.values()


def test_a_prediction_sees_a_request_whole_or_not_at_all(tmp_path, monkeypatch):
    monkeypatch.setattr("streamml.features.batches.BLOCK_CELLS", 1)  # so that a request is several blocks
    model, x = logistic(), {"site": "a", "price": 1.0}
    batches = [pa.Table.from_pylist([{**x, "y": y} for x, y in clicks(5000, seed)]) for seed in range(6)]
    states = {model.predict_proba_one(x)[True]}
    for batch in batches:
        model.learn_many(batch.drop_columns("y"), batch["y"])
        states.add(model.predict_proba_one(x)[True])
    with serving(tmp_path) as server, ThreadPoolExecutor(1) as pool:
        learning, seen = pool.submit(lambda: [server.ok("/learn", batch) for batch in batches]), set()
        while not learning.done():
            seen.add(server.ok("/predict", {"x": x})["probability"])
    assert len(seen) > 1 and seen <= states


def test_a_fit_that_is_due_keeps_no_prediction_waiting(tmp_path, monkeypatch):
    rows, fit_may_end, fit = clicks(130), threading.Event(), SnapshotModel._fit_job
    with serving(tmp_path, {"model": ("tree",)}) as server, ThreadPoolExecutor(1) as pool:
        reference = server.store.loop.served.clone()
        monkeypatch.setattr(SnapshotModel, "_fit_job", lambda *job: fit_may_end.wait(60) and fit(*job))
        learning = pool.submit(server.ok, "/learn", labelled(rows))
        until(lambda: server.store.loop.served.headroom == 0)
        server.ok("/predict", {"x": {"n": 1}})
        server.ok("/predict", {"x": {"n": 1}, "id": 1})
        server.ok("/predict", pa.table({"n": [1]}))
        assert server.metric("queued_requests") == 2 and not learning.done()
        fit_may_end.set()
        assert server.model_bytes() == bytes_after(reference, rows)


def test_inspect_reads_a_state_folder_in_a_new_process(tmp_path):
    with Store(tmp_path, {"bits": 8, "wait": "2m"}):
        pass
    with start("inspect", tmp_path, "--json") as process:
        facts = json.loads(process.communicate()[0])
    assert facts["checkpoint_of"] == ["logistic"] and facts["settings"]["--wait"] == 120
