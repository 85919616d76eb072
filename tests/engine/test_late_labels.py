import collections
import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from river import evaluate
from river import metrics as river_metrics

import streamml
from streamml import Features, InputError, linear_model
from streamml.base.protocol import LEARN, PREDICT
from streamml.core.model_file import dumps, loads
from streamml.engine import Join
from tests.engine.logs import FEATURES, clicks, late_labels, replaced, same_models

ROLES = {"label": "clicked", "id": "id", "time": "time"}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(
    ("delay", "jitter"), [(1, 0), (37, 0), (5000, 0), ("30s", 0), ("30s", 50), ("0s", 3)]
)
def test_delay_matches_rivers_delayed_validation(delay, jitter):
    log = clicks(900)
    seconds = np.arange(900) // 3 * 3 + np.random.default_rng(0).integers(jitter + 1, size=900)  # with ties
    log = replaced(log, "time", seconds.astype("datetime64[s]"))
    ours, theirs = (
        linear_model.LogisticRegression(features=Features(bits=10, ignore=["time"])) for _ in range(2)
    )
    result = streamml.replay(log, ours, delay=delay, batch_size=100, **ROLES)
    rows = zip(
        log.select([*FEATURES, "time"]).to_pylist(), map(bool, log["clicked"].to_pylist()), strict=True
    )
    timing = {"delay": delay}
    if isinstance(delay, str):
        timing = {"moment": "time", "delay": datetime.timedelta(seconds=int(delay[:-1]))}
    loss = evaluate.progressive_val_score(rows, theirs, river_metrics.LogLoss(), **timing)
    assert result.scores["logistic"]["log_loss"] == pytest.approx(loss.get(), rel=1e-12)
    assert same_models(ours, theirs)


def naive_join(events, labels, wait, negative):
    """The steps of a join of unique (id, time) events and (id, time, y) labels, each after its event."""
    steps, waiting, labels = [], {}, collections.deque(labels)
    for number, (key, now) in enumerate([*events, (None, 10**9)]):
        while labels and labels[0][1] <= now:
            label_key, time, y = labels.popleft()
            event = waiting.get(label_key)
            if event and event["y"] is None and time <= event["time"] + wait:
                event["y"] = y
                if not negative:
                    steps.append((LEARN, waiting.pop(label_key)["number"], y))
        for due in sorted(
            (k for k in waiting if waiting[k]["time"] + wait <= now), key=lambda k: waiting[k]["time"]
        ):
            event = waiting.pop(due)
            if negative:
                steps.append((LEARN, event["number"], event["y"] or 0.0))
        if key:
            waiting[key] = {"number": number, "time": now, "y": None}
            steps.append((PREDICT, number, 0.0))
    return steps


@pytest.mark.parametrize("seed", range(12))
def test_the_join_matches_a_naive_one_however_it_is_cut_and_saved(seed):
    rng = np.random.default_rng(seed)
    n_events, wait, negative = 300, int(rng.integers(1, 80)), bool(seed % 2)
    keys = rng.integers(1, 1 << 62, n_events).astype(np.uint64)
    times = np.arange(n_events) + rng.integers(1 + seed % 3 * 10, size=n_events)
    chosen = rng.integers(n_events, size=250)
    label_times = np.maximum.accumulate(times)[chosen] + 1 + rng.integers(60, size=250)
    order = np.argsort(label_times)
    labels = keys[chosen][order], label_times[order], rng.integers(2, size=250).astype(float)

    join, steps = Join(wait, unlabelled="negative" if negative else "skip"), []
    join.add_labels(*labels)
    for rows in np.split(np.arange(n_events), np.sort(rng.integers(n_events, size=20))):
        steps.append(join.add_events(keys[rows], times[rows], np.zeros(len(rows))))
        join = loads(dumps(join)) if rng.random() < 0.3 else join
    steps.append(join.advance(10**9))
    found = [step for part in steps for step in zip(part.actions, part.entries, part.y, strict=True)]
    assert found == naive_join(zip(keys, times, strict=True), zip(*labels, strict=True), wait, negative)


def test_every_oddity_is_counted():
    events = {"id": list("abbcdef"), "time": [0, 1, 2, 10, 9, 100, 101], "x": [1.0] * 7}
    labels = {
        "id": ["a", "a", "zz", "c", "b", "d", "e"],
        "time": [3, 4, 5, 8, 7, 90, 102],
        "clicked": [1, 0, 1, 0, 1, 1, 0],
    }
    result = streamml.replay(pa.table(events), labels=pa.table(labels), wait="20s", bits=8, **ROLES)
    assert (result.rows, result.loop.scored) == (7, 4)
    assert result.counts == {
        "duplicate_ids": 1,
        "labels_matched": 4,
        "labels_early": 1,
        "labels_late": 1,
        "labels_duplicate": 1,
        "labels_unknown": 1,
        "unlabelled": 2,
        "overflowed": 0,
        "pending": 0,
        "events_out_of_order": 1,
        "labels_out_of_order": 1,
    }


def test_the_stored_prediction_is_scored_whatever_the_batching(tmp_path):
    log = clicks(2000)
    settings = {"labels": late_labels(log, 40), "wait": "1h", "bits": 10, **ROLES}
    events = log.drop_columns("clicked")
    result = streamml.replay(events, predictions=tmp_path / "p.csv", **settings)
    p = np.loadtxt(tmp_path / "p.csv", delimiter=",", skiprows=1, usecols=1)
    expected = -np.log(np.where(log["clicked"].to_numpy(), p, 1 - p)).mean()
    assert result.scores["logistic"]["log_loss"] == pytest.approx(expected)
    cut = streamml.replay(log, batch_size=31, **settings)  # and a label left in the events is not seen
    assert same_models((cut.model, cut.scores, cut.counts), (result.model, result.scores, result.counts))


def test_clicks_alone_are_learned_without_bias():
    log = clicks(20_000)
    labels = late_labels(log, 20).filter(pc.field("clicked") == 1).drop_columns("clicked")
    settings = {"labels": labels, "wait": "30m", "bits": 10, **ROLES}
    with pytest.raises(InputError, match="add --unlabelled negative"):
        streamml.replay(log, **settings)
    held = streamml.replay(log, unlabelled="negative", **settings)
    assert same_models(held.model, streamml.replay(log, bits=10, **ROLES).model)
    eager = streamml.replay(log, unlabelled="negative", learn_at="label", **settings)
    assert held.scores["logistic"]["log_loss"] < eager.scores["logistic"]["log_loss"] - 0.02


def test_events_past_the_bound_are_dropped_aloud():
    log = clicks(1000)
    result = streamml.replay(log, delay="1h", max_pending=100, bits=8, batch_size=64, **ROLES)
    assert (result.counts["overflowed"], result.loop.scored) == (900, 100)
    assert "--max-pending" in result.warnings[0]


def test_shuffled_labels_are_refused():
    log = clicks(2000)
    labels = late_labels(log, 5).take(np.random.default_rng(0).permutation(2000))
    with pytest.raises(InputError, match="the labels are far from sorted"):
        streamml.replay(log, labels=labels, wait="1m", bits=8, **ROLES)


def test_ids_match_across_types():
    log = replaced(clicks(200), "id", np.arange(200))
    labels = late_labels(log, 5)
    labels = replaced(labels, "id", [f" {number}" for number in labels["id"].to_pylist()])
    assert streamml.replay(log, labels=labels, wait="1h", bits=8, **ROLES).counts["labels_matched"] == 200


def test_real_flights(data):
    events, labels = (data / "tables" / f"flights-{name}.parquet" for name in ("events", "labels"))
    result = streamml.replay(events, labels=labels, wait="2d", label="late", id="id", time="time")
    assert (result.counts["labels_matched"], result.counts["unlabelled"]) == (327_346, 9430)
    assert result.scores["logistic"]["log_loss"] < result.baseline["log_loss"] - 0.04
