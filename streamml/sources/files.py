"""One file of any format as chunks, and several sources as one."""

import contextlib
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Generator, Iterator, Sequence
from itertools import zip_longest
from typing import Any

import pyarrow as pa

from streamml.core.errors import InputError, require
from streamml.sources import arrow
from streamml.sources.listing import STDIN, File
from streamml.sources.partitions import partition_values, with_partitions
from streamml.sources.protocol import Chunk, Position, ReadOptions
from streamml.sources.streams import Pipe, Stream, decompressed, format_of, naming

_START_AGAIN = "restore the source, or start again without that checkpoint"


class FileReader:
    """Reads files in turn. A position holds a "cursor" in the file, and the "memory" of `TextReader`."""

    def __init__(self, options: ReadOptions, memory: Position | None, stop: threading.Event) -> None:
        self._options, self._stop = options, stop
        self.memory = memory
        self._text: Any = None

    def chunks(self, file: File, cursor: Position | None, growing: bool = False) -> Iterator[Chunk]:
        with naming(file.name), contextlib.ExitStack() as opened:
            raw = self._open(file, opened)
            stream = decompressed(raw)
            form = self._options.format or format_of(file.name, stream)
            if form in ("parquet", "arrow"):
                chunks = self._columnar(file, form, stream, cursor, opened)
            else:
                chunks = self._text_reader().chunks(
                    file.name, stream, form, cursor, growing and stream is raw
                )
            for chunk in chunks:
                self.memory = chunk.position.get("memory", self.memory)
                share = chunk.progress or (min(raw.file.tell() / file.size, 1.0) if file.size else None)
                yield chunk._replace(position=chunk.position | {"memory": self.memory}, progress=share)

    def _open(self, file: File, opened: contextlib.ExitStack) -> Stream:
        if file.name == STDIN:
            return Stream(Pipe(sys.stdin.fileno(), self._stop))
        if file.size is None:
            descriptor = os.open(
                file.path, os.O_RDONLY | os.O_NONBLOCK
            )  # a named pipe may have no writer yet
            opened.callback(os.close, descriptor)
            return Stream(Pipe(descriptor, self._stop))
        opener = file.filesystem.open_input_file if file.filesystem else pa.OSFile
        return Stream(opened.enter_context(opener(file.path)), seekable=True)

    def _text_reader(self) -> Any:
        if self._text is None:
            from streamml.sources.text import TextReader

            self._text = TextReader(self._options, self.memory)
        return self._text

    def _columnar(
        self, file: File, form: str, stream: Stream, cursor: Position | None, opened: contextlib.ExitStack
    ) -> Iterator[Chunk]:
        is_stream = form == "arrow" and not stream.peek(6).startswith(b"ARROW1")
        content = stream.file
        if stream.seekable:
            stream.seek(0)
        elif is_stream:
            content = pa.PythonFile(stream, "r")
        else:  # these formats are read from the end
            content = opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, content, 1 << 20)
        if form == "arrow":
            batches = arrow.ipc_batches(content, is_stream)
            return arrow.numbered(file.name, batches, self._options, cursor, checked=file.size is None)
        from streamml.sources.parquet import parquet_chunks

        return parquet_chunks(file.name, content, self._options, cursor)


def in_turn(
    sources: Sequence[Any], options: ReadOptions, position: Position | None, stop: threading.Event
) -> Generator[Chunk]:
    """Files and Arrow objects, one after another. A position that does not fit them is refused at once."""
    files = [source if isinstance(source, File) else _stand_in(source) for source in sources]
    stamps = [file.stamp for file in files]
    if position:
        require("files" in position, "the earlier run had --follow, so this one must too")
        _check_same(position["files"], stamps)
    partitions = partition_values([file.name for file in files], options)
    total = sum(file.size or 0 for file in files) if all(file.size is not None for file in files) else 0

    def chunks() -> Generator[Chunk]:
        first, cursor = (position["file"], position["cursor"]) if position else (0, None)
        reader = FileReader(options, position["memory"] if position else None, stop)
        done = sum(file.size or 0 for file in files[:first])
        for index in range(first, len(files)):
            source, file = sources[index], files[index]
            for chunk in (
                reader.chunks(file, cursor) if source is file else _object(file.name, source, options, cursor)
            ):
                share = chunk.progress if len(files) == 1 else None
                yield chunk._replace(
                    batch=with_partitions(chunk.batch, partitions[index]),
                    position={"files": stamps, "file": index, "memory": reader.memory} | chunk.position,
                    progress=(done + (chunk.progress or 0) * (file.size or 0)) / total if total else share,
                )
            done, cursor = done + (file.size or 0), None

    return chunks()


def _object(name: str, source: Any, options: ReadOptions, cursor: Position | None) -> Iterator[Chunk]:
    with naming(name):
        yield from arrow.numbered(name, arrow.object_batches(source), options, cursor, checked=True)


def _stand_in(source: Any) -> File:
    return File(f"<{type(source).__name__}>", None, 0, "")


def _check_same(before: list[list[Any]], now: list[list[Any]]) -> None:
    names_before, names_now = {stamp[0] for stamp in before}, {stamp[0] for stamp in now}
    for old, new in zip_longest(before, now):
        if old == new:
            continue
        if old and old[0] not in names_now:
            raise InputError(
                f"the source has changed since the earlier run: {old[0]} is gone; {_START_AGAIN}"
            )
        name = (new or old)[0]
        change = "has another size or modification time" if old and old[0] == name else "is in another place"
        change = change if name in names_before else "is new"
        raise InputError(f"the source has changed since the earlier run: {name} {change}; {_START_AGAIN}")
