"""Simulated users who disagree about what spam is.

Every message is about one topic. Most topics are spam or ham for everyone. The rest are newsletters: each
user gets three of them, and has a fixed opinion of each. A newsletter always ends in the same words.
A few users give many labels, and most give one.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

SPAM_TOPICS, HAM_TOPICS, NEWSLETTERS = 300, 300, 60
SHARES = (0.45, 0.4, 0.15)  # of the mail, in that order
VOCABULARY, TOPIC_WORDS, WORDS, FOOTER = 50_000, 40, 16, 6
WRONG_LABELS = 0.005


class Messages(NamedTuple):
    table: pa.Table  # "text" and "user"
    is_spam: np.ndarray
    users: np.ndarray


class Population:
    def __init__(self, n_users: int, seed: int = 0) -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.n_users = n_users
        letters = rng.integers(ord("a"), ord("z") + 1, (VOCABULARY, 6), np.uint8)
        self.words = letters.view("S6").ravel().astype(str).astype(object)
        self.topics = rng.integers(VOCABULARY, size=(SPAM_TOPICS + HAM_TOPICS + NEWSLETTERS, TOPIC_WORDS))
        self.subscriptions = rng.integers(NEWSLETTERS, size=(n_users, 3))
        self.dislikes = rng.random((n_users, 3)) < 0.5

    def labellers(self, n_labels: int) -> np.ndarray:
        """Who gives each label, in order: every user one, and the rest by Zipf's law."""
        weights = 1 / np.arange(50, self.n_users + 50)
        more = self.rng.choice(self.n_users, n_labels - self.n_users, p=weights / weights.sum())
        return self.rng.permutation(np.concatenate([np.arange(self.n_users), more]))

    def mail_for(self, users: np.ndarray, mislabelled: bool = False) -> Messages:
        """One message for each. A user past `n_users` is new, with the tastes of an old one."""
        rng, n = self.rng, len(users)
        kind, which = rng.choice(3, n, p=SHARES), (users % self.n_users, rng.integers(3, size=n))
        choices = [rng.integers(SPAM_TOPICS, size=n), SPAM_TOPICS + rng.integers(HAM_TOPICS, size=n)]
        topic = np.choose(kind, [*choices, SPAM_TOPICS + HAM_TOPICS + self.subscriptions[which]])
        is_spam = np.where(kind == 2, self.dislikes[which], kind == 0)
        on_topic = self.topics[topic[:, None], rng.zipf(1.3, (n, WORDS)) % TOPIC_WORDS]
        words = np.where(rng.random((n, WORDS)) < 0.6, on_topic, rng.zipf(1.2, (n, WORDS)) % VOCABULARY)
        words[kind == 2, -FOOTER:] = self.topics[topic[kind == 2], -FOOTER:]
        table = pa.table({"text": [" ".join(self.words[row]) for row in words], "user": users})
        return Messages(table, is_spam ^ (rng.random(n) < WRONG_LABELS * mislabelled), users)
