"""Targets: model files, checkpoints and journals."""

import re
import shutil

from streamml import ModelFileError
from streamml.core import journal, model_file
from tests.contract.case import as_table
from tests.fuzz.trees import Sealed, changed_bytes


def model_target(case):
    def prepare(_folder):
        rows, labels = case.stream()
        half, model = len(rows) // 2 + 3, case.make()
        case.learn_many(model, as_table(rows[:half]), labels[:half])
        content, rest = model_file.dumps(model), as_table(rows[half:])
        sealed = Sealed(content)

        def use(content):
            loaded = model_file.loads(content)
            if type(loaded) is not type(model):  # another whole value, which the caller would notice
                raise ModelFileError("it is something else")
            case.ask_one(loaded, rows[0])
            case.ask_many(loaded, rest.slice(0, 20))
            case.trained(rows[:3], labels[:3], loaded)
            case.learn_many(loaded, rest, labels[half:])
            case.ask_one(loaded, rows[1])
            getattr(loaded, "describe", dict)()
            model_file.dumps(loaded)

        def trial(rng):
            change, changed = sealed.mutated(rng) if rng else ("", content)
            return change, lambda: use(changed)

        return trial

    return prepare


def folder_target(run, file, changer):
    """`changer(path)` returns a function from a generator to what it changed and the file's new content."""

    def prepare(folder):
        run.start(folder / "start")
        change_with = changer(folder / "start" / file)

        def trial(rng):
            shutil.rmtree(folder / "run", ignore_errors=True)
            shutil.copytree(folder / "start", folder / "run")
            change = ""
            if rng:
                change, content = change_with(rng)
                (folder / "run" / file).write_bytes(content)
            return change, lambda: run.resume(folder / "run")

        return trial

    return prepare


def change_checkpoint(path):
    return Sealed(path.read_bytes()).mutated


def change_journal(path):
    """Damage the file as it lies, or a record or the header under a good checksum."""
    content, whole = path.read_bytes(), journal.read(path)

    def changed(rng):
        if rng.random() < 0.25:
            return "bytes changed", changed_bytes(content, rng)
        records, dropped, at = list(whole.records), whole.dropped, rng.randrange(len(whole.records))
        if rng.random() < 0.1:
            dropped = rng.choice([0, dropped - 1, dropped + 1, 2**62, 2**64 - 10])
        else:
            records[at] = _changed_record(records[at], rng)
        scratch = path.parent.with_name("scratch")
        scratch.unlink(missing_ok=True)
        with journal.Journal(scratch) as log:
            log.recover(dropped)
            for record in records:
                log.append(record)
        return f"{dropped} dropped, record {at} is {records[at]!r:.200}", scratch.read_bytes()

    return changed


def _changed_record(record, rng):
    """Records hold JSON, so half of the changes replace one of its values."""
    values = list(re.finditer(rb'"[^"]*"|true|false|\d[\d.]*', record))
    if rng.random() < 0.5:
        return changed_bytes(record, rng)
    start, end = rng.choice(values).span()
    others = [b"null", b"[]", b"{}", b"-1", b"1e999", b'"x"', b"NaN", b'"\\ud800"', b"[" * 9999]
    return record[:start] + rng.choice(others) + record[end:]
