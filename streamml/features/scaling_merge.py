"""Merging the statistics of numeric columns. A column's place in the table may differ between workers."""

from collections.abc import Sequence

import numpy as np

from streamml.core.arrays import Array
from streamml.core.patches import SomeRows
from streamml.features import scaling
from streamml.features.scaling import CENTRE, COUNT, OWNER, REPEATS, SEEN, SMALLEST_HASHES, SPREAD

_DEVIATION_SHARE = (2 / np.pi) ** 0.5  # a normal variable's mean deviation, over its standard deviation


def merge_tables(changes: Sequence[Array], base: Array) -> SomeRows:
    """The rows of `base` to replace, given the rows that each worker changed."""
    by_owner: dict[int, list[Array]] = {}
    for rows in changes:
        for row in rows:
            by_owner.setdefault(int(row[OWNER]), []).append(row)
    by_owner.pop(0, None)
    table, places = base.copy(), []
    for owner, found in by_owner.items():
        if (place := scaling.find(table, owner - 1)) >= 0:
            table[place] = merge_column(np.array(found), table[place])
            places.append(place)
    return SomeRows(np.array(sorted(places), np.uint32), table[sorted(places)])


def merge_column(rows: Array, base: Array) -> Array:
    """One column's statistics over the values of all workers."""
    added = rows[:, COUNT] - base[COUNT]
    afresh = added < 0  # the worker saw the scale change, and started again
    added = np.where(afresh, rows[:, COUNT], added)
    lead = int(added.argmax())
    merged: Array = rows[lead].copy()
    if len(rows) == 1:
        return merged
    if added.any():
        shares = added / added.sum()
        # Measured from one of them, equal centres stay exactly equal, so a constant column stays constant.
        merged[CENTRE] += shares @ (rows[:, CENTRE] - merged[CENTRE])
        apart = _DEVIATION_SHARE * (rows[:, CENTRE] - merged[CENTRE])
        merged[SPREAD] = np.hypot.reduce(np.sqrt(shares) * np.hypot(rows[:, SPREAD], apart))
    if not afresh.any():
        for count in (COUNT, scaling.CHANGES):
            merged[count] = base[count] + np.maximum(rows[:, count] - base[count], 0).sum()
        merged[scaling.REVIEW_AT] += merged[COUNT] - rows[lead, COUNT]
    merged[SEEN] = base[SEEN] + (rows[:, SEEN] - base[SEEN]).sum()
    merged[SMALLEST_HASHES:] = rows[:, SMALLEST_HASHES:].max(axis=0)
    if rows[:, REPEATS].min() < 1 and merged[SEEN]:
        # A hash that is among the smallest already changes nothing but the verdict.
        bucket = int(merged[SMALLEST_HASHES:].argmax())
        scaling.observe_repeats(merged[None], 0, (1 << 32) - int(merged[SMALLEST_HASHES + bucket]), 0.0)
    return merged
