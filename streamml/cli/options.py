"""Every option, defined once. A command picks its own: `@options("label", "ignore", "json")`.

An option that is not given arrives as None, False or (), which `given` leaves out: defaults live in the
Python API alone.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def _value(metavar: str, text: str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": text, **more}


def _choice(choices: str, text: str) -> dict[str, Any]:
    return _value(choices, text, type=click.Choice(choices.split("|"), case_sensitive=False))


_OPTIONS: dict[str, dict[str, Any]] = {
    "label": _value("COL", "The column to predict."),
    "model": _value(
        "NAME[:k=v,...]",
        "logistic (the default), perceptron, svm, softmax, linear, ranksvm, bayes, tree, forest, boosting, "
        "leaves, mf, hashed-mf or als, as in logistic:optimizer=adam,lr=0.01. Repeat it to compare several.",
        multiple=True,
    ),
    "positive": _value("VALUE", "The positive label, if the pair is not a usual one such as 0/1."),
    "target": _choice("binary|multiclass|regression", "The kind of label, for models that take several."),
    "ignore": _value("A,B", "Columns to leave out.", multiple=True),
    "categorical": _value("A,B", "Columns whose numbers are codes.", multiple=True),
    "text": _value("A,B", "Columns to split into words.", multiple=True),
    "numeric": _value("A,B", "Columns to read as numbers, whatever they look like.", multiple=True),
    "cross": _value("A:B", "Also learn from these columns' combinations.", multiple=True),
    "task": _value("COL", "Learn each feature both globally and for this column's value."),
    "user": _value("COL", "The column of users, for --model mf."),
    "item": _value("COL", "The column of items, for --model mf."),
    "weight": _value("COL", "The column of sample weights."),
    "bits": _value("N", "Hash features into 2^N slots (default 22).", type=int),
    "id": _value("COL", "The column that identifies an event. Not a feature."),
    "time": _value("COL", "The column that orders events. Not a feature."),
    "labels": _value("SOURCE", "A stream of late labels, joined on --id in event time.", multiple=True),
    "label-time": _value("COL", "The labels' column of times, if it is not named as --time is."),
    "wait": _value("6h", "How long an event waits for its label."),
    "unlabelled": _choice("skip|negative", "What becomes of an event that gets no label (default skip)."),
    "learn-at": _choice(
        "label|wait", "Learn when the label comes (the default with skip), or when the wait ends."
    ),
    "delay": _value("30m|N", "The label is in the row, but becomes known this much time or N rows later."),
    "max-pending": _value("N", "The most events that may wait at once (default 5,000,000).", type=int),
    "from": _value("MODEL", "Go on from a saved model.", multiple=True),
    "save": _value("MODEL", "Save the model. Several are saved as MODEL-NAME.sml."),
    "predictions": _value("FILE", "Write each event's prediction: .csv, .tsv, .jsonl, .parquet or .arrow."),
    "output": _value("FILE", "Where to write: .csv, .tsv, .jsonl, .parquet or .arrow."),
    "rejects": _value("FILE", "Keep every bad row, with its place and the reason."),
    "max-rejects": _value("SHARE", "Stop past this share of bad rows (default 1%)."),
    "report": _value("FILE.html", "Write a self-contained report."),
    "checkpoint": _value("DIR", "Save progress here, and resume from it."),
    "checkpoint-every": _value("10s", "The time between checkpoints."),
    "follow": {"is_flag": True, "help": "Keep reading as the log grows, until Ctrl-C."},
    "encoding": _value("NAME", "The encoding of text files (default UTF-8)."),
    "format": _choice("csv|tsv|jsonl|parquet|arrow", "The format, where neither name nor content tells."),
    "date-format": _value("%d/%m/%Y", "How dates are written, where the values do not show it."),
    "decimal": _choice("point|comma", "The decimal mark in CSV, where the values do not show it."),
    "workers": _value("N", "Share the work among N processes.", type=int),
    "scheduler": _value("ADDRESS", "Share the work among the workers of this Dask scheduler."),
    "json": {"is_flag": True, "help": "Print one JSON object and nothing else on standard output."},
}
_PARAMETERS = {"from": "from_", "json": "as_json"}

FEATURES = ("ignore", "categorical", "text", "cross", "task", "bits")
READING = ("numeric", "encoding", "format", "date-format", "decimal", "rejects", "max-rejects")

sources = click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)


def options(*names: str, required: tuple[str, ...] = ()) -> Callable[[F], F]:
    """Add these options to a command. `--from` arrives as `from_`, and `--json` as `as_json`."""

    def decorate(command: F) -> F:
        for name in reversed(names):
            parameter = _PARAMETERS.get(name, name.replace("-", "_"))
            command = click.option(f"--{name}", parameter, required=name in required, **_OPTIONS[name])(
                command
            )
        return command

    return decorate


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in flags.items() if value is not False and value not in (None, ())}
