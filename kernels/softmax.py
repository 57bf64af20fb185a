"""Softmax and log-softmax over the rows of a tile: the one kind of layer whose neurons act on each other.

Derivatives and changes are taken relative to each lane's largest logit. Then a probability that rounds to 1
never has to be subtracted from 1.
"""

from .activations import SOFTMAX
from .compiler import inlined, routine
from .elementary import exp, exp_and_expm1, log, log1p
from .memory import LANES, Pointer
from .vectors import STEP, Vector, fma, lane_bits, like, load, maximum, minimum, store, where

_SHORT_STEP = 16.0  # what has underflowed is still negligible after it


@inlined
def _at_largest(keys: Pointer, values: Pointer, lane: int, count: int) -> Vector:
    """For each lane, the entry of ``values`` in the row where ``keys`` is largest."""
    top, picked = load(keys, lane), load(values, lane)
    for at in range(lane + LANES, count * LANES, LANES):
        higher = load(keys, at) > top
        top, picked = where(higher, load(keys, at), top), where(higher, load(values, at), picked)
    return picked


@inlined
def _log_of_one_plus(x: Vector) -> Vector:
    return where((x > 1) | (x < -0.5), log(1 + x), log1p(x))


@routine
def normalize(head: int, z: Pointer, count: int, y: Pointer, shares: Pointer) -> None:
    """The outputs ``y`` of logits ``z``, which may be the same tile, and if not None the probabilities ``shares``."""
    for lane in range(0, LANES, STEP):
        top = _at_largest(z, z, lane, count)
        rest, ties = like(top, 0), like(top, -1)
        for at in range(lane, count * LANES, LANES):
            gap = load(z, at) - top
            share = exp(gap)
            rest, ties = rest + where(gap == 0, 0, share), where(gap == 0, ties + 1, ties)
            store(y, at, share if head == SOFTMAX else gap)
            if shares is not None:
                store(shares, at, share)
        inverse = 1 / (1 + (rest + ties))
        log_total = rest if head == SOFTMAX else _log_of_one_plus(rest + ties)
        for at in range(lane, count * LANES, LANES):
            store(y, at, load(y, at) * inverse if head == SOFTMAX else load(y, at) - log_total)
            if shares is not None:
                store(shares, at, load(shares, at) * inverse)


@routine
def pull_back(head: int, shares: Pointer, count: int, gradient: Pointer, out: Pointer) -> None:
    """The gradient with respect to the logits, from that to the outputs. It may work in place."""
    for lane in range(0, LANES, STEP):
        pivot = _at_largest(shares, gradient, lane, count)
        mean = total = rest = like(pivot, 0)
        for at in range(lane, count * LANES, LANES):
            share, entry = load(shares, at), load(gradient, at)
            mean, total, rest = fma(share, entry - pivot, mean), total + entry, rest + where(share > 0.75, 0, share)
        for at in range(lane, count * LANES, LANES):
            share, entry = load(shares, at), load(gradient, at)
            if head == SOFTMAX:
                store(out, at, share * ((entry - pivot) - mean))
            else:
                store(out, at, where(share > 0.75, fma(rest, total, entry - total), fma(-share, total, entry)))


@routine
def push_jet(head: int, shares: Pointer, count: int, first: Pointer, second: Pointer) -> None:
    """Turn the logits' first and second derivatives along a line into those of the outputs, in place."""
    for lane in range(0, LANES, STEP):
        pivot1, pivot2 = _at_largest(shares, first, lane, count), _at_largest(shares, second, lane, count)
        mean1 = mean2 = variance = like(pivot1, 0)
        for at in range(lane, count * LANES, LANES):
            mean1 = fma(load(shares, at), load(first, at) - pivot1, mean1)
            mean2 = fma(load(shares, at), load(second, at) - pivot2, mean2)
        for at in range(lane, count * LANES, LANES):
            centred = (load(first, at) - pivot1) - mean1
            variance = fma(load(shares, at) * centred, centred, variance)
            store(first, at, centred)
        for at in range(lane, count * LANES, LANES):
            centred, bend = load(first, at), ((load(second, at) - pivot2) - mean2) - variance
            store(second, at, load(shares, at) * fma(centred, centred, bend) if head == SOFTMAX else bend)
            if head == SOFTMAX:
                store(first, at, load(shares, at) * centred)


@inlined
def _scaled_expm1(share: Vector, log_share: Vector, step: Vector) -> Vector:
    """share (exp(step) - 1), also where the share has underflowed and the step brings it back."""
    grown = share * exp_and_expm1(minimum(step, _SHORT_STEP))[1]
    far = step > _SHORT_STEP
    return where(far, exp(minimum(log_share + step, 80.0)) - share, grown) if lane_bits(far) else grown


@routine
def push_change(head: int, z: Pointer, shares: Pointer, count: int, steps: Pointer) -> None:
    """Turn changes of the logits ``z`` into the changes of the outputs, in place, without cancellation."""
    for lane in range(0, LANES, STEP):
        pivot = _at_largest(z, steps, lane, count)
        top = peak = _at_largest(z, z, lane, count)
        log_top = log(_at_largest(z, shares, lane, count))
        growth = like(top, 0)  # of the normalising sum, relative to itself
        for at in range(lane, count * LANES, LANES):
            step = load(steps, at) - pivot
            growth += _scaled_expm1(load(shares, at), load(z, at) - top + log_top, step)
            peak = maximum(peak, load(z, at) + step)
        shift = _log_of_one_plus(growth)
        overtaken = peak - top > 40
        if lane_bits(overtaken):
            total = like(top, 0)
            for at in range(lane, count * LANES, LANES):
                total += exp(load(z, at) + (load(steps, at) - pivot) - peak)
            shift = where(overtaken, log(total) + (peak - top) + log_top, shift)
        for at in range(lane, count * LANES, LANES):
            step = (load(steps, at) - pivot) - shift
            if head == SOFTMAX:
                step = _scaled_expm1(load(shares, at), load(z, at) - top + log_top, step)
            store(steps, at, step)
