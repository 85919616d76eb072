"""Rows to a Kafka topic or a Redis stream, one JSON object a message.

A message cannot be taken back, so delivery is at least once: all rows are acknowledged before each
checkpoint, and those after the last checkpoint are sent again when a killed run goes on.
"""

import time
from typing import Any

import pyarrow as pa

from streamml.engine.sinks import Sink
from streamml.engine.text_rows import json_lines
from streamml.sources.brokers.address import Address, parse_address
from streamml.sources.brokers.kafka_client import KafkaClient, reason
from streamml.sources.brokers.messages import OUTAGE_SECONDS
from streamml.sources.brokers.redis_stream import RedisConnection

_UNDELIVERED = "rows were not delivered; run again when that is mended"
_PIPELINE_ROWS = 4096


def open_sink(url: str, _position: Any = None) -> Sink:
    address = parse_address(url)
    return _TopicSink(address) if address.scheme == "kafka" else _StreamSink(address)


class _TopicSink:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._failure: str | None = None
        defaults = {
            "enable.idempotence": True,  # all replicas acknowledge, and the client's retries add no copies
            "message.timeout.ms": int(1000 * OUTAGE_SECONDS),
            "queue.buffering.max.kbytes": 65_536,
        }
        fixed = {"on_delivery": self._on_delivery, "delivery.report.only.error": True}
        self._kafka = KafkaClient(address, "Producer", defaults, fixed)
        self._producer = self._kafka.client
        self._kafka.connect()

    def write(self, batch: pa.RecordBatch) -> None:
        for line in json_lines(batch):
            while True:
                try:
                    self._producer.produce(self._address.name, line)
                    break
                except BufferError:  # a slow broker holds the learner back
                    self._producer.poll(0.01)
                    self._check()
                except self._kafka.kafka.KafkaException as error:
                    raise self._address.error(reason(error), _UNDELIVERED) from None
        self._producer.poll(0)
        self._check()

    def position(self) -> None:
        while self._producer.flush(0.1):
            self._check()
        self._check()

    finish = position

    def close(self) -> None:
        self._producer.purge()
        self._producer.flush(0)

    def _on_delivery(self, error: Any, _message: Any) -> None:
        self._failure = self._failure or (error and error.str())

    def _check(self) -> None:
        self._kafka.check()
        if self._failure:
            raise self._address.error(self._failure, _UNDELIVERED)


class _StreamSink:
    def __init__(self, address: Address) -> None:
        self._address, self._connection = address, RedisConnection(address)

    def write(self, batch: pa.RecordBatch) -> None:
        add, lines = ("XADD", self._address.name, "*", "data"), json_lines(batch)
        for start in range(0, len(lines), _PIPELINE_ROWS):
            commands = [(*add, line) for line in lines[start : start + _PIPELINE_ROWS]]
            deadline = time.monotonic() + OUTAGE_SECONDS
            while self._connection.send(commands) is None:
                if time.monotonic() > deadline:
                    raise self._address.error(self._connection.trouble, _UNDELIVERED)

    def position(self) -> None:
        """Redis has answered for every row by the time that `write` returns."""

    finish = position

    def close(self) -> None:
        self._connection.close()
