"""What stands between a user's arrays and the bare pointers of the routines: checks, and the workspace."""

from typing import Any

import numpy as np
from numba import types

from .compiler import inlined, kernel
from .derivatives import Slopes
from .layers import Trace
from .memory import LANES, Array, Pointer, pointers, primitive
from .packing import Packed

_TILES = len(Trace._fields) + len(Slopes._fields)
_ALIGNMENT = 64


def _known_when_compiling(array: Any, answer: bool) -> Any:
    return types.boolean(array), lambda context, *_: context.get_constant(types.boolean, answer)


@primitive
def is_buffer(_: Any, array: Any) -> Any:
    """Whether the array is flat, contiguous and writable, so that a pointer may stand for it."""
    return _known_when_compiling(array, array.ndim == 1 and array.layout == "C" and array.mutable)


@primitive
def holds_floats(_: Any, array: Any) -> Any:
    return _known_when_compiling(array, isinstance(array.dtype, types.Float))


@primitive
def recast(_: Any, pointer: Any, model: Any) -> Any:
    """The same address, as a pointer to the elements of ``model``: an array, a pointer or a NumPy scalar type."""
    kind = types.CPointer(getattr(model, "instance_type", None) or model.dtype)
    return kind(pointer, model), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(kind)
    )


@inlined
def whole(number: int) -> int:
    """Any integer as an int64. A float does not compile, where a cast would drop its fraction."""
    return int(np.int64(number | 0))


@inlined
def _workspace_bytes(net: Packed) -> int:
    return int(_TILES * net.starts[-1] * LANES * net.parameters.itemsize + _ALIGNMENT)


@kernel
def new_workspace(net: Packed) -> Array:
    """Scratch memory for the calls on ``net``. Each thread needs its own; nothing in it outlasts a call."""
    return np.zeros(_workspace_bytes(net), np.uint8)


@inlined
def tiles_of(net: Packed, workspace: Array) -> tuple[Trace, Slopes]:
    if not is_buffer(workspace) or workspace.size * workspace.itemsize != _workspace_bytes(net):
        raise ValueError("the workspace was not made for this network; make one with new_workspace(net)")
    start = recast(pointers(workspace), np.uint8) + (-np.int64(workspace.ctypes.data) & (_ALIGNMENT - 1))
    at: Pointer = recast(start, net.parameters)
    n = net.starts[-1] * LANES
    return Trace(at, at + n, at + 2 * n), Slopes(at + 3 * n, at + 4 * n, at + 5 * n, at + 6 * n, at + 7 * n)


@inlined
def check_inputs(net: Packed, x: Array) -> None:
    if x.ndim > 2 or x.shape[-1] != net.sizes[0]:
        raise ValueError("x does not fit the network; give shape (inputs,) or (rows, inputs)")


@inlined
def check_out(x: Array, out: Array, tail: tuple[int, ...]) -> None:
    """``out`` must have the shape ``tail`` for each input."""
    fits = holds_floats(out) and out.ndim == x.ndim - 1 + len(tail) and (x.ndim == 1 or len(out) == len(x))
    for axis in range(len(tail)):
        fits = fits and out.shape[x.ndim - 1 + axis] == tail[axis]
    if not fits:
        raise ValueError("out does not fit; give floats of shape (outputs,), or (outputs, sites) for mu and lambda, "
                         "with (rows,) in front if x has rows")  # fmt: skip
