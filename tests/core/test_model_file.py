import pickle
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest

import streamml
from streamml import Features, ModelFileError, linear_model
from streamml.core import model_file, packing
from streamml.core.forms import FINITE
from streamml.core.state import Part, Stateful
from tests.fuzz.trees import seal


@pytest.fixture(scope="module")
def content():
    model = linear_model.LogisticRegression(features=Features(bits=8))
    model.learn_one({"a": 1.0, "b": "x"}, True)
    return model_file.dumps(model)


def test_a_file_cut_at_any_byte_is_refused(content):
    for size in range(len(content)):
        with pytest.raises(ModelFileError):
            model_file.loads(content[:size])


def test_a_file_with_any_bit_flipped_is_refused(content):
    for bit in range(8 * len(content)):
        flipped = bytearray(content)
        flipped[bit // 8] ^= 1 << bit % 8
        with pytest.raises(ModelFileError):
            model_file.loads(bytes(flipped))


def test_foreign_files_and_later_versions_are_refused_by_cause(tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({"weights": [1.0]}))
    with pytest.raises(ModelFileError, match="not a streamml file"):
        streamml.load(tmp_path / "model.pkl")
    with pytest.raises(ModelFileError, match="upgrade"):
        model_file.loads(seal(None, version=model_file.FORMAT_VERSION + 1))


@pytest.mark.parametrize("name", ["os.system", "builtins.eval", "__main__.main", "core.Path", "cli.main"])
def test_a_file_can_name_only_streamml_classes(name):
    with pytest.raises(ModelFileError, match="does not have"):
        model_file.loads(seal({"object": name, "content": {"dict": []}}))


def test_a_table_of_the_wrong_size_is_refused():
    model = linear_model.LogisticRegression(features=Features(bits=8))
    model._table = model._table[:10]
    with pytest.raises(ModelFileError, match="wrong form"):
        model_file.loads(model_file.dumps(model))


class Declared(Stateful):
    _parts = {"count": Part(), "names": Part(form=list[str]), "sums": Part(within=FINITE)}

    def __init__(self):
        self.count, self.names, self.sums = 0, [], np.zeros(2)


@pytest.mark.parametrize(
    "change", [{"count": -1}, {"count": 1 << 63}, {"names": ["a", 1]}, {"sums": np.array([0, np.nan])}]
)
def test_a_part_is_held_to_its_declaration(change):
    sound = {"count": 3, "names": ["a"], "sums": np.array([-1e308, 1])}
    assert Declared._unpack({"settings": {}, "state": sound}).count == 3
    with pytest.raises(streamml.InputError, match=f"{next(iter(change))} is out of bounds"):
        Declared._unpack({"settings": {}, "state": sound | change})


def test_a_small_file_cannot_claim_much_memory():
    node, blobs = packing.pack(np.zeros(1 << 22))
    assert model_file.loads(seal([node], blobs))[0].shape == (1 << 22,)
    for tree in ([node, node], {"bytes": [0, 1 << 34]}):
        with pytest.raises(ModelFileError, match="data is missing"):
            model_file.loads(seal(tree, blobs))


def test_a_refusal_is_one_short_line_whatever_the_file_says():
    tree, _ = packing.pack(Features())
    tree["content"]["dict"][0][1]["dict"].append(["\x1b[2J\n" * 1000, 1])
    with pytest.raises(ModelFileError) as refusal:
        model_file.loads(seal(tree))
    assert str(refusal.value).isprintable() and len(str(refusal.value)) < 300


def test_a_barely_trained_model_is_small(tmp_path):
    model = linear_model.LogisticRegression()
    model.learn_many(np.eye(10), np.arange(10) % 2)
    model.save(tmp_path / "model.sml")
    assert (tmp_path / "model.sml").stat().st_size < 10_000


def test_a_full_disk_leaves_the_earlier_file_and_no_litter(tmp_path, content):
    (tmp_path / "model.sml").write_bytes(content)
    model, limits = linear_model.LogisticRegression(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            model.save(tmp_path / "model.sml")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [tmp_path / "model.sml"]
    assert (tmp_path / "model.sml").read_bytes() == content


def test_a_kill_during_a_save_leaves_the_earlier_file(tmp_path, content):
    (tmp_path / "model.sml").write_bytes(content)
    script = (
        "import os, sys; from streamml.core import model_file\n"
        "os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
        "model_file.save(list(range(10_000)), sys.argv[1])"
    )
    assert (
        subprocess.run([sys.executable, "-c", script, tmp_path / "model.sml"]).returncode == -signal.SIGKILL
    )
    assert (tmp_path / "model.sml").read_bytes() == content
