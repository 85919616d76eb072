"""A verdict, and how it is written into a message."""

import re
from typing import NamedTuple

REQUIRED_POINTS = 5.0  # SpamAssassin's default, which existing set-ups compare scores with
ENVELOPE = re.compile(rb"From (?![ \t]*:)[^\n]*\n")
_HEADERS_END = re.compile(rb"\n\r?\n")


class Verdict(NamedTuple):
    """`points` is the score on SpamAssassin's scale: 5.0 or more exactly when the label is "spam"."""

    label: str  # "spam", "ham" or "unsure"
    probability: float  # of spam, by the weights alone
    points: float
    taught: bool  # the label is what this very message was taught as

    @property
    def is_spam(self) -> bool:
        return self.label == "spam"

    @property
    def symbols(self) -> str:
        """What SpamAssassin would list as the rules that fired."""
        return f"STREAMML_{self.label.upper()}" + (",STREAMML_TAUGHT" if self.taught else "")


def stamp(raw: bytes, verdict: Verdict) -> bytes:
    """The message with X-Spam headers before its own, after any mbox "From " line. No other byte changes."""
    answer = "Yes" if verdict.is_spam else "No"
    lines = [
        *(["X-Spam-Flag: YES"] if verdict.is_spam else []),
        f"X-Spam-Status: {answer}, score={verdict.points:.1f} required={REQUIRED_POINTS} "
        f"tests={verdict.symbols}",
        f"X-Spam-Score: {verdict.points:.1f}",
        f"X-Spam-Level: {'*' * min(int(verdict.points), 50)}",
        f"X-Spam-Verdict: {verdict.label}, probability={verdict.probability:.4f}",
    ]
    start = envelope.end() if (envelope := ENVELOPE.match(raw)) else 0
    ending = "\r\n" if raw[: raw.find(b"\n", start) + 1].endswith(b"\r\n") else "\n"
    return b"".join([raw[:start], "".join(line + ending for line in lines).encode(), raw[start:]])


def header_block(raw: bytes) -> bytes:
    """A message's headers and the blank line after them."""
    end = _HEADERS_END.search(raw)
    return raw[: end.end()] if end else raw
