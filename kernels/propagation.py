"""The one propagation kernel: from a change of one neuron in each lane to the outputs.

Without a storage it carries differences from the clean pass, which keeps small faults exact. With one it carries
values, as hardware would: differences cannot reproduce overflow, NaN and rounding.
"""

from typing import NamedTuple

import numpy as np

from . import radial, softmax
from .activations import LINEAR, RBF, RELU, SIGMOID, TANH, activate, change, evaluate, rectified_change
from .aiming import Clean, Lanes, columns_of, fetch
from .compiler import inlined, routine
from .layers import Storage, at_level, compose, ends_in_softmax, hold, nonzero_rows
from .memory import LANES, Array, Pointer, tile
from .packing import Packed, all_of, weights_of
from .product import Picks, Rows, product
from .shuffles import any_bit, row_greatest
from .vectors import STEP, Vector, fma, lane_bits, lanes_of, like, load, load_wide, sqrt, store, where


class Wave(NamedTuple):
    """The fault on its way up: differences, or values."""

    z: Array  # tiles as tall as the widest level
    y: Array
    reach: Array  # one row each
    pushes: Array
    ones: Array
    rows: Array  # int64: the neurons that have to be computed
    live: Array  # and those that the next layer has to read
    moves: Array  # whether each moved in the lanes so far


def empty_wave(net: Packed) -> Wave:
    z, y = tile(2 * net.widest, net.parameters.dtype).reshape(2, -1, LANES)
    reach, pushes, ones = tile(3, z.dtype)
    ones[:] = 1
    rows, live, moves = np.zeros((3, net.widest), np.int64)
    return Wave(z, y, reach, pushes, ones, rows, live, moves)


@inlined
def _change_rows(
    code: int, alpha: float, clean: Clean, shared: bool, rows: int, steps: Rows, factors: Pointer, out: Pointer
) -> None:
    for lane in range(0, LANES, STEP):
        factor = load(factors, lane)
        for row in range(rows):
            at = row * LANES + lane
            z, y, slope = fetch(clean.z, at, shared), fetch(clean.y, at, shared), fetch(clean.slope, at, shared)
            store(out, at, change(code, alpha, z, y, slope, load(steps.data, row * steps.stride + lane) * factor))


@routine
def change_rows(code: int, alpha: float, clean: Clean, rows: int, steps: Rows, factors: Pointer, out: Pointer) -> None:
    """How far neurons move when their pre-activations move by ``steps`` times the row ``factors``."""
    # The commonest get loops of their own, free of the switch.
    if code == SIGMOID and not clean.shared:
        _change_rows(SIGMOID, alpha, clean, False, rows, steps, factors, out)
    elif code == TANH and not clean.shared:
        _change_rows(TANH, alpha, clean, False, rows, steps, factors, out)
    elif code == LINEAR:
        _change_rows(LINEAR, alpha, clean, False, rows, steps, factors, out)
    else:
        _change_rows(code, alpha, clean, clean.shared, rows, steps, factors, out)


@inlined
def _rectify_rows(z: Pointer, shared: bool, rows: Picks, steps: Rows, factors: Pointer, wave: Wave) -> None:
    for lane in range(0, LANES, lanes_of(load_wide(factors, 0))):
        factor = load_wide(factors, lane)
        squares = like(factor, 0)
        for pick in range(rows.count):
            row = rows.indices[pick]
            at = row * LANES + lane
            moved = rectified_change(
                like(factor, z[row]) if shared else load_wide(z, at),
                load_wide(steps.data, row * steps.stride + lane) * factor,
            )
            store(wave.y, at, moved)
            squares = fma(moved, moved, squares)
            wave.moves[pick] = int(any_bit(moved)) | (wave.moves[pick] if lane else 0)
        store(wave.reach, lane, squares)


@routine
def _change_live_rows(z: Pointer, shared: bool, rows: Picks, steps: Rows, factors: Pointer, wave: Wave) -> Picks:
    """`change_rows` for ReLU units, which also lists those that moved, and leaves |dy|² in ``wave.reach``."""
    if shared:
        _rectify_rows(z, True, rows, steps, factors, wave)
    else:
        _rectify_rows(z, False, rows, steps, factors, wave)
    count = 0
    for pick in range(rows.count):
        wave.live[count] = rows.indices[pick]
        count += wave.moves[pick]
    return Picks(wave.live, count)


@routine
def _rectify_values(clean: Clean, rows: int, wave: Wave) -> tuple[Picks, bool]:
    """ReLU in one pass, with the rows that are not zero, and whether any value differs from the clean one."""
    count, differs = 0, False
    for row in range(rows):
        wave.live[count], found = row, False
        for at in range(row * LANES, (row + 1) * LANES, lanes_of(load_wide(wave.z, 0))):
            y = evaluate(RELU, 0.0, load_wide(wave.z, at))[0]
            store(wave.y, at, y)
            found |= any_bit(y)
            differs = differs or any_bit(y - (like(y, clean.y[row]) if clean.shared else load_wide(clean.y, at)))
        count += found
    return Picks(wave.live, count), differs


@inlined
def _from_neuron(clean: Clean, neuron: int) -> Clean:
    skip = neuron if clean.shared else neuron * LANES
    return Clean(clean.z + skip, clean.y + skip, clean.slope + skip, clean.logits, clean.shares, clean.shared)


@inlined
def _push_at(lanes: Lanes, level: int, lane: int) -> Vector:
    return where(load(lanes.level, lane) == level, load(lanes.push, lane), 0)


@inlined
def _strikes(lanes: Lanes, level: int) -> bool:
    found = 0
    for lane in range(0, LANES, STEP):
        found |= lane_bits(_push_at(lanes, level, lane) != 0)
    return found != 0


@inlined
def _rows_in_reach(net: Packed, layer: int, z: Pointer, lanes: Lanes, wave: Wave) -> Picks:
    """Of one input's ReLU units, those that are or may become active: z moves by at most |weights| |dy|."""
    for lane in range(0, LANES, STEP):
        # The small term stands for differences whose squares underflow.
        store(wave.reach, lane, sqrt(load(wave.reach, lane) + 1e-30) + abs(_push_at(lanes, layer, lane)))
    count, reach, norms = 0, row_greatest(wave.reach), net.norms + net.starts[layer + 1]
    for row in range(net.sizes[layer + 1]):
        wave.rows[count] = row
        count += not z[row] + reach * norms[row] < 0
    return Picks(wave.rows, count)


@routine
def _add_columns(columns: Rows, pushes: Pointer, rows: Picks, base: Pointer, shared: bool, out: Pointer) -> None:
    for lane in range(0, LANES, lanes_of(load_wide(out, 0))):
        push = load_wide(pushes, lane)
        for pick in range(rows.count):
            row = rows.indices[pick]
            start = like(push, base[row]) if shared else load_wide(base, row * LANES + lane)
            store(out, row * LANES + lane, fma(load_wide(columns.data, row * columns.stride + lane), push, start))


@inlined
def _enter(net: Packed, layer: int, side_by_side: bool, lanes: Lanes, wave: Wave) -> Rows:
    """A fault in one of this layer's inputs moves z by a tile, which is returned, times the row ``wave.pushes``."""
    for lane in range(0, LANES, STEP):
        store(wave.pushes, lane, _push_at(lanes, layer, lane))
    columns = columns_of(net, layer, side_by_side, lanes)
    if net.codes[layer] != RBF:
        return columns
    radial.secant(net, layer, lanes.y, wave.pushes, columns.data, wave.y)
    return Rows(wave.y, LANES)


@routine
def _differs(values: Pointer, clean: Pointer, count: int, shared: bool) -> bool:
    for at in range(0, count * LANES, STEP):  # noqa: SIM110 (Numba has no any())
        if lane_bits(load(values, at) != fetch(clean, at, shared)):
            return True
    return False


@inlined
def _rest(net: Packed, storage: Storage | None, clean: Pointer, shared: bool, out: Pointer) -> None:
    """Fill the output rows as if no fault had reached them."""
    for at in range(0, net.sizes[net.depth] * LANES, STEP):
        values = fetch(clean, net.starts[net.depth] * LANES + at, shared)
        store(out, at, like(values, 0) if storage is None else values)


@inlined
def _strike_outputs(net: Packed, storage: Storage | None, lanes: Lanes, out: Pointer) -> None:
    for lane in range(LANES):
        if lanes.level[lane] == net.depth:
            at = (lanes.neuron[lane] - net.starts[net.depth]) * LANES + lane
            out[at] = lanes.push[lane] if storage is None else lanes.value[lane]


@routine
def _strike_values(net: Packed, level: int, clean: Clean, carrying: bool, lanes: Lanes, out: Pointer) -> None:
    """Put the faulty neurons of a level among its values, which are the clean ones unless ``carrying``."""
    for at in range(0, 0 if carrying else net.sizes[level] * LANES, STEP):
        store(out, at, fetch(clean.y, net.starts[level] * LANES + at, clean.shared))
    for lane in range(LANES):
        if lanes.level[lane] == level:
            out[(lanes.neuron[lane] - net.starts[level]) * LANES + lane] = lanes.value[lane]


@inlined
def propagate(
    net: Packed,
    storage: Storage | None,
    clean: Clean,
    lanes: Lanes,
    on_parameters: bool,
    side_by_side: bool,
    lowest: int,
    highest: int,
    wave: Wave,
) -> None:
    """Leave in ``wave.y`` the outputs' differences, or values, before the output stage."""
    carrying, live = False, all_of(net, 0)
    for layer in range(lowest, net.depth):
        entering = layer <= highest and (not on_parameters or _strikes(lanes, layer))
        if not (carrying or entering):
            continue
        if storage is not None:  # noqa: SIM102 (Numba prunes only a plain test for None)
            if storage.resums and entering:
                _strike_values(net, layer, clean, carrying, lanes, wave.y)
                carrying, entering, live = True, False, all_of(net, layer)
        code, rows, here = net.codes[layer], all_of(net, layer + 1), _from_neuron(clean, net.starts[layer + 1])
        sparse = code == RELU and layer + 1 < net.depth and net.codes[layer + 1] != RBF
        if carrying and storage is not None:
            compose(net, layer, live, wave.y, wave.z)
        elif carrying and code == RBF:
            radial.push(net, layer, at_level(net, clean.y, layer), wave.y, wave.y, 1.0, wave.z)
        elif carrying:
            if sparse and clean.shared and net.codes[layer - 1] == RELU:
                rows = _rows_in_reach(net, layer, here.z, lanes, wave)
            product(weights_of(net, layer), rows, live, Rows(wave.y, LANES), net.zeros, Rows(wave.z, LANES))
        steps, factors = Rows(wave.z, LANES), wave.ones
        if entering:
            columns = _enter(net, layer, side_by_side, lanes, wave)
            if carrying or storage is not None:
                _add_columns(
                    columns, wave.pushes, rows, wave.z if carrying else here.z, here.shared and not carrying, wave.z
                )
            else:
                steps, factors = columns, wave.pushes

        if storage is not None and sparse and not (storage.rounds or storage.clips):
            live, carrying = _rectify_values(here, rows.count, wave)
        elif storage is not None:
            activate(code, net.alphas[layer], wave.z, rows.count * LANES, wave.y, None, None)
            if not ends_in_softmax(net, layer):
                hold(net, storage, layer + 1, wave.y)
            live = nonzero_rows(wave.y, rows.count, wave.live) if sparse else rows
            carrying = ends_in_softmax(net, layer) or _differs(wave.y, here.y, rows.count, here.shared)
        elif sparse:
            live = _change_live_rows(here.z, here.shared, rows, steps, factors, wave)
            carrying = live.count > 0
        else:
            change_rows(code, net.alphas[layer], here, rows.count, steps, factors, wave.y)
            live, carrying = rows, True

    struck = highest == net.depth
    if net.head != LINEAR:
        if struck and on_parameters:
            if not carrying:
                _rest(net, storage, clean.z, clean.shared, wave.y)
            _strike_outputs(net, storage, lanes, wave.y)
            carrying, struck = True, False
        if carrying and storage is None:
            softmax.push_change(net.head, clean.logits, clean.shares, net.sizes[net.depth], wave.y)
        if carrying and storage is not None:
            softmax.normalize(net.head, wave.y, net.sizes[net.depth], wave.y, None)
            hold(net, storage, net.depth, wave.y)
    if not carrying:
        _rest(net, storage, clean.y, clean.shared, wave.y)
    if struck:
        _strike_outputs(net, storage, lanes, wave.y)
