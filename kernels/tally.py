"""Judging each presentation, and adding it to its lane's sums."""

from typing import NamedTuple

import numpy as np

from .aiming import Clean, clean_at
from .compiler import inlined, routine
from .layers import Storage
from .memory import LANES, Array, Pointer, tile
from .moments import HALF_STEP, Moments, add_channel, add_to, load_half
from .packing import Packed
from .vectors import Vector, convert, fma, lane_bits, like, maximum, minimum, store, where

NO_DECISION, ARGMAX, ARGMIN, THRESHOLD = range(4)
COLUMNS = 8  # of the sums that a site keeps:
HITS, SUM, SQUARES, MASKED, CRITICAL, NON_FINITE, WRONG, ERROR = range(COLUMNS)
OUTCOMES = ("tolerable", "masked", "critical", "non_finite")
OUTCOME_COUNT = len(OUTCOMES)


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


def empty_verdicts(outputs: int) -> Verdicts:
    pending, (expected, targets) = tile(COLUMNS, np.float64), tile(2 * outputs, np.float64).reshape(2, outputs, -1)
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
    any_masked = lane_bits(least == 0) != 0
    for lane in range(0, LANES if any_masked else 0, HALF_STEP):
        masked = where(load_half(verdicts.delta, lane) == 0, load_half(verdicts.weight, lane), 0)
        add_to(pending, MASKED * LANES + lane, masked, 1)
    return any_masked, lane_bits(most > worst_so_far) != 0


@inlined
def take_stratum(moments: Moments, channels: int, pending: Pointer) -> None:
    """Where a lane keeps its site, the site's sums are the stratum's."""
    for lane in range(0, LANES, HALF_STEP):
        store(pending, HITS * LANES + lane, load_half(moments.quota, lane))
        store(pending, SUM * LANES + lane, load_half(moments.stratum, (channels - 1) * LANES + lane))
        store(pending, SQUARES * LANES + lane, load_half(moments.stratum, (2 * channels - 1) * LANES + lane))
