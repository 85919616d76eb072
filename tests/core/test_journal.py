import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamml import ModelFileError
from streamml.core.journal import Journal, JournalBusyError, read

RECORDS = [b"one", b"", b"three" * 9]


@pytest.fixture
def path(tmp_path):
    with Journal(tmp_path / "log") as journal:
        for record in RECORDS:
            journal.commit(journal.append(record))
    return journal.path


def test_records_come_back_from_any_number(path):
    with Journal(path) as journal:
        assert [journal.recover(number) for number in range(4)] == [RECORDS[n:] for n in range(4)]
        assert journal.append(b"four") == 4
    assert path.stat().st_mode & 0o077 == 0


def test_a_torn_tail_is_dropped_and_written_over(path):
    whole, counts = path.read_bytes(), []
    for size in range(28, len(whole)):
        path.write_bytes(whole[:size] + bytes(size % 2 * 100))
        with Journal(path) as journal:
            kept = journal.recover(0)
            journal.append(b"next")
        assert read(path).records == [*RECORDS[: len(kept)], b"next"]
        counts.append(len(kept))
    assert set(counts) == {0, 1, 2}


def test_damage_before_the_last_group_is_refused(path):
    whole = path.read_bytes()
    for at in range(whole.rindex(read(path).marker)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        with pytest.raises(ModelFileError, match="damaged"):
            Journal(path)


def test_truncation_keeps_numbers_and_later_records(path):
    with Journal(path) as journal:
        journal.append(b"queued")
        journal.truncate(2)
    with Journal(path) as journal:
        assert (journal.last, journal.recover(2)) == (4, [RECORDS[2], b"queued"])
        with pytest.raises(ModelFileError, match="later checkpoint"):
            journal.recover(1)


def test_numbers_go_on_from_a_checkpoint_that_is_ahead(path):
    with Journal(path) as journal:
        assert journal.recover(10) == []
        assert journal.append(b"new") == 11
    assert read(path).after(10) == [b"new"]


def test_there_is_one_owner(path):
    with Journal(path) as journal:
        journal.truncate(3)
        with pytest.raises(JournalBusyError):
            Journal(path)
    Journal(path).close()


def test_threads_share_an_fsync(path, monkeypatch):
    syncs, all_appended = [], threading.Barrier(8)
    monkeypatch.setattr(os, "fsync", syncs.append)

    def write(index):
        number = journal.append(b"%d" % index)
        all_appended.wait()
        journal.commit(number)
        assert read(path).records[number - 1] == b"%d" % index

    with Journal(path) as journal, ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    assert len(syncs) == 1


def test_a_failed_commit_is_tried_again(path, monkeypatch):
    def full(_descriptor):
        raise OSError("no space")

    with Journal(path) as journal:
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            with pytest.raises(OSError, match="no space"):
                journal.commit(journal.append(b"four"))
            with pytest.raises(OSError, match="no space"):
                journal.append(b"refused")
        journal.append(b"five")
    assert read(path).after(3) == [b"four", b"five"]
