"""A column of text as numbers, truth values or times: by Arrow where it can, and by `spellings` elsewhere.

Both give the same value for any text that Arrow accepts, so a cell's meaning never depends on its neighbours.
"""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamml.core.arrays import Array
from streamml.core.arrow import has_value, texts_to_arrow, to_arrow, to_flags, to_numpy
from streamml.sources import spellings

Cast = tuple[pa.Array, dict[int, str]]  # the values, and the text of each row that has none
TIME = pa.timestamp("us")
_TIMES = (TIME, pa.timestamp("us", "UTC"), pa.timestamp("ns"), pa.timestamp("ns", "UTC"))
_NO_VALUE, _NO_LABEL = texts_to_arrow(spellings.NO_VALUE), texts_to_arrow(spellings.NO_LABEL)
_TRIAL_ROWS = 64


def holds(texts: pa.Array, character: str) -> bool:
    """Whether any of the texts holds this ASCII character."""
    return bool((_content(texts) == ord(character)).any())


def trimmed(texts: pa.Array) -> pa.Array:
    """Without surrounding spaces, and null where nothing else is left."""
    if _content(texts).min(initial=255) > ord(" "):
        return texts
    return without_empty(pc.ascii_trim_whitespace(texts))


def without_empty(texts: pa.Array) -> pa.Array:
    """Null in place of the empty text."""
    filled = np.diff(np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)) > 0
    if len(texts) - np.count_nonzero(filled) == texts.null_count:
        return texts
    return _only(texts, to_arrow(filled & has_value(texts)))


def without_gaps(texts: pa.Array) -> pa.Array:
    """Null in place of NA, null and the like."""
    return _without(texts, _NO_VALUE)


def to_labels(texts: pa.Array, decimal: str | None) -> Cast:
    if decimal == ",":
        texts = pc.replace_substring_regex(texts, r"^([-+]?\d+),(\d+)$", r"\1.\2")
    return _without(texts, _NO_LABEL), {}


def to_numbers(texts: pa.Array, decimal: str | None) -> Cast:
    def read(text: str) -> float:
        return float(spellings.truth(text)) if spellings.is_truth(text) else spellings.number(text, decimal)

    points = texts
    if decimal == ",":
        points = pc.replace_substring(pc.replace_substring(texts, ".", ";"), ",", ".")
    if (numbers := _cast(points, [pa.float64()])) is not None:
        return _without_nan(numbers), {}
    if (truths := _cast(texts, [pa.bool_()])) is not None:
        return truths.cast(pa.float64()), {}
    plain = pc.and_kleene(pc.match_substring_regex(points, f"^{spellings.PLAIN_NUMBER}$"), points.is_valid())
    values = to_numpy(_only(points, plain).cast(pa.float64()), np.float64).copy()
    return _one_by_one(texts, read, values, np.flatnonzero(has_value(texts) & ~to_flags(plain)))


def to_truths(texts: pa.Array) -> Cast:
    if (truths := _cast(texts, [pa.bool_()])) is not None:
        return truths, {}
    return _one_by_one(texts, spellings.truth, np.zeros(len(texts), bool), np.flatnonzero(has_value(texts)))


def to_times(texts: pa.Array, date_format: str) -> Cast:
    if not date_format and (times := _cast(texts, _TIMES)) is not None:
        return times.cast(TIME, safe=False), {}
    rows, values = np.flatnonzero(has_value(texts)), np.zeros(len(texts), np.int64)
    ticks, bad = _one_by_one(texts, lambda text: spellings.microseconds(text, date_format), values, rows)
    return ticks.view(TIME), bad


def _cast(texts: pa.Array, targets: Iterable[pa.DataType]) -> pa.Array | None:
    preparations: list[Callable[[pa.Array], pa.Array]] = [lambda texts: texts, without_gaps]
    for prepare in preparations:
        for target in targets:
            with contextlib.suppress(pa.ArrowInvalid):
                if len(texts) > 16 * _TRIAL_ROWS:  # Arrow spends long on each value that fails
                    prepare(texts.slice(0, _TRIAL_ROWS)).cast(target)
                return prepare(texts).cast(target)
    return None


def _one_by_one(texts: pa.Array, read: Callable[[str], Any], values: Array, rows: Array) -> Cast:
    present, bad = has_value(texts), {}
    meanings: dict[str, Any] = {}
    for row, text in zip(rows.tolist(), texts.take(to_arrow(rows)).to_pylist(), strict=True):
        try:
            if text not in meanings:
                meanings[text] = None if spellings.is_absent(text) else read(text)
        except ValueError:
            bad[row] = text
        if (meaning := meanings.get(text)) is None:
            present[row] = False
        else:
            values[row] = meaning
    return to_arrow(values, present), bad


def _without_nan(numbers: pa.Array) -> pa.Array:
    values = to_numpy(numbers, np.float64)
    return to_arrow(values, has_value(numbers) & ~nan) if (nan := np.isnan(values)).any() else numbers


def _content(texts: pa.Array) -> Array:
    return np.frombuffer(texts.buffers()[2] or b"", np.uint8)


def _without(texts: pa.Array, words: pa.Array) -> pa.Array:
    found = pc.is_in(texts, words)
    return _only(texts, pc.and_not(texts.is_valid(), found)) if found.true_count else texts


def _only(texts: pa.Array, kept: pa.Array) -> pa.Array:
    validity = to_arrow(np.append(np.zeros(texts.offset, bool), to_flags(kept))).buffers()[1]
    buffers = [validity, *texts.buffers()[1:]]
    return pa.Array.from_buffers(texts.type, len(texts), buffers, offset=texts.offset)
