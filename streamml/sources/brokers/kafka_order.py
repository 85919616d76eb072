"""Merges a topic's partitions by timestamp, so that a backlog is always read in one order.

A message is handed on once no other partition can still have an earlier one.
"""

import bisect
from dataclasses import dataclass, field

import numpy as np

from streamml.sources.brokers.messages import Messages
from streamml.sources.protocol import Position


@dataclass
class Partition:
    """The messages that were fetched from a partition and wait for their turn."""

    fetched: int  # the offset to fetch next
    end: int | None  # where to stop, unless the topic is followed
    caught_up: bool
    assigned: bool = False
    offsets: list[int] = field(default_factory=list)
    times: list[int] = field(default_factory=list)
    values: list[bytes] = field(default_factory=list)

    @property
    def next_offset(self) -> int:
        return self.offsets[0] if self.offsets else self.fetched


def take_in_order(name: str, partitions: dict[int, Partition], limit: int) -> Messages | None:
    """Remove and return up to `limit` messages, the earliest first, and in a tie the lowest partition."""
    held = list(partitions.values())
    if not any(own.values for own in held) or any(not (own.values or own.caught_up) for own in held):
        return None
    # Sorting by the latest time so far keeps each partition's own order, whatever its clock did.
    times = [np.maximum.accumulate(np.array(own.times[:limit], np.int64)) for own in held]
    order, counts = np.argsort(np.concatenate(times), kind="stable"), list(map(len, times))
    last_held = (np.cumsum(counts) - 1)[[not own.caught_up for own in held]]
    order = order[: np.flatnonzero(np.isin(order, last_held)).min(initial=limit - 1) + 1]
    values = [value for own in held for value in own.values[:limit]]
    owners = np.repeat(list(partitions), counts)[order]
    # For each partition: where its messages stand among all, and their offsets with the one that follows.
    taken: dict[int, tuple[list[int], list[int]]] = {}
    for number, own in partitions.items():
        places = np.flatnonzero(owners == number).tolist()
        offsets, count = own.offsets[: len(places)], len(places)
        del own.values[:count], own.offsets[:count], own.times[:count]
        taken[number] = places, [*offsets, own.next_offset]

    def locate(at: int) -> tuple[str, int]:
        places, offsets = taken[owners[at]]
        return f"{name}[{owners[at]}]", offsets[bisect.bisect_left(places, at)]

    def cursor_after(at: int) -> Position:
        return {
            str(number): offsets[bisect.bisect(places, at)] for number, (places, offsets) in taken.items()
        }

    return Messages([values[at] for at in order.tolist()], locate, cursor_after)
