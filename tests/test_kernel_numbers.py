"""Number formats against ml_dtypes, and random streams against their published definitions."""

import ml_dtypes
import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import faultsim as fs
from faultsim import kernels

NARROW = {
    "float16": np.float16,
    "bfloat16": ml_dtypes.bfloat16,
    "float8_e4m3fn": ml_dtypes.float8_e4m3fn,
    "float8_e5m2": ml_dtypes.float8_e5m2,
}
WORD = 2**64 - 1
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=50)
pytestmark = pytest.mark.filterwarnings("ignore:.*in cast:RuntimeWarning")


@numba.njit
def rounded(format, values):
    return np.array([kernels.round_value(format, value) for value in values])


@numba.njit
def flipped(format, values, bit):
    return np.array([kernels.flip_bit(format, value, bit) for value in values])


@numba.njit
def draws(stream, kind, count, size):
    out = np.empty(size)
    for k in range(size):
        if kind == 0:
            out[k] = kernels.draw_uniform(stream)
        else:
            out[k] = kernels.draw_normal(stream) if kind == 1 else kernels.draw_integer(stream, count)
    return out


def assert_same_floats(found, expected):
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(*(np.signbit(values[~np.isnan(values)]) for values in (found, expected)))


def every_pattern(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size, dtype=f"u{size}")


@pytest.mark.parametrize(("name", "dtype"), NARROW.items())
def test_every_bit_of_every_pattern(name, dtype):
    format, patterns = kernels.number_format(name), every_pattern(dtype)
    values = patterns.view(dtype).astype(np.float64)
    assert_same_floats(rounded(format, values), values)
    # A NaN's payload is not kept: it is the format's quiet NaN that is struck.
    patterns = np.where(np.isnan(values), np.copysign(np.nan, values).astype(dtype).view(patterns.dtype), patterns)
    for bit in range(format.width):
        assert_same_floats(flipped(format, values, bit), (patterns ^ (1 << bit)).view(dtype).astype(np.float64))


@pytest.mark.parametrize(("name", "dtype"), NARROW.items())
def test_rounding_at_and_beside_every_tie(name, dtype):
    values = np.unique(every_pattern(dtype).view(dtype).astype(np.float64))
    values = values[np.isfinite(values)]
    beyond = 2 * values[-1] - values[-2]
    values = np.r_[-beyond, values, beyond]
    # In float32, because ml_dtypes rounds a float64 twice.
    ties = ((values[1:] + values[:-1]) / 2).astype(np.float32)
    cases = np.r_[
        ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), np.inf, -np.inf, np.nan, 1e300, -1e-300
    ]
    assert_same_floats(rounded(kernels.number_format(name), cases), cases.astype(dtype).astype(np.float64))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@seeded
@given(st.lists(st.floats() | st.floats(width=32) | st.floats(-1e5, 1e5), min_size=1), st.integers(0, 63))
def test_any_float64_rounds_and_flips_as_in_numpy(dtype, values, bit):
    format, values = kernels.number_format(dtype), np.where(np.isnan(values), np.nan, values)
    stored, bit = values.astype(dtype), bit % format.width
    assert_same_floats(rounded(format, values), stored.astype(np.float64))
    patterns = stored.view(f"u{stored.itemsize}") ^ (1 << bit)
    assert_same_floats(flipped(format, values, bit), patterns.view(dtype).astype(np.float64))


@pytest.mark.parametrize(
    ("name", "dtype", "scale"),
    [
        ("int8*0.05", np.int8, 0.05),
        ("uint8*1", np.uint8, 1),
        ("fixed16.8", np.int16, 2**-8),
        (fs.Integer(8, 3), np.int8, 3),
    ],
)
def test_every_bit_of_every_integer(name, dtype, scale):
    format, patterns, ends = kernels.number_format(name), every_pattern(dtype), np.iinfo(dtype)
    for bit in range(format.width):
        expected = (patterns ^ (1 << bit)).view(dtype) * float(scale)
        np.testing.assert_array_equal(flipped(format, (patterns.view(dtype) + 0.3) * scale, bit), expected)
    outside = np.array([-np.inf, 1e300, np.nan])
    np.testing.assert_array_equal(rounded(format, outside), [ends.min * scale, ends.max * scale, np.nan])
    assert np.isnan(kernels.flip_bit(format, np.nan, 0))


@pytest.mark.parametrize("name", ["float12", "int8", "fixed16", "int1*1", "int54*1", "int8*0", "int8*1e999"])
def test_a_format_that_is_unknown_or_has_no_scale_is_refused(name):
    with pytest.raises(ValueError, match="scale"):
        kernels.number_format(name)


@pytest.mark.parametrize("bit", [-1, 16])
def test_a_bit_outside_the_format_raises(bit):
    with pytest.raises(IndexError, match="no such bit"):
        kernels.flip_bit(kernels.number_format("float16"), 1.0, bit)


GAMMA = 0x9E3779B97F4A7C15


def splitmix64(state):
    while True:
        state = z = (state + GAMMA) & WORD
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & WORD
        z = (z ^ z >> 27) * 0x94D049BB133111EB & WORD
        yield z ^ z >> 31


def xoshiro256pp(s):
    def rotated(word, by):
        return (word << by | word >> 64 - by) & WORD

    while True:
        yield rotated(s[0] + s[3] & WORD, 23) + s[0] & WORD
        t = s[1] << 17 & WORD
        s[2] ^= s[0]
        s[3] ^= s[1]
        s[1] ^= s[2]
        s[0] ^= s[3]
        s[2] ^= t
        s[3] = rotated(s[3], 45)


def stream_words(seed, number, rounds):
    """Sixteen generators take turns. Their states are the stream's own 64 words of the seed's SplitMix64 sequence."""
    origin = next(splitmix64(seed - GAMMA))
    seeder = splitmix64(origin + 64 * number * GAMMA)
    state = [next(seeder) for _ in range(64)]
    generators = [xoshiro256pp(state[k::16]) for k in range(16)]
    return [next(generator) for _ in range(rounds) for generator in generators]


def test_the_plain_generators_give_their_known_first_outputs():
    mixer, generator = splitmix64(1234567), xoshiro256pp([1, 2, 3, 4])
    assert [next(mixer) for _ in range(2)] == [6457827717110365317, 3203168211198807973]
    assert [next(generator) for _ in range(3)] == [41943041, 58720359, 3588806011781223]


@seeded
@given(st.integers(0, 2**63 - 1), st.integers(0, 2**63 - 1))
def test_a_stream_is_xoshiro_seeded_by_splitmix(seed, number):
    words, stream = stream_words(seed, number, 4), kernels.new_stream(seed, number)
    assert [kernels.draw_uniform(stream) for _ in words] == [(word >> 11) / 2**53 for word in words]
    kernels.restart_stream(stream, seed, number)
    assert [kernels.draw_integer(stream, 2**62) for _ in words] == [word % 2**62 for word in words]


def test_normals_are_box_and_mullers():
    radial, angular = np.array(stream_words(5, 1, 2), np.uint64).view(np.uint32).reshape(2, -1)
    radius, angle = np.sqrt(-2 * np.log((radial + 0.5) / 2**32)), (angular.view(np.int32) + 0.5) / 2**31 * np.pi
    expected = np.r_[radius * np.sin(angle), radius * np.cos(angle)]
    np.testing.assert_allclose(draws(kernels.new_stream(5, 1), 1, 0, 64), expected, atol=1e-7)


@pytest.mark.parametrize(("kind", "distribution"), [(0, stats.uniform), (1, stats.norm)])
def test_draws_follow_their_distribution_and_are_independent(kind, distribution):
    size = 500_000
    first, *others = (
        distribution.cdf(draws(kernels.new_stream(*key), kind, 0, size)) for key in [(0, 0), (0, 1), (1, 0)]
    )
    assert stats.kstest(first, "uniform").pvalue > 1e-3
    assert stats.binomtest(int((abs(first - 0.5) > 0.4999).sum()), size, 2e-4).pvalue > 1e-3
    for second in [*others, *(np.roll(first, lag) for lag in (1, 16, 32, 64))]:
        assert stats.chisquare(np.histogram2d(first, second, 10)[0].ravel()).pvalue > 1e-3


@pytest.mark.parametrize("count", [3, 522, 3 * 2**61])
def test_integers_are_even(count):
    """A plain remainder would give the thirds of the largest count the odds 3:3:2."""
    drawn = draws(kernels.new_stream(0, 0), 2, count, 30_000)
    assert drawn.min() >= 0 and drawn.max() < count
    assert stats.chisquare(np.histogram(drawn, min(count, 522), (0, count))[0]).pvalue > 1e-3


def test_wrong_streams_seeds_and_counts_raise():
    for draw in (kernels.draw_uniform, kernels.draw_normal):
        with pytest.raises(ValueError, match="not a stream"):
            draw(np.zeros(4, np.uint64))
    with pytest.raises(ValueError, match="negative"):
        kernels.new_stream(-1, 0)
    with pytest.raises(ValueError, match="nothing to draw"):
        kernels.draw_integer(kernels.new_stream(0, 0), 0)
