"""Where a job reads and writes. An output that would destroy an input, or cannot be written, is refused."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from streamml.core.errors import InputError, require
from streamml.sources.listing import find_files
from streamml.sources.streams import format_by_name

ROW_OUTPUTS = ("--predictions", "--output", "--rejects")


def is_path(place: Any) -> bool:
    """Whether it names local files, and not a URL, a standard stream or an object in memory."""
    return isinstance(place, os.PathLike) or (isinstance(place, str) and place != "-" and "://" not in place)


def is_job_file(place: Any) -> bool:
    return is_path(place) and Path(place).suffix.lower() == ".toml"


def without_credentials(url: str) -> str:
    return re.sub(r"://.*@", "://", url.partition("?")[0])


def place_of(source: Any) -> str:
    """One spelling of a place, fit for a checkpoint or a message: it holds no password."""
    if is_path(source):
        return str(Path(source).resolve())
    return without_credentials(source) if isinstance(source, str) else "<memory>"


def check_outputs(outputs: Mapping[str, str], sources: Iterable[Any], models: Iterable[Any]) -> None:
    """`outputs` are by flag. `models` are the files that the job starts from, which --save may replace."""
    sources = [source.removeprefix("file://") if isinstance(source, str) else source for source in sources]
    taken = dict.fromkeys(map(place_of, sources), "a source")
    require(list(outputs.values()).count("-") < 2, "only one output can be -, standard output; name a file")
    for flag, output in outputs.items():
        if not is_path(output):
            require(flag in ROW_OUTPUTS, f"{flag} takes a local path, not {without_credentials(output):.80}")
            place = place_of(output)
            clash = output != "-" and taken.get(place)
            require(not clash, f"{flag} {place:.80} would write into {clash}; choose another name")
            taken[place] = flag
            continue
        path = Path(output).resolve()
        if path.exists() and not (path.is_file() or path.is_dir()):  # a device or a pipe
            continue
        clash = taken.get(str(path))
        if flag != "--save" and _is_one_of(path, filter(is_path, models)):
            clash = "the saved model"
        if path.is_file() and _is_one_of(path, _files_of(sources)):
            clash = "a source"
        if path.is_file() and flag in ("--save", "--report") and format_by_name(path.name):
            clash = clash or "a data file"  # as when the shell has expanded --save logs/*.csv
        require(not clash, f"{flag} {output} would overwrite {clash}; choose another name")
        taken[str(path)] = flag
        is_page = flag != "--report" or path.suffix.lower() in ("", ".html", ".htm")
        require(is_page, f"--report writes a web page, so end its name in .html, not {path.suffix}")
        if flag in ROW_OUTPUTS and not path.name.startswith((".", "_")):
            for source in filter(is_path, sources):
                within = path.is_relative_to(place_of(source)) or _matches(path, place_of(source))
                require(not within, f"{flag} {output} would be read as part of {source}; move it")
        if flag != "--checkpoint":
            require(not path.is_dir(), f"{flag} needs a file, but {output} is a folder")
            _check_folder(path.parent, flag, outputs.get("--checkpoint"))


def _check_folder(folder: Path, flag: str, checkpoint: str | None) -> None:
    """Now, and not when the run is over and its model has nowhere to go."""
    if folder.is_dir():
        require(os.access(folder, os.W_OK), f"{flag} may not write in {folder}; choose another folder")
    else:
        made = checkpoint and Path(checkpoint).resolve().is_relative_to(folder)
        require(made, f"there is no folder {folder} for {flag}")


def _files_of(sources: list[Any]) -> list[Any]:
    files: list[Any] = [0 for source in sources if isinstance(source, str) and source == "-"]
    for source in filter(is_path, sources):
        with contextlib.suppress(InputError):  # reading will say what is wrong
            files += [file.path for file in find_files(os.fspath(source), [])]
    return files


def _is_one_of(path: Path, files: Iterable[Any]) -> bool:
    """Whichever links lead to it. A file is a path or a descriptor."""
    for file in files:
        with contextlib.suppress(OSError):
            if os.path.samestat(path.stat(), os.stat(file)):  # noqa: PTH116
                return True
    return False


def _matches(path: Path, glob: str) -> bool:
    return fnmatch.fnmatchcase(str(path), glob.replace("**/", "*")) if "**" in glob else path.match(glob)
