import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import streamml
from streamml.spam import store as store_module
from streamml.spam.inputs import Mail
from streamml.spam.mail import read_text
from streamml.spam.store import Store
from tests.contract.case import state
from tests.spam.messages import text


def tell(store, number):
    return store.tell(read_text(text(number % 2 == 1, number)), "ann", number % 2 == 1)


def learned(model):
    return model.describe()["ham_learned"] + model.describe()["spam_learned"]


def test_writers_and_readers_agree_across_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "CHECKPOINT_BYTES", 4000)
    stores = [Store(tmp_path / "m.sml", 12) for _ in range(3)]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda number: tell(stores[number % 2], number), range(50)))
    assert learned(stores[2].current()) == 50
    assert 0 < learned(streamml.load(tmp_path / "m.sml")) < 50
    assert len({state(store.current()) for store in [*stores, Store(tmp_path / "m.sml")]}) == 1


def test_a_crash_between_saving_and_truncating_replays_nothing_twice(tmp_path):
    store, document = Store(tmp_path / "m.sml", 12), read_text("hello")
    for label in (True, False, None, True):
        store.tell(document, "ann", label)
    store.current().save(store.path)
    assert state(Store(store.path).current()) == state(store.current())


def test_failed_training_keeps_nothing(tmp_path):
    store = Store(tmp_path / "m.sml", 12)
    tell(store, 0)
    with pytest.raises(KeyError), store.training() as model:
        model.teach(Mail([read_text("lost")], [""]), [True])
        raise KeyError
    assert learned(store.current()) == learned(Store(store.path, 12).current()) == 1


def test_a_model_file_can_be_restored_from_a_copy(tmp_path):
    store = Store(tmp_path / "m.sml", 12)
    tell(store, 0)
    store.checkpoint()
    shutil.copy(store.path, tmp_path / "copy")
    tell(store, 1)
    store.checkpoint()
    shutil.copy(tmp_path / "copy", store.path)
    tell(store, 2)
    tell(store, 3)
    assert learned(Store(store.path).current()) == 3
