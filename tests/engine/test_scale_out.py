import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from sklearn.metrics import adjusted_rand_score, log_loss

import streamml
from streamml import Features, InputError
from streamml.cluster import MiniBatchKMeans
from streamml.core.errors import MissingExtraError
from streamml.core.packing import pack
from streamml.engine import Job, Watcher, run
from streamml.engine.scale_out import partitions
from streamml.engine.scale_out.cluster import local_cluster
from streamml.linear_model import LogisticRegression
from streamml.metrics import ROCAUC
from streamml.stats import ChiSquared

distributed = pytest.importorskip("distributed")

ROOT = Path(__file__).parents[2]
N_ROWS = 48_000
JOB = {"label": "clicked", "bits": 14}


def clicks(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    site, ad, price = rng.integers(30, size=n_rows), rng.zipf(1.5, n_rows) % 300, rng.normal(50, 9, n_rows)
    score = np.sin(site) + np.cos(3.0 * ad) + (price - 50) / 12
    columns = {"site": [f"s{n}" for n in site], "ad": [f"a{n}" for n in ad], "price": price.round(2)}
    return pa.table(columns | {"clicked": (rng.logistic(size=n_rows) < score).astype(int)})


LOG = clicks(N_ROWS)


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as started:
        yield started


@pytest.fixture
def scheduler(cluster):
    return {"scheduler": cluster.scheduler_address}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("log")
    for at in range(8):
        pyarrow.parquet.write_table(LOG.slice(at * N_ROWS // 8, N_ROWS // 8), folder / f"{at}.parquet")
    return str(folder)


@pytest.fixture(scope="module")
def undisturbed(files, cluster):
    return streamml.replay(files, **JOB, workers=2, scheduler=cluster.scheduler_address)


def held_out_loss(model):
    held = clicks(20_000, seed=1)
    return log_loss(held["clicked"], model.predict_proba_many(held.drop_columns("clicked"))["True"])


class AfterRounds(Watcher):
    def __init__(self, n_rounds, action):
        self._left, self._action = n_rounds, action

    def progress(self, rows, share):
        self._left -= 1
        if not self._left:
            self._action(self)


@pytest.mark.parametrize("count", [2, 8])
def test_partitions_learn_as_well_as_one_pass(files, scheduler, count, tmp_path):
    model = LogisticRegression(features=Features(bits=14))
    outputs = {"save": tmp_path / "m.sml", "report": tmp_path / "report.html"}
    shared = streamml.replay(files, model, label="clicked", workers=count, **scheduler, **outputs)
    alone = streamml.replay(files, **JOB)
    assert shared.model is model and pack(streamml.load(tmp_path / "m.sml")) == pack(model)
    assert shared.rows == shared.loop.scored == model.n_iterations == N_ROWS
    assert held_out_loss(model) < 1.01 * held_out_loss(alone.model)
    assert shared.baseline == pytest.approx(alone.baseline)
    assert shared.scores["logistic"] == pytest.approx(alone.scores["logistic"], abs=0.01)
    history = shared.loop.trends["logistic"].history()
    assert (history.rows[-1], history.overall[-1]) == pytest.approx(
        (N_ROWS, shared.scores["logistic"]["log_loss"])
    )


def test_neither_batches_nor_a_killed_worker_change_the_result(files, cluster, scheduler, undisturbed):
    with distributed.Client(cluster, set_as_default=False) as client:
        victim = min(client.run(os.getpid).items())[1]
        killer = AfterRounds(2, lambda _: os.kill(victim, signal.SIGKILL))
        result = run(Job(files, **JOB, workers=2, batch_size=777, **scheduler), killer)
        client.wait_for_workers(2)
        assert victim not in client.run(os.getpid).values()
    assert (pack(result.model), result.scores) == (pack(undisturbed.model), undisturbed.scores)


def test_a_stopped_run_goes_on_from_its_checkpoint(files, scheduler, undisturbed, tmp_path):
    job = JOB | scheduler | {"workers": 2, "checkpoint": tmp_path / "state"}
    stopped = run(Job(files, **job), AfterRounds(2, Watcher.stop))
    assert stopped.stopped_by and 0 < stopped.rows < N_ROWS
    resumed = run(Job(files, **job, batch_size=1000))
    assert (resumed.resumed_at, resumed.rows) == (stopped.rows, N_ROWS)
    assert (pack(resumed.model), resumed.scores) == (pack(undisturbed.model), undisturbed.scores)
    assert pack(run(Job(files, **job)).model) == pack(undisturbed.model)


def test_the_command_starts_its_own_workers_to_the_same_result(files, undisturbed, tmp_path):
    flags = ["--label=clicked", "--bits=14", "--workers=2", "--json", "--save=m.sml"]
    command = [sys.executable, "-m", "streamml", "replay", os.path.relpath(files, tmp_path), *flags]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    assert pack(streamml.load(tmp_path / "m.sml")) == pack(undisturbed.model)
    assert [path.name for path in tmp_path.iterdir()] == ["m.sml"]


def test_a_local_cluster_listens_on_loopback_alone(cluster):
    import psutil

    processes = [psutil.Process(), *(psutil.Process(nanny.pid) for nanny in cluster.workers.values())]
    sockets = [each for process in processes for each in process.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}


def test_ctrl_c_in_the_terminal_does_not_reach_local_workers(cluster):
    assert os.getpgrp() not in [os.getpgid(nanny.pid) for nanny in cluster.workers.values()]


def test_counters_and_metrics_from_workers_merge_exactly(cluster):
    def count(table):
        dependence, auc = ChiSquared(), ROCAUC()
        dependence.update_many(table["site"], table["clicked"])
        auc.update_many(table["clicked"], table["price"].to_numpy() / 100)
        return dependence, auc

    with distributed.Client(cluster, set_as_default=False) as client:
        parts = client.gather([client.submit(count, clicks(3000, seed)) for seed in range(3)])
    whole = count(pa.concat_tables(clicks(3000, seed) for seed in range(3)))
    merged = [streamml.merge(each).get() for each in zip(*parts, strict=True)]
    assert merged == pytest.approx([each.get() for each in whole], rel=1e-12)


def test_only_touched_slots_travel(files, scheduler, caplog):
    with caplog.at_level(logging.DEBUG, "streamml.scale_out"):
        model = streamml.replay(files, label="clicked", bits=20, **scheduler).model
    rounds = [record.args for record in caplog.records if record.name == "streamml.scale_out"]
    assert (rounds[0]["partitions"], rounds[-1]["partitions"]) == (1, 2)
    assert max(facts["bytes_down"] for facts in rounds) < model._table.nbytes / 20


@pytest.mark.parametrize("form", ["row groups", "csv", "memory"])
def test_one_source_is_shared_out_with_each_row_learned_once(form, scheduler, tmp_path):
    source = LOG
    if form == "row groups":
        pyarrow.parquet.write_table(LOG, source := str(tmp_path / "log.parquet"), row_group_size=5000)
        assert partitions.plan_partitions([source], 3, print)[1].row_groups == (1, 3)
    elif form == "csv":
        pyarrow.csv.write_csv(LOG, source := str(tmp_path / "log.csv"))
    shared = streamml.replay(source, "bayes", label="clicked", ignore="price", workers=3, **scheduler)
    alone = streamml.replay(source, "bayes", label="clicked", ignore="price")
    assert shared.rows == N_ROWS
    shared.model._calibrator[:] = alone.model._calibrator[:] = 0.0  # it depends on the order of the rows
    answers = [result.model.predict_proba_many(LOG[:2000])["True"].to_numpy() for result in (shared, alone)]
    np.testing.assert_allclose(*answers, rtol=1e-12)  # counts merge exactly


def test_bad_rows_are_set_aside_once_with_their_lines(scheduler, tmp_path):
    pyarrow.csv.write_csv(LOG, tmp_path / "log.csv")
    lines = (tmp_path / "log.csv").read_text().splitlines()
    bad = {2000: "too,few", 5000: "s1,a1,inf,1", 9000: "s1,a1,dear,0", 30_000: "s1,a1,-inf,1"}
    (tmp_path / "log.csv").write_text("\n".join(bad.get(at, line) for at, line in enumerate(lines, 1)))
    job = JOB | scheduler | {"workers": 3, "rejects": tmp_path / "bad.csv"}
    with pytest.warns(UserWarning, match="set aside"):
        result = streamml.replay(tmp_path / "log.csv", **job)
    assert (result.rows, result.rejected) == (N_ROWS - 4, 4)
    assert sorted(pyarrow.csv.read_csv(tmp_path / "bad.csv")["line"].to_pylist()) == list(bad)
    with pytest.raises(InputError, match="rows are bad"), pytest.warns(UserWarning, match="set aside"):
        streamml.replay(tmp_path / "log.csv", **job, max_rejects=0)


@pytest.mark.filterwarnings("ignore:the column")
def test_classes_that_workers_meet_in_their_own_order(scheduler, tmp_path):
    for name, late in (("a", "xyzpq"), ("b", "zwxpq")):
        kinds = [*"pq" * 4500, *late * 1000]
        table = pa.table({"sign": [f"sign {kind}" for kind in kinds], "kind": kinds})
        pyarrow.parquet.write_table(table, tmp_path / f"{name}.parquet")
    result = streamml.replay(tmp_path, "softmax", label="kind", bits=14, **scheduler)
    assert [result.model.predict_one({"sign": f"sign {kind}"}) for kind in "pqwxyz"] == list("pqwxyz")
    alone = streamml.replay(tmp_path, "softmax", label="kind", bits=14)
    assert result.baseline == pytest.approx(alone.baseline)


def test_a_regressor_is_shared(files, scheduler):
    job = {"model": "linear", "label": "price", "bits": 14}
    shared, alone = streamml.replay(files, **job, **scheduler), streamml.replay(files, **job)
    assert shared.scores["linear"] == pytest.approx(alone.scores["linear"], rel=0.01)
    assert shared.baseline == pytest.approx(alone.baseline, rel=0.001)


def test_k_means_is_shared(scheduler):
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=30_000)
    points = pa.table(
        {"x": truth % 2 * 10 + rng.normal(size=30_000), "y": truth // 2 * 10 + rng.normal(size=30_000)}
    )
    result = streamml.replay(points, MiniBatchKMeans(4, seed=1), **scheduler)
    assert result.rows == 30_000
    assert adjusted_rand_score(truth, result.model.predict_many(points)) > 0.99


@pytest.mark.parametrize("late", [{}, {"delay": 100}])
def test_a_sweep_gives_exactly_what_one_process_does(files, scheduler, late, tmp_path):
    job = JOB | late | {"model": ["logistic", "logistic:l2=0.01", "svm"]}
    shared = streamml.replay(
        files, **job, **scheduler, save=tmp_path / "m.sml", checkpoint=tmp_path / "state"
    )
    alone = streamml.replay(files, **job)
    assert list(shared.scores.items()) == list(alone.scores.items())
    assert pack(shared.models) == pack(alone.models)
    assert pack(shared.loop.rankings) == pack(alone.loop.rankings)
    assert len(list(tmp_path.glob("m-*.sml"))) == 3


def test_a_workers_error_comes_back_as_it_is(scheduler, tmp_path):
    pyarrow.parquet.write_table(LOG, tmp_path / "a.parquet")
    pyarrow.parquet.write_table(
        LOG.set_column(3, "clicked", [[0, 1, 7] * (N_ROWS // 3)]), tmp_path / "b.parquet"
    )
    for model in ("logistic", ["logistic", "svm"]):
        with pytest.raises(InputError, match="the labels seen are"):
            streamml.replay(tmp_path, model, **JOB, **scheduler)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "tree", "bits": None}, "cannot be merged.*leave out --workers"),
        ({"delay": 10}, "--delay needs the whole stream in order"),
        ({"predictions": "p.csv"}, "--predictions needs"),
        ({"follow": True}, "leave out --follow"),
        ({"label": "clickd"}, "did you mean 'clicked'"),
        ({"workers": 100_000}, "at most"),
        ({"source": "-"}, "save a pipe"),
    ],
)
def test_what_workers_cannot_do_is_refused_before_any_starts(files, settings, message, monkeypatch):
    monkeypatch.setattr(distributed, "LocalCluster", None)
    with pytest.raises(InputError, match=message):
        streamml.replay(**{"source": files, "workers": 2, **JOB, **settings})


def test_without_dask_it_says_what_to_install(files, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(MissingExtraError, match=r"\[dask\]"):
        streamml.replay(files, **JOB, workers=2)
