"""One message's scores, and the rows that a lesson about it moves."""

import numpy as np

from streamml.core.arrays import Array
from streamml.features.rows import Rows


class Scored:
    """One message's global and joint score, and the passage that gives each."""

    def __init__(self, rows: Rows, size: int, row_sums: Array) -> None:
        """`size` counts the global rows. Sums past them are the user's."""
        self.rows, self.size = rows, size
        sums = row_sums.tolist()
        shared = sums[: self.size]
        joint = [sum(pair) for pair in zip(shared, sums[self.size :], strict=False)] or shared
        self.shared_row, self.joint_row = (each.index(max(each[1:]), 1) for each in (shared, joint))
        self.shared, self.joint = shared[0] + shared[self.shared_row], joint[0] + joint[self.joint_row]
        self.shared_in_joint = shared[0] + shared[self.joint_row]

    def global_row(self) -> Rows:
        return self._joined(0, self.shared_row)

    def personal_row(self) -> Rows:
        return self._joined(self.size, self.size + self.joint_row)

    def _joined(self, headers: int, passage: int) -> Rows:
        first, second = (slice(*self.rows.starts[row : row + 2].tolist()) for row in (headers, passage))
        keys, values, kinds = (np.concatenate([part[first], part[second]]) for part in self.rows[1:])
        return Rows(np.array([0, len(keys)]), keys, values, kinds)
