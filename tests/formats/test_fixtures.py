"""Files of every released format version still load, give the same answers, and go on."""

import importlib
import inspect
import pkgutil
import shutil

import pytest

import streamml
from streamml.core import model_file
from streamml.core.state import Stateful
from tests.contract.case import as_table
from tests.formats import answers
from tests.formats.runs import RUNS
from tests.formats.subjects import SUBJECTS

REMEDY = "run python -m tests.formats.make"
NOT_FAMILIES = ("__main__", "cli", "engine", "report", "server", "sources")


def close_to(recorded):
    """Other processors and libraries may round otherwise, and weights are single precision."""
    return {
        key: pytest.approx(value, rel=1e-4, abs=1e-6, nan_ok=True) if isinstance(value, float) else value
        for key, value in recorded.items()
    }


def each(kind):
    paths = sorted(answers.ROOT.glob(f"v*/{kind}/*.json"))
    return pytest.mark.parametrize("path", paths, ids=[f"{p.parts[-3]}-{p.stem}" for p in paths])


def public_classes():
    """Those that can be saved and can learn by themselves."""
    for package in pkgutil.iter_modules(streamml.__path__):
        if package.name not in NOT_FAMILIES:
            module = importlib.import_module(f"streamml.{package.name}")
            for name in vars(module).get("__all__", ()):
                cls = getattr(module, name)
                learns = hasattr(cls, "learn_one") or hasattr(cls, "update_many")
                if inspect.isclass(cls) and issubclass(cls, Stateful) and learns:
                    yield cls


def test_every_public_class_has_a_fixture():
    saved = {type(streamml.load(path)) for path in answers.CURRENT.glob("models/*.sml")}
    public = set(public_classes())
    assert len(public) > 40
    assert not public - saved, f"add a case to tests/formats/subjects.py, then {REMEDY}"


def test_every_kind_of_run_has_a_fixture():
    assert {path.stem for path in answers.CURRENT.glob("runs/*.json")} == set(RUNS), REMEDY


def test_fixtures_are_small():
    assert sum(path.stat().st_size for path in answers.CURRENT.rglob("*")) < 800_000


@each("models")
def test_a_model_answers_as_it_did_and_goes_on_learning(path):
    case, record = SUBJECTS[path.stem], answers.read(path)
    model = streamml.load(path.with_suffix(".sml"))
    assert answers.ask(case, model, record["rows"]) == close_to(record["answers"])
    before = model_file.dumps(model)
    case.trained(record["rows"], record["labels"], model)
    case.learn_many(model, as_table(record["rows"] * 40), record["labels"] * 40)
    after = model_file.dumps(model)
    assert after != before
    again = answers.ask(case, model_file.loads(after), record["rows"])
    assert again == close_to(answers.ask(case, model, record["rows"]))


@each("runs")
def test_a_run_resumes_as_it_did(path, tmp_path):
    folder = shutil.copytree(path.with_suffix(""), tmp_path / "state")
    found = answers.plain(RUNS[path.stem].resume(folder))
    assert found.get("/resumed_at") or found["/recovered"], "it started afresh"
    recorded = answers.read(path)
    assert {key: found[key] for key in recorded} == close_to(recorded)
