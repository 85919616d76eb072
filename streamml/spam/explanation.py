"""From hashed features back to the pieces of a message that a person can read."""

import bisect
import re
import string
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamml.features.rows import Rows
from streamml.spam.learner import Learner
from streamml.spam.mail import Document
from streamml.spam.passages import cut_passages

INTERCEPT = "(intercept)"
_HAN = "\u3040-\u30ff\u3400-\u9fff"
# A word spelled out with spaces, a few characters of a script without spaces, or whatever spaces enclose.
_PIECE = re.compile(rf"(?:[^\W\d{_HAN}] ){{3,30}}[^\W\d{_HAN}]\b|[{_HAN}]{{1,4}}|[^\s{_HAN}]{{1,60}}")


class Piece(NamedTuple):
    """A piece of a message, and what it adds to the log odds of spam: for everyone, and for this user."""

    text: str
    shared: float
    personal: float

    @property
    def total(self) -> float:
        return self.shared + self.personal


def explain(learner: Learner, document: Document, user: str, scale: float) -> list[Piece]:
    """The pieces of the headers and of the deciding passage, largest first."""
    message = cut_passages([document], [user])
    scored, starts = learner.score(message), message.rows.starts
    shares: dict[str, list[float]] = {}
    for row, text in ((0, document.headers), (scored.joint_row, document.body)):
        names = list(_names(text, message.places[starts[row] : starts[row + 1]].tolist(), row == 0))
        for part, copy in enumerate(
            (row, row + scored.size) if learner.has_weights(message.users)[0] else (row,)
        ):
            each_entry = Rows(np.arange(starts[copy], starts[copy + 1] + 1), *message.rows[1:])
            for name, share in zip(names, learner.linear.sums(each_entry).tolist(), strict=True):
                shares.setdefault(name, [0.0, 0.0])[part] += scale * share
    return sorted(
        (Piece(name, *parts) for name, parts in shares.items()), key=lambda piece: -abs(piece.total)
    )


def _names(text: str, places: list[int], in_headers: bool) -> Iterator[str]:
    pieces = list(_PIECE.finditer(text, 0, max(places, default=0) + 64))
    piece_starts = [piece.start() for piece in pieces]
    for place in places:
        if place < 0:
            yield INTERCEPT
            continue
        piece = pieces[bisect.bisect(piece_starts, place) - 1][0].lower()
        name = (piece.strip(string.punctuation) or piece).encode(errors="replace").decode()
        header = text[text.rfind("\n", 0, place) + 1 :].partition(":")[0] if in_headers else ""
        yield name if not header else f"{header}:" if name == header else f"{header}: {name}"
