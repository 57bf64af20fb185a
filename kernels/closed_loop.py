"""Networks that feed on their own past outputs. Time is serial, so each lane holds a network of its own."""

from typing import NamedTuple

import numpy as np

from .activations import RBF
from .compiler import inlined, kernel, routine
from .layers import Storage, hold, stage_input, stage_inputs
from .losses import NO_LOSS, Scoring, score_tile, staged_output
from .memory import LANES, Array, Pointer, pointers, tile
from .packing import Packed
from .product import Picks
from .values import live_inputs, respond_in_place
from .vectors import STEP, convert, fma, lanes_of, like, load, load_wide, store


class Loop(NamedTuple):
    """The predicted steps of all sequences, end to end."""

    regressors: Array  # float64 (steps, inputs), from measured outputs and zero residuals
    offsets: Array  # float64 (steps, outputs): what is fed back is the prediction less this
    ages: Array  # steps since the loop last started from measured outputs
    scored: Array  # for each step its row among the scored ones, or -1
    lags: Array  # of the values fed back, which are the last of the regressor


class LoopSpace(NamedTuple):
    parameters: Array  # a row for each parameter
    values: Array  # two tiles that the layers fill in turn
    history: Array  # float64: a ring of what the last steps fed back
    targets: Array
    totals: Array
    live: Array


def loop_space(net: Packed, loop: Loop, parameters: Array) -> LoopSpace:
    """A space with one row of ``parameters`` in each lane; spare lanes repeat the last."""
    count, outputs = net.offsets[-1], net.sizes[-1]
    lanes = tile(count, parameters.dtype)
    lanes[:, : len(parameters)] = parameters[:, :count].T
    lanes[:, len(parameters) :] = parameters[-1, :count, None]
    history = tile(loop.lags.max(initial=1) * outputs, np.float64)
    values = tile(2 * net.widest, parameters.dtype)
    live = np.empty(net.widest, np.int64)
    return LoopSpace(lanes, values, history, tile(outputs, np.float64), tile(3, np.float64), live)


@inlined
def _weighted_sums(weights: Pointer, n_in: int, n_out: int, live: Picks, y: Pointer, z: Pointer) -> None:
    biases = weights + n_in * n_out * LANES
    for lane in range(0, LANES, lanes_of(load_wide(y, 0))):
        for i in range(0, n_out, 2):
            other = min(i + 1, n_out - 1)  # an odd last row is computed twice
            row0, row1 = weights + (i * n_in * LANES + lane), weights + (other * n_in * LANES + lane)
            sum0, sum1 = load_wide(biases, i * LANES + lane), load_wide(biases, other * LANES + lane)
            for pick in range(live.count):
                at = live.indices[pick] * LANES
                value = load_wide(y, at + lane)
                sum0, sum1 = fma(value, load_wide(row0, at), sum0), fma(value, load_wide(row1, at), sum1)
            store(z, i * LANES + lane, sum0)
            store(z, other * LANES + lane, sum1)


@inlined
def _distances(centres: Pointer, n_in: int, n_out: int, y: Pointer, z: Pointer) -> None:
    sharpness = centres + n_in * n_out * LANES
    for at in range(0, n_out * LANES, STEP):
        i, lane = at // LANES, at % LANES
        total = like(load(y, 0), 0)
        for j in range(n_in):
            gap = load(y, j * LANES + lane) - load(centres, (i * n_in + j) * LANES + lane)
            total = fma(gap, gap, total)
        store(z, at, total * (load(sharpness, at) * load(sharpness, at)))


@routine
def _load_regressor(net: Packed, loop: Loop, step: int, history: Pointer, ring: int, lags: int, y: Pointer) -> None:
    width, outputs = net.sizes[0], net.sizes[net.depth]
    for unit in range(width):
        given = stage_input(net, unit, loop.regressors[step * width + unit])
        for lane in range(0, LANES, STEP):
            store(y, unit * LANES + lane, like(load(y, 0), given))
    for k in range(lags):
        if loop.lags[k] <= loop.ages[step]:
            past = history + (step - loop.lags[k]) % ring * outputs * LANES
            for output in range(outputs):
                unit = width - (lags - k) * outputs + output
                for lane in range(0, LANES, STEP):
                    store(
                        y, unit * LANES + lane, convert(stage_inputs(net, unit, load(past, output * LANES + lane)), y)
                    )


@routine
def _predict(net: Packed, storage: Storage | None, space: LoopSpace) -> Pointer:
    """From the regressor in the first tile of values, the tile that ends up with the last layer's."""
    y, z = space.values, space.values + net.widest * LANES
    if storage is not None:
        hold(net, storage, 0, y)
    for layer in range(net.depth):
        n_in, n_out = net.sizes[layer], net.sizes[layer + 1]
        weights = space.parameters + net.offsets[layer] * LANES
        if net.codes[layer] == RBF:
            _distances(weights, n_in, n_out, y, z)
        else:
            # A flipped bit can make a weight infinite, and then no zero may be skipped.
            _weighted_sums(weights, n_in, n_out, live_inputs(net, layer, storage is None, y, space.live), y, z)
        respond_in_place(net, storage, layer, z)
        y, z = z, y
    return y


@kernel
def run_loop(
    packed: Packed,
    stored: Storage | None,
    steps: Loop,
    first: int,
    last: int,
    scoring: Scoring,
    targets: Array,
    workspace: LoopSpace,
    out: Array,
) -> None:
    """Go on from step ``first`` to ``last``, adding each lane's loss against ``targets`` (scored steps, outputs).

    With NO_LOSS it fills ``out`` (lanes, scored steps, outputs) instead.
    """
    net, loop, space = pointers(packed), pointers(steps), pointers(workspace)
    outputs = net.sizes[net.depth]
    ring = len(workspace.history) // outputs
    for step in range(first, last):
        _load_regressor(net, loop, step, space.history, ring, len(steps.lags), space.values)
        y = _predict(net, pointers(stored), space)
        latest, row = space.history + step % ring * outputs * LANES, loop.scored[step]
        for output in range(outputs):
            target = targets[row, output] if row >= 0 and scoring.loss != NO_LOSS else 0.0
            for lane in range(0, LANES, STEP):
                value = staged_output(net, y, output, lane)
                store(latest, output * LANES + lane, value - loop.offsets[step * outputs + output])
                store(space.targets, output * LANES + lane, value if scoring.loss == NO_LOSS else like(value, target))
        if row >= 0 and scoring.loss != NO_LOSS:
            score_tile(net, scoring, y, space.targets, LANES, space.totals)
        elif row >= 0:
            for lane in range(len(out)):
                for output in range(outputs):
                    out[lane, row, output] = space.targets[output * LANES + lane]
