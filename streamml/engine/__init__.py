"""The replay loop, the label join and checkpoints.

`Loop` is pushed batches of events and labels, and knows no files. `run` pulls them from sources for it.
"""

from typing import TYPE_CHECKING

from streamml.core.lazy import lazy_exports

if TYPE_CHECKING:
    from streamml.engine.driver import run
    from streamml.engine.intake import Roles
    from streamml.engine.job import Job
    from streamml.engine.join import Join
    from streamml.engine.loop import Loop
    from streamml.engine.rejects import RejectLog
    from streamml.engine.result import Result
    from streamml.engine.watching import Watcher

__all__ = ["Job", "Join", "Loop", "RejectLog", "Result", "Roles", "Watcher", "run"]

__getattr__ = lazy_exports(
    __name__,
    Job="job",
    Join="join",
    Loop="loop",
    RejectLog="rejects",
    Result="result",
    Roles="intake",
    Watcher="watching",
    run="driver",
)
