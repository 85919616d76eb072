"""Which columns matter: every column of a stream tested against the label, in bounded memory."""

import math
from collections import Counter

import numpy as np
import pyarrow as pa

from streamml import stats
from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.names import canonical
from streamml.feature_selection.column_tests import CategoryTest, Finding, NumberTest, fill_from_words
from streamml.feature_selection.k_best import SelectKBest
from streamml.features.cells import BAG, Cells
from streamml.features.encoder import MAX_COLUMNS, Encoder, NewColumns
from streamml.features.rows import NUMBER
from streamml.features.settings import Features

WORD_BITS = 19  # each text or list column keeps this power of two of word-and-class counts


class Profiler:
    """`encode` a batch, which may refuse rows and changes nothing, and then `add` it."""

    def __init__(self, features: Features) -> None:
        self.rows = 0
        self._encoder = Encoder(features)
        self._spellings: dict[str, str] = {}
        self._present: Counter[str] = Counter()
        self._tests: dict[str, NumberTest | CategoryTest] = {}
        self._selectors: dict[str, SelectKBest] = {}  # by the top-level column that holds the words
        self._holders: dict[str, str] = {}

    def encode(self, batch: pa.RecordBatch) -> tuple[Cells, NewColumns]:
        return self._encoder.cells(batch)

    def add(
        self,
        batch: pa.RecordBatch,
        encoded: tuple[Cells, NewColumns],
        y: Array,
        w: Array,
        numeric_label: bool,
    ) -> None:
        """`y` holds numbers or indices of classes. A row without counts only for the share missing."""
        cells, new_columns = encoded
        self._encoder.admit(new_columns)
        self.rows += batch.num_rows
        given = {canonical(name): name for name in batch.schema.names}
        self._spellings = given | self._spellings
        usable = ~np.isnan(y) & (w > 0)
        holders: dict[str, Array] = {}
        for name, (place, form, _) in zip(cells.layout.names, cells.layout.fields.tolist(), strict=True):
            x = cells.values[place]
            present = ~np.isnan(x)
            self._present[name] += int(np.count_nonzero(present))
            if form == BAG:
                holder = self._holders[name] = _holder(name, given)
                holders[holder] = holders.get(holder, present) | present
            elif len(rows := np.flatnonzero(present & usable)):
                if name not in self._tests:
                    self._tests[name] = (NumberTest if form == NUMBER else CategoryTest)(numeric_label)
                self._tests[name].add(*(c if len(rows) == len(x) else c.take(rows) for c in (x, y, w)))
        for holder, present in holders.items():
            if (present & usable).any():
                self._selector(holder, numeric_label).learn_many(
                    batch.select([given[holder]]), y, w * present
                )
        n_columns = max(len(self._present), len(self._spellings))
        require(
            n_columns <= MAX_COLUMNS, f"there are over {MAX_COLUMNS:,} columns; leave some out with --ignore"
        )

    def findings(self) -> list[Finding]:
        """Every column, the strongest first."""
        holding = {_holder(name, self._spellings) for name in self._present}
        ignored = self._encoder.features.ignore or ()
        empty = [name for name in self._spellings if name not in holding and name not in ignored]
        found = [self._finding(name) for name in [*self._present, *empty]]
        return sorted(found, key=lambda f: [-_or_last(f.adjusted_effect_size), _or_last(f.p_value), f.name])

    def _selector(self, holder: str, numeric_label: bool) -> SelectKBest:
        if holder not in self._selectors:
            test = stats.RegressionF() if numeric_label else stats.ChiSquared()
            self._selectors[holder] = SelectKBest(
                test, features=self._encoder.features.clone({"bits": WORD_BITS})
            )
        return self._selectors[holder]

    def _finding(self, name: str) -> Finding:
        missing = 1 - self._present[name] / self.rows
        kind = self._encoder.kinds.get(name, "category") if self._present[name] else "empty"
        finding = Finding(self._spellings.get(name, name), kind, missing)
        if self._holders.get(name) in self._selectors:
            finding.kind = "text" if kind == "text" else "list"
            fill_from_words(finding, name, self._selectors[self._holders[name]])
        elif name in self._tests:
            self._tests[name].fill(finding)
        if finding.test and math.isnan(finding.statistic):
            finding.notes.append("no test: too few rows, or it or the label never varies")
        return finding


def _holder(name: str, top_level: dict[str, str]) -> str:
    """The top-level column that a nested name is a part of."""
    while name and name not in top_level:
        name = name.rpartition(".")[0]
    return name


def _or_last(value: float) -> float:
    return -1.0 if math.isnan(value) else value
