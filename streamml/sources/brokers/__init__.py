"""Kafka topics and Redis streams as sources. The broker keeps nothing for us: positions are in the chunks."""

from streamml.sources.brokers.reading import open_broker

__all__ = ["open_broker"]
