"""The most that a source may hold. Each is far above what real logs bring."""

import pyarrow as pa

from streamml.core.errors import require

MAX_LINE_BYTES = 16 << 20
MAX_COLUMNS = 20_000
MAX_DEPTH = 32


def check_width(n_columns: int) -> None:
    require(n_columns <= MAX_COLUMNS, f"it has over {MAX_COLUMNS:,} columns; keep fewer, or use a list")


def check_schema(fields: pa.Schema) -> None:
    check_width(len(fields))
    level = fields.types
    for _ in range(MAX_DEPTH + 1):
        level = [outer.field(at).type for outer in level for at in range(outer.num_fields)]
    require(not level, f"its columns are nested over {MAX_DEPTH} deep; flatten them")
