"""Finding the file that holds a place in a log, after the log may have been renamed, copied or compressed."""

import contextlib
import os
from pathlib import Path

import pyarrow as pa

from streamml.core.errors import InputError
from streamml.sources.blocks import check_place
from streamml.sources.listing import File, age, local_file, rotated_from
from streamml.sources.protocol import Position
from streamml.sources.streams import Stream, decompressed, format_of, naming


def place_in(file: File, cursor: Position) -> Position:
    return {"inode": file.inode, "size": file.size, "modified": file.modified, "cursor": cursor}


def holds(file: File, place: Position) -> bool:
    """Whether the file has, before the place, the bytes that were read last."""
    if "offset" not in place["cursor"]:  # Parquet and Arrow files do not grow
        return (file.size, file.modified) == (place["size"], place["modified"])
    try:
        with naming(file.name), pa.OSFile(file.path) as content:
            check_place(decompressed(Stream(content, seekable=True)), place["cursor"], with_block=True)
    except InputError:
        return False
    return True


def find_holder(log: str, now: File | None, place: Position) -> File | None:
    """`now` is the file that has the log's name, if any has."""
    if now and now.inode == place["inode"] and holds(now, place):
        return now
    others = neighbours(log)
    renamed = [file for file in others if file.inode == place["inode"]]
    candidates = [*renamed, *filter(None, [now]), *reversed(rotated_parts(log, others))]
    return next((file for file in candidates if holds(file, place)), None)


def neighbours(log: str) -> list[File]:
    files = []
    with contextlib.suppress(OSError):
        for path in Path(log).parent.iterdir():
            with contextlib.suppress(InputError):  # it may be gone already
                if os.fspath(path) != log and (file := local_file(os.fspath(path))).size is not None:
                    files.append(file)
    return files


def rotated_parts(log: str, files: list[File]) -> list[File]:
    """Oldest first, and without a compressed copy whose original is still there."""
    parts = {file.name: file for file in files if rotated_from(file.name) == log}
    return sorted((file for name, file in parts.items() if name.rpartition(".")[0] not in parts), key=age)


def can_grow(file: File, form: str | None) -> bool:
    """Whether the file is plain text, whose first part can be read while the rest is being written."""
    with naming(file.name), pa.OSFile(file.path) as content:
        raw = Stream(content, seekable=True)
        return decompressed(raw) is raw and (form or format_of(file.name, raw)) not in ("parquet", "arrow")
