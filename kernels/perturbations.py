"""Draw all of a network's parameters at once. Draw ``n`` depends on stream ``n`` of the seed alone."""

import math
from typing import NamedTuple

import numpy as np

from .compiler import inlined, kernel, routine
from .elementary import exp
from .formats import Encoding, decode, encode
from .memory import Array, Pointer, pointers
from .streams import BATCH, fill_normal, fill_uniform, fill_words, start_stream
from .vectors import STEP, first_lane, fma, load, single, store

UNIFORM, NORMAL, LOG_NORMAL = range(3)
_STRETCH = 1024  # parameters whose noise is still in the first-level cache when it is applied


class NoiseLaw(NamedTuple):
    """``centre + scale n``, or for LOG_NORMAL ``centre exp(scale (mean + sigma n))``, with n of unit size."""

    kind: int
    centre: Array
    scale: Array
    mean: float
    sigma: float


@kernel
def draw_noise(noise: NoiseLaw, seed: int, first: int, state: Array, out: Array) -> None:
    """Fill the rows of ``out`` with the draws from ``first`` on. A row's length is a multiple of 2 BATCH."""
    law, stream, width = pointers(noise), pointers(state), out.shape[1]
    for draw in range(len(out)):
        start_stream(stream, seed, first + draw)
        row = pointers(out) + draw * width
        for start in range(0, width, _STRETCH):
            count = min(_STRETCH, width - start)
            if law.kind == UNIFORM:
                fill_uniform(stream, row + start, count)
            else:
                fill_normal(stream, row + start, count)
            for at in range(start, start + count, STEP):
                unit, centre, scale = load(row, at), load(law.centre, at), load(law.scale, at)
                if law.kind == LOG_NORMAL:
                    store(row, at, centre * exp(scale * fma(unit, law.sigma, law.mean)))
                else:
                    store(row, at, fma(unit, scale, centre))


class FlipLaw(NamedTuple):
    """Each of the ``bits`` of the ``exposed`` parameters flips with probability ``rate``, or ``exactly`` so many."""

    encoding: Encoding
    centre: Array  # float64, as the format holds them
    scales: Array  # of the format, one a parameter
    exposed: Array
    bits: Array
    rate: float
    exactly: int


class FlipSpace(NamedTuple):
    state: Array
    words: Array  # BATCH uint32, and after them how many are used
    masks: Array  # int64 zeros, one for each exposed parameter


@inlined
def _next_share(space: FlipSpace) -> float:
    """Uniform in [0, 1), with 53 bits: rates and counts of bits are both too fine for 32."""
    used = np.int64(space.words[BATCH])
    if used == BATCH:
        fill_words(space.state, space.words, BATCH)
        used = np.int64(0)
    space.words[BATCH] = used + 2
    return float(((np.int64(space.words[used]) << 21) | (np.int64(space.words[used + 1]) >> 11)) * 2.0**-53)


@inlined
def _mark(law: FlipLaw, space: FlipSpace, bits: int, place: int) -> bool:
    """Mark one place for a flip. False if it was marked already."""
    before = space.masks[place // bits]
    space.masks[place // bits] = before | (1 << law.bits[place % bits])
    return bool(space.masks[place // bits] != before)


@routine
def _choose_flips(law: FlipLaw, space: FlipSpace, bits: int, places: int) -> None:
    for last in range(places - law.exactly, places):  # Floyd's sample without replacement
        if not _mark(law, space, bits, int(_next_share(space) * (last + 1))):
            _mark(law, space, bits, last)
    if law.rate > 0:
        place, log_spared = -1, math.log1p(-law.rate)
        while True:
            gap = math.log1p(-_next_share(space)) / log_spared  # the bits spared before the next flip are geometric
            if gap >= places - 1 - place:
                break
            place += 1 + int(gap)
            _mark(law, space, bits, place)


@inlined
def _flip(law: FlipLaw, at: int, mask: int, row: Pointer) -> None:
    pattern = encode(law.encoding, law.scales[at], single(law.centre[at]))
    row[at] = first_lane(decode(law.encoding, law.scales[at], pattern ^ mask))


@kernel
def draw_flips(flips: FlipLaw, seed: int, first: int, workspace: FlipSpace, out: Array) -> None:
    """Flip bits in the rows of ``out``, which hold the fault-free parameters, for the draws from ``first`` on."""
    law, space = pointers(flips), pointers(workspace)
    for draw in range(len(out)):
        start_stream(space.state, seed, first + draw)
        space.words[BATCH] = BATCH
        _choose_flips(law, space, len(flips.bits), len(flips.exposed) * len(flips.bits))
        for k in range(len(flips.exposed)):
            if space.masks[k]:
                _flip(law, law.exposed[k], space.masks[k], pointers(out) + draw * out.shape[1])
                space.masks[k] = 0
