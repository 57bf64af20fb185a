"""The vector operations that move data between lanes."""

from typing import Any

from llvmlite import ir
from numba import types

from .memory import LANES, primitive
from .vectors import VectorType, address, shuffle

BLOCK_ROWS = 8
BLOCK_LANES = 16


@primitive
def row_sum(_: Any, row: Any) -> Any:
    """The sum of a tile's row, by halves: the same order on every processor."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        lanes = LANES
        sums = builder.load(address(builder, values[0], ir.IntType(64)(0), VectorType(row.dtype, lanes)), align=1)
        while lanes := lanes // 2:
            sums = builder.fadd(*(shuffle(builder, sums, sums, [*range(at, at + lanes)]) for at in (0, lanes)))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return row.dtype(row), emit


@primitive
def transposed(_: Any, source: Any, starts: Any) -> Any:
    """BLOCK_ROWS vectors of BLOCK_LANES lanes: lane l of vector r is ``source[starts[l] + r]``.

    Contiguous loads and a butterfly of shuffles are several times as fast as the processor's gather.
    """
    kind = VectorType(source.dtype, BLOCK_LANES)
    result = types.UniTuple(kind, BLOCK_ROWS)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        def run(lane: int) -> Any:
            start = builder.load(builder.gep(values[1], [ir.IntType(64)(lane)]))
            return builder.load(address(builder, values[0], start, VectorType(source.dtype, BLOCK_ROWS)), align=1)

        rows = [shuffle(builder, run(r), run(r + BLOCK_ROWS), [*range(BLOCK_LANES)]) for r in range(BLOCK_ROWS)]
        for bit in (4, 2, 1):  # swap this bit of the row's number with the same bit of the lane's
            low = [BLOCK_LANES + lane - bit if lane & bit else lane for lane in range(BLOCK_LANES)]
            high = [BLOCK_LANES + lane if lane & bit else lane + bit for lane in range(BLOCK_LANES)]
            rows = [
                shuffle(builder, rows[r & ~bit], rows[r | bit], high if r & bit else low) for r in range(BLOCK_ROWS)
            ]
        return context.make_tuple(builder, result, rows)

    return result(source, starts), emit
