"""Trained networks from other people's exporters."""

import io
import zipfile

import h5py
import numpy as np
import onnx
import pytest
from model_files import draw, refusal
from onnx.reference import ReferenceEvaluator
from scipy.special import expit

import faultsim as fs

CHAINS = ["acasxu_1_1", "docking_tanh", "mnist_leakyrelu", "mnist_sigmoid_keras", "nnet_converter", "omlt_logsoftmax"]


@pytest.mark.parametrize("name", CHAINS)
def test_onnx_files_match_onnx_s_own_evaluator(public_data, name):
    path = public_data / "models" / f"{name}.onnx"
    model, net = onnx.load(path), fs.load_network(path)
    # In float64, since the rounding of a float32 run is itself larger than the tolerance.
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor).astype(float), tensor.name))
    (source,) = (value for value in model.graph.input if value.name not in {t.name for t in model.graph.initializer})
    shape = [axis.dim_value or 1 for axis in source.type.tensor_type.shape.dim]
    x = draw(5, net.n_inputs).astype(float) / 4
    expected = [ReferenceEvaluator(model).run(None, {source.name: row.reshape(shape)})[0].ravel() for row in x]
    np.testing.assert_allclose(net(x), expected, rtol=0, atol=1e-5)


def test_the_keras_file_matches_its_onnx_export(public_data):
    first, second = (fs.load_network(public_data / f"models/mnist_sigmoid_keras.{kind}") for kind in ("h5", "onnx"))
    np.testing.assert_allclose(first(draw(9, 28, 28)), second(draw(9, 28, 28)), rtol=0, atol=1e-5)


def test_the_two_acas_xu_files_match(public_data):
    physical, normalised = (fs.load_network(public_data / f"models/acasxu_1_1.{kind}") for kind in ("nnet", "onnx"))
    low, high, means, ranges = (
        np.array(line.rstrip(",").split(","), float)
        for line in (public_data / "models/acasxu_1_1.nnet").read_text().splitlines()[6:10]
    )
    x = np.random.default_rng(0).uniform(low, high, (200, 5))
    expected = normalised((x - means[:5]) / ranges[:5])
    np.testing.assert_allclose((physical(x) - means[5]) / ranges[5], expected, rtol=0, atol=1e-5)


def test_the_keras_3_file(public_data):
    path, x = public_data / "models/omlt_sigmoid_softplus.keras", 5 * draw(9, 1)
    with zipfile.ZipFile(path) as archive, h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as file:
        w1, b1, w2, b2 = (file[f"layers/{layer}/vars/{k}"][()] for layer in ("dense", "dense_1") for k in (0, 1))
    np.testing.assert_allclose(fs.load_network(path)(x), np.logaddexp(0, expit(x @ w1 + b1) @ w2 + b2), atol=1e-5)


def test_the_graph_with_two_inputs_is_refused(public_data):
    assert "2 inputs" in refusal(public_data / "models/nonchain_multi_io.onnx")
