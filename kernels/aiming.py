"""Where each lane's fault strikes: choosing sites, and gathering what a fault there needs."""

from typing import NamedTuple

import numpy as np

from .activations import RBF
from .compiler import inlined, kernel, routine
from .layers import Storage
from .memory import LANES, Array, Pointer, tile
from .packing import Packed, biases_of
from .product import Rows
from .shuffles import BLOCK_LANES, BLOCK_ROWS, looked_up, row_greatest, row_least, transposed
from .streams import fill_words
from .vectors import AVX512, STEP, Vector, convert, like, load, maximum, minimum, store, where

BIAS = -1


class SiteList(NamedTuple):
    """The sites, sorted by level. Each array has one entry a site, or none where its default holds for all."""

    on_parameters: bool
    length: int
    groups: int  # levels that have sites
    weighted: bool
    scaled: bool
    shielded: bool
    consecutive: bool  # the sites are a run of neurons, one each
    neuron: Array  # int32: the faulty neuron, or the one that owns the parameter, numbered through all levels
    source: Array  # int32: the unit that a weight reads, or BIAS
    unit: Array  # what the fault's amount is multiplied by
    weight: Array  # float64, mean 1: how much a site counts where all are met equally often
    exposed: Array  # 0 where the site is shielded
    group_starts: Array  # the first site of each level that has any, and last the number of sites
    group_odds: Array  # uint32: a random word below this falls in the group or an earlier one
    alias_odds: Array  # uint32: Walker's alias method within a group
    alias: Array
    steps: Array  # float64 (levels, 2): the format's scale for a neuron or weight, and for a bias


class Clean(NamedTuple):
    """The fault-free pass: a trace's tiles, or if ``shared`` one value a neuron, of the one input in all lanes."""

    z: Pointer
    y: Pointer
    slope: Pointer
    logits: Pointer  # of the output level, as a tile either way
    shares: Pointer
    shared: bool


class Lanes(NamedTuple):
    """The LANES faults of a tile: one row for each thing known about them."""

    input: Array  # int64
    mask: Array  # int64: the bits that the fault touches
    site: Array  # int32, as are the next three
    neuron: Array
    level: Array
    column: Array  # scratch: where its column starts, or its row of the ledger
    words: Array  # uint32
    step: Array  # float64
    amount: Array  # drawn for this presentation; this and the rest are in the network's precision
    unit: Array
    exposed: Array
    before: Array  # the faulty number
    after: Array
    linear: Array  # a parameter's change d moves z by d (linear + quadratic d)
    quadratic: Array
    others: Array  # z without the parameter's term, if the storage resums
    z: Array  # of the neuron
    y: Array
    slope: Array
    low: Array
    high: Array
    scratch: Array
    value: Array  # the neuron's faulty value
    push: Array  # and its change
    columns: Array  # a tile like a trace's: the weights from each lane's neuron into the next level
    bounds: Array  # int32 (groups, LANES): how many of a lane's presentations fall in the group or an earlier one


def empty_lanes(net: Packed) -> Lanes:
    dtype = net.parameters.dtype
    integers = tile(4 + net.depth + 1, np.int32)
    rows = (*tile(2, np.int64), *integers[:4], *tile(1, np.uint32), *tile(1, np.float64), *tile(16, dtype))
    return Lanes._make((*rows, tile(net.starts[-1] + BLOCK_ROWS, dtype), integers[4:]))


@inlined
def fetch(values: Pointer, at: int, shared: bool) -> Vector:
    """A vector of clean values, from where it would be in a tile."""
    return like(load(values, 0), values[at >> 6]) if shared else load(values, at)


@inlined
def fill_row(row: Pointer, value: float) -> None:
    for lane in range(0, LANES, STEP):
        store(row, lane, like(load(row, 0), value))


@routine
def deal_groups(sites: SiteList, state: Pointer, quota: Pointer, turns: int, lanes: Lanes) -> None:
    """Draw the group of each of a lane's ``quota`` presentations, and keep only the counts.

    The order of independent faults does not matter. Taking them level by level lets a tile skip the layers below.
    """
    groups = sites.groups
    for group in range(groups):
        fill_row(lanes.bounds + group * LANES, 0)
    for turn in range(turns if groups > 1 else 0):
        fill_words(state, lanes.words, LANES)
        for lane in range(0, LANES, STEP):
            word, present = load(lanes.words, lane), load(quota, lane) > turn
            for group in range(groups - 1):
                count = load(lanes.bounds, group * LANES + lane)
                inside = present & (word < sites.group_odds[group])
                store(lanes.bounds, group * LANES + lane, where(inside, count + 1, count))


@routine
def pool_groups(groups: int, bounds: Pointer) -> None:
    """Deal the faults again in order, across the lanes, for a tile whose lanes share one input."""
    for group in range(groups - 1):
        total = 0
        for lane in range(LANES):
            total += bounds[group * LANES + lane]
        for lane in range(LANES):
            bounds[group * LANES + lane] = (total - lane + LANES - 1) // LANES


@inlined
def draw_sites(sites: SiteList, state: Pointer, turn: int, lanes: Lanes) -> None:
    """Draw each lane's site within the group that `deal_groups` gave this turn."""
    fill_words(state, lanes.words, LANES)
    for lane in range(0, LANES, STEP):
        start = like(load(lanes.site, 0), 0)
        stop = like(start, sites.group_starts[1])
        for group in range(1, sites.groups):
            reached = load(lanes.bounds, (group - 1) * LANES + lane) <= turn
            start, stop = where(reached, stop, start), where(reached, sites.group_starts[group + 1], stop)
        scaled = convert(load(lanes.words, lane), np.uint64) * convert(convert(stop - start, np.uint32), np.uint64)
        store(lanes.site, lane, start + convert(scaled >> 32, np.int32))
    if sites.weighted:
        fill_words(state, lanes.words, LANES)
        for lane in range(LANES):
            site = lanes.site[lane]
            lanes.site[lane] = site if lanes.words[lane] < sites.alias_odds[site] else sites.alias[site]


@routine
def _gather_columns(columns: Pointer, starts: Pointer, count: int, out: Pointer) -> None:
    for lane in range(0, LANES, BLOCK_LANES):
        for row in range(0, count, BLOCK_ROWS):
            block = transposed(columns + row, starts + lane)
            for k in range(BLOCK_ROWS):
                store(out, (row + k) * LANES + lane, block[k])


@routine
def _look_up_columns(weights: Pointer, width: int, units: Pointer, count: int, out: Pointer) -> None:
    for lane in range(0, LANES, BLOCK_LANES):
        for row in range(count):
            store(out, row * LANES + lane, looked_up(weights + row * width, units + lane))


@routine
def _spread_column(column: Pointer, count: int, out: Pointer) -> None:
    for row in range(count):
        fill_row(out + row * LANES, column[row])


@inlined
def columns_of(net: Packed, layer: int, side_by_side: bool, lanes: Lanes) -> Rows:
    """The weights from each lane's neuron into a layer. Those of neurons ``side_by_side`` are read where they lie."""
    if side_by_side:
        return Rows(net.parameters + (net.offsets[layer] + lanes.neuron[0] - net.starts[layer]), net.sizes[layer])
    return Rows(lanes.columns + net.starts[layer + 1] * LANES, LANES)


@routine
def gather_row(table: Pointer, keys: Pointer, out: Pointer) -> None:
    for lane in range(LANES):
        out[lane] = table[keys[lane]]


@inlined
def clean_at(values: Pointer, neuron: int, lane: int, shared: bool) -> float:
    value: float = values[neuron if shared else neuron * LANES + lane]
    return value


@routine
def _aim_at_parameters(net: Packed, sites: SiteList, clean: Clean, lanes: Lanes) -> None:
    for lane in range(LANES):
        neuron, layer, source = lanes.neuron[lane], lanes.level[lane] - 1, sites.source[lanes.site[lane]]
        unit, below = neuron - net.starts[layer + 1], net.starts[layer]
        weights, bias = net.parameters + (net.offsets[layer] + unit * net.sizes[layer]), biases_of(net, layer)[unit]
        lanes.before[lane] = bias if source == BIAS else weights[source]
        lanes.linear[lane] = 1 if source == BIAS else clean_at(clean.y, below + source, lane, clean.shared)
        lanes.z[lane] = clean_at(clean.z, neuron, lane, clean.shared)
        lanes.slope[lane] = clean_at(clean.slope, neuron, lane, clean.shared)
        lanes.step[lane] = sites.steps[2 * (layer + 1) + (source == BIAS)]
        if net.codes[layer] == RBF and source == BIAS:
            distance = 0.0
            for j in range(net.sizes[layer]):
                distance += (clean_at(clean.y, below + j, lane, clean.shared) - weights[j]) ** 2
            lanes.linear[lane], lanes.quadratic[lane] = 2 * bias * distance, distance
        elif net.codes[layer] == RBF:
            lanes.linear[lane] = 2 * bias * bias * (weights[source] - lanes.linear[lane])
            lanes.quadratic[lane] = bias * bias


@routine
def _sum_other_terms(net: Packed, sites: SiteList, clean: Clean, lanes: Lanes) -> None:
    for lane in range(LANES):
        layer, source = lanes.level[lane] - 1, sites.source[lanes.site[lane]]
        unit = lanes.neuron[lane] - net.starts[layer + 1]
        weights = net.parameters + (net.offsets[layer] + unit * net.sizes[layer])
        total = 0.0 if source == BIAS else biases_of(net, layer)[unit]
        for j in range(net.sizes[layer]):
            total += 0.0 if j == source else weights[j] * clean_at(clean.y, net.starts[layer] + j, lane, clean.shared)
        lanes.others[lane] = total


@inlined
def _level_of(net: Packed, neuron: int) -> int:
    level = 0
    while neuron >= net.starts[level + 1]:
        level += 1
    return level


@inlined
def aim(
    net: Packed,
    storage: Storage | None,
    sites: SiteList,
    clean: Clean,
    in_order: bool,
    needs_values: bool,
    lanes: Lanes,
) -> tuple[int, int]:
    """Gather all that depends on the lanes' sites alone. Returns the lowest and highest level that they strike.

    Sites are ``in_order`` if the lanes hold a run of them for one input, or one of them for many inputs.
    """
    if sites.consecutive:
        for lane in range(0, LANES, STEP):
            store(lanes.neuron, lane, load(lanes.site, lane) + sites.neuron[0])
    else:
        gather_row(sites.neuron, lanes.site, lanes.neuron)
    lowest, highest = _level_of(net, row_least(lanes.neuron)), _level_of(net, row_greatest(lanes.neuron))
    for level in range(lowest, highest + 1):
        narrow = AVX512 and net.sizes[level] <= BLOCK_LANES and not (in_order and sites.consecutive)
        for lane in range(0, LANES, STEP):
            unit = load(lanes.neuron, lane) - net.starts[level]
            store(lanes.level, lane, where(unit >= 0, level, load(lanes.level, lane)))
            unit = minimum(maximum(unit, 0), net.sizes[level] - 1)  # lanes of other levels take any column
            store(lanes.column, lane, unit if narrow else unit * net.sizes[min(level + 1, net.depth)])
        if level < net.depth and not (in_order and sites.consecutive and clean.shared):
            out, count = lanes.columns + net.starts[level + 1] * LANES, net.sizes[level + 1]
            if in_order and sites.consecutive:
                _spread_column(net.columns + (net.offsets[level] + lanes.column[0]), count, out)
            elif narrow:
                _look_up_columns(net.parameters + net.offsets[level], net.sizes[level], lanes.column, count, out)
            else:
                _gather_columns(net.columns + net.offsets[level], lanes.column, count, out)
    if sites.scaled:
        gather_row(sites.unit, lanes.site, lanes.unit)
    if sites.shielded:
        gather_row(sites.exposed, lanes.site, lanes.exposed)
    if needs_values:
        for lane in range(LANES):
            lanes.y[lane] = lanes.before[lane] = clean_at(clean.y, lanes.neuron[lane], lane, clean.shared)
    if sites.on_parameters:
        _aim_at_parameters(net, sites, clean, lanes)
    if storage is not None:
        for lane in range(0 if sites.on_parameters else LANES):
            lanes.step[lane] = sites.steps[2 * lanes.level[lane]]
        if storage.resums and sites.on_parameters:
            _sum_other_terms(net, sites, clean, lanes)
        if storage.clips:
            gather_row(storage.low, lanes.neuron, lanes.low)
            gather_row(storage.high, lanes.neuron, lanes.high)
    return lowest, highest


@kernel
def build_aliases(group_starts: Array, odds: Array, alias: Array) -> None:
    """Turn the weights in ``odds`` into Walker's tables, group by group. ``alias`` starts as 0, 1, 2, ..."""
    for group in range(len(group_starts) - 1):
        start, stop = group_starts[group], group_starts[group + 1]
        odds[start:stop] /= odds[start:stop].mean()
        light = [site for site in range(start, stop) if odds[site] < 1]
        heavy = [site for site in range(start, stop) if odds[site] >= 1]
        while light and heavy:
            site = light.pop()
            alias[site] = heavy[-1]
            odds[heavy[-1]] -= 1 - odds[site]
            if odds[heavy[-1]] < 1:
                light.append(heavy.pop())
