"""What an imported model does before its first layer and after its last. Neither holds fault sites."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .checks import Floats, frozen
from .errors import ModelError


def _per_neuron(values: ArrayLike, width: int, name: str, *, bound: bool = False) -> Floats:
    array = frozen(values, name, ModelError)
    if array.size not in (1, width):
        raise ModelError(f"{name} has {array.size} values; give one, or {width}")
    if (np.isnan(array) if bound else ~np.isfinite(array)).any():
        raise ModelError(f"{name} is not finite; check how the model's scaling was fitted")
    return frozen(np.broadcast_to(array.ravel(), width), name)


@dataclass(frozen=True, eq=False)
class InputStage:
    """``clip(x, low, high) * scale + shift``, one value an input."""

    low: Floats
    high: Floats
    scale: Floats
    shift: Floats

    @classmethod
    def of(
        cls,
        width: int,
        *,
        low: ArrayLike = -np.inf,
        high: ArrayLike = np.inf,
        scale: ArrayLike = 1.0,
        shift: ArrayLike = 0.0,
    ) -> "InputStage":
        stage = cls(
            _per_neuron(low, width, "the inputs' lower limit", bound=True),
            _per_neuron(high, width, "the inputs' upper limit", bound=True),
            _per_neuron(scale, width, "the input scale"),
            _per_neuron(shift, width, "the input shift"),
        )
        if (stage.low > stage.high).any():
            raise ModelError("an input's lower limit is above its upper limit; swap them")
        return stage

    @property
    def clips(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    @property
    def scales(self) -> bool:
        return bool((self.scale != 1).any() or self.shift.any())

    @cached_property
    def is_identity(self) -> bool:
        return not (self.clips or self.scales)

    def __call__(self, x: Floats) -> Floats:
        return np.clip(x, self.low, self.high) * self.scale + self.shift


@dataclass(frozen=True, eq=False)
class OutputStage:
    """``y * scale + shift``, one value an output."""

    scale: Floats
    shift: Floats

    @classmethod
    def of(cls, width: int, *, scale: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> "OutputStage":
        return cls(_per_neuron(scale, width, "the output scale"), _per_neuron(shift, width, "the output shift"))

    @property
    def scales(self) -> bool:
        return bool((self.scale != 1).any() or self.shift.any())
