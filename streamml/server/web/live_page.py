"""The report of a replay, for a loop that is running."""

import contextlib
import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.core.wording import heading
from streamml.engine.columns import decoded, take_rows
from streamml.engine.loop import Loop
from streamml.engine.result import Result
from streamml.report.page import section, table
from streamml.server.web.live_loop import RECENT_ROWS, LiveLoop

KEPT_ROWS = 256
REFRESH_SECONDS = 10
_ROWS_A_REQUEST = 32


def some_rows(x: Any) -> list[Any]:
    """The first rows of a request, as dicts or as one batch that keeps none of the others alive."""
    if isinstance(x, list):
        return x[:_ROWS_A_REQUEST]
    first = take_rows(x, np.arange(min(len(x), _ROWS_A_REQUEST)))
    return [pa.RecordBatch.from_arrays(list(map(decoded, first.columns)), first.schema.names)]


def render_page(live: LiveLoop, latest_rows: Sequence[Any], warnings: list[str]) -> bytes:
    """Drawing takes a while, so it is done on copies of the scores, and the learner goes on."""
    from streamml.report import render_report

    scorers: dict[str, Any] = copy.deepcopy(live.scorers)
    view = Loop(live.models, live.roles, live.join, live.target, live.positive, scorers)
    view.trends, view.baseline = copy.deepcopy((live.trends, live.baseline))
    view.rows, view.scored = live.rows, live.scored
    for row in latest_rows:
        with contextlib.suppress(pa.ArrowException, OverflowError):  # such as a list of mixed types
            batch = pa.RecordBatch.from_pylist([row]) if isinstance(row, dict) else row
            view.sample.add_rows(len(view.sample.y), batch)
    recent = {name: scorer.latest.scores() for name, scorer in scorers.items()}
    keys = [key for key in next(iter(recent.values())) if key != "roc_auc_error"]
    lines = [[name, *(own[key] for key in keys)] for name, own in recent.items()]
    latest = section(f"The last {RECENT_ROWS:,} rows scored", table(["model", *map(heading, keys)], lines))
    return render_report(Result(view, warnings=warnings), [latest], REFRESH_SECONDS, "Live").encode()
