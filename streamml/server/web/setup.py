"""From the flags of `streamml serve` to a new loop, and whether later flags agree with them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streamml.core.errors import require
from streamml.core.names import canonical
from streamml.engine import units
from streamml.engine.intake import Roles
from streamml.engine.job import Job, flag
from streamml.engine.join import Join
from streamml.engine.lineup import Lineup
from streamml.server.web.live_loop import LiveLoop, LiveScores

_DEFAULTS = {"wait": "1h", "unlabelled": "skip", "max_pending": units.MAX_PENDING, "keep_events": False}


def settle(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags in one spelling, with the defaults filled in. `wait` is in seconds."""
    own = {name: flags.get(name, default) for name, default in _DEFAULTS.items()}
    own["wait"] = units.microseconds(own["wait"], "--wait") / 1e6
    require(own["wait"] > 0, "--wait must be longer than 0")
    theirs = {name: value for name, value in flags.items() if name not in own}
    job = Job.of(theirs)
    settled = {name: getattr(job, name) for name in theirs} | own
    if job.from_:
        settled["from_"] = tuple(str(Path(path).resolve()) for path in job.from_)
    return settled


def check_unchanged(flags: Mapping[str, Any], saved: Mapping[str, Any], folder: Path) -> None:
    """A restart may leave out any flag, but change none."""
    now, before = settle(flags), {"model": () if saved.get("from_") else ("logistic",), **saved}
    changed = [flag(name) for name in flags if now[name] != before.get(name)]
    require(
        not changed,
        f"{folder} was started with another {' and '.join(changed)}; leave that out, or use a new folder",
    )


def new_loop(settings: Mapping[str, Any]) -> LiveLoop:
    job = Job.of({name: value for name, value in settings.items() if name not in _DEFAULTS})
    lineup = Lineup(job, live=True)
    for model in lineup.ready:
        require(model.target != "cluster", "serve takes a classifier or a regressor, not a clusterer")
        ignored = set(getattr(model, "features").ignore or ())  # noqa: B009
        require(
            ignored >= set(map(canonical, job.ignore)),
            "--ignore cannot change a model that exists; leave that out",
        )
    built = lineup.build()
    wait = round(settings["wait"] * 1e6)
    join = Join(wait, "id", settings["unlabelled"], max_pending=settings["max_pending"])
    scorers: dict[str, Any] = {name: LiveScores(built.target) for name in built.models}
    return LiveLoop(built.models, Roles(), join, built.target, built.positive, scorers)
