"""Judges what a clustering job found, and puts it in tables."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamml.cluster import ISODATA, GapStatistic, GaussianMixture
from streamml.cluster.quality import AdjustedRand, Assessment, assess, top_tokens
from streamml.core.wording import heading
from streamml.engine.columns import take_rows
from streamml.engine.job import Job
from streamml.engine.result import Result
from streamml.features.batches import as_dicts

_NAMED_ROWS = 1000  # from which categories and words get their names
_SHOWN_COLUMNS = 12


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
        times = {name for name in names if self.result.model.columns.get(name) == "time"}

        def cells(centre: dict[str, float]) -> list[Any]:
            return [_moment(centre[name]) if name in times else centre[name] for name in names]

        rows = [
            [at, _whole(size), *cells(centres[at]), *(["; ".join(self.tokens[at])] * marked)]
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


def _moment(seconds: float) -> str | None:
    return str(np.datetime64(round(seconds), "s")).replace("T", " ") if math.isfinite(seconds) else None


def _whole(size: float) -> float:
    return round(size) if size >= 100 or size.is_integer() else size
