"""A rough search for each row's nearest centre, in single precision and the processor's widest vectors.

It names a centre only where rounding cannot matter, so the result is the same in any batch.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic, overload

from streamml.core.arrays import Array
from streamml.core.jit import kernel

UNDECIDED = -1
# A tile of 6 centres by 2 vectors of rows keeps its 12 sums in registers. numba's own loops cannot.
_LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
_VECTORS, _CENTRES = 2, 6
_ROWS = _VECTORS * _LANES


@kernel
def screen(numbers: Array, centres: Array, labels: Array) -> None:
    """Fill `labels`. A near tie, an absent value or an overflow leaves a row UNDECIDED."""
    k, width = centres.shape
    # For each tile, half the centres' squared lengths, then their negated coordinates, column by column.
    tiles, largest = np.zeros(((k + _CENTRES - 1) // _CENTRES, width + 1, _CENTRES), np.float32), 1e-25
    for centre in range(len(tiles) * _CENTRES):
        tile, place, norm = centre // _CENTRES, centre % _CENTRES, 0.0
        for column in range(width if centre < k else 0):
            tiles[tile, column + 1, place] = -centres[centre, column]
            norm += centres[centre, column] ** 2
        tiles[tile, 0, place], largest = norm / 2.0 if centre < k else np.inf, max(largest, norm)
    slack = (width + 8) * 2.0**-22 if largest < 1e30 else np.inf
    block, found = np.zeros((width, _ROWS), np.float32), np.empty((4, _ROWS), np.float32)
    for first in range(0, len(labels), _ROWS):
        count = min(_ROWS, len(labels) - first)
        for row in range(count):
            for column in range(width):
                block[column, row] = numbers[np.uint64(first + row), column]
        _two_nearest(block, tiles, found)
        for row in range(count):
            is_clear = found[1, row] - found[0, row] > slack * (found[3, row] + largest)
            labels[np.uint64(first + row)] = np.int32(found[2, row]) if is_clear else UNDECIDED


def _two_nearest(block: Array, tiles: Array, found: Array) -> None:
    """For each row: the least and next least `|c|^2 / 2 - c.x`, the centre of the least, and `|x|^2`."""
    with np.errstate(all="ignore"):
        scores = (tiles[:, 0, :, None] + tiles[:, 1:].mT @ block).reshape(-1, _ROWS)
        found[:2], found[2], found[3] = (
            np.sort(scores, axis=0)[:2],
            scores.argmin(axis=0),
            (block**2).sum(axis=0),
        )


@overload(_two_nearest)
def _compiled_two_nearest(block, tiles, found):  # type: ignore[no-untyped-def]
    return lambda block, tiles, found: _in_vectors(block, tiles, found)


@intrinsic  # type: ignore[untyped-decorator]
def _in_vectors(_context: Any, block: Any, tiles: Any, found: Any) -> Any:
    return types.void(block, tiles, found), _generate


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    given = zip(signature.args, arguments, strict=True)
    block, tiles, found = (context.make_array(kind)(context, builder, value) for kind, value in given)
    n_tiles, depth, _ = cgutils.unpack_tuple(builder, tiles.shape)
    width, vector = cgutils.unpack_tuple(builder, block.shape)[0], ir.VectorType(ir.FloatType(), _LANES)
    multiply_add = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{_LANES}f32"
    )

    def at(array: Any, line: Any, length: int, offset: int) -> Any:
        return builder.gep(
            array.data, [builder.add(builder.mul(line, width.type(length)), width.type(offset))]
        )

    def vector_at(array: Any, line: Any, part: int) -> Any:
        return builder.bitcast(at(array, line, _ROWS, part * _LANES), vector.as_pointer())

    def spread(value: Any) -> Any:
        first = builder.insert_element(vector(None), value, width.type(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _LANES)(None))

    def variables(start: Any) -> list[Any]:
        return [cgutils.alloca_once_value(builder, start) for _ in range(_VECTORS)]

    def accumulate(total: Any, left: Any, right: Any) -> None:
        builder.store(builder.call(multiply_add, [left, right, builder.load(total)]), total)

    def rows_in(column: Any) -> list[Any]:
        return [builder.load(vector_at(block, column, part), align=4) for part in range(_VECTORS)]

    least, second, owner, lengths = (
        variables(vector([start] * _LANES)) for start in (np.inf, np.inf, 0.0, 0.0)
    )
    with cgutils.for_range(builder, width) as columns:
        for total, rows in zip(lengths, rows_in(columns.index), strict=True):
            accumulate(total, rows, rows)
    with cgutils.for_range(builder, n_tiles) as each:
        top = builder.mul(each.index, depth)
        sums = [variables(spread(builder.load(at(tiles, top, _CENTRES, place)))) for place in range(_CENTRES)]
        with cgutils.for_range(builder, width) as columns:
            values, line = rows_in(columns.index), builder.add(top, columns.index)
            for place, totals in enumerate(sums):
                coordinate = spread(builder.load(at(tiles, line, _CENTRES, _CENTRES + place)))
                for total, rows in zip(totals, values, strict=True):
                    accumulate(total, rows, coordinate)
        for place, totals in enumerate(sums):
            centre = builder.add(builder.mul(each.index, width.type(_CENTRES)), width.type(place))
            name = spread(builder.sitofp(centre, ir.FloatType()))
            for total, *ranks in zip(totals, least, second, owner, strict=True):
                score, best, next_best, best_name = map(builder.load, (total, *ranks))
                wins = builder.fcmp_ordered("<", score, best)
                loser = builder.select(wins, best, score)
                builder.store(builder.select(wins, score, best), ranks[0])
                builder.store(
                    builder.select(builder.fcmp_ordered("<", loser, next_best), loser, next_best), ranks[1]
                )
                builder.store(builder.select(wins, name, best_name), ranks[2])
    for line, totals in enumerate((least, second, owner, lengths)):
        for part, total in enumerate(totals):
            builder.store(builder.load(total), vector_at(found, width.type(line), part), align=4)
