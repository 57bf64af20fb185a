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
from .shuffles import row_sum
from .vectors import Vector, convert, fma, lane_bits, like, store, where

NO_DECISION, ARGMAX, ARGMIN, THRESHOLD = range(4)
COLUMNS = ("hits", "sum", "squares", "masked", "critical", "non_finite", "wrong", "error")
HITS, SUM, SQUARES, MASKED, CRITICAL, NON_FINITE, WRONG, ERROR = range(len(COLUMNS))
_ALL_COLUMNS, _PLAIN_COLUMNS = len(COLUMNS), MASKED + 1
OUTCOMES = ("tolerable", "masked", "critical", "non_finite")
RECORD = ("delta", "outcome", "input", "site", "before", "after", "low_bits", "high_bits")
_RECORD_LENGTH = len(RECORD)
COPIES = 4  # of the counts by bit, so that neighbouring lanes do not wait for each other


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
    expected: Array  # the clean outputs
    targets: Array
    delta: Array  # one row each
    weight: Array
    outcome: Array
    choice: Array  # the clean decision
    label: Array


class Tables(NamedTuple):
    sites: Array  # (rows, COLUMNS)
    logged: Array  # int32: if not empty, rows are a log of presentations, and this has the site of each
    bits: Array  # (levels, bits, OUTCOMES, COPIES)
    worst: Array  # (faults, RECORD + outputs), by falling Delta


def empty_verdicts(outputs: int) -> Verdicts:
    return Verdicts(
        tile(_ALL_COLUMNS, np.float64), *tile(2 * outputs, np.float64).reshape(2, outputs, -1), *tile(5, np.float64)
    )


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
    worst_so_far: float,
    moments: Moments,
    verdicts: Verdicts,
) -> bool:
    """Add a tile of presentations to the lanes' sums. Returns whether any Delta is above ``worst_so_far``.

    A presentation that is not finite is counted, and left out of the sums.
    """
    outputs, found = net.sizes[net.depth], 0
    for lane in range(0, LANES, HALF_STEP):
        quota = load_half(moments.quota, lane)
        weight = where(quota > turn, like(quota, node_weight), 0)
        delta = spread = poison = like(quota, 0)
        for i in range(outputs if judge.detailed else 0):
            poison = fma(_output(net, storage, wave, verdicts.expected, i, lane), 0, poison)
        counts = (poison == 0) & (quota > turn)
        for i in range(outputs):
            size = where(counts, abs(_deviation(net, storage, wave, verdicts.expected, i, lane)), 0)
            delta += size
            spread += add_channel(moments.stratum, outputs + 1, i, lane, size, weight, judge.centres[i])
        add_channel(moments.stratum, outputs + 1, outputs, lane, delta, weight, judge.centres[outputs])
        add_to(moments.stratum, 3 * (outputs + 1) * LANES + lane, spread * weight, spread)
        add_to(verdicts.pending, HITS * LANES + lane, weight, 1)
        add_to(verdicts.pending, SUM * LANES + lane, delta, weight)
        add_to(verdicts.pending, SQUARES * LANES + lane, delta * weight, delta)
        delta = where(poison == 0, delta, np.inf)
        add_to(verdicts.pending, MASKED * LANES + lane, where(delta == 0, weight, 0), 1)
        store(verdicts.delta, lane, delta)
        store(verdicts.weight, lane, weight)
        found |= lane_bits((delta > worst_so_far) & (quota > turn))
    if judge.detailed:
        _classify(net, storage, judge, wave, verdicts)
    return found != 0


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
def _spread_columns(pending: Pointer, rows: Pointer, first_row: int, columns: int, table: Pointer) -> None:
    for lane in range(LANES):
        row = table + (rows[lane] - first_row) * _ALL_COLUMNS
        for column in range(columns):
            row[column] += pending[column * LANES + lane]


@inlined
def credit_sites(
    judge: Judge,
    rows: Pointer,
    first_row: int,
    alike: bool,
    channels: int,
    moments: Moments,
    pending: Pointer,
    table: Pointer,
) -> None:
    """Move what is pending to the ``rows`` of the site table, which are all the same if ``alike``, and to the visits."""
    columns = _ALL_COLUMNS if judge.detailed else _PLAIN_COLUMNS
    if alike:
        for column in range(columns):
            table[(rows[0] - first_row) * _ALL_COLUMNS + column] += row_sum(pending + column * LANES)
    elif judge.detailed:
        _spread_columns(pending, rows, first_row, _ALL_COLUMNS, table)
    else:
        _spread_columns(pending, rows, first_row, _PLAIN_COLUMNS, table)
    for lane in range(0, LANES, HALF_STEP):
        importance = load_half(moments.importance, lane)
        for count in range(COUNTED if judge.detailed else 1):
            counted = load_half(pending, (MASKED + count) * LANES + lane)
            add_to(moments.running, (2 * channels + count) * LANES + lane, counted, importance)
        for column in range(columns):
            store(pending, column * LANES + lane, like(importance, 0))


@kernel
def add_logged(table: Array, sites: Array, log: Array) -> None:
    for entry in range(len(sites)):
        for column in range(_ALL_COLUMNS):
            table[sites[entry], column] += log[entry, column]
