"""streamml replay"""

from typing import Any

import click

from streamml.cli.options import FEATURES, READING, given, options, sources
from streamml.cli.output import beside


def register(app: click.Group) -> None:
    app.add_command(replay)


@click.command()
@sources
@options("label", "model", "positive", "target", *FEATURES, "user", "item", "weight", "id", "time")
@options("labels", "label-time", "wait", "unlabelled", "learn-at", "delay", "max-pending")
@options("from", "save", "predictions", "report", "checkpoint", "checkpoint-every", "follow")
@options(*READING, "workers", "scheduler", "json")
def replay(sources: tuple[str, ...], as_json: bool, **flags: Any) -> int:
    """Predict each row, then learn from it; print the scores.

    SOURCE is a Parquet, Arrow, CSV or JSON Lines file, a folder, a glob, a URL, - for standard input,
    or a JOB.toml that holds these same settings.
    """
    from streamml.cli.running import exit_status, print_result, run_job
    from streamml.engine.job_file import make_job

    job = make_job(sources, given(flags))
    result = run_job(job, as_json)
    with beside(job.predictions, job.rejects):
        print_result(result, as_json)
    if job.report and not result.stopped_by:
        from streamml.report import write_report

        write_report(result, job.report)
    return exit_status(job, result)
