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
from .compiler import inlined, kernel
from .effects import BY_TURN, REPLACE, Effect, draw, strike
from .layers import Storage, Trace, at_level, empty_trace, load_inputs, trace_forward
from .ledger import Ledger, count_bits, credit_sites, credit_visits, record_worst, worst_so_far
from .memory import LANES, Array, Pointer, aligned, pointers, prefetch, tile
from .moments import COUNTED, Moments, close_strata, close_visits, collapse, empty_moments, mirror_single_output
from .packing import Packed
from .propagation import Wave, empty_wave, propagate
from .shuffles import row_sum
from .streams import empty_state, start_stream
from .tally import Judge, Verdicts, empty_verdicts, expect, take_stratum, tally
from .vectors import STEP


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
    state: Array
    lanes: Lanes
    wave: Wave
    moments: Moments
    verdicts: Verdicts


def empty_workspace(net: Packed) -> Workspace:
    dtype, outputs = net.parameters.dtype, net.sizes[-1]
    inputs, repeats = tile(2, np.int64)
    return Workspace(
        empty_trace(net),
        aligned((3, net.starts[-1] + STEP), dtype),
        tile(2 * outputs, dtype),
        inputs,
        repeats,
        empty_state(),
        empty_lanes(net),
        empty_wave(net),
        empty_moments(outputs + 1),
        empty_verdicts(outputs),
    )


@inlined
def _load_visits(net: Packed, block: Block, first: int, count: int, x: Pointer, rows: int, space: Workspace) -> None:
    lap, place = divmod(first, rows)
    row, ahead = (block.offset + place * block.stride) % rows, LANES * block.stride % rows
    for lane in range(LANES):
        space.inputs[lane], space.repeats[lane] = row, block.repeats + (lap < block.longer_laps) if lane < count else 0
        prefetch(x + _wrapped(row + ahead, rows) * net.sizes[0])  # for the next tile
        if lane + 1 < count:
            lap, place, row = lap + (place + 1 == rows), _wrapped(place + 1, rows), _wrapped(row + block.stride, rows)
    load_inputs(net, x, 0, space.inputs, count, space.trace.y)


@inlined
def _wrapped(row: int, rows: int) -> int:
    return row - rows if row >= rows else row


@inlined
def _clean_pass(net: Packed, shared: bool, visit: int, space: Workspace) -> Clean:
    """The trace as the lanes see it: each its own visit, or all this one."""
    trace, head = space.trace, space.head
    for lane in range(LANES):
        space.lanes.input[lane] = space.inputs[visit if shared else lane]
    logits, shares = at_level(net, trace.z, net.depth), at_level(net, trace.slope, net.depth)
    if not shared:
        return Clean(trace.z, trace.y, trace.slope, logits, shares, False)
    neurons, outputs = net.starts[net.depth + 1], net.sizes[net.depth]
    z, y, slope = space.single, space.single + (neurons + STEP), space.single + 2 * (neurons + STEP)
    for neuron in range(neurons):
        at = neuron * LANES + visit
        z[neuron], y[neuron], slope[neuron] = trace.z[at], trace.y[at], trace.slope[at]
    for i in range(outputs):
        fill_row(head + i * LANES, logits[i * LANES + visit])
        fill_row(head + (outputs + i) * LANES, shares[i * LANES + visit])
    return Clean(z, y, slope, head, head + outputs * LANES, True)


@inlined
def _plan_stratum(block: Block, sites: SiteList, visit: int, start: int, space: Workspace) -> int:
    """Give each lane its number of turns, and its site or the levels of its sites. Returns the most turns."""
    lanes, quota, repeats = space.lanes, space.moments.quota, space.repeats
    if block.shared:
        for lane in range(LANES):
            inside = start + lane < block.first_site + block.sites
            lanes.site[lane] = start + lane if inside else lanes.site[lane - 1]
            quota[lane] = (repeats[visit] - lane + LANES - 1) // LANES if block.independent else repeats[visit] * inside
    else:
        fill_row(lanes.site, start)
        for lane in range(LANES):
            quota[lane] = repeats[lane]
    turns = int(quota[0])
    if block.independent:
        deal_groups(sites, space.state, quota, turns, lanes)
        if block.shared:
            pool_groups(sites.groups, lanes.bounds)
    elif sites.weighted:
        gather_row(sites.weight, lanes.site, space.moments.importance)
    return turns


@inlined
def _run_stratum(
    net: Packed,
    storage: Storage | None,
    sites: SiteList,
    effect: Effect,
    judge: Judge,
    block: Block,
    clean: Clean,
    turns: int,
    space: Workspace,
    ledger: Ledger,
) -> None:
    """Each turn is a tile of presentations: aim, draw, strike, propagate, tally."""
    lanes, outputs, moments, verdicts = space.lanes, space.wave.y, space.moments, space.verdicts
    drawn, channels = block.independent, net.sizes[net.depth] + 1
    side_by_side = sites.consecutive and clean.shared and not drawn
    lowest, highest, counted = 0, 0, False
    for turn in range(turns):
        if drawn:
            draw_sites(sites, space.state, turn, lanes)
        if drawn or turn == 0:
            lowest, highest = aim(net, storage, sites, clean, not drawn, block.needs_values, lanes)
        draw(effect, space.state, turn, lanes)
        strike(net, storage, sites, effect, lowest, highest, lanes)
        propagate(net, storage, clean, lanes, sites.on_parameters, side_by_side, lowest, highest, space.wave)
        weight, to_beat = effect.weights[turn] if effect.draw == BY_TURN else 1.0, worst_so_far(net, ledger)
        masked, worse = tally(net, storage, judge, outputs, turn, weight, drawn, to_beat, moments, verdicts)
        counted |= masked or judge.detailed
        if worse:
            record_worst(net, storage, clean, sites.on_parameters, outputs, lanes, verdicts, ledger)
        if storage is not None and effect.action > REPLACE:
            count_bits(lanes, verdicts, moments.importance, ledger)
        if turn == turns - 1 and channels == 2:
            mirror_single_output(moments.stratum)
        if turn == turns - 1 and not drawn:
            take_stratum(moments, channels, verdicts.pending)
        if turn == turns - 1 or drawn:
            credit_sites(lanes, not (drawn or block.shared), judge.detailed, verdicts, ledger)
            if counted:
                credit_visits(judge.detailed, channels, verdicts.pending, moments)
            counted = False
    if drawn and block.shared:  # the lanes are one stratum
        collapse(moments.stratum, 3 * channels + 1, moments.stratum, 0)
        collapse(moments.quota, 1, moments.quota, 0)
    close_strata(moments, judge.centres, channels)


@kernel
def run_block(
    packed: Packed,
    stored: Storage | None,
    site_list: SiteList,
    fault: Effect,
    rules: Judge,
    block: Block,
    x: Array,
    workspace: Workspace,
    tables: Ledger,
    sums: Array,
) -> None:
    """Fill ``tables``, and ``sums`` (3, rows) with the totals, within and between of `Moments`.

    If the block holds only some of the sites, its visits are left open in the workspace's moments.
    """
    net, storage, sites, effect, judge, space, ledger = pointers(
        (packed, stored, site_list, fault, rules, workspace, tables)
    )
    moments, channels = space.moments, net.sizes[net.depth] + 1
    sites_at_once = block.sites if block.independent else LANES if block.shared else 1
    start_stream(space.state, block.seed, block.stream)
    fill_row(space.lanes.unit, 1)
    fill_row(space.lanes.exposed, 1)
    fill_row(moments.importance, 1)
    for first in range(block.first_visit, block.first_visit + block.visits, LANES):
        count = min(LANES, block.first_visit + block.visits - first)
        _load_visits(net, block, first, count, pointers(x), len(x), space)
        trace_forward(net, storage, space.trace)
        for visit in range(count if block.shared else 1):
            clean = _clean_pass(net, block.shared, visit, space)
            if judge.detailed:
                expect(net, judge, clean, space.lanes.input, space.verdicts)
            for start in range(block.first_site, block.first_site + block.sites, sites_at_once):
                turns = _plan_stratum(block, sites, visit, start, space)
                _run_stratum(net, storage, sites, effect, judge, block, clean, turns, space, ledger)
            if block.shared:
                collapse(moments.running, 2 * channels + COUNTED, moments.visits, visit)
        for lane in range(LANES):
            moments.sizes[lane] = space.repeats[lane] * (1 if block.independent else sites.length)
        if block.sites == sites.length:
            visits = moments.visits if block.shared else moments.running
            close_visits(visits, moments.sizes, judge.centres, channels, moments.between, moments.totals)
    for kind, tiles in enumerate((moments.totals, moments.within, moments.between)):
        for row in range(sums.shape[1]):
            sums[kind, row] = row_sum(tiles + row * LANES)
            fill_row(tiles + row * LANES, 0)
