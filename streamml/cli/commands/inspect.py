"""streamml inspect"""

import itertools
from pathlib import Path
from typing import Any

import click

from streamml.cli.options import options
from streamml.cli.output import print_json, print_table
from streamml.core.errors import require
from streamml.core.wording import figure, heading

_MOST_SHOWN = 60


def register(app: click.Group) -> None:
    app.add_command(inspect)


@click.command()
@click.argument("model")
@options("json")
def inspect(model: str, as_json: bool) -> None:
    """Show a saved model's settings, columns and what it has learned from.

    MODEL may also be the folder of a checkpoint, or of a server, which is shown as of its last checkpoint.
    """
    from streamml.core.model_file import load
    from streamml.engine.checkpoint import FILE_NAME

    path = Path(model) / FILE_NAME if Path(model).is_dir() else Path(model)
    require(path.exists() or not Path(model).is_dir(), f"{model} holds no checkpoint; name a model's file")
    facts = {**_describe(load(path)), "bytes": path.stat().st_size}
    if as_json:
        return print_json(facts)
    tables = {key: value for key, value in facts.items() if isinstance(value, dict)}
    print_table(["fact", "value"], [(heading(key), _cell(facts[key])) for key in facts if key not in tables])
    for key, table in tables.items():
        if table:
            print()
            shown = itertools.islice(table.items(), _MOST_SHOWN)
            print_table([heading(key), ""], [(name, _cell(value)) for name, value in shown])
        if len(table) > _MOST_SHOWN:
            print(f"and {len(table) - _MOST_SHOWN:,} more; --json lists them all")


def _describe(saved: Any) -> dict[str, Any]:
    from streamml.engine.job import flag

    if isinstance(saved, dict) and "loop" in saved.get("state", ()):
        loop = saved["state"]["loop"]
        flags = saved["settings"] | {
            flag(name): value for name, value in saved["state"].get("settings", {}).items()
        }
        settings = {name: value for name, value in flags.items() if value and name != "--learn"}
        return {"checkpoint_of": list(loop.models), "rows": loop.rows, "settings": settings}
    facts = saved.describe() if hasattr(saved, "describe") else {"model": type(saved).__name__}
    return {**facts, "settings": _settings(saved)}


def _settings(owner: Any, prefix: str = "") -> dict[str, Any]:
    """Settings by dotted name, such as `features.bits`. Those that are None are left out."""
    found: dict[str, Any] = {}
    for name, value in owner._arguments().items() if hasattr(owner, "_arguments") else ():
        if hasattr(value, "_arguments"):
            found |= {prefix + name: type(value).__name__} | _settings(value, f"{prefix}{name}.")
        elif value is not None:
            found[prefix + name] = value
    return found


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        return _cell([f"{name}={_cell(item)}" for name, item in value.items()])
    if isinstance(value, list | tuple):
        items = [":".join(map(str, item)) if isinstance(item, tuple) else _cell(item) for item in value]
        return ", ".join(items[:_MOST_SHOWN] + ["..."] * (len(items) > _MOST_SHOWN))
    return f"{value:g}" if isinstance(value, float) else figure(value)
