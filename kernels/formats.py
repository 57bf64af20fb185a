"""Number formats: rounding to them, and their bit patterns. Values are float64 vectors, patterns int64 vectors."""

import math
from typing import NamedTuple

import numpy as np

from .compiler import inlined
from .vectors import Vector, bits_of, convert, copysign, like, maximum, minimum, reinterpret, rint, where

_MANTISSA = 52
_EXPONENT_MASK = 0x7FF << _MANTISSA


class Encoding(NamedTuple):
    """A binary format. The value of an integer is its number times a scale, which is passed beside it."""

    width: int
    mantissa: int  # -1 for integers
    lowest: float
    highest: float
    smallest_normal: float
    overflow: float  # what lies past `highest`: infinity, or NaN in a format without one
    special: int  # the lowest pattern, without its sign, that is not finite


def float_encoding(exponent: int, mantissa: int, *, has_infinity: bool = True) -> Encoding:
    bias = 2 ** (exponent - 1) - 1
    special = (2**exponent - 1) << mantissa if has_infinity else 2 ** (exponent + mantissa) - 1
    top_exponent, top_mantissa = divmod(special - 1, 2**mantissa)
    highest = math.ldexp(1 + top_mantissa / 2**mantissa, top_exponent - bias)
    overflow = math.inf if has_infinity else math.nan
    return Encoding(1 + exponent + mantissa, mantissa, -highest, highest, 2.0 ** (1 - bias), overflow, special)


def integer_encoding(width: int, *, signed: bool = True) -> Encoding:
    lowest = -(2.0 ** (width - 1)) if signed else 0.0
    return Encoding(width, -1, lowest, lowest + (2.0**width - 1), 0.0, 0.0, 0)


@inlined
def _whole_steps(encoding: Encoding, scale: Vector, value: Vector) -> Vector:
    return minimum(maximum(rint(value / scale), encoding.lowest), encoding.highest)


@inlined
def round_to(encoding: Encoding, scale: Vector, value: Vector) -> Vector:
    """The nearest value of the format, ties to even. Integers saturate; floats overflow."""
    if encoding.mantissa < 0:
        return _whole_steps(encoding, scale, value) * scale
    if encoding.mantissa == _MANTISSA:
        return value
    binade = reinterpret(bits_of(value) & _EXPONENT_MASK, value)
    # Beside this number, float64 keeps exactly the digits that the format keeps.
    rounder = minimum(maximum(binade, encoding.smallest_normal), 2.0**200) * float(1 << (_MANTISSA - encoding.mantissa))
    size = (abs(value) + rounder) - rounder
    return copysign(where(size > encoding.highest, encoding.overflow, size), value)


@inlined
def encode(encoding: Encoding, scale: Vector, value: Vector) -> Vector:
    """The pattern of a value that the format holds."""
    if encoding.mantissa < 0:
        return convert(_whole_steps(encoding, scale, value), np.int64) & ((1 << encoding.width) - 1)
    if encoding.mantissa == _MANTISSA:
        return bits_of(value)
    # Move the format's exponent range, subnormals included, to the bottom of float64's.
    size = bits_of(abs(value) * (2.0**-1022 / encoding.smallest_normal)) >> (_MANTISSA - encoding.mantissa)
    size = where(abs(value) > encoding.highest, encoding.special, size)
    size = where(value != value, encoding.special | (1 << (encoding.mantissa - 1)), size)
    return where(bits_of(value) < 0, size | (1 << (encoding.width - 1)), size)


@inlined
def decode(encoding: Encoding, scale: Vector, pattern: Vector) -> Vector:
    """The value of any pattern."""
    if encoding.mantissa < 0:
        sign = int(-encoding.lowest)
        return convert((pattern ^ sign) - sign, np.float64) * scale
    if encoding.mantissa == _MANTISSA:
        return reinterpret(pattern, np.float64)
    size = pattern & ((1 << (encoding.width - 1)) - 1)
    value = reinterpret(size << (_MANTISSA - encoding.mantissa), np.float64) * (encoding.smallest_normal / 2.0**-1022)
    value = where(
        size < encoding.special, value, where(size == encoding.special, like(value, encoding.overflow), np.nan)
    )
    return where(size == pattern, value, -value)
