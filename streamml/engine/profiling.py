"""Reads a job's source once, and tests each column against the label."""

import dataclasses
import time
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.base import labels
from streamml.base.vocabulary import Vocabulary
from streamml.core.arrays import Array
from streamml.core.errors import InputError, require
from streamml.core.wording import counted
from streamml.engine.feeds import column_hints
from streamml.engine.intake import Roles, without_bad_rows
from streamml.engine.job import Job
from streamml.engine.scanning import scan
from streamml.engine.targets import guess_target
from streamml.engine.watching import Watcher
from streamml.feature_selection.column_tests import Finding
from streamml.feature_selection.profiler import Profiler
from streamml.features.settings import Features

_SHOWN_WORDS = 5
_SMALLEST_P = 1e-300


@dataclasses.dataclass
class Profile:
    """`columns` are ranked by adjusted effect size. `classes` is None for a numeric label."""

    label: str
    classes: list[str] | None
    rows: int
    labelled: int
    rejected: int
    seconds: float
    columns: list[Finding]

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def summary(self) -> str:
        parts = [f"{counted(self.rows, 'row')} in {self.seconds:.1f} s"]
        parts += [f"{self.labelled:,} labelled"] * (self.labelled != self.rows)
        parts += [f"{self.rejected:,} rejected"] * bool(self.rejected)
        n_classes = len(self.classes or ())
        kind = "is a number" if self.classes is None else f"has {n_classes:,} class{'es' * (n_classes != 1)}"
        return f"{', '.join(parts)}; the label {self.label!r} {kind}"

    def table(self) -> tuple[list[str], list[list[Any]]]:
        header = ["column", "kind", "missing", "test", "statistic", "p-value", "effect", "adjusted", "notes"]
        return header, list(map(_line, self.columns))


def profile(sources: Any, label: str, **settings: Any) -> Profile:
    """`streamml profile` from Python. The keywords mirror its flags.

    >>> table = pa.table({"kg": [4, 5, 30, 35], "tag": [1, 2, 2, 1], "pet": ["cat", "cat", "dog", "dog"]})
    >>> [(column.name, round(column.effect_size, 2)) for column in profile(table, "pet").columns]
    [('kg', 0.99), ('tag', 0.0)]
    """
    require("report" not in settings, "from Python, use streamml.report.profile_page.write_profile")
    return run_profile(Job.of({"sources": sources, "label": label, **settings}), Watcher())


def run_profile(job: Job, watcher: Watcher) -> Profile:
    """Bad rows are set aside as in a replay. The report is left to the caller."""
    started, reading = time.perf_counter(), _Reading(job)
    n_rows, n_rejected = scan(job, column_hints(job, ()), watcher, reading.add)
    require(reading.labelled, f"no row has a value in {job.label!r}; name another column with --label")
    classes = None if reading.numeric else list(map(str, reading.classes.values))
    counts = n_rows, reading.labelled, n_rejected
    findings = reading.profiler.findings()
    require(findings, "no column is left to test against the label; --ignore fewer")
    return Profile(str(job.label), classes, *counts, time.perf_counter() - started, findings)


class _Reading:
    def __init__(self, job: Job) -> None:
        self.profiler = Profiler(Features(ignore=job.ignore, categorical=job.categorical, text=job.text))
        self.classes = Vocabulary()
        self.numeric = None if job.target is None else job.target == "regression"
        self.labelled = 0
        self._roles = Roles(job.label, job.id, job.time, job.weight)

    def add(self, batch: pa.RecordBatch) -> dict[int, str]:
        """Count the good rows, and give the reason for each of the others."""
        accepted, reasons = without_bad_rows(batch, self._read)
        if accepted is not None:
            features, encoded, label, y, w = accepted
            y = self._class_codes(label) if y is None else y
            self.labelled += int(np.count_nonzero(~np.isnan(y)))
            self.profiler.add(features, encoded, y, w, bool(self.numeric))
        return reasons

    def _read(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Any, pa.Array, Array | None, Array]:
        columns, features = self._roles.split(batch)
        label, w = columns["label"], labels.read_weights(columns.get("weight"), batch.num_rows)
        if self.numeric is None and any(value is not None for value in labels.distinct(label)[0]):
            self.numeric = guess_target(label) == "regression"
        y = labels.read_numbers(label) if self.numeric else None
        return features, self.profiler.encode(features), label, y, w

    def _class_codes(self, label: pa.Array) -> Array:
        values, indices = labels.distinct(label)
        try:
            codes, new = self.classes.read_some(None if v is None else labels.spelling(v) for v in values)
        except InputError:
            raise InputError(
                f"the label has over {labels.MAX_CLASSES:,} classes; for a number add --target regression"
            ) from None
        self.classes.extend(new)
        return np.array(codes)[indices]


def _line(finding: Finding) -> list[Any]:
    notes = [f"best: {', '.join(word[:30] for word in finding.best[:_SHOWN_WORDS])}"] * bool(finding.best)
    kind = finding.kind if finding.distinct is None else f"{finding.kind} ({finding.distinct:,})"
    p_value = f"< {_SMALLEST_P:g}" if finding.p_value < _SMALLEST_P else finding.p_value
    effects = finding.effect_size, finding.adjusted_effect_size
    figures = finding.missing, finding.test, finding.statistic, p_value, *effects
    return [finding.name, kind, *figures, "; ".join(notes + finding.notes)]
