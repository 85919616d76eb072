"""A filter on disk that any number of processes read and teach at once.

It is a model file and a journal of the lessons since. Writers take turns at the journal's lock and
catch up before they change anything, so no lesson is lost. Readers take no lock.
"""

import contextlib
import json
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from streamml.core import journal, model_file
from streamml.core.errors import require
from streamml.core.forms import conforms
from streamml.spam.filter import SpamFilter
from streamml.spam.inputs import Mail
from streamml.spam.mail import Document

CHECKPOINT_BYTES = 2 << 20  # of journal: several hundred messages, which a reader replays in 0.1 s


class Store:
    """`bits` is for a filter that does not exist yet. `flagged_ham` replaces the saved setting."""

    def __init__(
        self, path: str | os.PathLike[str], bits: int | None = None, flagged_ham: float | None = None
    ) -> None:
        self.path = Path(path).resolve()
        self.bits, self.flagged_ham = bits, flagged_ham
        self._journal_path = Path(f"{self.path}.journal")
        self._lock = threading.Lock()
        self._model_stamp = _stamp(self.path)
        self._journal_stamp: tuple[int, ...] | None = None
        self._model, self._file_is_behind = self._load(), False
        self.current()

    def current(self) -> SpamFilter:
        """The filter with every lesson that was acknowledged so far, by any process."""
        # A thread that holds the lock has caught up already, and keeps other writers out.
        if self._lock.acquire(blocking=False):
            try:
                self._catch_up()
            finally:
                self._lock.release()
        return self._model

    def tell(self, document: Document, user: str, label: bool | None) -> bool:
        """`SpamFilter.teach` for one message, which is on disk when this returns."""
        with self._writing() as log:
            if log.size > CHECKPOINT_BYTES or self._file_is_behind:
                self._checkpoint(log)
            record = json.dumps([label, user, *document]).encode()
            log.commit(log.append(record))
            return self._apply(record)

    @contextlib.contextmanager
    def training(self) -> Iterator[SpamFilter]:
        """Yield the filter to change at will, then save it. After an error nothing is kept."""
        with self._writing() as log:
            try:
                yield self._model
                self._checkpoint(log)
            except BaseException:
                self._model_stamp = ()  # unlike any file's, so the next use loads it again
                raise

    def checkpoint(self) -> None:
        """Move the journal's lessons into the model file, and create that if there is none."""
        if not self.path.exists() or (
            _stamp(self._journal_path) and journal.read(self._journal_path).records
        ):
            with self.training():
                pass

    @contextlib.contextmanager
    def _writing(self) -> Iterator[journal.Journal]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with journal.Journal(self._journal_path, wait=True) as log, self._lock:
            self._catch_up()
            if self._model.journaled > log.last:
                log.recover(self._model.journaled)
            self._model.journaled = log.last
            yield log
            self._journal_stamp = _stamp(self._journal_path)

    def _checkpoint(self, log: journal.Journal) -> None:
        self._model.save(self.path)
        self._model_stamp, self._file_is_behind = _stamp(self.path), False
        log.truncate(log.last)

    def _catch_up(self) -> None:
        journal_stamp = _stamp(self._journal_path)
        if journal_stamp == self._journal_stamp and _stamp(self.path) == self._model_stamp:
            return
        contents = journal.read(self._journal_path) if journal_stamp else None
        if (model_stamp := _stamp(self.path)) != self._model_stamp:
            self._model, self._model_stamp = self._load(), model_stamp
        if contents and contents.marker:
            # Any model file fits an empty journal, such as one restored from a copy.
            if not contents.records and self._model.journaled < contents.dropped:
                self._model.journaled, self._file_is_behind = contents.dropped, True
            for record in contents.after(self._model.journaled):
                self._apply(record)
        self._journal_stamp = journal_stamp

    def _load(self) -> SpamFilter:
        if self.path.exists():
            model: SpamFilter = model_file.load(self.path)
        else:
            model = SpamFilter() if self.bits is None else SpamFilter(self.bits)
        require(isinstance(model, SpamFilter), f"{self.path} is not a spam filter; name another file")
        require(
            self.bits in (None, model.bits), f"{self.path} has {model.bits} bits for good; leave out --bits"
        )
        model.flagged_ham = self.flagged_ham or model.flagged_ham
        return model

    def _apply(self, record: bytes) -> bool:
        with model_file.refusing_nonsense(str(self._journal_path)):
            label, user, *document = lesson = tuple(json.loads(record))
            if not conforms(lesson, tuple[bool | None, str, str, str, str]):
                raise ValueError("a record is not a lesson")
        self._model.journaled += 1
        return self._model.teach(Mail([Document(*document)], [user]), [label])[0]


def _stamp(path: Path) -> tuple[int, ...] | None:
    """Changes whenever the file does."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
