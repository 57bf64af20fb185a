"""mu and lambda, the first and second derivatives of the outputs with respect to each neuron, for a tile of inputs.

Equation numbers are those of Minai & Williams (1994).
"""

from typing import NamedTuple

from . import radial, softmax
from .activations import LINEAR, RBF, activate
from .compiler import inlined, routine
from .layers import Trace, at_level, back_through_activation, back_through_weights, ends_in_softmax
from .memory import LANES, Array, Pointer, tile
from .packing import Packed, all_of, weights_of
from .product import Matrix, Picks, Rows, product
from .vectors import STEP, fma, like, load, store


class Slopes(NamedTuple):
    """Tiles laid out like a trace."""

    mu: Array  # d output / d y
    delta: Array  # d output / d z
    curvature: Array  # of each neuron's activation
    first: Array
    second: Array  # lambda, or the second derivatives along one site's direction


def empty_slopes(net: Packed) -> Slopes:
    return Slopes(*tile(5 * net.starts[-1], net.parameters.dtype).reshape(5, -1, LANES))


@inlined
def clear(rows: Pointer, count: int) -> None:
    for at in range(0, count * LANES, STEP):
        store(rows, at, like(load(rows, 0), 0))


@inlined
def _live_outputs(net: Packed, layer: int, output: int) -> Picks:
    """An elementwise last layer reaches an output through one row. This is the saving in NC (eqn 24)."""
    if layer == net.depth - 1 and net.head == LINEAR:
        return Picks(net.counting + output, 1)
    return all_of(net, layer + 1)


@inlined
def seed_output(net: Packed, output: int, count: int, mu: Pointer) -> None:
    """One output's derivatives with respect to the output neurons."""
    clear(mu, net.sizes[net.depth])
    for lane in range(count):
        mu[output * LANES + lane] = net.output_scale[output]


@routine
def sweep_mu(net: Packed, trace: Trace, output: int, count: int, slopes: Slopes) -> None:
    """Fill mu and delta for one output (eqns A1 to A4). Lanes from ``count`` on are zero."""
    seed_output(net, output, count, at_level(net, slopes.mu, net.depth))
    for layer in range(net.depth - 1, -1, -1):
        delta = at_level(net, slopes.delta, layer + 1)
        back_through_activation(net, layer, trace, at_level(net, slopes.mu, layer + 1), delta)
        live = _live_outputs(net, layer, output)
        back_through_weights(net, layer, trace, live, delta, at_level(net, slopes.mu, layer))


@routine
def fill_curvature(net: Packed, trace: Trace, slopes: Slopes) -> None:
    for layer in range(net.depth):
        z, count = at_level(net, trace.z, layer + 1), net.sizes[layer + 1] * LANES
        curvature = at_level(net, slopes.curvature, layer + 1)
        activate(net.codes[layer], net.alphas[layer], z, count, slopes.first, slopes.second, curvature)


@routine
def sweep_paper_lambda(net: Packed, squares: Pointer, trace: Trace, output: int, slopes: Slopes) -> None:
    """After `sweep_mu`, fill ``second`` by eqns A5 to A11, which leave out the Hessian's cross terms.

    ``squares`` holds the squared parameters.
    """
    clear(at_level(net, slopes.second, net.depth), net.sizes[net.depth])
    for layer in range(net.depth - 1, -1, -1):
        base = net.starts[layer + 1] * LANES
        for at in range(base, base + net.sizes[layer + 1] * LANES, STEP):
            slope, bend = load(trace.slope, at), load(slopes.mu, at) * load(slopes.curvature, at)
            store(slopes.first, at, fma(load(slopes.second, at) * slope, slope, bend))
        transpose = Matrix(squares + net.offsets[layer], 1, net.sizes[layer])
        source, target = Rows(slopes.first + base, LANES), Rows(at_level(net, slopes.second, layer), LANES)
        product(transpose, all_of(net, layer), _live_outputs(net, layer, output), source, net.zeros, target)


@routine
def push_exact_lambda(net: Packed, trace: Trace, level: int, unit: int, slopes: Slopes) -> None:
    """Carry one site's first and second derivatives forward. The output rows of ``second`` are its unscaled lambda."""
    u, v = at_level(net, slopes.first, level), at_level(net, slopes.second, level)
    if net.codes[level] == RBF:
        clear(u, net.sizes[level])
        clear(v, net.sizes[level])
    for lane in range(unit * LANES, (unit + 1) * LANES, STEP):
        store(u, lane, like(load(u, 0), 1))
    for layer in range(level, net.depth):
        base, count = net.starts[layer + 1] * LANES, net.sizes[layer + 1]
        next_u, next_v = slopes.first + base, slopes.second + base
        if net.codes[layer] == RBF:
            radial.push(net, layer, at_level(net, trace.y, layer), u, u, 0.0, next_u)
            radial.push(net, layer, at_level(net, trace.y, layer), v, u, 2.0, next_v)
        else:
            weights, rows, columns = weights_of(net, layer), all_of(net, layer + 1), all_of(net, layer)
            if layer == level:
                product(weights, rows, Picks(net.counting + unit, 1), Rows(u, LANES), net.zeros, Rows(next_u, LANES))
                clear(next_v, count)
            else:
                product(weights, rows, columns, Rows(u, LANES), net.zeros, Rows(next_u, LANES))
                product(weights, rows, columns, Rows(v, LANES), net.zeros, Rows(next_v, LANES))
        u, v = next_u, next_v
        if ends_in_softmax(net, layer):
            softmax.push_jet(net.head, trace.slope + base, count, u, v)
        else:
            for at in range(0, count * LANES, STEP):
                slope, rate = load(trace.slope, base + at), load(u, at)
                store(v, at, fma(load(slopes.curvature, base + at) * rate, rate, slope * load(v, at)))
                store(u, at, slope * rate)
