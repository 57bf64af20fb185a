"""Run and differentiate a network from a user's own kernel.

``x`` is one input (inputs,) or a batch (rows, inputs), and for a batch ``out`` has (rows,) in front of its shape.
Numba settles each test of ``ndim`` when it compiles.
"""

import numpy as np

from .activations import RBF
from .aiming import BIAS
from .compiler import exported, inlined, routine
from .derivatives import Slopes, fill_curvature, push_exact_lambda, sweep_mu
from .effects import ADD, REPLACE
from .layers import Trace, at_level, stage_input, trace_forward
from .memory import LANES, Array, pointers
from .one_input import NEURON, WEIGHT, Site, Strike, sweep_one_mu, trace_one
from .packing import Packed, biases_of, weights_of
from .user_arrays import check_inputs, check_out, tiles_of, whole
from .user_sites import checked_site

_NO_STRIKE = Strike(Site(NEURON, -1, 0, 0), ADD, 0.0)
_FEW = 4  # inputs that are quicker one by one than as a tile


@inlined
def _trace_input(net: Packed, x: Array, levels: int, strike: Strike, trace: Trace, slopes: Slopes) -> None:
    for unit in range(len(x)):
        trace.y[unit] = stage_input(net, unit, x[unit])
    trace_one(net, levels, strike, trace, slopes)


@inlined
def _trace_tile(net: Packed, x: Array, trace: Trace) -> None:
    """Spare lanes repeat the last row."""
    for unit in range(x.shape[1]):
        for lane in range(LANES):
            trace.y[unit * LANES + lane] = stage_input(net, unit, x[min(lane, len(x) - 1), unit])
    trace_forward(net, None, trace)


@inlined
def _stage_outputs(net: Packed, trace: Trace, lane: int, stride: int, out: Array) -> None:
    y = at_level(net, trace.y, net.depth) + lane
    for i in range(len(out)):
        out[i] = y[i * stride] * net.output_scale[i] + net.output_shift[i]


@routine
def _run_rows(net: Packed, x: Array, trace: Trace, slopes: Slopes, out: Array) -> None:
    for first in range(0, len(x), LANES):
        rows = x[first : first + LANES]
        if len(rows) > _FEW:
            _trace_tile(net, rows, trace)
        for lane in range(len(rows)):
            if len(rows) > _FEW:
                _stage_outputs(net, trace, lane, LANES, out[first + lane])
            else:
                _trace_input(net, rows[lane], net.depth, _NO_STRIKE, trace, slopes)
                _stage_outputs(net, trace, 0, 1, out[first + lane])


@exported
def run(net: Packed, x: Array, workspace: Array, out: Array) -> None:
    """Write the network's outputs to ``out`` (outputs,)."""
    check_inputs(net, x)
    check_out(x, out, (net.sizes[-1],))
    trace, slopes = tiles_of(net, workspace)
    if x.ndim == 1 and out.ndim == 1:
        _trace_input(pointers(net), x, net.depth, _NO_STRIKE, trace, slopes)
        _stage_outputs(pointers(net), trace, 0, 1, out)
    if x.ndim == 2 and out.ndim == 2:
        _run_rows(pointers(net), x, trace, slopes, out)


@exported
def run_faulty(net: Packed, x: Array, site: Site, action: int, amount: float, workspace: Array, out: Array) -> None:
    """`run` with one fault, which lasts for this call: ADD ``amount`` to the value at ``site``, or REPLACE it."""
    check_inputs(net, x)
    check_out(x, out, (net.sizes[-1],))
    if action != ADD and action != REPLACE:
        raise ValueError("unknown action; choose ADD or REPLACE")
    strike = Strike(checked_site(net, site), whole(action), np.float64(amount))
    trace, slopes = tiles_of(net, workspace)
    if x.ndim == 1 and out.ndim == 1:
        _trace_input(pointers(net), x, net.depth, strike, trace, slopes)
        _stage_outputs(pointers(net), trace, 0, 1, out)
    if x.ndim == 2 and out.ndim == 2:
        for row in range(len(x)):
            _trace_input(pointers(net), x[row], net.depth, strike, trace, slopes)
            _stage_outputs(pointers(net), trace, 0, 1, out[row])


@exported
def value_at(net: Packed, x: Array, site: Site, workspace: Array) -> float:
    """The fault-free value of a weight, of a bias, or of a neuron at the one input ``x``."""
    if x.ndim != 1:
        raise ValueError("a site has a value at one input only; give x the shape (inputs,)")
    check_inputs(net, x)
    kind, level, neuron, source = checked_site(net, site)
    trace, slopes = tiles_of(net, workspace)
    bare = pointers(net)
    if kind == WEIGHT:
        return np.float64(weights_of(bare, level - 1).data[neuron * net.sizes[level - 1] + source])
    if kind == BIAS:
        return np.float64(biases_of(bare, level - 1)[neuron])
    _trace_input(bare, x, level, _NO_STRIKE, trace, slopes)
    return np.float64(at_level(bare, trace.y, level)[neuron])


@inlined
def _mu_of_input(net: Packed, x: Array, trace: Trace, slopes: Slopes, out: Array) -> None:
    _trace_input(net, x, net.depth, _NO_STRIKE, trace, slopes)
    for i in range(len(out)):
        sweep_one_mu(net, trace, i, slopes)
        for level in range(net.depth):
            for unit in range(net.sizes[level]):
                out[i, net.starts[level] + unit] = at_level(net, slopes.mu, level)[unit]


@routine
def _mu_of_rows(net: Packed, x: Array, trace: Trace, slopes: Slopes, out: Array) -> None:
    radial = False
    for layer in range(net.depth):
        radial |= net.codes[layer] == RBF
    for first in range(0, len(x), LANES):
        rows = x[first : first + LANES]
        if len(rows) <= _FEW and not radial:
            for row in range(first, len(x)):
                _mu_of_input(net, x[row], trace, slopes, out[row])
            return
        _trace_tile(net, rows, trace)
        for i in range(out.shape[1]):
            sweep_mu(net, trace, i, len(rows), slopes)
            for lane in range(len(rows)):
                for site in range(out.shape[2]):
                    out[first + lane, i, site] = slopes.mu[site * LANES + lane]


@routine
def _lambda_of_rows(net: Packed, x: Array, trace: Trace, slopes: Slopes, out: Array) -> None:
    unscaled = at_level(net, slopes.second, net.depth)
    for first in range(0, len(x), LANES):
        rows = x[first : first + LANES]
        _trace_tile(net, rows, trace)
        fill_curvature(net, trace, slopes)
        for level in range(net.depth):
            for unit in range(net.sizes[level]):
                push_exact_lambda(net, trace, level, unit, slopes)
                for lane in range(len(rows)):
                    for i in range(out.shape[1]):
                        out[first + lane, i, net.starts[level] + unit] = (
                            unscaled[i * LANES + lane] * net.output_scale[i]
                        )


@inlined
def _tiles_for_derivatives(net: Packed, x: Array, workspace: Array, out: Array) -> tuple[Trace, Slopes]:
    check_inputs(net, x)
    check_out(x, out, (net.sizes[-1], net.starts[-2]))
    return tiles_of(net, workspace)


@exported
def fill_mu(net: Packed, x: Array, workspace: Array, out: Array) -> None:
    """Write mu, d output / d neuron, to ``out`` (outputs, sites)."""
    trace, slopes = _tiles_for_derivatives(net, x, workspace, out)
    if x.ndim == 1 and out.ndim == 2:
        _mu_of_rows(pointers(net), x[None], trace, slopes, out[None])
    if x.ndim == 2 and out.ndim == 3:
        _mu_of_rows(pointers(net), x, trace, slopes, out)


@exported
def fill_lambda(net: Packed, x: Array, workspace: Array, out: Array) -> None:
    """Write the exact lambda, d² output / d neuron², to ``out`` (outputs, sites)."""
    trace, slopes = _tiles_for_derivatives(net, x, workspace, out)
    if x.ndim == 1 and out.ndim == 2:
        _lambda_of_rows(pointers(net), x[None], trace, slopes, out[None])
    if x.ndim == 2 and out.ndim == 3:
        _lambda_of_rows(pointers(net), x, trace, slopes, out)
