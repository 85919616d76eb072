"""Waiting events in flat arrays, found by id and taken in order of time."""

from typing import NamedTuple

import numpy as np

from streamml.core.arrays import Array
from streamml.core.jit import helper, lean_kernel, prefetch

WAITING, LABELLED, LEARNED, CLOSED = range(4)  # an entry's state; the last two need nothing more
HEAD, TAIL = range(2)


class Entries(NamedTuple):
    """Events, or labels without one, in order of arrival. Those in `ends[HEAD]:ends[TAIL]` still wait."""

    keys: Array  # uint64
    times: Array  # int64
    y: Array  # float64
    states: Array  # uint8
    ends: Array  # int64
    table: Array  # int32: open addressing from a key to its latest entry, or -1
    heap: Array  # int32: its size, then the entries that came after a later one, soonest first
    latest: Array  # int64: the latest time among the entries


@helper
def _home(table: Array, key: int) -> int:
    return np.int64(key >> np.uint64(8)) & (len(table) - 1)  # type: ignore[return-value]


@helper
def look_ahead(entries: Entries, keys: Array, at: int) -> None:
    """Start loading what finding the next of these keys will read: a slot, and later that slot's key."""
    if at + 16 < len(keys):
        prefetch(entries.table, _home(entries.table, keys[at + 16]))
        prefetch(entries.keys, max(entries.table[_home(entries.table, keys[at + 8])], 0))


@helper
def find_slot(keys: Array, table: Array, key: int) -> int:
    mask = len(table) - 1
    slot = _home(table, key)
    while table[slot] >= 0 and keys[table[slot]] != key:
        slot = (slot + 1) & mask
    return slot


@helper
def append_entry(entries: Entries, key: int | np.uint64, time: int, y: float, state: int) -> int:
    at: int = entries.ends[TAIL]
    entries.keys[at], entries.times[at], entries.y[at], entries.states[at] = key, time, y, state
    entries.ends[TAIL] += 1
    return at


@helper
def _sooner(times: Array, one: int, other: int) -> bool:
    return times[one] < times[other] or (times[one] == times[other] and one < other)


@helper
def note_time(entries: Entries, at: int) -> None:
    """Entries in time order fall due from the head, at no cost. Only the others need the heap."""
    if entries.times[at] >= entries.latest[0]:
        entries.latest[0] = entries.times[at]
        return
    heap = entries.heap
    heap[0] += 1
    place = np.int64(heap[0])
    while place > 1 and _sooner(entries.times, at, heap[place // 2]):
        heap[place] = heap[place // 2]
        place //= 2
    heap[place] = at


@helper
def _pop(heap: Array, times: Array) -> None:
    last, place = heap[heap[0]], 1
    heap[0] -= 1
    while 2 * place <= heap[0]:
        child = 2 * place
        if child < heap[0] and _sooner(times, heap[child + 1], heap[child]):
            child += 1
        if _sooner(times, last, heap[child]):
            break
        heap[place], place = heap[child], child
    heap[place] = last


@helper
def soonest(events: Entries) -> int:
    """The waiting event that falls due first, or -1."""
    ends, heap = events.ends, events.heap
    while ends[HEAD] < ends[TAIL] and events.states[ends[HEAD]] >= LEARNED:
        ends[HEAD] += 1
    while heap[0] and events.states[heap[1]] >= LEARNED:
        _pop(heap, events.times)
    if ends[HEAD] == ends[TAIL]:
        return -1
    return heap[1] if heap[0] and _sooner(events.times, heap[1], ends[HEAD]) else ends[HEAD]  # type: ignore[no-any-return]


@lean_kernel
def index_entries(entries: Entries) -> None:
    for at in range(entries.ends[TAIL]):
        look_ahead(entries, entries.keys, at)
        if entries.keys[at]:
            entries.table[find_slot(entries.keys, entries.table, entries.keys[at])] = at
            if at >= entries.ends[HEAD]:
                note_time(entries, at)
