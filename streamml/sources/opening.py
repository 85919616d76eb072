"""Opening whatever the user names as a source."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from streamml.core.errors import require
from streamml.core.names import canonical
from streamml.sources.protocol import Chunk, Position, ReadOptions, Source


def open_source(sources: Any, options: ReadOptions, position: Position | None = None) -> Source:
    """Open files or Arrow streams as one stream of chunks."""
    return _chunks(sources if isinstance(sources, list | tuple) else [sources], options, position)


def read(source: Any, **options: Any) -> Iterator[pa.RecordBatch]:
    """Yield the rows of a source as Arrow batches."""
    for chunk in open_source(source, ReadOptions(**options)):
        yield chunk.batch


def _chunks(sources: Any, options: ReadOptions, position: Position | None) -> Generator[Chunk]:
    first, skip = (position["source"], position["row"]) if position else (0, 0)
    for index, source in list(enumerate(sources))[first:]:
        table = _table(source, options)
        table = table.select([name for name in table.column_names if options.keeps(name)])
        name = str(source) if isinstance(source, str | Path) else "<memory>"
        row = skip if index == first else 0
        for batch in table.slice(row).to_batches(options.batch_size):
            start, row = row, row + batch.num_rows

            def locate(at: int, name: str = name, start: int = start) -> tuple[str, int]:
                return name, start + at + 1

            yield Chunk(batch, [], locate, {"source": index, "row": row}, row / table.num_rows)


def _table(source: Any, options: ReadOptions) -> pa.Table:
    if not isinstance(source, str | Path):
        return pa.table(source)
    require(Path(source).is_file(), f"there is no file {source}")
    suffixes = Path(source).suffixes
    if ".parquet" in suffixes:
        return pyarrow.parquet.read_table(source)
    if ".arrow" in suffixes:
        return pa.ipc.open_file(source).read_all()
    if ".jsonl" in suffixes:
        return pyarrow.json.read_json(source)
    strings = {*options.text, *options.labels}
    types = {
        name: pa.string() for name in pyarrow.csv.open_csv(source).schema.names if canonical(name) in strings
    }
    convert = pyarrow.csv.ConvertOptions(column_types=types, strings_can_be_null=True)
    return pyarrow.csv.read_csv(source, convert_options=convert)
