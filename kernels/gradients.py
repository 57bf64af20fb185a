"""What a tile adds to the gradient of a loss with respect to a layer's parameters.

The gradient is kept as PARTS partial sums a parameter, so that no vector is summed across its lanes until the end.
"""

from .activations import RBF
from .compiler import inlined, routine
from .memory import LANES, Array, Pointer, aligned
from .packing import Packed, biases_of, weights_of
from .vectors import Vector, fma, like, loader, store

PARTS = 8
_load = loader(lambda _: PARTS)


def empty_partials(net: Packed) -> Array:
    return aligned((net.offsets[-1], PARTS), net.parameters.dtype)


@inlined
def _add(partials: Pointer, parameter: int, amount: Vector) -> None:
    store(partials, parameter * PARTS, _load(partials, parameter * PARTS) + amount)


@routine
def _add_outer(net: Packed, layer: int, y: Pointer, delta: Pointer, partials: Pointer) -> None:
    n_in = net.sizes[layer]
    for start in range(0, n_in, 32):  # a strip of y that stays in the cache
        for i in range(net.sizes[layer + 1]):
            for j in range(start, min(start + 32, n_in)):
                total = like(_load(y, 0), 0)
                for lane in range(0, LANES, PARTS):
                    total = fma(_load(delta, i * LANES + lane), _load(y, j * LANES + lane), total)
                _add(partials, net.offsets[layer] + i * n_in + j, total)


@routine
def _add_radial(
    net: Packed, layer: int, y: Pointer, along: Pointer, is_step: bool, delta: Pointer, partials: Pointer
) -> None:
    """For z_i = b_i² sum_j (y_j - c_ij)², or if ``is_step`` its derivative 2 b_i² sum_j (y_j - c_ij) along_j."""
    n_in, n_out = net.sizes[layer], net.sizes[layer + 1]
    centres, sharpness = weights_of(net, layer).data, biases_of(net, layer)
    for i in range(n_out):
        spread = like(_load(y, 0), 0)
        for j in range(n_in):
            pull = like(spread, 0)
            for lane in range(0, LANES, PARTS):
                gap = _load(y, j * LANES + lane) - centres[i * n_in + j]
                term = _load(delta, i * LANES + lane) * (_load(along, j * LANES + lane) if is_step else gap)
                pull, spread = pull + term, fma(term, gap, spread)
            _add(partials, net.offsets[layer] + i * n_in + j, pull * (-2 * sharpness[i] * sharpness[i]))
        _add(partials, net.offsets[layer + 1] - n_out + i, spread * (sharpness[i] * (4 if is_step else 2)))


@routine
def add_gradient(net: Packed, layer: int, y: Pointer, delta: Pointer, partials: Pointer) -> None:
    """Add the gradient of ``delta . z``, where the layer composes ``z`` from its inputs ``y``."""
    if net.codes[layer] == RBF:
        _add_radial(net, layer, y, y, False, delta, partials)
        return
    _add_outer(net, layer, y, delta, partials)
    n_out = net.sizes[layer + 1]
    for i in range(n_out):
        for lane in range(0, LANES, PARTS):
            _add(partials, net.offsets[layer + 1] - n_out + i, _load(delta, i * LANES + lane))


@inlined
def add_step_gradient(net: Packed, layer: int, y: Pointer, step: Pointer, delta: Pointer, partials: Pointer) -> None:
    """Add the gradient of ``delta . dz``, where ``dz`` is the derivative of ``z`` as ``y`` moves along ``step``."""
    if net.codes[layer] == RBF:
        _add_radial(net, layer, y, step, True, delta, partials)
    else:
        _add_outer(net, layer, step, delta, partials)


@routine
def collect(partials: Pointer, count: int, gradient: Pointer) -> None:
    """Sum the partial sums into ``gradient``, and clear them for the next time."""
    for parameter in range(count):
        total = 0.0
        for at in range(parameter * PARTS, (parameter + 1) * PARTS):
            total, partials[at] = total + partials[at], 0.0
        gradient[parameter] = total
