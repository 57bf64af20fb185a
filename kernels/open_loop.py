"""Many variants of one network over the same inputs, which lie across the lanes."""

from typing import Any, NamedTuple

import numpy as np

from .compiler import inlined, kernel
from .derivatives import clear
from .layers import Storage, compose, hold, load_inputs
from .losses import LARGEST, LOSS, NO_LOSS, NON_FINITE, TIED, Scoring, score_tile, staged_output
from .memory import LANES, Array, Pointer, pointers, primitive, tile
from .packing import Packed
from .shuffles import row_sum
from .values import live_inputs, respond_in_place
from .vectors import STEP, lane_bits, load, store


class Tiles(NamedTuple):
    inputs: Array  # (tiles, inputs, LANES), as the first layer sees them
    targets: Array  # float64 (tiles, outputs, LANES), or (tiles, 1, LANES) of classes
    rows: int


class TileSpace(NamedTuple):
    values: Array  # two tiles that the layers fill in turn
    wide: Array  # float64: the totals of each lane
    live: Array


def tile_space(net: Packed) -> TileSpace:
    return TileSpace(tile(2 * net.widest, net.parameters.dtype), tile(3, np.float64), np.empty(net.widest, np.int64))


@primitive
def _with_parameters(_: Any, net: Any, parameters: Any) -> Any:
    """``net._replace(parameters=parameters)``, which Numba lacks."""
    field = Packed._fields.index("parameters")
    return net(net, parameters), lambda _, builder, __, values: builder.insert_value(*values, field)


@kernel
def tile_inputs(packed: Packed, stored: Storage | None, x: Array, out: Array) -> None:
    """Lay the rows of float64 ``x`` across the lanes of ``out`` (tiles, inputs, LANES)."""
    net = pointers(packed)
    for number in range(len(out)):
        y, first = pointers(out) + number * net.sizes[0] * LANES, number * LANES
        load_inputs(net, pointers(x), first, net.counting, min(LANES, len(x) - first), y)
        if stored is not None:
            hold(net, pointers(stored), 0, y)


@inlined
def _all_finite(values: Pointer, count: int) -> bool:
    flawed = 0
    for at in range(0, count, STEP):
        flawed |= lane_bits(load(values, at) * 0 != 0)
    return not flawed


@inlined
def _forward(net: Packed, storage: Storage | None, may_skip: bool, y: Pointer, space: TileSpace) -> Pointer:
    """The tile of the last layer's values."""
    for layer in range(net.depth):
        z = space.values + (layer & 1) * net.widest * LANES
        compose(net, layer, live_inputs(net, layer, may_skip, y, space.live), y, z)
        respond_in_place(net, storage, layer, z)
        y = z
    return y


@inlined
def _gather_lanes(loss: int, lanes: Pointer, totals: Pointer) -> None:
    if loss == LARGEST:
        for lane in range(LANES):
            totals[LOSS] = max(totals[LOSS], lanes[lane])
    else:
        totals[LOSS] += row_sum(lanes)
    totals[NON_FINITE] += row_sum(lanes + NON_FINITE * LANES)
    totals[TIED] += row_sum(lanes + TIED * LANES)


@kernel
def run_tiles(
    packed: Packed,
    stored: Storage | None,
    parameters: Array,
    data: Tiles,
    first: int,
    last: int,
    scoring: Scoring,
    workspace: TileSpace,
    totals: Array,
    out: Array,
) -> None:
    """For each row of ``parameters``, add the loss over the tiles ``first`` to ``last`` to that row of ``totals``.

    With NO_LOSS it fills ``out`` (networks, rows, outputs) instead.
    """
    tiles, space = pointers(data), pointers(workspace)
    for draw in range(len(parameters)):
        net = _with_parameters(pointers(packed), pointers(parameters) + draw * parameters.shape[1])
        # A flipped bit can make a weight infinite, and infinity times a dead neuron is NaN.
        may_skip = stored is None or _all_finite(net.parameters, parameters.shape[1])
        clear(space.wide, 3)
        for number in range(first, last):
            y = _forward(net, pointers(stored), may_skip, tiles.inputs + number * net.sizes[0] * LANES, space)
            count = min(LANES, tiles.rows - number * LANES)
            if scoring.loss != NO_LOSS:
                targets = tiles.targets + number * data.targets.shape[1] * LANES
                score_tile(net, scoring, y, targets, count, space.wide)
                continue
            for output in range(out.shape[2]):
                for lane in range(0, LANES, STEP):
                    store(space.wide, lane, staged_output(net, y, output, lane))
                for lane in range(count):
                    out[draw, number * LANES + lane, output] = space.wide[lane]
        if scoring.loss != NO_LOSS:
            _gather_lanes(scoring.loss, space.wide, pointers(totals) + 3 * draw)
