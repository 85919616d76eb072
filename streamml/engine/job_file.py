"""A job's settings from a TOML file, whose keys are the flags."""

import tomllib
from pathlib import Path
from typing import Any

from streamml.core.errors import InputError, require
from streamml.engine.job import INPUTS, OUTPUTS, Job
from streamml.engine.places import is_job_file, is_path, place_of

MAX_BYTES = 1 << 20
_ALIASES = {"source": "sources", "models": "model", "from": "from_"}


def make_job(source: Any, settings: dict[str, Any]) -> Job:
    """The job for these sources, or for the one job file that they name. `settings` override the file's."""
    only = source[0] if isinstance(source, list | tuple) and len(source) == 1 else source
    if is_job_file(only):
        given = {name: value for name, value in settings.items() if value is not None}
        job = Job.of(read_job_file(Path(only)) | given)
        require(job.sources, f'{only} names no source; add a line such as source = "clicks.csv"')
        outputs = [place_of(getattr(job, name)) for name in OUTPUTS]
        require(place_of(only) not in outputs, f"an output would overwrite {only}; choose another name")
        return job
    return Job.of({"sources": source, **settings})


def read_job_file(path: Path) -> dict[str, Any]:
    """Paths in the file are relative to its folder."""
    require(path.stat().st_size <= MAX_BYTES, f"{path} is over 1 MB, too large for a job file")
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a TOML file in UTF-8: {error}") from None
    settings = {_ALIASES.get(key, key.replace("-", "_")): value for key, value in table.items()}
    require("learn" not in settings, f"{path}: a job file always learns; use `streamml predict` instead")

    def located(place: Any) -> Any:
        require(isinstance(place, str), f"{path}: a path must be text in quotes, not {place!r:.60}")
        require("\0" not in place, f"{path}: a path cannot hold a null character")
        return str(path.parent / Path(place).expanduser()) if is_path(place) else place

    for name in {*INPUTS, *OUTPUTS} & set(settings):
        value = settings[name]
        settings[name] = [located(place) for place in value] if isinstance(value, list) else located(value)
    return settings
