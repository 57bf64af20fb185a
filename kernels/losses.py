"""The loss of a tile of outputs. Outputs are widened first, so that squares and sums are float64."""

from typing import NamedTuple

import numpy as np

from .compiler import inlined
from .memory import LANES, Pointer
from .packing import Packed
from .vectors import STEP, Vector, convert, fma, like, load, maximum, store, where

SQUARED, ABSOLUTE, LARGEST, WRONG_CLASS, NO_LOSS = range(5)
LOSS, NON_FINITE, TIED = range(3)
"""The rows of a tile of totals. Only WRONG_CLASS fills the last two: other losses are infinite where an output is."""

LARGEST_FLOAT = float(np.finfo(np.float64).max)


class Scoring(NamedTuple):
    loss: int = NO_LOSS  # with which kernels write the outputs instead
    bound: float = LARGEST_FLOAT  # an output beyond it counts as infinite
    sign: float = 1.0  # 1 if the largest output names the class, -1 if the smallest does
    threshold: float = 0.0  # between the two classes of a single output


@inlined
def staged_output(net: Packed, y: Pointer, output: int, lane: int) -> Vector:
    return convert(load(y, output * LANES + lane) * net.output_scale[output] + net.output_shift[output], np.float64)


@inlined
def _add_errors(net: Packed, loss: int, bound: float, y: Pointer, targets: Pointer, lane: int, total: Vector) -> Vector:
    bounded = total == total
    for output in range(net.sizes[net.depth]):
        value = staged_output(net, y, output, lane)
        error, bounded = value - load(targets, output * LANES + lane), bounded & (abs(value) <= bound)
        if loss == SQUARED:
            total = fma(error, error, total)
        else:
            total = total + abs(error) if loss == ABSOLUTE else maximum(total, abs(error))
    return where(bounded, total, np.inf)


@inlined
def _classify(net: Packed, scoring: Scoring, y: Pointer, lane: int) -> tuple[Vector, Vector, Vector]:
    """Each lane's class (the first of equals), whether its outputs are finite, and whether the best was tied."""
    best = staged_output(net, y, 0, lane) * scoring.sign
    chosen, finite = like(best, 0), abs(best) <= scoring.bound
    tied = best != best
    if net.sizes[net.depth] == 1:
        edge = scoring.threshold * scoring.sign
        return where(best > edge, 1, chosen), finite, best == edge
    for output in range(1, net.sizes[net.depth]):
        value = staged_output(net, y, output, lane) * scoring.sign
        finite, tied = finite & (abs(value) <= scoring.bound), (tied & (value < best)) | (value == best)
        chosen, best = where(value > best, output, chosen), maximum(best, value)
    return chosen, finite, tied


@inlined
def score_tile(net: Packed, scoring: Scoring, y: Pointer, targets: Pointer, count: int, totals: Pointer) -> None:
    """Add the loss of the first ``count`` lanes of the last layer's values ``y`` to those lanes of ``totals``.

    ``targets`` is a float64 tile: a row for each output, or one row of classes.
    """
    for lane in range(0, count, STEP):
        used, before = load(net.counting, lane) < count, load(totals, lane)
        if scoring.loss == WRONG_CLASS:
            chosen, finite, tied = _classify(net, scoring, y, lane)
            after = where(finite & (chosen == load(targets, lane)), before, before + 1)
            for row, marked in ((NON_FINITE, ~finite), (TIED, tied)):
                store(totals, row * LANES + lane, where(used & marked, 1, load(totals, row * LANES + lane)))
        elif scoring.loss == SQUARED:  # the commonest gets a loop of its own, free of the switch
            after = _add_errors(net, SQUARED, scoring.bound, y, targets, lane, before)
        else:
            after = _add_errors(net, scoring.loss, scoring.bound, y, targets, lane, before)
        store(totals, lane, where(used, after, before))
