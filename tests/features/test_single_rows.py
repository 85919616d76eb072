"""A batch of one row takes a short cut, which must not show."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from streamml import Features, InputError, metrics, reco, stats
from streamml.base.single import only_row
from streamml.core.model_file import dumps
from streamml.linear_model import LogisticRegression
from tests.features.test_encoder import COLUMNS

FRAMES = {"Arrow": pa.table, "pandas": pa.Table.to_pandas, "polars": pl.from_arrow}
ONLY_ARROW = {"runs", "zoned", "dictionary with a null"}
FLAT = [
    name for name, column in COLUMNS.items() if not pa.types.is_nested(column.type) and name not in ONLY_ARROW
]


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize("name", FLAT)
@pytest.mark.parametrize("categorical", [(), ("x",)])
def test_frames_of_one_row_equal_the_whole(frame, name, categorical):
    X, y = frame(pa.table({"x": COLUMNS[name]})), np.arange(7) % 2
    whole, singly = (LogisticRegression(features=Features(8, categorical=categorical)) for _ in range(2))
    whole.learn_many(X, y)
    for row in range(7):
        singly.learn_many(X[row : row + 1], y[row : row + 1])
    assert dumps(singly) == dumps(whole)
    answers = [np.asarray(whole.predict_proba_many(X[row : row + 1])) for row in range(7)]
    assert np.vstack(answers).tolist() == np.asarray(whole.predict_proba_many(X)).tolist()


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_plain_row_takes_the_short_cut(frame):
    x = {"n": 2**60 + 1, "price": 1.5, "site": "news", "new": True}
    assert repr(only_row(frame(pa.Table.from_pylist([x])))) == repr(x)


def test_one_row_is_refused_as_any_batch_is():
    model = LogisticRegression(features=Features(8))
    with pytest.raises(InputError, match="two columns are named"):
        model.learn_many(pa.table([[1.0], [2.0]], ["a", "a"]), [True])
    with pytest.raises(InputError, match="1 rows but 2 labels"):
        model.learn_many(np.ones((1, 2)), [True, False])
    with pytest.raises(InputError, match="row 0"):
        metrics.MAE().update_many([np.inf], [1.0])
    assert dumps(model) == dumps(model.clone())


@pytest.mark.parametrize("column", [list, np.array, pa.array, pl.Series])
@pytest.mark.parametrize("make", [metrics.ROCAUC, metrics.MAE, metrics.ConfusionMatrix, stats.ANOVA])
def test_columns_of_one_row_equal_the_whole(make, column):
    first, second = [1, 0, 0, 1, 1], [0.5, 0.25, 0.5, 1.0, 0.25]
    whole, singly = make(), make()
    whole.update_many(column(first), column(second))
    for pair in zip(first, second, strict=True):
        singly.update_many(*(column([value]) for value in pair))
    assert dumps(singly) == dumps(whole)


def test_a_recommender_refuses_one_row_without_its_columns():
    model, X = reco.FunkMF(max_ids=8), pa.table({"user": [1], "film": [2]})
    for call in (lambda: model.predict_many(X), lambda: model.learn_many(X, [1.0])):
        with pytest.raises(InputError, match="there is no column 'item'"):
            call()
