"""streamml cluster"""

import contextlib
import dataclasses
from typing import Any

import click

from streamml.cli.options import READING, given, options, sources
from streamml.cli.output import beside, print_json, print_table

_SETTINGS = ("batch_size", "seed", "forgetting", "min_size", "max_spread", "min_distance", "covariance")


def register(app: click.Group) -> None:
    app.add_command(cluster)


def _read_k(_context: click.Context, _parameter: click.Parameter, text: str | None) -> int | str | None:
    if text is None or text.lower() == "auto":
        return text and "auto"
    if not (text.isdecimal() and len(text) < 10):
        raise click.BadParameter("give a whole number of clusters, or auto")
    return int(text)


@click.command()
@sources
@click.option(
    "-k", metavar="N|auto", callback=_read_k, help="The number of clusters; auto reads SOURCE twice."
)
@click.option("--method", type=click.Choice(["kmeans", "isodata", "gmm"]), help="The default is kmeans.")
@click.option("--label", "--truth", metavar="COL", help="The true clusters, to score against. Not a feature.")
@click.option("--no-scale", is_flag=True, help="Measure distances in the columns' own units.")
@click.option("--batch-size", metavar="N", type=int, help="The rows in a mini-batch (default 1,024).")
@click.option("--seed", metavar="N", type=int, help="The random seed (default 0).")
@click.option("--forgetting", metavar="RATE", type=float, help="Follow about the last 1/RATE rows.")
@click.option("--min-size", metavar="N", type=float, help="isodata: drop clusters with fewer rows.")
@click.option("--max-spread", metavar="X", type=float, help="isodata: split clusters that are wider.")
@click.option("--min-distance", metavar="X", type=float, help="isodata: merge centres that are closer.")
@click.option("--covariance", type=click.Choice(["full", "diag"]), help="gmm: the default is full.")
@options("ignore", "categorical", "text", "weight", "id", "time")
@options("from", "save", "predictions", "report", "checkpoint", "checkpoint-every", "follow")
@options(*READING, "workers", "scheduler", "json")
def cluster(
    sources: tuple[str, ...], k: Any, method: str | None, no_scale: bool, as_json: bool, **flags: Any
) -> int:
    """Group the rows into clusters; print their centres, sizes and scores.

    --predictions holds each row's cluster as it was when the row arrived. For the final clusters, use
    --save and then streamml predict.
    """
    from streamml.cli.running import exit_status, run_job
    from streamml.cluster import gap_statistic
    from streamml.core.errors import require
    from streamml.engine import cluster_job
    from streamml.engine.clustering import Clustering
    from streamml.engine.job import Job

    settings = {name: value for name in _SETTINGS if (value := flags.pop(name)) is not None}
    job = Job(sources, **given(flags))
    require(k is not None or job.from_, "give the number of clusters with -k N, or use -k auto")
    require(k != "auto" or not job.from_, "--from goes on with the saved number of clusters; leave -k out")
    settings |= {"n_clusters": k} if isinstance(k, int) else {}
    job, gap = cluster_job.with_model(job, method, settings, not no_scale), None
    with contextlib.ExitStack() as stack:
        if k == "auto" and not (k := cluster_job.checkpointed_k(job)):
            job = cluster_job.readable_twice(job, stack)
            first = cluster_job.sampling(job)
            sampled = _run_quietly(first)
            if sampled.stopped_by:
                return exit_status(first, sampled)
            gap = gap_statistic(sampled.model, seed=sampled.model.seed)
            k = gap.k
        job = job if job.from_ else cluster_job.with_k(job, k)
        result = run_job(dataclasses.replace(job, save=None), as_json)
    if not result.stopped_by:
        require(result.model.n_rows, "no row could be clustered")
        result.model.flush()
        is_usable = result.model.centers[0] or (result.model.columns and "gmm" not in result.models)
        require(is_usable, "there is nothing to cluster by: keep a column, and for gmm a numeric column")
        if job.save:
            result.model.save(job.save)
        _present(Clustering.of(job, result, gap), job, as_json)
    return exit_status(job, result)


def _run_quietly(job: Any) -> Any:
    """The second pass gives the same warnings."""
    from streamml.cli.output import announce_compilation
    from streamml.cli.running import Terminal
    from streamml.engine.driver import run

    class Quiet(Terminal):
        def warn(self, message: str) -> None:
            pass

    announce_compilation()
    with contextlib.closing(Quiet()) as terminal:
        return run(job, terminal)


def _present(found: Any, job: Any, as_json: bool) -> None:
    from streamml.cli.running import summary

    with beside(job.predictions, job.rejects):
        if as_json:
            print_json(found.to_dict())
        else:
            print(summary(found.result), end="\n\n")
            print_table(*found.score_table())
            print()
            print_table(*found.cluster_table())
            print("".join(f"\n{note}" for note in found.notes()), end="\n" * bool(found.notes()))
    if job.report:
        from streamml.report.cluster_page import write_clusters

        write_clusters(found, job.report)
