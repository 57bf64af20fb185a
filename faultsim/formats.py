"""Number formats in which hardware stores weights, biases and neurons' values."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from . import checks
from .errors import InputError
from .kernels.format_names import FIXED_POINT_NAME, FLOATS, INTEGER_NAME, WIDEST_INTEGER, format_name
from .kernels.formats import Encoding, integer_encoding


@dataclass(frozen=True)
class Float:
    name: str

    @property
    def encoding(self) -> Encoding:
        return FLOATS[self.name]

    def scale_for(self, low: float, high: float) -> float:
        return 1.0

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Integer:
    """Two's complement (or unsigned) integers times ``scale``. Without one, each tensor's largest value sets it."""

    bits: int
    scale: float | None = None
    signed: bool = True

    def __post_init__(self) -> None:
        if checks.count(self.bits, "the format's width", least=1 + self.signed) > WIDEST_INTEGER:
            raise InputError(f"the format's width is {self.bits}; it can be at most {WIDEST_INTEGER} bits")
        if self.scale is not None and checks.finite(self.scale, "scale") <= 0:
            raise InputError(f"scale is {self.scale!r}; it must be above 0")

    @property
    def encoding(self) -> Encoding:
        return integer_encoding(int(self.bits), signed=self.signed)

    def scale_for(self, low: float, high: float) -> float:
        """The scale of a tensor whose values lie between ``low`` and ``high``."""
        if self.scale is None and low < 0 and not self.signed:
            raise InputError(f"{self} cannot hold negative values such as {low:.3g}; use a signed format")
        return self.scale or max(-low, high) / self.encoding.highest or 1.0

    def __str__(self) -> str:
        return f"{'' if self.signed else 'u'}int{self.bits}" + (f"*{self.scale!r}" if self.scale else "")


@dataclass(frozen=True)
class FixedPoint:
    """Two's complement with ``fraction`` of its bits after the point. Without it, each tensor gets as many as fit."""

    bits: int
    fraction: int | None = None

    def __post_init__(self) -> None:
        Integer(self.bits)
        if self.fraction is not None and checks.count(self.fraction, "fraction", least=-64) > 64:
            raise InputError(f"fraction is {self.fraction}; it can be at most 64 bits")

    @property
    def encoding(self) -> Encoding:
        return Integer(self.bits).encoding

    def scale_for(self, low: float, high: float) -> float:
        if self.fraction is not None:
            return 2.0**-self.fraction
        return 2.0 ** math.ceil(math.log2(Integer(self.bits).scale_for(low, high)))

    def __str__(self) -> str:
        return f"fixed{self.bits}" + ("" if self.fraction is None else f".{self.fraction}")


Format: TypeAlias = Float | Integer | FixedPoint


def as_format(format: Format | str) -> Format:
    """By name: a float's, ``int8``, ``uint8``, ``int8*0.05`` (its scale), ``fixed16``, ``fixed16.8`` (its fraction)."""
    if isinstance(format, Format):
        return format
    name = format_name(format)
    if name in FLOATS:
        return Float(name)
    if match := INTEGER_NAME.fullmatch(name):
        return Integer(int(match[2]), float(match[3]) if match[3] else None, signed=not match[1])
    if match := FIXED_POINT_NAME.fullmatch(name):
        return FixedPoint(int(match[1]), int(match[2]) if match[2] else None)
    raise InputError(f"unknown format {format!r}; choose from {', '.join(FLOATS)}, int8, uint8, fixed16, fixed16.8")


def arithmetic(format: Format) -> type[np.floating]:
    """float32, unless it cannot hold every value of the format."""
    digits = format.encoding.mantissa + 1 if isinstance(format, Float) else format.bits
    return np.float64 if digits > 24 else np.float32
