"""Short cuts for a forward pass that wants values and no slopes.

The sigmoid and tanh then take half of the arithmetic: 2**f = (E + f) / (E - f), where E = f coth(f ln(2) / 2) is even
and nearly constant for |f| <= 1/2, and that division is the one that the activation needs anyway.
"""

import math

from .activations import LINEAR, RELU, SIGMOID, TANH
from .compiler import inlined
from .layers import Storage, ends_in_softmax, hold, respond
from .memory import LANES, Pointer
from .packing import Packed, all_of
from .product import Picks
from .propagation import _nonzero_rows
from .vectors import (
    Vector,
    bits_of,
    by_precision,
    fma,
    lanes_of,
    load_wide,
    maximum,
    minimum,
    polynomial,
    reinterpret,
    store,
)

_WORTH_SKIPPING = 12  # neurons that an input must feed before looking for zeros in it pays
_CACHED_VALUES = 96 * LANES
_LN2 = math.log(2)
_BERNOULLI = (1, 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)

_even_part = polynomial(
    lambda bits: [
        2 * number * _LN2 ** (2 * k - 1) / math.factorial(2 * k)
        for k, number in enumerate(_BERNOULLI[:3] if bits == 32 else _BERNOULLI)
    ]
)


@inlined
def _exp_ratio(x: Vector, rate: float) -> tuple[Vector, Vector, Vector]:
    """``(power, E, f)`` with exp(rate x) = power (E + f) / (E - f). The caller keeps the power within the format."""
    rounder = by_precision(x, 1.5 * 2.0**23 + 127, 1.5 * 2.0**52 + 1023)  # as in `exp_parts`
    shifted = fma(x, rate / _LN2, rounder)
    fraction = fma(x, rate / _LN2, rounder - shifted)
    return reinterpret(bits_of(shifted) << by_precision(x, 23, 52), x), _even_part(fraction * fraction), fraction


@inlined
def _sigmoid(z: Vector) -> Vector:
    # At these ends the power is infinite or zero, and the value 0 or 1.
    z = minimum(maximum(z, by_precision(z, -89.0, -710.0)), by_precision(z, 88.0, 709.0))
    power, even, fraction = _exp_ratio(z, -1.0)
    return (even - fraction) / fma(power, even + fraction, even - fraction)


@inlined
def _tanh(z: Vector) -> Vector:
    power, even, fraction = _exp_ratio(minimum(maximum(z, -20.0), 20.0), 2.0)
    return fma(power - 1, even + fraction, fraction + fraction) / fma(power, even + fraction, even - fraction)


@inlined
def live_inputs(net: Packed, layer: int, may_skip: bool, y: Pointer, indices: Pointer) -> Picks:
    """The layer's inputs ``y``, without those that are zero in every lane where that is likely and ``may_skip``."""
    if may_skip and net.sizes[layer + 1] >= _WORTH_SKIPPING and (layer == 0 or net.codes[layer - 1] == RELU):
        return _nonzero_rows(y, net.sizes[layer], indices)
    return all_of(net, layer)


@inlined
def respond_in_place(net: Packed, storage: Storage | None, layer: int, z: Pointer) -> None:
    """Turn a layer's pre-activations into its values."""
    count, step = net.sizes[layer + 1] * LANES, lanes_of(load_wide(z, 0))
    # Products run forwards. Going back through a wide layer starts and ends on the rows that they have in the cache.
    places = range(count - step, -1, -step) if count > _CACHED_VALUES else range(0, count, step)
    if storage is not None:  # to the last bit as in a plain forward pass, since rounding magnifies that bit
        respond(net, layer, z, z, None)
        hold(net, storage, layer + 1, z)
    elif net.codes[layer] == SIGMOID:
        for at in places:
            store(z, at, _sigmoid(load_wide(z, at)))
    elif net.codes[layer] == TANH:
        for at in places:
            store(z, at, _tanh(load_wide(z, at)))
    elif net.codes[layer] != LINEAR or ends_in_softmax(net, layer):
        respond(net, layer, z, z, None)
