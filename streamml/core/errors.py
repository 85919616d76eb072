"""The errors that users meet. Each message is one line that names the cause and the remedy."""

import importlib
from collections.abc import Mapping
from types import ModuleType


class StreammlError(Exception):
    """A failure that the user can put right. The command line prints it without a traceback."""


class InputError(StreammlError, ValueError):
    """Data or settings that cannot be used. The call that raised it changed nothing."""


class BadRowsError(InputError):
    """Some rows of a batch are bad. `reasons` maps each one's index to why, so the rest can go on."""

    def __init__(self, reasons: Mapping[int, str]) -> None:
        super().__init__(reasons)
        self.reasons = dict(sorted(reasons.items()))

    def __str__(self) -> str:
        row, reason = next(iter(self.reasons.items()))
        others = len(self.reasons) - 1
        return f"row {row}: {reason}" + (f" (and {others:,} more bad rows)" if others else "")


class ModelFileError(StreammlError):
    """A saved file is damaged, foreign or from a later release, or a model cannot be saved."""


class MissingExtraError(StreammlError, ImportError):
    """An optional part of streamml is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'this needs {module}: run pip install ".[{extra}]" in the streamml folder'
        ) from error


def require(condition: object, message: str) -> None:
    """Raise `InputError(message)` unless the condition holds."""
    if not condition:
        raise InputError(message)
