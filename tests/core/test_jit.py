import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamml

PROBE = """
from streamml.core.jit import compile_listeners, kernel
from streamml.core.part import part

@kernel
def whole():
    return part()

def report():
    compiled = []
    compile_listeners.append(lambda: compiled.append(True))
    print(whole(), bool(compiled))
"""
LEARN = """
from streamml import Features, linear_model
model = linear_model.LogisticRegression(features=Features(bits=10, text="t", task="u"))
for i in range(60):
    model.learn_one({"a": i % 7, "b": i / 3, "t": f"word {i % 2}", "u": i % 3}, i % 2)
print(model.predict_proba_one({"a": 3, "b": 2.5, "t": "word 1", "u": 1})[True])
"""


def run(code, folder=None, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
    command = [sys.executable, "-B", "-c", code]
    return subprocess.check_output(command, cwd=folder, env=environment | variables, text=True).strip()


def write_part(core, answer):
    source = f"from streamml.core.jit import helper\n@helper\ndef part():\n    return {answer}\n"
    (core / "part.py").write_text(source)


@pytest.fixture
def core(tmp_path):
    """A copy of streamml.core, with a kernel that calls a helper in another file."""
    core = tmp_path / "streamml" / "core"
    shutil.copytree(
        Path(streamml.__file__).with_name("core"), core, ignore=shutil.ignore_patterns("__pycache__")
    )
    (core.parent / "__init__.py").touch()
    (core / "probe.py").write_text(PROBE)
    write_part(core, 1)
    return core


def test_the_cache_is_used_until_a_helper_in_another_file_changes(core, tmp_path):
    code = "from streamml.core.probe import report; report()"
    assert [run(code, tmp_path), run(code, tmp_path)] == ["1 True", "1 False"]
    write_part(core, 2)
    assert run(code, tmp_path) == "2 True"


def test_the_cache_works_where_the_package_cannot_be_written_to(core, tmp_path):
    (core / "__pycache__").touch()  # a file in the folder's place stops even root
    code, home = "from streamml.core.probe import report; report()", str(tmp_path / "home")
    assert [run(code, tmp_path, HOME=home, XDG_CACHE_HOME=home) for _ in range(2)] == ["1 True", "1 False"]


def test_kernels_give_the_same_answer_as_plain_python():
    assert float(run(LEARN, NUMBA_DISABLE_JIT="1")) == pytest.approx(float(run(LEARN)), abs=1e-5)
