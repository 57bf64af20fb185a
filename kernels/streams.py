"""Seeded random streams: sixteen xoshiro256++ generators (Blackman & Vigna) side by side, seeded by SplitMix64.

A stream depends on (seed, number) alone, never on the thread or the processor's vector width.
"""

import math

import numpy as np

from .compiler import inlined, routine
from .elementary import log
from .memory import Array, Pointer, aligned
from .vectors import Vector, convert, fma, loader, polynomial, reinterpret, sqrt, store

_GENERATORS = 16
STATE_WORDS = 4 * _GENERATORS
BATCH = 2 * _GENERATORS
"""Every fill rounds its count up to a multiple of this; `fill_normal` to twice this."""

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_load_state = loader(lambda _: _GENERATORS)
_quarter_sine = polynomial(
    lambda _: [(-1) ** k * (math.pi / 2) ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(7)]
)
_quarter_cosine = polynomial(lambda _: [(-1) ** k * (math.pi / 2) ** (2 * k) / math.factorial(2 * k) for k in range(7)])

State = tuple[Vector, Vector, Vector, Vector]


def empty_state() -> Array:
    return aligned(STATE_WORDS, np.uint64)


@inlined
def _mix(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@routine
def start_stream(state: Pointer, seed: int, number: int) -> None:
    """The streams of one seed take disjoint stretches of one SplitMix64 sequence, so none repeats another."""
    position = _mix(np.uint64(seed)) + np.uint64(number) * np.uint64(STATE_WORDS) * _GOLDEN_GAMMA
    for word in range(STATE_WORDS):
        state[word] = _mix(position + np.uint64(word + 1) * _GOLDEN_GAMMA)


@inlined
def _resume(state: Pointer) -> State:
    n = _GENERATORS
    return _load_state(state, 0), _load_state(state, n), _load_state(state, 2 * n), _load_state(state, 3 * n)


@inlined
def _suspend(state: Pointer, words: State) -> None:
    for k in range(4):
        store(state, k * _GENERATORS, words[k])


@inlined
def _advance(words: State) -> tuple[State, Vector]:
    """The next state, and BATCH random int32."""
    a, b, c, d = words
    total = a + d
    output = ((total << 23) | (total >> 41)) + a
    c, d = c ^ a, d ^ b
    return (a ^ d, b ^ c, c ^ (b << 17), (d << 45) | (d >> 19)), reinterpret(output, np.int32)


@inlined
def _centred(integers: Vector, model: Pointer) -> Vector:
    return fma(convert(integers, model), 2.0**-31, 2.0**-32)


@routine
def fill_words(state: Pointer, out: Pointer, count: int) -> None:
    """Uniform uint32."""
    words = _resume(state)
    for at in range(0, count, BATCH):
        words, integers = _advance(words)
        store(out, at, reinterpret(integers, np.uint32))
    _suspend(state, words)


@routine
def fill_uniform(state: Pointer, out: Pointer, count: int) -> None:
    """Uniform floats between -1 and 1, never 0."""
    words = _resume(state)
    for at in range(0, count, BATCH):
        words, integers = _advance(words)
        store(out, at, _centred(integers, out))
    _suspend(state, words)


@routine
def fill_normal(state: Pointer, out: Pointer, count: int) -> None:
    """Standard normal floats, by Box and Muller. They reach 6.7 standard deviations."""
    words = _resume(state)
    for at in range(0, count, 2 * BATCH):
        words, for_radius = _advance(words)
        words, for_angle = _advance(words)
        share = fma(convert(reinterpret(for_radius, np.uint32), out), 2.0**-32, 2.0**-33)
        diameter = sqrt(abs(8 * log(share)))
        half_angle = _centred(for_angle, out)
        square = half_angle * half_angle
        sine = half_angle * _quarter_sine(square)
        store(out, at, diameter * sine * _quarter_cosine(square))
        store(out, at + BATCH, diameter * fma(-sine, sine, 0.5))
    _suspend(state, words)
