""".nnet, Keras and weight files, and the choice of reader."""

import io
import pickle
import re
import zipfile

import h5py
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from model_files import NNET, assert_same_network, draw, keras_config, keras_outputs, refusal, write_h5, write_keras

import faultsim as fs
from reference import forward


def nnet(folder, text=NNET):
    (folder / "net.nnet").write_bytes(text.encode())
    return folder / "net.nnet"


def npz(folder, *unnamed, **arrays):
    np.savez(folder / "weights.npz", *unnamed, **arrays)
    return folder / "weights.npz"


def test_nnet_takes_physical_units_and_clips_them(tmp_path):
    x = np.array([[3.0, 20.0], [-9.0, 400.0]])
    scaled = (np.array([[3.0, 20.0], [-1.0, 100.0]]) - [2, 50]) / [6, 100]
    hidden = np.maximum(scaled @ [[0.5, 2, -1.5], [-1.25, 0.75, 1]] + [0.1, 0.2, -0.3], 0)
    expected = (hidden @ [[1, 0.25], [-2, 1.5], [0.5, -1]] + [0.4, -0.625]) * 3 + 7.5
    np.testing.assert_allclose(fs.load_network(nnet(tmp_path))(x), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + NNET.replace("\n", "\r\n"),
        NNET.replace(",\n", "\n").rstrip(),
        NNET.replace(",", ", ").replace("\n", "\n\n"),
        NNET.replace("2,3,2,\n", "2,3,2,2,7, // sizes\n// more\n"),
    ],
)
def test_nnet_as_people_save_it(tmp_path, text):
    assert_same_network(fs.load_network(nnet(tmp_path, text)), fs.load_network(nnet(tmp_path)))


def test_nnet_bare_zeros_mean_no_normalisation(tmp_path):
    lines = NNET.splitlines(keepends=True)
    net = fs.load_network(nnet(tmp_path, "".join([*lines[:4], "0\n0,\n0\n0\n", *lines[8:]])))
    assert not (net.input_stage.clips or net.input_stage.scales or net.output_stage.scales)


def test_nnet_means_of_0_and_ranges_of_1_may_omit_the_output_s(tmp_path):
    net = fs.load_network(nnet(tmp_path, NNET.replace("2.0,50.0,7.5", "0,0").replace("6.0,100.0,3.0", "1,1")))
    assert net.input_stage.clips
    assert not (net.input_stage.scales or net.output_stage.scales)


def test_nnet_with_one_input_may_have_a_limit_of_zero(tmp_path):
    net = fs.load_network(nnet(tmp_path, "1,1,1,1\n1,1\n0\n0\n5\n0,0\n1,1\n2\n1\n"))
    np.testing.assert_equal(net([[-3.0], [9.0]]), [[1], [11]])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (NNET[:-3], "cut short"),
        (NNET[:-8], "ends within the biases of layer 2"),
        (NNET + "1.0,\n", "line 19 comes after"),
        (NNET.replace("0.75", "abc"), "line 10"),
        (NNET.replace("2.0,50.0,7.5", "2.0,50.0"), "line 7 has 2 values"),
        (NNET.replace("6.0,100.0,3.0", "6.0,0,3.0"), "range of 0"),
        (NNET.replace("2,3,2,\n", "2,3,\n"), "need 3"),
        (NNET.replace("2,2,2,3", "2,5,2,3"), "disagree on the number of inputs"),
        (NNET.replace("0.5,-1.25,\n2.0,", "0.5,\n-1.25,2.0,"), "line 9"),
        ("", "header"),
    ],
)
def test_nnet_refusals(tmp_path, text, reason):
    assert reason in refusal(nnet(tmp_path, text))


def test_nnet_header_sizes_are_limited(tmp_path):
    assert "header" in refusal(nnet(tmp_path, NNET.replace("2,3,2,\n", "2,3000000000,2,\n")), fs.LimitError)


@pytest.mark.parametrize("write", [write_h5, write_keras, lambda p: write_keras(p, "_layer_checkpoint_dependencies")])
def test_keras_files_are_known_by_their_content(tmp_path, write):
    np.testing.assert_allclose(
        forward(fs.load_network(write(tmp_path / "m")), draw(5, 4)), keras_outputs(draw(5, 4)), atol=1e-6
    )


def test_keras_2_functional_models_must_be_chains(tmp_path):
    config = keras_config() | {"class_name": "Model"}
    layers = config["config"]["layers"]
    layers.insert(0, {"class_name": "InputLayer", "config": {"name": "in", "batch_input_shape": [None, 4]}})
    for before, layer in zip(["in", "hidden", "drop"], layers[1:], strict=True):
        layer["inbound_nodes"] = [[[before, 0, 0, {}]]]
    config["config"]["output_layers"] = [["last", 0, 0]]
    assert fs.load_network(write_h5(tmp_path / "m.h5", config)).sizes == (4, 3, 2)
    layers[2]["inbound_nodes"][0][0][3]["training"] = True
    assert "'drop' (Dropout): it is called with training=True" in refusal(write_h5(tmp_path / "m.h5", config))
    layers[2]["inbound_nodes"] = [[["in", 0, 0, {}]]]
    assert "'drop' (Dropout): it does not take just" in refusal(write_h5(tmp_path / "m.h5", config))


@pytest.mark.parametrize("change", [{"class_name": "Lambda"}, {"module": "mine"}])
def test_unknown_keras_layers_are_refused(tmp_path, change):
    config = keras_config()
    config["config"]["layers"][1] |= change
    assert "layer 'drop'" in refusal(write_h5(tmp_path / "m.h5", config))


def test_keras_weights_alone_are_refused(tmp_path):
    with h5py.File(write_h5(tmp_path / "m.h5"), "a") as file:
        del file.attrs["model_config"]
    assert "only weights" in refusal(tmp_path / "m.h5")


@pytest.mark.parametrize("kind", ["link", "storage", "virtual", "huge", "unwritten"])
def test_hdf5_arrays_must_be_in_the_file_and_within_limits(tmp_path, kind):
    other, name = str(write_h5(tmp_path / "other.h5")), "model_weights/hidden/hidden_7/kernel:0"
    with h5py.File(write_h5(tmp_path / "m.h5"), "a") as file:
        del file[name]
        if kind == "link":
            file[name] = h5py.ExternalLink(other, name)
        elif kind == "storage":
            file.create_dataset(name, (4, 3), "f4", external=[(other, 0, 48)])
        elif kind == "virtual":
            layout = h5py.VirtualLayout((4, 3), "f4")
            layout[:] = h5py.VirtualSource(other, name, (4, 3))
            file.create_virtual_dataset(name, layout)
        else:
            file.create_dataset(name, (4, 10**11 if kind == "huge" else 3), "f4", compression="gzip")
    reason = {"huge": "limit", "unwritten": "no plain numbers"}.get(kind, "outside the file")
    assert reason in refusal(tmp_path / "m.h5", fs.InputError)


@pytest.mark.parametrize(
    "names", ["w{} b{}", "W_{} B_{}", "layers.{}.weight layers.{}.bias", "dense_{}/kernel:0 dense_{}/bias:0"]
)
@pytest.mark.parametrize("transposed", [False, True])
def test_layer_numbers_sort_naturally_and_shapes_settle_the_orientation(tmp_path, names, transposed):
    net = fs.Network.random([2, *[3] * 11, 1], "tanh")
    arrays = {}
    for k in reversed(range(12)):
        matrix, bias = names.format(k, k).split()
        arrays |= {matrix: net.weights[k].T if transposed else net.weights[k], bias: net.biases[k]}
    assert_same_network(fs.load_network(npz(tmp_path, **arrays), activations=["tanh"] * 12), net)


def test_unnamed_arrays(tmp_path):
    path = npz(tmp_path, draw(4, 3), draw(3), draw(3, 2), draw(2))
    np.testing.assert_allclose(
        fs.load_network(path, activations="tanh, linear")(draw(5, 4)), keras_outputs(draw(5, 4)), atol=1e-6
    )


@pytest.mark.parametrize("activations", [None, "relu", ["relu"] * 3])
def test_activations_are_never_guessed(tmp_path, activations):
    path = npz(tmp_path, w0=draw(3, 4), w1=draw(2, 3))
    assert "4-3-2 network; give activations" in refusal(path, activations=activations)


def test_square_matrices_need_an_orientation_unless_their_names_give_it(tmp_path):
    path, options = npz(tmp_path, w=draw(3, 3), b=draw(3)), {"activations": "relu"}
    assert "orientation" in refusal(path, **options)
    np.testing.assert_equal(fs.load_network(path, orientation="in_out", **options).weights[0], draw(3, 3).T)
    for name, expected in (("fc.weight", draw(3, 3)), ("fc/kernel", draw(3, 3).T)):
        np.testing.assert_equal(fs.load_network(npz(tmp_path, **{name: draw(3, 3)}), **options).weights[0], expected)


def test_unnumbered_layers_are_ordered_by_their_shapes_or_by_the_user(tmp_path):
    options = {"activations": ["relu", "linear"]}
    path = npz(tmp_path, **{"head.weight": draw(2, 3), "stem.weight": draw(3, 4)})
    assert fs.load_network(path, **options).sizes == (4, 3, 2)
    path = npz(tmp_path, **{"decode.weight": draw(4, 3), "encode.weight": draw(3, 4)})
    assert "matrices=" in refusal(path, **options)
    assert "each matrix once" in refusal(path, matrices=["encode"], **options)
    assert fs.load_network(path, matrices=["encode", "decode.weight"], **options).sizes == (4, 3, 4)


@pytest.mark.parametrize("extra", ["bn.running_mean", "norm.weight", "other.bias"])
def test_no_array_is_skipped(tmp_path, extra):
    assert repr(extra) in refusal(npz(tmp_path, **{"fc.weight": draw(3, 4), extra: draw(3)}), activations="relu")


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
def test_safetensors(tmp_path, dtype):
    arrays = {"0.weight": draw(3, 4).astype(dtype), "0.bias": draw(3).astype(dtype)}
    safetensors.numpy.save_file(arrays, tmp_path / "m.safetensors")
    net = fs.load_network(tmp_path / "m.safetensors", activations=["leaky_relu(0.2)"])
    np.testing.assert_equal(net.weights + net.biases, tuple(array.astype(float) for array in arrays.values()))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["m.pkl", "m.pth", "m.bin", "zipped.pt", "objects.npz"])
def test_nothing_is_unpickled(tmp_path, name):
    trap, path = Trap(tmp_path / "sprung"), tmp_path / name
    if name == "objects.npz":
        np.savez(path, w=np.array([trap]))
    elif name == "zipped.pt":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("archive/data.pkl", pickle.dumps(trap))
    else:
        path.write_bytes(pickle.dumps(trap))
    assert re.search("pickle.*never opened; (.*torch.onnx.export|save each)", refusal(path))
    assert not trap.path.exists()


@pytest.mark.parametrize(("shape", "reason"), [((10**6, 10**6), "limit"), ((1000, 1000), "not the size")])
def test_an_array_header_cannot_claim_memory(tmp_path, shape, reason):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as archive:
        archive.writestr("w.npy", header.getvalue())
    assert reason in refusal(tmp_path / "m.npz", fs.InputError)


@pytest.mark.parametrize(
    ("member", "size"), [("w.npy", 2**40), ("config.json", 2**30), ("model.weights.h5", 2**32 - 9)]
)
def test_an_archive_that_unpacks_too_large_is_not_unpacked(tmp_path, member, size):
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
        for name in ("w.npy", "config.json", "model.weights.h5"):
            archive.writestr(name, "{}" * 9)
        archive.getinfo(member).file_size = size
    assert "limit" in refusal(tmp_path / "m.zip", fs.LimitError)


def test_a_huge_file_is_not_read(tmp_path):
    with (tmp_path / "m.onnx").open("wb") as file:
        file.truncate(5 * 2**30)
    assert "bytes" in refusal(tmp_path / "m.onnx", fs.LimitError)


def test_what_is_not_a_model(tmp_path):
    (tmp_path / "table.csv").write_text("1,2\n")
    assert "no such file" in refusal(tmp_path / "absent\n.onnx")
    assert "not a file" in refusal(tmp_path)
    assert "format is unknown" in refusal(tmp_path / "table.csv")
    assert "not a model" in refusal({"weights": []})


def test_options_that_do_not_apply_are_refused(tmp_path):
    assert "records its own activations" in refusal(nnet(tmp_path), activations="tanh,linear")
    assert "no logits" in refusal(fs.Network.random([2, 2], "tanh"), logits=True)
    assert "takes 2 values" in refusal(nnet(tmp_path), input_shape=(3, 3))
