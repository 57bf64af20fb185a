"""A network's loss on examples and its gradient, with faults and through time.

The examples are runs of consecutive rows, a run a lane. A static network's runs are one row long. In a dynamic model
some inputs also receive the error of an earlier row of the run: added to a measured output it gives the model's own
output (NOE), and added to zero its residual (NARMAX).
"""

from typing import NamedTuple

import numpy as np

from .compiler import inlined, kernel, routine
from .formats import Encoding, decode, encode, round_to
from .gradients import add_gradient, collect
from .layers import (
    Trace,
    at_level,
    back_through_activation,
    back_through_weights,
    compose,
    load_inputs,
    respond,
    stage_input,
    trace_forward,
)
from .memory import LANES, Array, Pointer, pointers
from .packing import Packed, all_of
from .vectors import first_lane, single

SQUARED, CATEGORICAL, BINARY = range(3)
"""CATEGORICAL needs a log-softmax head and BINARY a softplus last layer: the slopes are then the probabilities."""


class Runs(NamedTuple):
    x: Array  # (rows, inputs)
    targets: Array  # (rows, outputs)
    starts: Array  # each run's first row
    lengths: Array
    fed: Array  # (inputs that receive an error, 3): the input, the output whose error it is, and the lag
    loss: int
    emphasis: Array  # each output's factor in a SQUARED loss


class Strikes(NamedTuple):
    """One fault for each row of each pass, or none if ``sites`` is empty: the value y becomes gain y + offset."""

    passes: int
    sites: Array
    gains: Array
    offsets: Array


class Workspace(NamedTuple):
    trace: Trace
    back: Array  # tiles laid out like a trace: the loss's gradient with respect to each neuron
    rows: Array  # the row in each lane
    strikes: Array  # the fault in each lane, or -1
    errors: Array  # (steps of the longest run, outputs, lanes in use)
    echoes: Array  # the same: the gradient of the later steps' loss with respect to that error
    partials: Array


class Group(NamedTuple):
    """The runs in the lanes. Runs are numbered through all the passes."""

    first: int
    used: int
    width: int  # the last axis of `errors`


@inlined
def _history(net: Packed, group: Group, step: int, output: int) -> int:
    return int((step * net.sizes[net.depth] + output) * group.width)


@routine
def _strike(net: Packed, level: int, strikes: Strikes, space: Workspace, tiles: Pointer, forward: bool) -> None:
    for lane in range(LANES):
        strike = space.strikes[lane]
        if strike >= 0 and net.starts[level] <= strikes.sites[strike] < net.starts[level + 1]:
            at = strikes.sites[strike] * LANES + lane
            tiles[at] = tiles[at] * strikes.gains[strike] + (strikes.offsets[strike] if forward else 0.0)


@routine
def _forward(
    net: Packed, runs: Runs, n_fed: int, strikes: Strikes, struck: bool, group: Group, step: int, space: Workspace
) -> None:
    trace = space.trace
    load_inputs(net, runs.x, 0, space.rows, group.used, trace.y)
    for k in range(n_fed):
        unit, output, lag = runs.fed[3 * k], runs.fed[3 * k + 1], runs.fed[3 * k + 2]
        for lane in range(group.used if step >= lag else 0):
            error = space.errors[_history(net, group, step - lag, output) + lane]
            value = runs.x[space.rows[lane] * net.sizes[0] + unit] + error
            trace.y[unit * LANES + lane] = stage_input(net, unit, value)
    for layer in range(net.depth):
        if struck:
            _strike(net, layer, strikes, space, trace.y, True)
        z = at_level(net, trace.z, layer + 1)
        compose(net, layer, all_of(net, layer), at_level(net, trace.y, layer), z)
        respond(net, layer, z, at_level(net, trace.y, layer + 1), at_level(net, trace.slope, layer + 1))


@routine
def _score(net: Packed, runs: Runs, live: int, group: Group, step: int, space: Workspace, sums: Pointer) -> None:
    """Keep each error, and add to the sums. ``live`` has a bit for each unfinished run."""
    outputs, top, trace = net.sizes[net.depth], net.starts[net.depth] * LANES, space.trace
    loss = squares = sizes = 0.0
    for i in range(outputs):
        kept = _history(net, group, step, i)
        for lane in range(group.used):
            at, error = top + i * LANES + lane, 0.0
            if live >> lane & 1:
                target = runs.targets[space.rows[lane] * outputs + i]
                if runs.loss == SQUARED:
                    error = trace.y[at] * net.output_scale[i] + net.output_shift[i] - target
                    loss += runs.emphasis[i] * error * error
                else:
                    error = trace.slope[at] - target
                    loss += trace.y[at] - target * trace.z[at] if runs.loss == BINARY else -target * trace.y[at]
            squares, sizes = squares + error * error, sizes + abs(error)
            space.errors[kept + lane], space.echoes[kept + lane] = error, 0.0
    sums[0] += loss
    sums[1] += squares
    sums[2] += sizes


@routine
def _backward(
    net: Packed, runs: Runs, n_fed: int, strikes: Strikes, struck: bool, group: Group, step: int, space: Workspace
) -> None:
    trace, seed = space.trace, at_level(net, space.back, net.depth)
    for i in range(net.sizes[net.depth]):
        kept = _history(net, group, step, i)
        for lane in range(LANES):
            pull = space.errors[kept + lane] if lane < group.used else 0.0
            if runs.loss == SQUARED and lane < group.used:
                pull = (2 * runs.emphasis[i] * pull + space.echoes[kept + lane]) * net.output_scale[i]
            seed[i * LANES + lane] = pull
    for layer in range(net.depth - 1, -1, -1):
        delta = at_level(net, space.back, layer + 1)
        if layer < net.depth - 1 or runs.loss == SQUARED:
            back_through_activation(net, layer, trace, delta, delta)
        add_gradient(net, layer, at_level(net, trace.y, layer), delta, space.partials)
        if layer or n_fed:
            back_through_weights(net, layer, trace, all_of(net, layer + 1), delta, at_level(net, space.back, layer))
            if struck:
                _strike(net, layer, strikes, space, space.back, False)
    for k in range(n_fed):
        unit, output, lag = runs.fed[3 * k], runs.fed[3 * k + 1], runs.fed[3 * k + 2]
        stage = net.input_stage + 4 * unit
        for lane in range(group.used if step >= lag else 0):
            earlier = _history(net, group, step - lag, output) + lane
            if stage[0] <= runs.x[space.rows[lane] * net.sizes[0] + unit] + space.errors[earlier] <= stage[1]:
                space.echoes[earlier] += space.back[unit * LANES + lane] * stage[2]


@routine
def _place(runs: Runs, n_runs: int, n_rows: int, struck: bool, group: Group, step: int, space: Workspace) -> int:
    """Find each lane's row and fault, and return a bit for each run that lasts this long."""
    live = 0
    lap, run = divmod(group.first, n_runs)
    for lane in range(LANES):
        space.rows[lane] = runs.starts[run] + min(step, runs.lengths[run] - 1)
        lasts = lane < group.used and step < runs.lengths[run]
        space.strikes[lane] = lap * n_rows + space.rows[lane] if struck and lasts else -1
        live |= int(lasts) << lane
        lap, run = (lap, run + 1) if run + 1 < n_runs else (lap + 1, 0)
    return live


@kernel
def sum_loss(packed: Packed, examples: Runs, faults: Strikes, workspace: Workspace, sums: Array, out: Array) -> None:
    """Add the loss, squared errors and absolute errors to ``sums``. Fill ``out``, unless empty, with the gradient."""
    net, runs, strikes, space = pointers(packed), pointers(examples), pointers(faults), pointers(workspace)
    n_runs, n_rows, n_fed, struck = len(examples.starts), len(examples.x), len(examples.fed), len(faults.sites) > 0
    for first in range(0, n_runs * faults.passes, LANES):
        group = Group(first, min(LANES, n_runs * faults.passes - first), workspace.errors.shape[2])
        steps = 0
        for step in range(len(workspace.errors)):
            live = _place(runs, n_runs, n_rows, struck, group, step, space)
            if not live:
                break
            _forward(net, runs, n_fed, strikes, struck, group, step, space)
            _score(net, runs, live, group, step, space, pointers(sums))
            steps += 1
        for step in range(steps - 1 if len(out) else -1, -1, -1):
            if len(workspace.errors) > 1:  # redoing a step costs less than keeping its trace
                _place(runs, n_runs, n_rows, struck, group, step, space)
                _forward(net, runs, n_fed, strikes, struck, group, step, space)
            _backward(net, runs, n_fed, strikes, struck, group, step, space)
    collect(space.partials, len(out), pointers(out))


@kernel
def read_sites(packed: Packed, x: Array, sites: Array, space: Trace, out: Array) -> None:
    """Fill ``out`` (passes, rows) with the fault-free value of the neuron in ``sites`` at each row of ``x``."""
    net, trace = pointers(packed), pointers(space)
    for first in range(0, len(x), LANES):
        count = min(LANES, len(x) - first)
        load_inputs(net, pointers(x), first, net.counting, count, trace.y)
        trace_forward(net, None, trace)
        for lap in range(len(sites)):
            for lane in range(count):
                out[lap, first + lane] = trace.y[sites[lap, first + lane] * LANES + lane]


@kernel
def corrupt(encoding: Encoding, scales: Array, cleared: Array, flipped: Array, values: Array, out: Array) -> None:
    """Round ``values`` in place, and fill ``out`` with what they become when some bits are cleared, then flipped."""
    for at in range(len(values)):
        value = round_to(encoding, scales[at], single(values[at]))
        pattern = (encode(encoding, scales[at], value) & np.int64(~cleared[at])) ^ flipped[at]
        values[at], out[at] = first_lane(value), first_lane(decode(encoding, scales[at], pattern))
