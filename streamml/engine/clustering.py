"""A clustering job: building its model, choosing k, and judging the result."""

import dataclasses
import inspect
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streamml.cluster import ISODATA, GapStatistic, GaussianMixture, MiniBatchKMeans, gap_statistic
from streamml.cluster.quality import AdjustedRand, Assessment, assess, top_tokens
from streamml.core import model_file
from streamml.core.errors import require
from streamml.core.wording import heading
from streamml.engine.checkpoint import FILE_NAME
from streamml.engine.columns import take_rows
from streamml.engine.job import OUTPUTS, Job, flag
from streamml.engine.lineup import load_model
from streamml.engine.result import Result
from streamml.features.batches import as_dicts
from streamml.features.settings import Features

METHODS: dict[str, Any] = {"kmeans": MiniBatchKMeans, "isodata": ISODATA, "gmm": GaussianMixture}
_NAMED_ROWS = 1000  # from which categories and words get their names
_SHOWN_COLUMNS = 12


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


def choose_k(sampled: Result) -> GapStatistic:
    return gap_statistic(sampled.model, seed=sampled.model.seed)


def checkpointed_k(job: Job) -> int | None:
    """The k that an earlier start of this job chose."""
    if not job.checkpoint or not (path := Path(job.checkpoint) / FILE_NAME).exists():
        return None
    saved: Any = model_file.load(path)
    models = saved["state"]["loop"].models if isinstance(saved, dict) and "loop" in saved["state"] else {}
    return next((getattr(model, "n_clusters", None) for model in models.values()), None)


@dataclass
class Clustering:
    """What a finished job found."""

    result: Result
    assessment: Assessment
    scores: dict[str, float]
    is_estimate: bool  # whether the scores come from a sample
    tokens: list[list[str]]
    gap: GapStatistic | None

    @classmethod
    def of(cls, job: Job, result: Result, gap: GapStatistic | None = None) -> "Clustering":
        model, sample = result.model, result.loop.sample
        is_whole = len(sample.y) == model.n_rows and not (job.weight or job.from_ or model.forgetting)
        found = assess(model, sample.pieces if is_whole else None)
        scores = {"inertia": found.inertia, "silhouette": found.silhouette}
        if isinstance(model, GaussianMixture):
            scores["log_likelihood"] = found.log_likelihood
        if job.label:
            final = AdjustedRand()
            clusters = np.concatenate(
                [model._for_each_block(piece, model._assign) for piece in sample.pieces]
            )
            final.update_many(sample.y, clusters[:, None], np.ones(len(clusters)))
            scores |= {"ari": final.get(), **next(iter(result.scores.values()))}
        step = math.ceil(len(sample.y) / _NAMED_ROWS)
        rows = (
            row
            for piece in sample.pieces
            for row in as_dicts(take_rows(piece, np.arange(0, len(piece), step)))
        )
        return cls(result, found, scores, not is_whole, top_tokens(model, rows), gap)

    def score_table(self) -> tuple[list[str], list[list[Any]]]:
        header = ["model", "clusters", *(heading(key).replace("ari", "ARI") for key in self.scores)]
        return header, [[*self.result.models, len(self.assessment.sizes), *self.scores.values()]]

    def cluster_table(self) -> tuple[list[str], list[list[Any]]]:
        """A row for each cluster, with the first columns of its centre."""
        centres, marked = self.result.model.centers, any(self.tokens)
        names = list(centres[0])[:_SHOWN_COLUMNS]
        rows = [
            [at, _whole(size), *map(centres[at].get, names), *([", ".join(self.tokens[at])] * marked)]
            for at, size in enumerate(self.assessment.sizes)
        ]
        return ["cluster", "size", *names, *(["marked by"] * marked)], rows

    def notes(self) -> list[str]:
        model, notes = self.result.model, []
        n_columns, k = len(model.centers[0]), len(self.assessment.sizes)
        if self.gap:
            notes.append(f"The gap statistic chose k = {self.gap.k}, of 1 to {len(self.gap.gaps)}.")
        if k < model.n_clusters and not isinstance(model, ISODATA):
            notes.append(f"There are too few distinct rows for {model.n_clusters} clusters.")
        if n_columns > _SHOWN_COLUMNS:
            notes.append(f"These are {_SHOWN_COLUMNS} of {n_columns:,} numeric columns; --json has them all.")
        if self.is_estimate:
            notes.append("Sizes and scores are estimates, from a sample of the stream.")
        return notes

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        centres, sizes = list(self.result.model.centers.values()), list(map(_whole, self.assessment.sizes))
        found = {"k": len(sizes), **self.scores, "centers": centres, "sizes": sizes, "tokens": self.tokens}
        general = {k: v for k, v in self.result.to_dict().items() if k not in ("baseline", "scored")}
        models = [{"name": name, **found} for name in self.result.models]
        gap = self.gap and dataclasses.asdict(self.gap)
        return general | {"models": models, "k": len(sizes), "estimated": self.is_estimate, "gap": gap}


def _whole(size: float) -> float:
    return round(size) if size >= 100 or size.is_integer() else size
