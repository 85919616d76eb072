import contextlib
import gzip
import itertools
import json
import os
import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamml import InputError
from streamml.sources import ReadOptions, open_source
from tests.sources.reading import outcome_of


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("streamml.sources.follow._POLL_SECONDS", 0.005)
    monkeypatch.setattr("streamml.sources.follow._WRITTEN_SECONDS", 0.05)
    monkeypatch.setattr("streamml.sources.flow.PATIENCE", 0.02)


class Tail:
    def __init__(self, source, position=None, **options):
        position = json.loads(json.dumps(position))
        self.source, self.chunks = open_source(source, ReadOptions(follow=True, **options), position), []

    def take(self, n_rows):
        """The next values of `n`: at least this many, and any that follow without a pause."""
        start = len(self.chunks)
        for chunk in itertools.islice(self.source, 500):
            self.chunks.append(chunk)
            if not len(chunk.batch) and len(outcome_of(self.chunks[start:]).rows) >= n_rows:
                break
        return outcome_of(self.chunks[start:]).column("n")

    def close(self):
        self.source.close()


@pytest.fixture
def tail():
    with contextlib.ExitStack() as opened:
        yield lambda *arguments, **options: opened.enter_context(
            contextlib.closing(Tail(*arguments, **options))
        )


def add(path, *numbers):
    with path.open("a") as file:
        header = "n,x\n" if ".csv" in path.name and not file.tell() else ""
        file.write(
            header + "".join(f"{n},a\n" if ".csv" in path.name else f'{{"n": {n}}}\n' for n in numbers)
        )


def rotate(log, how):
    for count in (3, 2, 1):
        for old in log.parent.glob(f"{log.name}.{count}*"):
            old.rename(str(old).replace(f"{log.name}.{count}", f"{log.name}.{count + 1}"))
    if how == "copy":
        shutil.copy(log, f"{log}.1")
        os.truncate(log, 0)
    elif how == "compress":
        log.with_name(f"{log.name}.1.gz").write_bytes(gzip.compress(log.read_bytes()))
        log.unlink()
    else:
        log.rename(f"{log}.1")


def test_a_line_is_read_once_it_is_whole(write, tail):
    log = write("")
    followed = tail(log)
    assert followed.take(0) == []
    for text, expected in (("n,", []), ("x\n", []), ("1,a\n2", [1]), ('2,"b\n', []), ('c"\n', [22])):
        with log.open("a") as file:
            file.write(text)
        assert followed.take(len(expected)) == expected
    outcome = outcome_of(followed.chunks)
    assert not outcome.rejects and [line for _, line in outcome.places] == [2, 3]


@pytest.mark.parametrize("name", ["app.csv", "app.log"])
@pytest.mark.parametrize("how", ["rename", "copy", "compress"])
@pytest.mark.parametrize("pattern", ["{name}", "{name}*"])
def test_rotation_loses_and_repeats_nothing_running_or_stopped(tmp_path, tail, name, how, pattern):
    log, source = tmp_path / name, tmp_path / pattern.format(name=name)
    add(log, 1, 2)
    followed = tail(source)
    assert followed.take(2) == [1, 2]
    add(log, 3), rotate(log, how), add(log, 4)
    assert followed.take(2) == [3, 4]
    followed.close()
    add(log, 5), rotate(log, how), add(log, 6), rotate(log, how), add(log, 7)
    assert tail(source, followed.chunks[-1].position).take(3) == [5, 6, 7]


def test_a_writer_may_go_on_with_the_renamed_file_until_it_reopens(tmp_path, tail):
    add(log := tmp_path / "app.log", 1)
    followed = tail(log)
    assert followed.take(1) == [1]
    log.rename(old := tmp_path / "old")
    log.touch()
    assert followed.take(0) == []
    add(old, 2)
    assert followed.take(1) == [2]
    add(log, 3)
    assert followed.take(1) == [3]


def test_every_position_resumes_across_rotations(tmp_path, tail):
    add(log := tmp_path / "app.csv", *range(10))
    followed = tail(log, batch_size=3)
    followed.take(10)
    rotate(log, "rename"), add(log, *range(10, 20))
    followed.take(10)
    followed.close()
    for at in random.Random(0).sample(range(len(followed.chunks)), 6):
        before = outcome_of(followed.chunks[: at + 1]).column("n")
        assert before + tail(log, followed.chunks[at].position).take(20 - len(before)) == list(range(20))


def test_an_emptied_log_is_noted_while_running_and_refused_on_resuming(tmp_path, tail):
    add(log := tmp_path / "app.log", 1, 2)
    followed = tail(log)
    followed.take(2)
    position = followed.chunks[-1].position
    os.truncate(log, 0), add(log, 3, 4, 5)
    assert followed.take(3) == [3, 4, 5] and "emptied" in outcome_of(followed.chunks).notes[0]
    with pytest.raises(InputError, match=r"app\.log: it is not what the earlier run read"):
        tail(log, position)


def test_a_folder_gets_new_files_and_each_may_grow_or_be_renamed(tmp_path, tail):
    followed = tail(tmp_path)
    add(tmp_path / "a.jsonl", 1), add(tmp_path / "b.jsonl", 2)
    assert followed.take(2) == [1, 2]
    add(tmp_path / "a.jsonl", 3)
    assert followed.take(1) == [3]
    (tmp_path / "a.jsonl").rename(tmp_path / "a-old.jsonl"), add(tmp_path / "a.jsonl", 4)
    assert followed.take(1) == [4]
    (tmp_path / "b.jsonl").unlink()
    pq.write_table(pa.table({"n": [5]}), tmp_path / ".draft")
    (tmp_path / ".draft").rename(tmp_path / "c.parquet")
    assert followed.take(1) == [5]
    assert tail(tmp_path, followed.chunks[-1].position).take(0) == []


def test_a_bad_byte_costs_a_followed_log_one_line(write, tail):
    followed = tail(write(b'{"n": 1}\n{"n": "\xff"}\n{"n": 3}\n', "app.log"))
    assert followed.take(2) == [1, 3] and outcome_of(followed.chunks).rejected_lines == [2]
