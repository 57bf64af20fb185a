"""The vector operations that move data between lanes."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .memory import LANES, primitive
from .vectors import VectorType, address, shuffle

BLOCK_ROWS = 8
BLOCK_LANES = 16


def _row_reduction(combine: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    """A function of a pointer to a tile's row. It combines by halves: the same order on every processor."""

    def reduce(_: Any, row: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
            lanes = LANES
            rest = builder.load(address(builder, values[0], ir.IntType(64)(0), VectorType(row.dtype, lanes)), align=1)
            while lanes := lanes // 2:
                rest = combine(builder, *(shuffle(builder, rest, rest, [*range(at, at + lanes)]) for at in (0, lanes)))
            return builder.extract_element(rest, ir.IntType(32)(0))

        return row.dtype(row), emit

    return primitive(reduce)


def _less(builder: Any, a: Any, b: Any) -> Any:
    return (builder.icmp_signed if isinstance(a.type.element, ir.IntType) else builder.fcmp_ordered)("<", a, b)


row_sum = _row_reduction(lambda builder, a, b: builder.fadd(a, b))
row_least = _row_reduction(lambda builder, a, b: builder.select(_less(builder, a, b), a, b))
row_greatest = _row_reduction(lambda builder, a, b: builder.select(_less(builder, a, b), b, a))


@primitive
def any_bit(_: Any, vector: Any) -> Any:
    """Whether any lane is other than +0."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        word = ir.IntType(32)
        words = builder.bitcast(values[0], ir.VectorType(word, vector.lanes * vector.bits // 32))
        name = f"llvm.vector.reduce.or.v{words.type.count}i32"
        either = cgutils.get_or_insert_function(builder.module, ir.FunctionType(word, [words.type]), name)
        return builder.icmp_unsigned("!=", builder.call(either, [words]), word(0))

    return types.boolean(vector), emit


@primitive
def add_rows_by_lane(_: Any, rows: Any, keys: Any, table: Any) -> Any:
    """For the first 4 lanes l and the 4 rows r of a float64 tile: ``table[keys[l] + r] += rows[r, l]``."""
    kind = VectorType(types.float64, 4)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        index = ir.IntType(64)
        block = [builder.load(address(builder, values[0], index(r * LANES), kind), align=1) for r in range(4)]
        for lane, column in enumerate(_butterfly(builder, block)):
            place = address(builder, values[2], builder.load(builder.gep(values[1], [index(lane)])), kind)
            builder.store(builder.fadd(builder.load(place, align=1), column), place, align=1)
        return context.get_dummy_value()

    return types.none(rows, keys, table), emit


def _butterfly(builder: Any, rows: list[Any]) -> list[Any]:
    """Transpose each square of the vectors ``rows``."""
    lanes, bit = rows[0].type.count, len(rows)
    while bit := bit // 2:  # swap this bit of the row's number with the same bit of the lane's
        low = [lanes + lane - bit if lane & bit else lane for lane in range(lanes)]
        high = [lanes + lane if lane & bit else lane + bit for lane in range(lanes)]
        rows = [shuffle(builder, rows[r & ~bit], rows[r | bit], high if r & bit else low) for r in range(len(rows))]
    return rows


@primitive
def across(_: Any, sources: Any, at: Any) -> Any:
    """A vector whose lane l is ``sources[l][at]``, for a tuple of pointers."""
    kind = VectorType(sources.dtype.dtype, sources.count)

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        vector = ir.Constant(kind.llvm, ir.Undefined)
        for lane, source in enumerate(cgutils.unpack_tuple(builder, values[0])):
            vector = builder.insert_element(vector, builder.load(builder.gep(source, values[1:])), ir.IntType(32)(lane))
        return vector

    return kind(sources, types.intp), emit


@primitive
def looked_up(_: Any, table: Any, keys: Any) -> Any:
    """BLOCK_LANES lanes: lane l is ``table[keys[l]]``, for keys below BLOCK_LANES. On AVX-512, one permutation."""
    kind = VectorType(table.dtype, BLOCK_LANES)

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        entries, places = (
            builder.load(address(builder, value, ir.IntType(64)(0), VectorType(pointer.dtype, BLOCK_LANES)), align=1)
            for pointer, value in zip((table, keys), values, strict=True)
        )
        vector = ir.Constant(kind.llvm, ir.Undefined)
        for lane in map(ir.IntType(32), range(BLOCK_LANES)):
            entry = builder.extract_element(entries, builder.extract_element(places, lane))
            vector = builder.insert_element(vector, entry, lane)
        return vector

    return kind(table, keys), emit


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
        return context.make_tuple(builder, result, _butterfly(builder, rows))

    return result(source, starts), emit
