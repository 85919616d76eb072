import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.stats

from streamml import InputError
from streamml.cli.app import run
from streamml.engine.profiling import profile


@pytest.fixture(scope="module")
def log():
    rng, n_rows = np.random.default_rng(0), 3000
    y = rng.integers(3, size=n_rows)
    return pa.table(
        {
            "y": pa.array(np.array(["a", "b", "c"])[y], mask=np.arange(n_rows) < 100),
            "Amount": pa.array(1e9 + y + rng.normal(size=n_rows), mask=np.arange(n_rows) % 4 == 0),
            "site": (y + rng.integers(8, size=n_rows)).astype(str),
            "noise": rng.normal(size=n_rows),
            "key": [f"k{row}" for row in range(n_rows)],
            "body": [f"the {'Prize' * (label == 2)} w{rng.integers(50)}" for label in y.tolist()],
            "flat": np.ones(n_rows),
            "nothing": pa.nulls(n_rows),
        }
    )


def by_name(result):
    return {column.name: column for column in result.columns}


@pytest.mark.parametrize("batch_size", [70, 65_536])
def test_against_classes(log, batch_size):
    result = profile(log, "y", text="body", batch_size=batch_size)
    found, frame = by_name(result), log.to_pandas().dropna(subset="y")
    assert (result.rows, result.labelled) == (3000, 2900)
    assert [column.name for column in result.columns[:3]] == ["body", "Amount", "site"]
    expected = scipy.stats.f_oneway(*(group.dropna() - 1e9 for _, group in frame.groupby("y")["Amount"]))
    assert (found["Amount"].statistic, found["Amount"].p_value) == pytest.approx(tuple(expected), 1e-9, 0)
    assert (found["Amount"].kind, found["Amount"].missing) == ("number", 0.25)
    table = scipy.stats.contingency.crosstab(frame["site"], frame["y"]).count
    site = found["site"]
    expected = scipy.stats.chi2_contingency(table)[:3]
    assert (site.statistic, site.p_value, site.degrees_of_freedom) == pytest.approx(expected, 1e-9, 0)
    assert site.effect_size == pytest.approx(scipy.stats.contingency.association(table))
    assert (site.distinct, site.trusted) == (10, True)
    assert (found["body"].best[0], found["body"].effect_size) == ("prize", pytest.approx(1))
    assert found["key"].effect_size == pytest.approx(1)
    assert found["key"].adjusted_effect_size < 0.05 and not found["key"].trusted
    assert np.isnan(found["flat"].p_value) and found["flat"].notes
    assert (found["nothing"].kind, found["nothing"].missing) == ("empty", 1.0)


def test_against_a_number(log):
    found = by_name(profile(log, "amount", text="body", ignore="key,flat"))
    frame = log.to_pandas().dropna(subset="Amount")
    amount = frame["Amount"] - 1e9
    assert "key" not in found
    assert found["noise"].p_value == pytest.approx(scipy.stats.pearsonr(frame["noise"], amount).pvalue, 1e-9)
    expected = scipy.stats.f_oneway(*(group for _, group in amount.groupby(frame["site"])))
    assert found["site"].statistic == pytest.approx(expected.statistic, 1e-9)
    prize = frame["body"].str.contains("Prize").astype(float)
    assert found["body"].effect_size == pytest.approx(scipy.stats.pearsonr(prize, amount).statistic, 1e-9)


def test_weights_count_as_rows(log):
    w = np.arange(len(log)) % 3
    weighted = by_name(profile(log.append_column("w", pa.array(w)), "y", weight="w"))
    repeated = by_name(profile(log.take(np.arange(len(log)).repeat(w)), "y"))
    for name in ("Amount", "site"):
        assert weighted[name].statistic == pytest.approx(repeated[name].statistic, 1e-9)


def test_many_distinct_values_are_pooled():
    rows = np.arange(100_000)
    values = np.where(rows % 10 == 0, 0, rows).astype(str)
    (found,) = profile(pa.table({"user": values, "y": rows % 10 == 0}), "y").columns
    assert (found.distinct, found.degrees_of_freedom) == (None, 10_000)
    assert found.statistic == pytest.approx(100_000)


def test_nested_columns_and_lists():
    rows = [{"y": n % 2, "user": {"age": n % 2 + n / 99, "tags": ["all", f"t{n % 2}"]}} for n in range(40)]
    found = by_name(profile(pa.Table.from_pylist(rows), "y"))
    assert {name: column.kind for name, column in found.items()} == {
        "user.age": "number",
        "user.tags": "list",
    }
    assert found["user.tags"].best == ["t0", "t1"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pa.table({"x": [1.0], "y": pa.nulls(1)}), "no row has a value"),
        (pa.table({"x": [1.0], "y": [1]})[:0], "no rows"),
        (pa.table({"x": [1.0], "yy": [1]}), "did you mean 'yy'"),
        (pa.table({"x": [1.0, np.inf], "y": [1, 0]}), "1 of 2 rows are bad"),
        (pa.table({"x": np.ones(2000), "y": [f"c{n}" for n in range(2000)]}), "over 1,000 classes"),
    ],
)
@pytest.mark.filterwarnings("ignore:set aside")
def test_unusable_sources(table, message):
    with pytest.raises(InputError, match=message):
        profile(table, "y")


def test_the_command(log, tmp_path, capsys):
    source, page, rejects = tmp_path / "log.parquet", tmp_path / "profile.html", tmp_path / "bad.csv"
    spoiled = log.append_column("<b>\x1b", pa.array([np.inf, *[1.0] * 2999]))
    pyarrow.parquet.write_table(spoiled, source)
    command = ["profile", str(source), "--label", "y", "--id", "key"]
    assert run([*command, "--json", "--rejects", str(rejects)]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["rows"], answer["rejected"], answer["classes"] is None) == (2999, 1, False)
    assert answer["columns"][-1]["p_value"] is None
    assert len(rejects.read_text().splitlines()) == 2
    assert run([*command, "--report", str(page)]) == 0
    printed = capsys.readouterr().out
    assert "ANOVA F" in printed and "\x1b" not in printed and "key" not in printed
    assert "&lt;b&gt;" in page.read_text() and "<b>" not in page.read_text()
