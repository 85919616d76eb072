"""From a snapshot's raw columns to the numbers that a library takes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamml.core.arrays import Array
from streamml.core.errors import require
from streamml.core.jit import bind, helper, lean_kernel
from streamml.core.state import Settings
from streamml.features.hashing import LOW_32
from streamml.snapshot.predictor import typed

# How a column is coded. With ORDINAL, a number is one input and a category is a code, and absent stays NaN.
# With the other two a category is one-hot, and an absent number takes the column's typical value.
ORDINAL, SCALED, UNSCALED = range(3)
MAX_CODES = 254  # with one more for all the rest, they fit the bins of any histogram method
MAX_ONE_HOT = 32
_LARGEST = 1e30  # float32, which some libraries use, holds sums of these
_REACH = 10.0  # in spreads: the furthest that a scaled input can be
_PRIOR_ROWS = 10.0
_ENOUGH_ROWS = 40
_SLOTS = 1024

FIRST_INPUT, FIRST_KEY, END_KEY, REST = range(4)  # a row of `Coding.plan`; REST is -1 for a number
CENTRE, FACTOR, LIMIT, FILL = range(4)  # a row of `Coding.numbers`


class Coding(Settings):
    """A row of `plan` and of `numbers` for each column, and the code of each frequent category's key."""

    def __init__(self, style: int, plan: Array, numbers: Array, keys: Array, codes: Array) -> None:
        self.style, self.ordinal = style, style == ORDINAL
        self.plan, self.numbers = typed(plan, np.int64, 2), typed(numbers, np.float64, 2)
        self.keys, self.codes = typed(keys, np.float64, 1), typed(codes, np.int64, 1)
        sound = self.plan.shape == self.numbers.shape and self.plan.shape[1] == 4
        require(sound and len(self.keys) == len(self.codes), "the coding of columns has the wrong form")
        firsts, starts, ends, rests = self.plan.T
        self.widths = np.where((rests >= 0) & (style != ORDINAL), ends - starts + 1, 1)
        self.n_inputs = int(self.widths.sum())
        sound = ((starts >= 0) & (starts <= ends) & (ends <= len(self.keys)) & (rests <= ends - starts)).all()
        sound = sound and np.array_equal(firsts, self.widths.cumsum() - self.widths)
        sound = sound and all(
            np.isin(self.codes[a:b], np.arange(b - a + 1)).all() for _, a, b, _ in self.plan
        )
        sound = sound and (ends - starts <= MAX_CODES).all() and (np.abs(self.keys) <= LOW_32).all()
        sound = sound and np.isfinite(self.numbers[:, : FILL if self.ordinal else None]).all()
        require(sound, "the coding of columns is out of bounds")
        # For each column, a hash table of indices into `keys`, which is never full.
        self._index = np.full((len(self.plan) if len(self.keys) else 1, _SLOTS), -1, np.int32)
        for place, (first, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
            for at in range(first, end):
                self._index[place, _slot(self._index, place, self.keys, self.keys[at])] = at

    @property
    def categorical(self) -> Array:
        return self.plan[:, REST] >= 0

    def apply(self, raw: Array) -> Array:
        """Code the rows. Columns that came after this coding was made are left out."""
        assert raw.shape[1] >= len(self.plan)
        inputs = np.empty((len(raw), self.n_inputs))
        _code(*self._tables(), np.arange(len(self.plan)), typed(raw, float, 2), inputs)
        return inputs

    def bound(self, sources: Array, raw: Array, inputs: Array) -> Callable[[], None]:
        """`apply` on fixed buffers. `sources` says where each column is in `raw`, or is -1."""
        arguments = (*self._tables(), sources, raw, inputs)
        return bind(_code, arguments)

    def _tables(self) -> tuple[bool, Array, Array, Array, Array, Array]:
        return not self.ordinal, self.plan, self.numbers, self.keys, self.codes, self._index

    def original(self, place: int, coded: float) -> float:
        """The number in this column that an input stands for."""
        factor = self.numbers[place, FACTOR]
        return float(self.numbers[place, CENTRE] + (coded / factor if factor else 0.0))

    def by_column(self, amounts: Array) -> Array:
        """Add up amounts that are given for each input."""
        return np.bincount(np.repeat(np.arange(len(self.plan)), self.widths), amounts, len(self.plan))


class Sample(NamedTuple):
    """What an estimator is fitted on."""

    X: Array
    y: Array  # classes are numbered from 0 without gaps
    w: Array  # positive, with mean 1
    n_classes: int  # 0 for a regressor or a clusterer
    categorical: list[int]  # the inputs that hold categories' codes

    def take(self, rows: Array) -> "Sample":
        return self._replace(X=self.X[rows], y=self.y[rows], w=self.w[rows])


def make_coding(style: int, raw: Sample) -> Coding:
    plan, numbers, n_inputs, n_keys = [], [], 0, 0
    keys, codes = [np.zeros(0)], [np.zeros(0, np.int64)]
    categorical = set(raw.categorical)
    for place, column in enumerate(raw.X.T):
        present = ~np.isnan(column)
        if place in categorical:
            kept, ranks = _categories(style, column[present], raw.y[present], raw.w[present], raw.n_classes)
            plan.append((n_inputs, n_keys, n_keys + len(kept), ranks[-1]))
            numbers.append((0.0, 1.0, 0.0, 0.0))
            keys.append(kept)
            codes.append(ranks[:-1])
            n_inputs, n_keys = n_inputs + (1 if style == ORDINAL else len(ranks)), n_keys + len(kept)
        else:
            plan.append((n_inputs, 0, 0, -1))
            numbers.append(_scaling(style, column[present]))
            n_inputs += 1
    return Coding(style, np.array(plan), np.array(numbers), np.concatenate(keys), np.concatenate(codes))


def _categories(style: int, keys: Array, y: Array, w: Array, n_classes: int) -> tuple[Array, Array]:
    """The frequent keys, and a code for each and for the rest."""
    distinct, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
    frequent = np.argsort(-counts, kind="stable")[: MAX_CODES if style == ORDINAL else MAX_ONE_HOT]
    # A code of its own would let a model memorise the labels of a category's few rows.
    frequent = np.sort(frequent[counts[frequent] >= min(2 + len(keys) // 200, _ENOUGH_ROWS)])
    n_codes = len(frequent) + 1
    if style != ORDINAL or n_codes == 1:
        return distinct[frequent], np.arange(n_codes)
    # In the order of their mean label, a threshold finds the best subset of categories (Breiman et al. 1984).
    # With many classes, the order is along the first principal axis (Coppersmith et al. 1999).
    groups = np.full(len(distinct), n_codes - 1)
    groups[frequent] = np.arange(n_codes - 1)
    groups = groups[which]
    sizes = np.bincount(groups, w, n_codes)
    if n_classes > 2:
        sums = np.bincount(groups * n_classes + y, w, n_codes * n_classes).reshape(n_codes, n_classes)
    else:
        sums = np.bincount(groups, w * y, n_codes)[:, None]
    excess = (sums - np.outer(sizes, sums.sum(axis=0) / sizes.sum())) / (sizes + _PRIOR_ROWS)[:, None]
    if n_classes > 2:
        axis = np.linalg.svd(excess * np.sqrt(sizes)[:, None], full_matrices=False)[2][0]
        excess = (excess * axis).sum(axis=1, keepdims=True)
    return distinct[frequent], excess[:, 0].argsort(kind="stable").argsort()


def _scaling(style: int, values: Array) -> tuple[float, float, float, float]:
    if style == ORDINAL:
        return *tree_scaling(values), _LARGEST, math.nan
    centre, spread = _centre_and_spread(values)
    if style == UNSCALED:
        return 0.0, 1.0, 1e100, centre
    return centre, 1.0 / spread if spread else 0.0, _REACH, 0.0


def tree_scaling(values: Array) -> tuple[float, float]:
    """A centre and a factor, usually 0 and 1. Tree libraries lose what is tiny, huge or far from zero."""
    centre, spread = _centre_and_spread(values)
    factor = 2.0 ** -round(math.log2(spread)) if spread and not 1e-3 < spread < 1e12 else 1.0
    return centre if spread and abs(centre) > 1e3 * spread else 0.0, factor


def _centre_and_spread(values: Array) -> tuple[float, float]:
    """The mean and standard deviation, with the farthest 1% of values pulled in. A constant has spread 0."""
    if not len(values):
        return 0.0, 0.0
    values = values[:: 1 + len(values) // 8192].clip(-1e300, 1e300)
    median = np.median(values)
    distances = np.abs(values - median)
    distances = distances[distances > 1e-300]
    if not len(distances):
        return float(median), 0.0
    reach = np.quantile(distances, 0.99, method="lower")
    pulled = (values - median).clip(-reach, reach) / reach
    return float(median + reach * pulled.mean()), float(reach * pulled.std())


@lean_kernel
def _code(
    one_hot: bool,
    plan: Array,
    numbers: Array,
    keys: Array,
    codes: Array,
    index: Array,
    sources: Array,
    raw: Array,
    inputs: Array,
) -> None:
    for row in range(len(raw)):
        for place in range(len(plan)):
            value = raw[row, np.uint64(sources[place])] if sources[place] >= 0 else np.nan
            at = np.uint64(plan[place, FIRST_INPUT])
            if plan[place, REST] < 0:
                scaled = (min(max(value, -1e300), 1e300) - numbers[place, CENTRE]) * numbers[place, FACTOR]
                scaled = min(max(scaled, -numbers[place, LIMIT]), numbers[place, LIMIT])
                inputs[row, at] = scaled if value == value else numbers[place, FILL]
                continue
            code = plan[place, REST]
            if abs(value) <= LOW_32 and len(keys):
                found = index[place, _slot(index, place, keys, value)]
                code = codes[np.uint32(found)] if found >= 0 else code
            if one_hot:
                for other in range(plan[place, END_KEY] - plan[place, FIRST_KEY] + 1):
                    inputs[row, plan[place, FIRST_INPUT] + other] = other == code and value == value
            else:
                inputs[row, at] = code if value == value else np.nan


@helper
def _slot(index: Array, place: int, keys: Array, key: float) -> int:
    slot = int(key) & (_SLOTS - 1)
    while index[place, slot] >= 0 and keys[index[place, slot]] != key:
        slot = (slot + 1) & (_SLOTS - 1)
    return slot
