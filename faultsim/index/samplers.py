"""A perturbation space applied to one network: its draws, as rows of parameters in the kernels' order."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .. import checks
from ..checks import Floats
from ..errors import InputError
from ..faults import Noise, Uniform
from ..formats import Float, Format
from ..hardware import Quantized
from ..kernels import perturbations
from ..kernels.memory import Array, aligned
from ..kernels.streams import BATCH, empty_state
from ..network import Network
from .spaces import BitErrors, BitFaults, Distribution, Drift, LogNormal, RoundingNoise

Moments = tuple[Floats, Floats]
"""The mean and the variance of each parameter's change."""


class Choice(NamedTuple):
    """Which parameters move. The first weights and biases are those of layer 1."""

    on: str
    layers: tuple[int, ...]

    @classmethod
    def of(cls, net: Network, on: str, layers: int | Iterable[int] | None) -> "Choice":
        checks.one_of(on, "on", ("parameters", "weights", "biases"))
        depth = len(net.weights)
        if layers is None:
            return cls(on, tuple(range(1, depth + 1)))
        listed = layers if isinstance(layers, Iterable) else [layers]
        chosen = tuple(sorted({checks.count(layer, "a layer's number", least=0) for layer in listed}))
        if not chosen or chosen[0] < 1 or chosen[-1] > depth:
            raise InputError(
                f"layers is {list(chosen)}; choose from 1 to {depth} (0 is the inputs, without parameters)"
            )
        return cls(on, chosen)

    def holds(self, tensor: int) -> bool:
        """For a tensor's place in `tensors_of`."""
        return tensor // 2 + 1 in self.layers and self.on in ("parameters", ("weights", "biases")[tensor % 2])


def tensors_of(net: Network) -> list[Floats]:
    return [tensor for layer in zip(net.weights, net.biases, strict=True) for tensor in layer]


def split_like(net: Network, row: Floats) -> list[Floats]:
    """A row of values, one a parameter, as views in the shapes of `tensors_of`."""
    tensors = tensors_of(net)
    ends = accumulate(tensor.size for tensor in tensors)
    return [row[end - tensor.size : end].reshape(tensor.shape) for tensor, end in zip(tensors, ends, strict=True)]


def parameter_row(net: Network, dtype: DTypeLike = np.float64) -> Array:
    """The parameters, padded with zeros to whole batches of random numbers."""
    padded = net.packed(dtype).parameters
    return padded[: len(padded) // (2 * BATCH) * 2 * BATCH]


class Sampler(ABC):
    def __init__(self, net: Network, choice: Choice, seed: int) -> None:
        self.net, self.choice, self.seed = net, choice, seed

    @abstractmethod
    def draw(self, first: int, count: int, dtype: DTypeLike) -> Array:
        """A row for each draw from ``first`` on."""

    def moments(self) -> Moments | None:
        """None where a linearisation has no meaning."""
        return None

    def _on_chosen(self, values_for: Callable[[Floats], Floats | float]) -> Floats:
        """A row that is zero for the parameters that do not move."""
        row = np.zeros_like(parameter_row(self.net))
        for place, (part, tensor) in enumerate(zip(split_like(self.net, row), tensors_of(self.net), strict=True)):
            if self.choice.holds(place):
                part[...] = values_for(tensor)
        return row


def _unit(space: Noise | Distribution, tensor: Floats) -> Floats | float:
    return tensor if space.relative else float(tensor.std()) if space.per_std else 1.0


def _step(format: Format, tensor: Floats) -> Floats | float:
    """The distance between the format's values around each of the tensor's."""
    if isinstance(format, Float):
        _, exponent = np.frexp(np.maximum(np.abs(tensor), format.encoding.smallest_normal))
        return np.asarray(np.ldexp(1.0, exponent - 1 - format.encoding.mantissa))
    # Zeros are held exactly, and give a format no range to calibrate its step on.
    return format.scale_for(float(tensor.min()), float(tensor.max())) if tensor.any() else 0.0


class NoiseSampler(Sampler):
    def __init__(
        self, space: Noise | LogNormal | Drift | RoundingNoise, net: Network, choice: Choice, seed: int
    ) -> None:
        super().__init__(net, choice, seed)
        self._log_factor = 0.0, 0.0
        if isinstance(space, Noise):
            self._kind = perturbations.UNIFORM if isinstance(space, Uniform) else perturbations.NORMAL
            self._scale = self._on_chosen(lambda tensor: _unit(space, tensor)) * float(space.size)
        elif isinstance(space, RoundingNoise):
            self._kind = perturbations.UNIFORM
            self._scale = self._on_chosen(lambda tensor: _step(space.format, tensor)) / 2
        else:
            self._kind, self._log_factor = perturbations.LOG_NORMAL, space.log_factor
            self._scale = self._on_chosen(lambda _: 1.0)
        with np.errstate(over="ignore"):
            self._narrow_scale = self._scale.astype(np.float32)

    def draw(self, first: int, count: int, dtype: DTypeLike) -> Array:
        scale = self._narrow_scale if dtype == np.float32 else self._scale
        law = perturbations.NoiseLaw(self._kind, parameter_row(self.net, dtype), scale, *self._log_factor)
        rows = np.empty((count, len(scale)), dtype)
        perturbations.draw_noise(law, self.seed, first, empty_state(), rows)
        return rows

    def moments(self) -> Moments:
        if self._kind != perturbations.LOG_NORMAL:
            return np.zeros_like(self._scale), self._scale**2 / (3 if self._kind == perturbations.UNIFORM else 1)
        (mean, sigma), moved = self._log_factor, parameter_row(self.net) * self._scale
        growth = mean + sigma**2 / 2
        return moved * np.expm1(growth), moved**2 * np.exp(2 * growth) * np.expm1(sigma**2)


class ScipySampler(Sampler):
    def __init__(self, space: Distribution, net: Network, choice: Choice, seed: int) -> None:
        super().__init__(net, choice, seed)
        self._law = space.distribution
        self._scale = self._on_chosen(lambda tensor: _unit(space, tensor)) * float(space.scale)

    def _sample(self, draw: int) -> Any:
        rng, count = np.random.default_rng([self.seed, draw]), len(self._scale)
        try:
            old_style = hasattr(self._law, "rvs")
            values = self._law.rvs(size=count, random_state=rng) if old_style else self._law.sample(count, rng=rng)
        except ValueError as error:
            raise InputError(f"the distribution gives no samples ({error}); check its parameters") from error
        if np.shape(values) != (count,) or np.isnan(values).any():
            raise InputError("the distribution must give one number a sample; check its parameters")
        return values

    def draw(self, first: int, count: int, dtype: DTypeLike) -> Array:
        noise = np.array([self._sample(draw) for draw in range(first, first + count)])
        with np.errstate(over="ignore", invalid="ignore"):
            rows: Array = (parameter_row(self.net) + np.where(self._scale, self._scale * noise, 0)).astype(dtype)
        return rows

    def moments(self) -> Moments | None:
        mean, variance = self._law.mean(), self._law.var() if hasattr(self._law, "var") else self._law.variance()
        return (self._scale * mean, self._scale**2 * variance) if math.isfinite(mean + variance) else None


class FlipSampler(Sampler):
    def __init__(self, space: BitErrors | BitFaults, hardware: Quantized, choice: Choice, seed: int) -> None:
        super().__init__(hardware.net, choice, seed)
        self.hardware = hardware
        scales = np.column_stack([hardware.weight_scales, hardware.bias_scales]).ravel()
        self._law = perturbations.FlipLaw(
            encoding=space.format.encoding,
            centre=parameter_row(self.net),
            scales=np.repeat(scales, [tensor.size for tensor in tensors_of(self.net)]),
            exposed=np.flatnonzero(self._on_chosen(lambda _: 1.0)),
            bits=np.array(space.bits, np.int64),
            rate=space.rate if isinstance(space, BitErrors) else 0.0,
            exactly=space.count if isinstance(space, BitFaults) else 0,
        )
        if self._law.exactly > (places := exposed_bits(space, self.net, choice)):
            raise InputError(f"cannot flip {self._law.exactly} distinct bits out of {places}; lower count")

    def draw(self, first: int, count: int, dtype: DTypeLike) -> Array:
        rows = np.tile(parameter_row(self.net, dtype), (count, 1))
        masks = np.zeros(len(self._law.exposed), np.int64)
        space = perturbations.FlipSpace(empty_state(), aligned(BATCH + 1, np.uint32), masks)
        perturbations.draw_flips(self._law, self.seed, first, space, rows)
        return rows


def exposed_bits(space: BitErrors | BitFaults, net: Network, choice: Choice) -> int:
    return len(space.bits) * sum(tensor.size for place, tensor in enumerate(tensors_of(net)) if choice.holds(place))
