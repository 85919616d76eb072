"""streamml topics"""

import contextlib
import time
from typing import Any

import click

from streamml.cli.options import given, options, sources
from streamml.cli.output import announce_compilation, print_json, print_table

_MODELS = click.Choice(["lda", "plsa", "hdp", "nmf", "lsa"], case_sensitive=False)


def register(app: click.Group) -> None:
    app.add_command(topics)


@click.command()
@sources
@options("text", required=("text",))
@click.option("--model", type=_MODELS, default="lda", help="By default lda; hdp finds the number of topics.")
@click.option("-k", type=click.IntRange(1), metavar="N", help="Topics (default 10); for hdp, the most (50).")
@click.option("--words", type=click.IntRange(1), default=10, metavar="N", help="Words shown for each topic.")
@click.option("--stop-words", metavar="A,B", help="Words to leave out. `english` (the default) is a list.")
@click.option("--max-words", type=int, metavar="N", help="The size of the vocabulary (default 100,000).")
@click.option("--seed", type=int, metavar="N", help="For another start.")
@click.option("--save", metavar="MODEL", help="Save the model.")
@options("encoding", "format", "rejects", "max-rejects", "json")
def topics(sources: tuple[str, ...], model: str, words: int, as_json: bool, **flags: Any) -> None:
    """Find what the texts in a column are about, and print each topic's words."""
    from streamml import Features, decomposition
    from streamml.core.errors import require
    from streamml.core.wording import counted
    from streamml.engine.job import Job

    started, settings = time.perf_counter(), _model_settings(flags)
    job = Job(sources, batch_size=8192, **given(flags))
    require(job.rejects != "-", "the topics need standard output to themselves; give --rejects a file")
    announce_compilation()
    learner = getattr(decomposition, model.upper())(features=Features(text=job.text), **settings)
    n_rows, n_rejected = _learn(job, learner)
    require(learner.vocabulary, f"{counted(n_rows, 'row')} had no words to learn; check --text")
    if job.save:
        learner.save(job.save)
    shares = learner.shares.tolist()
    found = [(topic, shares[topic], best) for topic, best in learner.top_words(words).items() if best]
    found.sort(key=lambda entry: -entry[1])
    if as_json:
        listed = [dict(zip(("topic", "share", "words"), entry, strict=True)) for entry in found]
        return print_json({"rows": n_rows, "rejected": n_rejected, "model": model, "topics": listed})
    rejected = f", {n_rejected:,} rejected" if n_rejected else ""
    print(f"{counted(n_rows, 'row')} in {time.perf_counter() - started:.1f} s{rejected}", end="\n\n")
    print_table(["topic", "share", "words"], [(topic, share, " ".join(best)) for topic, share, best in found])


def _model_settings(flags: dict[str, Any]) -> dict[str, Any]:
    """Take the model's own flags out of `flags`."""
    from streamml.features.stop_words import ENGLISH

    settings = {name: flags.pop(name) for name in ("stop_words", "max_words", "seed")}
    if settings["stop_words"] is not None:
        listed = [word.strip() for word in settings["stop_words"].split(",") if word.strip()]
        settings["stop_words"] = [
            one for word in listed for one in (ENGLISH if word == "english" else [word])
        ]
    settings["n_components"] = flags.pop("k")
    return {name: value for name, value in settings.items() if value is not None}


def _learn(job: Any, learner: Any) -> tuple[int, int]:
    """Learn the whole stream. Returns the counts of good and of bad rows."""
    from streamml.cli.running import Terminal
    from streamml.engine.intake import without_bad_rows
    from streamml.engine.scanning import scan

    def learn(batch: Any) -> dict[int, str]:
        return without_bad_rows(batch, learner.learn_many)[1] if batch.num_columns else {}

    with contextlib.closing(Terminal()) as terminal:
        counts = scan(job, {"columns": job.text, "text": job.text}, terminal, learn)
    learner.flush()
    return counts
