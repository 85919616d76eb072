"""A selector's kernels with its arrays filled in, as dispatching a call costs more than a row's work."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from streamml.core.arrays import Array
from streamml.core.jit import bind
from streamml.feature_selection import kernel
from streamml.features.rows import Rows, empty_rows
from streamml.stats.feature_table import FeatureTable


class Bound:
    """It holds until the table is given room. `choose` fills `kept`; see `kernel.choose`."""

    def __init__(
        self, test: int, sparse: bool, rule: tuple[float, float, int], totals: Array, table: FeatureTable
    ) -> None:
        self.kept = np.zeros(len(table.keys) + 1, bool)
        self._choosing = test, sparse, *rule, totals, table.keys, table.cells, table.slots, self.kept
        self._slots, self._found = table.slots, np.empty(0)
        y, w = np.zeros(1), np.zeros(1)
        self._y, self._w = y.data, w.data
        fixed = test, totals, table.slots, table.keys, table.cells, y, w
        self._count = bind(kernel.count_rows, fixed, *empty_rows(0, 0), 0, False)

    @functools.cached_property
    def choose(self) -> Callable[[], None]:
        return bind(kernel.choose, self._choosing)

    def count(self, row: Any, y: float, w: float) -> bool:
        """False if the table needs room first."""
        self._y[0], self._w[0] = y, w  # type: ignore[call-overload]
        return bool(self._count(*row, 0, False))

    def find_kept(self, row: Rows) -> list[float]:
        """The key, the place and the value of each kept entry, flat."""
        if 3 * len(row.keys) >= len(self._found):
            self._found = np.empty(6 * len(row.keys) + 1)
            self._find = bind(kernel.find_kept, (self._slots, self.kept, self._found), *row)
        return self._found[: self._find(*row)].tolist()  # type: ignore[no-any-return]
