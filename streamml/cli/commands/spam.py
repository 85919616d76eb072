"""streamml spam train|classify|explain|evaluate|serve"""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import click

from streamml.cli.options import given, options
from streamml.cli.output import print_json, print_table, say
from streamml.cli.spam_support import (
    columns_of,
    facts,
    open_filter,
    open_store,
    warn_unless_ready,
    write_scores,
    write_stamped,
)
from streamml.core.wording import printable

_model = click.option(
    "--model",
    metavar="FILE",
    envvar="STREAMML_SPAM_MODEL",
    default=lambda: str(Path(click.get_app_dir("streamml")) / "spam.sml"),
    help="The filter's file (default $STREAMML_SPAM_MODEL, or spam.sml in your settings folder).",
)
_flagged_ham = click.option(
    "--flagged-ham",
    metavar="SHARE",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Flag at most this share of ham (default 0.01).",
)
_sources = click.argument("sources", metavar="[SOURCE]...", nargs=-1)


def _reading(command: Any) -> Any:
    command = options("encoding", "json")(command)
    command = click.option("--user-column", metavar="COL", help="A table's users (default user).")(command)
    command = click.option("--text", metavar="COL", help="A table's texts (default text or message).")(
        command
    )
    return _model(click.option("--user", metavar="NAME", help="Whose mail this is.")(_sources(command)))


def register(app: click.Group) -> None:
    app.add_command(spam)


@click.group()
def spam() -> None:
    """A personalised spam filter for mail and short texts.

    A SOURCE is a message, an mbox, a Maildir, a folder, - for standard input, or a CSV or Parquet table.
    """


@spam.command()
@click.option("--spam", "spam_", metavar="SOURCE", multiple=True, help="Learn these as spam.")
@click.option("--ham", metavar="SOURCE", multiple=True, help="Learn these as ham.")
@click.option("--forget", metavar="SOURCE", multiple=True, help="Take back the lessons about these.")
@click.option("--as", "kind", type=click.Choice(["spam", "ham", "forget"]), help="The same for every SOURCE.")
@click.option("--label", metavar="COL", help="A table's labels (default label).")
@options("positive", "bits")
@_reading
def train(sources: tuple[str, ...], model: str, kind: str | None, as_json: bool, **flags: Any) -> None:
    """Teach the filter, creating it if need be. Runs may overlap, with each other and with a server."""
    from streamml.cli.spam_sources import to_learn

    named = [(source, kind) for source in sources or (["-"] if kind else [])]
    named += [(source, name.rstrip("_")) for name in ("spam_", "ham", "forget") for source in flags[name]]
    if not named:
        raise click.UsageError("Give --spam SOURCE, --ham SOURCE or a table with labels.")
    counts = Counter(spam=0, ham=0, forgotten=0, unchanged=0)
    os.umask(0o077)  # the file holds hashed words of private mail
    with (
        to_learn(named, flags["user"], columns_of(flags)) as stream,
        open_store(model, flags["bits"]).training() as learner,
    ):
        from streamml.spam.inputs import Mail

        for texts in stream:
            news = learner.teach(Mail(texts.documents, texts.users), texts.labels)
            outcomes = {True: "spam", False: "ham", None: "forgotten"}
            counts.update(
                outcomes[label] if new else "unchanged" for label, new in zip(texts.labels, news, strict=True)
            )
    if as_json:
        return print_json({**counts, "ready": learner.ready})
    print(
        "learned {spam:,} spam and {ham:,} ham; {forgotten:,} forgotten, {unchanged:,} unchanged".format(
            **counts
        )
    )
    warn_unless_ready(learner.ready, model)


@spam.command()
@click.option("--pass-through", "-p", is_flag=True, help="Print the message, with X-Spam headers added.")
@_flagged_ham
@_reading
def classify(sources: tuple[str, ...], model: str, pass_through: bool, as_json: bool, **flags: Any) -> None:
    """Print each message's verdict (spam, ham or unsure), probability of spam and name."""
    from streamml.cli.spam_sources import to_classify

    if pass_through:
        if as_json or len(sources) > 1:
            raise click.UsageError("--pass-through takes one message or mbox, and no --json.")
        return write_stamped(sources[0] if sources else "-", model, flags)
    results = []
    with to_classify(sources or ["-"], flags["user"], columns_of(flags)) as stream:
        from streamml.spam.inputs import Mail

        judge = open_filter(model, flags["flagged_ham"])
        for texts in stream:
            verdicts = zip(texts.names, judge.judge(Mail(texts.documents, texts.users)), strict=True)
            if as_json:
                results += [{"name": name, **facts(verdict)} for name, verdict in verdicts]
            else:
                lines = (
                    f"{v.label}\t{v.probability:.6f}\t{name if name.isprintable() else printable(name)}\n"
                    for name, v in verdicts
                )
                sys.stdout.write("".join(lines))
    if as_json:
        print_json({"messages": results})


@spam.command()
@click.option("--top", metavar="N", type=click.IntRange(1), default=15, help="Pieces to show (default 15).")
@_flagged_ham
@_reading
def explain(sources: tuple[str, ...], model: str, top: int, as_json: bool, **flags: Any) -> None:
    """Show the pieces of each message that count most, as global and personal log odds of spam."""
    from streamml.cli.spam_sources import to_classify

    results = []
    with to_classify(sources or ["-"], flags["user"], columns_of(flags)) as stream:
        from streamml.spam.inputs import Mail

        judge = open_filter(model, flags["flagged_ham"])
        for name, document, user, _ in (row for texts in stream for row in zip(*texts, strict=True)):
            verdict, pieces = judge.judge(Mail([document], [user]))[0], judge.explain_document(document, user)
            if as_json:
                shown = [{"text": p.text, "global": p.shared, "personal": p.personal} for p in pieces[:top]]
                results.append({"name": name, **facts(verdict), "pieces": shown})
                continue
            reason = ", as it was taught" if verdict.taught else ""
            print(f"{printable(name)}: {verdict.label}{reason} (probability {verdict.probability:.4f})\n")
            rest = [sum(piece[part] for piece in pieces[top:]) for part in (1, 2)]  # type: ignore[misc]
            print_table(
                ["piece", "global", "personal"],
                [*pieces[:top], *([("(the rest)", *rest)] if pieces[top:] else [])],
            )
            print()
    if as_json:
        print_json({"messages": results})


@spam.command()
@click.argument("index")
@click.option("--no-users", is_flag=True, help="Ignore the users: one global filter.")
@click.option(
    "--scores", "target", metavar="FILE", help="Write each message's score: .csv, .jsonl or .parquet."
)
@options("bits", "json")
def evaluate(index: str, no_users: bool, target: str | None, as_json: bool, **flags: Any) -> None:
    """Score each message of an index, then learn it. INDEX has lines of `ham|spam PATH [USER]`."""
    from streamml.spam.evaluation import measures, online_scores, read_index

    listed = read_index(index)
    if target and Path(target).exists() and Path(target).samefile(index):
        raise click.UsageError("--scores would overwrite the index.")
    scores = online_scores(listed, not no_users, **given(flags))
    if target:
        write_scores(target, listed, scores)
    n_spam, figures = sum(listed.labels), measures(scores, listed.labels)
    if as_json:
        return print_json({"messages": len(scores), "ham": len(scores) - n_spam, "spam": n_spam, **figures})
    names = ["(1-AUC)%", "% of spam missed at 1% flagged ham", "% of spam missed at 0.1% flagged ham"]
    counts = [("ham", len(scores) - n_spam), ("spam", n_spam)]
    print_table(["measure", "value"], [*counts, *zip(names, figures.values(), strict=True)])


@spam.command()
@_model
@click.option("--host", default="127.0.0.1", help="The address to listen on (default 127.0.0.1).")
@click.option("--port", type=click.IntRange(0, 65535), default=783, help="Default 783; 0 picks a free one.")
@click.option("--socket", metavar="PATH", help="Listen on this Unix socket instead.")
@click.option("--read-only", is_flag=True, help="Refuse TELL.")
@click.option("--no-users", is_flag=True, help="Ignore the User header: one global filter.")
@click.option("--max-size", metavar="BYTES", type=click.IntRange(1), help="Of a message (default 32 MiB).")
@click.option("--max-connections", metavar="N", type=click.IntRange(1), help="At once (default 128).")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, min_open=True),
    help="To send a request (default 30).",
)
@_flagged_ham
@options("bits")
def serve(
    model: str,
    host: str,
    port: int,
    socket: str | None,
    bits: int | None,
    flagged_ham: float | None,
    **flags: Any,
) -> None:
    """Answer SpamAssassin's spamd protocol, for spamc, Exim and milters."""
    from streamml.server.spamd import Policy, serve_spamd

    os.umask(0o077)
    serve_spamd(open_store(model, bits, flagged_ham), socket or (host, port), Policy(**given(flags)), say)
