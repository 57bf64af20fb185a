"""Small model files for the readers' tests, made without the product."""

import io
import json
import zipfile

import h5py
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import faultsim as fs


def draw(*shape, seed=0):
    """Float32 values that are the same for the same arguments."""
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


def refusal(source, error=fs.ModelError, **options):
    with pytest.raises(error) as caught:
        fs.load_network(source, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def assert_same_network(found, expected):
    assert [name.spelling for name in found.activations] == [name.spelling for name in expected.activations]
    np.testing.assert_equal(found.weights + found.biases, expected.weights + expected.biases)
    np.testing.assert_equal(vars(found.input_stage), vars(expected.input_stage))
    np.testing.assert_equal(vars(found.output_stage), vars(expected.output_stage))


class Graph:
    """``graph.Relu(graph.MatMul("x", array))``: arrays become initializers, and each call gives its output's name."""

    def __init__(self, shape=("N", 4), opset=17, dtype=np.float32):
        self.shape, self.opset, self.dtype = shape, opset, np.dtype(dtype)
        self.nodes, self.stored = [], []

    def __getattr__(self, operator):
        def add(*inputs, **attributes):
            name = f"{operator.lower()}{len(self.nodes)}"
            self.nodes.append(helper.make_node(operator, [self.name(v) for v in inputs], [name], name, **attributes))
            return name

        return add

    def name(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        name = f"stored{len(self.stored)}"
        self.stored.append(
            numpy_helper.from_array(array.astype(self.dtype) if array.dtype.kind == "f" else array, name)
        )
        return name

    def dense(self, x, n_in, n_out):
        return self.Gemm(x, draw(n_out, n_in), draw(n_out), transB=1)

    def model(self, *outputs):
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        ends = [helper.make_empty_tensor_value_info(name) for name in outputs or self.nodes[-1].output]
        graph = helper.make_graph(
            self.nodes, "g", [helper.make_tensor_value_info("x", kind, self.shape)], ends, self.stored
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("ai.onnx.ml", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def save(self, folder, *outputs):
        onnx.save(self.model(*outputs), folder / "model.onnx")
        return folder / "model.onnx"


NNET = """// Two inputs, three hidden neurons, two outputs.
2,2,2,3,
2,3,2,
0,
-1.0,0.0,
5.0,100.0,
2.0,50.0,7.5,
6.0,100.0,3.0,
0.5,-1.25,
2.0,0.75,
-1.5,1.0,
0.1,
0.2,
-0.3,
1.0,-2.0,0.5,
0.25,1.5,-1.0,
0.4,
-0.625,
"""

KERAS_ARRAYS = {"hidden": [draw(4, 3), draw(3)], "last": [draw(3, 2), draw(2)]}


def keras_outputs(x):
    (w1, b1), (w2, b2) = KERAS_ARRAYS.values()
    return np.tanh(x @ w1 + b1) @ w2 + b2


def keras_config():
    first = {"name": "hidden", "activation": "tanh", "batch_input_shape": [None, 4]}
    layers = [("Dense", first), ("Dropout", {"name": "drop"}), ("Dense", {"name": "last", "activation": "linear"})]
    return {"class_name": "Sequential", "config": {"layers": [{"class_name": k, "config": c} for k, c in layers]}}


def write_h5(path, config=None):
    """As Keras 2 does, with inner groups that are not named as their layers."""
    with h5py.File(path, "w") as file:
        file.attrs["model_config"] = json.dumps(config or keras_config())
        for layer, arrays in KERAS_ARRAYS.items():
            group = file.create_group(f"model_weights/{layer}")
            names = [f"{layer}_7/kernel:0", f"{layer}_7/bias:0"]
            group.attrs["weight_names"] = np.array(names, "S")
            group.update(zip(names, arrays, strict=True))
    return path


def write_keras(path, folder="layers"):
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        for group, arrays in zip(["dense", "dense_1"], KERAS_ARRAYS.values(), strict=True):
            file.update({f"{folder}/{group}/vars/{k}": array for k, array in enumerate(arrays)})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo("config.json"), json.dumps(keras_config()))
        archive.writestr(zipfile.ZipInfo("model.weights.h5"), content.getvalue())
    return path
