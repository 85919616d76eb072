"""The settings of a replay, checked against each other before anything is read."""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

from streamml.core.errors import require
from streamml.core.names import canonical
from streamml.engine import units
from streamml.engine.places import check_outputs, is_job_file, place_of
from streamml.engine.units import choose

_CHOICES = {
    "target": ("binary", "multiclass", "regression"),
    "unlabelled": ("skip", "negative"),
    "learn_at": ("label", "wait"),
}
_COLUMNS = ("label", "id", "time", "label_time", "weight", "task", "user", "item")
OUTPUTS = ("save", "predictions", "rejects", "report", "checkpoint")
INPUTS = ("sources", "labels", "from_")
# These may change when a run goes on from a checkpoint, as they change no result.
_FREE = ("save", "report", "checkpoint", "checkpoint_every", "max_rejects", "follow", "batch_size")


@dataclass
class Job:
    """Each field is the flag of the same name; docs/replay.md describes them.

    `model` takes specs such as "logistic:l2=1e-6" and model objects: one, a list, or a dict by name.
    With `learn=False` events are only predicted.
    """

    sources: Any = ()
    model: Any = ()
    label: str | None = None
    positive: Any = None
    target: Any = None
    ignore: Any = ()
    categorical: Any = ()
    text: Any = ()
    numeric: Any = ()
    cross: Any = ()
    task: str | None = None
    bits: int | None = None
    user: str | None = None
    item: str | None = None
    weight: str | None = None
    id: str | None = None
    time: str | None = None
    labels: Any = ()
    label_time: str | None = None
    wait: Any = None
    unlabelled: str | None = None
    learn_at: str | None = None
    delay: Any = None
    max_pending: int = units.MAX_PENDING
    from_: Any = ()
    save: str | None = None
    predictions: str | None = None
    rejects: str | None = None
    max_rejects: Any = 0.01
    report: str | None = None
    checkpoint: str | None = None
    checkpoint_every: Any = None
    follow: bool = False
    encoding: str = "utf-8"
    format: str | None = None
    date_format: str | None = None
    decimal: str | None = None
    batch_size: int = 65_536
    workers: int | None = None
    scheduler: str | None = None
    learn: bool = True

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """A job from keywords; a misspelt one gets a suggestion, and None means the default."""
        known = {field.name: field.name for field in dataclasses.fields(cls)}
        return cls(
            **{choose(name, known, "setting"): value for name, value in settings.items() if value is not None}
        )

    def __post_init__(self) -> None:
        self._normalise()
        self._check_labels()
        self._check_outputs()

    @property
    def roles(self) -> dict[str, str]:
        """The columns that are not features, by flag."""
        return {role: name for role in ("label", "id", "time", "weight") if (name := getattr(self, role))}

    @property
    def features(self) -> dict[str, Any]:
        """The arguments of `Features` that were given, but for `ignore`."""
        names = ("categorical", "text", "cross", "task", "bits")
        return {name: getattr(self, name) for name in names if getattr(self, name) not in (None, ())}

    @property
    def waiting(self) -> tuple[int, Any] | None:
        """How long a label may take, and what it is matched by: the first two arguments of `Join`."""
        if self.labels:
            return units.microseconds(self.wait, "--wait"), "id"
        if self.delay is None:
            return None
        if str(self.delay).strip().isdecimal():
            return int(self.delay), "rows"
        return units.microseconds(self.delay, "--delay"), "time"

    @property
    def checkpoint_seconds(self) -> float | None:
        every = self.checkpoint_every
        return None if every is None else units.microseconds(every, "--checkpoint-every") / 1e6

    def identity(self) -> dict[str, Any]:
        """The settings that a checkpoint holds for, by flag."""
        settings = {name: value for name, value in vars(self).items() if name not in _FREE}
        settings |= {name: [place_of(source) for source in settings[name]] for name in INPUTS}
        settings |= {name: settings[name] and place_of(settings[name]) for name in ("predictions", "rejects")}
        settings |= {name: settings[name] and canonical(settings[name]) for name in _COLUMNS}
        settings["wait" if self.labels else "delay"] = self.waiting
        settings["unlabelled"] = self.unlabelled or "skip"
        models = self.model.values() if isinstance(self.model, dict) else self.model
        settings["model"] = [model if isinstance(model, str) else type(model).__name__ for model in models]
        return {flag(name): value for name, value in settings.items()}

    def _normalise(self) -> None:
        for name in (*INPUTS, "model"):
            value = getattr(self, name)
            if name != "model" or not isinstance(value, dict):
                setattr(self, name, tuple(value) if isinstance(value, list | tuple) else (value,))
        self.model = self.model or ()
        for name in ("ignore", "categorical", "text", "numeric"):
            setattr(self, name, units.names(getattr(self, name), flag(name)))
        self.cross = units.pairs(self.cross)
        for name in OUTPUTS:
            if isinstance(getattr(self, name), os.PathLike):
                setattr(self, name, os.fspath(getattr(self, name)))
            if getattr(self, name) == "/dev/stdout":  # opening it afresh would empty the file behind it
                setattr(self, name, "-")
        for name in (*_COLUMNS, *OUTPUTS, "encoding", "format", "date_format", "decimal", "scheduler"):
            value = getattr(self, name)
            require(value is None or (isinstance(value, str) and value), f"{flag(name)} takes a name")
        for name in ("bits", "max_pending", "batch_size", "workers"):
            value = getattr(self, name)
            whole = value is None or (value is not True and isinstance(value, Integral) and int(value) >= 1)
            require(whole, f"{flag(name)} takes a whole number from 1, not {value!r:.60}")
        for name, choices in _CHOICES.items():
            require(getattr(self, name) in (None, *choices), f"{flag(name)} takes {' or '.join(choices)}")
        require(isinstance(self.follow, bool), "follow takes true or false")
        self.max_rejects = units.share(self.max_rejects, "--max-rejects")
        require(
            self.checkpoint_seconds is None or self.checkpoint, "--checkpoint-every needs --checkpoint DIR"
        )
        for source in filter(is_job_file, self.sources):
            require(False, f"{source} is a job file, which goes alone, and only to `streamml replay`")

    def _check_labels(self) -> None:
        if self.labels:
            require(self.delay is None, "--delay is for labels in the rows; with --labels use --wait")
            require(self.id and self.time, "--labels needs --id and --time, to join the two streams")
            require(self.wait is not None, "--labels needs --wait, such as --wait 6h")
        for name in ("label_time", "wait", "unlabelled", "learn_at"):
            require(self.labels or getattr(self, name) is None, f"{flag(name)} needs --labels SOURCE")
        if (waiting := self.waiting) and waiting[1] == "time":
            require(self.time, "a --delay in time needs --time COL; a plain number counts rows")
        if waiting and waiting[1] == "rows":
            require(waiting[0] <= self.max_pending, "--delay is more rows than --max-pending; raise that")
        others = [name for role, name in self.roles.items() if role != "label"]
        used = {canonical(name) for name in (*others, self.task, self.user, self.item) if name}
        require(not self.label or canonical(self.label) not in used, "--label needs a column of its own")

    def _check_outputs(self) -> None:
        outputs = {flag(name): getattr(self, name) for name in OUTPUTS if getattr(self, name)}
        if not self.learn and self.predictions:
            outputs["--output"] = outputs.pop("--predictions")
        check_outputs(outputs, (*self.sources, *self.labels), self.from_)


def flag(name: str) -> str:
    return "the source" if name == "sources" else "--" + name.strip("_").replace("_", "-")
