"""What commands print: results on standard output, everything else on standard error."""

import contextlib
import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from streamml.core.wording import figure, printable


def say(message: str) -> None:
    """One line on standard error."""
    print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


def announce_compilation() -> None:
    """Explain the pause, once, if a kernel has to be compiled. This imports numba."""
    from streamml.core.jit import compile_listeners

    def announce() -> None:
        compile_listeners.remove(announce)
        say("Compiling for this machine. This happens once; later runs start at once.")

    compile_listeners.append(announce)


def beside(*outputs: str | None) -> contextlib.AbstractContextManager[Any]:
    """Within it, results are printed on standard error if one of these outputs has standard output."""
    return contextlib.redirect_stdout(sys.stderr if "-" in outputs else sys.stdout)


def print_json(value: Any) -> None:
    """One JSON value, with null for numbers that are undefined."""
    print(json.dumps(_finite(value), default=str))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns: numbers to the right, text to the left. No cell is ever cut or wrapped."""
    from rich.cells import cell_len

    rows = list(rows)
    numeric = [any(isinstance(row[at], int | float) for row in rows) for at in range(len(header))]
    lines = [[printable(figure(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = zip(line, gaps, numeric, strict=True)
        print("  ".join(gap + cell if right else cell + gap for cell, gap, right in cells).rstrip())


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
