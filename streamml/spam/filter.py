"""The personalised spam filter."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
import pyarrow as pa

from streamml.base.frames import series_like
from streamml.base.protocol import LEARN, PREDICT, Encoded, Events
from streamml.base.supervised import BinaryClassifier
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part
from streamml.features.batches import Batch, blocks
from streamml.spam import explanation
from streamml.spam.inputs import Mail, read_batch, read_row
from streamml.spam.learner import NO_EVIDENCE, Learner
from streamml.spam.mail import Document
from streamml.spam.passages import Passages, cut_passages, in_blocks
from streamml.spam.verdicts import REQUIRED_POINTS, Verdict

LOG_ODDS = 5.0  # at the margin
MAX_WEIGHT = 1e6


class SpamFilter(BinaryClassifier):
    """One spam filter for any number of users, in fixed memory (Weinberger et al. 2009).

    Each feature is hashed twice into one table, once globally and once with the user, and the score
    is `<phi_0(x) + phi_u(x), w>`. A row is `{"message": raw bytes, "user": ...}` for mail or
    `{"text": ..., "user": ...}` for anything else; the user is optional. Teaching a message twice
    counts once, and teaching it with the other label reverses the verdict.

    Parameters
    ----------
    bits
        The table has `2 ** bits` weights.
    flagged_ham
        The threshold follows the scores of taught ham, so that at most this share of ham is flagged.

    Examples
    --------
    >>> model = SpamFilter()
    >>> model.classify_one({"text": "cheap pills"}).label
    'unsure'
    >>> for number in range(50):
    ...     model.learn_one({"text": f"cheap pills, only ${number}!", "user": "a"}, "spam")
    ...     model.learn_one({"text": f"lunch in room {number}?", "user": "b"}, "ham")
    >>> model.classify_one({"text": "cheap p.i.l.l.s!", "user": "c"}).label
    'spam'
    """

    _parts = {"_learner": Part(), "journaled": Part()}

    def __init__(self, bits: int = 22, flagged_ham: float = 0.01) -> None:
        super().__init__()
        require(0 < flagged_ham < 1, f"flagged_ham must be a share between 0 and 1, not {flagged_ham}")
        self._learner = Learner(bits)
        self.bits, self.flagged_ham = self._learner.bits, float(flagged_ham)
        self.journaled = 0  # the last record of a `Store`'s journal that this state holds

    def classify_one(self, x: Mapping[Any, Any]) -> Verdict:
        """The verdict "spam", "ham" or "unsure", with its probability."""
        return self.judge(self._encode_one(x)[0])[0]

    def classify_many(self, X: Any) -> list[Verdict]:
        with self._lock:
            return [
                verdict
                for _, encoded in self._encode_blocks(blocks(X))
                for verdict in self.judge(cast(Mail, encoded.data))
            ]

    def predict_one(self, x: Mapping[Any, Any], **kwargs: Any) -> bool:
        """Whether the verdict is "spam"."""
        return self.classify_one(x).is_spam

    def predict_many(self, X: Any) -> Any:
        return series_like(X, np.array([verdict.is_spam for verdict in self.classify_many(X)], bool))

    def forget_one(self, x: Mapping[Any, Any]) -> bool:
        """Take back this user's lesson about the message. Returns whether there was one."""
        return self.teach(self._encode_one(x)[0], [None])[0]

    def explain(self, x: Mapping[Any, Any]) -> list[explanation.Piece]:
        """Readable pieces with their global and personal shares, which add up to the log odds of spam."""
        return self.explain_document(*read_row(x))

    def explain_one(self, x: Mapping[Any, Any]) -> dict[str, float]:
        """`explain` as named contributions, largest first."""
        document, user = read_row(x)
        pieces = self.explain_document(document, user)
        parts = [(piece.text, piece.shared) for piece in pieces]
        parts += [(f"{piece.text} for user={user}", piece.personal) for piece in pieces if user]
        return dict(sorted(parts, key=lambda part: -abs(part[1])))

    def describe(self) -> dict[str, Any]:
        with self._lock:
            learner = self._learner
            linear, (ham, spam) = learner.linear.describe(), learner.counts.tolist()
            threshold = float(_probability(learner.threshold(self.flagged_ham))) if learner.ready else None
            facts = {"ham_learned": ham, "spam_learned": spam, "threshold": threshold}
            return {
                **super().describe(),
                **facts,
                "slots": linear["slots"],
                "slots_used": linear["slots_used"],
            }

    @property
    def ready(self) -> bool:
        """Whether it has learned enough of both classes to give verdicts."""
        return self._learner.ready

    def judge(self, mail: Mail) -> list[Verdict]:
        """`classify_many` for mail that is already parsed."""
        with self._lock:
            return [verdict for block in in_blocks(*mail) for verdict in self._verdicts(block)]

    def teach(self, mail: Mail, labels: Sequence[bool | None]) -> list[bool]:
        """Learn parsed mail as spam (True) or ham (False), or forget it (None). Returns which was news."""
        with self._lock:
            return [
                self._learner.forget(message) if label is None else self._learner.teach(message, label)[1]
                for message, label in zip(_singly(mail), labels, strict=True)
            ]

    def explain_document(self, document: Document, user: str) -> list[explanation.Piece]:
        with self._lock:
            return explanation.explain(self._learner, document, user, LOG_ODDS)

    def encode(self, batch: Batch) -> Encoded:
        return Encoded(read_batch(batch).to_arrow(), {})

    def run(self, data: Any, events: Events) -> Array:
        given = Mail.from_arrow(data) if isinstance(data, pa.RecordBatch) else data
        rows, learning = events.rows.tolist(), (events.actions & LEARN > 0) & (events.w > 0)
        mail = Mail([given.documents[row] for row in rows], [given.users[row] for row in rows])
        with self._lock:
            learner = self._learner
            if learning.any():
                steps = zip(
                    _singly(mail), learning.tolist(), events.y.tolist(), events.w.tolist(), strict=True
                )
                scores = np.array([self._step(*step) for step in steps])
            else:
                scores = np.concatenate([np.empty(0), *map(learner.scores, in_blocks(*mail))])
        return _probability(scores)[:, None]  # type: ignore[no-any-return]

    def _step(self, message: Passages, learning: bool, y: float, w: float) -> float:
        if learning:
            return self._learner.teach(message, y == 1, min(w, MAX_WEIGHT))[0]
        return self._learner.score(message).joint

    def _run_one(
        self, data: Any, action: int, y: float, w: float, classes: Sequence[Hashable]
    ) -> Sequence[float]:
        return [float(_probability(self._step(cut_passages(*data), action != PREDICT, y, w)))]

    def _encode(self, batch: Batch) -> Encoded:
        return Encoded(read_batch(batch), {})

    def _encode_one(self, x: Mapping[Any, Any]) -> tuple[Mail, None]:
        document, user = read_row(x)
        return Mail([document], [user]), None

    def _verdicts(self, passages: Passages) -> Iterator[Verdict]:
        learner = self._learner
        scores = learner.scores(passages)
        threshold = learner.threshold(self.flagged_ham) if learner.ready else None
        columns = scores.tolist(), _probability(scores).tolist(), learner.taught(passages).tolist()
        for score, probability, taught in zip(*columns, strict=True):
            if threshold is None:
                yield Verdict("unsure", probability, 0.0, False)
                continue
            points = round(REQUIRED_POINTS + LOG_ODDS * (score - threshold), 1)
            if taught > 0 or (not taught and score > threshold):
                yield Verdict("spam", probability, max(points, REQUIRED_POINTS), bool(taught))
            else:
                label = "ham" if taught or score < -NO_EVIDENCE else "unsure"
                yield Verdict(label, probability, min(points, REQUIRED_POINTS - 0.1), bool(taught))


def _singly(mail: Mail) -> Iterator[Passages]:
    return (block.only(index) for block in in_blocks(*mail) for index in range(len(block.counts)))


def _probability(score: Any) -> Any:
    return 1.0 / (1.0 + np.exp(np.minimum(-LOG_ODDS * score, 700.0)))
