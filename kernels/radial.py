"""Quadratic composition: z_i = b_i² |y - c_i|², with the centres c_i as the layer's weights and b_i as its biases."""

from .compiler import routine
from .memory import LANES, Pointer
from .packing import Packed, biases_of, weights_of
from .product import Picks
from .vectors import STEP, fma, like, load, store


@routine
def distances(net: Packed, layer: int, y: Pointer, z: Pointer) -> None:
    n_in, centres, sharpness = net.sizes[layer], weights_of(net, layer).data, biases_of(net, layer)
    for i in range(net.sizes[layer + 1]):
        for lane in range(0, LANES, STEP):
            total = like(load(y, 0), 0)
            for j in range(n_in):
                gap = load(y, j * LANES + lane) - centres[i * n_in + j]
                total = fma(gap, gap, total)
            store(z, i * LANES + lane, total * (sharpness[i] * sharpness[i]))


@routine
def pull_back(net: Packed, layer: int, y: Pointer, live: Picks, gradient: Pointer, out: Pointer) -> None:
    n_in, centres, sharpness = net.sizes[layer], weights_of(net, layer).data, biases_of(net, layer)
    for j in range(n_in):
        for lane in range(0, LANES, STEP):
            value = load(y, j * LANES + lane)
            total = like(value, 0)
            for pick in range(live.count):
                i = live.indices[pick]
                pull = load(gradient, i * LANES + lane) * (2 * sharpness[i] * sharpness[i])
                total = fma(pull, value - centres[i * n_in + j], total)
            store(out, j * LANES + lane, total)


@routine
def push(net: Packed, layer: int, y: Pointer, step: Pointer, curved: Pointer, weight: float, out: Pointer) -> None:
    """``out_i = b_i² sum_j (2 (y_j - c_ij) step_j + weight curved_j²)``.

    With ``curved = step`` and weight 1 it is the change of z; the same form gives z's derivatives along a line.
    """
    n_in, centres, sharpness = net.sizes[layer], weights_of(net, layer).data, biases_of(net, layer)
    for lane in range(0, LANES, STEP):
        squares = like(load(y, 0), 0)
        for at in range(lane, n_in * LANES, LANES):
            squares = fma(load(curved, at), load(curved, at), squares)
        for i in range(net.sizes[layer + 1]):
            total = like(squares, 0)
            for j in range(n_in):
                total = fma(load(y, j * LANES + lane) - centres[i * n_in + j], load(step, j * LANES + lane), total)
            store(out, i * LANES + lane, fma(total, 2, squares * weight) * (sharpness[i] * sharpness[i]))


@routine
def secant(net: Packed, layer: int, y: Pointer, pushes: Pointer, centres: Pointer, out: Pointer) -> None:
    """The change of z for each unit that one input ``y`` is pushed, given the tile of that input's ``centres``."""
    sharpness = biases_of(net, layer)
    for i in range(net.sizes[layer + 1]):
        for lane in range(0, LANES, STEP):
            rate = fma(load(y, lane) - load(centres, i * LANES + lane), 2, load(pushes, lane))
            store(out, i * LANES + lane, rate * (sharpness[i] * sharpness[i]))
