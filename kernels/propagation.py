"""The one propagation kernel: from a change of one neuron in each lane to the outputs.

Without a storage it carries differences from the clean pass, which keeps small faults exact. With one it carries
values, as hardware would: differences cannot reproduce overflow, NaN and rounding.
"""

from typing import NamedTuple

from . import radial, softmax
from .activations import LINEAR, RBF, RELU, SIGMOID, TANH, activate, change
from .aiming import Clean, Lanes, fetch
from .compiler import inlined, routine
from .layers import Storage, at_level, compose, ends_in_softmax, hold
from .memory import LANES, Array, Pointer
from .packing import Packed, all_of, biases_of, weights_of
from .product import Picks, Rows, product
from .vectors import STEP, Vector, fma, lane_bits, like, load, sqrt, store, where


class Wave(NamedTuple):
    """The fault on its way up: differences, or values."""

    z: Array  # tiles as tall as the widest level
    y: Array
    reach: Array  # one row
    rows: Array  # int64: the neurons that have to be computed
    live: Array  # and those that the next layer has to read


@inlined
def _change_rows(code: int, alpha: float, clean: Clean, first: int, rows: Picks, steps: Pointer, out: Pointer) -> None:
    for pick in range(rows.count):
        for lane in range(0, LANES, STEP):
            at = rows.indices[pick] * LANES + lane
            there, shared = first * LANES + at, clean.shared
            z, y, slope = (
                fetch(clean.z, there, shared),
                fetch(clean.y, there, shared),
                fetch(clean.slope, there, shared),
            )
            store(out, at, change(code, alpha, z, y, slope, load(steps, at)))


@routine
def change_rows(code: int, alpha: float, clean: Clean, first: int, rows: Picks, steps: Pointer, out: Pointer) -> None:
    """How far the neurons ``first + rows`` move when their pre-activations move by ``steps``."""
    # The commonest get loops of their own, free of the switch.
    if code == RELU:
        _change_rows(RELU, alpha, clean, first, rows, steps, out)
    elif code == SIGMOID:
        _change_rows(SIGMOID, alpha, clean, first, rows, steps, out)
    elif code == TANH:
        _change_rows(TANH, alpha, clean, first, rows, steps, out)
    else:
        _change_rows(code, alpha, clean, first, rows, steps, out)


@routine
def _nonzero_rows(values: Pointer, rows: Picks, out: Pointer) -> Picks:
    count = 0
    for pick in range(rows.count):
        row = out[count] = rows.indices[pick]
        found = load(values, row * LANES) != 0
        for lane in range(STEP, LANES, STEP):
            found |= load(values, row * LANES + lane) != 0
        count += lane_bits(found) != 0
    return Picks(out, count)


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
def _rows_in_reach(net: Packed, layer: int, clean: Clean, lanes: Lanes, live: Picks, wave: Wave) -> Picks:
    """The ReLU units that may be or become active. By Cauchy and Schwarz, z moves by at most |weights| |dy|."""
    for lane in range(0, LANES, STEP):
        squares = like(load(wave.y, 0), 0)
        for pick in range(live.count):
            moved = load(wave.y, live.indices[pick] * LANES + lane)
            squares = fma(moved, moved, squares)
        # The small term stands for differences whose squares underflow.
        store(wave.reach, lane, sqrt(squares + 1e-30) + abs(_push_at(lanes, layer, lane)))
    count, first = 0, net.starts[layer + 1]
    for row in range(net.sizes[layer + 1]):
        wave.rows[count], found = row, 0
        for lane in range(0, LANES, STEP):
            z = fetch(clean.z, (first + row) * LANES + lane, clean.shared)
            found |= lane_bits(~(fma(load(wave.reach, lane), net.norms[first + row], z) < 0))
        count += found != 0
    return Picks(wave.rows, count)


@inlined
def _enter(
    net: Packed,
    storage: Storage | None,
    layer: int,
    clean: Clean,
    lanes: Lanes,
    carrying: bool,
    rows: Picks,
    z: Pointer,
) -> None:
    """Add the faults of this layer's inputs to its pre-activations: one column of weights times the push."""
    first = net.starts[layer + 1] * LANES
    for lane in range(0, LANES, STEP):
        push = _push_at(lanes, layer, lane)
        for pick in range(rows.count):
            at = rows.indices[pick] * LANES + lane
            rate = load(lanes.columns, first + at)
            if net.codes[layer] == RBF:
                rate = fma(load(lanes.y, lane) - rate, 2, push) * biases_of(net, layer)[rows.indices[pick]] ** 2
            if carrying:
                store(z, at, fma(rate, push, load(z, at)))
            else:
                store(
                    z, at, rate * push if storage is None else fma(rate, push, fetch(clean.z, first + at, clean.shared))
                )


@routine
def _differs(values: Pointer, clean: Pointer, first: int, count: int, shared: bool) -> bool:
    for at in range(0, count * LANES, STEP):
        if lane_bits(load(values, at) != fetch(clean, first * LANES + at, shared)):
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


@inlined
def propagate(
    net: Packed,
    storage: Storage | None,
    clean: Clean,
    lanes: Lanes,
    on_parameters: bool,
    lowest: int,
    highest: int,
    wave: Wave,
) -> None:
    """Leave in ``wave.y`` the outputs' differences, or values, before the output stage."""
    carrying, live = False, all_of(net, 0)
    for layer in range(lowest, net.depth):
        entering = layer <= highest and _strikes(lanes, layer)
        if not (carrying or entering):
            continue
        code, first, rows = net.codes[layer], net.starts[layer + 1], all_of(net, layer + 1)
        sparse = code == RELU and layer + 1 < net.depth and net.codes[layer + 1] != RBF
        if carrying and storage is not None:
            compose(net, layer, live, wave.y, wave.z)
        elif carrying and code == RBF:
            radial.push(net, layer, at_level(net, clean.y, layer), wave.y, wave.y, 1.0, wave.z)
        elif carrying:
            if sparse:
                rows = _rows_in_reach(net, layer, clean, lanes, live, wave)
            product(weights_of(net, layer), rows, live, Rows(wave.y, LANES), net.zeros, Rows(wave.z, LANES))
        if entering:
            _enter(net, storage, layer, clean, lanes, carrying, rows, wave.z)
        if storage is None:
            change_rows(code, net.alphas[layer], clean, first, rows, wave.z, wave.y)
        else:
            activate(code, net.alphas[layer], wave.z, rows.count * LANES, wave.y, None, None)
            if not ends_in_softmax(net, layer):
                hold(net, storage, layer + 1, wave.y)
        live = _nonzero_rows(wave.y, rows, wave.live) if sparse else rows
        if storage is None:
            carrying = live.count > 0
        else:
            carrying = ends_in_softmax(net, layer) or _differs(wave.y, clean.y, first, rows.count, clean.shared)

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
