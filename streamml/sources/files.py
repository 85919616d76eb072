"""One file of any format as chunks."""

import contextlib
import os
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamml.sources import arrow
from streamml.sources.listing import STDIN, File
from streamml.sources.protocol import Chunk, Position, ReadOptions
from streamml.sources.streams import Pipe, Stream, decompressed, format_of, naming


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

    def together(self, files: Sequence[File]) -> Chunk | None:
        """Tiny text files in one pass, or None if that might differ from reading them one by one."""
        texts = []
        for file in files:
            with naming(file.name):
                texts.append(Path(file.path).read_bytes())
        chunk: Chunk | None = self._text_reader().together([file.name for file in files], texts)
        return chunk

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
            content.writelines(iter(lambda: stream.read(1 << 20), b""))
        if form == "arrow":
            batches = arrow.ipc_batches(content, is_stream)
            return arrow.numbered(file.name, batches, self._options, cursor, checked=file.size is None)
        from streamml.sources.parquet import parquet_chunks

        return parquet_chunks(file.name, content, self._options, cursor)
