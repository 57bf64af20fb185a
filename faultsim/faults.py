"""Faults: immutable values that say what happens to a number, not where."""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Literal, Self, TypeAlias

import numpy as np

from . import checks
from .errors import InputError
from .formats import Format, as_format


class _Shown:
    def __repr__(self) -> str:
        """The shortest call that makes this fault."""
        (_, first), *rest = vars(self).items()
        shown = [repr(str(first)) if isinstance(first, Format) else repr(first)]
        for name, value in rest:
            every_bit = name == "bits" and value == chosen_bits(vars(self)["format"], None)
            if not (every_bit or value is False or (name, str(value)) in (("count", "1"), ("format", "float32"))):
                shown.append(f"{name}={str(value)!r}" if name == "format" else f"{name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


class Noise(_Shown, ABC):
    """A random amount added to a value: absolute, ``relative`` to the value, or ``per_std``.

    ``per_std`` measures it in the site's standard deviation over the data; for a parameter, that of its tensor.
    """

    relative: bool
    per_std: bool
    _unit_moments: ClassVar[tuple[float, float]]

    def __post_init__(self) -> None:
        size = checks.finite(self.size, self._size_name, least=0)
        if type(self.size) is not int:  # NumPy's narrow scalars would overflow when squared
            vars(self)[self._size_name] = size
        for name in ("relative", "per_std"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} is {value!r}; noise is centred on 0, so give one size, then True or False")
        if self.size > 1e100:
            raise InputError(f"{self._size_name} is {self.size!r}, whose variance would overflow; keep it below 1e100")
        if self.relative and self.per_std:
            raise InputError("a fault cannot be both relative and per_std; choose one")

    @property
    @abstractmethod
    def size(self) -> float:
        """delta_m, or sigma."""

    @property
    def _size_name(self) -> str:
        return fields(self)[0].name  # type: ignore[arg-type]

    @property
    def mean_abs(self) -> float:
        return self._unit_moments[0] * self.size

    @property
    def mean_square(self) -> float:
        return self._unit_moments[1] * self.size**2

    def resized(self, size: float) -> Self:
        return replace(self, **{self._size_name: size})  # type: ignore[type-var]


@dataclass(frozen=True, repr=False)
class Uniform(Noise):
    """Noise that is uniform between ``-delta_m`` and ``delta_m``."""

    delta_m: float
    relative: bool = False
    per_std: bool = False
    _unit_moments = (1 / 2, 1 / 3)

    @property
    def size(self) -> float:
        return self.delta_m


@dataclass(frozen=True, repr=False)
class Gaussian(Noise):
    """Normal noise of standard deviation ``sigma``."""

    sigma: float
    relative: bool = False
    per_std: bool = False
    _unit_moments = (math.sqrt(2 / math.pi), 1.0)

    @property
    def size(self) -> float:
        return self.sigma


def chosen_bits(format: Format, bits: int | Iterable[int] | None) -> tuple[int, ...]:
    """The distinct positions in ``bits``, or all of the format's. Bit 0 is the least significant."""
    width = format.encoding.width
    listed = range(width) if bits is None else bits if isinstance(bits, Iterable) else [bits]
    positions = sorted({checks.count(bit, "a bit's position", least=0) for bit in listed})
    if not positions or positions[-1] >= width:
        found = f"has no bit {positions[-1]}" if positions else "needs at least one bit"
        raise InputError(f"a fault in {format} {found}; choose bits from 0 (the lowest) to {width - 1}")
    return tuple(positions)


@dataclass(frozen=True, init=False, repr=False)
class BitFlip(_Shown):
    """``count`` distinct bits of a stored value flip, chosen evenly from ``bits`` (by default all)."""

    format: Format
    bits: tuple[int, ...]
    count: int

    def __init__(
        self, format: Format | str = "float32", bits: int | Iterable[int] | None = None, count: int = 1
    ) -> None:
        format = as_format(format)
        vars(self).update(format=format, bits=chosen_bits(format, bits), count=checks.count(count, "count"))
        if self.count > len(self.bits):
            raise InputError(f"cannot flip {count} distinct bits out of {len(self.bits)}; lower count or add bits")


@dataclass(frozen=True, init=False, repr=False)
class StuckBit(_Shown):
    """One bit of a stored value, chosen evenly from ``bits``, reads as ``value`` (0 or 1), whatever it held."""

    format: Format
    value: int
    bits: tuple[int, ...]

    def __init__(self, format: Format | str, value: int, bits: int | Iterable[int] | None = None) -> None:
        if value not in (0, 1):
            raise InputError(f"a bit cannot be stuck at {value!r}; choose 0 or 1")
        format = as_format(format)
        vars(self).update(format=format, value=int(value), bits=chosen_bits(format, bits))


@dataclass(frozen=True, init=False, repr=False)
class StuckAt(_Shown):
    """A value is replaced: by a number (0 is a dead neuron or a cut weight), or by ``"low"`` or ``"high"``.

    Those saturate it, at the end of the neuron's fault-free range over the data, or of the parameter's tensor.
    """

    value: float | Literal["low", "high"]
    format: Format

    def __init__(self, value: float | Literal["low", "high"] = 0.0, format: Format | str = "float32") -> None:
        if not isinstance(value, numbers.Real) and value not in ("low", "high"):
            raise InputError(f"the stuck value is {value!r}; give a number, 'low' or 'high'")
        vars(self).update(value=value if isinstance(value, str) else float(value), format=as_format(format))


@dataclass(frozen=True, init=False, repr=False)
class RandomValue(_Shown):
    """A value is replaced by one drawn evenly between ``low`` and ``high``."""

    low: float
    high: float
    format: Format

    def __init__(self, low: float = -1.0, high: float = 1.0, format: Format | str = "float32") -> None:
        low = checks.finite(low, "low")
        vars(self).update(low=low, high=checks.finite(high, "high", least=low), format=as_format(format))


HardwareFault: TypeAlias = BitFlip | StuckBit | StuckAt | RandomValue
Fault: TypeAlias = Noise | HardwareFault
