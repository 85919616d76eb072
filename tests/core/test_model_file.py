import hashlib
import json
import pickle
import resource
import signal
import struct
import subprocess
import sys

import numpy as np
import pytest

import streamml
from streamml import Features, ModelFileError, linear_model
from streamml.core import model_file


@pytest.fixture(scope="module")
def content():
    model = linear_model.LogisticRegression(features=Features(bits=8))
    model.learn_one({"a": 1.0, "b": "x"}, True)
    return model_file.dumps(model)


def sealed(tree, version=model_file.FORMAT_VERSION):
    header = json.dumps({"blobs": [], "content": tree}).encode()
    body = model_file.MAGIC + struct.pack("<IQ", version, len(header)) + header
    return body + hashlib.sha256(body).digest()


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
        model_file.loads(sealed(None, version=model_file.FORMAT_VERSION + 1))


@pytest.mark.parametrize("name", ["os.system", "builtins.eval", "__main__.main", "core.Path", "cli.main"])
def test_a_file_can_name_only_streamml_classes(name):
    with pytest.raises(ModelFileError, match="does not have"):
        model_file.loads(sealed({"object": name, "content": {"dict": []}}))


def test_a_table_of_the_wrong_size_is_refused():
    model = linear_model.LogisticRegression(features=Features(bits=8))
    model._table = model._table[:10]
    with pytest.raises(ModelFileError, match="wrong form"):
        model_file.loads(model_file.dumps(model))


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
