"""Whether the parts of a loaded loop agree, so that no kernel is handed a row or class that is absent."""

from pathlib import Path
from typing import Any

import numpy as np

from streamml.core.arrays import Array
from streamml.core.forms import conforms
from streamml.core.model_file import refusing_nonsense
from streamml.engine.checkpoint import FILE_NAME
from streamml.engine.entries import HEAD, LEARNED, TAIL
from streamml.engine.intake import Roles
from streamml.engine.join import Join
from streamml.engine.loop import Loop
from streamml.engine.ranking import RankingTrend
from streamml.engine.trend import Trend
from streamml.metrics.scoreboard import Scoreboard


def check_loop(loop: Loop, folder: Path, rows_read: int = 0) -> None:
    """For a loop that is to go on from the checkpoint in this folder."""
    with refusing_nonsense(str(folder / FILE_NAME)):
        _check(rows_read >= 0, "counts of rows")
        _check_parts(loop)


def _check_parts(loop: Loop) -> None:
    _check(_has_its_parts(loop), "models, scores and columns")
    encoders = loop._encoders
    shared = len(encoders) == len(loop.models) and conforms(encoders, list[int])
    _check(shared and all(0 <= to <= at and encoders[to] == to for at, to in enumerate(encoders)), "encoders")
    _check(loop.sample.is_of(loop.rows), "sample and count of rows")
    if loop.join is not None:
        _check_waiting(loop, loop.join)


def _has_its_parts(loop: Loop) -> bool:
    roles, names, errors = loop.roles, list(loop.models), loop.baseline._errors
    named = (roles.label, roles.id, roles.time, roles.weight, roles.date_format)
    return (
        isinstance(roles, Roles)
        and conforms(list(named), list[str | None])
        and conforms(list(roles.ignore or ()), list[str])
        and conforms(loop.trends, dict.fromkeys(names, Trend))
        and conforms(loop.rankings, dict[str, RankingTrend])
        and list(loop.scorers) == names
        and all(hasattr(scorer, "scores") for scorer in loop.scorers.values())
        and all(getattr(scorer, "target", loop.target) == loop.target for scorer in loop.scorers.values())
        and isinstance(errors, Scoreboard if loop.target == "regression" else type(None))
        and (loop.target == "regression" or (len(loop.baseline._sums) > 1 and loop.baseline._sums.min() >= 0))
    )


def _check_waiting(loop: Loop, join: Join) -> None:
    pending, span = loop._pending, join.span
    ends = [first + len(block.w) for first, block in zip(pending._firsts, pending._blocks, strict=True)]
    starts = [*pending._firsts, loop.rows]
    covered = conforms(starts, list[int]) and starts[1:] == ends and starts[0] <= span.start
    _check(covered and span.stop == loop.rows, "waiting events and count of rows")
    for block in pending._blocks:
        _check(len(block.data) == len(set(loop._encoders)), "waiting events and encoders")
        fit = [_are_predictions(stored, loop) for stored in block.predictions]
        _check(fit == [True] * len(loop.models), "waiting predictions and models")
    labels = [join._labels[2]]
    for ledger in (join._events, join._strays):
        entries = ledger._entries
        waits = slice(entries.ends[HEAD], entries.ends[TAIL])
        labels.append(entries.y[waits][entries.states[waits] < LEARNED])
    y = np.concatenate(labels)
    n_classes = {"binary": 2, "multiclass": len(loop.reader.classes)}.get(loop.target)
    known = np.isfinite(y) if n_classes is None else np.isin(y, np.arange(max(n_classes, 1)))
    _check(known.all(), "waiting labels and classes")


def _are_predictions(stored: Array, loop: Loop) -> bool:
    shaped = stored.dtype == np.float64 and stored.ndim == 2
    return shaped and (loop.target == "multiclass" or stored.shape[1] == 1)


def _check(agree: Any, what: str) -> None:
    if not agree:
        raise ValueError(f"its {what} do not agree")
