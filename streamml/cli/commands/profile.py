"""streamml profile"""

import contextlib
from typing import Any

import click

from streamml.cli.options import READING, given, options, sources
from streamml.cli.output import announce_compilation, print_json, print_table


def register(app: click.Group) -> None:
    app.add_command(profile)


@click.command()
@sources
@options("label", "target", "ignore", "categorical", "text", "weight", "id", "time", required=("label",))
@options("report", *READING, "json")
def profile(sources: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Test each column against the label, and rank them."""
    from streamml.cli.running import Terminal
    from streamml.core.errors import require
    from streamml.core.wording import printable
    from streamml.engine.job import Job
    from streamml.engine.profiling import run_profile

    job = Job(sources, **given(flags))
    require(job.rejects != "-", "the profile needs standard output to itself; give --rejects a file")
    announce_compilation()
    with contextlib.closing(Terminal()) as terminal:
        result = run_profile(job, terminal)
    if as_json:
        print_json(result.to_dict())
    else:
        print(printable(result.summary()), end="\n\n")
        print_table(*result.table())
    if job.report:
        from streamml.report.profile_page import write_profile

        write_profile(result, job.report)
