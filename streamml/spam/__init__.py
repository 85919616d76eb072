"""A personalised spam filter for mail and short texts."""

from typing import TYPE_CHECKING

from streamml.core.lazy import lazy_exports

if TYPE_CHECKING:
    from streamml.spam.filter import SpamFilter
    from streamml.spam.verdicts import Verdict

__all__ = ["SpamFilter", "Verdict"]

# Processes that only parse mail must not wait for numba.
__getattr__ = lazy_exports(__name__, SpamFilter="filter", Verdict="verdicts")
