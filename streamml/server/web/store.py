"""The state folder: a checkpoint, and a journal of the requests accepted since.

A record is the request as it came: its action (1 byte), whether it is Arrow (1), its time (8), its body.
"""

import contextlib
import ctypes
import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from streamml.core import journal, model_file
from streamml.core.errors import require
from streamml.core.files import replacing
from streamml.engine.checkpoint import Checkpoints
from streamml.engine.soundness import check_loop
from streamml.server.web import setup
from streamml.server.web.bodies import ACTIONS, read_arrow, read_json
from streamml.server.web.gate import Entry, Gate
from streamml.server.web.live_loop import LiveLoop, runs

JOURNAL, ARCHIVE, START = "journal", "events", "start.sml"
_SECONDS = 60.0
_SHARE_OF_TIME = 0.04
_LARGEST_JOURNAL = 128 << 20
_STATE = {"settings": dict[str, Any], "loop": LiveLoop, "number": int, "clock": int}
_HEAD = struct.Struct("<B?q")


def to_record(action: str, is_arrow: bool, time: int, content: bytes) -> bytes:
    return _HEAD.pack(ACTIONS.index(action), is_arrow, time) + content


def from_records(records: Iterable[bytes], gate: Gate) -> Iterator[Entry]:
    """Pass the records through a gate that stands where the first one found it."""
    for record in records:
        code, is_arrow, time = _HEAD.unpack_from(record)
        action, content = ACTIONS[code], record[_HEAD.size :]
        body = gate.split(action, read_arrow(content)) if is_arrow else read_json(action, content)
        checked = gate.check(action, body, time)
        gate.admit(checked)
        yield checked.entry


class Store:
    """Holds the folder from `with` on. By then `loop` has learned every request that was acknowledged.

    After that, only the learner's thread calls it.
    """

    def __init__(self, folder: str | Path, flags: Mapping[str, Any], every: float | None = None) -> None:
        self.folder, self._flags = Path(folder), flags
        self._every = every
        self.saved_at = 0.0

    def __enter__(self) -> Self:
        setup.settle(self._flags)  # a mistake in the flags leaves no folder behind
        with contextlib.suppress(FileExistsError):
            self.folder.mkdir(0o700, parents=True)
        with contextlib.ExitStack() as stack:
            self._checkpoints = stack.enter_context(Checkpoints(self.folder, {"the command": "serve"}))
            saved = self._checkpoints.load(_STATE) or self._start()
            check_loop(saved["loop"], self.folder)
            setup.check_unchanged(self._flags, saved["settings"], self.folder)
            self.settings: dict[str, Any] = saved["settings"]
            self.loop: LiveLoop = saved["loop"]
            self.number: int = saved["number"]  # of the last record learned
            self.clock: int = saved["clock"]
            self._saved = self._progress()
            self.journal = stack.enter_context(journal.Journal(self.folder / JOURNAL))
            self.gate = Gate(self.loop, self.settings)
            with model_file.refusing_nonsense(str(self.journal.path)):
                for entries in runs(from_records(self.journal.recover(self.number), self.gate)):
                    self.learn(entries)
            self.checkpoint()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def learn(self, entries: list[Entry]) -> None:
        """Each entry that has rows stands for the next record."""
        self.loop.learn(entries)
        self.number += sum(entry.n_rows > 0 for entry in entries)
        self.clock = entries[-1].end

    @property
    def checkpoint_due(self) -> bool:
        large = self.journal.size - self._size_after > _LARGEST_JOURNAL
        return large or time.monotonic() >= self._next

    def checkpoint(self) -> None:
        """After an `OSError` the earlier checkpoint and the journal still hold everything."""
        started = time.monotonic()
        try:
            if self._progress() != self._saved:
                self.journal.commit(self.number)
                self._archive()
                state = {"loop": self.loop.for_saving(), "number": self.number, "clock": self.clock}
                self._checkpoints.save({"settings": self.settings, **state})
                self._saved = self._progress()
                self.journal.truncate(self.number)
                _return_freed_memory()
            self.saved_at = time.time()
        finally:
            now, self._size_after = time.monotonic(), self.journal.size
            usual = max(_SECONDS, (now - started) / _SHARE_OF_TIME)
            self._next = now + (usual if self._every is None else self._every)

    def _progress(self) -> tuple[int, int]:
        return self.number, self.loop.scored

    def _start(self) -> dict[str, Any]:
        lost = (self.folder / JOURNAL).exists()
        require(not lost, f"{self.folder} has a journal but no checkpoint; restore it, or use a new folder")
        settings = setup.settle(self._flags)
        state = {"settings": settings, "loop": setup.new_loop(settings), "number": 0, "clock": 0}
        if settings["keep_events"]:
            (self.folder / ARCHIVE).mkdir(0o700, exist_ok=True)
            model_file.save(state, self.folder / ARCHIVE / START)
        self._checkpoints.save(state)
        return state

    def _archive(self) -> None:
        """Keep a copy of the journal, named by its first record. The next may repeat its last records."""
        if self.settings["keep_events"]:
            content = self.journal.path.read_bytes()
            name = f"{self._saved[0] + 1:015}.{JOURNAL}"
            with replacing(self.folder / ARCHIVE / name) as file:
                file.write(content)


def _return_freed_memory() -> None:
    """glibc keeps the large buffers that saving and the join have freed, until it is asked."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))
