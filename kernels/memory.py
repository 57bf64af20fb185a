"""Aligned buffers, and the bare pointers through which routines reach them.

A kernel turns its arrays into pointers once: an array is seven words and a reference count, a pointer is one word.
``pointer[i]`` reads and writes, and ``pointer + n`` moves on by n elements. Nothing checks bounds below a kernel.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Pointer: TypeAlias = Any

LANES = 64
"""A tile is a (rows, LANES) array: a row for each neuron, a lane for each presentation."""

_CACHE_LINE = 64


def aligned(shape: int | tuple[int, ...], dtype: DTypeLike, allocate: Callable[..., Array] = np.zeros) -> Array:
    """Zeros that start on a cache line: a vector that straddles two costs twice as much to load."""
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    raw = allocate(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % _CACHE_LINE)


def tile(rows: int, dtype: DTypeLike) -> Array:
    return aligned((rows, LANES), dtype)


def primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """An operation written as LLVM instructions. ``definition`` maps argument types to (signature, emitter)."""
    operation: Callable[..., Any] = intrinsic(definition)
    return operation


def _pointer_type(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return types.CPointer(kind.dtype)
    if isinstance(kind, types.BaseTuple):
        return types.BaseTuple.from_types([*map(_pointer_type, kind)], getattr(kind, "instance_class", None))
    return kind


@primitive
def pointers(_: Any, source: Any) -> Any:
    """A contiguous array as a pointer; a tuple with each of its arrays so replaced; anything else as it is.

    The arrays must outlive the pointers, as a kernel's arguments do.
    """

    def convert(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.BaseTuple):
            fields = [convert(context, builder, field, builder.extract_value(value, i)) for i, field in enumerate(kind)]
            return context.make_tuple(builder, _pointer_type(kind), fields)
        return value

    return _pointer_type(source)(source), lambda context, builder, _, args: convert(context, builder, source, args[0])


@primitive
def prefetch(_: Any, pointer: Any) -> Any:
    """Start to bring a cache line in, without waiting for it."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        read, keep, data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[read.type] * 3])
        hint = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(hint, [builder.bitcast(args[0], cgutils.voidptr_t), read, keep, data])
        return context.get_dummy_value()

    return types.none(pointer), emit


@infer_global(operator.add)
class _Advance(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, _: Any) -> Any:
        if isinstance(args[0], types.CPointer) and isinstance(args[1], types.Integer):
            return args[0](args[0], types.intp)
        return None


lower_builtin(operator.add, types.CPointer, types.intp)(lambda _, builder, __, args: builder.gep(args[0], args[1:]))
