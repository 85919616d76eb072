"""The report of a clustering."""

import os
from typing import Any

import matplotlib
import numpy as np

from streamml.cluster import GapStatistic
from streamml.core.wording import counted
from streamml.engine.clustering import Clustering
from streamml.report.charts import GREY, chart, colour
from streamml.report.page import Html, page, paragraph, section, side_by_side, table, warning, write_page
from streamml.report.replay import rejected_rows

_MOST_NUMBERED = 64


def write_clusters(clustering: Clustering, path: str | os.PathLike[str]) -> None:
    result, gap = clustering.result, clustering.gap
    charts = [_picture(clustering), *([_gap_curve(gap)] if gap else [])]
    parts = [
        *map(warning, result.warnings),
        section("Scores", table(*clustering.score_table()), *map(paragraph, clustering.notes())),
        section(
            "Picture",
            side_by_side(*charts) if gap else Html(f'<div style="max-width:620px">{charts[0]}</div>'),
        ),
        section("Clusters", table(*clustering.cluster_table(), bars=1)),
        *rejected_rows(result),
    ]
    subtitle = f"{counted(result.rows, 'row')}, {result.rejected:,} rejected."
    write_page(page(counted(len(clustering.assessment.sizes), "cluster"), subtitle, parts), path)


def _picture(clustering: Clustering) -> Html:
    found = clustering.assessment
    palette = matplotlib.colormaps["tab20"](np.r_[0:20:2, 1:20:2])
    halo = {"boxstyle": "round,pad=0.1", "facecolor": "white", "linewidth": 0, "alpha": 0.7}

    def draw(axes: Any) -> None:
        axes.scatter(*found.picture.T, s=2, linewidths=0, c=palette[found.clusters % len(palette)])
        axes.tick_params(labelsize=6)
        axes.xaxis.label.set_size(7)
        axes.yaxis.label.set_size(7)
        for cluster, mark in enumerate(found.marks[:_MOST_NUMBERED]):
            axes.text(*mark, str(cluster), ha="center", va="center", size=6, weight="bold", bbox=halo)

    rows = counted(len(found.picture), "sampled row")
    if found.axes:
        return chart(f"{rows}: {found.axes[1]} against {found.axes[0]}", "", "", draw)
    return chart(f"{rows}, along the directions in which the centres differ most", "first", "second", draw)


def _gap_curve(gap: GapStatistic) -> Html:
    def draw(axes: Any) -> None:
        tried = [k for k, value in gap.gaps.items() if np.isfinite(value)]
        axes.errorbar(tried, [gap.gaps[k] for k in tried], [gap.errors[k] for k in tried], color=colour(0))
        axes.axvline(gap.k, color=GREY, linestyle="--", linewidth=1)
        axes.xaxis.get_major_locator().set_params(integer=True)

    return chart("The gap statistic and its standard error", "k", "gap", draw)
