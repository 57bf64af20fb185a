"""Activations by name."""

import math
import re
from typing import Self

from .errors import ModelError
from .kernels.activations import NAMES

OUTPUT_ONLY = ("softmax", "log_softmax")
_DEFAULT_PARAMETERS = {"leaky_relu": 0.01, "elu": 1.0}
_SYNONYMS = {
    "identity": "linear",
    "logistic": "sigmoid",
    "swish": "silu",
    "leakyrelu": "leaky_relu",
    "logsoftmax": "log_softmax",
}


class Activation(str):
    """An activation's name, which also carries its parameter: a leaky ReLU's slope, or ELU's alpha.

    ``Activation("leaky_relu", 0.2)`` and ``Activation("leaky_relu(0.2)")`` are the same, and equal ``"leaky_relu"``.
    """

    _parameter: float

    def __new__(cls, name: str, parameter: float | None = None) -> Self:
        written = re.fullmatch(r"\s*([\w-]+)\s*(?:\(\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*\))?\s*", str(name))
        key = written[1].lower().replace("-", "_") if written else ""
        key = _SYNONYMS.get(key, key)
        if not written or key not in NAMES:
            raise ModelError(f"unknown activation {name!r}; choose from {', '.join(NAMES)}")
        if parameter is None:
            default = name.parameter if isinstance(name, Activation) else _DEFAULT_PARAMETERS.get(key, 0.0)
            parameter = float(written[2]) if written[2] else default
        if not math.isfinite(parameter) or (parameter and key not in _DEFAULT_PARAMETERS):
            raise ModelError(f"{key} cannot take the parameter {parameter}; leaky_relu and elu take a finite one")
        activation = super().__new__(cls, key)
        activation._parameter = float(parameter)
        return activation

    @property
    def parameter(self) -> float:
        return self._parameter

    @property
    def spelling(self) -> str:
        """The text from which `Activation` makes this one again."""
        return f"{self}({self.parameter!r})" if self in _DEFAULT_PARAMETERS else str(self)

    @property
    def is_piecewise_linear(self) -> bool:
        return self in ("linear", "relu", "leaky_relu")

    @property
    def has_kink(self) -> bool:
        """Whether the slope jumps, so that second derivatives say nothing of the model error."""
        return self == "relu" or (self in _DEFAULT_PARAMETERS and self.parameter != 1)

    def __repr__(self) -> str:
        return repr(self.spelling)
