"""Package attributes that import their module on first use."""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any


def lazy_exports(package: str, **homes: str) -> Callable[[str], Any]:
    """Make a module-level `__getattr__` for submodules and for `name="its.submodule"` pairs."""

    def find(name: str) -> Any:
        if name in homes:
            return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)
        if not name.startswith("_") and importlib.util.find_spec(f"{package}.{name}"):
            return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
