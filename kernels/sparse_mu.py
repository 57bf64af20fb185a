"""The mu sweep of a wide ReLU network, one input at a time with its neurons across the lanes.

In a tile of inputs nearly every unit is active in some lane. For one input half or more are dead, and cost nothing.
"""

from typing import NamedTuple

import numpy as np

from .averages import term_rows
from .compiler import inlined, kernel, routine
from .derivatives import seed_output
from .layers import Trace, at_level, back_through_activation, empty_trace, load_inputs, trace_forward
from .memory import LANES, Array, Pointer, aligned, pointers, tile
from .packing import Packed, all_of, weights_of
from .product import Matrix, Picks, Rows, product
from .shuffles import row_sum
from .vectors import STEP, convert, fma, like, load, store


class Workspace(NamedTuple):
    """Rows of neurons are padded to whole tiles."""

    trace: Trace
    top: Array  # a tile for each output: its derivatives with respect to the last layer's z
    mu: Array  # (outputs, neurons) of one input and level
    delta: Array
    live: Array
    terms: Array  # a tile: each lane's share of psi_i, omega and chi_i
    linear: Array  # (levels, neurons): the weighting, 0 in the padding
    quadratic: Array
    relevance: Array  # float64 (levels, neurons)


def empty_workspace(net: Packed) -> Workspace:
    dtype, outputs, width = net.parameters.dtype, int(net.sizes[-1]), -(-net.widest // LANES) * LANES
    mu, delta = aligned((2, outputs, width), dtype)
    linear, quadratic = aligned((2, net.depth + 1, width), dtype)
    top, terms, relevance = (
        tile(outputs * outputs, dtype),
        tile(2 * outputs + 1, dtype),
        aligned(linear.shape, np.float64),
    )
    return Workspace(empty_trace(net), top, mu, delta, np.zeros(width, np.int64), terms, linear, quadratic, relevance)


@routine
def _add_level(outputs: int, neurons: int, width: int, level: int, space: Workspace) -> None:
    omega_row, chi_row, _, _ = term_rows(outputs)
    for start in range(0, neurons, STEP):
        at, lane = level * width + start, start % LANES
        linear, quadratic = load(space.linear, at), load(space.quadratic, at)
        total = like(linear, 0)
        for i in range(outputs):
            size, psi, chi = abs(load(space.mu, i * width + start)), i * LANES + lane, (chi_row + i) * LANES + lane
            store(space.terms, psi, fma(size, linear, load(space.terms, psi)))
            store(space.terms, chi, fma(size * quadratic, size, load(space.terms, chi)))
            total += size
        omega = omega_row * LANES + lane
        store(space.terms, omega, fma(total * quadratic, total, load(space.terms, omega)))
        store(space.relevance, at, load(space.relevance, at) + convert(total, np.float64))


@inlined
def _through_activation(slope: Pointer, outputs: int, neurons: int, width: int, space: Workspace) -> Picks:
    """``slope`` is one lane of a tile."""
    count, factors = 0, space.delta + (outputs - 1) * width  # the last row is used up last
    for unit in range(neurons):
        factors[unit], space.live[count] = slope[unit * LANES], unit
        count += slope[unit * LANES] != 0
    for i in range(outputs):
        for start in range(0, neurons, STEP):
            store(space.delta, i * width + start, load(space.mu, i * width + start) * load(factors, start))
    return Picks(space.live, count)


@kernel
def sum_sparse_mu(packed: Packed, x: Array, workspace: Workspace, sums: Array) -> None:
    """Add psi, omega and chi to ``sums`` as `averages.sum_derivatives` does, and relevance to the workspace's."""
    net, space = pointers((packed, workspace))
    outputs, width, last = net.sizes[net.depth], workspace.mu.shape[1], net.depth - 1
    for first in range(0, len(x), LANES):
        count = min(LANES, len(x) - first)
        load_inputs(net, pointers(x), first, net.counting, count, space.trace.y)
        trace_forward(net, None, space.trace)
        for i in range(outputs):
            top = space.top + i * outputs * LANES
            seed_output(net, i, count, top)
            back_through_activation(net, last, space.trace, top, top)
        for lane in range(count):
            for i in range(outputs):
                for unit in range(outputs):
                    space.mu[i * width + unit] = net.output_scale[i] * (i == unit)
                    space.delta[i * width + unit] = space.top[(i * outputs + unit) * LANES + lane]
            _add_level(outputs, outputs, width, net.depth, space)
            rows = live = all_of(net, net.depth)
            for layer in range(last, -1, -1):
                weights, neurons = weights_of(net, layer), net.sizes[layer]
                for start in range(0, neurons, LANES):
                    source, target = Rows(weights.data + start, neurons), Rows(space.mu + start, width)
                    product(Matrix(space.delta, width, 1), rows, live, source, net.zeros, target)
                _add_level(outputs, neurons, width, layer, space)
                if layer:
                    live = _through_activation(
                        at_level(net, space.trace.slope, layer) + lane, outputs, neurons, width, space
                    )
        for row in range(2 * outputs + 1):
            sums[row] += row_sum(space.terms + row * LANES)
        workspace.terms[:] = 0
