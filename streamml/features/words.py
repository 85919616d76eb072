"""Splitting text into words.

A word is a run of letters, digits and marks, in lower case. Scripts written without spaces give
each character and each pair of neighbours instead. A symbol beyond U+FFFF, such as an emoji, is a word.
"""

import functools
import unicodedata

import numpy as np

from streamml.core.arrays import Array, read_only
from streamml.core.jit import helper, kernel, lean_kernel
from streamml.features.strings import Strings, distinct_keys, hash_strings

_SEPARATOR, _LETTER, _UNSPACED, _SYMBOL = range(4)
# Thai and Lao, Myanmar, Khmer, kana, and Han.
_UNSPACED_RANGES = ((0xE00, 0xF00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3040, 0x3100), (0x3400, 0xA000))


def split_words(texts: Strings) -> tuple[Strings, Array]:
    """All the texts' words, and where each text's words start among them.

    >>> split_words(Strings.from_texts(["Meeting:30 | ÉTÉ", "中文"]))[0].to_texts()
    ['meeting', '30', 'été', '中', '中文', '文']
    """
    data, offsets, starts = _split(texts.data, texts.offsets, _characters())
    return Strings(read_only(data), offsets), starts


def count_words(text: str, seed: int) -> tuple[list[int], list[float]]:
    """The keys of one text's distinct words, and their counts."""
    keys, counts = _count_words(
        np.frombuffer(text.encode(errors="surrogatepass"), np.uint8), seed, _characters()
    )
    return keys.tolist(), counts.tolist()


@functools.cache
def _characters() -> Array:
    """For each code point below 65,536: its class in the high half, and its lower case in the low half."""
    characters = list(map(chr, range(0x10000)))
    lower = np.array([ord(character.lower()[0]) for character in characters], np.int32)
    classes = np.array([unicodedata.category(character)[0] in "LNM" for character in characters], np.int32)
    for start, end in _UNSPACED_RANGES:
        classes[start:end] *= _UNSPACED
    return classes << 16 | lower


@kernel
def _split(data: Array, offsets: Array, characters: Array) -> tuple[Array, Array, Array]:
    size = offsets[-1] - offsets[0]
    # A character is written at most three times, and lower case is at most half as long again.
    letters, ends = np.empty(3 * size + 4, np.uint8), np.empty(size + 2, np.int64)
    starts = np.empty(len(offsets), np.int64)
    n_words = _write_words(data, offsets, characters, letters, ends, starts)
    return letters[: ends[n_words]], ends[: n_words + 1], starts


@lean_kernel
def _write_words(
    data: Array, offsets: Array, characters: Array, letters: Array, ends: Array, starts: Array
) -> int:
    ends[0] = n_words = written = 0
    for row in range(len(offsets) - 1):
        starts[row] = n_words
        at, end, neighbour = offsets[row], offsets[row + 1], 0
        while at <= end:
            kind, code, length = _character_at(data, at, end, characters)
            at += length
            if kind == _LETTER:
                written, neighbour = _append(letters, written, code), 0
                continue
            if written > ends[n_words]:
                n_words += 1
                ends[n_words] = written
            if kind == _UNSPACED and neighbour:
                n_words += 1
                written = ends[n_words] = _append(letters, _append(letters, written, neighbour), code)
            if kind != _SEPARATOR:
                n_words += 1
                written = ends[n_words] = _append(letters, written, code)
            neighbour = code if kind == _UNSPACED else 0
    starts[-1] = n_words
    return n_words


@kernel
def _count_words(data: Array, seed: int, characters: Array) -> tuple[Array, Array]:
    offsets = np.zeros(2, np.int64)
    offsets[1] = len(data)
    letters, ends, starts = _split(data, offsets, characters)
    keys = np.empty(len(ends) - 1)
    hash_strings(letters, ends, seed, keys)
    return distinct_keys(keys, starts, 0)[1:3]


@helper
def _character_at(data: Array, at: int, end: int, characters: Array) -> tuple[int, int, int]:
    """The class, lower-case code point and length of a UTF-8 character. Stray bytes separate words."""
    code, length = int(np.int64(data[np.uint64(at)])) if at < end else 0, 1
    if code >= 0x80:
        length = 2 if code < 0xE0 else 3 if code < 0xF0 else 4
        if code < 0xC2 or code > 0xF4 or at + length > end:
            return _SEPARATOR, 0, 1
        code &= 0xFF >> (length + 1)
        for index in range(at + 1, at + length):
            if data[index] & 0xC0 != 0x80:
                return _SEPARATOR, 0, 1
            code = code << 6 | int(np.int64(data[index])) & 0x3F
        if code > 0xFFFF:
            return _SYMBOL if code <= 0x10FFFF else _SEPARATOR, code, length
    entry = int(np.int64(characters[np.uint64(code)]))
    return entry >> 16, entry & 0xFFFF, length


@helper
def _append(letters: Array, at: int, code: int) -> int:
    if code < 0x80:
        letters[np.uint64(at)] = code
        return at + 1
    length = 2 if code < 0x800 else 3 if code < 0x10000 else 4
    letters[at] = (0xF00 >> length) & 0xFF | code >> (6 * (length - 1))
    for index in range(1, length):
        letters[at + index] = 0x80 | code >> (6 * (length - 1 - index)) & 0x3F
    return at + length
