"""Judging each presentation, and counting it by site and by bit."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from .aiming import Clean, Lanes, clean_at
from .compiler import inlined, kernel, routine
from .layers import Storage
from .memory import LANES, Array, Pointer, tile
from .moments import COUNTED, HALF_STEP, Moments, add_channel, add_to, load_half
from .packing import Packed
from .shuffles import add_rows_by_lane, row_sum
from .vectors import Vector, convert, fma, lane_bits, like, maximum, minimum, store, where

NO_DECISION, ARGMAX, ARGMIN, THRESHOLD = range(4)
COLUMNS = ("hits", "sum", "squares", "masked", "critical", "non_finite", "wrong", "error")
HITS, SUM, SQUARES, MASKED, CRITICAL, NON_FINITE, WRONG, ERROR = range(len(COLUMNS))
SITE_COLUMNS = len(COLUMNS)
OUTCOMES = ("tolerable", "masked", "critical", "non_finite")
RECORD = ("delta", "outcome", "input", "site", "before", "after", "low_bits", "high_bits")
_RECORD_LENGTH = len(RECORD)
COPIES = 8  # of a short table, so that neighbouring lanes do not wait for each other


class Judge(NamedTuple):
    detailed: bool  # whether there is more to count than masked presentations
    decision: int
    threshold: float  # on Delta; for ARGMAX and ARGMIN of a single output, the boundary between its two classes
    centres: Array
    labels: Array  # float64, one an input; like the targets, empty if there are none
    targets: Array
    labelled: bool
    has_targets: bool


class Verdicts(NamedTuple):
    """Float64 tiles."""

    pending: Array  # COLUMNS, not yet added to the lanes' sites
    weight: Array  # of each lane's presentation
    expected: Array  # the clean outputs
    targets: Array
    delta: Array  # one row each
    outcome: Array
    choice: Array  # the clean decision
    label: Array


class Tables(NamedTuple):
    sites: Array  # (rows, 1 or COPIES, COLUMNS)
    logged: Array  # int32: if not empty, rows are a log of presentations, and this has the site of each
    bits: Array  # (levels, bits, OUTCOMES, COPIES)
    worst: Array  # (faults, RECORD + outputs), by falling Delta


def empty_verdicts(outputs: int) -> Verdicts:
    pending, (expected, targets) = tile(SITE_COLUMNS, np.float64), tile(2 * outputs, np.float64).reshape(2, outputs, -1)
    # A fresh site's hits are the presentation's weight, so they share a row.
    return Verdicts(pending, pending[HITS], expected, targets, *tile(4, np.float64))


@inlined
def _output(net: Packed, storage: Storage | None, wave: Pointer, expected: Pointer, i: int, lane: int) -> Vector:
    """A faulty output, after the output stage."""
    at = i * LANES + lane
    if storage is None:
        return fma(convert(load_half(wave, at), np.float64), net.output_scale[i], load_half(expected, at))
    return convert(load_half(wave, at) * net.output_scale[i] + net.output_shift[i], np.float64)


@inlined
def _deviation(net: Packed, storage: Storage | None, wave: Pointer, expected: Pointer, i: int, lane: int) -> Vector:
    if storage is None:
        return convert(load_half(wave, i * LANES + lane), np.float64) * net.output_scale[i]
    return _output(net, storage, wave, expected, i, lane) - load_half(expected, i * LANES + lane)


@inlined
def _choose(judge: Judge, output: Vector, i: int, best: Vector, choice: Vector) -> tuple[Vector, Vector]:
    """One step of argmax or argmin. The first of equals wins."""
    score = -output if judge.decision == ARGMIN else output
    return where(score > best, score, best), where(score > best, i, choice)


@inlined
def _first_choice(net: Packed, judge: Judge, model: Vector) -> tuple[Vector, Vector, int]:
    """A single output competes with its boundary, which stands for class 0."""
    if net.sizes[net.depth] == 1:
        return like(model, -judge.threshold if judge.decision == ARGMIN else judge.threshold), like(model, 0), 1
    return like(model, -np.inf), like(model, 0), 0


@routine
def expect(net: Packed, judge: Judge, clean: Clean, inputs: Pointer, verdicts: Verdicts) -> None:
    """Set what the lanes' presentations are judged against."""
    outputs = net.sizes[net.depth]
    for i in range(outputs):
        neuron = net.starts[net.depth] + i
        for lane in range(LANES):
            y = clean_at(clean.y, neuron, lane, clean.shared)
            output = verdicts.expected[i * LANES + lane] = y * net.output_scale[i] + net.output_shift[i]
            verdicts.targets[i * LANES + lane] = (
                judge.targets[inputs[lane] * outputs + i] if judge.has_targets else output
            )
    for lane in range(LANES if judge.labelled else 0):
        verdicts.label[lane] = judge.labels[inputs[lane]]
    for lane in range(0, LANES, HALF_STEP):
        best, choice, first_class = _first_choice(net, judge, load_half(verdicts.choice, 0))
        for i in range(outputs):
            best, choice = _choose(judge, load_half(verdicts.expected, i * LANES + lane), first_class + i, best, choice)
        store(verdicts.choice, lane, choice)


@inlined
def _classify(net: Packed, storage: Storage | None, judge: Judge, wave: Pointer, verdicts: Verdicts) -> None:
    for lane in range(0, LANES, HALF_STEP):
        delta, weight = load_half(verdicts.delta, lane), load_half(verdicts.weight, lane)
        best, choice, first_class = _first_choice(net, judge, delta)
        error = poison = like(delta, 0)
        for i in range(net.sizes[net.depth]):
            output = _output(net, storage, wave, verdicts.expected, i, lane)
            best, choice = _choose(judge, output, first_class + i, best, choice)
            miss = output - load_half(verdicts.targets, i * LANES + lane)
            error, poison = fma(miss, miss, error), fma(output, 0, poison)
        finite = poison == 0
        changed = delta > judge.threshold if judge.decision == THRESHOLD else choice != load_half(verdicts.choice, lane)
        critical = finite & changed & (like(delta, judge.decision) != NO_DECISION)
        wrong = ~finite | (choice != load_half(verdicts.label, lane))
        add_to(verdicts.pending, CRITICAL * LANES + lane, where(critical, weight, 0), 1)
        add_to(verdicts.pending, NON_FINITE * LANES + lane, where(finite, 0, weight), 1)
        add_to(verdicts.pending, WRONG * LANES + lane, where(wrong, weight, 0), 1)
        add_to(verdicts.pending, ERROR * LANES + lane, where(finite & (weight > 0), error, 0), weight)
        store(verdicts.outcome, lane, where(finite, where(critical, 2, where(delta == 0, like(delta, 1), 0)), 3))


@inlined
def tally(
    net: Packed,
    storage: Storage | None,
    judge: Judge,
    wave: Pointer,
    turn: int,
    node_weight: float,
    fresh_sites: bool,
    worst_so_far: float,
    moments: Moments,
    verdicts: Verdicts,
) -> tuple[bool, bool]:
    """Add a tile of presentations to the lanes' sums. Returns whether any is masked, and any above ``worst_so_far``.

    A presentation that is not finite has an infinite Delta, and is left out of the sums.
    """
    outputs, stratum, pending = net.sizes[net.depth], moments.stratum, verdicts.pending
    least = most = like(load_half(verdicts.delta, 0), 0)
    for lane in range(0, LANES, HALF_STEP):
        weight = where(load_half(moments.quota, lane) > turn, like(most, node_weight), 0)
        delta = spread = poison = like(weight, 0)
        for i in range(outputs if judge.detailed else 0):
            poison = fma(_output(net, storage, wave, verdicts.expected, i, lane), 0, poison)
        counts = poison + weight > 0
        for i in range(outputs):
            size = where(counts, abs(_deviation(net, storage, wave, verdicts.expected, i, lane)), 0)
            delta += size
            spread += add_channel(stratum, outputs + 1, i, lane, size, weight, judge.centres[i])
        if outputs > 1:  # otherwise `mirror_single_output` fills these
            add_channel(stratum, outputs + 1, outputs, lane, delta, weight, judge.centres[outputs])
            add_to(stratum, 3 * (outputs + 1) * LANES + lane, spread * weight, spread)
        if fresh_sites:
            store(pending, SUM * LANES + lane, delta)
            store(pending, SQUARES * LANES + lane, delta * delta)
        delta = where(poison == 0, delta, np.inf)
        store(verdicts.delta, lane, delta)
        store(verdicts.weight, lane, weight)
        least, most = minimum(least, delta) if lane else delta, maximum(most, delta)
    if judge.detailed:
        _classify(net, storage, judge, wave, verdicts)
    return lane_bits(least == 0) != 0, lane_bits(most > worst_so_far) != 0


@inlined
def count_masked(verdicts: Verdicts) -> None:
    for lane in range(0, LANES, HALF_STEP):
        masked = where(load_half(verdicts.delta, lane) == 0, load_half(verdicts.weight, lane), 0)
        add_to(verdicts.pending, MASKED * LANES + lane, masked, 1)


@inlined
def take_stratum(moments: Moments, channels: int, pending: Pointer) -> None:
    """Where a lane keeps its site, the site's sums are the stratum's."""
    for lane in range(0, LANES, HALF_STEP):
        store(pending, HITS * LANES + lane, load_half(moments.quota, lane))
        store(pending, SUM * LANES + lane, load_half(moments.stratum, (channels - 1) * LANES + lane))
        store(pending, SQUARES * LANES + lane, load_half(moments.stratum, (2 * channels - 1) * LANES + lane))


@routine
def record_worst(
    net: Packed,
    storage: Storage | None,
    clean: Clean,
    on_parameters: bool,
    wave: Pointer,
    lanes: Lanes,
    verdicts: Verdicts,
    worst: Pointer,
    rows: int,
) -> None:
    outputs = net.sizes[net.depth]
    width = _RECORD_LENGTH + outputs
    for lane in range(LANES):
        delta, place = verdicts.delta[lane], rows - 1
        if delta > worst[place * width] and verdicts.weight[lane] > 0:
            while place and delta > worst[(place - 1) * width]:
                place -= 1
            for at in range(rows * width - 1, (place + 1) * width - 1, -1):
                worst[at] = worst[at - width]
            row = worst + place * width
            row[0], row[1], row[2], row[3] = delta, verdicts.outcome[lane], lanes.input[lane], lanes.site[lane]
            row[4] = lanes.before[lane] if on_parameters else clean_at(clean.y, lanes.neuron[lane], lane, clean.shared)
            row[5] = row[4] + lanes.amount[lane] if storage is None else lanes.after[lane]
            row[6], row[7] = lanes.mask[lane] & 0xFFFFFFFF, (lanes.mask[lane] >> 32) & 0xFFFFFFFF
            for i in range(outputs):
                y, scale, shift = wave[i * LANES + lane], net.output_scale[i], net.output_shift[i]
                moved = np.float64(y) + clean_at(clean.y, net.starts[net.depth] + i, lane, clean.shared)
                row[_RECORD_LENGTH + i] = moved * scale + shift if storage is None else y * scale + shift


@routine
def count_bits(lanes: Lanes, verdicts: Verdicts, importance: Pointer, width: int, bits: Pointer) -> None:
    for lane in range(LANES):
        mask, weight = lanes.mask[lane], verdicts.weight[lane] * importance[lane]
        while mask:
            place = lanes.level[lane] * width + trailing_zeros(mask)
            bits[(place * 4 + int(verdicts.outcome[lane])) * COPIES + (lane & (COPIES - 1))] += weight
            mask &= mask - 1


@inlined
def credit_sites(
    judge: Judge,
    keys: Pointer,
    alike: bool,
    any_masked: bool,
    channels: int,
    moments: Moments,
    pending: Pointer,
    table: Pointer,
) -> None:
    """Move what is pending to the visits, and to the sites at ``keys``, which are all one if ``alike``."""
    columns = SITE_COLUMNS if judge.detailed else CRITICAL
    if alike:
        for column in range(columns):
            table[keys[0] + column] += row_sum(pending + column * LANES)
    else:
        for column in range(0, columns, 4):
            for lane in range(0, LANES, 4):
                add_rows_by_lane(pending + (column * LANES + lane), keys + lane, table + column)
    for column in range(MASKED, columns if any_masked or judge.detailed else 0):
        for lane in range(0, LANES, HALF_STEP):
            counted = load_half(pending, column * LANES + lane)
            if column < MASKED + COUNTED:
                row = 2 * channels + column - MASKED
                add_to(moments.running, row * LANES + lane, counted, load_half(moments.importance, lane))
            store(pending, column * LANES + lane, like(counted, 0))


@kernel
def add_logged(table: Array, sites: Array, log: Array) -> None:
    for entry in range(len(sites)):
        for column in range(SITE_COLUMNS):
            table[sites[entry], column] += log[entry, column]
