"""Merges events and labels in event time into one list of things to predict and to learn."""

from typing import NamedTuple

import numpy as np

from streamml.base.protocol import LEARN, PREDICT
from streamml.core.arrays import Array
from streamml.core.jit import helper, lean_kernel
from streamml.engine.entries import (
    CLOSED,
    HEAD,
    LABELLED,
    LEARNED,
    TAIL,
    WAITING,
    Entries,
    append_entry,
    find_slot,
    look_ahead,
    note_time,
    soonest,
)

COUNTS = (
    "duplicate_ids",
    "labels_matched",
    "labels_early",
    "labels_late",
    "labels_duplicate",
    "labels_unknown",
    "unlabelled",
    "overflowed",
)
_DUPLICATE_ID, _MATCHED, _EARLY, _LATE, _DUPLICATE, _UNKNOWN, _UNLABELLED, _OVERFLOWED = range(len(COUNTS))


class Arrivals(NamedTuple):
    keys: Array
    times: Array
    y: Array


class Rules(NamedTuple):
    wait: int
    by_id: bool  # otherwise events bring their own labels
    hold: bool  # learn when the wait ends, not when the label comes
    negative: bool
    limit: int  # of entries that wait
    memory: int  # how many entries before the head are still recognised


class Steps(NamedTuple):
    entries: Array  # int64
    actions: Array  # uint8
    y: Array  # float64


@helper
def _emit(steps: Steps, n_steps: int, entry: int, action: int, y: float) -> int:
    steps.entries[n_steps], steps.actions[n_steps], steps.y[n_steps] = entry, action, y
    return n_steps + 1


@helper
def _attach(events: Entries, at: int, time: int, y: float, rules: Rules, counts: Array) -> bool:
    """Give a label to its event, and return whether to learn it now."""
    state = events.states[at]
    if LABELLED <= state <= LEARNED:
        counts[_DUPLICATE] += 1
        return False
    if state == CLOSED or time > events.times[at] + rules.wait:
        counts[_LATE] += 1
        return False
    counts[_MATCHED] += 1
    counts[_EARLY] += time < events.times[at]
    events.y[at], events.states[at] = y, LABELLED if rules.hold else LEARNED
    return not rules.hold


@lean_kernel
def schedule(
    events: Entries,
    strays: Entries,
    new: Arrivals,
    labels: Arrivals,
    rules: Rules,
    counts: Array,
    steps: Steps,
) -> tuple[int, int]:
    """Return the number of steps written and of labels used. A time with no key only moves the clock."""
    n_steps = n_labels = 0
    for row in range(len(new.times)):
        now = new.times[row]
        while n_labels < len(labels.times) and labels.times[n_labels] <= now:
            key, time, y = labels.keys[n_labels], labels.times[n_labels], labels.y[n_labels]
            look_ahead(events, labels.keys, n_labels)
            n_labels += 1
            at = events.table[find_slot(events.keys, events.table, key)]
            if at >= max(events.ends[HEAD] - rules.memory, 0):
                if _attach(events, at, time, y, rules, counts):
                    n_steps = _emit(steps, n_steps, at, LEARN, y)
                continue
            slot = find_slot(strays.keys, strays.table, key)
            if strays.table[slot] >= strays.ends[HEAD] and strays.states[strays.table[slot]] == WAITING:
                counts[_DUPLICATE] += 1
            else:
                strays.table[slot] = append_entry(strays, key, time, y, WAITING)

        while strays.ends[HEAD] < strays.ends[TAIL]:
            at = strays.ends[HEAD]
            if strays.states[at] == WAITING:
                if strays.times[at] + rules.wait >= now and strays.ends[TAIL] - at <= rules.limit:
                    break
                counts[_UNKNOWN] += 1
            strays.ends[HEAD] += 1

        while True:
            at = soonest(events)
            if at < 0:
                break
            due = events.times[at] + rules.wait <= now
            if not due:
                at = events.ends[HEAD]
                if events.ends[TAIL] - at + (row < len(new.keys)) <= rules.limit:
                    break
            state = events.states[at]
            events.states[at] = LEARNED if state == LABELLED else CLOSED
            counts[_OVERFLOWED] += not due
            counts[_UNLABELLED] += due and state == WAITING
            if due and (state == LABELLED or rules.negative):
                n_steps = _emit(steps, n_steps, at, LEARN, events.y[at])

        if row >= len(new.keys):
            continue
        key, y = new.keys[row], new.y[row]
        n_steps = _emit(steps, n_steps, events.ends[TAIL], PREDICT, 0.0)
        if not rules.by_id:
            counts[_UNLABELLED] += np.isnan(y)
            # Held-back labels fall due in order of arrival, whatever their times, as in River.
            append_entry(events, key, now, y, CLOSED if np.isnan(y) else LABELLED)
            continue
        look_ahead(events, new.keys, row)
        slot = find_slot(events.keys, events.table, key)
        at = events.table[slot]
        if at >= max(events.ends[HEAD] - rules.memory, 0) and now < events.times[at] + rules.wait:
            counts[_DUPLICATE_ID] += 1
            append_entry(events, np.uint64(0), now, 0.0, CLOSED)  # no id has the key 0, so it is never found
            continue
        at = append_entry(events, key, now, 0.0, WAITING)
        events.table[slot] = at
        note_time(events, at)
        if strays.ends[HEAD] < strays.ends[TAIL]:
            stray = strays.table[find_slot(strays.keys, strays.table, key)]
            if stray >= strays.ends[HEAD] and strays.states[stray] == WAITING:
                strays.states[stray] = CLOSED
                if _attach(events, at, strays.times[stray], strays.y[stray], rules, counts):
                    n_steps = _emit(steps, n_steps, at, LEARN, strays.y[stray])
    return n_steps, n_labels
