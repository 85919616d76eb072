"""Counts the rows that were set aside, keeps the first few, and stops a run that has too many."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from streamml.core.arrow import texts_to_arrow, to_arrow
from streamml.core.errors import InputError, require
from streamml.core.state import Part, Stateful
from streamml.engine.columns import take_rows
from streamml.engine.sinks import Sink
from streamml.engine.text_rows import json_lines
from streamml.sources.protocol import Chunk, Reject

MAX_KEPT = 20
_MOST_SHOWN = 5
_KEPT_CHARACTERS = 300
_FEWEST_ROWS = 10_000  # by which a stream of unknown length is judged before its end


class RejectLog(Stateful):
    """Set `sink` to keep every bad row."""

    _parts = {"count": Part(), "first": Part(form=list[tuple[str, int, str, str]])}

    def __init__(self) -> None:
        self.count = 0
        self.first: list[Reject] = []
        self.sink: Sink | None = None
        self._n_shown = 0

    def add(self, rejects: Sequence[Reject]) -> None:
        self.count += len(rejects)
        kept = rejects[: MAX_KEPT - len(self.first)]
        self.first += [reject._replace(text=reject.text[:_KEPT_CHARACTERS]) for reject in kept]
        if self.sink and rejects:
            self.sink.write(_to_batch(rejects))

    def add_chunk(self, chunk: Chunk, reasons: Mapping[int, str]) -> None:
        """Add the rows that the reader set aside, and these rows of its batch."""
        self.add(rejects_of(chunk, reasons))

    def show(self, warn: Callable[[str], None]) -> None:
        """Tell of the first few, each once."""
        for file, line, reason, _ in self.first[self._n_shown : _MOST_SHOWN]:
            warn(f"set aside {file} line {line}: {reason}")
            self._n_shown += 1

    def check(self, n_good: int, limit: float, progress: float | None = 1.0) -> None:
        """Raise if bad rows are past `limit`, a share of the whole stream, of which `progress` is read."""
        n_rows = n_good + self.count
        expected = n_rows if progress == 1 else max(n_rows / (progress or 1), _FEWEST_ROWS)
        if self.count > limit * expected:
            self.finish()
            file, line, reason, _ = self.first[0]
            raise InputError(
                f"{self.count:,} of {n_rows:,} rows are bad, over {limit * 100:g}%; the first is {file} line "
                f"{line}: {reason}. Correct them or raise --max-rejects; --rejects FILE lists them"
            )

    def finish(self) -> None:
        if self.sink:
            self.sink.write(_to_batch([]))  # so that a file without rows still has its columns
            self.sink.finish()

    def _restored(self) -> None:
        self.first = [Reject(*reject) for reject in self.first]
        require(bool(self.first) == bool(self.count), "the count of bad rows is wrong")


def rejects_of(chunk: Chunk, reasons: Mapping[int, str]) -> list[Reject]:
    """The chunk's own rejects and these rows of its batch, in order."""
    rejects = list(chunk.rejects)
    if rows := sorted(reasons):
        texts = json_lines(take_rows(chunk.batch, np.array(rows)))
        rejects += [
            Reject(*chunk.locate(row), reasons[row], text) for row, text in zip(rows, texts, strict=True)
        ]
        rejects.sort(key=lambda reject: reject[:2])
    return rejects


def _to_batch(rejects: Sequence[Reject]) -> pa.RecordBatch:
    files, lines, reasons, texts = zip(*rejects, strict=True) if rejects else [()] * 4
    columns = [
        texts_to_arrow(files),
        to_arrow(np.array(lines, np.int64)),
        *map(texts_to_arrow, (reasons, texts)),
    ]
    return pa.RecordBatch.from_arrays(columns, list(Reject._fields))
