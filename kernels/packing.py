"""A network as the kernels take it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .activations import LINEAR, LOG_SOFTMAX, NAMES, SOFTMAX
from .compiler import inlined
from .memory import LANES, Array, Pointer, aligned
from .product import Matrix, Picks


class Packed(NamedTuple):
    """Layer k maps the neurons of level k to level k + 1. Level 0 is the inputs, level ``depth`` the outputs."""

    depth: int
    head: int  # SOFTMAX or LOG_SOFTMAX, applied after a last layer that is then LINEAR; otherwise LINEAR
    widest: int
    sizes: Array  # neurons at each level
    starts: Array  # the number of each level's first neuron, and last the number of neurons
    offsets: Array  # where each layer starts in `parameters`, and last the number of parameters
    codes: Array
    alphas: Array
    parameters: Array  # for each layer its weights, row by row, then its biases
    columns: Array  # the same with the weights column by column
    norms: Array  # of each neuron's incoming weights, rounded up
    input_stage: Array  # float64 (inputs, 4): low, high, scale, shift
    output_scale: Array
    output_shift: Array
    counting: Array  # 0, 1, 2, ...: picks every row
    zeros: Array


def pack_arrays(
    weights: Sequence[Array],
    biases: Sequence[Array],
    activations: Sequence[tuple[str, float]],
    input_stage: Sequence[Array],
    output_stage: Sequence[Array],
    dtype: DTypeLike,
) -> Packed:
    """Pack arrays whose shapes are known to fit. An activation is (name, parameter)."""

    def padded(parts: Sequence[ArrayLike]) -> Array:
        # Vector loads run past the end of a row.
        count = sum(np.size(part) for part in parts)
        buffer = aligned(count + LANES, dtype)
        np.concatenate(parts, axis=None, out=buffer[:count], casting="same_kind")
        return buffer

    sizes = [weights[0].shape[1], *map(len, biases)]
    codes = [NAMES.index(name) for name, _ in activations]
    head = codes[-1] if codes[-1] in (SOFTMAX, LOG_SOFTMAX) else LINEAR
    layers = list(zip(weights, biases, strict=True))
    return Packed(
        depth=len(layers),
        head=head,
        widest=max(sizes),
        sizes=np.array(sizes, np.int64),
        starts=np.cumsum([0, *sizes], dtype=np.int64),
        offsets=np.cumsum([0, *(w.size + b.size for w, b in layers)], dtype=np.int64),
        codes=np.array([LINEAR if code == head else code for code in codes], np.int64),
        alphas=np.array([alpha for _, alpha in activations], np.float64),
        parameters=padded([part for layer in layers for part in layer]),
        columns=padded([part.T for layer in layers for part in layer]),
        norms=padded([np.zeros(sizes[0]), *(1.0001 * np.sqrt(np.einsum("ij,ij->i", w, w)) for w in weights)]),
        input_stage=np.stack(input_stage, axis=1, dtype=np.float64),
        output_scale=np.array(output_stage[0], dtype),
        output_shift=np.array(output_stage[1], dtype),
        counting=np.arange(max(*sizes, LANES), dtype=np.int64),
        zeros=aligned(max(sizes) + LANES, dtype),
    )


@inlined
def weights_of(net: Packed, layer: int) -> Matrix:
    return Matrix(net.parameters + net.offsets[layer], net.sizes[layer], 1)


@inlined
def biases_of(net: Packed, layer: int) -> Pointer:
    return net.parameters + (net.offsets[layer + 1] - net.sizes[layer + 1])


@inlined
def all_of(net: Packed, level: int) -> Picks:
    return Picks(net.counting, net.sizes[level])
