"""A broker as a source of chunks."""

import contextlib
import threading
import time
from collections.abc import Generator

from streamml.core.errors import require
from streamml.sources.brokers.address import Address, parse_address
from streamml.sources.brokers.kafka_topic import TopicReader
from streamml.sources.brokers.messages import OUTAGE_SECONDS, Reader
from streamml.sources.brokers.payloads import PayloadDecoder
from streamml.sources.brokers.redis_stream import StreamReader
from streamml.sources.flow import ReadAhead, idle_chunk, joined
from streamml.sources.protocol import CHANGED, Chunk, Position, ReadOptions, Source


def open_broker(url: str, options: ReadOptions, position: Position | None = None) -> Source:
    """Connect now, and read a few chunks ahead of the caller and no further."""
    address = parse_address(url)
    require(not position or position.get("broker") == address.name, f"{address}: {CHANGED}")
    reader_class = TopicReader if address.scheme == "kafka" else StreamReader
    reader = reader_class(address, position["cursor"] if position else None, options.follow)
    decoder = PayloadDecoder(address.name, options, position)
    stop, quiet = threading.Event(), threading.Event()
    start = decoder.position(reader.cursor)
    return ReadAhead(_chunks(address, reader, decoder, options, stop, quiet), stop, quiet.is_set, start)


def _chunks(
    address: Address,
    reader: Reader,
    decoder: PayloadDecoder,
    options: ReadOptions,
    stop: threading.Event,
    quiet: threading.Event,
) -> Generator[Chunk]:
    last_news, told = time.monotonic(), False
    with contextlib.closing(reader):
        while not stop.is_set() and (options.follow or reader.notes or not reader.caught_up):
            messages = None if reader.notes else reader.fetch(options.batch_size)
            if messages:
                quiet.clear()
                yield from joined(decoder.chunks(messages), options.batch_size)
                last_news, told = time.monotonic(), False
                continue
            # An empty chunk tells the label join that no label is on its way, so mere slowness must not.
            if reader.caught_up or reader.trouble or not options.follow:
                quiet.set()
            else:
                quiet.clear()
            if reader.trouble and not told:
                reader.notes.append(f"{address}: {address.explain(reader.trouble)}; waiting for it")
                told = True
            if reader.notes:
                notes, reader.notes = reader.notes, []
                yield idle_chunk(decoder.position(reader.cursor))._replace(notes=notes)
            if not options.follow and time.monotonic() - last_news > OUTAGE_SECONDS:
                cause = reader.trouble or "it has stopped answering"
                raise address.error(cause, "run again when it is back, or wait with --follow")
