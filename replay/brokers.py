"""Brokers on 127.0.0.1 for tests and benchmarks: a real Redis, and librdkafka's mock of a Kafka cluster."""

import ctypes
import socket
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

import confluent_kafka
import redis


class RedisServer:
    """Keeps its data across `stop` and `start`."""

    def __init__(self, folder: Path, password: str | None = None) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{port}"
        self.client = redis.Redis("127.0.0.1", port, password=password, protocol=2, retry=None)
        self._command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder)]
        self._command += ["--appendonly", "yes", "--save", "", "--requirepass", password or ""]
        self.start()

    def start(self) -> None:
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        while self._process.poll() is None:
            try:
                self.client.ping()
                return
            except redis.ConnectionError:
                time.sleep(0.02)
        raise RuntimeError("redis-server did not start")

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()
        self.client.connection_pool.disconnect()


class MockKafka:
    """Driven through librdkafka's own C interface (rdkafka_mock.h), which can also take the broker down."""

    def __init__(self) -> None:
        site = Path(confluent_kafka.__file__).parent
        bundled = [*site.parent.glob("confluent_kafka.libs/librdkafka*"), *site.glob(".dylibs/librdkafka*")]
        self._library = library = ctypes.CDLL(str(bundled[0]))
        for name in ("rd_kafka_conf_new", "rd_kafka_new", "rd_kafka_mock_cluster_new"):
            getattr(library, name).restype = ctypes.c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        settings, no_error = ctypes.c_void_p(library.rd_kafka_conf_new()), (None, ctypes.c_size_t(0))
        library.rd_kafka_conf_set(settings, b"log_level", b"0", *no_error)
        self._owner = ctypes.c_void_p(library.rd_kafka_new(0, settings, *no_error))
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._owner, 1))
        self.address = library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()

    def create_topic(self, name: str, n_partitions: int) -> None:
        self._library.rd_kafka_mock_topic_create(self._cluster, name.encode(), n_partitions, 1)

    def start(self) -> None:
        self._library.rd_kafka_mock_broker_set_up(self._cluster, 1)

    def stop(self) -> None:
        self._library.rd_kafka_mock_broker_set_down(self._cluster, 1)

    def close(self) -> None:
        self._library.rd_kafka_mock_cluster_destroy(self._cluster)
        self._library.rd_kafka_destroy(self._owner)


def add_entries(client: redis.Redis, stream: str, messages: Iterable[bytes | dict]) -> None:
    pipeline = client.pipeline(transaction=False)
    for message in messages:
        pipeline.xadd(stream, message if isinstance(message, dict) else {"data": message})
    pipeline.execute()


def produce(address: str, topic: str, messages: Iterable[bytes], n_partitions: int, first: int = 0) -> None:
    """Deal messages to the partitions unevenly, with timestamps that rise by a millisecond each."""
    producer = confluent_kafka.Producer({"bootstrap.servers": address, "log_level": 0, "acks": "all"})
    today = int(time.time()) // 86_400 * 86_400_000
    for number, message in enumerate(messages, first):
        partition = (number * number // 7) % n_partitions
        producer.produce(topic, message, partition=partition, timestamp=today + number)
        if number % 20_000 == 0:
            producer.flush()
    assert not producer.flush(30)
