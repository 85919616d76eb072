"""Cutting text into tokens, in ways that disguised spelling does not change.

A token is a run of letters and digits, or any other single character that shows: punctuation says much
about spam, and scripts without spaces are read a character at a time. Case, accents, invisible
characters and look-alike forms such as full-width letters are folded away, and `v.i.a.g.r.a` is one word.
"""

import functools
import itertools
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamml.core.arrays import Array
from streamml.core.jit import helper, lean_kernel
from streamml.features.hashing import LOW_32

_SPACE, _SINGLE, _LETTER, _DIGIT, _INVISIBLE = range(5)
_CODE_BITS = 21
_TABLE_SIZE = 0x1F200
# Elsewhere every character stands alone: Thai, Lao, Myanmar, Khmer, kana, Han, Hangul and emoji among them.
_SPELLED_RANGES = (
    *((0, 0xE00), (0x10A0, 0x1100), (0x1200, 0x1780), (0x1D00, 0x2500), (0x3000, 0x3001)),
    *((0xFE00, 0xFF60), (0x1D400, 0x1D800), (0x1F130, 0x1F14A)),
)
_STEM = 4  # letters
_MIN_SPELLED, _MAX_GAP = 4, 3  # so many lone letters, this near each other, are one word
_FNV_START, _FNV_PRIME = 0x811C9DC5, 0x01000193


class Tokens(NamedTuple):
    """Text `i` has the tokens `firsts[i]:firsts[i + 1]`."""

    firsts: Array  # int64
    keys: Array  # uint32
    families: Array  # uint32: of a word's first letters, or of its pattern if it has digits; 0 for none
    starts: Array  # int32: where the token starts in its text


def split_tokens(texts: Sequence[str]) -> Tokens:
    """
    >>> split_tokens(["Buy v.i.a.g.r.a, 中文"]).starts.tolist()
    [0, 4, 15, 17, 18]
    """
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
    offsets = np.array([0, *itertools.accumulate(map(len, texts))], np.int64)
    arrays = [np.empty(len(codes), dtype) for dtype in (np.uint32, np.uint32, np.int32)]
    firsts = np.zeros(len(offsets), np.int64)
    _split(codes, offsets, _characters(), firsts, *arrays)
    return Tokens(firsts, *(array[: firsts[-1]] for array in arrays))


@functools.cache
def _characters() -> Array:
    """For each code point: its class, above the code point that it folds to."""
    table = np.arange(_TABLE_SIZE, dtype=np.int32) | _SINGLE << _CODE_BITS
    for start, end in _SPELLED_RANGES:
        table[start:end] = [_describe(chr(code)) for code in range(start, end)]
    return table


def _describe(character: str) -> int:
    if character.isspace():
        return _SPACE
    if unicodedata.category(character) in ("Cf", "Cc") or _is_accent(character):
        return _INVISIBLE << _CODE_BITS
    base, *marks = list(unicodedata.normalize("NFKD", character))
    folded = (base if all(map(_is_accent, marks)) else character).lower()[0]
    in_words = unicodedata.category(folded)[0] in "LM"
    return (_DIGIT if folded.isdigit() else _LETTER if in_words else _SINGLE) << _CODE_BITS | ord(folded)


def _is_accent(character: str) -> bool:
    return "\u0300" <= character < "\u0370" or "\ufe00" <= character < "\ufe10"


@lean_kernel
def _split(
    codes: Array, offsets: Array, table: Array, firsts: Array, keys: Array, families: Array, starts: Array
) -> None:
    count = 0
    for text in range(len(offsets) - 1):
        at, end = offsets[text], offsets[text + 1]
        while at < end:
            kind, code = _look_up(codes, at, table)
            if not _SINGLE <= kind <= _DIGIT:
                at += 1
                continue
            start, key, family = at, code, 0
            if kind == _SINGLE:
                at += 1
                if count - 2 >= firsts[text] and keys[count - 1] == key and keys[count - 2] == key:
                    continue  # a ruled line is two tokens, however long
            else:
                at, key, family = _word(codes, start, start, end, table)
                if at == start + 1 and kind == _LETTER:
                    at, key, family = _word(codes, start, _spelled_end(codes, start, end, table), end, table)
            place = np.uint64(count)
            keys[place], families[place], starts[place] = key, family, start - offsets[text]
            count += 1
        firsts[text + 1] = count


@helper
def _look_up(codes: Array, at: int, table: Array) -> tuple[int, int]:
    code = int(np.int64(codes[np.uint64(at)]))
    entry = int(np.int64(table[np.uint64(code)])) if code < _TABLE_SIZE else _SINGLE << _CODE_BITS | code
    return entry >> _CODE_BITS, entry & ((1 << _CODE_BITS) - 1)


@helper
def _word(codes: Array, at: int, gaps_end: int, end: int, table: Array) -> tuple[int, int, int]:
    """Where the word ends, its key and its family. Gaps before `gaps_end` do not end it."""
    key, pattern, stem, length, has_digit = _FNV_START, 1, 0, 0, False
    while at < end:
        kind, code = _look_up(codes, at, table)
        if _LETTER <= kind <= _DIGIT:
            key = (key ^ code) * _FNV_PRIME & LOW_32
            pattern = (pattern * 5 + kind) & LOW_32
            has_digit |= kind == _DIGIT
            length += 1
            stem = key if length == _STEM else stem
        elif kind != _INVISIBLE and at >= gaps_end:
            break
        at += 1
    return at, key, pattern if has_digit else stem


@helper
def _spelled_end(codes: Array, start: int, end: int, table: Array) -> int:
    """Where a word spelled out from the lone letter at `start` ends, or `start` if there is none."""
    stop, n_letters, style = start + 1, 1, -1
    while True:
        at, spaces = stop, 0
        while at < min(end, stop + _MAX_GAP) and _look_up(codes, at, table)[0] <= _SINGLE:
            spaces += _look_up(codes, at, table)[0] == _SPACE
            at += 1
        if at == end or _look_up(codes, at, table)[0] != _LETTER or (style >= 0 and spaces != style):
            break
        if at + 1 < end and _look_up(codes, at + 1, table)[0] > _SINGLE:
            break
        stop, n_letters, style = at + 1, n_letters + 1, spaces
    return stop if n_letters >= _MIN_SPELLED else start
