"""Work on a thread of its own."""

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Background(Generic[T]):
    """Starts `work` at once. The work must be repeatable, since a forked process has to start it again."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work
        self._outcome: T | BaseException
        self._start()

    @property
    def done(self) -> bool:
        if self._process != os.getpid():
            self._start()
        return self._finished.is_set()

    def wait(self) -> None:
        if not self.done:
            self._finished.wait()

    def result(self) -> T:
        """Wait, then return what the work returned or raise what it raised."""
        self.wait()
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    def _start(self) -> None:
        self._process, self._finished = os.getpid(), threading.Event()
        # Not a daemon: a library's native code may crash if the interpreter stops under it.
        threading.Thread(target=self._run, name="streamml-fit", daemon=False).start()

    def _run(self) -> None:
        try:
            self._outcome = self._work()
        except BaseException as error:
            self._outcome = error
        self._finished.set()
