"""What the spam commands share. It imports the filter only when a command needs it."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamml.cli.output import announce_compilation, warn
from streamml.core.wording import printable

if TYPE_CHECKING:
    from streamml.spam import SpamFilter, Verdict
    from streamml.spam.evaluation import Index
    from streamml.spam.store import Store
    from streamml.spam.tables import Columns


def open_store(path: str, bits: int | None, flagged_ham: float | None = None) -> "Store":
    from streamml.spam.store import Store

    announce_compilation()
    return Store(path, bits, flagged_ham)


def open_filter(path: str, flagged_ham: float | None) -> "SpamFilter":
    model = open_store(path, None, flagged_ham).current()
    warn_unless_ready(model.ready, path)
    return model


def columns_of(flags: dict[str, Any]) -> "Columns":
    from streamml.spam.tables import Columns

    return Columns(*map(flags.get, ("text", "user_column", "label", "positive", "encoding")))


def warn_unless_ready(ready: bool, model: str) -> None:
    from streamml.spam.learner import MIN_LESSONS

    if not ready:
        state = "has learned too little" if Path(model).exists() else "does not exist"
        warn(f"{model} {state}: all is unsure until it is taught {MIN_LESSONS} each of spam and ham")


def facts(verdict: "Verdict") -> dict[str, Any]:
    return {
        "verdict": verdict.label,
        "score": verdict.probability,
        "points": verdict.points,
        "taught": verdict.taught,
    }


def write_stamped(source: str, model: str, flags: dict[str, Any]) -> None:
    from streamml.spam.inputs import Mail, user_name
    from streamml.spam.mailboxes import find_messages
    from streamml.spam.tables import is_table
    from streamml.spam.verdicts import stamp

    if is_table(source) or Path(source).is_dir():
        raise click.UsageError("--pass-through takes one message or mbox, not a folder or table.")
    messages = find_messages(source, split_pipe=False)
    judge = open_filter(model, flags["flagged_ham"])
    for message in messages:
        verdict = judge.judge(Mail([message.parse()], [user_name(flags["user"])]))[0]
        sys.stdout.buffer.write(stamp(message.read(), verdict))
    sys.stdout.buffer.flush()  # a failure must show in the exit status, or the mail is lost


def write_scores(target: str, index: "Index", scores: Any) -> None:
    import pyarrow as pa

    from streamml.engine.sinks import open_sink

    labels = ["spam" if label else "ham" for label in index.labels]
    paths = [printable(message.name) for message in index.messages]
    with contextlib.closing(open_sink(target)) as sink:
        sink.write(pa.record_batch({"score": scores, "label": labels, "path": paths}))
        sink.finish()
