"""What a replay returns."""

from dataclasses import dataclass, field
from typing import Any

from streamml.core.errors import require
from streamml.core.wording import heading
from streamml.engine.loop import Loop
from streamml.engine.rejects import RejectLog

BASELINE = "(no skill)"
_COUNT_WORDS = {
    "labels_matched": "labels matched to their event",
    "labels_early": "of those, dated before their event",
    "labels_late": "labels after the wait",
    "labels_duplicate": "second labels for one event",
    "labels_unknown": "labels for unknown ids",
    "duplicate_ids": "events with a duplicate id",
    "unlabelled": "events that got no label",
    "overflowed": "events dropped past --max-pending",
    "pending": "events still waiting",
    "events_out_of_order": "events out of time order",
    "labels_out_of_order": "labels out of time order",
}


@dataclass(repr=False)
class Result:
    """The trained models and their scores. `Result(loop)` describes any loop as it stands."""

    loop: Loop
    rejects: RejectLog = field(default_factory=RejectLog)
    warnings: list[str] = field(default_factory=list)
    rows: int = 0  # events accepted, those before a checkpoint included
    seconds: float = 0.0
    resumed_at: int = 0  # the rows that a checkpoint had covered
    stopped_by: int | None = None  # the signal that cut the run short

    def __post_init__(self) -> None:
        self.rows = self.rows or self.loop.rows

    @property
    def rejected(self) -> int:
        return self.rejects.count

    @property
    def models(self) -> dict[str, Any]:
        return self.loop.models

    @property
    def model(self) -> Any:
        """The model, where there is only one."""
        require(len(self.models) == 1, f"there are several models; use .models[{next(iter(self.models))!r}]")
        return next(iter(self.models.values()))

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        """By model, then by name, such as `scores["logistic"]["log_loss"]`."""
        return {name: scorer.scores() for name, scorer in self.loop.scorers.items()}

    @property
    def baseline(self) -> dict[str, float]:
        return self.loop.baseline.scores()

    @property
    def drifts(self) -> dict[str, list[int]]:
        """For each model, how many rows had been scored each time that its loss was seen to rise."""
        return {name: list(trend.drifts) for name, trend in self.loop.trends.items()}

    @property
    def counts(self) -> dict[str, int]:
        """What the label join met, and the rows out of time order."""
        loop = self.loop
        counts = loop.join.counts() if loop.join else {}
        if loop.roles.time:
            counts["events_out_of_order"] = loop.event_order.behind
        if loop.join and loop.join.by == "id":
            counts["labels_out_of_order"] = loop.label_order.behind
        return counts

    def count_table(self) -> list[tuple[int, str]]:
        """The counts above zero, in words."""
        counts = self.counts
        return [(counts[name], words) for name, words in _COUNT_WORDS.items() if counts.get(name)]

    def score_table(self) -> tuple[list[str], list[list[Any]]]:
        """A header, and a row for each model and for the baseline."""
        scores = self.scores | ({BASELINE: baseline} if (baseline := self.baseline) else {})
        keys = list(dict.fromkeys(key for own in scores.values() for key in own if key != "roc_auc_error"))
        rows = [[name, *(own.get(key) for key in keys)] for name, own in scores.items()]
        return ["model", *map(heading, keys)], rows

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        drifts = self.drifts
        return {
            "rows": self.rows,
            "rejected": self.rejected,
            "scored": self.loop.scored,
            "target": self.loop.target,
            "models": [{"name": name, **own, "drifts": drifts[name]} for name, own in self.scores.items()],
            "baseline": self.baseline,
            "counts": self.counts,
            "rejects": [reject._asdict() for reject in self.rejects.first],
            "warnings": self.warnings,
            "seconds": self.seconds,
            "resumed_at": self.resumed_at,
            "stopped": self.stopped_by is not None,
        }

    def __repr__(self) -> str:
        return f"Result(rows={self.rows}, rejected={self.rejected}, scores={self.scores})"
