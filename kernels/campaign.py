"""The injection loop: one block of a campaign.

The clean pass is made once for LANES visits. Then either each lane stays with its own visit, or the visits take
turns to fill all lanes, in which case the ReLU units that their input leaves dead can be skipped.
"""

from typing import NamedTuple

import numpy as np

from .aiming import (
    Clean,
    Lanes,
    SiteList,
    aim,
    deal_groups,
    draw_sites,
    empty_lanes,
    fill_row,
    gather_row,
    pool_groups,
)
from .compiler import inlined, kernel, routine
from .effects import BY_TURN, REPLACE, Effect, draw, strike
from .layers import Storage, Trace, at_level, empty_trace, load_inputs, trace_forward
from .memory import LANES, Array, Pointer, aligned, pointers, prefetch, tile
from .moments import COUNTED, Moments, close_strata, close_visits, collapse, empty_moments, mirror_single_output
from .packing import Packed
from .propagation import Wave, empty_wave, propagate
from .shuffles import row_sum
from .streams import empty_state, start_stream
from .tally import (
    SITE_COLUMNS,
    Judge,
    Tables,
    Verdicts,
    count_bits,
    count_masked,
    credit_sites,
    empty_verdicts,
    expect,
    record_worst,
    take_stratum,
    tally,
)
from .vectors import STEP, load, store


class Block(NamedTuple):
    """Visit v is of the input ``(offset + v * stride) % inputs``, in lap ``v // inputs``."""

    seed: int
    stream: int
    independent: bool  # sites are drawn; otherwise each of the block's sites is met in each repeat
    shared: bool  # the lanes share one visit
    needs_values: bool  # the fault depends on the value that it strikes
    first_visit: int
    visits: int
    offset: int
    stride: int
    repeats: int  # in a visit: presentations, or presentations a site
    longer_laps: int  # so many laps have one repeat more
    first_site: int
    sites: int


class Workspace(NamedTuple):
    trace: Trace
    single: Array  # (3, neurons + STEP): z, y and slope of one visit
    head: Array  # and its logits and probabilities, as tiles
    inputs: Array  # int64 rows: of each visit,
    repeats: Array  # and its repeats
    keys: Array  # int32: where in the table of sites each lane adds
    staggers: Array  # and in which copy
    state: Array
    lanes: Lanes
    wave: Wave
    moments: Moments
    verdicts: Verdicts


def empty_workspace(net: Packed) -> Workspace:
    dtype, outputs = net.parameters.dtype, net.sizes[-1]
    (inputs, repeats), (keys, staggers) = tile(2, np.int64), tile(2, np.int32)
    return Workspace(
        empty_trace(net),
        aligned((3, net.starts[-1] + STEP), dtype),
        tile(2 * outputs, dtype),
        inputs,
        repeats,
        keys,
        staggers,
        empty_state(),
        empty_lanes(net),
        empty_wave(net),
        empty_moments(outputs + 1),
        empty_verdicts(outputs),
    )


@routine
def _list_visits(block: Block, first: int, count: int, rows: int, inputs: Pointer, repeats: Pointer) -> None:
    lap, place = divmod(first, rows)
    row = (block.offset + place * block.stride) % rows
    for lane in range(LANES):
        inputs[lane], repeats[lane] = row, block.repeats + (lap < block.longer_laps) if lane < count else 0
        if lane + 1 < count:
            place, row = place + 1, row + block.stride - (rows if row + block.stride >= rows else 0)
            lap, place = (lap + 1, 0) if place == rows else (lap, place)


@inlined
def _clean_pass(net: Packed, trace: Trace, shared: bool, visit: int, single: Pointer, head: Pointer) -> Clean:
    logits, shares = at_level(net, trace.z, net.depth), at_level(net, trace.slope, net.depth)
    if not shared:
        return Clean(trace.z, trace.y, trace.slope, logits, shares, False)
    neurons, outputs = net.starts[net.depth + 1], net.sizes[net.depth]
    z, y, slope = single, single + (neurons + STEP), single + 2 * (neurons + STEP)
    for neuron in range(neurons):
        at = neuron * LANES + visit
        z[neuron], y[neuron], slope[neuron] = trace.z[at], trace.y[at], trace.slope[at]
    for i in range(outputs):
        fill_row(head + i * LANES, logits[i * LANES + visit])
        fill_row(head + (outputs + i) * LANES, shares[i * LANES + visit])
    return Clean(z, y, slope, head, head + outputs * LANES, True)


@inlined
def _plan_stratum(block: Block, visit: int, start: int, repeats: Pointer, lanes: Lanes, quota: Pointer) -> int:
    """Give each lane its number of turns and, unless sites are drawn, its site. Returns the most turns."""
    if not block.shared:
        fill_row(lanes.site, start)
        for lane in range(LANES):
            quota[lane] = repeats[lane]
        return int(repeats[0])
    for lane in range(LANES):
        inside = start + lane < block.first_site + block.sites
        lanes.site[lane] = start + lane if inside else lanes.site[lane - 1]
        quota[lane] = (repeats[visit] - lane + LANES - 1) // LANES if block.independent else repeats[visit] * inside
    return int(quota[0])


@kernel
def run_block(
    packed: Packed,
    stored: Storage | None,
    site_list: SiteList,
    fault: Effect,
    rules: Judge,
    block: Block,
    x: Array,
    space: Workspace,
    tables: Tables,
    sums: Array,
) -> None:
    """Fill ``tables``, and ``sums`` (3, rows) with the totals, within and between of `Moments`.

    If the block holds only some of the sites, its visits are left open in ``space.moments``.
    """
    net, storage, sites, effect, judge = pointers((packed, stored, site_list, fault, rules))
    trace, single, head, inputs, repeats, keys, staggers, state, lanes, wave, moments, verdicts = pointers(space)
    table, logged, bits, worst = pointers(tables)
    channels, groups = net.sizes[net.depth] + 1, len(site_list.group_starts) - 1
    visit_rows, last_worst = 2 * channels + COUNTED, (len(tables.worst) - 1) * tables.worst.shape[1]
    every = block.sites if block.independent else LANES if block.shared else 1
    log_length, any_masked = 0, False
    ahead = LANES * block.stride % len(x)
    copies = tables.sites.shape[1]
    for lane in range(LANES):
        staggers[lane] = lane % copies * SITE_COLUMNS
    start_stream(state, block.seed, block.stream)
    fill_row(lanes.unit, 1)
    fill_row(lanes.exposed, 1)
    fill_row(moments.importance, 1)
    for first in range(block.first_visit, block.first_visit + block.visits, LANES):
        count = min(LANES, block.first_visit + block.visits - first)
        _list_visits(block, first, count, len(x), inputs, repeats)
        load_inputs(net, pointers(x), 0, inputs, count, trace.y)
        for lane in range(LANES):  # the next tile's inputs, which are scattered through memory
            row = inputs[lane] + ahead
            prefetch(pointers(x) + (row - len(x) if row >= len(x) else row) * x.shape[1])
        trace_forward(net, storage, trace)
        for visit in range(count if block.shared else 1):
            clean = _clean_pass(net, trace, block.shared, visit, single, head)
            for lane in range(LANES):
                lanes.input[lane] = inputs[visit if block.shared else lane]
            if judge.detailed:
                expect(net, judge, clean, lanes.input, verdicts)
            for start in range(block.first_site, block.first_site + block.sites, every):
                turns = _plan_stratum(block, visit, start, repeats, lanes, moments.quota)
                if block.independent:
                    deal_groups(sites, groups, state, moments.quota, turns, lanes)
                    if block.shared:
                        pool_groups(groups, lanes.bounds)
                elif len(site_list.weight):
                    gather_row(sites.weight, lanes.site, moments.importance)
                lowest = highest = 0
                for turn in range(turns):
                    if block.independent:
                        draw_sites(sites, groups, len(site_list.alias) > 0, state, turn, lanes)
                    if block.independent or turn == 0:
                        lowest, highest = aim(
                            net, storage, sites, clean, not block.independent, block.needs_values, lanes
                        )
                        if len(site_list.unit):
                            gather_row(sites.unit, lanes.site, lanes.unit)
                        if len(site_list.exposed):
                            gather_row(sites.exposed, lanes.site, lanes.exposed)
                    draw(effect, state, turn, lanes)
                    strike(net, storage, sites, effect, lowest, highest, lanes)
                    propagate(net, storage, clean, lanes, sites.on_parameters, lowest, highest, wave)
                    weight = effect.weights[turn] if effect.draw == BY_TURN else 1.0
                    masked, worse = tally(
                        net,
                        storage,
                        judge,
                        wave.y,
                        turn,
                        weight,
                        block.independent,
                        worst[last_worst],
                        moments,
                        verdicts,
                    )
                    if masked:
                        count_masked(verdicts)
                        any_masked = True
                    if worse:
                        record_worst(
                            net, storage, clean, sites.on_parameters, wave.y, lanes, verdicts, worst, len(tables.worst)
                        )
                    if effect.action > REPLACE:
                        count_bits(lanes, verdicts, moments.importance, tables.bits.shape[1], bits)
                    if channels == 2 and turn == turns - 1:
                        mirror_single_output(moments.stratum)
                    if block.independent or turn == turns - 1:
                        if not block.independent:
                            take_stratum(moments, channels, verdicts.pending)
                        for lane in range(0, LANES, STEP):
                            store(
                                keys,
                                lane,
                                (load(lanes.site, lane) - block.first_site) * (copies * SITE_COLUMNS)
                                + load(staggers, lane),
                            )
                        for lane in range(LANES if len(tables.logged) else 0):
                            keys[lane], logged[log_length] = log_length * SITE_COLUMNS, lanes.site[lane]
                            log_length += verdicts.weight[lane] > 0
                        alike = not (block.independent or block.shared)
                        credit_sites(judge, keys, alike, any_masked, channels, moments, verdicts.pending, table)
                        any_masked = False
                if block.independent and block.shared:
                    collapse(moments.stratum, 3 * channels + 1, moments.stratum, 0)
                    collapse(moments.quota, 1, moments.quota, 0)
                close_strata(moments, judge.centres, channels)
            if block.shared:
                collapse(moments.running, visit_rows, moments.visits, visit)
        for lane in range(LANES):
            moments.sizes[lane] = repeats[lane] * (1 if block.independent else len(site_list.neuron))
        if block.sites == len(site_list.neuron):
            visits = moments.visits if block.shared else moments.running
            close_visits(visits, moments.sizes, judge.centres, channels, moments.between, moments.totals)
    for kind, tiles in enumerate((moments.totals, moments.within, moments.between)):
        for row in range(sums.shape[1]):
            sums[kind, row] = row_sum(tiles + row * LANES)
            fill_row(tiles + row * LANES, 0)
