"""What each ONNX operator does to signals and constants."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import onnx

from .. import limits
from ..errors import ModelError
from . import operations as ops
from .chain import ONLY_CHAINS, Array, Signal
from .onnx_tensors import is_float
from .operations import Value, constant, rearrange, signal, varies

_SELECTS_SAMPLES = f"it selects among the samples of a batch; {ONLY_CHAINS}"


@dataclass(frozen=True)
class Node:
    """An operator's settings. ``batch`` is the batch size that the graph's constants assume."""

    attributes: dict[str, Any]
    opset: int
    batch: int
    n_outputs: int

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def integers(self, name: str, given: Value | None) -> list[int] | None:
        """A list that older opsets hold as an attribute, and newer ones as an input."""
        values = self.get(name) if given is None else constant(given)
        return None if values is None else [int(value) for value in np.ravel(values)]


@dataclass(frozen=True)
class Label:
    """A class that the model picks from ``scores``. Whatever is computed from a label is a label."""

    scores: Value


def _batch_axis(x: Signal) -> int | None:
    sample = x.sample
    return next((axis for axis in range(sample.ndim) if np.diff(sample, axis=axis).any()), None)


def _declared_shape(node: Node, x: Value) -> list[int]:
    """The shape with the graph's own batch size, of which only two samples are followed."""
    if not varies(x):
        return list(constant(x).shape)
    x = x.origin if isinstance(x, ops.Formula) else signal(x)
    axis = _batch_axis(x)
    return [size * node.batch // x.chain.samples if k == axis else size for k, size in enumerate(x.shape)]


def _reshape(node: Node, x: Value, shape: Value | None = None) -> Value:
    declared = _declared_shape(node, x)
    target = [size or declared[k] for k, size in enumerate(node.integers("shape", shape) or [])]
    x = signal(x) if varies(x) else x
    if isinstance(x, Signal) and x.chain.samples != node.batch:
        if -1 in target:
            target[target.index(-1)] = math.prod(declared) // -math.prod(target)
        before = math.prod(declared[: _batch_axis(x)])
        axes = [k for k, size in enumerate(target) if size % node.batch == 0 and math.prod(target[:k]) == before]
        if not axes:
            raise ModelError(f"it mixes the samples of a batch; {ONLY_CHAINS}")
        target[axes[0]] = target[axes[0]] // node.batch * x.chain.samples
    return rearrange(x, lambda a: a.reshape(target))


def _flatten(x: Value, axis: int) -> Value:
    return rearrange(x, lambda a: a.reshape(math.prod(a.shape[:axis]), -1))


def _squeeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    chosen = node.integers("axes", axes)
    return rearrange(x, lambda a: np.squeeze(a, tuple(chosen) if chosen else None))


def _gather(x: Value, indices: Value, axis: int) -> Value:
    x = signal(x) if varies(x) else constant(x)
    if isinstance(x, Signal) and axis % len(x.shape) == _batch_axis(x):
        raise ModelError(_SELECTS_SAMPLES)
    limit = limits.NEURONS if varies(x) else limits.PARAMETERS
    limit.check(math.prod(x.shape) // x.shape[axis] * constant(indices).size, "a selection")
    return rearrange(x, lambda a: np.take(a, constant(indices), axis))


def _slice(node: Node, x: Value, *given: Value | None) -> Value:
    names = ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = (node.integers(n, v) or [] for n, v in zip(names, (*given, *[None] * 4), strict=False))
    cuts = zip(axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True)
    chosen = [slice(None)] * len(_declared_shape(node, x))
    for axis, *bounds in cuts:
        chosen[axis] = slice(*bounds)
    if varies(x) and (batch_axis := _batch_axis(x := signal(x))) is not None:
        samples = range(_declared_shape(node, x)[batch_axis])
        if samples[chosen[batch_axis]] != samples:
            raise ModelError(_SELECTS_SAMPLES)
    return rearrange(x, lambda a: a[tuple(chosen)])


def _split(node: Node, x: Value, split: Value | None = None) -> tuple[Value, ...]:
    axis = node.get("axis", 0)
    sizes = node.integers("split", split) or [-(-_declared_shape(node, x)[axis] // node.n_outputs)] * node.n_outputs
    ends = np.cumsum(sizes)
    x = signal(x) if varies(x) else x
    return tuple(_slice(node, x, *np.array([end - size, end, axis])) for size, end in zip(sizes, ends, strict=True))


def _concat(node: Node, *parts: Value) -> Value:
    if any(map(varies, parts)):
        return Signal.joined([signal(part) for part in parts], node.get("axis", 1))
    limits.PARAMETERS.check(sum(constant(part).size for part in parts), "a constant")
    return np.concatenate([constant(part) for part in parts], node.get("axis", 1))


def _expand(x: Value, shape: Value) -> Array:
    full = np.broadcast_shapes(constant(x).shape, tuple(constant(shape)))
    limits.PARAMETERS.check(math.prod(full), "a constant")
    return np.broadcast_to(constant(x), full)


def _constant(node: Node) -> Array:
    (value,) = node.attributes.values()
    return np.asarray(value)


def _cast(node: Node, x: Value) -> Value | Label:
    target = node.get("to")
    if varies(x):
        return x if is_float(target) else Label(x)
    # Like the arithmetic, constants keep more than float32's precision where they have it.
    rounded = (
        x if target == onnx.TensorProto.FLOAT else constant(x).astype(onnx.helper.tensor_dtype_to_np_dtype(target))
    )
    return constant(rounded).astype(np.float64) if is_float(target) else rounded


def _dropout(node: Node, x: Value, ratio: Value | None = None, training: Value | None = None) -> Value:
    if training is not None and constant(training).any() and (ratio is None or constant(ratio).any()):
        raise ModelError("it drops neurons at random; export the model in evaluation mode")
    return x


def _unbatched(node: Node, operand: Value, x: Value) -> Value:
    """A constant that repeats itself for each sample of a fixed batch, as it is for one."""
    if varies(operand) or not isinstance(x, Signal) or (axis := _batch_axis(x)) is None:
        return operand
    array, axis = constant(operand), axis - len(x.shape)
    if array.ndim < -axis or array.shape[axis] == 1:
        return array
    first = np.take(array, [0], axis)
    if array.shape[axis] != node.batch or (array != first).any():
        raise ModelError(f"the samples of a batch are treated differently; {ONLY_CHAINS}")
    return first


def _binary(operation: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    def follow(node: Node, left: Value, right: Value) -> Value:
        if node.get("broadcast") and "axis" in node.attributes:  # Before opset 7, an axis aligned the operands.
            trailing = len(_declared_shape(node, left)[node.get("axis") :]) - len(_declared_shape(node, right))
            right = rearrange(right, lambda a: a.reshape(a.shape + (1,) * trailing))
        return operation(_unbatched(node, left, right), _unbatched(node, right, left))

    return follow


def _divide(left: Value, right: Value) -> Value:
    whole = all(not varies(v) and constant(v).dtype.kind in "iu" for v in (left, right))
    quotient = ops.divide(left, right)
    return constant(quotient).astype(np.int64) if whole else quotient


def _gemm(node: Node, a: Value, b: Value, c: Value | None = None) -> Value:
    # Old exporters relied on Gemm to flatten its operands.
    a, b = (rearrange(v, lambda m: m.reshape(len(m), -1) if m.ndim > 1 else m[None]) for v in (a, b))
    a, b = ops.transpose(a) if node.get("transA") else a, ops.transpose(b) if node.get("transB") else b
    product = ops.matmul(a, b, node.get("alpha", 1.0))
    return product if c is None else ops.add(product, _unbatched(node, constant(c) * node.get("beta", 1.0), product))


def _conv(node: Node, x: Value, kernel: Value, bias: Value | None = None) -> Value:
    weights = constant(kernel)
    window = weights.shape[2:]
    strides = node.get("strides", [1] * len(window))
    same = node.get("auto_pad", b"").startswith(b"SAME") and any(s < k for s, k in zip(strides, window, strict=True))
    dilated = any(d > 1 and k > 1 for d, k in zip(node.get("dilations", ()), window, strict=False))
    padded = same or dilated or any(node.get("pads", ())) or node.get("group", 1) != 1
    result = signal(x).convolved(weights, None if bias is None else constant(bias), padded=padded)
    return result.rearranged(lambda a: a.reshape(a.shape + (1,) * len(window)))


def _batch_normalisation(node: Node, x: Value, *parameters: Value) -> Value:
    if node.get("training_mode") or node.n_outputs > 1:
        raise ModelError("it uses the statistics of each batch; export the model in evaluation mode")
    x = signal(x)
    arrays = [constant(p) for p in parameters]
    aligned = (p.reshape(p.shape + (1,) * (len(x.shape) - 1 - p.ndim)) for p in arrays)
    gain, offset, mean, variance = (constant(_unbatched(node, p, x)) for p in aligned)
    return x.normalised(mean, variance, node.get("epsilon", 1e-5), gain, offset)


def _softmax(name: str) -> Callable[..., Value]:
    def follow(node: Node, x: Value) -> Value:
        x = signal(x)
        if node.opset >= 13:
            return x.softmax(node.get("axis", -1), name)
        shape = x.shape
        return signal(_flatten(x, node.get("axis", 1))).softmax(1, name).rearranged(lambda a: a.reshape(shape))

    return follow


def _clip(node: Node, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    def bound(given: Value | None, name: str) -> Value | None:
        value = node.get(name) if given is None else constant(given)
        # Exporters write the largest float32 for "no limit".
        return None if value is None or np.all(np.abs(value) > 3.4e38) else np.asarray(value)

    return ops.clip(x, bound(low, "min"), bound(high, "max"))


def _scaler(node: Node, x: Value) -> Value:
    scale, offset = np.asarray(node.get("scale", 1.0)), np.asarray(node.get("offset", 0.0))
    return signal(x).scaled(scale, -offset * scale)


def _activation(name: str) -> Callable[..., Value]:
    return lambda node, x: ops.activate(x, name, ops.decimal(node.get("alpha")) if "alpha" in node.attributes else None)


def _function(function: Callable[..., Any]) -> Callable[..., Value]:
    return lambda _, *operands: ops.apply(function, *operands)


def _swish(node: Node, x: Value) -> Value:
    return ops.multiply(x, ops.activate(ops.multiply(x, np.asarray(node.get("alpha", 1.0))), "sigmoid"))


_ACTIVATIONS = {"Relu": "relu", "LeakyRelu": "leaky_relu", "Sigmoid": "sigmoid", "Tanh": "tanh", "Elu": "elu",
                "Softplus": "softplus"}  # fmt: skip
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs, "Erf": ops.erf, "Exp": np.exp, "Pow": np.float_power, "Reciprocal": np.reciprocal, "Sqrt": np.sqrt,
    "Greater": np.greater, "GreaterOrEqual": np.greater_equal, "Less": np.less, "LessOrEqual": np.less_equal,
    "Not": np.logical_not, "Where": np.where,
}  # fmt: skip

OPERATORS: dict[str, Callable[..., Any]] = {
    **{operator: _activation(name) for operator, name in _ACTIVATIONS.items()},
    **{operator: _function(function) for operator, function in _FUNCTIONS.items()},
    "Add": _binary(ops.add),
    "ArgMax": lambda _, x: Label(x),
    "ArgMin": lambda _, x: Label(x),
    "BatchNormalization": _batch_normalisation,
    "Cast": _cast,
    "CastLike": lambda _, x, like: x if varies(like) else constant(x).astype(like.dtype),
    "Clip": _clip,
    "Concat": _concat,
    "Constant": _constant,
    "ConstantOfShape": lambda node, shape: _expand(np.squeeze(node.get("value", 0.0)), shape),
    "Conv": _conv,
    "Div": _binary(_divide),
    "Dropout": _dropout,
    "Equal": lambda _, left, right: ops.apply(np.equal, constant(left), constant(right)),
    "Expand": lambda _, x, shape: _expand(x, shape),
    "Flatten": lambda node, x: _flatten(x, node.get("axis", 1)),
    "Gather": lambda node, x, indices: _gather(x, indices, node.get("axis", 0)),
    "Gelu": lambda node, x: ops.activate(x, {b"none": "gelu", b"tanh": "gelu_tanh"}[node.get("approximate", b"none")]),
    "Gemm": _gemm,
    "Identity": lambda _, x: x,
    "Log": lambda _, x: ops.logarithm(x),
    "LogSoftmax": _softmax("log_softmax"),
    "MatMul": lambda _, left, right: ops.matmul(left, right),
    "Max": lambda _, *operands: reduce(ops.maximum, operands),
    "Min": lambda _, *operands: reduce(ops.minimum, operands),
    "Mul": _binary(ops.multiply),
    "Neg": lambda _, x: ops.negate(x),
    "PRelu": lambda _, x, slope: ops.activate(x, "leaky_relu", ops.decimal(ops.uniform(slope))),
    "ReduceProd": lambda node, x, axes=None: np.prod(constant(x), 0, keepdims=bool(node.get("keepdims", 1))),
    "Reshape": _reshape,
    "Selu": lambda node, x: ops.selu(x, node.get("alpha", 1.6732632), node.get("gamma", 1.050701)),
    "Shape": lambda node, x: np.array(_declared_shape(node, x)[node.get("start", 0) : node.get("end")], np.int64),
    "Slice": _slice,
    "Softmax": _softmax("softmax"),
    "Split": _split,
    "Squeeze": _squeeze,
    "Sub": _binary(ops.subtract),
    "Sum": lambda _, *operands: reduce(ops.add, operands),
    "Swish": _swish,
    "Transpose": lambda node, x: rearrange(x, lambda a: np.transpose(a, node.get("perm"))),
    "Unsqueeze": lambda n, x, axes=None: rearrange(x, lambda a: np.expand_dims(a, n.integers("axes", axes) or ())),
    "ai.onnx.ml.ArrayFeatureExtractor": lambda _, x, indices: _gather(x, np.ravel(constant(indices)), -1),
    "ai.onnx.ml.Binarizer": lambda _, x: Label(x),
    "ai.onnx.ml.Scaler": _scaler,
    "ai.onnx.ml.ZipMap": lambda _, x: x,
    "faultsim.RadialBasis": lambda _, x, centres, widths: signal(x).radial(constant(centres), constant(widths)),
}
