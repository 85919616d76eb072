"""Running a job in a terminal: a progress bar, warnings, and the scores. Commands import this late."""

import sys
import time
from typing import Any

from streamml.cli.output import announce_compilation, print_json, print_table, say, warn
from streamml.core.errors import require
from streamml.core.wording import counted
from streamml.engine.driver import run
from streamml.engine.job import Job
from streamml.engine.lineup import ScorerMaker
from streamml.engine.result import Result
from streamml.engine.watching import Watcher

_QUIET_SECONDS = 0.3  # a shorter run needs no bar
_SHOWN_DRIFTS = 5


class Terminal(Watcher):
    """Shows a bar on standard error, if that is a terminal. Call `close` when done."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._bar_from = time.monotonic() + _QUIET_SECONDS if sys.stderr.isatty() else float("inf")

    def warn(self, message: str) -> None:
        warn(message)

    def progress(self, rows: int, share: float | None) -> None:
        if self._bar is None and time.monotonic() >= self._bar_from:
            from rich import console, progress

            columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn()
            screen = console.Console(stderr=True)
            self._bar = progress.Progress(
                *columns, "{task.description}", console=screen, transient=True, redirect_stdout=False
            )
            self._bar.add_task("", total=None if share is None else 1)
            self._bar.start()
        if self._bar is not None:
            self._bar.update(0, completed=share, description=counted(rows, "row"))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()


def run_job(job: Job, as_json: bool = False, make_scorer: ScorerMaker | None = None) -> Result:
    require(
        not as_json or "-" not in (job.predictions, job.rejects), "--json needs standard output to itself"
    )
    announce_compilation()
    terminal = Terminal()
    try:
        return run(job, terminal, make_scorer)
    finally:
        terminal.close()


def summary(result: Result) -> str:
    parts = [f"{counted(result.rows, 'row')} in {result.seconds:.1f} s"]
    if result.resumed_at:
        parts.append(f"{result.resumed_at:,} of them from the checkpoint")
    if result.loop.rows and result.loop.scored != result.rows:
        parts.append(f"{result.loop.scored:,} scored")
    if result.rejected:
        parts.append(f"{result.rejected:,} rejected")
    return ", ".join(parts)


def print_result(result: Result, as_json: bool = False) -> None:
    if as_json:
        return print_json(result.to_dict())
    print(summary(result), end="\n\n")
    print_table(*result.score_table())
    if counts := result.count_table():
        print()
        print_table(["count", "of"], counts)
    for name, rows in result.drifts.items():
        if rows:
            more = f" and {len(rows) - _SHOWN_DRIFTS:,} more" if len(rows) > _SHOWN_DRIFTS else ""
            places = "; ".join(f"{row:,}" for row in rows[:_SHOWN_DRIFTS])
            say(f"drift: the loss of {name} rose near scored row {places}{more}")


def exit_status(job: Job, result: Result) -> int:
    """0, or the shell's number for the signal that cut the run short."""
    if not result.stopped_by:
        return 0
    after = "the same command goes on from the checkpoint" if job.checkpoint else "no model was saved"
    say(f"stopped after {counted(result.rows, 'row')}; {after}")
    return 128 + result.stopped_by
