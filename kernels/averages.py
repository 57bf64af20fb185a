"""The sums over inputs behind r, omega, chi, psi, phi and relevance (Minai & Williams, eqns 11 to 25)."""

from typing import NamedTuple

import numpy as np

from .compiler import inlined, kernel, routine
from .derivatives import Slopes, clear, fill_curvature, push_exact_lambda, sweep_mu, sweep_paper_lambda
from .layers import Trace, at_level, load_inputs, trace_forward
from .memory import LANES, Array, Pointer, aligned, pointers
from .packing import Packed
from .shuffles import row_sum
from .vectors import fma, lanes_of, like, load_wide, store

NO_CURVATURE, EXACT, PAPER = range(3)


class Weighting(NamedTuple):
    """With p a neuron's probability of being the site and s the unit of its fault: p s and p s² for every neuron."""

    linear: Array
    quadratic: Array
    relative: bool  # the unit is also multiplied by the neuron's value


class Kept(NamedTuple):
    """Arrays that take a copy of each input's values, as far as their last axis reaches. Most are empty."""

    y: Array  # (inputs, 1, neurons)
    mu: Array  # (inputs, outputs, neurons)
    delta: Array
    lam: Array
    terms: Array  # (inputs, 1, the first rows of the terms)


class Workspace(NamedTuple):
    trace: Trace
    slopes: Slopes
    terms: Array  # a tile: each input's share of psi_i, omega, chi_i, phi_i and each neuron's relevance


def empty_workspace(net: Packed) -> Workspace:
    neurons, outputs = int(net.starts[-1]), int(net.sizes[-1])
    rows = aligned((9 * neurons + 3 * outputs + 1, LANES), net.parameters.dtype, np.empty)
    z, y, slope, *slopes = rows[: 8 * neurons].reshape(8, neurons, LANES)
    return Workspace(Trace(z, y, slope), Slopes(*slopes), rows[8 * neurons :])


@inlined
def term_rows(outputs: int) -> tuple[int, int, int, int]:
    """Where omega, chi, phi and relevance start among the terms; psi starts at 0."""
    return outputs, outputs + 1, 2 * outputs + 1, 3 * outputs + 1


@routine
def _keep(rows: Pointer, count: int, out: Pointer, stride: int, width: int) -> None:
    for lane in range(count if width else 0):
        for row in range(width):
            out[lane * stride + row] = rows[row * LANES + lane]


@inlined
def _keep_output(rows: Pointer, first: int, count: int, output: int, out: Array) -> None:
    _, outputs, width = out.shape
    _keep(rows, count, pointers(out) + (first * outputs + output) * width, outputs * width, width)


@routine
def _add_mu(
    weighting: Weighting, neurons: int, y: Pointer, mu: Pointer, psi: Pointer, chi: Pointer, rho: Pointer
) -> None:
    for lane in range(0, LANES, lanes_of(load_wide(mu, 0))):
        sizes = squares = like(load_wide(mu, 0), 0)
        for neuron in range(neurons):
            at = neuron * LANES + lane
            size = abs(load_wide(mu, at) * load_wide(y, at) if weighting.relative else load_wide(mu, at))
            store(rho, at, load_wide(rho, at) + size)
            sizes = fma(size, weighting.linear[neuron], sizes)
            squares = fma(size * weighting.quadratic[neuron], size, squares)
        store(psi, lane, sizes)
        store(chi, lane, squares)


@routine
def _add_omega(weighting: Weighting, neurons: int, rho: Pointer, omega: Pointer) -> None:
    for lane in range(0, LANES, lanes_of(load_wide(rho, 0))):
        squares = like(load_wide(rho, 0), 0)
        for neuron in range(neurons):
            size = load_wide(rho, neuron * LANES + lane)
            squares = fma(size * weighting.quadratic[neuron], size, squares)
        store(omega, lane, squares)


@routine
def _add_lambda(weighting: Weighting, neuron: int, y: Pointer, lam: Pointer, phi: Pointer) -> None:
    for lane in range(0, LANES, lanes_of(load_wide(lam, 0))):
        size, value = abs(load_wide(lam, lane)), load_wide(y, neuron * LANES + lane)
        size = size * value * value if weighting.relative else size
        store(phi, lane, fma(size, weighting.quadratic[neuron], load_wide(phi, lane)))


@kernel
def sum_derivatives(
    packed: Packed,
    squares: Array,
    curvature: int,
    weights: Weighting,
    x: Array,
    space: Workspace,
    kept: Kept,
    sums: Array,
) -> None:
    """Add the terms of every row of ``x`` to the float64 ``sums``. ``squares`` is for PAPER curvature only."""
    net, weighting = pointers(packed), pointers(weights)
    trace, slopes, terms = pointers(space)
    outputs, sites, neurons = net.sizes[net.depth], net.starts[net.depth], net.starts[net.depth + 1]
    omega_row, chi_row, phi_row, rho_row = term_rows(outputs)
    chi, phi, rho = terms + chi_row * LANES, terms + phi_row * LANES, terms + rho_row * LANES
    for first in range(0, len(x), LANES):
        count = min(LANES, len(x) - first)
        load_inputs(net, pointers(x), first, net.counting, count, trace.y)
        trace_forward(net, None, trace)
        clear(phi, outputs + neurons)
        if curvature != NO_CURVATURE:
            fill_curvature(net, trace, slopes)
        for i in range(outputs):
            sweep_mu(net, trace, i, count, slopes)
            _add_mu(weighting, neurons, trace.y, slopes.mu, terms + i * LANES, chi + i * LANES, rho)
            _keep_output(slopes.mu, first, count, i, kept.mu)
            _keep_output(slopes.delta, first, count, i, kept.delta)
            if curvature == PAPER:
                sweep_paper_lambda(net, pointers(squares), trace, i, slopes)
                _keep_output(slopes.second, first, count, i, kept.lam)
                for site in range(sites):
                    _add_lambda(weighting, site, trace.y, slopes.second + site * LANES, phi + i * LANES)
        level = 0
        for site in range(sites if curvature == EXACT else 0):
            level += site == net.starts[level + 1]
            if kept.lam.size == 0 and weighting.quadratic[site] == 0:
                continue
            push_exact_lambda(net, trace, level, site - net.starts[level], slopes)
            for i in range(outputs):
                lam = at_level(net, slopes.second, net.depth) + i * LANES
                for lane in range(LANES):
                    lam[lane] = lam[lane] * net.output_scale[i] if lane < count else net.zeros[0]
                _add_lambda(weighting, site, trace.y, lam, phi + i * LANES)
                for lane in range(count if kept.lam.size else 0):
                    kept.lam[first + lane, i, site] = lam[lane]
        _add_omega(weighting, neurons, rho, terms + omega_row * LANES)
        _keep_output(trace.y, first, count, 0, kept.y)
        _keep_output(terms, first, count, 0, kept.terms)
        for row in range(len(sums)):
            sums[row] += row_sum(terms + row * LANES)
