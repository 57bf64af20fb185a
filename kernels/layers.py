"""What a layer does to a tile, forwards and backwards.

All routines take ``net`` and their named tuples as `pointers` gives them.
"""

from typing import NamedTuple

import numpy as np

from . import radial, softmax
from .activations import LINEAR, RBF, activate
from .compiler import inlined, routine
from .formats import Encoding, round_to
from .memory import LANES, Array, Pointer, tile
from .packing import Packed, all_of, biases_of, weights_of
from .product import Matrix, Picks, Rows, product
from .shuffles import across, any_bit
from .vectors import STEP, Vector, convert, first_lane, lanes_of, load, load_wide, maximum, minimum, single, store


class Trace(NamedTuple):
    """A forward pass of LANES inputs: a row for each neuron of each level, from ``net.starts[level]`` on."""

    z: Array
    y: Array
    slope: Array  # for a softmax output, the probabilities


class Storage(NamedTuple):
    """How hardware holds each neuron's value: rounded to a format, and clipped when it is read."""

    encoding: Encoding
    rounds: bool
    clips: bool
    scales: Array  # float64, one a level
    low: Array  # one a neuron
    high: Array
    resums: bool = False  # taking a huge term back out of a sum would not restore the others


def empty_trace(net: Packed) -> Trace:
    return Trace(*tile(3 * net.starts[-1], net.parameters.dtype).reshape(3, -1, LANES))


@inlined
def at_level(net: Packed, rows: Pointer, level: int) -> Pointer:
    return rows + net.starts[level] * LANES


@inlined
def ends_in_softmax(net: Packed, layer: int) -> bool:
    return layer == net.depth - 1 and net.head != LINEAR


@inlined
def stage_inputs(net: Packed, unit: int, values: Vector) -> Vector:
    """Values of one input as the first layer sees them. In float64, so that a large offset costs no precision."""
    stage = net.input_stage + 4 * unit
    return minimum(maximum(values, stage[0]), stage[1]) * stage[2] + stage[3]


@inlined
def stage_input(net: Packed, unit: int, value: float) -> float:
    return float(first_lane(stage_inputs(net, unit, single(np.float64(value)))))


@inlined
def _four_rows(x: Pointer, width: int, rows: Pointer, lane: int, last: int) -> tuple[Pointer, ...]:
    a, b = x + rows[min(lane, last)] * width, x + rows[min(lane + 1, last)] * width
    return a, b, x + rows[min(lane + 2, last)] * width, x + rows[min(lane + 3, last)] * width


@routine
def load_inputs(net: Packed, x: Pointer, first: int, rows: Pointer, count: int, y: Pointer) -> None:
    """Put the rows ``first + rows[:count]`` of ``x`` in the lanes of ``y``; spare lanes repeat the last."""
    width = net.sizes[0]
    x = x + first * width
    for start in range(0, width, 32):  # a strip of y that stays in the cache
        for lane in range(0, LANES, 8):
            eight = _four_rows(x, width, rows, lane, count - 1) + _four_rows(x, width, rows, lane + 4, count - 1)
            for unit in range(start, min(start + 32, width)):
                store(
                    y,
                    unit * LANES + lane,
                    convert(stage_inputs(net, unit, convert(across(eight, unit), np.float64)), y),
                )


@routine
def nonzero_rows(values: Pointer, rows: int, out: Pointer) -> Picks:
    """The rows of a tile that are not zero in every lane."""
    count = 0
    for row in range(rows):
        out[count], found = row, False
        for lane in range(0, LANES, lanes_of(load_wide(values, 0))):
            found |= any_bit(load_wide(values, row * LANES + lane))
        count += found
    return Picks(out, count)


@inlined
def compose(net: Packed, layer: int, live: Picks, y: Pointer, z: Pointer) -> None:
    """The pre-activations ``z`` from the layer's inputs ``y``, of which those not in ``live`` are zero."""
    if net.codes[layer] == RBF:
        radial.distances(net, layer, y, z)
    else:
        rows = all_of(net, layer + 1)
        product(weights_of(net, layer), rows, live, Rows(y, LANES), biases_of(net, layer), Rows(z, LANES))


@routine
def round_values(storage: Storage, level: int, y: Pointer, count: int) -> None:
    if storage.rounds:
        for at in range(0, count, STEP):
            value = round_to(storage.encoding, storage.scales[level], convert(load(y, at), np.float64))
            store(y, at, convert(value, y))


@routine
def hold(net: Packed, storage: Storage, level: int, y: Pointer) -> None:
    """Round and clip a level's values, in place."""
    round_values(storage, level, y, net.sizes[level] * LANES)
    if storage.clips:
        for at in range(0, net.sizes[level] * LANES, STEP):
            neuron = net.starts[level] + at // LANES
            store(y, at, minimum(maximum(load(y, at), storage.low[neuron]), storage.high[neuron]))


@inlined
def respond(net: Packed, layer: int, z: Pointer, y: Pointer, slope: Pointer) -> None:
    """The layer's values ``y`` from its pre-activations ``z``, which may be the same tile. ``slope`` may be None."""
    if ends_in_softmax(net, layer):
        softmax.normalize(net.head, z, net.sizes[layer + 1], y, slope)
    else:
        activate(net.codes[layer], net.alphas[layer], z, net.sizes[layer + 1] * LANES, y, slope, None)


@routine
def trace_forward(net: Packed, storage: Storage | None, trace: Trace) -> None:
    """Complete a trace whose inputs are loaded."""
    if storage is not None:
        hold(net, storage, 0, trace.y)
    for layer in range(net.depth):
        z, y = at_level(net, trace.z, layer + 1), at_level(net, trace.y, layer + 1)
        compose(net, layer, all_of(net, layer), at_level(net, trace.y, layer), z)
        respond(net, layer, z, y, at_level(net, trace.slope, layer + 1))
        if storage is not None:
            hold(net, storage, layer + 1, y)


@inlined
def back_through_activation(net: Packed, layer: int, trace: Trace, gradient: Pointer, out: Pointer) -> None:
    """The gradient with respect to the layer's pre-activations, from that to its values. It may work in place."""
    slope = at_level(net, trace.slope, layer + 1)
    if ends_in_softmax(net, layer):
        softmax.pull_back(net.head, slope, net.sizes[layer + 1], gradient, out)
    else:
        for at in range(0, net.sizes[layer + 1] * LANES, STEP):
            store(out, at, load(gradient, at) * load(slope, at))


@inlined
def back_through_weights(net: Packed, layer: int, trace: Trace, live: Picks, gradient: Pointer, out: Pointer) -> None:
    """The gradient with respect to the layer's inputs, from that to its pre-activations: zero outside ``live``."""
    if net.codes[layer] == RBF:
        radial.pull_back(net, layer, at_level(net, trace.y, layer), live, gradient, out)
    else:
        transpose = Matrix(net.parameters + net.offsets[layer], 1, net.sizes[layer])
        product(transpose, all_of(net, layer), live, Rows(gradient, LANES), net.zeros, Rows(out, LANES))
