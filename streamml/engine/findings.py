"""What a user should hear about a run, in words."""

from collections.abc import Iterator
from typing import Any

from streamml.core.errors import InputError
from streamml.core.names import canonical
from streamml.core.wording import counted
from streamml.engine.categories import find_miscast
from streamml.engine.leaks import comes_in_runs, find_leaks
from streamml.engine.loop import Loop
from streamml.engine.times import TimeOrder
from streamml.sources.protocol import within

_FEWEST_TO_REFUSE = 100
_WORRYING_SHARE = 0.05


def refuse_disorder(loop: Loop) -> None:
    """Streams far out of order cannot be joined: most labels would miss their events."""
    if loop.join and loop.join.by == "id":
        for stream, order in _orders(loop).items():
            if order.far_from_sorted and order.far_behind >= _FEWEST_TO_REFUSE:
                raise InputError(_disorder(stream, order) + ", or raise --wait")


def urgent_warnings(loop: Loop) -> Iterator[str]:
    """Those that should not wait for the end of a long run. Each one's text stays the same."""
    if loop.join and loop.join.overflowed:
        yield (
            f"over {loop.join.max_pending:,} events are waiting for labels, so the oldest are dropped "
            "unlearned; raise --max-pending or shorten the wait"
        )


def final_warnings(loop: Loop) -> Iterator[str]:
    for stream, order in _orders(loop).items():
        if order.far_from_sorted:
            yield _disorder(stream, order)
    if (join := loop.join) and join.by != "rows" and loop.scored > 1:
        span = loop.event_order.latest - loop.event_order.earliest
        if join.wait > span and join.holds_labels:
            yield (
                f"the events span only {span / 1e6:,.0f} s, less than the wait, so all were predicted before "
                "any was learned; shorten the wait, or give a --date-format if --time is not in seconds"
            )
    for column in find_leaks(loop.sample, loop.target):
        if not any(_reads(model, column) for model in loop.models.values()):
            continue
        yield (
            f"the column {column!r:.80} all but gives the label away; if it is not known when an event "
            "arrives, leave it out with --ignore"
        )
    for column, flag in find_miscast(loop.sample).items():
        if any(_takes_for_categories(model, column) for model in loop.models.values()):
            content = "free text" if flag == "--text" else "numbers"
            yield f"the column {column!r:.80} looks like {content}, but is read as categories; use {flag}"
    if comes_in_runs(loop.sample, loop.target):
        yield (
            "nearly every row has the label of the row before, which flatters the scores; if the rows are "
            "sorted by label, put them in order of time or shuffle them"
        )
    if loop.join and loop.join.by == "id":
        counts = loop.join.counts()
        if (late := counts["labels_late"]) - counts["overflowed"] > _WORRYING_SHARE * loop.label_rows:
            yield f"{counted(late, 'label')} came after the wait, unused; a longer --wait would use them"
        if (unknown := counts["labels_unknown"]) > _WORRYING_SHARE * loop.label_rows:
            yield f"{counted(unknown, 'label')} matched no event; check --id in both streams"
        if duplicates := counts["duplicate_ids"]:
            yield f"{counted(duplicates, 'event')} repeated an id within the wait: predicted, but not learned"
    if loop.target != "cluster" and loop.rows and not loop.scored:
        yield "no row had a label, so nothing was learned"
    elif loop.target == "binary" and loop.baseline.scores().get("accuracy") == 1:
        remedy = "check --label and --positive"
        if loop.join and loop.join.by == "id":
            skips = loop.join.unlabelled == "skip"
            remedy = "if only positives are listed, add --unlabelled negative" if skips else "check --labels"
        yield f"all labels are of one class, so AUC is undefined; {remedy}"


def _reads(model: Any, column: str) -> bool:
    if hasattr(model, "user"):
        return canonical(column) in (canonical(model.user), canonical(model.item))
    ignored = getattr(getattr(model, "features", None), "ignore", None) or ()
    return not within(canonical(column), set(map(canonical, ignored)))


def _takes_for_categories(model: Any, column: str) -> bool:
    """Unasked, that is."""
    asked = getattr(getattr(model, "features", None), "categorical", None) or ()
    name = canonical(column)
    return model.columns.get(name) == "category" and name not in map(canonical, asked)


def _orders(loop: Loop) -> dict[str, TimeOrder]:
    return {"events": loop.event_order, "labels": loop.label_order}


def _disorder(stream: str, order: TimeOrder) -> str:
    return (
        f"the {stream} are far from sorted by --time: {order.behind:,} of {order.rows:,} come after a later "
        "one, and rows are taken in the order of the file; sort them first"
    )
