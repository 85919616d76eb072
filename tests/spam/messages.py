"""Small made-up mail, with a vocabulary for each class."""

import random

from streamml.spam import SpamFilter

SPAM_WORDS = "viagra cheap pills winner prize casino bonus offer free loan click unsubscribe".split()  # noqa: SIM905
HAM_WORDS = "meeting agenda report lunch budget review draft notes schedule project thanks team".split()  # noqa: SIM905
COMMON_WORDS = [f"common{letter}{other}" for letter in "abcdefgh" for other in "abcdefgh"]


def text(is_spam, seed, n_words=30):
    rng = random.Random(f"{is_spam} {seed}")
    own = SPAM_WORDS if is_spam else HAM_WORDS
    return " ".join(rng.choice(own if rng.random() < 0.6 else COMMON_WORDS) for _ in range(n_words))


def mail(is_spam, seed, body=None):
    headers = f"From: a@example.org\nMessage-ID: <{seed}@example.org>\nSubject: {text(is_spam, -seed, 3)}"
    return f"{headers}\n\n{text(is_spam, seed) if body is None else body}\n".encode()


def trained(n_messages=300, **settings):
    model, numbers = SpamFilter(**{"bits": 18} | settings), range(n_messages)
    model.learn_many([{"message": mail(n % 2 == 1, n)} for n in numbers], [n % 2 for n in numbers])
    return model
