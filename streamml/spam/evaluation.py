"""The online test of the TREC spam track: score each message, then learn it."""

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from streamml.core.errors import require
from streamml.spam.mailboxes import CHUNK, Stored, parsing

if TYPE_CHECKING:
    from streamml.core.arrays import Array


class Index(NamedTuple):
    messages: list[Stored]
    labels: list[bool]
    users: list[str]


def read_index(path: str | os.PathLike[str]) -> Index:
    """Read lines of `ham|spam PATH [USER]`, whose paths are relative to the index."""
    index, folder = Index([], [], []), Path(path).parent
    lines = Path(path).read_text("utf-8-sig", "surrogateescape").splitlines()
    for number, line in enumerate(lines, 1):
        if not (fields := line.split()) or fields[0].startswith("#"):
            continue
        label, place = fields[0].lower(), f"{path}, line {number}"
        require(label in ("ham", "spam") and len(fields) in (2, 3), f"{place} is not `ham|spam PATH [USER]`")
        file = f"{folder}/{fields[1]}" if fields[1][0] != "/" else fields[1]
        require("\0" not in file and Path(file).is_file(), f"{place}: there is no file {file}")
        index.messages.append(Stored(fields[1], file))
        index.labels.append(label == "spam")
        index.users.append(fields[2] if len(fields) == 3 else "")
    require(index.messages, f"{path} lists no messages")
    return index


def online_scores(index: Index, with_users: bool = True, **settings: Any) -> "Array":
    """Each message's probability of spam by a filter that learned only those before it."""
    with parsing(index.messages) as chunks:
        import numpy as np

        from streamml.base.protocol import PREDICT_THEN_LEARN, Events
        from streamml.spam.filter import SpamFilter
        from streamml.spam.inputs import Mail, user_name

        model, scores = SpamFilter(**settings), []
        users = [user_name(user) if with_users else "" for user in index.users]
        for number, documents in enumerate(chunks):
            rows = slice(number * CHUNK, (number + 1) * CHUNK)
            events = Events.each_row(PREDICT_THEN_LEARN, np.array(index.labels[rows], float))
            scores.append(model.run(Mail(documents, users[rows]), events)[:, 0])
    return np.concatenate(scores)


def measures(scores: "Array", labels: Any) -> dict[str, float]:
    """Exact figures, in percent. They are NaN unless both classes occur."""
    import numpy as np

    is_spam = np.asarray(labels, bool)
    ham, spam = np.sort(scores[~is_spam]), scores[is_spam]
    names = ("one_minus_auc_percent", "spam_missed_percent_at_1", "spam_missed_percent_at_0.1")
    if not (len(ham) and len(spam)):
        return dict.fromkeys(names, math.nan)
    ham_below = (np.searchsorted(ham, spam, "left") + np.searchsorted(ham, spam, "right")) / 2
    missed = [(spam <= ham[-1 - len(ham) // one_in]).mean() for one_in in (100, 1000)]
    shares = (1 - ham_below.mean() / len(ham), *missed)
    return {name: 100 * float(share) for name, share in zip(names, shares, strict=True)}
