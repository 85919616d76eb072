"""Set STREAMML_TEST_KAFKA or STREAMML_TEST_REDIS to HOST:PORT to run these against a broker of your own."""

import contextlib
import json
import os
import random
import shutil
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

import pyarrow as pa
import pytest

import streamml
from streamml import InputError
from streamml.core.errors import MissingExtraError
from streamml.core.packing import pack
from streamml.engine.sinks import open_sink
from streamml.sources import ReadOptions, open_source
from streamml.sources.brokers import kafka_client, kafka_topic, reading
from streamml.sources.brokers.messages import Messages
from streamml.sources.brokers.payloads import PayloadDecoder

confluent_kafka = pytest.importorskip("confluent_kafka")
redis = pytest.importorskip("redis")
from replay.brokers import MockKafka, RedisServer, add_entries, produce  # noqa: E402

ROOT = Path(__file__).parents[2]
N_PARTITIONS = 3


class Stream:
    """A new topic or stream."""

    def __init__(self, scheme, server, address):
        self.scheme, self._server, self.address, self.sent = scheme, server, address, 0
        self.name = f"test-{uuid.uuid4().hex}"
        self.url = f"{scheme}://{address}/{self.name}"
        if scheme == "redis":
            self.client = redis.Redis.from_url(f"redis://{address}", protocol=2)
        elif server:
            server.create_topic(self.name, N_PARTITIONS)
        else:
            from confluent_kafka.admin import AdminClient, NewTopic

            admin = AdminClient({"bootstrap.servers": address})
            admin.create_topics([NewTopic(self.name, N_PARTITIONS)])[self.name].result()

    def another(self):
        return Stream(self.scheme, self._server, self.address)

    @property
    def server(self):
        return self._server or pytest.skip("this needs a broker that the tests control")

    def send(self, messages):
        messages = [json.dumps(each).encode() if isinstance(each, dict) else each for each in messages]
        if self.scheme == "redis":
            add_entries(self.client, self.name, messages)
        else:
            produce(self.address, self.name, messages, N_PARTITIONS, self.sent)
        self.sent += len(messages)


@pytest.fixture(scope="module")
def redis_server(tmp_path_factory):
    if address := os.environ.get("STREAMML_TEST_REDIS"):
        yield None, address
        return
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    yield server, server.address
    server.stop()


@pytest.fixture(scope="module")
def kafka_server():
    if address := os.environ.get("STREAMML_TEST_KAFKA"):
        yield None, address
        return
    with contextlib.closing(MockKafka()) as server:
        yield server, server.address


@pytest.fixture(params=["redis", "kafka"])
def stream(request):
    return Stream(request.param, *request.getfixturevalue(f"{request.param}_server"))


only_redis = pytest.mark.parametrize("stream", ["redis"], indirect=True)
only_kafka = pytest.mark.parametrize("stream", ["kafka"], indirect=True)


def events(start, stop):
    sites = [(n * 7919) % 23 for n in range(start, stop)]
    return [
        {"n": n, "site": f"s{site}", "price": n % 97 + 0.5, "clicked": int((site + n % 5) % 3 == 0)}
        for n, site in enumerate(sites, start)
    ]


def as_arrow(rows, open_writer=pa.ipc.new_stream):
    table, sink = pa.Table.from_pylist(rows), pa.BufferOutputStream()
    with open_writer(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=4)
    return sink.getvalue().to_pybytes()


def opened(url, position=None, **options):
    return contextlib.closing(open_source(url, ReadOptions(**options), position))


def chunks_of(url, position=None, **options):
    with opened(url, position, **options) as source:
        return list(source)


def numbers(chunks):
    return [row["n"] for chunk in chunks for row in chunk.batch.to_pylist()]


def until(source, done):
    """The chunks of a live source up to when `done` holds for them."""
    chunks, deadline = [], time.monotonic() + 60
    while not done(chunks):
        assert time.monotonic() < deadline
        chunks.append(next(source))
    return chunks


def test_a_stream_teaches_the_same_model_as_a_table(stream):
    rows = events(0, 3000)
    stream.send([*rows[:1000], as_arrow(rows[1000:1500]), as_arrow(rows[1500:1510], pa.ipc.new_file)])
    stream.send([json.dumps(row, indent=2).encode() for row in rows[1510:]])
    live, table = (
        streamml.replay(source, label="clicked", id="n", bits=12)
        for source in (stream.url, pa.Table.from_pylist(rows))
    )
    assert (live.rows, live.rejected, live.scores) == (3000, 0, table.scores)
    assert pack(live.model) == pack(table.model)


def test_every_position_goes_on_with_the_next_message(stream):
    stream.send([*events(0, 20), b"oops", as_arrow(events(20, 35)), *events(35, 50)])
    chunks = chunks_of(stream.url, batch_size=9)
    assert numbers(chunks) == list(range(50))
    for at, chunk in enumerate(chunks):
        rest = chunks_of(stream.url, json.loads(json.dumps(chunk.position)))
        assert numbers(chunks[: at + 1] + rest) == list(range(50))
        assert sum(len(each.rejects) for each in chunks[: at + 1] + rest) == 1


POISON = {
    "not JSON": b"hello",
    "cut short": b'{"n": 1, "site"',
    "two objects": b'{"n": 1}\n{"n": 2}',
    "a list": b"[1, 2]",
    "empty": b"",
    "not UTF-8": b'{"site": "\xff"}',
    "deep": b'{"a":' * 5000 + b"1" + b"}" * 5000,
    "wide": json.dumps({f"k{n}": 1 for n in range(20_001)}).encode(),
    "text for a number": b'{"price": "cheap", "clicked": 1}',
    "infinite": b'{"price": 1e999, "clicked": 1}',
    "cut Arrow": as_arrow(events(0, 9))[:-40],
    "false Arrow": b"\xff\xff\xff\xff\x08\0\0\0garbage!",
    "twin columns": as_arrow([{"site": "a", "Site": "b"}]),
}


def test_poison_messages_are_set_aside(stream, tmp_path):
    rows, poison = events(0, 100 * (len(POISON) + 1)), [*POISON.values(), *events(0, 1)]
    stream.send(
        [each for at, bad in enumerate(poison) for each in (*rows[100 * at : 100 * at + 100], bad)][:-1]
    )
    with pytest.warns(UserWarning, match="set aside"):
        result = streamml.replay(stream.url, label="clicked", id="n", bits=12, rejects=tmp_path / "bad.jsonl")
    clean = streamml.replay(pa.Table.from_pylist(rows), label="clicked", id="n", bits=12)
    assert pack(result.model) == pack(clean.model)
    rejects = [json.loads(line) for line in (tmp_path / "bad.jsonl").read_text().splitlines()]
    assert len(rejects) == result.rejected == len(POISON)
    first = next(reject for reject in rejects if reject["text"] == "hello")
    if stream.scheme == "redis":
        assert (first["file"], first["line"]) == (stream.url, 101)
    else:
        partition = 100 * 100 // 7 % N_PARTITIONS
        offset = sum(n * n // 7 % N_PARTITIONS == partition for n in range(100))
        assert (first["file"], first["line"]) == (f"{stream.url}[{partition}]", offset)


@only_redis
def test_entries_with_many_fields_are_rows(stream):
    rows = [{"n": n, "code": f"00{n}", "price": n / 2} for n in range(40)]
    odd = [{"n": 40, "Price": ""}, {"n": 41, "price": "dear"}, {"n": 42, "N": 1}, {"n": 43, "code": b"\xff"}]
    add_entries(stream.client, stream.name, [*rows, *odd, {"n": 44, "extra": "x"}])
    chunks = chunks_of(stream.url)
    read = [{k: v for k, v in row.items() if v is not None} for c in chunks for row in c.batch.to_pylist()]
    assert read == [*rows, {"n": 40}, {"n": 44, "extra": "x"}]
    assert [reject.line for chunk in chunks for reject in chunk.rejects] == [42, 43, 44]


def test_late_labels_come_from_a_broker_and_predictions_go_to_one(stream, tmp_path):
    rows = [row | {"at": 1_700_000_000 + row["n"]} for row in events(0, 600)]
    labels = [{"n": row["n"], "at": row["at"] + 30, "clicked": row.pop("clicked")} for row in rows]
    label_stream, answers = stream.another(), stream.another()
    stream.send(rows)
    label_stream.send(labels)
    job = {"label": "clicked", "id": "n", "time": "at", "wait": "1m", "bits": 12}
    live = streamml.replay(stream.url, labels=label_stream.url, predictions=answers.url, **job)
    file = tmp_path / "expected.jsonl"
    streamml.replay(pa.Table.from_pylist(rows), labels=pa.Table.from_pylist(labels), predictions=file, **job)
    assert live.counts["labels_matched"] == 600
    sent, expected = (
        {
            row["n"]: row["logistic"]
            for chunk in chunks_of(url, numbers=["n"])
            for row in chunk.batch.to_pylist()
        }
        for url in (answers.url, str(file))
    )
    assert sent == expected and len(sent) == 600


def test_after_kill_9_each_event_has_been_learned_once(stream, tmp_path):
    rows, answers, checkpoint = events(0, 9000), stream.another(), tmp_path / "state" / "checkpoint.sml"
    job = {"label": "clicked", "id": "n", "bits": 12, "checkpoint": tmp_path / "state"}
    job["predictions"] = answers.url
    flags = [f"--{name}={value}" for name, value in job.items()]
    command = [sys.executable, "-m", "streamml", "replay", stream.url, *flags, "--follow"]
    stream.send(rows[:3000])
    with subprocess.Popen([*command, "--checkpoint-every=300ms"], cwd=ROOT) as process:
        try:
            while not (checkpoint.exists() and streamml.load(checkpoint)["state"]["rows"]):
                assert process.poll() is None
                time.sleep(0.05)
            stream.send(rows[3000:6000])
            time.sleep(0.15)
        finally:
            process.kill()
    stream.send(rows[6000:])
    result = streamml.replay(stream.url, **job)
    unbroken = streamml.replay(pa.Table.from_pylist(rows), label="clicked", id="n", bits=12)
    assert 0 < result.resumed_at <= 6000 and result.rows == 9000
    assert pack(result.model) == pack(unbroken.model)
    assert set(numbers(chunks_of(answers.url, numbers=["n"]))) == set(range(9000))


def test_a_restart_of_the_broker_is_survived(stream):
    server = stream.server
    stream.send(events(0, 50))
    with opened(stream.url, follow=True) as source:
        chunks = until(source, lambda chunks: len(numbers(chunks)) == 50)
        server.stop()
        try:
            chunks += until(source, lambda chunks: chunks and chunks[-1].notes)
        finally:
            server.start()
        assert "waiting for it" in chunks[-1].notes[0]
        stream.send(events(50, 100))
        chunks += until(source, lambda chunks: len(numbers(chunks)) >= 50)
    assert sorted(numbers(chunks)) == list(range(100))


def test_a_sink_waits_for_its_broker_to_come_back(stream):
    server = stream.server
    with contextlib.closing(open_sink(stream.url)) as sink:
        server.stop()
        (restart := threading.Timer(0.3, server.start)).start()
        try:
            sink.write(pa.record_batch({"n": range(50)}))
            sink.position()
        finally:
            restart.join()
    assert sorted(numbers(chunks_of(stream.url))) == list(range(50))


def test_damaged_arrow_is_read_or_set_aside():
    message, rng = as_arrow(events(0, 9)), random.Random(0)
    damaged = [bytearray(message) for _ in range(500)]
    for each in damaged:
        each[rng.randrange(4, len(each))] ^= 1 << rng.randrange(8)
    messages = Messages(list(map(bytes, damaged)), lambda at: ("topic", at), lambda at: {"at": at})
    chunks = list(PayloadDecoder("topic", ReadOptions(), None).chunks(messages))
    assert [chunk.position["cursor"]["at"] for chunk in chunks] == list(range(500))
    assert 0 < sum(len(chunk.rejects) for chunk in chunks) < 500


def test_a_broker_that_stays_away_is_an_error(stream, monkeypatch):
    monkeypatch.setattr(kafka_client, "CONNECT_SECONDS", 0.1)
    monkeypatch.setattr(reading, "OUTAGE_SECONDS", 0.3)
    server = stream.server
    stream.send(events(0, 200))
    with opened(stream.url, batch_size=1) as source:
        server.stop()
        try:
            with pytest.raises(InputError, match="refused"):
                chunks_of(stream.url)
            if stream.scheme == "redis":  # Kafka's client may have fetched it all by now
                with pytest.raises(InputError, match="run again when it is back"):
                    list(source)
        finally:
            server.start()


def age_out(stream):
    """Add messages, and make the broker drop some of them."""
    if stream.scheme == "redis":
        stream.send(events(10, 30))
        stream.client.xtrim(stream.name, 19, approximate=False)
    elif stream.server:  # the mock keeps about 5 MB a partition
        stream.send([{"n": n, "pad": "x" * 500_000} for n in range(10, 70)])


def test_messages_that_aged_out_unread_are_an_error(stream):
    stream.send(events(0, 10))
    position = chunks_of(stream.url)[-1].position
    age_out(stream)
    with pytest.raises(InputError, match=r"aged out before being read.*aged_out=skip"):
        chunks_of(stream.url, position)
    chunks = chunks_of(stream.url + "?aged_out=skip", position, columns=["n"])
    assert "aged out" in chunks[0].notes[0]
    assert numbers(chunks) == numbers(chunks_of(stream.url, columns=["n"])) != []


def test_messages_that_age_out_during_a_run_are_an_error(stream):
    stream.send(events(0, 10))
    small_queue = "?queued.min.messages=1" * (stream.scheme == "kafka")
    with opened(stream.url + small_queue, follow=True, batch_size=1, columns=["n"]) as source:
        until(source, numbers)
        age_out(stream)
        with pytest.raises(InputError, match="aged out"):
            until(source, lambda _: False)


@only_redis
def test_trimming_what_was_read_is_no_error_but_a_new_stream_is(stream):
    stream.send(events(0, 10))
    position = chunks_of(stream.url)[-1].position
    stream.send(events(10, 15))
    stream.client.xtrim(stream.name, 5, approximate=False)
    assert numbers(chunks_of(stream.url, position)) == list(range(10, 15))
    stream.client.delete(stream.name)
    time.sleep(0.002)
    for added in (0, 30):
        stream.send(events(0, added))
        with pytest.raises(InputError, match="new stream of the same name"):
            chunks_of(stream.url, position)


@only_redis
def test_a_slow_learner_holds_the_reader_back(stream):
    stream.send(events(0, 100))
    with opened(stream.url, batch_size=5) as source:
        until(source, numbers)
        time.sleep(0.3)
        stream.client.xtrim(stream.name, 70, approximate=False)
        with pytest.raises(InputError, match="aged out"):  # so it had not read as far as that
            list(source)


@only_kafka
@pytest.mark.parametrize("follow", [False, True])
def test_partitions_stay_in_time_order_when_they_must_wait_for_each_other(stream, follow, monkeypatch):
    monkeypatch.setattr(kafka_topic, "HELD_BYTES", 30_000)
    monkeypatch.setattr(kafka_topic, "REPLY_MESSAGES", 100)
    for start in range(0, 1200, 400):
        stream.send(events(start, start + 400))
    with opened(stream.url, follow=follow, batch_size=64) as source:
        assert numbers(until(source, lambda chunks: len(numbers(chunks)) >= 1200)) == list(range(1200))


def test_start_latest_leaves_the_backlog(stream):
    stream.send(events(0, 10))
    with opened(stream.url + "?start=latest", follow=True) as source:
        position = next(source).position
    stream.send(events(10, 12))
    assert numbers(chunks_of(stream.url + "?start=latest", position)) == [10, 11]


@only_redis
def test_a_missing_stream_is_an_error_unless_followed(stream):
    with pytest.raises(InputError, match="no such stream"):
        chunks_of(stream.url)
    with opened(stream.url, follow=True) as source:
        stream.send(events(0, 3))
        assert numbers(until(source, lambda chunks: len(numbers(chunks)) == 3)) == [0, 1, 2]


@pytest.mark.parametrize("login", ["redis://:s3cr%2Ft@{}/s", "redis://{}/s?password=s3cr/t", "redis://{}/s"])
def test_a_password_is_used_and_never_written(login, tmp_path, monkeypatch, capfd):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    (tmp_path / "redis").mkdir()
    server = RedisServer(tmp_path / "redis", password="s3cr/t")
    try:
        add_entries(server.client, "s", [*(json.dumps(row).encode() for row in events(0, 200)), b"bad"])
        with pytest.raises(InputError, match="invalid username-password") as refusal:
            chunks_of(f"redis://:s3cr@{server.address}/s")
        if "s3cr" not in login:
            monkeypatch.setenv("STREAMML_REDIS_PASSWORD", "s3cr/t")
        url, state = login.format(server.address), tmp_path / "state"
        outputs = {
            "checkpoint": state,
            "rejects": tmp_path / "bad.csv",
            "predictions": url.replace(f"{server.address}/s", f"{server.address}/p"),
        }
        with pytest.warns(UserWarning, match="set aside") as caught:
            result = streamml.replay(url, label="clicked", bits=8, **outputs)
        assert result.rows == server.client.xlen("p") == 200
    finally:
        server.stop()
    written = [streamml.load(state / "checkpoint.sml"), (tmp_path / "bad.csv").read_text(), result.to_dict()]
    assert "s3cr" not in repr([*written, refusal.value, [w.message for w in caught], capfd.readouterr()])


@only_kafka
@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("?sasl.password=s3cret&security.protocol=s3cret_sasl", "Invalid value"),
        ("?sasl.password=s3cret", "needs security.protocol=SASL_SSL"),
        (
            "?sasl.password=s3cret&sasl.username=me&security.protocol=SASL_PLAINTEXT&sasl.mechanism=PLAIN",
            "SASL",
        ),
        ("?security.protocol=SSL&ssl.ca.location=missing.pem", r"ssl\.ca\.location"),
        ("?auto.offset.reset=latest", "cannot be changed"),
        ("?plugin.library.paths=x", "can run code"),
        ("?start=yesterday", "earliest or latest"),
        ("s3cret@host/topic", "%40"),
    ],
)
def test_kafka_settings_reach_the_client_and_bad_ones_are_refused(stream, rest, message, monkeypatch, capfd):
    monkeypatch.setattr(kafka_client, "CONNECT_SECONDS", 0.1)
    with pytest.raises(InputError, match=message) as refusal:
        chunks_of(stream.url + rest)
    assert "s3cret" not in repr([refusal.value, refusal.value.__cause__, capfd.readouterr()])


@only_redis
def test_a_sink_that_refuses_rows_stops_the_run(stream):
    stream.client.set(stream.name, "not a stream")
    with pytest.raises(InputError, match="WRONGTYPE"):
        streamml.replay(pa.Table.from_pylist(events(0, 5)), label="clicked", bits=8, predictions=stream.url)


def test_a_missing_client_says_what_to_install(stream, monkeypatch):
    monkeypatch.setitem(sys.modules, "redis" if stream.scheme == "redis" else "confluent_kafka", None)
    with pytest.raises(MissingExtraError, match=rf"\[{stream.scheme}\]"):
        chunks_of(stream.url)
