"""How lessons move the weights. Scores here are margins: lessons aim at +1 for spam and -1 for ham."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.state import Part, Stateful
from streamml.features.rows import Rows
from streamml.spam.margins import MAX_STEPS, NEAR, Margins
from streamml.spam.memory import Examples, LatestScores, Ledger
from streamml.spam.passages import Passages
from streamml.spam.scored import Scored

MIN_LESSONS = 20  # of each class, before there are verdicts
REHEARSED = 8
PERSONAL_MARGIN = 0.7  # a user's weights move only below it: each step is noise in other users' slots
_USER_FLAGS = 1 << 22
# A user runs up a debt by contradicting the global model: the square of its confidence each time.
FREE_DEBT, SILENCING_DEBT, MAX_DEBT = 2.0, 4.0, 20.0
REPAYMENT = 0.05  # for each lesson that agrees with the global model
DEBT_HALF_LIFE = 2000  # in other users' lessons
NO_EVIDENCE = 0.1  # unfamiliar text scores near 0, and is never flagged, however easy the ham was


class _Entry(NamedTuple):
    """What the ledger keeps of a lesson."""

    side: float
    global_gain: float  # how far it moved the message's own score
    personal_gain: float


class Learner(Stateful):
    """One table of weights, on the shared linear kernel. The owner holds its lock around every call.

    The global weights learn from the global score alone, so they are a whole filter for a new user.
    A user's weights learn what is left over. Both stop at the margin, as a support vector machine does.
    """

    _parts = dict.fromkeys(
        ("linear", "counts", "_users", "_lessons", "_debts", "_ham", "_spam", "_probes", "_ham_scores"),
        Part(),
    )

    def __init__(self, bits: int) -> None:
        self.linear = Margins(bits)
        self.bits = self.linear.bits
        self.counts = np.zeros(2, np.int64)  # lessons of ham and of spam
        self._users = np.zeros(_USER_FLAGS, bool)  # hashed: who has weights; all others skip that noise
        self._lessons = Ledger(19, len(_Entry._fields))
        self._debts = Ledger(16, 2)
        # Without rehearsal, a folder of spam and then a folder of ham would make everything look like ham.
        self._ham, self._spam = Examples(512), Examples(512)
        self._probes = Examples(256)  # ham that no weight was ever moved for
        self._ham_scores = LatestScores(20_000)  # each from before its lesson
        self._thresholds: dict[float, float] = {}

    @property
    def ready(self) -> bool:
        return bool(min(self.counts.tolist()) >= MIN_LESSONS)

    def threshold(self, rate: float) -> float:
        """The score that at most this share of ham exceeds, by the stricter of two estimates.

        Recent ham's scores are the fair one, but they go stale while only spam is taught. Probes do not.
        """
        if rate not in self._thresholds:
            # About twenty scores above the threshold are enough; older ones describe a weaker filter.
            recent = self._ham_scores.latest(math.ceil(20 / rate))
            probes = self.linear.sums(self._probes.draw(self._probes.size))
            limits = [_exceeded_by(rate, scores) for scores in (recent, probes)]
            self._thresholds[rate] = max(*limits, NO_EVIDENCE)
        return self._thresholds[rate]

    def scores(self, passages: Passages) -> Array:
        """Each message's score for its user."""
        sums, counts, firsts = self.linear.sums(passages.rows), passages.counts, passages.firsts[:-1]
        # Lay the messages' global rows end to end, each with its personal copy added.
        sizes = counts + 1
        heads = np.cumsum(sizes) - sizes
        rows = np.arange(sizes.sum()) + np.repeat(firsts - heads, sizes)
        personal = np.repeat(sizes * self.has_weights(passages.users), sizes)
        joint = sums[rows] + sums[rows + personal] * (personal > 0)
        headers, joint[heads] = joint[heads], -np.inf
        return headers + np.maximum.reduceat(joint, heads)  # type: ignore[no-any-return]

    def score(self, message: Passages) -> Scored:
        rows, size = message.rows, int(message.counts[0]) + 1
        used = rows if self.has_weights(int(message.users[0])) else Rows(rows.starts[: size + 1], *rows[1:])
        return Scored(rows, size, self.linear.sums(used))

    def has_weights(self, users: Any) -> Any:
        return (users > 0) & self._users[(users >> 1) % _USER_FLAGS]

    def taught(self, passages: Passages) -> Array:
        """+1 or -1 for messages that were taught as spam or ham, by their user or else by no user; or 0."""
        own = self._lessons.first_numbers(passages.digests ^ passages.users)
        return np.where(own, own, self._lessons.first_numbers(passages.digests))

    def teach(self, message: Passages, is_spam: bool, weight: float = 1.0) -> tuple[float, bool]:
        """Returns the score before the lesson, and whether the lesson was news."""
        user, side = int(message.users[0]), 1.0 if is_spam else -1.0
        lesson, view = int(message.digests[0]) ^ user, self.score(message)
        before, known = view.joint, self._lessons.get(lesson)
        if known and known[0] == side:
            return before, False
        if known:
            self.forget(message)
            view = self.score(message)
        self._thresholds.clear()
        trust = self._trust(user, side * view.shared)
        if trust == 1:
            is_probe = not is_spam and view.shared <= -1 and self.counts[0] % 2
            examples = self._probes if is_probe else self._spam if is_spam else self._ham
            examples.add(lesson, message.rows, view.shared_row)
            if self.ready and not is_spam and not known:
                self._ham_scores.add(before)
        self.counts[int(is_spam)] += 1
        gains = [0.0, 0.0]
        if trust and side * view.shared < 1:
            gains[0] = self.linear.step(view.global_row(), side, weight * trust)
            self._rehearse(is_spam, weight * trust)
        if user and (known or side * view.joint < PERSONAL_MARGIN):
            self._users[(user >> 1) % _USER_FLAGS] = True
            gains[1] = self.linear.step(view.personal_row(), side - view.shared_in_joint, weight)
        if known:
            gains[bool(user)] += self._insist(message, side)
        self._lessons.put(lesson, _Entry(side, *gains))
        return before, True

    def forget(self, message: Passages) -> bool:
        """Take a lesson back, as far as its own score goes. Returns whether there was one."""
        lesson = int(message.digests[0] ^ message.users[0])
        if not (known := self._lessons.get(lesson)):
            return False
        entry, view = _Entry(*known), self.score(message)
        self._lessons.remove(lesson)
        self._thresholds.clear()
        for examples in (self._ham, self._spam, self._probes):
            examples.remove(lesson)
        self.counts[int(entry.side > 0)] -= 1
        for gain, find_row in (
            (entry.global_gain, view.global_row),
            (entry.personal_gain * self.has_weights(int(message.users[0])), view.personal_row),
        ):
            if gain:
                self.linear.shift(find_row(), -gain)
        return True

    def _insist(self, message: Passages, side: float) -> float:
        """A changed mind is meant: the user's weights, or without one the global ones, go to the margin."""
        start = view = self.score(message)
        for _ in range(MAX_STEPS):
            if side * view.joint >= 1 - 2 * NEAR:
                break
            if message.users[0]:
                self.linear.step(view.personal_row(), side - view.shared_in_joint)
            else:
                self.linear.step(view.global_row(), side)
            view = self.score(message)
        return view.joint - start.joint

    def _rehearse(self, is_spam: bool, weight: float) -> None:
        """After a step towards one class, learn again the worst of a few examples of the other."""
        examples, side = (self._ham, -1.0) if is_spam else (self._spam, 1.0)
        rows = examples.draw(REHEARSED, int(self.counts.sum()))
        margins = side * self.linear.sums(rows)
        if margins.min(initial=1) < 1:
            worst = margins.argmin()
            self.linear.step(Rows(rows.starts[worst : worst + 2], *rows[1:]), side, weight)

    def _trust(self, user: int, agreement: float) -> float:
        """The weight of a user's lesson in the global model, from 0 to 1."""
        if not (user and self.ready):
            return 1.0
        known, now = self._debts.get(user >> 1), int(self.counts.sum())
        debt = known[0] * 0.5 ** (max(now - known[1], 0) / DEBT_HALF_LIFE) if known else 0.0
        debt = min(debt + agreement**2, MAX_DEBT) if agreement < 0 else max(debt - REPAYMENT, 0.0)
        if debt:
            self._debts.put(user >> 1, (debt, now + 1))
        elif known:
            self._debts.remove(user >> 1)
        return min(max((SILENCING_DEBT - debt) / (SILENCING_DEBT - FREE_DEBT), 0.0), 1.0)

    def _restored(self) -> None:
        require((self.counts >= 0).all(), "the counts of lessons are negative")
        self._thresholds.clear()


def _exceeded_by(rate: float, scores: Array) -> float:
    """Among n + 1 exchangeable scores, the new one is in the top k with a chance of k / (n + 1).

    k is at least 2, so that one wrong label cannot switch a young filter off.
    """
    rank = max(math.floor(rate * (len(scores) + 1)), 2)
    return float(np.partition(scores, -rank)[-rank]) if len(scores) >= rank else -math.inf
