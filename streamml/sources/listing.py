"""The files that a path, folder, glob or URI stands for, in a stable order."""

import fnmatch
import glob
import os
import re
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from streamml.core.errors import InputError, require
from streamml.core.wording import counted
from streamml.sources.streams import format_by_name, naming

STDIN = "standard input"
_WILDCARD = re.compile(r"[*?[]")
_URI = re.compile(r"[a-zA-Z][\w+.-]+://")
_ROTATED = re.compile(r"(.+\.[A-Za-z]\w*)[.-](\d[\d._-]*?)(?:\.(?:gz|bz2|xz|zst|lz4))?")


class File(NamedTuple):
    name: str
    size: int | None  # None for a pipe
    modified: int  # nanoseconds
    path: str
    filesystem: Any = None  # pyarrow's, for a URI
    inode: int = 0

    @property
    def stamp(self) -> list[Any]:
        """What must be the same for a position to hold."""
        return [self.name, self.size, self.modified]


def is_uri(source: str) -> bool:
    return bool(_URI.match(source))


def is_pattern(source: str) -> bool:
    return bool(_WILDCARD.search(source)) and not os.path.lexists(source)


def list_files(source: str, notes: list[str]) -> list[File]:
    """At least one file, or an error."""
    if source == "-":
        require(not sys.stdin.isatty(), "standard input is a terminal; pipe rows into it, or name a file")
        return [File(STDIN, None, 0, source)]
    require(source, "the name of a source is empty")
    files = find_files(source, notes)
    require(files, f"no file matches {source}" if is_pattern(source) else f"there are no files in {source}")
    return files


def find_files(source: str, notes: list[str]) -> list[File]:
    if is_uri(source):
        return _remote(source, notes)
    source = str(Path(source).expanduser()) if source.startswith("~/") else str(Path(source))
    if not is_pattern(source):
        if not Path(source).exists():
            raise InputError(f"there is no file or folder {source}")
        if not Path(source).is_dir():
            return [local_file(source)]
    found = glob.glob(source, recursive=True) if is_pattern(source) else [source]  # noqa: PTH207
    if wildcard := is_pattern(source) and _WILDCARD.search(source):
        fixed = source.count("/", 0, wildcard.start())
        found = [path for path in found if not any(map(_is_hidden, path.split("/")[fixed:-1]))]
    folders = {path for path in found if Path(path).is_dir()}
    shown = {path for path in folders if path == source or not _is_hidden(Path(path).name)}
    files = [path for path in found if path not in folders and not _is_marker(Path(path).name)]
    inside = _logs_among([path for folder in shown for path in _walk(folder.rstrip("/"))], source, notes)
    return _in_order([local_file(path) for path in {*files, *inside}])


def local_file(path: str) -> File:
    with naming(path):
        status = os.stat(path)  # noqa: PTH116
    if stat.S_ISREG(status.st_mode):
        return File(path, status.st_size, status.st_mtime_ns, path, inode=status.st_ino)
    return File(path, None, 0, path)


def rotated_from(name: str) -> str | None:
    """app.log for app.log.2.gz or app.log-20240131."""
    match = _ROTATED.fullmatch(name)
    return match and match[1]


def age(part: File) -> tuple[int, int, str]:
    """Sorts rotated files from the oldest. Of two as old as the clock can tell, .2 comes before .1."""
    match = _ROTATED.fullmatch(part.name)
    count = int(match[2]) if match and match[2].isdecimal() and len(match[2]) < 5 else 0
    return part.modified, -count, part.name


def _in_order(files: list[File]) -> list[File]:
    """By name, with numbers by value. A log's rotated parts come before it, the oldest first."""
    names = {file.name for file in files}

    def key(file: File) -> tuple[Any, ...]:
        log = rotated_from(file.name)
        if log in names:
            return _natural(log), 0, *age(file)
        return _natural(file.name), 1, file.name

    return sorted(files, key=key)


def _natural(name: str) -> list[list[Any]]:
    return [
        [int(piece) if place % 2 else piece for place, piece in enumerate(re.split(r"(\d+)", part))]
        for part in name.split("/")
    ]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name


def _is_marker(name: str) -> bool:
    """Such as Spark's _SUCCESS."""
    return _is_hidden(name) and not format_by_name(name)


def _walk(folder: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        with naming(error.filename):
            raise error

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # a link back to a folder
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        yield from (f"{parent}/{name}" for name in names if not _is_hidden(name))


def _logs_among(paths: Sequence[str], source: str, notes: list[str]) -> Sequence[str]:
    """Where a folder has files with a format's extension, the others are taken for notes and the like."""
    logs = [path for path in paths if format_by_name(path) and not path.endswith((".tmp", ".part", ".crc"))]
    if logs and (others := sorted(set(paths) - set(logs))):
        notes.append(
            f"{source}: {counted(len(others), 'file')} of no known format skipped, such as {others[0]}"
        )
    return logs or paths


def _remote(uri: str, notes: list[str]) -> list[File]:
    import pyarrow.fs

    address, mark, query = uri.partition("?") if "=" in uri.partition("?")[2] else (uri, "", "")
    wildcard = _WILDCARD.search(address)
    top = address[: address.rfind("/", 0, wildcard.start())] if wildcard else address.rstrip("/")
    pattern = address[len(top) + 1 :].split("/") if wildcard else None
    shown = re.sub(r"(?<=://)[^/]*@", "", top)  # keys in a URI stay out of messages and checkpoints
    try:
        filesystem, root = pyarrow.fs.FileSystem.from_uri(top + mark + query)
    except (pa.ArrowException, OSError, ValueError):
        raise InputError(f"cannot open {shown}: pyarrow has no such filesystem, or cannot reach it") from None
    with naming(shown):
        found = [filesystem.get_file_info(root)]
        if found[0].type == pyarrow.fs.FileType.Directory:
            found = filesystem.get_file_info(pyarrow.fs.FileSelector(root, recursive=True))
    require(not found or found[0].type != pyarrow.fs.FileType.NotFound, f"there is no file or folder {shown}")
    files = {}
    for info in found:
        inner = info.path[len(root) :]
        parts = inner.split("/")[1:]
        if info.is_file and not any(map(_is_hidden, parts)) and (not pattern or _matches(parts, pattern)):
            files[shown + inner] = File(shown + inner, info.size, info.mtime_ns or 0, info.path, filesystem)
    return _in_order([files[name] for name in (files if pattern else _logs_among(list(files), shown, notes))])


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """A pattern that matches a folder takes all that is in it."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
