"""Streaming online learning on Arrow batches and River-style rows."""

from typing import TYPE_CHECKING

from streamml.core.errors import InputError, ModelFileError
from streamml.core.lazy import lazy_exports

if TYPE_CHECKING:
    from streamml.core.model_file import load
    from streamml.core.state import merge
    from streamml.engine.profiling import profile
    from streamml.features import Features
    from streamml.replaying import replay
    from streamml.sources import read

__all__ = ["Features", "InputError", "ModelFileError", "load", "merge", "profile", "read", "replay"]

# Loaded on first use, so that `streamml --help` does not wait for numba and Arrow.
__getattr__ = lazy_exports(
    __name__,
    Features="features",
    load="core.model_file",
    merge="core.state",
    profile="engine.profiling",
    read="sources",
    replay="replaying",
)
