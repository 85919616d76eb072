"""What trees need of columns beyond `DenseColumns`: words as counts, and the names of categories."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part, Stateful
from streamml.features.arrow_columns import raw_values
from streamml.features.cells import BAG, NO_BAGS, Cells, make_layout
from streamml.features.dense import DenseColumns
from streamml.features.rows import CATEGORY, NUMBER, TASK, Rows
from streamml.features.settings import Features

BUCKETS = 128  # for the words of a text, or the items of a list
MAX_NAMES = 4096  # in each column
MAX_NAME_LENGTH = 200
_PLAIN = Features()


def without_bags(cells: Cells) -> Cells:
    """Replace each text or list by counts of its hashed items, in columns such as `title[17]`."""
    if not cells.bags.num_rows:
        return cells
    bags, names, fields, blocks = cells.bags, [], [], [cells.values]
    owners = np.repeat(np.arange(bags.num_rows), np.diff(bags.starts))
    entries = slice(bags.starts[0], bags.starts[-1])
    counts = np.full((bags.num_rows + 1, BUCKETS), np.nan)
    places = owners * BUCKETS + bags.keys[entries] % BUCKETS
    counts[:-1] = np.bincount(places, bags.values[entries], bags.num_rows * BUCKETS).reshape(-1, BUCKETS)
    counts[:-1][np.diff(bags.starts) == 0] = np.nan
    for name, (place, form, key) in zip(cells.layout.names, cells.layout.fields.tolist(), strict=True):
        if form == BAG:
            first = sum(map(len, blocks))
            names += [f"{name}[{bucket}]" for bucket in range(BUCKETS)]
            fields += [part for bucket in range(BUCKETS) for part in (first + bucket, NUMBER, key)]
            blocks.append(counts[np.fmin(cells.values[place], bags.num_rows).astype(np.int64)].T)
        else:
            names.append(name)
            fields += [place, form, key]
    return Cells(make_layout(_PLAIN, names, fields), np.concatenate(blocks))


def in_one_piece(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Stacked batches of `DenseColumns.encode`, whose columns may differ, as one such batch."""
    pieces = [batch.select([at]) for at, name in enumerate(batch.schema.names) if name.startswith("[")]
    if len(pieces) == 1:
        return pieces[0]
    columns = DenseColumns()
    owned = [np.flatnonzero(np.asarray(piece.column(0).is_valid())) for piece in pieces]
    pieces = [piece.drop_null() for piece in pieces]
    for piece in pieces:
        columns.learn(piece, np.arange(len(piece)))
    values = np.full((columns.width, len(batch)), np.nan)
    for piece, rows in zip(pieces, owned, strict=True):
        values[:, rows] = columns.matrix(piece).T
    fields = [n for at, kind in enumerate(columns.categorical) for n in (at, CATEGORY if kind else NUMBER, 0)]
    return columns.encode(Cells(make_layout(_PLAIN, columns.names, fields), values))


def attach_rows(batch: pa.RecordBatch, rows: Rows) -> pa.RecordBatch:
    """Add the sparse form as columns of lists, so that both forms can wait for a label together."""
    for name, part in zip(Rows._fields[1:], rows[1:], strict=True):
        items = pa.Array.from_buffers(pa.from_numpy_dtype(part.dtype), len(part), [None, pa.py_buffer(part)])
        buffers = [None, pa.py_buffer(rows.starts)]
        lists = pa.Array.from_buffers(pa.large_list(items.type), rows.num_rows, buffers, children=[items])
        batch = batch.append_column(name, lists)
    return batch


def attached_rows(batch: pa.RecordBatch) -> Rows:
    starts = raw_values(batch["keys"].offsets, np.int64)
    parts = [
        raw_values(batch[name].flatten(), like.dtype)
        for name, like in zip(Rows._fields[1:], NO_BAGS[1:], strict=True)
    ]
    rows = Rows(starts - starts[0], *(part.copy() for part in parts))
    rows.check()  # they may have come from a checkpoint
    return rows


class CategoryNames(Stateful):
    """The text of each column's first categories, for rules and exports. Predictions never depend on it."""

    _parts = {"_texts": Part()}

    def __init__(self) -> None:
        self._texts: dict[str, dict[float, str]] = {}

    def learn(
        self, cells: Cells, rows: Array, named: Callable[[list[int]], Sequence[Mapping[int, str]]]
    ) -> None:
        """`named` gives, for each of some rows, `column=text` by key."""
        wanted = []
        for name, (place, form, _) in zip(cells.layout.names, cells.layout.fields.tolist(), strict=True):
            known = self._texts.get(name, ())
            if form in (CATEGORY, TASK) and len(known) < MAX_NAMES:
                keys, firsts = np.unique(cells.values[place, rows], return_index=True)
                order = firsts.argsort()
                pairs = zip(rows[firsts[order]].tolist(), keys[order].tolist(), strict=True)
                new = [(name, row, key) for row, key in pairs if key == key and key not in known]
                wanted += new[: MAX_NAMES - len(known)]
        needed = sorted({row for _, row, _ in wanted})
        texts = dict(zip(needed, named(needed) if needed else (), strict=True))
        for name, row, key in wanted:
            text = texts[row].get(int(key), "").removeprefix(f"{name}=")[:MAX_NAME_LENGTH]
            self._texts.setdefault(name, {})[key] = text.encode(errors="replace").decode() or _unnamed(key)

    def lacks(self, columns: Sequence[tuple[int, str]], row: Sequence[float]) -> bool:
        """Whether `learn` would find anything in this row."""
        for place, name in columns:
            known, key = self._texts.get(name, ()), row[place]
            if key not in known and key == key and len(known) < MAX_NAMES:
                return True
        return False

    def spell(self, column: str, keys: Array) -> list[str]:
        known = self._texts.get(column, {})
        return [known.get(key) or _unnamed(key) for key in keys.tolist()]

    def sizes(self) -> dict[str, int]:
        return {name: len(known) for name, known in self._texts.items()}

    def truncate(self, sizes: Mapping[str, int]) -> None:
        """Go back to an earlier state."""
        self._texts = {name: dict(list(self._texts[name].items())[:size]) for name, size in sizes.items()}

    def _pack(self) -> dict[str, Any]:
        # One blob in a fixed order: the columns' order of arrival depends on the batching.
        texts = [(name, list(known), list(known.values())) for name, known in sorted(self._texts.items())]
        return {"texts": json.dumps(texts).encode()}

    @classmethod
    def _unpack(cls, packed: dict[str, Any]) -> "CategoryNames":
        self = cls()
        for name, keys, texts in json.loads(packed["texts"]):
            require(all(isinstance(text, str) for text in texts), "a category's name is not text")
            self._texts[name] = dict(zip(keys, texts, strict=True))
        return self


def _unnamed(key: float) -> str:
    return f"#{int(key):08x}"
