"""A network as an ONNX graph from float32 (batch, inputs) to float32 (batch, outputs)."""

from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from .. import __version__
from ..activations import Activation
from ..checks import Floats
from ..errors import ModelError

if TYPE_CHECKING:
    from ..network import Network

_OPSET, _OPSET_WITH_GELU = 17, 20
_OPERATORS = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "softplus": "Softplus", "softmax": "Softmax",
              "log_softmax": "LogSoftmax"}  # fmt: skip


def to_onnx(net: "Network") -> onnx.ModelProto:
    graph = _Graph()
    x = "input"
    if net.input_stage.clips:
        x = graph.node("Max", x, graph.constant("input_low", net.input_stage.low))
        x = graph.node("Min", x, graph.constant("input_high", net.input_stage.high))
    if net.input_stage.scales:
        x = graph.scaled(x, "input", net.input_stage.scale, net.input_stage.shift)
    for k, (weights, bias, activation) in enumerate(zip(net.weights, net.biases, net.activations, strict=True)):
        parameters = graph.constant(f"weights_{k}", weights), graph.constant(f"biases_{k}", bias)
        if activation == "rbf":
            x = graph.node("RadialBasis", x, *parameters, domain="faultsim")
        else:
            x = graph.activated(graph.node("Gemm", x, *parameters, transB=1), activation)
    if net.output_stage.scales:
        graph.scaled(x, "output", net.output_stage.scale, net.output_stage.shift)
    graph.nodes[-1].output[0] = "output"

    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])]
        for name, width in (("input", net.n_inputs), ("output", net.n_outputs))
    ]
    opset = _OPSET_WITH_GELU if {"gelu", "gelu_tanh"} & set(net.activations) else _OPSET
    standard, radial = [helper.make_opsetid("", opset)], "rbf" in net.activations
    return helper.make_model(
        helper.make_graph(graph.nodes, "network", ends[0], ends[1], graph.constants),
        opset_imports=standard + [helper.make_opsetid("faultsim", 1)] * radial,
        functions=[radial_basis(opset)] * radial,
        ir_version=helper.find_min_ir_version_for(standard),
        producer_name="faultsim",
        producer_version=__version__,
    )


def radial_basis(opset: int = _OPSET) -> onnx.FunctionProto:
    """``exp(-(inverse_width * |x - centre|) ** 2)`` in standard operators, as a function that the file carries."""
    nodes = [
        helper.make_node("Constant", [], ["second"], value_ints=[1]),
        helper.make_node("Constant", [], ["third"], value_ints=[2]),
        helper.make_node("Unsqueeze", ["x", "second"], ["rows"]),
        helper.make_node("Sub", ["rows", "centres"], ["offsets"]),
        helper.make_node("Mul", ["offsets", "offsets"], ["squares"]),
        helper.make_node("ReduceSum", ["squares", "third"], ["distances"], keepdims=0),
        helper.make_node("Mul", ["inverse_widths", "inverse_widths"], ["sharpness"]),
        helper.make_node("Mul", ["distances", "sharpness"], ["spread"]),
        helper.make_node("Neg", ["spread"], ["exponent"]),
        helper.make_node("Exp", ["exponent"], ["y"]),
    ]
    inputs = ["x", "centres", "inverse_widths"]
    return helper.make_function("faultsim", "RadialBasis", inputs, ["y"], nodes, [helper.make_opsetid("", opset)])


class _Graph:
    """Collects nodes and constants; each method returns the name of the value that it adds."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, name: str, values: Floats) -> str:
        """Stored as float32 if that loses nothing; else as float64, which the runtime casts once, as it loads."""
        with np.errstate(over="ignore"):
            single = values.astype(np.float32)
        if (np.isinf(single) & np.isfinite(values)).any():
            raise ModelError(f"{name} is too large for an ONNX graph in float32; save the network as .npz")
        exact = np.array_equal(single, values)
        self.constants.append(onnx.numpy_helper.from_array(single if exact else values, name))
        return name if exact else self.node("Cast", name, to=TensorProto.FLOAT)

    def scaled(self, x: str, stage: str, scale: Floats, shift: Floats) -> str:
        x = self.node("Mul", x, self.constant(f"{stage}_scale", scale))
        return self.node("Add", x, self.constant(f"{stage}_shift", shift))

    def activated(self, z: str, activation: Activation) -> str:
        match activation:
            case "linear":
                return z
            case "leaky_relu" | "elu":
                return self.node("Elu" if activation == "elu" else "LeakyRelu", z, alpha=activation.parameter)
            case "gelu" | "gelu_tanh":
                return self.node("Gelu", z, approximate="none" if activation == "gelu" else "tanh")
            case "silu":
                return self.node("Mul", z, self.node("Sigmoid", z))
            case "gaussian":
                return self.node("Exp", self.node("Neg", self.node("Mul", z, z)))
        return self.node(_OPERATORS[activation], z)
