import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamml
from streamml import InputError
from tests.sources.reading import chunks_of, read_all


def test_dictionaries_are_kept_only_where_values_repeat(tmp_path):
    rng = np.random.default_rng(0)
    ids = pa.array(rng.permutation(200_000)).cast(pa.string())
    table = pa.table({"few": ids.take(rng.integers(50, size=len(ids))), "all": ids})
    for group_size in (20_000, 200_000):
        pq.write_table(table, tmp_path / "log.parquet", row_group_size=group_size)
        read = pa.Table.from_batches(streamml.read(tmp_path / "log.parquet"))
        assert pa.types.is_dictionary(read["few"].type) and read["all"].type == pa.string()
        assert read.cast(table.schema).equals(table)


def test_long_rows_come_in_short_batches(tmp_path):
    pq.write_table(pa.table({"text": [f"{i:20000}" for i in range(3000)]}), tmp_path / "log.parquet")
    sizes = [batch.nbytes for batch in streamml.read(tmp_path / "log.parquet")]
    assert sum(sizes) > 60e6 and max(sizes) <= 32 << 20


def test_long_repeated_values_are_not_spelled_out_for_every_row(tmp_path):
    table = pa.table({"text": pa.array([f"{i:1000}" for i in range(8)]).take(np.arange(40_000) % 8)})
    pq.write_table(table, tmp_path / "log.parquet", row_group_size=5000)
    batches = list(streamml.read(tmp_path / "log.parquet"))
    assert sum(map(len, batches)) == 40_000 and sum(batch.nbytes for batch in batches) < 1e6


def test_only_the_wanted_columns_are_read(tmp_path):
    table = pa.table({"A ": [1], "user": [{"age": 3}], "user.name": ["x"], "b": [2]})
    pq.write_table(table, path := tmp_path / "log.parquet")
    (chunk,) = chunks_of(path, columns=["a", "user.age"])
    assert chunk.batch.to_pylist() == [{"A ": 1, "user": {"age": 3}}] and chunk.skipped == ["user.name", "b"]
    assert read_all(path, ignore=["user", "A"]).rows == [{"b": 2}]
    assert chunks_of(path, columns=["other"])[0].batch.num_rows == 1


def test_workers_share_the_row_groups(tmp_path):
    pq.write_table(pa.table({"n": range(1, 11)}), path := tmp_path / "log.parquet", row_group_size=2)
    outcome = read_all(path, share=(1, 2))
    assert outcome.column("n") == [row for _, row in outcome.places] == [3, 4, 7, 8]


def test_a_flipped_bit_is_caught_where_pages_have_checksums(tmp_path):
    path = tmp_path / "log.parquet"
    pq.write_table(pa.table({"a": ["marker", "x"]}), path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(b"marker", b"merker", 1))
    with pytest.raises(InputError, match="damaged"):
        read_all(path)


def test_nesting_has_a_limit(tmp_path):
    value = 1
    for _ in range(40):
        value = {"a": value}
    pq.write_table(pa.table({"a": [value]}), tmp_path / "log.parquet", store_schema=False)
    with pytest.raises(InputError, match="nested over 32"):
        read_all(tmp_path / "log.parquet")
