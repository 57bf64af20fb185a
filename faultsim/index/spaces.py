"""Perturbation spaces: immutable values that say how all parameters move at once.

`Uniform` and `Gaussian` are spaces too. Each space has a ``size`` and gives itself ``resized``.
"""

import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

from .. import checks
from ..errors import InputError
from ..faults import Noise, chosen_bits
from ..formats import Float, Format, Integer, as_format


@dataclass(frozen=True)
class LogNormal:
    """Each parameter is multiplied by ``exp(sigma n)``, with n standard normal: it never changes sign."""

    sigma: float

    def __post_init__(self) -> None:
        checks.finite(self.sigma, "sigma", least=0)

    @property
    def size(self) -> float:
        return self.sigma

    def resized(self, size: float) -> Self:
        return replace(self, sigma=size)

    @property
    def log_factor(self) -> tuple[float, float]:
        """The mean and standard deviation of the factor's logarithm."""
        return 0.0, float(self.sigma)


@dataclass(frozen=True)
class Drift:
    """Ageing: each parameter is multiplied by ``(time / onset) ** -nu``, and by 1 before ``onset``.

    Each has its own exponent, normal with mean ``nu`` and standard deviation ``spread``.
    """

    time: float
    nu: float = 0.05
    spread: float = 0.01
    onset: float = 1.0

    def __post_init__(self) -> None:
        checks.finite(self.time, "time", least=0)
        checks.finite(self.nu, "nu")
        checks.finite(self.spread, "spread", least=0)
        if checks.finite(self.onset, "onset") <= 0:
            raise InputError(f"onset is {self.onset!r}; it must be above 0")

    @property
    def size(self) -> float:
        return self.time

    def resized(self, size: float) -> Self:
        return replace(self, time=size)

    @property
    def log_factor(self) -> tuple[float, float]:
        age = math.log(max(self.time / self.onset, 1))
        return -self.nu * age, self.spread * age


@dataclass(frozen=True, init=False)
class RoundingNoise:
    """Finite precision: uniform noise of up to half of the format's step. A number means `Integer` of so many bits."""

    format: Format

    def __init__(self, format: int | Format | str) -> None:
        bits = checks.count(format, "the word length", least=2) if isinstance(format, numbers.Real) else None
        vars(self).update(format=Integer(bits) if bits else as_format(format))  # type: ignore[arg-type]

    @property
    def size(self) -> int:
        return self.format.encoding.width

    def resized(self, size: float) -> "RoundingNoise":
        if isinstance(self.format, Float):
            raise InputError(f"{self.format} has one word length; vary that of an Integer or a FixedPoint")
        return RoundingNoise(replace(self.format, bits=checks.count(size, "the word length")))

    def __repr__(self) -> str:
        return f"RoundingNoise({self.format})"


@dataclass(frozen=True, repr=False)
class Distribution:
    """``scale`` times a draw from a SciPy distribution, added as `Uniform` is: absolute, relative or per_std."""

    distribution: Any
    relative: bool = False
    per_std: bool = False
    scale: float = 1.0

    def __post_init__(self) -> None:
        open_shapes: int = getattr(self.distribution, "numargs", 0)
        if open_shapes or not _is_distribution(self.distribution):
            raise InputError("give a SciPy distribution with its parameters set, such as scipy.stats.t(3, scale=0.01)")
        checks.finite(self.scale, "scale", least=0)
        if self.relative and self.per_std:
            raise InputError("a fault cannot be both relative and per_std; choose one")

    @property
    def size(self) -> float:
        return self.scale

    def resized(self, size: float) -> Self:
        return replace(self, scale=size)

    def __repr__(self) -> str:
        law = self.distribution
        if hasattr(law, "dist"):  # a frozen distribution prints only its address
            law = f"{law.dist.name}({', '.join([*map(str, law.args), *(f'{k}={v}' for k, v in law.kwds.items())])})"
        law = getattr(law, "name", law)
        return f"Distribution({law}, relative={self.relative}, per_std={self.per_std}, scale={self.scale})"


class _Flips:
    format: Format
    bits: tuple[int, ...]
    size: float

    def _store(self, format: Format | str, bits: int | Iterable[int] | None, **size: float) -> None:
        format = as_format(format)
        vars(self).update(size, format=format, bits=chosen_bits(format, bits))

    def resized(self, size: float) -> Self:
        return type(self)(size, self.format, self.bits)  # type: ignore[call-arg]

    def __repr__(self) -> str:
        bits = f", bits={self.bits}" if len(self.bits) < self.format.encoding.width else ""
        return f"{type(self).__name__}({self.size:g}, {self.format}{bits})"


@dataclass(frozen=True, init=False, repr=False)
class BitErrors(_Flips):
    """Every stored bit (or each of ``bits``) of every parameter flips on its own, with probability ``rate``."""

    rate: float
    format: Format
    bits: tuple[int, ...]

    def __init__(self, rate: float, format: Format | str = "float32", bits: int | Iterable[int] | None = None) -> None:
        if not 0 <= checks.finite(rate, "rate") <= 1:
            raise InputError(f"rate is {rate!r}; a bit error rate lies between 0 and 1")
        self._store(format, bits, rate=float(rate))

    @property
    def size(self) -> float:  # type: ignore[override]
        return self.rate


@dataclass(frozen=True, init=False, repr=False)
class BitFaults(_Flips):
    """Exactly ``count`` distinct bits flip, chosen evenly from all stored bits (or ``bits``) of all parameters."""

    count: int
    format: Format
    bits: tuple[int, ...]

    def __init__(self, count: int, format: Format | str = "float32", bits: int | Iterable[int] | None = None) -> None:
        self._store(format, bits, count=checks.count(count, "count", least=0))

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.count


Space: TypeAlias = Noise | LogNormal | Drift | RoundingNoise | Distribution | BitErrors | BitFaults


def _is_distribution(value: object) -> bool:
    return not isinstance(value, type) and hasattr(value, "cdf") and (hasattr(value, "rvs") or hasattr(value, "sample"))


def as_space(fault: Any) -> Space:
    """A bare SciPy distribution is added to the parameters as it is."""
    if isinstance(fault, Space):
        return fault
    if _is_distribution(fault):
        return Distribution(fault)
    raise InputError(f"{fault!r} is not a perturbation of all parameters; give Uniform, Gaussian, LogNormal, Drift, "
                     "RoundingNoise, BitErrors, BitFaults or a SciPy distribution")  # fmt: skip
