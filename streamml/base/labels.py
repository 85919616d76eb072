"""Reading labels and sample weights, the same way for one value and for a column."""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamml.base.single import short_list
from streamml.core import merging
from streamml.core.arrays import Array
from streamml.core.arrow import to_arrow, to_flags
from streamml.core.errors import BadRowsError, InputError, require
from streamml.core.state import Part, Stateful

MAX_CLASSES = 1000
_SURROGATE = re.compile("[\\ud800-\\udfff]")  # which no column of classes could hold
MAX_MAGNITUDE = 1e100  # of a numeric label or a weight: their squares and sums stay finite
_FEW_LABELS = 64  # which Python tells apart sooner than Arrow starts
_MEANINGS = {
    **dict.fromkeys(("1", "true", "yes", "spam"), 1.0),
    **dict.fromkeys(("0", "-1", "false", "no", "ham"), 0.0),
}


def plain(label: Any) -> Any:
    """A label as a bool, int, float or str, or None when it is absent."""
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, float | Decimal):
        return None if label != label else int(label) if float(label).is_integer() else float(label)
    if label is None or isinstance(label, bool | int):
        return label
    return (label.decode(errors="replace") if isinstance(label, bytes) else str(label)).strip() or None


def spelling(label: Any) -> str:
    """One text for all ways to write a binary label: 1, 1.0, "1.0" and "+1" are all "1"."""
    try:
        return (
            str(plain(float(label))) if isinstance(label, str) and len(label) < 16 else str(label).casefold()
        )
    except ValueError:
        return str(label).casefold()


def binary_meaning(label: Any) -> float | None:
    """1.0 or 0.0 for a label with a usual meaning, otherwise None."""
    return _MEANINGS.get(spelling(plain(label)))


def as_arrow(values: Any) -> pa.Array:
    """One Arrow array from a list, an ndarray, or a pandas, polars or Arrow column."""
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        shape = getattr(values, "shape", ())
        if len(shape) > 1:
            require(
                shape[1:] == (1,), f"labels and weights must each be one column, but the shape is {shape}"
            )
            values = np.asarray(values)[:, 0]
        try:
            values = values.to_arrow() if hasattr(values, "to_arrow") else pa.array(values, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError) as error:
            raise InputError(f"labels and weights must each be one column of one type: {error}") from error
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def distinct(values: Any) -> tuple[list[Any], Array]:
    """The distinct plain labels in order of first appearance, and each row's index among them."""
    if set(map(type, listed := short_list(values, _FEW_LABELS))) in ({bool}, {int}, {str}):
        places: dict[Any, int] = {}
        indices = np.array([places.setdefault(label, len(places)) for label in listed])
        return list(map(plain, places)), indices
    dictionary, indices = dictionary_of(as_arrow(values))
    return [plain(label) for label in dictionary.to_pylist()], indices


def dictionary_of(column: pa.Array) -> tuple[pa.Array, Array]:
    """`distinct`, with the values left as they are in Arrow."""
    if pa.types.is_dictionary(column.type):
        used, indices = dictionary_of(column.indices)
        values = column.dictionary
        viewed = pa.types.is_string_view(values.type)
        return (values.cast(pa.large_string()) if viewed else values).take(used), indices
    if pa.types.is_boolean(column.type) and len(column) and not column.null_count:  # no hashing needed
        flags = to_flags(column)
        differs = flags != flags[0]
        return to_arrow(np.array([flags[0], not flags[0]][: 1 + int(differs.any())])), differs.view(np.uint8)
    if pa.types.is_null(column.type) or pa.types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    if pa.types.is_float16(column.type):
        column = column.cast(pa.float32())
    require(not pa.types.is_nested(column.type), f"a label must be a single value, not a {column.type}")
    coded = pc.dictionary_encode(column, null_encoding="encode")
    return coded.dictionary, np.from_dlpack(coded.indices)


class BinaryLabels(Stateful):
    """Turns labels into 0 and 1, and remembers the negative one so that a third value is noticed."""

    _parts = {"_seen": Part(merging.union)}

    def __init__(self, positive: Any = None) -> None:
        self.positive = plain(positive)
        self._seen: dict[str, str] = {}
        self._settled: dict[tuple[type, Any], tuple[float, None]] = {}

    def read_one(self, label: Any) -> tuple[float, dict[str, str] | None]:
        """Return 0.0, 1.0 or NaN for no label, and any note to `remember` once the row is learned."""
        try:
            return self._settled[label.__class__, label]
        except (KeyError, TypeError):
            codes, seen = self._read([plain(label)])
        if seen != self._seen:
            return codes[0], seen
        if codes[0] == codes[0] and len(self._settled) < 64 and isinstance(label, Hashable):
            self._settled[label.__class__, label] = (codes[0], None)
        return codes[0], None

    def read(self, labels: Any) -> tuple[Array, dict[str, str]]:
        """`read_one` for a column."""
        values, indices = distinct(labels)
        codes, seen = self._read(values)
        return np.array(codes)[indices], seen

    def remember(self, seen: dict[str, str]) -> None:
        self._seen = seen

    def _read(self, labels: Sequence[Any]) -> tuple[list[float], dict[str, str]]:
        seen = dict(self._seen)
        codes = [self._code(label, seen) for label in labels]
        if None in codes:
            values = _listed({*seen.values(), *(spelling(label) for label in labels if label is not None)})
            if self.positive is None:
                raise InputError(
                    f"the labels seen are {values}, not a usual pair such as 0/1 or yes/no; name the "
                    "positive one with positive= (--positive), or use a softmax or linear model"
                )
            raise InputError(
                f"the labels seen are {values}, but there can be only {self.positive!r} and one other; "
                "correct the labels or positive= (--positive), or use a softmax model"
            )
        return [code for code in codes if code is not None], seen

    def _code(self, label: Any, seen: dict[str, str]) -> float | None:
        if label is None:
            return math.nan
        text = spelling(label)
        if self.positive is None:
            code = _MEANINGS.get(text)
            if text not in ("0", "-1"):  # only these two could be distinct classes of a 0/1/-1 column
                return code
        elif text == spelling(self.positive):
            return 1.0
        elif isinstance(label, bool):
            return float(label) if binary_meaning(self.positive) != 0.0 else float(not label)
        return 0.0 if seen.setdefault("negative", text) == text else None


def read_classes(labels: Any, known: Sequence[Hashable] = ()) -> tuple[Array, list[Hashable]]:
    """Return each label's index (NaN for none) into `known` extended by the new classes, and that list."""
    values, indices = distinct(labels)
    codes, classes = extend_classes(values, known)
    return np.array(codes)[indices], classes


def extend_classes(labels: Iterable[Any], known: Sequence[Hashable]) -> tuple[list[float], list[Hashable]]:
    """`read_classes` for a few plain labels. The class 3 and the class "3" are one."""
    classes = list(known)
    places = {class_name(label): place for place, label in enumerate(classes)}
    codes = []
    for label in labels:
        place = math.nan if label is None else places.setdefault(class_name(label), len(classes))
        if place == len(classes):
            require(
                place < MAX_CLASSES, f"there are over {MAX_CLASSES:,} classes; for numbers use a regressor"
            )
            require(
                not _SURROGATE.search(str(label)), f"the label {label!a:.60} is not valid Unicode; correct it"
            )
            classes.append(label)
        codes.append(float(place))
    return codes, classes


def read_number(label: Any, what: str = "label") -> float:
    """A numeric label, or NaN for none."""
    number = _to_float(label)
    if number is None or abs(number) > MAX_MAGNITUDE:
        raise InputError(f"the {what} {label!r:.60} is not a finite number below {MAX_MAGNITUDE:g}")
    return number


def read_weight(weight: Any) -> float:
    number = _to_float(weight)
    if number is None or not 0 <= number <= MAX_MAGNITUDE:
        raise InputError(f"the weight {weight!r:.60} is not a finite number of 0 or more")
    return number


def read_numbers(labels: Any, what: str = "label") -> Array:
    """`read_number` for a column. `BadRowsError` lists every bad row."""
    return _read_column(
        labels, lambda label: read_number(label, what), lambda numbers: np.abs(numbers) > MAX_MAGNITUDE
    )


def read_weights(weights: Any, n_rows: int) -> Array:
    """`read_weight` for a column, or for one weight (by default 1) that all rows share."""
    if weights is None or np.isscalar(weights):
        return np.full(n_rows, read_weight(1.0 if weights is None else weights))
    numbers = _read_column(
        weights, read_weight, lambda numbers: ~((numbers >= 0) & (numbers <= MAX_MAGNITUDE))
    )
    require(len(numbers) == n_rows, f"there are {n_rows:,} rows but {len(numbers):,} weights")
    return numbers


def _read_column(values: Any, read_one: Callable[[Any], float], is_bad: Callable[[Array], Array]) -> Array:
    column = as_arrow(values)
    try:
        numbers: Array = np.array(column.cast(pa.float64(), safe=False), np.float64)
        doubtful = np.flatnonzero(is_bad(numbers))
    except pa.ArrowException:
        numbers, doubtful = np.empty(len(column)), np.arange(len(column))
    reasons = {}
    for row in doubtful.tolist():
        try:
            numbers[row] = read_one(column[row].as_py())
        except InputError as error:
            reasons[row] = str(error)
    if reasons:
        raise BadRowsError(reasons)
    return numbers


def _to_float(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan if plain(value) is None else None


def class_name(label: Any) -> str:
    """The text by which classes are told apart."""
    return str(int(label) if isinstance(label, bool) else label)


def _listed(values: set[str]) -> str:
    shown = [repr(value[:30]) for value in sorted(values)[:10]]
    return ", ".join(shown) + (f" and {len(values) - 10:,} more" if len(values) > 10 else "")
