"""The float64 sums behind D, V, U and their standard errors.

A *channel* is one output's deviation Delta_i or, last, their total Delta. A *stratum* holds presentations that are
repeats of each other: an input's, or in a balanced schedule an input's at one site. A *visit* is some passes of one
input. The *features* whose means are estimated are each channel, each channel's (Delta - centre)², and the sum of
those over the outputs. The centres are a pilot's estimate of the means, and touch the standard errors alone.
"""

from typing import NamedTuple

import numpy as np

from .compiler import inlined, kernel, routine
from .memory import LANES, Array, Pointer, pointers, tile
from .shuffles import row_sum
from .vectors import STEP, Vector, fma, like, loader, maximum, store, where

COUNTED = 4
"""Visits also count presentations that are masked, critical, non-finite, and wrong."""

HALF_STEP = STEP // 2
load_half = loader(lambda _: HALF_STEP)  # float64 vectors that leave room in the registers


class Moments(NamedTuple):
    """Tiles, of sums within each lane."""

    stratum: Array  # the channels, their squares, the squares of the remaining features
    running: Array  # the channels and their squares, weighted by site, then the counts
    visits: Array  # the same with a lane for each visit, where the lanes above share one
    within: Array  # for each feature, the squares about its strata's means
    between: Array  # for each feature and count, (sum over a visit)² / presentations
    totals: Array  # `visits`, added up
    quota: Array  # one row each: a lane's presentations in the stratum,
    importance: Array  # its site's weight,
    sizes: Array  # and the presentations of its visit


def empty_moments(channels: int) -> Moments:
    rows = 2 * channels + COUNTED + 1
    return Moments(
        tile(3 * channels + 1, np.float64), *tile(5 * rows, np.float64).reshape(5, rows, -1), *tile(3, np.float64)
    )


@inlined
def add_to(rows: Pointer, at: int, value: Vector, factor: Vector) -> None:
    store(rows, at, fma(value, factor, load_half(rows, at)))


@inlined
def add_channel(
    stratum: Pointer, channels: int, channel: int, lane: int, size: Vector, weight: Vector, centre: float
) -> Vector:
    """Add one presentation to a channel, and return its (Delta - centre)²."""
    spread = (size - centre) * (size - centre)
    add_to(stratum, channel * LANES + lane, size, weight)
    add_to(stratum, (channels + channel) * LANES + lane, size * weight, size)
    add_to(stratum, (2 * channels + channel) * LANES + lane, spread * weight, spread)
    return spread


@inlined
def _add_squared_features(
    sums: Pointer, centres: Pointer, channels: int, lane: int, count: Vector, factor: Vector, out: Pointer
) -> None:
    """Add ``factor`` times the square of each feature's sum over ``count`` presentations."""
    over_outputs = like(count, 0)
    for channel in range(channels):
        first, second = channel * LANES + lane, (channels + channel) * LANES + lane
        total, centre = load_half(sums, first), centres[channel]
        spread = fma(fma(count, centre, -2 * total), centre, load_half(sums, second))
        add_to(out, first, total * factor, total)
        add_to(out, second, spread * factor, spread)
        if channel < channels - 1:
            over_outputs += spread
    add_to(out, 2 * channels * LANES + lane, over_outputs * factor, over_outputs)


@inlined
def mirror_single_output(stratum: Pointer) -> None:
    """With one output, the total is that output, and U is V."""
    for lane in range(0, LANES, HALF_STEP):
        for row in (1, 3, 5, 6):
            store(stratum, row * LANES + lane, load_half(stratum, (row - 1) * LANES + lane))


@routine
def close_strata(moments: Moments, centres: Pointer, channels: int) -> None:
    """Move each lane's stratum into its visit. Without repeats, ``within`` takes the plain squares, to be pooled."""
    for lane in range(0, LANES, HALF_STEP):
        count, importance = load_half(moments.quota, lane), load_half(moments.importance, lane)
        unbiased = where(count > 1, importance * importance / (count - 1), 0)
        _add_squared_features(moments.stratum, centres, channels, lane, count, -unbiased, moments.within)
        factor = where(count > 1, unbiased * count, importance * importance)
        for row in range(3 * channels + 1):
            total = load_half(moments.stratum, row * LANES + lane)
            if row < 2 * channels:
                add_to(moments.running, row * LANES + lane, total, importance)
            if row >= channels:
                add_to(moments.within, (row - channels) * LANES + lane, total, factor)
            store(moments.stratum, row * LANES + lane, like(total, 0))


@routine
def collapse(rows: Pointer, count: int, out: Pointer, lane: int) -> None:
    """Empty each of ``count`` rows into one lane of ``out``, which may be the same tile."""
    for row in range(count):
        total = row_sum(rows + row * LANES)
        for at in range(row * LANES, (row + 1) * LANES):
            rows[at] = 0.0
        out[row * LANES + lane] = total


@routine
def close_visits(
    visits: Pointer, sizes: Pointer, centres: Pointer, channels: int, between: Pointer, totals: Pointer
) -> None:
    for lane in range(0, LANES, HALF_STEP):
        count = load_half(sizes, lane)
        inverse = 1 / maximum(count, 1)
        _add_squared_features(visits, centres, channels, lane, count, inverse, between)
        for row in range(2 * channels + COUNTED):
            total = load_half(visits, row * LANES + lane)
            if row >= 2 * channels:
                add_to(between, (row + 1) * LANES + lane, total * inverse, total)
            store(totals, row * LANES + lane, load_half(totals, row * LANES + lane) + total)
            store(visits, row * LANES + lane, like(total, 0))


@kernel
def close_split_visits(visits: Array, sizes: Array, centres: Array, between: Array, totals: Array) -> None:
    """`close_visits` for visits that several blocks shared."""
    close_visits(
        pointers(visits), pointers(sizes), pointers(centres), len(centres), pointers(between), pointers(totals)
    )
