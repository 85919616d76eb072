"""The models of a job, by name, and the loop that drives them."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamml.base import labels
from streamml.base.protocol import Learner, Target
from streamml.core import model_file
from streamml.core.errors import InputError, require
from streamml.core.names import canonical
from streamml.engine.catalog import MODELS, Spec, name_of
from streamml.engine.column_check import id_is_feature
from streamml.engine.intake import Roles
from streamml.engine.job import Job, flag
from streamml.engine.join import Join
from streamml.engine.loop import Loop, Scorer
from streamml.engine.targets import guess_target
from streamml.features.settings import Features

ScorerMaker = Callable[[Learner], Scorer]
_DEFAULTS = {None: "logistic", "binary": "logistic", "multiclass": "softmax", "regression": "linear"}


class Lineup:
    """Loads and checks at once what it can. Models named by a spec wait for a look at the labels."""

    def __init__(self, job: Job, live: bool = False) -> None:
        """`live` labels come in requests, so the job names no column."""
        self._job = job
        named = isinstance(job.model, dict)
        given = list(job.model.values() if named else job.model)
        specs = [Spec.parse(model) if isinstance(model, str) else model for model in given]
        self._entries = [load_model(path) for path in job.from_] or specs or [Spec(_DEFAULTS[job.target], {})]
        self.ready: list[Learner] = [entry for entry in self._entries if not isinstance(entry, Spec)]
        for model in self.ready:
            self._check_ready(model)
        require(len(set(map(id, self.ready))) == len(self.ready), "one model is given twice; clone it")
        if job.from_ and specs:
            self._check_repeated(specs)
        short = [entry.name if isinstance(entry, Spec) else name_of(entry) for entry in self._entries]
        full = [Path(path).stem for path in job.from_] or given or short
        unsupervised = any(model.target == "cluster" for model in self.ready)
        require(
            not (unsupervised and job.waiting),
            "a clusterer waits for no label; leave out --labels and --delay",
        )
        labelled = live or job.label or job.labels or unsupervised or not job.learn
        require(labelled, "name the column to predict with --label")
        self.columns = [name for model in self.ready for name in model.columns]
        self.names = list(map(str, job.model)) if named else _distinct(short, full)

    def build(self, first_labels: pa.Array | None = None, make_scorer: ScorerMaker | None = None) -> Loop:
        """A new loop. `first_labels` tell models that take several kinds of label which one it is."""
        job, target = self._job, self._target(first_labels)
        if first_labels is not None and target != "binary":
            for model in self.ready:
                if hasattr(model, "expect_labels"):  # it has not settled on two classes or more
                    model.expect_labels([y for y in labels.distinct(first_labels)[0] if y is not None])
        built: list[Any] = [
            self._build(entry, target) if isinstance(entry, Spec) else entry for entry in self._entries
        ]
        models = dict(zip(self.names, built, strict=True))
        require(job.id not in models, f"--id {job.id} is also a model's name; rename the column")
        paired = any(hasattr(model, "user") for model in built)
        require(
            paired or not (job.user or job.item), "--user and --item are for --model mf; see also --cross"
        )
        own = [model.positive for model in built if getattr(model, "positive", None) is not None]
        positives = [*own, *([] if job.positive is None else [job.positive])]
        spellings = sorted({labels.spelling(labels.plain(positive)) for positive in positives})
        require(len(spellings) <= 1, f"--positive and the models disagree: {' and '.join(spellings)}")
        flipped = job.from_ and not own and labels.binary_meaning(labels.plain(job.positive)) == 0
        require(not flipped, f"the saved model takes {job.positive!r} as negative; leave out --positive")
        join = None
        if job.waiting:
            join = Join(*job.waiting, job.unlabelled or "skip", job.learn_at, job.max_pending)
        scorers = make_scorer and {name: make_scorer(model) for name, model in models.items()}
        roles = Roles(
            **job.roles,
            ignore=job.ignore or None,
            date_format=job.date_format,
            id_is_feature=id_is_feature(job, self.columns),
        )
        loop = Loop(models, roles, join, target, positives[0] if positives else None, scorers)
        require(not positives or loop.target == "binary", f"--positive is for two classes, not {loop.target}")
        return loop

    def adopt(self, loop: Loop) -> None:
        """Put a checkpoint's state into the caller's own model objects, and those into its loop."""
        if self._job.from_:
            return
        require(list(loop.models) == self.names, "the checkpoint's models have other names")
        mine: dict[str, Any] = dict(zip(self.names, self._entries, strict=True))
        mine = {name: model for name, model in mine.items() if not isinstance(model, Spec)}
        for name, model in mine.items():
            changed = ", ".join(model.differences(loop.models[name]))
            require(not changed, f"{name}'s {changed} changed since the checkpoint; use a new folder")
        for name, model in mine.items():
            model._restore({part: getattr(loop.models[name], part) for part in model._parts})
            loop.models[name] = model

    def _build(self, spec: Spec, target: Target | None) -> Learner:
        job = self._job
        # Stored in the model, so that these columns stay out of it wherever it is used later.
        kept = {canonical(name) for name in (job.user, job.item) if name}
        unused = [name for name in (*job.ignore, *job.roles.values()) if canonical(name) not in kept]
        shared = {"positive": job.positive, "user": job.user, "item": job.item}
        return spec.build(target, {**job.features, "ignore": unused}, shared)

    def _target(self, first_labels: pa.Array | None) -> Target | None:
        """The kind of label, unless the models' own kinds settle it."""
        job = self._job
        if job.target:
            return job.target  # type: ignore[no-any-return]
        two_classes = any(model.classes and set(map(type, model.classes)) == {bool} for model in self.ready)
        if any(isinstance(entry, Spec) and entry.settings.get("multiclass") for entry in self._entries):
            return "multiclass"
        if job.positive is not None or job.unlabelled == "negative" or two_classes:
            return "binary"
        if not any(isinstance(entry, Spec) and entry.adapts for entry in self._entries):
            return None
        fixed = [self._build(e, None) for e in self._entries if isinstance(e, Spec) and not e.adapts]
        if targets := sorted(model.target for model in (*self.ready, *fixed)):
            return targets[0]
        if first_labels is None:
            return "binary"
        guess = guess_target(first_labels)
        values = [value for value in labels.distinct(first_labels)[0] if value is not None]
        if guess == "binary" and None in map(labels.binary_meaning, values):
            guess = "multiclass"
        # Ratings from 1 to 5 look like classes, but not to a model that has no form for classes.
        return guess if all(guess in MODELS[spec.name] for spec in self._entries) else "regression"

    def _check_ready(self, model: Any) -> None:
        if isinstance(model, type):
            raise InputError(f"{model.__name__} is a class; give a model, as in {model.__name__}()")
        require(
            all(hasattr(type(model), name) for name in ("encode", "admit", "run")),
            f"a {type(model).__module__.partition('.')[0]} {type(model).__name__} cannot be replayed; "
            "give a streamml classifier, regressor or clusterer, or a name such as logistic",
        )
        if wanted := self._job.features:
            asked, own = Features(**wanted), getattr(model, "features", None)
            changed = [flag(name) for name in wanted if getattr(own, name, None) != getattr(asked, name)]
            require(not changed, f"{', '.join(changed)} cannot change a model that exists; leave that out")

    def _check_repeated(self, specs: list[Any]) -> None:
        """A command may repeat its --model beside --from, but not change it."""
        remedy = "--from goes on with the saved settings, so leave --model out"
        require(len(specs) == len(self.ready), remedy)
        for spec, model in zip(specs, self.ready, strict=True):
            fresh: Any = self._build(spec, model.target) if isinstance(spec, Spec) else spec
            changed = [name for name in fresh.differences(model) if not name.startswith("features.")]
            unsaid = isinstance(spec, Spec) and not spec.settings and "type" not in changed
            require(unsaid or not changed, f"--model differs in {', '.join(changed)}; {remedy}")


def load_model(path: Any) -> Any:
    remedy = "give a file that --save wrote, as a run from a checkpoint does when it ends"
    require(not Path(path).is_dir(), f"{path} is a folder; {remedy}")
    model = model_file.load(path)
    require(not isinstance(model, dict), f"{path} holds no model; {remedy}")
    require(
        hasattr(model, "run"),
        f"{path} holds a model of the class {type(model).__name__}, which this command cannot run; "
        "open it in Python with streamml.load",
    )
    return model


def save_models(models: dict[str, Any], path: str) -> None:
    """One model goes to `path`; several go to NAME-logistic.sml and so on."""
    safe = ["".join(c if c.isalnum() or c in "-_.=" else "_" for c in name) for name in models]
    target = Path(path)
    for name, model in zip(_numbered(safe), models.values(), strict=True):
        model.save(target if len(models) == 1 else target.with_stem(f"{target.stem}-{name}"))


def _distinct(short: list[str], full: list[Any]) -> list[str]:
    """The short name where it is enough, then the spec or file name, then a number."""
    names = [
        long if short.count(name) > 1 and isinstance(long, str) else name
        for name, long in zip(short, full, strict=True)
    ]
    return _numbered(names)


def _numbered(names: list[str]) -> list[str]:
    """Tell apart those that are the same, letter case aside, as some file systems have it."""
    found: dict[str, str] = {}
    for name in names:
        choices = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        free = next(choice for choice in choices if choice.lower() not in found)
        found[free.lower()] = free
    return list(found.values())
