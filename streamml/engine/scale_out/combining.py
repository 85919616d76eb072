"""Folds the reports of a round into the driver's loop, in the order of the partitions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamml.base.labels import extend_classes
from streamml.core import patches
from streamml.core.patches import Patch
from streamml.core.state import merge
from streamml.engine.baseline import Baseline
from streamml.engine.loop import Loop
from streamml.engine.scale_out.worker import Report
from streamml.linear_model.core import LinearModel
from streamml.linear_model.merging import merge_patches


def merged_patch(changes: Sequence[Patch], model: Any) -> Patch:
    """What `streamml.merge` would change in the model, given each worker's change."""
    if len(changes) == 1:
        return changes[0]
    if isinstance(model, LinearModel):  # without a copy of its table for each worker
        return merge_patches(changes, model)
    return patches.difference(merge([patches.patched(change, model) for change in changes], model), model)


def starting_baseline(loop: Loop) -> Baseline:
    """A worker counts classes from zero, but goes on from the mean so far."""
    return loop.baseline if loop.target == "regression" else Baseline(loop.target)


def add_scores(loop: Loop, reports: Sequence[Report]) -> None:
    (name,) = loop.models
    scorers: list[Any] = [loop.scorers[name], *(report.scorer for report in reports)]
    loop.scorers[name] = merge(scorers)
    loop.reader._binary = merge([report.reader._binary for report in reports], loop.reader._binary)
    if loop.target == "regression":
        loop.baseline = merge([report.baseline for report in reports], loop.baseline)
    for report in reports:
        places, loop.reader.classes = extend_classes(report.reader.classes, loop.reader.classes)
        if loop.target in ("binary", "multiclass") and report.scored:
            classes = np.flatnonzero(report.baseline._sums)
            loop.baseline.update(np.array(places or [0, 1])[classes], report.baseline._sums[classes])
        loop.rows += report.rows
        loop.scored += report.scored
        for count in ("rows", "behind", "far_behind"):  # each partition is judged by its own clock
            setattr(loop.event_order, count, getattr(loop.event_order, count) + getattr(report.order, count))
        loop.sample = report.sample or loop.sample
    # Blocks are dealt in turn, or a partition that is merely harder would look like drift.
    turns = np.concatenate([np.arange(report.losses.shape[1]) for report in reports])
    rows, loss, weight = np.hstack([report.losses for report in reports])[:, turns.argsort(kind="stable")]
    if len(rows):
        loop.trends[name].update(*np.repeat([loss / weight, weight / rows], rows.astype(np.int64), axis=1))
