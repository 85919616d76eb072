"""Holds the columns that flags and saved models name against those that the source has."""

import difflib
from collections.abc import Callable, Collection, Iterable

from streamml.core.errors import InputError, require
from streamml.core.names import canonical, find_column
from streamml.engine.columns import column_names
from streamml.engine.job import Job
from streamml.sources.protocol import Chunk

_MOST_LISTED = 10


class ColumnCheck:
    """The first rows must have the label, id, time and weight. Other named columns may come later."""

    def __init__(
        self, job: Job, expected: Collection[str], warn: Callable[[str], None], resumed: bool
    ) -> None:
        roles = {role: name for role, name in job.roles.items() if role != "label" or not job.labels}
        lists = {role: getattr(job, role) for role in ("ignore", "categorical", "text", "numeric")}
        lists["cross"] = [name for pair in job.cross for name in pair]
        lists |= {role: [name] for role in ("task", "user", "item") if (name := getattr(job, role))}
        self._roles = {name: f"--{role}" for role, name in roles.items()}
        self._awaited = {name: f"--{role}" for role, names in lists.items() for name in names}
        self._expected = {canonical(name): "that the model knows" for name in expected}
        self._models_columns = set(self._expected) if not job.learn else set()
        self._expected |= {canonical(name): f"for {flag}" for name, flag in self._roles.items()}
        if resumed:
            self._roles, self._awaited = {}, {}
        elif job.follow:  # the first chunk may be one row, which need not have every key
            self._roles, self._awaited = {}, self._roles | self._awaited
        self._warn, self._file = warn, ""
        self._names: list[str] = []
        known = set(map(canonical, expected))
        for role, name in job.roles.items():
            if canonical(name) in known and not (role == "id" and id_is_feature(job, expected)):
                warn(f"the model learned from the column {name!r:.60}, which --{role} now keeps from it")

    def see(self, chunk: Chunk) -> None:
        """Look at a chunk that has rows."""
        file = chunk.locate(0)[0]
        if file == self._file and not self._awaited:
            return
        names = self._names = names_in(chunk)
        present = set(map(canonical, names))
        for name, flag in self._roles.items():
            find_column(name, names, flag)
        self._roles = {}
        self._awaited = {name: flag for name, flag in self._awaited.items() if not _has(present, name)}
        if not self._file:
            for name, flag in self._awaited.items():
                if resembles(name, present):
                    find_column(name, names, flag)
            usable = not self._models_columns or any(_has(present, name) for name in self._models_columns)
            require(
                usable, f"{file} has none of the model's columns: {_listed(sorted(self._models_columns))}"
            )
        if file != self._file:
            self._warn_of_missing(file, present)
        self._file = file

    def finish(self) -> None:
        """Refuse a name that the whole stream never had."""
        for name, flag in self._awaited.items():
            find_column(name, self._names, flag)

    def _warn_of_missing(self, file: str, present: set[str]) -> None:
        missing: dict[str, list[str]] = {}
        for name in [name for name in self._expected if not _has(present, name)]:
            missing.setdefault(self._expected.pop(name), []).append(name)
        for why, names in missing.items():
            self._warn(f"{file} lacks the column{'s' * (len(names) > 1)} {_listed(names)} {why}")


def id_is_feature(job: Job, known: Collection[str]) -> bool:
    """Whether models still read the --id column: as the user or item, or to predict as they learned."""
    needed = [*filter(None, (job.user, job.item)), *(() if job.learn else known)]
    return bool(job.id) and canonical(job.id) in map(canonical, needed)


def names_in(chunk: Chunk) -> list[str]:
    """The names of a chunk's columns, read or not."""
    return [*column_names(chunk.batch.schema), *chunk.skipped]


def resembles(name: str, names: Iterable[str]) -> bool:
    """Whether the name looks like a slip for one of these. `c27` is no slip for `c2`."""
    close = difflib.get_close_matches(canonical(name), list(map(canonical, names)), cutoff=0.75)
    return any(other.rstrip("0123456789") != canonical(name).rstrip("0123456789") for other in close)


def lists_only_positives(job: Job, chunk: Chunk, warn: Callable[[str], None]) -> bool:
    """Check the first rows of a label stream, and tell whether it has no label column."""
    names = names_in(chunk)
    uses = {"id": "--id in the labels", "time": "--time in the labels (--label-time names another)"}
    keys = [find_column(job.roles[role], names, use) for role, use in uses.items()]
    others = [name for name in names if name not in keys]
    if job.label and (_has(set(map(canonical, others)), job.label) or resembles(job.label, others)):
        find_column(job.label, others, "--label in the labels")
        return False
    if job.unlabelled != "negative":
        wanted = repr(job.label) if job.label else "for --label"
        remedy = "if they list only the positives, add --unlabelled negative"
        choice = f", or else name one of {_listed(others)}" if others else ""
        raise InputError(f"the labels have no column {wanted}; {remedy}{choice}")
    if others and job.label:
        warn(f"the labels have no column {job.label!r}, only {_listed(others)}, so each counts as positive")
    elif others:
        warn(
            f"each label counts as positive; if one of {_listed(others)} says which are, name it with --label"
        )
    return True


def _has(present: set[str], name: str) -> bool:
    """Whether the column is there, or a list or map that it is a part of, or its own parts."""
    name = canonical(name)
    if name in present or ("." in name and _has(present, name.rpartition(".")[0])):
        return True
    return any(other.startswith(f"{name}.") for other in present)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(f"{name!r:.60}" for name in names[:_MOST_LISTED]) + more
