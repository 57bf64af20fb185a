"""The one matrix product, register-blocked. Every dense multiply-add in faultsim happens here."""

from typing import NamedTuple

from .compiler import inlined, routine
from .memory import LANES, Pointer
from .vectors import Vector, fma, lanes_of, like, load_wide, store

_DEPTH = 96  # source rows a pass: they stay in the first-level cache while every target row uses them


class Matrix(NamedTuple):
    """Element (i, j) is ``data[i * row_stride + j * column_stride]``."""

    data: Pointer
    row_stride: int
    column_stride: int


class Rows(NamedTuple):
    """Row j is the LANES values from ``data[j * stride]`` on."""

    data: Pointer
    stride: int


class Picks(NamedTuple):
    """The first ``count`` of ``indices``. Leaving rows or columns out is how dead neurons cost nothing."""

    indices: Pointer
    count: int  # type: ignore[assignment]  # hides tuple.count


@inlined
def _resume(target: Rows, row: int, lane: int, started: bool) -> Vector:
    partial = load_wide(target.data, row * target.stride + lane)
    return partial if started else like(partial, 0)


@inlined
def _finish(target: Rows, row: int, lane: int, total: Vector, bias: Pointer, last: bool) -> None:
    store(target.data, row * target.stride + lane, total + bias[row] if last else total)


@inlined
def sized_product(
    lanes: int, depth: int, matrix: Matrix, rows: Picks, columns: Picks, source: Rows, bias: Pointer, target: Rows
) -> None:
    """`product` on rows of any length, rounded up to a vector, taking ``depth`` source rows a pass."""
    for start in range(0, max(columns.count, 1), depth):
        stop = min(start + depth, columns.count)
        started, last = start > 0, stop == columns.count
        for lane in range(0, lanes, lanes_of(load_wide(bias, 0))):
            values = source.data + lane
            done = 0
            while done < rows.count:
                # A short last block repeats a row, which writes the same result twice.
                final = rows.count - 1
                i0, i1 = rows.indices[done], rows.indices[min(done + 1, final)]
                m0, m1 = matrix.data + i0 * matrix.row_stride, matrix.data + i1 * matrix.row_stride
                sum0, sum1 = _resume(target, i0, lane, started), _resume(target, i1, lane, started)
                if done + 2 <= final:
                    i2, i3 = rows.indices[done + 2], rows.indices[min(done + 3, final)]
                    m2, m3 = matrix.data + i2 * matrix.row_stride, matrix.data + i3 * matrix.row_stride
                    sum2, sum3 = _resume(target, i2, lane, started), _resume(target, i3, lane, started)
                    for pick in range(start, stop):
                        j = columns.indices[pick]
                        value, at = load_wide(values, j * source.stride), j * matrix.column_stride
                        sum0, sum1 = fma(value, m0[at], sum0), fma(value, m1[at], sum1)
                        sum2, sum3 = fma(value, m2[at], sum2), fma(value, m3[at], sum3)
                    _finish(target, i2, lane, sum2, bias, last)
                    _finish(target, i3, lane, sum3, bias, last)
                else:
                    for pick in range(start, stop):
                        j = columns.indices[pick]
                        value, at = load_wide(values, j * source.stride), j * matrix.column_stride
                        sum0, sum1 = fma(value, m0[at], sum0), fma(value, m1[at], sum1)
                _finish(target, i0, lane, sum0, bias, last)
                _finish(target, i1, lane, sum1, bias, last)
                done += 4


@routine
def product(matrix: Matrix, rows: Picks, columns: Picks, source: Rows, bias: Pointer, target: Rows) -> None:
    """``target[i] = sum(matrix[i, j] * source[j] for j in columns) + bias[i]``, for each i in ``rows``.

    The sum runs in the order of ``columns``, so leaving out columns whose source is zero changes no bit.
    """
    sized_product(LANES, _DEPTH, matrix, rows, columns, source, bias, target)
