"""Finding the messages in files, mboxes, Maildirs, folders and pipes, and parsing them on every core."""

import collections
import contextlib
import itertools
import mmap
import multiprocessing
import os
import re
import signal
import stat
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from streamml.core.errors import require
from streamml.spam.mail import MAX_MESSAGE, Document, read_message
from streamml.spam.verdicts import ENVELOPE

CHUNK = 256  # messages
_CHUNKS_AHEAD = 48  # about what the workers parse while their parent loads the model
_MAX_WORKERS = 4
_PARALLEL_FROM = 2000  # messages
_NEXT_ENVELOPE = re.compile(rb"\nFrom [^\s:][^\n]*\n(?=[!-9;-~]{1,100}:)")
_ESCAPED_FROM = re.compile(rb"\n>(?=>*From )")
_ARCHIVES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tgz", ".7z", ".pst")


class Stored(NamedTuple):
    """Where a message is: in a file, or for a pipe in memory. With an `end`, it is part of an mbox."""

    name: str
    source: str | bytes
    start: int = 0
    end: int | None = None

    def read(self, limit: int | None = None) -> bytes:
        """Its bytes as they are; past the limit, only both ends of them."""
        if isinstance(self.source, bytes):
            return self.source[self.start : self.end]
        descriptor = os.open(self.source, os.O_RDONLY)
        try:
            end = os.fstat(descriptor).st_size if self.end is None else self.end
            if limit is None or end - self.start <= limit:
                return os.pread(descriptor, end - self.start, self.start)
            return os.pread(descriptor, limit // 2, self.start) + os.pread(
                descriptor, limit // 2, end - limit // 2
            )
        finally:
            os.close(descriptor)

    def parse(self) -> Document:
        raw = self.read(MAX_MESSAGE)
        return read_message(raw if self.end is None else _ESCAPED_FROM.sub(b"\n", raw))


_inherited: Sequence[Stored] = ()  # in a worker: all the messages, which the fork gave it for free


def find_messages(source: str, split_pipe: bool = True) -> list[Stored]:
    """The messages of a file, an mbox, a Maildir, a folder of these, or "-" for standard input."""
    if source != "-":
        mode = Path(source).stat().st_mode
        if stat.S_ISDIR(mode):
            return list(_in_folder(source))
        if stat.S_ISREG(mode):
            return _in_file(source)
    content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    return _split(source, content, content) if split_pipe else [Stored(source, content)]


def _in_folder(folder: str) -> Iterator[Stored]:
    """Hidden entries are left out: in a Maildir they are other folders, such as .Junk."""
    with os.scandir(folder) as scan:
        entries = {entry.name: entry for entry in scan if not entry.name.startswith(".")}
    is_maildir = "cur" in entries and "new" in entries
    for name in ("cur", "new") if is_maildir else sorted(entries):
        entry = entries[name]
        if entry.is_dir(follow_symlinks=is_maildir):
            yield from _in_folder(entry.path)
        elif entry.is_file():
            yield from _in_file(entry.path) if name.endswith(".mbox") else [Stored(entry.path, entry.path)]


def _in_file(path: str) -> list[Stored]:
    require(not path.lower().endswith(_ARCHIVES), f"{path} is an archive; unpack it, or pipe its mbox in")
    with Path(path).open("rb") as file:
        if path.lower().endswith(".eml") or file.read(5) != b"From ":
            return [Stored(path, path)]
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return _split(path, path, content)


def _split(name: str, source: str | bytes, content: Any) -> list[Stored]:
    if not ENVELOPE.match(content[:1000]):
        return [Stored(name, source)] if len(content) else []
    bounds = [0, *(found.start() + 1 for found in _NEXT_ENVELOPE.finditer(content)), len(content)]
    spans = list(itertools.pairwise(bounds))
    names = [name] if len(spans) == 1 else [f"{name}:{number}" for number in range(1, len(bounds))]
    return [Stored(label, source, *span) for label, span in zip(names, spans, strict=True)]


@contextlib.contextmanager
def parsing(messages: Sequence[Stored]) -> Iterator[Iterator[list[Document]]]:
    """Yield the documents, `CHUNK` at a time and in order.

    Many messages are parsed by forked workers, which start at once. Enter this before the process
    starts threads: then they also work while it imports numba and loads the model.
    """
    chunks = (slice(start, start + CHUNK) for start in range(0, len(messages), CHUNK))
    n_workers = min(os.cpu_count() or 1, _MAX_WORKERS)
    if len(messages) < _PARALLEL_FROM or n_workers == 1 or threading.active_count() > 1:
        yield ([message.parse() for message in messages[chunk]] for chunk in chunks)
        return
    pool = ProcessPoolExecutor(n_workers, multiprocessing.get_context("fork"), _become_worker, (messages,))
    try:
        tasks = (pool.submit(_parse_chunk, chunk) for chunk in chunks)
        waiting = collections.deque(itertools.islice(tasks, _CHUNKS_AHEAD))

        def results() -> Iterator[list[Document]]:
            while waiting:
                waiting.extend(itertools.islice(tasks, 1))
                yield list(map(Document, *waiting.popleft().result()))

        yield results()
    finally:
        pool.shutdown(cancel_futures=True)


def _parse_chunk(chunk: slice) -> list[tuple[str, ...]]:
    """By field, since plain tuples pickle several times faster than named ones."""
    return list(zip(*(message.parse() for message in _inherited[chunk]), strict=True))


def _become_worker(messages: Sequence[Stored]) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""

    def outlive_nobody() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    global _inherited
    _inherited = messages
    os.nice(3)  # the parent has the work that cannot be shared out
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=outlive_nobody, daemon=True).start()
