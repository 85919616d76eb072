"""streamml predict"""

from typing import Any

import click

from streamml.cli.options import READING, given, options, sources
from streamml.cli.output import print_json, say


def register(app: click.Group) -> None:
    app.add_command(predict)


@click.command()
@click.argument("model")
@sources
@options("output", "id", "follow", *READING, "json")
def predict(model: str, sources: tuple[str, ...], output: str | None, as_json: bool, **flags: Any) -> int:
    """Predict each row with a saved model, without learning.

    Without --output, predictions go to standard output as CSV.
    """
    from streamml.cli.running import exit_status, run_job, summary
    from streamml.core.errors import require
    from streamml.engine.job import Job

    require(output or not as_json, "--json needs standard output to itself; add --output FILE")
    job = Job(sources, from_=model, predictions=output or "-", learn=False, **given(flags))
    result = run_job(job, as_json)
    if as_json:
        print_json(
            {key: result.to_dict()[key] for key in ("rows", "rejected", "rejects", "warnings", "seconds")}
        )
    else:
        say(summary(result))
    return exit_status(job, result)
