"""Read an ONNX graph that is one chain of dense layers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from .. import limits
from ..errors import ModelError
from ..network import Network
from ..writers.onnx_file import radial_basis
from .chain import ONLY_CHAINS, Array, Signal
from .onnx_operators import OPERATORS, Label, Node
from .onnx_tensors import to_array
from .operations import network_of, step, varies

_OLDEST_OPSET = 6
_ANY_BATCH = 10_007  # Stands for a symbolic batch size: a prime that no layer's width is likely to share.


@dataclass(frozen=True)
class _Operation:
    place: str
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


def read_onnx(path: Path, *, logits: bool, input_shape: tuple[int, ...] | None) -> Network:
    model = onnx.load_model_from_string(path.read_bytes())
    opset = next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), 0)
    if not opset or not model.graph.output:
        raise ModelError("it is not a whole ONNX model; export or copy it again")
    if opset < _OLDEST_OPSET:
        raise ModelError(f"it has opset {opset}; export it with opset {_OLDEST_OPSET} or later")
    graph = model.graph
    source = _only_input(graph)
    tensors = [*graph.initializer, *(entry.t for node in graph.node for entry in node.attribute)]
    limits.STORED_VALUES.check(sum(abs(math.prod(tensor.dims)) for tensor in tensors), "the model")
    stored = {tensor.name: to_array(tensor, path.parent) for tensor in graph.initializer}
    operations = _operations(model, path.parent)
    refusals = []
    for entering, batch in _layouts(source, input_shape, operations, stored):
        try:
            values = _follow(operations, {**stored, source.name: entering}, opset, batch)
            return _network({output.name: values[output.name] for output in graph.output}, logits)
        except ModelError as refusal:
            refusals.append(refusal)
    raise refusals[0] if refusals else ModelError(f"input {source.name!r} has no fixed shape; give input_shape")


def _only_input(graph: onnx.GraphProto) -> onnx.ValueInfoProto:
    stored = {tensor.name for tensor in graph.initializer}
    inputs: list[onnx.ValueInfoProto] = [value for value in graph.input if value.name not in stored]
    if len(inputs) != 1:
        names = ", ".join(repr(value.name) for value in inputs[:5])
        raise ModelError(f"it has {len(inputs)} inputs ({names}); {ONLY_CHAINS}")
    return inputs[0]


def _operations(model: onnx.ModelProto, folder: Path) -> list[_Operation]:
    """The nodes on which the outputs depend, in order."""
    limits.NODES.check(len(model.graph.node), "the graph")
    known = set(OPERATORS)
    if [_body(function) for function in model.functions] != [_body(radial_basis())]:
        known.remove("faultsim.RadialBasis")
    needed = {output.name for output in model.graph.output}
    made = [name for node in model.graph.node for name in node.output if name]
    operations = []
    for number, node in reversed(list(enumerate(model.graph.node))):
        if needed.isdisjoint(node.output):
            continue
        needed.update(filter(None, node.input))
        operator = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        place = f"node {node.name or next(iter(node.output), number)!r} ({operator})"
        attributes = {entry.name: _attribute(entry, folder) for entry in node.attribute}
        operator = operator if operator in known else ""
        operations.append(_Operation(place, operator, list(node.input), list(node.output), attributes))
    if len(set(made)) < len(made):
        raise ModelError("two nodes write the same value, so the file is damaged; export it again")
    return operations[::-1]


def _body(function: onnx.FunctionProto) -> tuple[object, ...]:
    return function.domain, function.name, list(function.input), list(function.output), list(function.node)


def _attribute(attribute: onnx.AttributeProto, folder: Path) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return to_array(value, folder) if isinstance(value, onnx.TensorProto) else value


def _layouts(
    source: onnx.ValueInfoProto, given: tuple[int, ...] | None, operations: list[_Operation], stored: dict[str, Array]
) -> Iterator[tuple[Signal, int]]:
    """The ways in which the input may hold samples, each with its batch size, the usual one first.

    A graph does not mark its batch axis. A wrong choice cannot pass, since the samples would mix.
    """
    declared = [max(axis.dim_value, 0) for axis in source.type.tensor_type.shape.dim] or [0, 0]
    shapes = [[declared[0], *given] if len(declared) > len(given) else list(given)] if given else [declared]
    if shapes[0][1:] == [0]:
        # The width may be left open; then it is one side of the first matrix.
        used = (stored.get(name) for op in operations if op.operator in ("Gemm", "MatMul") for name in op.inputs)
        sides = next((array.shape for array in used if array is not None), ())
        shapes += [[shapes[0][0], side] for side in sides]
    # A graph traced on one sample may have that 1 built into a Reshape.
    batches = [_ANY_BATCH, 1] if any(op.operator == "Reshape" for op in operations) else [_ANY_BATCH]
    for shape in shapes:
        for axis in dict.fromkeys([0, len(shape) - 1] if len(shape) > 1 or not shape[0] else []):
            if all(size for k, size in enumerate(shape) if k != axis):
                for batch in [shape[axis]] if shape[axis] else batches:
                    yield Signal.entering([*shape[:axis], min(batch, 2), *shape[axis + 1 :]], axis), batch
        if all(shape) and (len(shape) == 1 or math.prod(shape) <= limits.NEURONS.most):
            yield Signal.entering(shape, None), 1


def _follow(operations: list[_Operation], values: dict[str, Any], opset: int, batch: int) -> dict[str, Any]:
    seen: set[int] = set()
    held = 0
    for operation in operations:
        node = Node(operation.attributes, opset, batch, len(list(filter(None, operation.outputs))))
        result = step(operation.place, _operate, operation, node, values)
        results = result if isinstance(result, tuple) else (result,)
        values.update(zip(operation.outputs, results, strict=False))
        for array in (array for value in results for array in _arrays(value) if id(array) not in seen):
            seen.add(id(array))
            held += array.size
        limits.TRACED_VALUES.check(held, "the graph")
    return values


def _arrays(value: object) -> list[Array]:
    """The arrays that a node may have made for ``value``."""
    if isinstance(value, Signal):
        last = [layer.weights for layer in value.chain.layers[-1:]]
        return [value.index, value.scale, value.shift, value.chain.stage.low, *last]
    return [value] if isinstance(value, np.ndarray) else []


def _operate(operation: _Operation, node: Node, values: dict[str, Any]) -> Any:
    if missing := [name for name in operation.inputs if name and name not in values]:
        raise ModelError(f"nothing before it makes its input {missing[0]!r}; export the model again")
    operands = [values[name] if name else None for name in operation.inputs]
    if labels := [operand for operand in operands if isinstance(operand, Label)]:
        if any(map(varies, operands)):
            raise ModelError(f"it computes with a class label or a rounded value; {ONLY_CHAINS}")
        return (labels[0],) * len(operation.outputs)
    if not operation.operator:
        raise ModelError(f"this operator is not supported; {ONLY_CHAINS}")
    return OPERATORS[operation.operator](node, *operands)


def _network(outputs: dict[str, Any], logits: bool) -> Network:
    """Class labels beside the scores are left out; several outputs of one layer are put side by side."""
    scores = [value for value in outputs.values() if not isinstance(value, Label)]
    place = f"output {', '.join(map(repr, outputs))}"
    if not scores:
        if not logits:
            raise ModelError(f"{place} is a class label or a rounded value; pass logits=True for the scores behind it")
        scores = [next(iter(outputs.values())).scores]
    return step(place, network_of, scores)
