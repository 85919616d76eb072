"""A column of text as numbers, truth values or times: by Arrow where it can, and by `spellings` elsewhere.

Both give the same value for any text that Arrow accepts, so a cell's meaning never depends on its neighbours.
"""

import contextlib
import re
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
_PLAIN = f"^{spellings.PLAIN_NUMBER}$"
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
    """Numbers lose their thousands marks, units and decimal commas. All else stays as it is written."""
    texts = _without(texts, _NO_LABEL)
    content = _content(texts)
    if content.max(initial=0) < 128 and not any(holds(texts, mark) for mark in "., '"):
        return texts, {}
    marked = _matching(texts, r"\pN[.,'\pZ]\pN")
    if decimal != ",":
        marked = pc.and_not(marked, _matching(texts, _PLAIN))
    if not marked.true_count:
        return texts, {}
    spelled = pc.coalesce(to_numbers(_only(texts, marked), decimal)[0].cast(pa.string()), texts)
    if decimal == ",":  # digit for digit, as 1,2 and 1,20 may be two classes
        spelled = pc.if_else(
            _matching(texts, r"^[-+]?\d+,\d+$"), pc.replace_substring(texts, ",", "."), spelled
        )
    return spelled, {}


def to_numbers(texts: pa.Array, decimal: str | None) -> Cast:
    def read(text: str) -> float:
        return float(spellings.truth(text)) if spellings.is_truth(text) else spellings.number(text, decimal)

    points = texts
    if decimal == ",":
        points = pc.replace_substring(pc.replace_substring(texts, ".", "\0"), ",", ".")
    if (numbers := _cast(points, [pa.float64()])) is not None:
        return _without_nan(numbers), {}
    if (truths := _cast(texts, [pa.bool_()])) is not None:
        return truths.cast(pa.float64()), {}
    plain = _matching(points, _PLAIN)
    if len(texts) - texts.null_count - plain.true_count > _TRIAL_ROWS:
        points, plain = _without_marks(points, plain, decimal)
    values = to_numpy(_only(points, plain).cast(pa.float64()), np.float64).copy()
    return _one_by_one(texts, read, values, np.flatnonzero(has_value(texts) & ~to_flags(plain)))


def _without_marks(points: pa.Array, plain: pa.Array, decimal: str | None) -> tuple[pa.Array, pa.Array]:
    """Make amounts such as $1,234.50 and 12% plain too, as whole columns of them are too many for Python."""
    group = {".": ",", ",": "\0"}.get(decimal or "")
    digits = r"\d+" + (rf"|[1-9]\d{{0,2}}(?:{group}\d{{3}})+" if group else "")
    number, sign = rf"(?:{digits})(?:\.\d+)?", spellings.CURRENCY
    amounts = _matching(points, rf"^-?(?:{sign}{number}|{number}(?: ?{sign}|%)?)$")
    for mark in (*sign[1:-1], " ", group or " ", "%"):
        if (_content(points) == mark.encode()[-1]).any():
            bare = pc.replace_substring(points, mark, "e-2" if mark == "%" else "")
            points = pc.if_else(amounts, bare, points)
    return points, pc.or_(plain, amounts)


def to_truths(texts: pa.Array) -> Cast:
    if (truths := _cast(texts, [pa.bool_()])) is not None:
        return truths, {}
    return _one_by_one(texts, spellings.truth, np.zeros(len(texts), bool), np.flatnonzero(has_value(texts)))


def to_times(texts: pa.Array, date_format: str) -> Cast:
    if holds(texts, "U") or holds(texts, "G"):
        bare = pc.replace_substring_regex(texts, spellings.UTC_SUFFIX, "")
    else:
        bare = texts
    if not date_format and (times := _cast(bare, _TIMES)) is not None:
        return times.cast(TIME, safe=False), {}
    firsts = bare.drop_null().slice(0, 5).to_pylist()
    formats = (spellings.whole_format(text, date_format or "%Y-%m-%d") for text in firsts)
    usual = max(filter(None, formats), key=len, default=None)
    values, done = _by_format(bare, usual)
    rows = np.flatnonzero(has_value(texts) & ~done)
    ticks, bad = _one_by_one(
        texts, lambda text: spellings.microseconds(text, date_format, usual), values, rows
    )
    return ticks.view(TIME), bad


def _by_format(texts: pa.Array, whole: str | None) -> tuple[Array, Array]:
    """Microseconds, and which of them Arrow has read. It takes 31 April for 1 May, and 24 for the year 24."""
    if not whole or not set(re.findall("%(.)", whole)) <= set("YymbBdaHIMSpz"):
        return np.zeros(len(texts), np.int64), np.zeros(len(texts), bool)
    times = pc.strptime(texts, whole, "us", error_is_null=True)
    values, done = to_numpy(times, np.int64).copy(), has_value(times)
    days = np.where(done, values, 0).view("datetime64[us]").astype("datetime64[D]")
    moved = days + int("%z" in whole)  # an offset can take the first of a month back a day
    early = np.flatnonzero(moved - moved.astype("datetime64[M]") < np.timedelta64(5, "D"))
    done[early] &= ~to_flags(_matching(texts.take(to_arrow(early)), "29|30|31"))
    return values, done & (days >= np.datetime64("1000"))


def _matching(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.and_kleene(pc.match_substring_regex(texts, pattern), texts.is_valid())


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
