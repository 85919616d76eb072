"""What the spam commands read: mail and tables alike, as one stream of parsed messages."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from streamml.cli.output import warn
from streamml.core.errors import require
from streamml.spam.mailboxes import CHUNK, Stored, find_messages, parsing
from streamml.spam.tables import Columns, Texts, is_table, read_table

LABELS = {"spam": True, "ham": False, "forget": None}


@contextlib.contextmanager
def to_classify(sources: Sequence[str], user: str | None, columns: Columns) -> Iterator[Iterator[Texts]]:
    """Every message and row, mail first. Enter it before importing numba, as `parsing` asks."""
    messages = [message for source in sources if not is_table(source) for message in find_messages(source)]
    with parsing(messages) as chunks:
        tables = (_rows(source, user, columns, False) for source in sources if is_table(source))
        yield itertools.chain(_mail(messages, chunks, user, [None] * len(messages)), *tables)


@contextlib.contextmanager
def to_learn(
    named: Sequence[tuple[str, str | None]], user: str | None, columns: Columns
) -> Iterator[Iterator[Texts]]:
    """The same for sources with a key of `LABELS`, or None for a table that has its own labels.

    Mail sources are dealt evenly into one another, since a mix teaches more than one class after the other.
    """
    require(sum(source == "-" for source, _ in named) <= 1, "standard input can be read only once")
    dealt = []
    for source, kind in named:
        if not is_table(source):
            require(kind, f"say what {source} holds: --spam {source}, --ham {source}, or --as spam|ham")
            found = find_messages(source)
            if not found:
                warn(f"there are no messages in {source}")
            dealt += [
                ((at + 0.5) / len(found), message, LABELS[str(kind)]) for at, message in enumerate(found)
            ]
    dealt.sort(key=lambda item: item[0])
    messages = [message for _, message, _ in dealt]
    with parsing(messages) as chunks:
        tables = (_labelled_rows(source, kind, user, columns) for source, kind in named if is_table(source))
        yield itertools.chain(_mail(messages, chunks, user, [label for *_, label in dealt]), *tables)


def _mail(
    messages: Sequence[Stored], chunks: Iterator[Any], user: str | None, labels: list[bool | None]
) -> Iterator[Texts]:
    from streamml.spam.inputs import user_name

    for number, documents in enumerate(chunks):
        rows = slice(number * CHUNK, (number + 1) * CHUNK)
        names = [message.name for message in messages[rows]]
        yield Texts(names, documents, [user_name(user)] * len(names), labels[rows])


def _rows(source: str, user: str | None, columns: Columns, labelled: bool) -> Iterator[Texts]:
    from streamml.spam.inputs import user_name

    for texts in read_table(
        source, columns, labelled, lambda bad: warn(f"{bad.file}, line {bad.line} is skipped: {bad.reason}")
    ):
        yield texts if user is None else texts._replace(users=[user_name(user)] * len(texts.users))


def _labelled_rows(source: str, kind: str | None, user: str | None, columns: Columns) -> Iterator[Texts]:
    for texts in _rows(source, user, columns, kind is None):
        if kind is None:  # a row without a label is passed over, not forgotten
            kept = [label is not None for label in texts.labels]
            yield Texts._make(list(itertools.compress(column, kept)) for column in texts)
        else:
            yield texts._replace(labels=[LABELS[kind]] * len(texts.labels))
