"""What each torch function does to signals and constants. Parameters are named as torch names them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import ModelError
from . import operations as ops
from .chain import ONLY_CHAINS, Signal
from .operations import Value, constant, signal

# Functions that only rearrange or select elements.
MOVES = (
    "view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "ravel", "squeeze", "unsqueeze", "permute",
    "transpose", "swapaxes", "movedim", "t", "T", "mT", "getitem", "narrow", "select", "index_select", "split", "chunk",
    "unbind",
)  # fmt: skip
CASTS = ("to", "type", "type_as", "float", "double", "half", "bfloat16", "cpu", "cuda")
_COPIES = ("contiguous", "clone", "detach", "data")
_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout")


def _optional(value: object) -> Any:
    return None if value is None else constant(value)


def _linear(input: Value, weight: Value, bias: Value | None = None) -> Value:
    return signal(input).dense(constant(weight), _optional(bias))


def _convolution(
    input: Value, weight: Value, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
) -> Value:
    kernel = constant(weight)
    padded = (padding != "valid" and bool(np.any(padding))) or np.max(dilation) > 1 or groups != 1
    z = signal(input).convolved(kernel, _optional(bias), padded=padded)
    return z.rearranged(lambda a: a.reshape(a.shape + (1,) * (kernel.ndim - 2)))


def _batch_norm(
    input: Value, running_mean: Any, running_var: Any, weight: Any, bias: Any, training: bool, momentum: Any, eps: float
) -> Value:
    if training:
        raise ModelError("it uses the statistics of each batch; build it with track_running_stats=True")
    x = signal(input)
    arrays = (running_mean, running_var, 1.0 if weight is None else weight, 0.0 if bias is None else bias)
    mean, variance, gain, offset = (constant(a).reshape(-1, *[1] * (len(x.shape) - 2)) for a in arrays)
    return x.normalised(mean, variance, eps, gain, offset)


def _dropout(input: Value, p: float = 0.5, training: bool = True, inplace: bool = False, train: bool = True) -> Value:
    if training and train and p:
        raise ModelError("it drops neurons even in evaluation mode; pass it training=self.training")
    return input


def _softmax(name: str) -> Callable[..., Value]:
    def follow(input: Value, dim: int | None = None, dtype: Any = None, _stacklevel: int = 3) -> Value:
        x = signal(input)
        implicit = 0 if len(x.shape) in (1, 3) else 1
        return x.softmax(implicit if dim is None else dim, name)

    return follow


def _softplus(input: Value, beta: float = 1.0, threshold: float = 20.0) -> Value:
    if threshold < 15:
        raise ModelError(f"its threshold of {threshold} makes it jump; use the default of 20")
    return ops.divide(ops.activate(ops.multiply(input, np.asarray(beta)), "softplus"), np.asarray(beta))


def _divide(input: Value, other: Value, rounding_mode: str | None = None) -> Value:
    if rounding_mode:
        raise ModelError(f"it rounds the values to whole numbers; {ONLY_CHAINS}")
    return ops.divide(input, other)


def _times(value: Value, alpha: float) -> Value:
    return value if alpha == 1 else ops.multiply(value, np.asarray(alpha))


def _activation(name: str) -> Callable[..., Value]:
    return lambda input, inplace=False: ops.activate(input, name)


def _function(function: Callable[..., Any]) -> Callable[..., Value]:
    return lambda *operands: ops.apply(function, *operands)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "abs": np.abs, "erf": ops.erf, "exp": np.exp, "expm1": np.expm1, "log1p": np.log1p, "pow": np.float_power,
    "reciprocal": np.reciprocal, "sqrt": np.sqrt, "square": np.square, "gt": np.greater, "ge": np.greater_equal,
    "lt": np.less, "le": np.less_equal,
}  # fmt: skip

_BY_NAMES: dict[str, Callable[..., Value]] = {
    "add iadd radd": lambda input, other, alpha=1: ops.add(input, _times(other, alpha)),
    "addmm": lambda input, mat1, mat2: ops.add(ops.matmul(mat1, mat2), input),
    "batch_norm": _batch_norm,
    "cat concat concatenate": lambda tensors, dim=0: Signal.joined([signal(part) for part in tensors], dim),
    "clamp clip clamp_min": lambda input, min=None, max=None: ops.clip(input, min, max),
    "clamp_max": lambda input, max: ops.clip(input, None, max),
    "conv1d conv2d conv3d": _convolution,
    "div truediv itruediv idiv true_divide": _divide,
    "elu": lambda input, alpha=1.0, inplace=False: ops.activate(input, "elu", alpha),
    "gelu": lambda input, approximate="none": ops.activate(input, {"none": "gelu", "tanh": "gelu_tanh"}[approximate]),
    "hardtanh": lambda input, min_val=-1.0, max_val=1.0, inplace=False: ops.clip(input, min_val, max_val),
    "leaky_relu": lambda input, negative_slope=0.01, inplace=False: ops.activate(input, "leaky_relu", negative_slope),
    "linear": _linear,
    "log": ops.logarithm,
    "log_softmax": _softmax("log_softmax"),
    "matmul mm": ops.matmul,
    "maximum": ops.maximum,
    "minimum": ops.minimum,
    "mul imul rmul multiply": ops.multiply,
    "neg": ops.negate,
    "prelu": lambda input, weight: ops.activate(input, "leaky_relu", ops.decimal(ops.uniform(weight))),
    "rdiv rtruediv": lambda input, other: ops.divide(other, input),
    "rsub": lambda input, other: ops.subtract(other, input),
    "selu": lambda input, inplace=False: ops.selu(input),
    "softmax": _softmax("softmax"),
    "softplus": _softplus,
    "sub isub subtract": lambda input, other, alpha=1: ops.subtract(input, _times(other, alpha)),
}

FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: function for names, function in _BY_NAMES.items() for name in names.split()},
    **{name: _activation(name) for name in ("relu", "sigmoid", "tanh", "silu")},
    **{name: _function(function) for name, function in _ELEMENTWISE.items()},
    **dict.fromkeys(_DROPOUTS, _dropout),
    **dict.fromkeys(CASTS + _COPIES, lambda input, *_, **__: input),
}
