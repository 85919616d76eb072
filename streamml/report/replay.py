"""The report of a replay."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from streamml.core.wording import counted
from streamml.engine.result import Result
from streamml.engine.trend import History
from streamml.report.charts import GREY, chart, colour, count_rows_along, legend
from streamml.report.page import Html, page, paragraph, section, side_by_side, table, warning, write_page
from streamml.report.strongest import MAX_FEATURES, sampled_rows, strongest_features

_LOSSES = {"binary": "log loss", "multiclass": "log loss", "regression": "RMSE", "cluster": "loss"}
_LONGEST_NAME = 120
_MOST_DRIFTS = 20


def write_report(result: Result, path: str | os.PathLike[str], sections: Iterable[Html] = ()) -> None:
    write_page(render_report(result, sections), path)


def render_report(
    result: Result, sections: Iterable[Html] = (), refresh: int | None = None, title: str = "Replay"
) -> str:
    """One self-contained page. Further `sections` come after the charts."""
    loop = result.loop
    with loop._lock:
        facts = {name: model.describe() for name, model in result.models.items()}
        subtitle = f"{counted(result.rows, 'row')}, {loop.scored:,} scored, {result.rejected:,} rejected."
        parts = [
            *map(warning, result.warnings),
            section("Scores", table(*result.score_table())),
            *_over_time(result, facts),
            *_curves(result),
            *sections,
            *_features(result, facts),
            *_counts(result),
            *rejected_rows(result),
        ]
    title = f"{title}: {loop.roles.label}" if loop.roles.label else title
    return page(title, f"{subtitle} Each row was predicted before it was learned from.", parts, refresh)


def _over_time(result: Result, facts: dict[str, Any]) -> Iterator[Html]:
    loop = result.loop
    histories = {name: trend.history() for name, trend in loop.trends.items()}
    if not any(len(history.rows) for history in histories.values()):
        return
    shown: Any = np.sqrt if loop.target == "regression" else np.asarray
    no_skill = result.baseline.get("rmse", result.baseline.get("log_loss"))

    def draw(axes: Any) -> None:
        _draw_histories(axes, histories.values(), no_skill, shown)
        for place, name in enumerate(histories):
            marks = {"color": colour(place), "transform": axes.get_xaxis_transform()}
            drifts = loop.trends[name].drifts
            if len(drifts) <= _MOST_DRIFTS:
                axes.vlines(drifts, 0, 1, linestyles="dotted", linewidth=0.9, **marks)
            axes.plot(drifts, np.full(len(drifts), 0.98), "v", **marks)
            refits = [row for row in facts[name].get("refits", ()) if row <= loop.scored]
            axes.plot(refits, np.full(len(refits), 0.02), "|", **marks)

    key = (
        "Thin: each stretch of rows. Thick: all rows so far. Dashed: no skill. ▼: drift, a rise in the loss."
    )
    key += " Ticks at the foot: refits." if any(own.get("refits") for own in facts.values()) else ""
    drifts = [
        paragraph(f"Drift in {name} near row {'; '.join(f'{row:,}' for row in rows[:_MOST_DRIFTS])}{more}.")
        for name, rows in result.drifts.items()
        for more in [" and later" if len(rows) > _MOST_DRIFTS else ""]
        if rows
    ]
    loss = _LOSSES[loop.target]
    drawn = chart(f"{loss[0].upper()}{loss[1:]}, lower is better", "rows scored", loss, draw, wide=True)
    yield section("Scores over time", legend(histories), drawn, *_ranking(result), paragraph(key), *drifts)


def _ranking(result: Result) -> Iterator[Html]:
    loop = result.loop
    rankings = [loop.rankings.get(name) for name in loop.models]
    # Workers that share a run keep these to themselves.
    histories = [ranking.history() for ranking in rankings if ranking and ranking.rows == loop.scored]
    if len(histories) == len(rankings) and np.isfinite(histories[0].overall).any():
        draw = functools.partial(_draw_histories, histories=histories, no_skill=0.5)
        yield chart("ROC AUC, higher is better", "rows scored", "ROC AUC", draw, wide=True)


def _draw_histories(
    axes: Any, histories: Iterable[History], no_skill: float | None, shown: Any = np.asarray
) -> None:
    for place, history in enumerate(histories):
        style = {"color": colour(place), "marker": "." if len(history.rows) < 10 else ""}
        axes.plot(history.rows, shown(history.recent), linewidth=0.8, alpha=0.55, **style)
        axes.plot(history.rows, shown(history.overall), linewidth=2, **style)
    if no_skill is not None and np.isfinite(no_skill):
        axes.axhline(no_skill, color=GREY, linestyle="--", linewidth=1)
    count_rows_along(axes)


def _curves(result: Result) -> Iterator[Html]:
    positives = result.baseline.get("pr_auc", np.nan)
    if np.isnan(positives):  # not binary, or only one class seen
        return

    def draw(method: str, no_skill: list[float] | None) -> Callable[[Any], None]:
        def on(axes: Any) -> None:
            curves = [getattr(scorer, method)() for scorer in result.loop.scorers.values()]
            for place, curve in enumerate(curves):
                axes.plot(curve.x, curve.y, color=colour(place), marker="" if no_skill else ".")
            # Calibration is drawn only as far as it goes, or rare positives would all sit in one corner.
            top = 1 if no_skill else 1.05 * max(max(*curve.x, *curve.y) for curve in curves)
            axes.plot([0, top], no_skill or [0, top], color=GREY, linestyle="--", linewidth=1)
            axes.set(xlim=(0, top), ylim=(0, 1.01 * top))

        return on

    charts = side_by_side(
        chart("ROC", "false positive rate", "true positive rate", draw("roc_curve", [0, 1])),
        chart("Precision and recall", "recall", "precision", draw("pr_curve", [positives] * 2)),
        chart("Calibration", "predicted probability", "share of positives", draw("calibration_curve", None)),
    )
    yield section("Curves", legend(result.models), charts)


def _features(result: Result, facts: dict[str, Any]) -> Iterator[Html]:
    rows, tables, explained = sampled_rows(result.loop.sample), [], False
    for name, model in result.models.items():
        lines: list[Any]
        if importances := facts[name].get("importances"):
            ranked = sorted(importances.items(), key=lambda pair: -pair[1])[:MAX_FEATURES]
            lines = [(feature[:_LONGEST_NAME], float(size)) for feature, size in ranked]
            tables.append(table(["feature", "importance"], lines, bars=1, caption=name))
        elif strongest := strongest_features(model, rows):
            lines = [(each.name[:_LONGEST_NAME], each.share, each.effect, each.size) for each in strongest]
            tables.append(table(["feature", "share", "effect", "strength"], lines, bars=3, caption=name))
            explained = True
    key = (
        f"The final model on {counted(len(rows), 'sampled row')}. Share: of rows that have the feature. "
        "Effect: its mean part in their raw score. Strength: the mean size of that part, over all rows."
    )
    if tables:
        yield section("Strongest features", side_by_side(*tables), paragraph(key) if explained else "")


def _counts(result: Result) -> Iterator[Html]:
    if counts := result.count_table():
        yield section("Events and labels", table(["count", "of"], counts))


def rejected_rows(result: Result) -> Iterator[Html]:
    if first := result.rejects.first:
        text = f"The first {len(first)} of {result.rejected:,}; --rejects FILE keeps them all."
        note = paragraph(text) if result.rejected > len(first) else ""
        yield section("Rejected rows", table(["file", "line", "reason", "row"], first), note)
