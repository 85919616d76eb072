"""Reads all partitions of a Kafka topic as one stream, merged by timestamp. No offset is committed."""

import time
from typing import Any

from streamml.core.wording import counted
from streamml.sources.brokers.address import Address
from streamml.sources.brokers.kafka_client import KafkaClient, reason
from streamml.sources.brokers.kafka_order import Partition, take_in_order
from streamml.sources.brokers.messages import (
    CONNECT_SECONDS,
    FETCH_BYTES,
    LOST_REMEDY,
    REPLY_MESSAGES,
    Messages,
)
from streamml.sources.protocol import Position

HELD_BYTES = 128 << 20  # by all partitions that wait for a slower one
_POLL_SECONDS = 0.02
_REFRESH_SECONDS = 10.0
_DEFAULTS = {
    "group.id": "streamml",  # the client wants one, though we never join it
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 10,  # by default a full queue stops fetching for a second
    "queued.max.messages.kbytes": 16_384,
    "check.crcs": True,
}
_FIXED = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",  # by default the client would jump to the end, in silence
}


class TopicReader:
    """The cursor holds the next offset of each partition."""

    def __init__(self, address: Address, cursor: Position | None, follow: bool) -> None:
        self._address, self._follow = address, follow
        self._kafka = KafkaClient(address, "Consumer", _DEFAULTS, _FIXED)
        self._consumer = self._kafka.client
        self._partitions: dict[int, Partition] = {}
        self._awaited = dict(cursor or {})
        self.notes: list[str] = []
        try:
            metadata = self._kafka.connect()
            self._add_partitions(metadata, fresh=cursor is None)
            if self._awaited:
                self._gap("the topic has lost partitions that were read from it")
            elif not self._partitions and not follow:
                raise address.error("there is no such topic", "check its name, or wait with --follow")
            elif not self._partitions:
                self.notes.append(f"{address}: there is no such topic yet; waiting for it")
        except BaseException:
            self.close()
            raise
        self._refresh_at = time.monotonic() + (_REFRESH_SECONDS if self._partitions else 1)

    @property
    def trouble(self) -> str | None:
        return self._kafka.trouble

    @property
    def cursor(self) -> Position:
        return {str(number): own.next_offset for number, own in self._partitions.items()}

    @property
    def caught_up(self) -> bool:
        return all(own.caught_up and not own.values for own in self._partitions.values())

    def fetch(self, limit: int) -> Messages | None:
        if self._follow and time.monotonic() > self._refresh_at:
            if metadata := self._kafka.metadata(1.0):
                self._add_partitions(metadata, fresh=False)
            self._refresh_at = time.monotonic() + (_REFRESH_SECONDS if self._partitions else 1)
        self._balance()
        held, size = sum(len(own.values) for own in self._partitions.values()), 0
        if held >= limit and (messages := take_in_order(str(self._address), self._partitions, limit)):
            return messages
        while True:
            polled = self._consumer.consume(REPLY_MESSAGES, _POLL_SECONDS)
            held, size = held + len(polled), size + self._hold(polled)
            self._kafka.check()
            if len(polled) < REPLY_MESSAGES or held >= limit or size >= FETCH_BYTES:
                return take_in_order(str(self._address), self._partitions, limit)

    def close(self) -> None:
        self._consumer.close()

    def _add_partitions(self, metadata: Any, fresh: bool) -> None:
        kafka, topic = self._kafka.kafka, metadata.topics[self._address.name]
        error = topic.error
        if error and not error.retriable() and error.code() not in self._passing_codes():
            raise self._address.error(error.str())
        for number in sorted(topic.partitions.keys() - self._partitions.keys()):
            try:
                place = kafka.TopicPartition(self._address.name, number)
                low, high = self._consumer.get_watermark_offsets(place, timeout=CONNECT_SECONDS)
            except kafka.KafkaException as error:
                raise self._address.error(reason(error), "run again when the broker is back") from None
            first = high if self._address.from_latest else low
            start = self._awaited.pop(str(number), first if fresh else 0)
            if start < low:
                self._gap(
                    f"{counted(low - start, 'message')} of partition {number} aged out before being read"
                )
            elif start > high:
                self._gap(f"partition {number} has lost messages that were read from it, or the topic is new")
            start = start if low <= start <= high else low
            self._partitions[number] = Partition(start, None if self._follow else high, start >= high)
        self._partitions = dict(sorted(self._partitions.items()))

    def _passing_codes(self) -> tuple[int, ...]:
        codes = self._kafka.kafka.KafkaError
        return codes.UNKNOWN_TOPIC_OR_PART, codes.LEADER_NOT_AVAILABLE, codes._TRANSPORT

    def _gap(self, what: str) -> None:
        if not self._address.skips_gaps:
            raise self._address.error(what, LOST_REMEDY)
        self.notes.append(f"{self._address}: {what}; going on from the oldest that is left")

    def _balance(self) -> None:
        """Stop fetching the partitions that have run far ahead, and take up again those that have not."""
        sizes = [sum(map(len, own.values)) + 100 * len(own.values) for own in self._partitions.values()]
        share, crowded = HELD_BYTES // max(len(sizes), 1), sum(sizes) > HELD_BYTES
        for (number, own), size in zip(self._partitions.items(), sizes, strict=True):
            # Stopping throws away what the client has fetched ahead, so it is put off for as long as may be.
            has_room = (size <= share or not crowded) if own.assigned else size <= share // 2
            wanted = has_room and not (own.caught_up and own.end is not None)
            if wanted != own.assigned:
                change = self._consumer.incremental_assign if wanted else self._consumer.incremental_unassign
                change([self._kafka.kafka.TopicPartition(self._address.name, number, own.fetched)])
                own.assigned = wanted

    def _hold(self, polled: list[Any]) -> int:
        """Put messages with their partitions, and return their size."""
        size, partitions = 0, self._partitions
        for message in polled:
            if message.error():
                self._on_event(message.error(), message.partition(), message.offset())
                continue
            own, offset = partitions[message.partition()], message.offset()
            if offset >= own.fetched and (own.end is None or offset < own.end):
                value = message.value() or b""
                own.values.append(value)
                own.offsets.append(offset)
                own.times.append(message.timestamp()[1])
                own.fetched = offset + 1
                size += len(value)
            own.caught_up = own.end is not None and offset + 1 >= own.end
        if size:  # the broker is back
            self._kafka.trouble = None
        return size

    def _on_event(self, error: Any, number: int, offset: int) -> None:
        codes = self._kafka.kafka.KafkaError
        if error.code() == codes._PARTITION_EOF:
            own = self._partitions[number]
            own.caught_up = True
            # The marks that end transactions take offsets too, and are never delivered.
            own.fetched = max(own.fetched, offset if own.end is None else min(offset, own.end))
        elif error.code() == codes._AUTO_OFFSET_RESET:
            gone = f"the next messages of partition {number} aged out before being read, or were lost"
            raise self._address.error(gone, LOST_REMEDY + ", and run again")
        elif error.retriable() or error.code() in self._passing_codes():
            self._kafka.trouble = error.str()
        else:
            raise self._address.error(error.str())
