"""streamml serve"""

import os
from pathlib import Path
from typing import Any

import click

from streamml.cli.options import FEATURES, given, options
from streamml.cli.output import announce_compilation, say
from streamml.core.errors import import_extra, require

_PACKAGES = ("uvicorn", "httptools", "uvloop", "pydantic_core", "prometheus_client")
_SERVER_FLAGS = ("host", "port", "max_body", "max_queue", "save")


def register(app: click.Group) -> None:
    app.add_command(serve)


def _megabytes(_context: Any, _parameter: Any, value: float | None) -> int | None:
    return None if value is None else round(value * (1 << 20))


@click.command()
@click.option("--state", metavar="DIR", required=True, type=Path, help="Where all that is learned is kept.")
@click.option(
    "--host", metavar="H", help="The address to listen on (default 127.0.0.1). Others need a token."
)
@click.option("--port", metavar="P", type=click.IntRange(0, 65535), help="Default 8000; 0 takes a free one.")
@click.option("--token-file", metavar="FILE", type=Path, help="The bearer token; or set STREAMML_TOKEN.")
@options("model", "from", "positive", "target", *FEATURES, "user", "item", "label", "id", "weight")
@click.option("--wait", metavar="1h", help="How long an event waits for its label (default 1h).")
@options("unlabelled", "max-pending", "checkpoint-every", "save")
@click.option(
    "--max-body",
    metavar="MB",
    type=click.FloatRange(0.001, 2048),
    callback=_megabytes,
    help="The largest request, in megabytes (default 64).",
)
@click.option(
    "--max-queue",
    metavar="N",
    type=click.IntRange(1),
    help="The most requests that may wait to be learned (default 100,000).",
)
@click.option("--keep-events", is_flag=True, help="Keep every accepted request, for --export.")
@click.option(
    "--export", metavar="DIR", type=Path, help="Do not serve: write the kept events as a replay job."
)
def serve(state: Path, token_file: Path | None, export: Path | None, **flags: Any) -> None:
    """Answer predictions over HTTP, and learn from the labels that come.

    POST /predict, /label and /learn take JSON or Arrow; /docs describes them. A later start needs only
    --state. --label, --id and --weight name the columns of Arrow requests.
    """
    for package in _PACKAGES:
        import_extra(package, "serve")
    from streamml.cli.running import Terminal
    from streamml.engine.job import Job
    from streamml.engine.units import microseconds
    from streamml.server.web import export as exporting
    from streamml.server.web import running
    from streamml.server.web.store import Store

    settings = given(flags)
    if export:
        require(not settings, "--export takes no flag but --state")
        return say(f"now run: streamml replay {exporting.export(state, export)}")
    Job(save=settings.get("save"))  # a place that cannot be written is refused now, and not at the end
    every = settings.pop("checkpoint_every", None)
    seconds = None if every is None else microseconds(every, "--checkpoint-every") / 1e6
    own = {name: settings.pop(name) for name in _SERVER_FLAGS if name in settings}
    token = token_file.read_text("latin-1").strip() if token_file else os.environ.get("STREAMML_TOKEN")
    announce_compilation()
    store = Store(state, settings, seconds)
    running.serve(store, Terminal(), lambda url: say(f"serving on {url}"), token=token, **own)
