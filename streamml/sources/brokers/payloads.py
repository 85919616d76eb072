"""Decodes messages by the batch. One that cannot be read becomes a reject, and the others go on."""

import itertools
import operator
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamml.core.arrow import to_arrow, to_numpy
from streamml.core.errors import InputError, require
from streamml.core.names import canonical
from streamml.sources import casting
from streamml.sources.arrow import ipc_batches, is_kept
from streamml.sources.brokers.messages import Messages, Payload
from streamml.sources.decoding import Decoded, as_text, batch_of, set_aside
from streamml.sources.json_lines import JsonDecoder
from streamml.sources.kinds import Kinds
from streamml.sources.limits import MAX_LINE_BYTES, check_schema, check_width
from streamml.sources.protocol import Chunk, Position, ReadOptions, Reject
from streamml.sources.survey import SAMPLE_SIZE

_ARROW_STREAM, _ARROW_FILE = b"\xff\xff\xff\xff", b"ARROW1"
_MAX_ARROW_BYTES = 1 << 30  # of one message, once decompressed
_MAX_CELLS = 1 << 23
_SHOWN_BYTES = 1 << 16


class PayloadDecoder:
    """In a `Decoded`, the "lines" are places in the list of messages."""

    def __init__(self, name: str, options: ReadOptions, position: Position | None) -> None:
        self._name, self._options = name, options
        self._json = JsonDecoder(options, Kinds(options, position["kinds"] if position else None))
        self._skipped: dict[str, None] = {}
        self._met_json = False

    def position(self, cursor: Position) -> Position:
        return {"broker": self._name, "cursor": cursor, "kinds": self._json.kinds.state()}

    def chunks(self, messages: Messages) -> Generator[Chunk]:
        """A chunk never ends inside a message, so a position is always between two."""
        first = 0
        for form, run in _runs(messages.payloads):
            ends = range(1, len(run) + 1) if form == "arrow" else [len(run)]
            if form == "json" and not self._met_json:  # once their shape is known, the rest parse in one go
                ends, self._met_json = sorted({min(SAMPLE_SIZE, len(run)), len(run)}), True
            for start, end in itertools.pairwise([0, *ends]):
                yield from self._isolating(form, run[start:end], first + start, messages)
            first += len(run)

    def _isolating(self, form: str, payloads: list[Any], first: int, messages: Messages) -> list[Chunk]:
        """Where the messages fail as a whole, halve them until the one at fault stands alone."""
        before, end = self._json.kinds.state(), first + len(payloads)
        decode: Any = {"json": self._objects, "fields": self._fields, "arrow": self._arrow}[form]
        try:
            return [self._chunk(rows, first, messages) for rows in decode(payloads, first)]
        except InputError as error:
            self._json = JsonDecoder(self._options, Kinds(self._options, before))
            if len(payloads) == 1:
                reject = Reject("", first, str(error), "" if form == "arrow" else _shown(payloads[0]))
                return [self._chunk(Decoded(batch_of({}, 0), np.empty(0, int), [reject]), first, messages)]
        middle = (first + end) // 2
        halves = (payloads[: middle - first], first), (payloads[middle - first :], middle)
        return [chunk for half in halves for chunk in self._isolating(form, *half, messages)]

    def _chunk(self, rows: Decoded, first: int, messages: Messages) -> Chunk:
        batch, places, rejects = rows
        last = max([first, *places[-1:].tolist(), *(reject.line for reject in rejects)])
        return Chunk(
            batch,
            [Reject(*messages.locate(at), reason, text) for _, at, reason, text in rejects],
            lambda row, locate=messages.locate: locate(int(places[row])),  # type: ignore[misc]
            self.position(messages.cursor_after(last)),
            None,
            self._json.kinds.take_notes(),
            [*self._json.skipped, *self._skipped],
        )

    def _objects(self, payloads: list[bytes], first: int) -> Iterator[Decoded]:
        require(max(map(len, payloads)) <= MAX_LINE_BYTES, f"it is over {MAX_LINE_BYTES >> 20} MB long")
        # The decoder would pass over a blank line in silence.
        require(all(payloads) and not any(map(bytes.isspace, payloads)), "the message is empty")
        text = b"\n".join(payloads)
        if text.count(b"\n") >= len(payloads):
            text = b"\n".join(payload.replace(b"\n", b" ").replace(b"\r", b" ") for payload in payloads)
        return self._json.decode(text, "", first)

    def _fields(self, entries: list[list[bytes]], first: int) -> Iterator[Decoded]:
        """Values are text of no stated type, as the cells of a CSV file are."""
        try:
            cells = pa.array(list(itertools.chain.from_iterable(entries)), pa.binary()).cast(pa.string())
        except pa.ArrowInvalid:
            raise InputError("it is not UTF-8 text") from None
        n_fields = np.fromiter(map(len, entries), np.int64) // 2
        keys = pc.dictionary_encode(cells.take(to_arrow(np.arange(0, len(cells), 2))))
        spellings: dict[str, str] = {}
        names = [spellings.setdefault(canonical(key), key) for key in keys.dictionary.to_pylist()]
        codes = {name: code for code, name in enumerate(spellings.values())}
        check_width(len(codes))
        require(len(codes) * len(entries) <= _MAX_CELLS, "too many cells")  # halving mends this
        where = np.zeros((len(codes), len(entries)), np.int64)
        columns = np.array([codes[name] for name in names])[to_numpy(keys.indices, np.int32)]
        where[columns, np.repeat(np.arange(len(entries)), n_fields)] = np.arange(1, len(cells), 2)
        twins = np.flatnonzero(np.count_nonzero(where, axis=0) < n_fields).tolist()
        reasons = dict.fromkeys(twins, "two of its fields have one name (letter case aside)")
        texts = {
            name: casting.without_empty(cells.take(to_arrow(where[code], where[code] > 0)))
            for name, code in codes.items()
            if self._keeps(name)
        }
        batch = batch_of(self._json.kinds.convert(texts, reasons), len(entries))
        rows = Decoded(batch, np.arange(first, first + len(entries)), [])
        yield set_aside(rows, reasons, lambda at, reason: Reject("", at, reason, _shown(entries[at - first])))

    def _arrow(self, payloads: list[bytes], first: int) -> Iterator[Decoded]:
        (payload,), batches, size = payloads, [], 0
        try:
            for batch, _ in ipc_batches(pa.py_buffer(payload), not payload.startswith(_ARROW_FILE)):
                size += batch.get_total_buffer_size() + 8 * batch.num_rows
                require(size <= _MAX_ARROW_BYTES, "it holds over 1 GB; send smaller batches")
                batches.append(batch)
            batch = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
            batch = batch.select([at for at, name in enumerate(batch.schema.names) if self._keeps(name)])
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise InputError(f"it is damaged Arrow: {' '.join(str(error).split()):.200}") from None
        check_schema(batch.schema)
        names = set(map(canonical, batch.schema.names))
        require(len(names) == batch.num_columns, "two of its columns have one name (letter case aside)")
        yield Decoded(batch, np.full(len(batch), first), [])

    def _keeps(self, name: str) -> bool:
        if not (kept := is_kept(name, self._options)) and len(self._skipped) < 1 << 16:
            self._skipped[name] = None
        return kept


def _runs(payloads: list[Payload]) -> list[tuple[str, list[Payload]]]:
    """The messages in runs of one form."""
    if set(map(type, payloads)) == {bytes} and set(map(operator.itemgetter(slice(1)), payloads)) == {b"{"}:
        return [("json", payloads)]  # the usual case, without a Python call for each
    return [(form, list(run)) for form, run in itertools.groupby(payloads, _form)]


def _form(payload: Payload) -> str:
    if isinstance(payload, list):
        return "fields"
    return "arrow" if payload.startswith((_ARROW_STREAM, _ARROW_FILE)) else "json"


def _shown(payload: Payload) -> str:
    return as_text((b" ".join(payload) if isinstance(payload, list) else payload)[:_SHOWN_BYTES])
