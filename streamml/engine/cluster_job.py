"""Sets up a clustering job: its model, and its number of clusters."""

import contextlib
import dataclasses
import inspect
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from streamml.cluster import ISODATA, GaussianMixture, MiniBatchKMeans
from streamml.core import model_file
from streamml.core.errors import require
from streamml.engine.checkpoint import FILE_NAME
from streamml.engine.job import OUTPUTS, Job, flag
from streamml.engine.lineup import load_model
from streamml.features.settings import Features
from streamml.sources.opening import is_live

METHODS: dict[str, Any] = {"kmeans": MiniBatchKMeans, "isodata": ISODATA, "gmm": GaussianMixture}


def with_model(job: Job, method: str | None, settings: dict[str, Any], scale: bool = True) -> Job:
    """The job with a new clusterer, or with the saved one that it names. `settings` are the model's."""
    if job.from_:
        require(len(job.from_) == 1, "--from takes one model here")
        model = load_model(job.from_[0])
        own = next((name for name, cls in METHODS.items() if type(model) is cls), None)
        require(own, f"{job.from_[0]} holds a {type(model).__name__}, which is not a clusterer")
        same = all(getattr(model, name, None) == value for name, value in settings.items())
        same &= method in (None, own) and (scale or not model.features.scale)
        require(same, "--from goes on with the saved settings; leave out those that differ")
        return dataclasses.replace(job, model={own: model.clone()})
    method = method or "kmeans"
    for name in settings.keys() - inspect.signature(METHODS[method]).parameters.keys():
        require(False, f"{flag(name)} does not apply to --method {method}")
    features = Features(**job.features, scale=scale, ignore=[*job.ignore, *job.roles.values()])
    return dataclasses.replace(job, model={method: METHODS[method](**settings, features=features)})


def sampling(job: Job) -> Job:
    """A first pass that writes nothing, and leaves a sample of the rows in its model."""
    (model,) = job.model.values()
    sampler = MiniBatchKMeans(1, 8192, model.seed, model.forgetting, features=model.features)
    unused: dict[str, Any] = dict.fromkeys([*OUTPUTS, "checkpoint_every", "workers", "scheduler"])
    return dataclasses.replace(job, model=sampler, follow=False, **unused)


def with_k(job: Job, k: int) -> Job:
    return dataclasses.replace(job, model={name: m.clone({"n_clusters": k}) for name, m in job.model.items()})


def readable_twice(job: Job, stack: contextlib.ExitStack) -> Job:
    """The job, with standard input kept in a temporary file until the stack closes."""
    if job.sources == ("-",) and not (job.follow or job.checkpoint):
        kept = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "input"
        with kept.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        return dataclasses.replace(job, sources=str(kept))
    require(not any(map(is_live, job.sources)), "-k auto cannot read a live source twice; give -k a number")
    return job


def checkpointed_k(job: Job) -> int | None:
    """The k that an earlier start of this job chose."""
    if not job.checkpoint or not (path := Path(job.checkpoint) / FILE_NAME).exists():
        return None
    saved: Any = model_file.load(path)
    models = saved["state"]["loop"].models if isinstance(saved, dict) and "loop" in saved["state"] else {}
    return next((getattr(model, "n_clusters", None) for model in models.values()), None)
