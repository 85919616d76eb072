"""`python -m tests.formats.make` writes the fixtures that the current format version lacks.

It never replaces one: a fixture stands for the files that users already have.
"""

import shutil
import tempfile
from pathlib import Path

from tests.formats import answers
from tests.formats.runs import RUNS
from tests.formats.subjects import SUBJECTS

_QUESTIONS = 4


def make_model(case, path):
    """The questions are recorded too, so that the fixture outlives changes to the case's rows."""
    rows, labels = case.stream()
    n_learned = max(len(rows) // 2 + 3, min(len(rows) - _QUESTIONS, 100))
    model, asked = case.trained(rows[:n_learned], labels[:n_learned]), slice(-_QUESTIONS, None)
    model.save(path.with_suffix(".sml"))
    found = answers.ask(case, model, rows[asked])
    answers.write(path, {"rows": rows[asked], "labels": labels[asked], "answers": found})


def make_run(run, path):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "state"
        run.start(folder)
        shutil.copytree(
            folder, path.with_suffix(""), ignore=shutil.ignore_patterns("*lock"), dirs_exist_ok=True
        )
        answers.write(path, answers.plain(run.resume(folder)))


def main():
    for kind, make, subjects in (("models", make_model, SUBJECTS), ("runs", make_run, RUNS)):
        (answers.CURRENT / kind).mkdir(parents=True, exist_ok=True)
        for name, subject in subjects.items():
            if not (path := answers.CURRENT / kind / f"{name}.json").exists():
                make(subject, path)
                print("wrote", kind, name)


if __name__ == "__main__":
    main()
