"""The command line. Each module in `commands` adds its commands with `register(app)`."""

from streamml.cli.app import main

__all__ = ["main"]
