"""Connecting to Kafka, for consumers and producers alike."""

import time
from typing import Any

from streamml.core.errors import import_extra, require
from streamml.sources.brokers.address import Address
from streamml.sources.brokers.messages import CONNECT_SECONDS


class KafkaClient:
    """A client of the class `role`. The user's settings replace `defaults`, but may not touch `fixed`."""

    def __init__(self, address: Address, role: str, defaults: dict[str, Any], fixed: dict[str, Any]) -> None:
        self.kafka, self._address = import_extra("confluent_kafka", "kafka"), address
        self.trouble: str | None = None
        self._refusal: str | None = None
        # librdkafka would write its log to standard error; what matters in it reaches `_on_error`.
        settings = {"log_level": 0, "client.id": "streamml", **defaults, **address.settings}
        for key in fixed.keys() & address.settings.keys():
            raise address.error(f"{key} cannot be changed", "leave it out")
        require(
            "sasl.password" not in settings or "sasl" in str(settings.get("security.protocol")).lower(),
            f"{address}: a password needs security.protocol=SASL_SSL and sasl.mechanism among the settings",
        )
        settings |= {"bootstrap.servers": address.hosts, "error_cb": self._on_error, **fixed}
        try:
            self.client = getattr(self.kafka, role)(settings)
        except (self.kafka.KafkaException, ValueError, TypeError) as error:
            raise address.error(reason(error)) from None

    def metadata(self, seconds: float) -> Any:
        """The cluster's id and the topic's partitions, or None if no broker answers in time."""
        try:
            metadata = self.client.list_topics(self._address.name, timeout=seconds)
        except self.kafka.KafkaException as error:
            self.trouble = self.trouble or reason(error)
            return None
        self.trouble = None
        return metadata

    def connect(self) -> Any:
        """The first `metadata`. Nothing may be assigned yet, as polling here would drop messages."""
        deadline = time.monotonic() + CONNECT_SECONDS
        while (metadata := self.metadata(1.0)) is None:
            self.client.poll(0)
            self.check()
            if time.monotonic() > deadline:
                raise self._address.error(self.trouble)
        return metadata

    def check(self) -> None:
        """Raise the errors that waiting will not mend."""
        if self._refusal:
            raise self._address.error(self._refusal)

    def _on_error(self, error: Any) -> None:
        codes = self.kafka.KafkaError
        if error.fatal() or error.code() == codes._AUTHENTICATION:
            self._refusal = error.str()
        elif error.code() != codes._ALL_BROKERS_DOWN or not self.trouble:  # the first has the cause
            self.trouble = error.str()


def reason(error: Exception) -> str:
    cause = error.args[0] if error.args else error
    return str(cause.str() if hasattr(cause, "str") else cause)
