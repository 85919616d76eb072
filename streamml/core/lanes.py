"""Arithmetic on whole rows of C-ordered matrices, 64 bytes at a time.

numba vectorises a sum only under fast-math. Here the order of additions is spelled out, so it is fast and
the same on every call. Both matrices have one float type and one width, which comes from `padded`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, overload

from streamml.core.arrays import Array

_BYTES = 64


def padded(n_rows: int, width: int, dtype: Any = np.float64) -> Array:
    """Zeros, with the width rounded up to whole vectors."""
    lanes = _BYTES // np.dtype(dtype).itemsize
    return np.zeros((n_rows, -(-width // lanes) * lanes), dtype)


def dot(left: Array, i: int, right: Array, j: int) -> float:
    """`left[i] @ right[j]`."""
    return float(left[i] @ right[j])


def add_scaled(target: Array, i: int, scale: float, source: Array, j: int) -> None:
    """`target[i] += scale * source[j]`."""
    target[i] += target.dtype.type(scale) * source[j]


@overload(dot, jit_options={"forceinline": True})
def _compiled_dot(left, i, right, j):  # type: ignore[no-untyped-def]
    return lambda left, i, right, j: _dot(left, i, right, j)


@overload(add_scaled, jit_options={"forceinline": True})
def _compiled_add_scaled(target, i, scale, source, j):  # type: ignore[no-untyped-def]
    return lambda target, i, scale, source, j: _add_scaled(target, i, scale, source, j)


class _Row:
    """Generates code that reads and writes one row as vectors."""

    def __init__(self, context: Any, builder: Any, matrix_type: Any, matrix: Any, row: Any) -> None:
        array = context.make_array(matrix_type)(context, builder, matrix)
        width = builder.extract_value(array.shape, 1)
        self.builder, self.lanes = builder, 8 * _BYTES // matrix_type.dtype.bitwidth
        self.type = ir.VectorType(context.get_data_type(matrix_type.dtype), self.lanes)
        self.first = builder.bitcast(
            builder.gep(array.data, [builder.mul(row, width)]), self.type.as_pointer()
        )
        self.n_vectors = builder.udiv(width, width.type(self.lanes))

    def load(self, at: Any) -> Any:
        return self.builder.load(self.builder.gep(self.first, [at]), align=4)

    def store(self, at: Any, vector: Any) -> None:
        self.builder.store(vector, self.builder.gep(self.first, [at]), align=4)

    def shuffled(self, vector: Any, source_of: Callable[[int], int]) -> Any:
        order = ir.VectorType(ir.IntType(32), self.lanes)(list(map(source_of, range(self.lanes))))
        return self.builder.shuffle_vector(vector, vector, order)


def _are_matrices(first: Any, second: Any) -> bool:
    return first.dtype == second.dtype and all((one.ndim, one.layout) == (2, "C") for one in (first, second))


@intrinsic  # type: ignore[untyped-decorator]
def _dot(_context: Any, left: Any, _i: Any, right: Any, _j: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first, second = (
            _Row(context, builder, left, *arguments[:2]),
            _Row(context, builder, right, *arguments[2:]),
        )
        sums = cgutils.alloca_once(builder, first.type)
        builder.store(first.type(None), sums)
        with cgutils.for_range(builder, first.n_vectors) as loop:
            product = builder.fmul(first.load(loop.index), second.load(loop.index))
            builder.store(builder.fadd(builder.load(sums), product), sums)
        total = builder.load(sums)
        for half in (8, 4, 2, 1)[first.lanes == 8 :]:
            total = builder.fadd(total, first.shuffled(total, half.__xor__))
        return builder.extract_element(total, ir.IntType(32)(0))

    return (left.dtype(left, types.intp, right, types.intp), generate) if _are_matrices(left, right) else None


@intrinsic  # type: ignore[untyped-decorator]
def _add_scaled(_context: Any, target: Any, _i: Any, _scale: Any, source: Any, _j: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        to, other = (
            _Row(context, builder, target, *arguments[:2]),
            _Row(context, builder, source, *arguments[3:]),
        )
        scales = to.shuffled(
            builder.insert_element(to.type(None), arguments[2], ir.IntType(32)(0)), lambda _: 0
        )
        with cgutils.for_range(builder, to.n_vectors) as loop:
            to.store(
                loop.index, builder.fadd(to.load(loop.index), builder.fmul(scales, other.load(loop.index)))
            )

    signature = types.void(target, types.intp, target.dtype, source, types.intp)
    return (signature, generate) if _are_matrices(target, source) else None
