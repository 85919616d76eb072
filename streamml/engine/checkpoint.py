"""A folder that holds one run's state. One file has it all, so its parts cannot disagree."""

import copy
import os
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from streamml.core import model_file
from streamml.core.errors import InputError, ModelFileError, require
from streamml.core.forms import conforms

FILE_NAME = "checkpoint.sml"
_SECONDS = 10.0
_SHARE_OF_TIME = 0.04


class Checkpoints:
    """Holds the folder against other processes from `with` on.

    `settings` name what the state depends on; a checkpoint made with others is refused. Without
    `every`, one is due each 10 seconds, or less often where saving would take over 4% of the time.
    """

    def __init__(self, folder: str | Path, settings: Mapping[str, Any], every: float | None = None) -> None:
        self.folder = Path(folder)
        self._settings, self._every = dict(settings), every
        self._next = time.monotonic() + (_SECONDS if every is None else every)
        self._writer = ThreadPoolExecutor(1, "streamml-checkpoint")
        self._writing: Future[None] | None = None

    def __enter__(self) -> Self:
        import fcntl

        require(not self.folder.is_file(), f"{self.folder} is a file; checkpoints need a folder")
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock = (self.folder / "lock").open("a")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the system frees it, however we die
        except BlockingIOError:
            self._lock.close()
            raise InputError(f"another run is using {self.folder}; stop it, or use another folder") from None
        for draft in self.folder.glob(f".{FILE_NAME}.*.tmp"):
            draft.unlink()
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.shutdown()
        self._lock.close()

    def load(self, form: Any = dict) -> dict[str, Any] | None:
        """The last state saved, if any. It must have the `form`, as `conforms` takes it."""
        path = self.folder / FILE_NAME
        if not path.exists():
            return None
        saved = model_file.load(path)
        if not conforms(saved, {"settings": dict, "state": dict}):
            raise ModelFileError(f"{path} is not a checkpoint; use another folder")
        before = saved["settings"]
        with model_file.refusing_nonsense(str(path)):
            changed = [
                f"{name} was {_shown(before.get(name))} and is now {_shown(self._settings.get(name))}"
                for name in before | self._settings
                if before.get(name) != self._settings.get(name)
            ]
        require(
            not changed,
            f"the checkpoint in {self.folder} is of another job: {'; '.join(changed)}. "
            "Change that back, or use a new folder",
        )
        if not conforms(saved["state"], form):
            raise ModelFileError(f"{path} does not hold this job's state; restore it, or use a new folder")
        return saved["state"]  # type: ignore[no-any-return]

    @property
    def due(self) -> bool:
        if self._writing and self._writing.done():
            self.settle()
        return not self._writing and time.monotonic() >= self._next

    def save(self, state: Mapping[str, Any]) -> None:
        self.settle()
        start = time.monotonic()
        self._write(state)
        self._plan(time.monotonic(), time.monotonic() - start)

    def save_aside(self, state: Mapping[str, Any]) -> None:
        """Write a copy on another thread. If that fails, `due`, `save` or `settle` raises the error."""
        self.settle()
        start = time.monotonic()
        frozen = copy.deepcopy(state)
        now = time.monotonic()

        def write() -> None:
            work = time.thread_time()
            self._write(frozen)
            self._plan(now, now - start + (time.thread_time() - work) / (os.cpu_count() or 1))

        self._writing = self._writer.submit(write)

    def settle(self) -> None:
        """Wait until all that was saved is on disk."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(self, state: Mapping[str, Any]) -> None:
        model_file.save({"settings": self._settings, "state": dict(state)}, self.folder / FILE_NAME)

    def _plan(self, now: float, cost: float) -> None:
        self._next = now + (max(_SECONDS, cost / _SHARE_OF_TIME) if self._every is None else self._every)


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        value = " ".join(map(str, value)) or None
    return "not given" if value is None else f"{value!s:.200}"
