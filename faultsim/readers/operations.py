"""Operations that apply to signals and constants alike.

Exporters and hand-written models spell GELU, SiLU and others as several operations, each in its own way. Such a
`Formula` is evaluated on a grid of pre-activations, and recognised by its values.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from .. import limits
from ..activations import Activation
from ..checks import Floats
from ..errors import FaultsimError, LimitError, ModelError
from ..network import Network
from .chain import ONLY_CHAINS, Array, Signal

Result = TypeVar("Result")

_REACH = np.concatenate([np.geomspace(1e-6, 1 / 128, 20), np.arange(1, 513) / 64, np.geomspace(8.1, 1e12, 200)])
_GRID = np.concatenate([-_REACH[::-1], [0.0], _REACH])
_TOLERANCE = 1e-6  # Exporters round constants such as the root of 2 to float32.


def erf(z: Array) -> Floats:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(z), np.float64)


def _sigmoid(z: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-z)))


_SHAPES: dict[str, Callable[[Floats, float], Floats]] = {
    "linear": lambda z, _: z,
    "relu": lambda z, _: np.maximum(z, 0),
    "leaky_relu": lambda z, slope: np.where(z > 0, z, slope * z),
    "elu": lambda z, alpha: np.where(z > 0, z, alpha * np.expm1(z)),
    "sigmoid": lambda z, _: _sigmoid(z),
    "tanh": lambda z, _: np.tanh(z),
    "gaussian": lambda z, _: np.exp(-z * z),
    "softplus": lambda z, _: np.logaddexp(z, 0),
    "silu": lambda z, _: z * _sigmoid(z),
    "gelu": lambda z, _: z * (1 + erf(z / math.sqrt(2))) / 2,
    "gelu_tanh": lambda z, _: z * _sigmoid(math.sqrt(8 / math.pi) * (z + 0.044715 * z**3)),
}


@dataclass(frozen=True, eq=False)
class Formula:
    """One function of each element of ``origin``, known by its ``values`` on the grid. ``place`` is its last step."""

    origin: Signal
    values: Floats
    place: str = ""


Value = Signal | Formula | Array


class _PlacedError(ModelError):
    """A refusal that already names its node."""


def step(place: str, operation: Callable[..., Result], *arguments: Any) -> Result:
    """Follow one operation of a model; a refusal names ``place``."""
    try:
        with np.errstate(all="ignore"):
            result = operation(*arguments)
    except (_PlacedError, LimitError):
        raise
    except ModelError as error:
        raise _PlacedError(f"{place}: {error}") from error
    except FaultsimError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise _PlacedError(f"{place}: its operands or settings do not fit ({error}); check the model") from error
    return replace(result, place=place) if isinstance(result, Formula) and not result.place else result


def varies(value: object) -> bool:
    return isinstance(value, Signal | Formula)


def signal(value: object) -> Signal:
    """``value`` as a signal, once any formula in it is recognised."""
    if isinstance(value, Formula):
        return step(value.place, _recognise, value)
    if not isinstance(value, Signal):
        raise ModelError(f"its values do not come from the model's input; {ONLY_CHAINS}")
    return value


def network_of(outputs: list[Value]) -> Network:
    """The network that gives these outputs side by side."""
    return Signal.joined([signal(output).rearranged(np.ravel) for output in outputs], axis=0).network()


def constant(value: object) -> Array:
    if varies(value):
        raise ModelError(f"its parameters depend on the input; {ONLY_CHAINS}")
    return np.asarray(value)


def rearrange(value: Value, move: Callable[[Array], Array]) -> Value:
    return signal(value).rearranged(move) if varies(value) else np.asarray(move(constant(value)))


def transpose(x: Value) -> Value:
    return rearrange(x, lambda a: np.swapaxes(a, -1, -2) if a.ndim > 1 else a)


def matmul(left: Value, right: Value, gain: float = 1.0) -> Value:
    if varies(left) == varies(right):
        raise ModelError(f"it must multiply the input's values by one stored matrix; {ONLY_CHAINS}")
    on_right = varies(left)
    x, weights = (signal(left), constant(right)) if on_right else (signal(transpose(right)), constant(left))
    if math.prod(weights.shape[:-2]) != 1:
        raise ModelError(f"it has a stack of matrices, of shape {weights.shape}; {ONLY_CHAINS}")
    matrix = weights.reshape(weights.shape[-2:])
    product: Value = x.dense(np.atleast_2d(matrix.T if on_right else matrix) * gain)
    if weights.ndim == 1:
        return rearrange(product, lambda a: a[..., 0])
    product = product if on_right else transpose(product)
    rank = weights.ndim - (len(x.shape) == 1)
    return rearrange(product, lambda a: a.reshape((1,) * (rank - a.ndim) + a.shape))


def apply(function: Callable[..., Any], *operands: Value) -> Value:
    """Any elementwise function: of constants a constant, and otherwise a formula."""
    formulas = {k: _formula(value) for k, value in enumerate(operands) if isinstance(value, Signal | Formula)}
    if not formulas:
        limits.PARAMETERS.check(math.prod(np.broadcast_shapes(*(constant(v).shape for v in operands))), "a constant")
        return np.asarray(function(*operands))
    origin, *others = (formula.origin for formula in formulas.values())
    if any(other is not origin for other in others):
        raise ModelError(f"it joins two branches, as a skip connection does; {ONLY_CHAINS}")
    arguments = (formulas[k].values if k in formulas else uniform(value) for k, value in enumerate(operands))
    return Formula(origin, function(*arguments).astype(np.float64))


def uniform(value: object) -> float:
    """The one number that a constant holds for all neurons."""
    array = constant(value)
    if not _is_uniform(array):
        raise ModelError("its parameter differs among the neurons; a layer has one activation, so use one value")
    return float(array.flat[0])


def add(left: Value, right: Value) -> Value:
    return _arithmetic(np.add, left, right, Signal.shifted)


def multiply(left: Value, right: Value) -> Value:
    return _arithmetic(np.multiply, left, right, Signal.scaled)


def negate(value: Value) -> Value:
    return multiply(value, np.asarray(-1))


def subtract(left: Value, right: Value) -> Value:
    return add(left, negate(right))


def divide(left: Value, right: Value) -> Value:
    if varies(left) and not varies(right):
        return multiply(left, 1 / constant(right).astype(np.float64))
    return apply(np.divide, left, right)


def logarithm(value: Value) -> Value:
    return (value.logarithm_of_softmax() if isinstance(value, Signal) else None) or apply(np.log, value)


def clip(value: Value, low: Value | None, high: Value | None) -> Value:
    lower, upper = np.asarray(-np.inf) if low is None else low, np.asarray(np.inf) if high is None else high
    if isinstance(value, Signal) and not value.chain.layers:
        return value.clipped(constant(lower), constant(upper))
    return apply(np.clip, value, lower, upper)


def maximum(left: Value, right: Value) -> Value:
    return clip(left, right, None) if varies(left) else clip(right, left, None)


def minimum(left: Value, right: Value) -> Value:
    return clip(left, None, right) if varies(left) else clip(right, None, left)


def activate(value: Value, name: str, parameter: float | None = None) -> Value:
    activation = Activation(name, parameter)
    if activation == "linear":
        return value
    if isinstance(value, Signal) and activation == "relu" and not value.chain.layers:
        return value.clipped(0, np.inf)
    formula = apply(lambda z: _SHAPES[activation](z, activation.parameter), value)
    if isinstance(value, Signal) and value.chain.awaits_activation:
        return replace(value.activated(activation), formula=formula)
    return formula


def selu(value: Value, alpha: float = 1.6732632423543772, gain: float = 1.0507009873554805) -> Value:
    return multiply(activate(value, "elu", alpha), np.asarray(gain))


def _arithmetic(function: np.ufunc, left: Value, right: Value, fold: Callable[[Signal, Array], Signal]) -> Value:
    if varies(left) == varies(right):
        return apply(function, left, right)
    value, operand = (left, constant(right)) if varies(left) else (right, constant(left))
    shape = (value.origin if isinstance(value, Formula) else signal(value)).shape
    if not _is_uniform(operand) or np.broadcast_shapes(shape, operand.shape) != shape:
        return fold(signal(value), operand)
    formula = apply(function, value, operand)
    if not isinstance(value, Signal):
        return formula
    folded = fold(value, operand)
    # A bias makes new pre-activations, from which a formula starts afresh.
    return replace(folded, formula=formula) if folded.chain is value.chain else folded


def _is_uniform(array: Array) -> bool:
    return bool(array.size and (array == array.flat[0]).all())


def _formula(value: Signal | Formula) -> Formula:
    return value if isinstance(value, Formula) else value.formula or Formula(value, _GRID)


def _recognise(formula: Formula) -> Signal:
    """The activation whose values these are: as they stand if possible, or else scaled and shifted."""
    values = formula.values
    at = dict(zip(_GRID.tolist(), values.tolist(), strict=True))
    fall = np.float64(at[-1] - at[0]) / (at[1] - at[0])
    parameters = {"leaky_relu": -fall, "elu": fall / math.expm1(-1)} if np.isfinite(fall) else {}
    candidates = [Activation(name, decimal(parameters[name]) if name in parameters else None) for name in _SHAPES]
    zero, one = np.searchsorted(_GRID, [0, 1])
    for rescale in (False, True):
        for activation in candidates:
            shape = _SHAPES[activation](_GRID, activation.parameter)
            scale = (at[1] - at[0]) / (shape[one] - shape[zero]) if rescale else 1.0
            shift = at[0] - scale * shape[zero] if rescale else 0.0
            if np.allclose((values - shift) / scale, shape, rtol=_TOLERANCE, atol=_TOLERANCE):
                activated = formula.origin if activation == "linear" else formula.origin.activated(activation)
                return activated.scaled(scale, shift)
    if not formula.origin.chain.layers:
        raise ModelError("inputs can only be clipped, scaled and shifted; apply this step to the data instead")
    raise ModelError(f"the steps up to here are not one of the activations {', '.join(_SHAPES)}; use one of them")


def decimal(value: float) -> float:
    """The shortest decimal with this float32 value: the 0.1 that a file holds as 0.10000000149."""
    return float(str(np.float32(value)))
