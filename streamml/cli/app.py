"""Finds the commands, runs one, and turns any failure into one line."""

import errno
import gc
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from streamml.cli import commands
from streamml.cli.output import say
from streamml.core.errors import StreammlError


def build_app() -> click.Group:
    app = click.Group(
        "streamml",
        help="Online learning on event streams: predict each row, then learn from it.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    click.version_option(package_name="streamml")(app)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    try:
        return build_app().main(arguments, "streamml", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "streamml"
        say(f"error: {error.format_message()} See `{command} --help`.")
        return 2
    except click.Abort:
        say("stopped")
        return 130
    except Exception as error:
        if os.environ.get("STREAMML_DEBUG"):
            raise
        say(f"error: {_cause(error)}")
        return 1


def main() -> NoReturn:
    # Importing numba makes objects by the hundred thousand. Sweeping them, then and at exit, takes 0.1 s.
    gc.set_threshold(100_000)
    status = run()
    gc.freeze()
    sys.exit(status)


def _cause(error: Exception) -> str:
    if isinstance(error, StreammlError | click.ClickException):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "the disk is full; free some space and run this again. What was saved before is intact"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, MemoryError):
        return "out of memory; lower --bits or --max-pending, or use fewer models"
    return f"unexpected {type(error).__name__}: {error}; set STREAMML_DEBUG=1 to see where"
