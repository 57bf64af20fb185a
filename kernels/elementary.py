"""Elementary functions of vectors, to a few units in the last place. NaN passes through; subnormal results are 0."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from .compiler import inlined
from .vectors import (
    Vector,
    bits_of,
    by_precision,
    convert,
    fma,
    like,
    maximum,
    minimum,
    polynomial,
    reinterpret,
    where,
)

_LN2 = math.log(2)
_LN2_HEAD = 0.693359375  # so few bits that its product with an exponent is exact
_LN2_TAIL = -2.1219444005469057e-4
_LOG2_E = 1 / _LN2
_SQRT_HALF = math.sqrt(0.5)
_TAIL_PIVOT = 5.0
_BERNOULLI = (1, 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)


def _tail_coefficients(bits: int) -> list[float]:
    """Interpolate (1 + a) exp(a² / 2) Pr(normal > a), which is smooth in t = (a - pivot) / (a + pivot)."""

    def scaled_tail(t: float) -> float:
        a = _TAIL_PIVOT * (1 + t) / (1 - t)
        if a < 5:
            return (1 + a) * math.exp(a * a / 2) * math.erfc(a * _SQRT_HALF) / 2
        fraction = a  # Laplace's continued fraction
        for k in range(60, 0, -1):
            fraction = a + k / fraction
        return (1 + a) / fraction / math.sqrt(2 * math.pi)

    fit = Chebyshev.interpolate(np.vectorize(scaled_tail), 10 if bits == 32 else 22)
    return list(fit.convert(kind=Polynomial).coef)


_expm1_series = polynomial(lambda bits: [1 / math.factorial(k) for k in range(1, 7 if bits == 32 else 14)])
_atanh_series = polynomial(lambda bits: [2 / (2 * k + 1) for k in range(7 if bits == 32 else 17)])
_even_part = polynomial(
    lambda bits: [
        2 * number * _LN2 ** (2 * k - 1) / math.factorial(2 * k)
        for k, number in enumerate(_BERNOULLI[:3] if bits == 32 else _BERNOULLI)
    ]
)
_scaled_tail = polynomial(_tail_coefficients)


@inlined
def _rounder(x: Vector) -> float:
    """Adding this rounds to a whole number, and leaves it, with the exponent's bias, in the lowest bits."""
    rounder: float = by_precision(x, 1.5 * 2.0**23 + 127, 1.5 * 2.0**52 + 1023)
    return rounder


@inlined
def _power_of_two(shifted: Vector) -> Vector:
    return reinterpret(bits_of(shifted) << by_precision(shifted, 23, 52), shifted)


@inlined
def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """``(power, rest)`` with exp(x) = power (1 + rest), from which expm1 follows without cancellation too."""
    x = minimum(maximum(x, by_precision(x, -88.0, -709.0)), by_precision(x, 89.0, 710.0))
    shifted = fma(x, _LOG2_E, _rounder(x))
    whole = shifted - _rounder(x)
    reduced = fma(whole, -_LN2_TAIL, fma(whole, -_LN2_HEAD, x))
    return _power_of_two(shifted), reduced * _expm1_series(reduced)


@inlined
def exp_ratio(x: Vector, rate: float) -> tuple[Vector, Vector, Vector]:
    """``(power, even, f)`` with exp(rate x) = power (even + f) / (even - f), for x that keeps the power in range.

    It takes half the arithmetic of `exp` where the caller has to divide anyway: even = f coth(f ln(2) / 2) is
    nearly constant for |f| <= 1/2.
    """
    shifted = fma(x, rate * _LOG2_E, _rounder(x))
    fraction = fma(x, rate * _LOG2_E, _rounder(x) - shifted)
    return _power_of_two(shifted), _even_part(fraction * fraction), fraction


@inlined
def exp(x: Vector) -> Vector:
    power, rest = _exp_parts(x)
    return power * (rest + 1)


@inlined
def exp_and_expm1(x: Vector) -> tuple[Vector, Vector]:
    """For x that does not overflow."""
    power, rest = _exp_parts(x)
    return fma(power, rest, power), fma(power, rest, power - 1)


@inlined
def log1p(x: Vector) -> Vector:
    """For -0.5 <= x <= 1."""
    ratio = x / (x + 2)
    return ratio * _atanh_series(ratio * ratio)


@inlined
def log(x: Vector) -> Vector:
    """For finite, normal x > 0."""
    mantissa_bits = by_precision(x, 23, 52)
    exponent = (bits_of(x) - bits_of(like(x, _SQRT_HALF))) >> mantissa_bits
    mantissa = reinterpret(bits_of(x) - (exponent << mantissa_bits), x)
    return where(x == x, fma(convert(exponent, x), _LN2, log1p(mantissa - 1)), x)


@inlined
def normal_cdf_and_density(x: Vector) -> tuple[Vector, Vector]:
    a = minimum(abs(x), 40.0)
    bell = exp(-0.5 * a * a)
    tail = bell * _scaled_tail((a - _TAIL_PIVOT) / (a + _TAIL_PIVOT)) / (a + 1)
    return where(x > 0, 1 - tail, tail), bell * (1 / math.sqrt(2 * math.pi))
