"""Following logs as they grow, are rotated, and get new neighbours."""

import contextlib
import threading
import time
from collections.abc import Generator, Sequence

from streamml.core.errors import InputError, require
from streamml.sources import rotation
from streamml.sources.files import FileReader
from streamml.sources.flow import idle_chunk
from streamml.sources.listing import File, age, find_files, local_file, rotated_from
from streamml.sources.partitions import partition_values, with_partitions
from streamml.sources.protocol import CHANGED, Chunk, Position, ReadOptions

_POLL_SECONDS = 0.1
_WRITTEN_SECONDS = 1  # a Parquet, Arrow or compressed file that has rested this long is taken to be whole
_ABANDONED_SECONDS = 10  # a file that has rested this long beside a newer one will get no last line end


class Follower:
    """Polls the files that the sources name, and keeps a place in each.

    A place is recognised by the bytes before it. So a rotation is handled alike whether it happens now or
    did while nothing was reading: the file with the place is finished, then later rotated ones, then the log.
    """

    def __init__(
        self, sources: Sequence[str], options: ReadOptions, position: Position | None, stop: threading.Event
    ) -> None:
        self._sources, self._options, self._stop = sources, options, stop
        require(not position or "logs" in position, "the earlier run had no --follow, so this one cannot")
        self._reader = FileReader(options, position["memory"] if position else None, stop)
        self._places: dict[str, Position] = position["logs"] if position else {}
        self._read_through: dict[str, tuple[File, bool]] = {}
        self._notes: list[str] = []
        self.caught_up = False
        files = {file.name: file for source in sources for file in find_files(source, self._notes)}
        for log, place in self._places.items():
            if log in files and not rotation.find_holder(log, files[log], place):
                raise InputError(f"cannot read {log}: {CHANGED}")

    def chunks(self) -> Generator[Chunk]:
        while not self._stop.is_set():
            started = time.monotonic()
            files = self._files()
            listing_seconds = time.monotonic() - started
            self._notice_renames(files)
            newest = max((file.modified for file in files.values()), default=0)
            for log in {**dict.fromkeys(self._places), **files}:
                if log in self._places or not ((base := rotated_from(log)) in files or base in self._places):
                    while (yield from self._read_more(log, files, newest)):
                        if self._read_through[log][0].name == log:
                            break
            if self._notes:
                yield idle_chunk(self._position())._replace(notes=self._take_notes())
            self.caught_up = True
            self._stop.wait(max(_POLL_SECONDS, 2 * listing_seconds))

    def _files(self) -> dict[str, File]:
        files: dict[str, File] = {}
        for source in self._sources:
            with contextlib.suppress(InputError):  # a log is absent for a moment as it is rotated
                files |= {file.name: file for file in find_files(source, []) if file.size is not None}
        return files

    def _notice_renames(self, files: dict[str, File]) -> None:
        """A file that is still among the sources under a new name keeps its place."""
        logs = {place["inode"]: log for log, place in self._places.items()}
        for name, file in files.items():
            log = logs.get(file.inode)
            if name in self._places or log not in self._places or rotated_from(name) == log:
                continue
            if (log not in files or files[log].inode != file.inode) and rotation.holds(
                file, self._places[log]
            ):
                self._places = {name if key == log else key: place for key, place in self._places.items()}

    def _read_more(self, log: str, files: dict[str, File], newest: int) -> Generator[Chunk, None, bool]:
        """Read on in one of the log's files, and say whether there was any to read."""
        now = files.get(log)
        if now and self._read_through.get(log) == (now, self._is_final(now, newest)):
            return False
        if not (found := self._next_file(log, now and _existing(log), files, newest)):
            return False
        file, cursor, final = found
        try:
            if not rotation.can_grow(file, self._options.format) and _rest(file) < _WRITTEN_SECONDS:
                return False
            (partitions,) = partition_values([log], self._options)
            self.caught_up = False
            for chunk in self._reader.chunks(file, cursor, growing=not final):
                place = rotation.place_in(file, chunk.position["cursor"])
                renamed = file.name != log and rotated_from(file.name) != log
                self._places = self._places | dict.fromkeys([log, file.name] if renamed else [log], place)
                batch, notes = with_partitions(chunk.batch, partitions), [*self._take_notes(), *chunk.notes]
                yield chunk._replace(batch=batch, position=self._position(), progress=None, notes=notes)
        except InputError:
            since = _existing(file.name)
            if since and since.inode == file.inode and (since.size or 0) >= (file.size or 0):
                raise
            return False  # it was rotated just as it was opened
        self._read_through[log] = (file, final)
        return True

    def _next_file(
        self, log: str, now: File | None, files: dict[str, File], newest: int
    ) -> tuple[File, Position | None, bool] | None:
        """A file with something to read, the cursor in it, and whether nothing more will be written there."""
        place = self._places.get(log)
        holder = place and rotation.find_holder(log, now, place)
        if place and not holder:
            self._places = {key: other for key, other in self._places.items() if key != log}
            if now:
                self._notes.append(f"{log} was emptied or replaced; the last rows before that may be lost")
        if place and holder and holder == now:
            return holder, place["cursor"], self._is_final(holder, newest)
        # Parts that were rotated before the first run are read only if the sources name them.
        others = rotation.neighbours(log) if holder else [] if place else list(files.values())
        parts = rotation.rotated_parts(log, others)
        later = [
            part
            for part in parts
            if part.name not in self._places and (not holder or age(part) > age(holder))
        ]
        # A writer goes on with a renamed file until it reopens the log, so the new one must have begun.
        successors = [file for file in [*later, now] if file and file.size]
        if place and holder and self._read_through.get(log) != (holder, bool(successors)):
            return holder, place["cursor"], bool(successors)
        if not successors:
            return None
        return successors[0], None, len(successors) > 1 or self._is_final(successors[0], newest)

    def _is_final(self, file: File, newest: int) -> bool:
        return file.modified < newest and _rest(file) > _ABANDONED_SECONDS

    def _position(self) -> Position:
        return {"logs": self._places, "memory": self._reader.memory}

    def _take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes


def _existing(path: str) -> File | None:
    with contextlib.suppress(InputError):
        return local_file(path)
    return None


def _rest(file: File) -> float:
    """The seconds since the file was written to. A time in the future is another clock's."""
    return abs(time.time() - file.modified / 1e9)
