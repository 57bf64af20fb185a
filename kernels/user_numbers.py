"""Single numbers for a user's own kernel: rounded, with a bit flipped, or drawn from a seeded stream."""

import numpy as np

from .compiler import exported, inlined, kernel
from .format_names import NumberFormat
from .formats import Encoding, decode, encode, round_to
from .memory import Array, Pointer, pointers
from .streams import BATCH, STATE_WORDS, fill_normal, fill_words, start_stream
from .user_arrays import is_buffer, recast, whole
from .vectors import first_lane, single

# The generators work in batches. After their state, a stream holds a batch of each kind and how much of it is left.
_WORD_COUNT, _NORMAL_COUNT = BATCH // 2, 2 * BATCH
_WORDS = STATE_WORDS
_NORMALS = _WORDS + _WORD_COUNT
_WORDS_LEFT = _NORMALS + _NORMAL_COUNT
_NORMALS_LEFT = _WORDS_LEFT + 1
_LENGTH = _NORMALS_LEFT + 1


@exported
def round_value(format: NumberFormat, value: float) -> float:
    """The nearest value of the format, ties to even. Integers saturate, floats overflow, and NaN stays NaN."""
    return float(first_lane(round_to(Encoding(*format[:-1]), format.scale, single(np.float64(value)))))


@exported
def flip_bit(format: NumberFormat, value: float, bit: int) -> float:
    """``value`` rounded to the format, after one bit flips. Bit 0 is the least significant."""
    if not 0 <= bit < format.width:
        raise IndexError("the format has no such bit; give one from 0 to its width - 1")
    stored = round_value(format, value)
    if np.isnan(stored) and format.mantissa < 0:
        return stored  # no integer stands for it
    encoding = Encoding(*format[:-1])
    pattern = encode(encoding, format.scale, single(stored))
    return float(first_lane(decode(encoding, format.scale, pattern ^ (1 << bit))))


@inlined
def _opened(stream: Array) -> Pointer:
    if not is_buffer(stream) or stream.itemsize != 8 or stream.size != _LENGTH:
        raise ValueError("this is not a stream; make one with new_stream(seed, number)")
    return recast(pointers(stream), np.uint64)


@exported
def restart_stream(stream: Array, seed: int, number: int) -> None:
    """Make ``stream`` what `new_stream` would return, without allocating."""
    if seed < 0 or number < 0:
        raise ValueError("a stream's seed and number cannot be negative; give whole numbers from 0")
    state = _opened(stream)
    start_stream(state, whole(seed), whole(number))
    state[_WORDS_LEFT] = state[_NORMALS_LEFT] = 0


@kernel
def new_stream(seed: int, number: int) -> Array:
    """One of the independent streams of ``seed``. Number them by the piece of work, never by the thread."""
    stream = np.zeros(_LENGTH, np.uint64)
    restart_stream(stream, seed, number)
    return stream


@inlined
def _next_place(state: Pointer, counter: int, count: int) -> int:
    """The place in a batch of its next unused number; 0 calls for a new batch. Any counter gives a valid place."""
    left = (np.int64(state[counter]) - 1) & (count - 1)
    state[counter] = left
    return int(count - 1 - left)


@inlined
def _next_word(state: Pointer) -> np.uint64:
    place = _next_place(state, _WORDS_LEFT, _WORD_COUNT)
    if place == 0:
        fill_words(state, recast(state + _WORDS, np.uint32), BATCH)
    return np.uint64(state[_WORDS + place])


@exported
def draw_uniform(stream: Array) -> float:
    """A multiple of 2**-53 from 0 up to, but not, 1."""
    return float(np.int64(_next_word(_opened(stream)) >> np.uint64(11)) * 2.0**-53)


@exported
def draw_normal(stream: Array) -> float:
    """A standard normal number."""
    state = _opened(stream)
    place, normals = _next_place(state, _NORMALS_LEFT, _NORMAL_COUNT), recast(state + _NORMALS, np.float64)
    if place == 0:
        fill_normal(state, normals, _NORMAL_COUNT)
    return float(normals[place])


@exported
def draw_integer(stream: Array, count: int) -> int:
    """Each of 0 to ``count - 1`` with exactly the same probability."""
    if whole(count) < 1:
        raise ValueError("there is nothing to draw from; give a count from 1 to 2**63 - 1")
    state, size = _opened(stream), np.uint64(count)
    while True:
        word = _next_word(state)
        drawn = word % size
        if word - drawn <= np.uint64(0) - size:  # the last, incomplete run of `count` words is drawn again
            return int(np.int64(drawn))
