import pickle

import numpy as np
import pyarrow as pa
import pytest

from streamml import InputError
from streamml.features.dense import DenseColumns
from streamml.features.encoder import Encoder

ROWS = [{"z": 1.0}, {}, {"z": 2.0, "city": "Oslo", "b": 0.0}, {"a": 5.0, "tags": ["x"]}, {"z": 3.0}] * 3
NAMES = ["tags", "z", "never", "city", "a", "b"]


@pytest.mark.parametrize("size", [1, 2, 15])
def test_dicts_and_batches_give_the_same_places_and_values(size):
    encoder, by_row, by_batch = Encoder(), DenseColumns(), DenseColumns()
    for x in ROWS:
        cells, new = encoder.cells_one(x)
        encoder.admit_one(new or {})
        by_row.row(cells, learn=True)
    table = pa.record_batch({name: [x.get(name) for x in ROWS] for name in NAMES})
    batches = [by_batch.encode(encoder.cells(table[at : at + size])[0]) for at in range(0, 15, size)]
    for batch in batches:
        by_batch.learn(batch, np.arange(batch.num_rows))
    by_batch = pickle.loads(pickle.dumps(by_batch))
    assert by_row.names == by_batch.names == ["z", "b", "city", "a"]
    assert by_row.categorical == by_batch.categorical == [False, False, True, False]
    matrix = np.concatenate([by_batch.matrix(batch) for batch in batches])
    np.testing.assert_array_equal(matrix, [by_row.row(encoder.cells_one(x)[0]) for x in ROWS])
    np.testing.assert_array_equal(matrix[:4, [0, 3]], [[1, np.nan], [np.nan] * 2, [2, np.nan], [np.nan, 5]])


def test_only_learned_rows_open_places():
    columns = DenseColumns(categories=False)
    batch = columns.encode(Encoder().cells(ROWS)[0])
    assert columns.learn(batch, np.array([1, 3, 0])) == [1, 2]
    assert columns.names == ["a", "z"]
    np.testing.assert_array_equal(columns.matrix(batch.take([3, 2])[1:]), [[np.nan, 2]])


def test_too_many_columns_are_refused():
    columns = DenseColumns(limit=2)
    columns.row(Encoder().cells_one({"a": 1, "b": 2})[0], learn=True)
    with pytest.raises(InputError, match="at most 2 columns"):
        columns.row(Encoder().cells_one({"c": 1})[0], learn=True)
    assert columns.names == ["a", "b"]
