"""Each neuron's relevance (Minai & Williams, eqn 25), and the gradient of a weighted sum of relevances.

With g = weight sign(mu) held fixed, sum_j g_j mu_j is the derivative of an output along a direction that adds g_j at
each neuron j. So one more sweep forwards carries that direction, and one backwards differentiates the result.
"""

from typing import NamedTuple

from . import radial
from .activations import LINEAR, RBF, SIGMOID, SOFTMAX, evaluate
from .compiler import inlined, kernel, routine
from .derivatives import Slopes, clear, fill_curvature, sweep_mu
from .gradients import add_gradient, add_step_gradient, collect
from .layers import (
    Trace,
    at_level,
    back_through_activation,
    back_through_weights,
    ends_in_softmax,
    load_inputs,
    trace_forward,
)
from .memory import LANES, Array, Pointer, pointers
from .packing import Packed, all_of, biases_of, weights_of
from .product import Rows, product
from .shuffles import row_sum
from .vectors import STEP, fma, like, load, sqrt, store

RELEVANCE, VALUES, SQUARES = range(3)
"""The sums over inputs: each neuron's smoothed sum_i |mu_i|, its offset from a centre, and that squared."""


class Smoothing(NamedTuple):
    floor: float  # |mu| is taken as sqrt(mu² + floor²)
    blur: Array  # for each neuron with a kink, the width in z over which its slope changes; 0 for the others
    centres: Array


class Pulls(NamedTuple):
    """The objective's derivatives with respect to the sums."""

    relevance: Array
    values: Array
    squares: Array
    errors: float


class Workspace(NamedTuple):
    trace: Trace
    slopes: Slopes  # `first` holds the direction, and `second` the derivative of z along it
    blurred: Array  # the slopes that mu is made from
    to_y: Array  # the objective's gradient with respect to each neuron's value
    to_z: Array
    live: Array  # one row: 1 in the lanes that hold an input
    totals: Array  # a tile for each row of the sums
    partials: Array


@routine
def _blur(net: Packed, blur: Pointer, space: Workspace) -> None:
    """A kink makes relevance jump as a neuron turns on, which a gradient cannot see: spread the jump out."""
    for layer in range(net.depth):
        low = net.alphas[layer]
        for neuron in range(net.starts[layer + 1], net.starts[layer + 2]):
            for at in range(neuron * LANES, (neuron + 1) * LANES, STEP):
                slope = load(space.trace.slope, at)
                if blur[neuron] > 0:
                    gate, gate_slope, _ = evaluate(SIGMOID, 0.0, load(space.trace.z, at) * (1 / blur[neuron]))
                    slope = fma(gate, 1 - low, low)
                    store(space.slopes.curvature, at, gate_slope * ((1 - low) / blur[neuron]))
                store(space.blurred, at, slope)


@routine
def _bend_softmax(net: Packed, output: int, space: Workspace) -> None:
    """Add the Hessian of one output with respect to the logits, times their step."""
    top, count = net.starts[net.depth] * LANES, net.sizes[net.depth] * LANES
    shares, steps, own = space.trace.slope + top, space.slopes.second + top, output * LANES
    for lane in range(0, LANES, STEP):
        mean = like(load(shares, 0), 0)
        for at in range(lane, count, LANES):
            mean = fma(load(shares, at), load(steps, at), mean)
        factor, own_step = load(space.live, lane) * net.output_scale[output], like(mean, 0)
        if net.head == SOFTMAX:
            factor, own_step = factor * load(shares, own + lane), load(steps, own + lane) - mean
        for at in range(lane, count, LANES):
            bend = load(space.slopes.delta, top + at) * own_step - factor * load(shares, at) * (load(steps, at) - mean)
            store(space.to_z, top + at, load(space.to_z, top + at) + bend)


@routine
def _bend_radial(net: Packed, layer: int, delta: Pointer, step: Pointer, to_y: Pointer) -> None:
    sharpness = biases_of(net, layer)
    for lane in range(0, LANES, STEP):
        total = like(load(delta, 0), 0)
        for i in range(net.sizes[layer + 1]):
            total = fma(load(delta, i * LANES + lane), 2 * sharpness[i] * sharpness[i], total)
        for at in range(lane, net.sizes[layer] * LANES, LANES):
            store(to_y, at, fma(total, load(step, at), load(to_y, at)))


@routine
def _push(net: Packed, output: int, floor: float, weights: Pointer, space: Workspace) -> None:
    """After `sweep_mu`, carry the direction forwards, and add what it contributes at each layer."""
    slopes = space.slopes
    for layer in range(net.depth):
        for neuron in range(net.starts[layer], net.starts[layer + 1]):
            for at in range(neuron * LANES, (neuron + 1) * LANES, STEP):
                mu = load(slopes.mu, at)
                added = mu * weights[neuron] / sqrt(fma(mu, mu, floor * floor))
                store(
                    slopes.first, at, fma(load(space.blurred, at), load(slopes.second, at), added) if layer else added
                )
        y, step = at_level(net, space.trace.y, layer), at_level(net, slopes.first, layer)
        delta, moved = at_level(net, slopes.delta, layer + 1), at_level(net, slopes.second, layer + 1)
        add_step_gradient(net, layer, y, step, delta, space.partials)
        if net.codes[layer] == RBF:
            radial.push(net, layer, y, step, step, 0.0, moved)
            _bend_radial(net, layer, delta, step, at_level(net, space.to_y, layer))
        else:
            rows, columns = all_of(net, layer + 1), all_of(net, layer)
            product(weights_of(net, layer), rows, columns, Rows(step, LANES), net.zeros, Rows(moved, LANES))
        if ends_in_softmax(net, layer):
            _bend_softmax(net, output, space)
        elif net.codes[layer] != LINEAR:
            for at in range(net.starts[layer + 1] * LANES, net.starts[layer + 2] * LANES, STEP):
                bend = load(slopes.mu, at) * load(slopes.curvature, at)
                store(space.to_z, at, fma(bend, load(slopes.second, at), load(space.to_z, at)))


@inlined
def _accumulate(net: Packed, level: int, source: Pointer, target: Pointer) -> None:
    for at in range(net.starts[level] * LANES, net.starts[level + 1] * LANES, STEP):
        store(target, at, load(target, at) + load(source, at))


@routine
def _pull(net: Packed, space: Workspace) -> None:
    """Propagate ``to_y`` and ``to_z`` backwards into the parameters' gradient."""
    trace, spare = space.trace, space.slopes.first
    for layer in range(net.depth - 1, -1, -1):
        back_through_activation(
            net, layer, trace, at_level(net, space.to_y, layer + 1), at_level(net, spare, layer + 1)
        )
        _accumulate(net, layer + 1, spare, space.to_z)
        delta = at_level(net, space.to_z, layer + 1)
        add_gradient(net, layer, at_level(net, trace.y, layer), delta, space.partials)
        if layer:
            back_through_weights(net, layer, trace, all_of(net, layer + 1), delta, at_level(net, spare, layer))
            _accumulate(net, layer, spare, space.to_y)


@routine
def _add_relevance(sites: int, floor: float, mu: Pointer, live: Pointer, totals: Pointer) -> None:
    for at in range(0, sites * LANES, STEP):
        size = sqrt(fma(load(mu, at), load(mu, at), floor * floor))
        store(totals, at, fma(size, load(live, at % LANES), load(totals, at)))


@routine
def _meet_values(sites: int, centres: Pointer, pulls: Pulls, differentiate: bool, space: Workspace) -> None:
    values, squares = space.totals + VALUES * sites * LANES, space.totals + SQUARES * sites * LANES
    for at in range(0, sites * LANES, STEP):
        neuron, live = at // LANES, load(space.live, at % LANES)
        offset = (load(space.trace.y, at) - centres[neuron]) * live
        if differentiate:
            store(space.to_y, at, fma(offset, 2 * pulls.squares[neuron], live * pulls.values[neuron]))
        else:
            store(values, at, load(values, at) + offset)
            store(squares, at, fma(offset, offset, load(squares, at)))


@kernel
def sum_relevance(
    packed: Packed, x: Array, targets: Array, smoothing: Smoothing, weights: Pulls, workspace: Workspace, out: Array
) -> float:
    """Return the sum of the squared errors, and fill ``out``.

    If ``weights`` holds empty arrays, with the sums (3 rows of sites, flat). Otherwise with the objective's gradient.
    """
    net, smooth, pulls, space = pointers(packed), pointers(smoothing), pointers(weights), pointers(workspace)
    trace, differentiate = space.trace, len(weights.relevance) > 0
    sites, outputs, errors = net.starts[net.depth], net.sizes[net.depth], 0.0
    clear(space.totals, 3 * sites)
    for first in range(0, len(x), LANES):
        count = min(LANES, len(x) - first)
        load_inputs(net, pointers(x), first, net.counting, count, trace.y)
        trace_forward(net, None, trace)
        if differentiate:
            fill_curvature(net, trace, space.slopes)
            clear(space.to_z, sites + outputs)
        _blur(net, smooth.blur, space)
        for lane in range(LANES):
            space.live[lane] = lane < count
            for i in range(outputs):
                at, scale = (sites + i) * LANES + lane, net.output_scale[i]
                error = trace.y[at] * scale + net.output_shift[i] - targets[first + lane, i] if lane < count else 0.0
                errors += error * error
                space.to_y[at] = 2 * pulls.errors * error * scale
        _meet_values(sites, smooth.centres, pulls, differentiate, space)
        for i in range(outputs):
            sweep_mu(net, Trace(trace.z, trace.y, space.blurred), i, count, space.slopes)
            if differentiate:
                _push(net, i, smooth.floor, pulls.relevance, space)
            else:
                _add_relevance(sites, smooth.floor, space.slopes.mu, space.live, space.totals)
        if differentiate:
            _pull(net, space)
    if differentiate:
        collect(space.partials, len(out), pointers(out))
    else:
        for row in range(len(out)):
            out[row] = row_sum(space.totals + row * LANES)
    return errors
