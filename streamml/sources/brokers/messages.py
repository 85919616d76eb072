"""What a broker's reader hands on."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

from streamml.sources.protocol import Position

FETCH_BYTES = 8 << 20  # about how much is decoded at once
# In one call to a client. The objects of a larger reply live long enough to set off full garbage collections.
REPLY_MESSAGES = 1000
CONNECT_SECONDS = 10.0
OUTAGE_SECONDS = 300.0  # for which a broker may be away, where a run cannot wait for ever
LOST_REMEDY = "to go on without them, add aged_out=skip to the URL's settings"

Payload: TypeAlias = bytes | list[bytes]  # a JSON object or Arrow IPC; or names and values in turn


class Messages(NamedTuple):
    """Messages in the order in which they are to be learned."""

    payloads: list[Payload]
    locate: Callable[[int], tuple[str, int]]
    cursor_after: Callable[[int], Position]  # from which a new reader goes on after that message


class Reader(Protocol):
    notes: list[str]  # warnings; whoever shows them empties the list

    @property
    def trouble(self) -> str | None:
        """Why the broker cannot be read just now."""

    @property
    def cursor(self) -> Position:
        """The place after all that was fetched."""

    @property
    def caught_up(self) -> bool:
        """Whether all is fetched that the broker has or, if it is not followed, had at the start."""

    def fetch(self, limit: int) -> Messages | None:
        """Up to `limit` messages, or None after a short wait for some."""

    def close(self) -> None: ...
