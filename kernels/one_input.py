"""One input at a time. A tile would leave all its lanes but one idle, so here the lanes hold a level's neurons.

A level's values lie side by side where its rows of a tile would start, which leaves room for vectors to run over.
"""

from typing import NamedTuple

import numpy as np

from . import softmax
from .activations import RBF, activate
from .compiler import inlined, routine
from .derivatives import Slopes
from .effects import ADD
from .layers import Trace, at_level, ends_in_softmax
from .memory import LANES, Pointer
from .packing import Packed, all_of, biases_of, weights_of
from .product import Matrix, Picks, Rows, sized_product
from .user_arrays import recast
from .vectors import STEP, fma, like, load, store

NEURON, WEIGHT = range(2)  # with BIAS, the kinds of site
_WORTH_SKIPPING = 2048  # the weights from which a layer gains by looking for zeros
_LONG_ROWS = 8  # a pass: each weight is read once, and the processor can fetch ahead along only a few rows


class Site(NamedTuple):
    """Layer 0 is the inputs. A weight or a bias belongs to the neuron that it feeds."""

    kind: int  # NEURON, WEIGHT or BIAS
    layer: int
    neuron: int
    source: int  # for a weight the neuron that it reads, and otherwise 0


class Strike(NamedTuple):
    site: Site
    action: int  # ADD or REPLACE
    amount: float


@inlined
def _nonzero(net: Packed, values: Pointer, count: int, uses: int, scratch: Pointer) -> Picks:
    if count * uses < _WORTH_SKIPPING:
        return Picks(net.counting, count)
    indices, found = recast(scratch, np.int64), 0
    for j in range(count):
        indices[found] = j
        found += values[j] != 0
    return Picks(indices, found)


@inlined
def _combine(net: Packed, values: Pointer, live: Picks, rows: Rows, count: int, out: Pointer) -> None:
    """``out[:count]`` is the sum of ``values[j]`` times row j: the product with its roles swapped."""
    lanes, matrix = -(-count // STEP) * STEP, Matrix(values, 0, 1)
    depth = _LONG_ROWS if count > LANES else max(live.count, 1)
    sized_product(lanes, depth, matrix, Picks(net.counting, 1), live, rows, net.zeros, Rows(out, 0))


@inlined
def _compose(net: Packed, layer: int, y: Pointer, live: Picks, columns: Rows, count: int, z: Pointer) -> None:
    """The pre-activations of ``count`` neurons. Row j of ``columns`` is their weights from j; the last, biases."""
    n_in, radial = net.sizes[layer], net.codes[layer] == RBF
    if not radial:
        _combine(net, y, live, columns, count, z)
    for at in range(0, count, STEP):
        bias = load(columns.data, n_in * columns.stride + at)
        squares = like(bias, 0)
        for j in range(n_in if radial else 0):
            gap = y[j] - load(columns.data, j * columns.stride + at)
            squares = fma(gap, gap, squares)
        store(z, at, squares * (bias * bias) if radial else load(z, at) + bias)


@inlined
def _copy(source: Pointer, source_stride: int, count: int, target: Pointer, target_stride: int) -> None:
    for k in range(count):
        target[k * target_stride] = source[k * source_stride]


@inlined
def _hit(strike: Strike, values: Pointer, at: int) -> None:
    values[at] = values[at] + strike.amount if strike.action == ADD else strike.amount


@routine
def _compose_struck(net: Packed, strike: Strike, y: Pointer, z: Pointer, scratch: Slopes) -> None:
    """Redo one neuron from a faulty copy of its parameters. No zero is skipped, since 0 times infinity is NaN."""
    kind, level, neuron, source = strike.site
    layer, own = level - 1, scratch.first
    n_in = net.sizes[layer]
    _copy(weights_of(net, layer).data + neuron * n_in, 1, n_in, own, 1)
    own[n_in] = biases_of(net, layer)[neuron]
    _hit(strike, own, source if kind == WEIGHT else n_in)
    _compose(net, layer, y, all_of(net, layer), Rows(own, 1), 1, scratch.second)
    z[neuron] = scratch.second[0]


@routine
def trace_one(net: Packed, levels: int, strike: Strike, trace: Trace, scratch: Slopes) -> None:
    """From the staged input in ``trace.y``, fill the trace up to the level ``levels``."""
    site = strike.site
    for level in range(levels + 1):
        y = at_level(net, trace.y, level)
        if level:
            layer, n_in, count = level - 1, net.sizes[level - 1], net.sizes[level]
            below, z = at_level(net, trace.y, layer), at_level(net, trace.z, level)
            live = _nonzero(net, below, n_in, count, scratch.second)
            _compose(net, layer, below, live, Rows(net.columns + net.offsets[layer], count), count, z)
            if site.layer == level and site.kind != NEURON:
                _compose_struck(net, strike, below, z, scratch)
            slope = at_level(net, trace.slope, level)
            if ends_in_softmax(net, layer):  # its neurons act on each other, so they take the first lane of a tile
                _copy(z, 1, count, scratch.first, LANES)
                softmax.normalize(net.head, scratch.first, count, scratch.first, slope)
                _copy(scratch.first, LANES, count, y, 1)
            else:
                activate(net.codes[layer], net.alphas[layer], z, count, y, slope, None)
        if site.layer == level and site.kind == NEURON:
            _hit(strike, y, site.neuron)


@routine
def sweep_one_mu(net: Packed, trace: Trace, output: int, slopes: Slopes) -> None:
    """After `trace_one`, fill ``mu`` for one output. The network has no radial layer."""
    outputs, seed = net.sizes[net.depth], at_level(net, slopes.mu, net.depth)
    _copy(net.zeros, 1, outputs, seed, 1)
    seed[output] = net.output_scale[output]
    for layer in range(net.depth - 1, -1, -1):
        n_in, count, delta = net.sizes[layer], net.sizes[layer + 1], slopes.delta
        gradient, slope = at_level(net, slopes.mu, layer + 1), at_level(net, trace.slope, layer + 1)
        if ends_in_softmax(net, layer):
            _copy(gradient, 1, count, slopes.first, LANES)
            softmax.pull_back(net.head, slope, count, slopes.first, slopes.first)
            _copy(slopes.first, LANES, count, delta, 1)
        else:
            for at in range(0, count, STEP):
                store(delta, at, load(gradient, at) * load(slope, at))
        live = _nonzero(net, delta, count, n_in, slopes.second)
        _combine(net, delta, live, Rows(weights_of(net, layer).data, n_in), n_in, at_level(net, slopes.mu, layer))
