"""The quick way from many dicts to Rows where the keys vary, and values are numbers or categories."""

from collections.abc import Mapping
from itertools import chain, compress, repeat
from typing import Any

import mmh3
import numpy as np

from streamml.core.arrays import Array
from streamml.features.cells import MAX_UNSCALED
from streamml.features.columns import Columns
from streamml.features.rows import CATEGORY, NUMBER, Rows, starts_from_lengths


def read_varied(
    batch: list[Any], columns: Columns, kinds: Mapping[str, str], most_new: int
) -> tuple[Rows, dict[str, tuple[str, Array]]] | None:
    """The rows and the first `most_new` new columns, or None if the batch needs the general way."""
    if set(map(type, batch)) != {dict}:
        return None
    given, values = list(chain.from_iterable(batch)), list(chain.from_iterable(map(dict.values, batch)))
    types = set(map(type, values))
    used = sorted((columns[name], place, name) for place, name in enumerate(dict.fromkeys(given)))
    names = [column.name for column, _, _ in used]
    if not types <= {int, float, bool, str} or any(c.role for c, _, _ in used) or len(set(names)) < len(used):
        return None
    ranks = {name: rank for rank, (_, _, name) in enumerate(used)}
    places = np.fromiter(map(ranks.__getitem__, given), np.intp, len(given))
    keys = np.array([column.key for column, _, _ in used], np.uint32)[places]
    is_text, holds_text = np.zeros(len(values), bool), np.zeros(len(used), bool)
    try:
        if str in types:
            flags = list(map(isinstance, values, repeat(str)))
            is_text[:], texts = flags, list(compress(values, flags))
            if not all(texts):  # an empty text is absent
                return None
            keys[is_text] = list(
                map(mmh3.hash, map(str.encode, texts), keys[is_text].tolist(), repeat(False))
            )
            values = [1.0 if flag else value for flag, value in zip(flags, values, strict=True)]
        numbers = np.fromiter(values, np.float64, len(values))
    except (OverflowError, UnicodeEncodeError):
        return None
    holds_text[places[is_text]] = True
    natural = ["category" if text else "number" for text in holds_text.tolist()]
    one_kind = (holds_text[places] == is_text).all() and list(map(kinds.get, names, natural)) == natural
    if not (one_kind and (np.abs(numbers) <= MAX_UNSCALED).all()):
        return None

    lengths = np.fromiter(map(len, batch), np.int64, len(batch))
    owners = np.repeat(np.arange(len(batch)), lengths)
    order = np.argsort(owners * len(used) + places)
    forms = np.where(is_text[order], CATEGORY, NUMBER).astype(np.uint8)
    rows = Rows(starts_from_lengths(lengths), keys[order], numbers[order], forms)
    new = [rank for rank, name in enumerate(names) if name not in kinds] if most_new > 0 else []
    if not new:
        return rows, {}
    first_rows = np.full(len(used), len(batch))
    np.minimum.at(first_rows, places, owners)
    new = sorted(new, key=lambda rank: (first_rows[rank], names[rank]))[:most_new]
    slots = np.full(len(used), -1)  # the last row of `present` takes the known columns
    slots[new] = np.arange(len(new))
    present = np.zeros((len(new) + 1, len(batch)), bool)
    present[slots[places], owners] = True
    return rows, {names[rank]: (natural[rank], present[slot]) for slot, rank in enumerate(new)}
