"""Brokers: streamml against a consumer loop that feeds River, on one JSON message for each click.

python -m replay.benchmarks.brokers
"""

import contextlib
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import confluent_kafka
import pyarrow as pa
from river import preprocessing

import streamml
from replay.benchmarks.harness import best_seconds, show_ratio
from replay.benchmarks.peers import present_rows, river_pipeline
from replay.brokers import MockKafka, RedisServer, add_entries, produce
from replay.clicks import click_batches

N_ROWS = 100_000
PEER_ROWS = 10_000  # River's time is measured on these, after connecting, and scaled up
N_PARTITIONS = 64  # the mock keeps about 5 MB of each
SHAPES = {"39 columns": None, "5 numbers": ["n1", "n2", "n3", "n4", "n5", "clicked"]}


def feed_river(rows: Iterable[dict], numbers_only: bool) -> None:
    from river import linear_model, optim

    if numbers_only:
        model = preprocessing.StandardScaler() | linear_model.LogisticRegression(optim.AdaGrad())
    else:
        model = river_pipeline(preprocessing.FeatureHasher(1 << 22, seed=0))
    for _, x in zip(range(PEER_ROWS), rows, strict=False):
        y = bool(x.pop("clicked"))
        model.predict_proba_one(x)
        model.learn_one(x, y)


def from_redis(client, name: str) -> Iterator[dict]:
    last = "0"
    while True:
        for last, fields in client.xread({name: last}, count=1000)[0][1]:  # noqa: B007, B020
            yield json.loads(fields[b"data"])


def from_kafka(consumer) -> Iterator[dict]:
    while True:
        yield from (json.loads(message.value()) for message in consumer.consume(1000, 0.1))


def compare(job: str, url: str, rows_for_river: Callable[[], Iterator[dict]], numbers_only: bool) -> None:
    def ours() -> None:
        assert streamml.replay(url, label="clicked").rows == N_ROWS

    rows = rows_for_river()
    next(rows)
    theirs = best_seconds(lambda: feed_river(rows, numbers_only), 2) * N_ROWS / PEER_ROWS
    show_ratio(job, best_seconds(ours, 2), "River", theirs, 5)


def as_arrow(table: pa.Table) -> Iterator[bytes]:
    for batch in table.to_batches(1000):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write(batch)
        yield sink.getvalue().to_pybytes()


def run_shape(shape: str, table: pa.Table, redis: RedisServer, kafka: MockKafka) -> None:
    name, numbers_only = shape.replace(" ", "-"), SHAPES[shape] is not None
    messages = [json.dumps(row, separators=(",", ":")).encode() for row in present_rows(table)]
    add_entries(redis.client, name, messages)
    add_entries(redis.client, f"{name}-arrow", as_arrow(table))
    for form, stream in (("JSON", name), ("Arrow (River: JSON)", f"{name}-arrow")):
        url = f"redis://{redis.address}/{stream}"
        compare(f"Redis, {shape}, {form}", url, lambda: from_redis(redis.client, name), numbers_only)
    kafka.create_topic(name, N_PARTITIONS)
    produce(kafka.address, name, messages, N_PARTITIONS)
    settings = {"bootstrap.servers": kafka.address, "group.id": "river", "enable.auto.commit": False}
    with contextlib.closing(confluent_kafka.Consumer(settings | {"fetch.queue.backoff.ms": 10})) as consumer:
        consumer.assign([confluent_kafka.TopicPartition(name, number, 0) for number in range(N_PARTITIONS)])
        url = f"kafka://{kafka.address}/{name}"
        compare(f"Kafka, {shape}, JSON", url, lambda: from_kafka(consumer), numbers_only)


def main() -> None:
    clicks = pa.Table.from_batches(click_batches(N_ROWS))
    print(f"| {N_ROWS:,} rows | streamml | peer | ratio | target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        redis, kafka = RedisServer(Path(folder)), stack.enter_context(contextlib.closing(MockKafka()))
        stack.callback(redis.stop)
        for shape, columns in SHAPES.items():
            run_shape(shape, clicks.select(columns) if columns else clicks, redis, kafka)


if __name__ == "__main__":
    main()
