"""What every model promises, whatever its family."""

import copy
import pickle
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import checks

import streamml
from streamml.core import model_file
from streamml.linear_model import LogisticRegression
from tests.contract.case import all_cases, as_table, state

CASES = all_cases()
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
FRAMES = (
    lambda table: table,
    lambda table: table.combine_chunks().to_batches()[0],
    lambda table: table.select(table.column_names[::-1]),
    pa.Table.to_pandas,
    pl.from_arrow,
    pa.Table.to_pylist,
)


def random_pieces(n_rows, seed, n_cuts=11):
    cuts = sorted({0, 1, n_rows, *np.random.default_rng(seed).integers(n_rows, size=n_cuts).tolist()})
    return list(map(slice, cuts, cuts[1:]))


@every_case
def test_batching_and_frame_type_never_change_the_state(case):
    rows, labels = case.stream()
    expected, table = state(case.trained(rows, labels)), as_table(rows)
    assert expected != state(case.make())
    for pieces in ([slice(0, len(rows))], random_pieces(len(rows), 1), random_pieces(len(rows), 2)):
        model = case.make()
        for index, piece in enumerate(pieces):
            case.learn_many(model, FRAMES[index % len(FRAMES)](table[piece]), labels[piece])
        assert state(model) == expected


def test_a_frame_too_long_to_keep_encoded_is_learned_whole(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = (
        pa.table({"site": rng.choice([*"abc"], 5000), "price": rng.normal(size=5000)}),
        rng.random(5000) < 0.3,
    )
    whole, cut = LogisticRegression(), LogisticRegression()
    whole.learn_many(X, y)
    monkeypatch.setattr("streamml.features.batches.BLOCK_CELLS", 1)
    monkeypatch.setattr("streamml.base.model.MAX_KEPT_BLOCKS", 2)
    cut.learn_many(X, y)
    assert state(cut) == state(whole)


@every_case
def test_order_of_keys_and_spelling_of_absence_do_not_matter(case):
    rows, labels = case.stream()
    dropped = [{name: value for name, value in reversed(x.items()) if value is not None} for x in rows]
    as_nan = [{name: np.nan if value is None else value for name, value in x.items()} for x in rows]
    expected = state(case.trained(rows, labels))
    assert state(case.trained(dropped, labels)) == expected
    assert state(case.trained(as_nan, labels)) == expected


@every_case
def test_saving_and_copying_anywhere_change_nothing(case, tmp_path):
    def through_file(model):
        model.save(tmp_path / "model.sml")
        return streamml.load(tmp_path / "model.sml")

    rows, labels = case.stream()
    copiers = (through_file, lambda model: pickle.loads(pickle.dumps(model)), through_file, copy.deepcopy)
    model = through_file(case.make())
    for index, piece in enumerate(random_pieces(len(rows), 3, n_cuts=6)):
        model = copiers[index % len(copiers)](case.trained(rows[piece], labels[piece], model))
    unbroken = case.trained(rows, labels)
    assert state(model) == state(unbroken)
    assert repr(case.ask_one(through_file(model), rows[-1])) == repr(case.ask_one(unbroken, rows[-1]))


@every_case
def test_asking_changes_nothing(case):
    rows, labels = case.stream()
    model = case.make()
    for x, y in zip(rows, labels, strict=True):
        case.ask_one(model, x)
        case.learn_one(model, x, y)
    others = case.stream(seed=9)[0][:30]
    unseen = [
        {name: f"new {value}" if isinstance(value, str) else value for name, value in x.items()}
        for x in others
    ]
    case.ask_many(model, as_table(unseen))
    for x in unseen:
        case.ask_one(model, x | {"never seen": 1.5})
    assert state(model) == state(case.trained(rows, labels))


@every_case
def test_a_frame_of_one_row_is_no_special_case(case):
    rows, labels = (part[:90] for part in case.stream())
    table, singly = as_table(rows), case.make()
    for row in range(len(rows)):
        if row in (0, 1, 30, len(rows) - 1):
            one, two = (case.ask_many(singly, table.take([row] * n).to_pandas()) for n in (1, 2))
            assert_same = pd.testing.assert_frame_equal if one.ndim == 2 else pd.testing.assert_series_equal
            assert_same(one, two[:1], rtol=0, atol=case.tolerance)
        case.learn_many(singly, FRAMES[row % len(FRAMES)](table[row : row + 1]), labels[row : row + 1])
    assert state(singly) == state(case.trained(rows, labels))


@every_case
def test_a_batch_gets_the_answers_of_its_rows_in_its_own_type(case):
    rows, labels = case.stream()
    model, table = case.trained(rows, labels), as_table(rows[-40:])
    singly = [case.ask_one(model, x) for x in rows[-40:]]
    frame = table.to_pandas().set_index(np.arange(100, 140))
    answers = case.ask_many(model, frame)
    assert answers.index.equals(frame.index)
    if isinstance(singly[0], dict):
        singly = [[answer.get(name, 0.0) for name in answers.columns] for answer in singly]
    np.testing.assert_allclose(answers.to_numpy(float), singly, case.tolerance, case.tolerance)
    assert np.isfinite(singly).all()
    assert isinstance(case.ask_many(model, table), pa.Table | pa.ChunkedArray)
    assert isinstance(case.ask_many(model, pl.from_arrow(table)), pl.DataFrame | pl.Series)
    assert len(case.ask_many(model, table[:0])) == 0


@pytest.mark.parametrize("case", [case for case in CASES if case.bad_values], ids=lambda case: case.name)
def test_a_bad_row_is_refused_by_name_and_leaves_no_trace(case):
    rows, labels = case.stream()
    half = len(rows) // 2
    model = case.trained(rows[:half], labels[:half])
    before = state(model)
    for name, value in case.bad_values:
        spoiled = [*rows[half:-1], rows[-1] | {name: value}]
        with pytest.raises(streamml.InputError, match=name):
            case.learn_one(model, spoiled[-1], labels[-1])
        column = [x.get(name) for x in spoiled]
        if isinstance(value, str):
            column = [cell if cell is None else str(cell) for cell in column]
        table = as_table([x | {name: cell} for x, cell in zip(spoiled, column, strict=True)])
        for X in (spoiled, table):
            with pytest.raises(streamml.InputError, match=f"row {len(spoiled) - 1}.*{name}"):
                case.learn_many(model, X, labels[half:])
        assert state(model) == before
    assert state(case.trained(rows[half:], labels[half:], model)) == state(case.trained(rows, labels))


@every_case
def test_another_thread_sees_only_states_between_calls(case):
    rows, labels = case.stream()
    table, pieces = as_table(rows), random_pieces(len(rows), 4)
    model = case.make()
    states, answers = {state(model)}, {repr(case.ask_one(model, rows[0]))}
    for piece in pieces:
        case.learn_many(model, table[piece], labels[piece])
        states.add(state(model))
        answers.add(repr(case.ask_one(model, rows[0])))
    shared = case.make()
    learner = threading.Thread(target=lambda: [case.learn_many(shared, table[p], labels[p]) for p in pieces])
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        learner.start()
        while True:
            assert repr(case.ask_one(shared, rows[0])) in answers
            assert state(shared) in states
            if not learner.is_alive():
                break
    finally:
        sys.setswitchinterval(interval)
        learner.join()


@every_case
def test_a_clone_is_untrained(case):
    rows, labels = case.stream()
    assert state(case.trained(rows, labels).clone()) == state(case.make())
    assert repr(model_file.loads(state(case.make()))) == repr(case.make())


@pytest.mark.parametrize("case", [case for case in CASES if case.river_checks], ids=lambda case: case.name)
def test_rivers_own_checks_pass_with_no_skips(case):
    model = case.make()
    assert not model._unit_test_skips()
    checks.check_estimator(model)
