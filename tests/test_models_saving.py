import numpy as np
import onnx
import onnxruntime
import pytest
from model_files import assert_same_network, draw, refusal

import faultsim as fs
from faultsim.activations import NAMES, OUTPUT_ONLY
from reference import forward


def staged(name="tanh"):
    plain = fs.Network.random([3, 5, 1, 2], ["relu" if name in OUTPUT_ONLY else name, "linear", name], seed=3)
    inputs = fs.InputStage.of(3, low=[-0.5, -np.inf, 0], high=[0.7, 0.1, np.inf], scale=[2, -0.3, 1], shift=0.1)
    outputs = fs.OutputStage.of(2, scale=[3, 0.1], shift=[-1, 0])
    return fs.Network.from_arrays(
        plain.weights, plain.biases, plain.activations, input_stage=inputs, output_stage=outputs
    )


@pytest.mark.parametrize("name", [*NAMES, "leaky_relu(0.2)", "elu(0.7)"])
@pytest.mark.parametrize("stages", [True, False])
def test_onnxruntime_gives_the_same_outputs_and_the_layers_come_back(tmp_path, name, stages):
    net, path = staged(name), tmp_path / "net.onnx"
    net = net if stages else fs.Network.from_arrays(net.weights, net.biases, net.activations)
    net.save(path)
    onnx.checker.check_model(path, full_check=True)
    (outputs,) = onnxruntime.InferenceSession(path).run(["output"], {"input": draw(20, 3)})
    np.testing.assert_allclose(outputs, forward(net, draw(20, 3)), atol=1e-5)
    assert_same_network(fs.load_network(path), net)


def test_radial_and_gelu_layers_in_one_graph(tmp_path):
    net = fs.Network.random([3, 4, 4, 2], ["gelu", "rbf", "linear"])
    net.save(tmp_path / "net.onnx")
    (outputs,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"input": draw(9, 3)})
    np.testing.assert_allclose(outputs, forward(net, draw(9, 3)), atol=1e-5)


def test_a_changed_radial_function_is_not_trusted_for_its_name(tmp_path):
    path = tmp_path / "net.onnx"
    staged("rbf").save(path)
    model = onnx.load(path)
    model.functions[0].node[-1].op_type = "Tanh"
    onnx.save(model, path)
    assert "RadialBasis" in refusal(path)


def test_float32_weights_make_a_plain_graph(tmp_path):
    fs.Network.from_arrays([draw(2, 3)], [draw(2)], ["relu"]).save(tmp_path / "net.onnx")
    assert [node.op_type for node in onnx.load(tmp_path / "net.onnx").graph.node] == ["Gemm", "Relu"]


@pytest.mark.parametrize("name", ["net.npz", "net", "net.v2"])
@pytest.mark.parametrize("activation", ["rbf", f"leaky_relu({1 / 3})"])
def test_the_native_format_keeps_every_bit_under_any_name(tmp_path, name, activation):
    staged(activation).save(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert_same_network(fs.load_network(tmp_path / name), staged(activation))


def test_a_newer_format_is_refused(tmp_path):
    np.savez(tmp_path / "net.npz", faultsim_network=2)
    assert "version 2" in refusal(tmp_path / "net.npz")


@pytest.mark.parametrize("name", ["net.h5", "net.nnet", "net.PT", "net.safetensors"])
def test_another_format_s_suffix_is_refused(tmp_path, name):
    with pytest.raises(fs.InputError, match=r"save as \.onnx"):
        staged().save(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "net.onnx"
    path.write_bytes(b"old")
    with pytest.raises(fs.ModelError, match="too large"):
        fs.Network.from_arrays([[[1e60]]], [[0]], ["linear"]).save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
