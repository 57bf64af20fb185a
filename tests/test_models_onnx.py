"""ONNX graphs made with onnx.helper, against onnxruntime."""

import itertools
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from model_files import Graph, draw, refusal
from onnx import TensorProto, numpy_helper

import faultsim as fs
from reference import forward, levels


def check(graph, folder, *outputs, batch_axis=0, tolerance=1e-5):
    path = graph.save(folder, *outputs)
    net = fs.load_network(path)
    x = 3 * draw(*(size if isinstance(size, int) else 7 for size in graph.shape), seed=1).astype(graph.dtype)
    results = onnxruntime.InferenceSession(path).run(None, {"x": x})
    if batch_axis:
        x, results = x.T, [result.T for result in results]
    rows = 1 if batch_axis is None else len(x)
    expected = np.hstack([result.reshape(rows, -1) for result in results])
    np.testing.assert_allclose(forward(net, x.reshape(rows, -1)), expected, rtol=tolerance, atol=tolerance)
    return net


def batch_norm(graph, x, width):
    return graph.BatchNormalization(x, draw(width, seed=2), draw(width, seed=3), draw(width, seed=4), draw(width) + 1.5)


@pytest.mark.parametrize(("trans_a", "trans_b", "weight_left"), list(itertools.product([0, 1], repeat=3)))
def test_gemm_in_every_arrangement(tmp_path, trans_a, trans_b, weight_left):
    columns = (not trans_b) if weight_left else trans_a
    graph = Graph((4, "N") if columns else ("N", 4))
    settings = {"transA": trans_a, "transB": trans_b, "alpha": 0.7, "beta": -1.5}
    if weight_left:
        graph.Transpose(graph.Gemm(draw(4, 3) if trans_a else draw(3, 4), "x", draw(3, 1), **settings))
    else:
        graph.Gemm("x", draw(3, 4) if trans_b else draw(4, 3), draw(1, 3), **settings)
    if columns:
        graph.Transpose(graph.nodes[-1].output[0])
    assert check(graph, tmp_path, batch_axis=int(columns)).sizes == (4, 3)


def test_opset_6_with_broadcast_attributes_and_a_rank_4_gemm(tmp_path):
    graph = Graph((1, 2, 1, 2), opset=6)
    centred = graph.Sub("x", draw(2), broadcast=1, axis=1)
    graph.Gemm(centred, draw(3, 4), draw(3), transB=1, broadcast=1)
    x = draw(5, 2, 1, 2)
    expected = (x - draw(2)[:, None, None]).reshape(5, 4) @ draw(3, 4).T + draw(3)
    np.testing.assert_allclose(fs.load_network(graph.save(tmp_path))(x), expected, atol=1e-6)


@pytest.mark.parametrize("opset", [7, 11, 13, 18, 21])
def test_every_stored_matrix_is_a_layer(tmp_path, opset):
    graph = Graph(opset=opset)
    hidden = graph.Add(draw(1, 5), graph.MatMul(graph.MatMul("x", draw(4, 4)), draw(4, 5)))
    graph.Softmax(graph.MatMul(graph.Dropout(graph.Identity(graph.Relu(hidden))), draw(5, 2)))
    net = check(graph, tmp_path)
    assert net.activations == ("linear", "relu", "softmax")
    np.testing.assert_equal(net.weights, (draw(4, 4).T, draw(4, 5).T, draw(5, 2).T))
    np.testing.assert_equal(net.biases, (np.zeros(4), draw(1, 5)[0], np.zeros(2)))


def test_the_newest_opset(tmp_path):
    graph = Graph(opset=onnx.defs.onnx_opset_version())
    graph.Swish(graph.dense("x", 4, 3))
    assert fs.load_network(graph.save(tmp_path)).activations == ("silu",)


@pytest.mark.parametrize("shape", [(4,), (4, 1)])
def test_no_batch_axis_and_the_weight_on_the_left(tmp_path, shape):
    graph = Graph(shape)
    hidden = graph.Tanh(graph.Add(graph.MatMul(draw(3, 4), "x"), draw(3, *shape[1:])))
    graph.MatMul(draw(2, 3), hidden)
    assert check(graph, tmp_path, batch_axis=None).sizes == (4, 3, 2)


def test_a_vector_as_the_last_weights(tmp_path):
    graph = Graph()
    graph.MatMul(graph.Relu(graph.dense("x", 4, 3)), draw(3))
    assert check(graph, tmp_path).sizes == (4, 3, 1)


def test_scaling_stays_outside_the_weights(tmp_path):
    graph = Graph()
    mean = graph.Constant(value=numpy_helper.from_array(draw(4)))
    x = graph.Scaler(graph.Cast("x", to=TensorProto.FLOAT), offset=[1.0], scale=[0.5], domain="ai.onnx.ml")
    x = graph.Clip(graph.Div(graph.Sub(mean, x), draw(4, seed=5) + 2), -0.2, 0.6)
    graph.Add(graph.Mul(graph.dense(graph.Mul(x, 3.0), 4, 2), draw(2, seed=6)), 10.0)
    net = check(graph, tmp_path)
    np.testing.assert_equal((net.weights, net.biases), ((draw(2, 4),), (draw(2),)))
    assert net.input_stage.clips
    np.testing.assert_equal(vars(net.output_stage), {"scale": draw(2, seed=6), "shift": [10, 10]})


@pytest.mark.parametrize("batch", ["N", 1, 2, 6, 1000])
@pytest.mark.parametrize("sample", [(6, 1), (2, 3), (1, 1, 6)])
def test_flattening_with_any_batch_size(tmp_path, batch, sample):
    graph = Graph((batch, *sample))
    rows = graph.Reshape("x", [-1 if batch == "N" else batch, 6])
    hidden = graph.Reshape(graph.Sigmoid(graph.dense(rows, 6, 6)), [0, 2, -1])
    graph.Reshape(graph.dense(graph.Flatten(hidden), 6, 2), [-1, 1])
    assert check(graph, tmp_path).sizes == (6, 6, 2)


def test_a_huge_fixed_batch_costs_nothing(tmp_path):
    graph = Graph((2**40, 2, 2))
    graph.dense(graph.Reshape("x", [2**40, -1]), 4, 3)
    assert fs.load_network(graph.save(tmp_path)).sizes == (4, 3)


def test_a_symbolic_batch_with_a_reshape_for_one_sample(tmp_path):
    graph = Graph(("N", 2, 2))
    graph.dense(graph.Reshape("x", [1, -1]), 4, 3)
    assert fs.load_network(graph.save(tmp_path)).sizes == (4, 3)


def test_a_bias_repeated_for_a_fixed_batch(tmp_path):
    graph = Graph((5, 4))
    graph.Gemm("x", draw(4, 3), np.tile(draw(3), (5, 1)))
    check(graph, tmp_path)


def test_a_computed_shape_and_a_transposed_image(tmp_path):
    graph = Graph(("N", 2, 3, 2))
    image = graph.Transpose(graph.Sub("x", draw(2, 1, 1)), perm=[0, 2, 3, 1])
    batch = graph.Unsqueeze(graph.Gather(graph.Shape(image), 0), [0])
    width = graph.ReduceProd(graph.Slice(graph.Shape(image), [1], [4]))
    graph.dense(graph.Reshape(image, graph.Concat(batch, width, axis=0)), 12, 3)
    check(graph, tmp_path)


def test_an_open_width_is_the_first_matrix_s(tmp_path):
    graph = Graph((None, None))
    graph.dense("x", 4, 3)
    assert fs.load_network(graph.save(tmp_path)).sizes == (4, 3)


def test_an_open_image_shape_must_be_given(tmp_path):
    graph = Graph(("N", "H", "W"))
    graph.dense(graph.Flatten("x"), 6, 3)
    assert "input_shape" in refusal(graph.save(tmp_path))
    assert fs.load_network(graph.save(tmp_path), input_shape=(2, 3)).sizes == (6, 3)


def test_a_convolution_that_covers_its_input(tmp_path):
    graph = Graph(("N", 2, 3, 3))
    hidden = graph.Relu(graph.Conv("x", draw(5, 2, 3, 3), draw(5)))
    graph.Flatten(graph.Conv(hidden, draw(2, 5, 1, 1), auto_pad="SAME_UPPER"))
    assert check(graph, tmp_path).sizes == (18, 5, 2)


WRAPPINGS = {
    "bare": lambda g, x: batch_norm(g, x, 5),
    "unsqueezed": lambda g, x: g.Squeeze(batch_norm(g, g.Unsqueeze(x, [2]), 5), [2]),
    "transposed": lambda g, x: g.Transpose(g.Transpose(batch_norm(g, g.Transpose(g.Transpose(x)), 5))),
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize("before", [True, False])
def test_batch_normalisation_leaves_each_neuron_s_output(tmp_path, wrapping, before):
    graph, normalise = Graph(), WRAPPINGS[wrapping]
    z = graph.dense("x", 4, 5)
    neurons = graph.Tanh(normalise(graph, z) if before else z)
    graph.dense(neurons if before else normalise(graph, neurons), 5, 2)
    net = check(graph, tmp_path)
    (expected,) = onnxruntime.InferenceSession(graph.save(tmp_path, neurons)).run(None, {"x": draw(6, 4)})
    np.testing.assert_allclose(levels(net, draw(6, 4))[1], expected, atol=1e-5)


def test_batch_normalisation_between_transposes_of_column_vectors(tmp_path):
    graph = Graph((4, 1))
    z = graph.Transpose(batch_norm(graph, graph.Transpose(graph.MatMul(draw(5, 4), "x")), 5))
    batch_norm(graph, graph.Transpose(graph.Relu(z)), 5)
    assert check(graph, tmp_path, batch_axis=None).output_stage.scales


SPELLINGS = [
    ("leaky_relu(0.3)", lambda g, z: g.LeakyRelu(z, alpha=0.3)),
    ("leaky_relu(0.01)", lambda g, z: g.LeakyRelu(z)),
    ("leaky_relu(0.25)", lambda g, z: g.PRelu(z, [0.25])),
    ("leaky_relu(0.1)", lambda g, z: g.Max(z, g.Mul(z, 0.1))),
    ("relu", lambda g, z: g.Clip(z, 0.0)),
    ("relu", lambda g, z: g.Relu(g.Relu(z))),
    ("elu(0.5)", lambda g, z: g.Elu(z, alpha=0.5)),
    ("elu(1.6732632)", lambda g, z: g.Selu(z)),
    ("softplus", lambda g, z: g.Where(g.Greater(z, 20.0), z, g.Softplus(z))),
    ("sigmoid", lambda g, z: g.Div(1.0, g.Add(1.0, g.Exp(g.Neg(z))))),
    ("silu", lambda g, z: g.Mul(g.Sigmoid(z), z)),
    ("silu", lambda g, z: g.Sub(g.Mul(g.Mul(g.Sigmoid(z), z), 3.0), 2.0)),
    ("gelu", lambda g, z: g.Mul(g.Mul(z, g.Add(g.Erf(g.Div(z, 2**0.5)), 1.0)), 0.5)),
    ("gelu_tanh", lambda g, z: g.Gelu(z, approximate="tanh")),
    ("gaussian", lambda g, z: g.Exp(g.Neg(g.Pow(z, 2.0)))),
    ("log_softmax", lambda g, z: g.Log(g.Softmax(z))),
]


@pytest.mark.parametrize(("name", "spell"), SPELLINGS)
def test_activations_however_they_are_spelled(tmp_path, name, spell):
    graph = Graph(opset=20)
    spell(graph, graph.dense("x", 4, 5))
    net = check(graph, tmp_path)
    assert net.activations[0].spelling == name
    np.testing.assert_equal(net.weights[0], draw(5, 4))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 2e-2), (np.float64, 1e-13)])
def test_other_float_types(tmp_path, dtype, tolerance):
    graph = Graph(dtype=dtype)
    graph.dense(graph.Relu(graph.Gemm("x", draw(4, 3).astype(float) / 3)), 3, 2)
    check(graph, tmp_path, tolerance=tolerance)


def test_selected_inputs_and_several_outputs_of_one_layer(tmp_path):
    graph = Graph()
    z = graph.dense(graph.Gather("x", [3, 0], axis=1), 2, 3)
    net = check(graph, tmp_path, graph.Slice(z, [2], [3], [1]), graph.Slice(z, [0], [2], [1]))
    assert net.sizes == (4, 3)


def test_a_label_alone_needs_logits(tmp_path):
    graph = Graph()
    graph.ArgMax(graph.Softmax(graph.dense("x", 4, 3)), axis=1)
    assert "logits=True" in refusal(graph.save(tmp_path))
    net = fs.load_network(graph.save(tmp_path), logits=True)
    np.testing.assert_allclose(net(draw(2, 4)), draw(2, 4) @ draw(3, 4).T + draw(3), atol=1e-6)


def test_initializers_listed_as_inputs_and_a_second_real_input(tmp_path):
    graph = Graph()
    graph.dense("x", 4, 3)
    model, path = graph.model(), tmp_path / "listed.onnx"
    listed = [onnx.helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in graph.stored]
    model.graph.input.extend(listed)
    onnx.save(model, path)
    assert fs.load_network(path).sizes == (4, 3)
    del model.graph.initializer[1]
    onnx.save(model, path)
    assert "2 inputs ('x', 'stored1')" in refusal(path)


REFUSED = [
    ("'add2'.*skip connection", lambda g: g.Add("x", g.Relu(g.dense("x", 4, 4)))),
    ("'concat1'.*branches", lambda g: g.Concat("x", g.dense("x", 4, 4), axis=1)),
    ("'sin1'.*not supported", lambda g: g.Sin(g.dense("x", 4, 4))),
    ("'clip1'.*not one of the activations", lambda g: g.dense(g.Clip(g.dense("x", 4, 4), 0.0, 6.0), 4, 2)),
    ("'tanh2'.*not one of the activations", lambda g: g.Tanh(g.Relu(g.dense("x", 4, 4)))),
    ("'tanh0'", lambda g: g.dense(g.Tanh("x"), 4, 4)),
    ("'prelu1'.*differs among", lambda g: g.PRelu(g.dense("x", 4, 4), draw(4))),
    ("'gemm2'.*follows a softmax", lambda g: g.dense(g.Softmax(g.dense("x", 4, 4)), 4, 2)),
    ("'softmax1'.*mixes the samples", lambda g: g.Softmax(g.dense("x", 4, 4), axis=0)),
    ("'softmax1'.*mixes the samples", lambda g: g.Softmax(g.dense("x", 4, 1), axis=0)),
    ("'gather1'.*among the samples", lambda g: g.Gather(g.dense("x", 4, 4), [1, 0])),
    ("'slice1'.*among the samples", lambda g: g.Slice(g.dense("x", 4, 4), [0], [2], [0])),
    ("'softmax2'.*parts of a sample", lambda g: g.Softmax(g.Reshape(g.dense("x", 4, 4), [-1, 2, 2]))),
    ("'matmul1'.*shares its weights", lambda g: g.MatMul(g.Reshape("x", [-1, 2, 2]), draw(2, 3))),
    ("'conv1'.*true convolution", lambda g: g.Conv(g.Reshape("x", [-1, 1, 4]), draw(2, 1, 3))),
    ("'conv1'.*true convolution", lambda g: g.Conv(g.Reshape("x", [-1, 1, 4]), draw(2, 1, 4), pads=[1, 1])),
    ("'dropout1'.*at random", lambda g: g.Dropout(g.dense("x", 4, 4), 0.5, True)),
    ("'gemm0'.*do not fit", lambda g: g.dense("x", 5, 4)),
    ("label or a rounded value", lambda g: g.dense(g.Cast(g.Cast("x", to=TensorProto.INT64), to=1), 4, 4)),
    ("no dense layer", lambda g: g.Mul("x", 2.0)),
    ("NaN", lambda g: g.MatMul("x", np.full((4, 2), np.nan))),
]


@pytest.mark.parametrize(("reason", "build"), REFUSED)
def test_refusals_name_the_node_and_the_reason(tmp_path, reason, build):
    graph = Graph()
    build(graph)
    with pytest.raises(fs.ModelError, match=reason):
        fs.load_network(graph.save(tmp_path))


@pytest.mark.parametrize(
    "build",
    [
        lambda g: g.ConstantOfShape([10**6, 10**6]),
        lambda g: g.Add(g.ConstantOfShape([10**6, 1]), g.ConstantOfShape([1, 10**6])),
        lambda g: g.Gather(g.ConstantOfShape([1, 10**6]), g.Expand(0, [10**6])),
    ],
)
def test_a_small_file_cannot_compute_a_huge_constant(tmp_path, build):
    graph = Graph()
    graph.MatMul("x", build(graph))
    assert "limit" in refusal(graph.save(tmp_path), fs.LimitError)


def test_declared_sizes_are_limited(tmp_path):
    graph = Graph(("N", 10**6, 10**6))
    graph.dense("x", 4, 3)
    assert "input" in refusal(graph.save(tmp_path), fs.LimitError)
    graph.stored[0].dims[0] = 10**12
    assert "stored values" in refusal(graph.save(tmp_path), fs.LimitError)


@pytest.fixture
def external(tmp_path):
    graph = Graph()
    graph.dense("x", 4, 3)
    path = tmp_path / "inner" / "model.onnx"
    path.parent.mkdir()
    onnx.save(graph.model(), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def test_external_weights(external):
    np.testing.assert_equal(fs.load_network(external).weights[0], draw(3, 4))
    weights = external.with_name("weights.bin")
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "does not hold all" in refusal(external)
    weights.unlink()
    assert "'weights.bin' is missing" in refusal(external)


@pytest.mark.parametrize("route", ["parent", "absolute", "link"])
def test_external_weights_may_not_leave_the_folder(external, tmp_path, route):
    outside = external.with_name("weights.bin").rename(tmp_path / "weights.bin")
    external.with_name("link.bin").symlink_to(outside)
    model = onnx.load(external, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = {"parent": "../weights.bin", "absolute": str(outside), "link": "link.bin"}[
            route
        ]
    external.write_bytes(model.SerializeToString())
    assert "outside the model's folder" in refusal(external)


def test_reading_onnx_imports_no_other_heavy_library(external):
    heavy = "{'pandas', 'h5py', 'torch', 'sklearn', 'matplotlib', 'scipy.stats'}"
    code = f"import sys, faultsim; faultsim.load_network(sys.argv[1]); print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, external], text=True).strip() == "set()"
