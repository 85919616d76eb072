"""From documents to Rows: one for the headers and one for each passage, globally and for the user.

A row is the set of its tokens, their families and their neighbouring pairs, scaled to a fixed length.
A message scores as its headers plus its most spam-like passage, so harmless text cannot outweigh spam.
Global keys are even and personal ones odd, so that no number of users can crowd the global weights.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import mmh3
import numpy as np

from streamml.core.arrays import Array
from streamml.core.jit import helper, lean_kernel
from streamml.features.hashing import LOW_32, mix
from streamml.features.rows import Rows, starts_from_lengths
from streamml.spam.mail import Document
from streamml.spam.tokens import split_tokens

PASSAGE = 600  # tokens, at most; a row has up to three entries for each
EDGE = 100  # the first and the last tokens of a longer text are passages of their own too
HEADER_LENGTH, EDGE_LENGTH = 0.8, 0.7  # of their rows; a passage's is 1
_DAMPING = 10.0  # keeps the few tokens of a very short text from counting for too much
_BLOCK_CHARACTERS = 1 << 18  # keeps a block's rows in the processor's cache
_SEEN_SLOTS = 1 << 13
_WORD, _FAMILY, _CONSTANT = range(1, 4)
_QUOTE = ord(">")  # left out of digests: mboxes put it before "From ", and not all in the same way


class Passages(NamedTuple):
    """Message `i` has the rows from `firsts[i]`: headers, `counts[i]` passages, then its user's copies."""

    rows: Rows
    firsts: Array
    counts: Array
    users: Array  # uint64, 0 for none
    digests: Array  # uint64, equal for copies of a message
    places: Array  # int32: for each global entry, where in its text the token starts that it came from

    def only(self, index: int) -> "Passages":
        """One message, without copying."""
        first, end = self.firsts[index : index + 2].tolist()
        one = slice(index, index + 1)
        rows = Rows(self.rows.starts[first : end + 1], *self.rows[1:])
        firsts = np.array([0, end - first])
        return Passages(rows, firsts, self.counts[one], self.users[one], self.digests[one], self.places)


def cut_passages(documents: Sequence[Document], users: Sequence[str]) -> Passages:
    """An empty name means no user."""
    tokens = split_tokens([text for document in documents for text in document[:2]])
    user_keys = np.array([_key(user) | 1 if user else 0 for user in users], np.uint64)
    digests = np.array([_key(document.identity) for document in documents], np.uint64)
    n_tokens = np.diff(tokens.firsts)[1::2]
    counts = np.maximum(-(-n_tokens // PASSAGE), 1) + 2 * (n_tokens > 3 * EDGE)
    firsts = starts_from_lengths((1 + counts) << (user_keys > 0))
    size = 3 * (len(tokens.keys) + len(documents) * (2 * EDGE + 1)) * (1 + any(users))
    rows = Rows(
        np.zeros(firsts[-1] + 1, np.int64),
        np.empty(size, np.uint32),
        np.empty(size),
        np.zeros(size, np.uint8),
    )
    places, seen = np.empty(size, np.int32), np.zeros(_SEEN_SLOTS, np.int64)
    _fill(
        *tokens, firsts, counts, user_keys.view(np.uint32), digests.view(np.uint32), *rows[:3], places, seen
    )
    return Passages(rows, firsts, counts, user_keys, digests, places)


def in_blocks(documents: Sequence[Document], users: Sequence[str]) -> Iterator[Passages]:
    """`cut_passages` for a few documents at a time, so that memory stays flat."""
    start = size = 0
    for end, document in enumerate(documents, 1):
        size += len(document.headers) + len(document.body) + EDGE
        if size >= _BLOCK_CHARACTERS or end == len(documents):
            yield cut_passages(documents[start:end], users[start:end])
            start, size = end, 0


def _key(text: str) -> int:
    return mmh3.mmh3_x64_128_utupledigest(text.encode(errors="surrogatepass"))[0]


@lean_kernel
def _fill(
    text_firsts: Array,
    words: Array,
    families: Array,
    token_starts: Array,
    firsts: Array,
    counts: Array,
    users: Array,
    digests: Array,
    starts: Array,
    keys: Array,
    values: Array,
    places: Array,
    seen: Array,
) -> None:
    """`users` and `digests` hold two 32-bit halves for each message."""
    used = 0
    for message in range(len(counts)):
        head, body, end = text_firsts[2 * message], text_firsts[2 * message + 1], text_firsts[2 * message + 2]
        first, n_rows = firsts[message], 1 + counts[message]
        for index in range(n_rows):
            row, seed = first + index, 16 * (index == 0)
            start, stop = _span(head, body, end, index)
            if index == 0:  # the intercept, which each user has a copy of too
                used = _add(mix(0, _CONSTANT), -1, row, used, keys, places, seen)
            previous = 0
            for token in range(start, stop):
                at = np.uint64(token)
                word, family, place = int(np.int64(words[at])), int(np.int64(families[at])), token_starts[at]
                key = mix(word, _WORD + seed)
                used = _add(key, place, row, used, keys, places, seen)
                # Without a family this repeats the word's key, which is cheaper than a branch.
                related = mix(family, _FAMILY + seed)
                used = _add(related if family else key, place, row, used, keys, places, seen)
                used = _add(mix(word, previous), place, row, used, keys, places, seen)
                previous = key
            starts[row + 1] = used
            length = (
                HEADER_LENGTH if index == 0 else EDGE_LENGTH if stop - start == EDGE < end - body else 1.0
            )
            values[starts[row] : used] = length / math.sqrt(used - starts[row] + _DAMPING)
        _digest(words, body, end, digests, 2 * message)
        if firsts[message + 1] > first + n_rows:
            low, high = int(np.int64(users[2 * message])), int(np.int64(users[2 * message + 1]))
            size = used - starts[first]
            for entry in range(starts[first], used):
                own, shared = np.uint64(entry + size), np.uint64(entry)
                keys[own], values[own] = mix(int(np.int64(keys[shared])) ^ high, low) | 1, values[shared]
            for row in range(first + 1, first + n_rows + 1):
                starts[row + n_rows] = starts[row] + size
            used += size


@helper
def _span(head: int, body: int, end: int, index: int) -> tuple[int, int]:
    """The tokens of a message's row: the headers, passages of equal length, then the two edges."""
    n_passages = max(-(-(end - body) // PASSAGE), 1)
    if index == 0:
        return head, min(body, head + 2 * PASSAGE)
    if index > n_passages:
        return (body, body + EDGE) if index == n_passages + 1 else (end - EDGE, end)
    return body + (end - body) * (index - 1) // n_passages, body + (end - body) * index // n_passages


@helper
def _add(key: int, place: int, row: int, used: int, keys: Array, places: Array, seen: Array) -> int:
    """Append a key unless the row has it. `seen` is only a cache: now and then a repeat counts twice."""
    slot, mark = np.uint64(key & (_SEEN_SLOTS - 1)), (row + 1) << 32 | key
    keys[np.uint64(used)], places[np.uint64(used)] = key & ~1, place
    is_new = seen[slot] != mark
    seen[slot] = mark
    return used + int(is_new)


@helper
def _digest(words: Array, start: int, end: int, digests: Array, at: int) -> None:
    low, high = int(np.int64(digests[at])), int(np.int64(digests[at + 1]))
    for token in range(start, end):
        word = int(np.int64(words[np.uint64(token)]))
        if word == _QUOTE:
            continue
        low, high = (low * 0x2545F491 + word) & LOW_32, ((high ^ high >> 13) * 0x2C1B3C6D + word) & LOW_32
    digests[at], digests[at + 1] = mix(low, high), mix(high, low)
