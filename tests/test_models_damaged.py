"""Whatever happens to a file, loading gives a network or one line, and never another network for a file cut short."""

import numpy as np
import pytest
import safetensors.numpy
from model_files import NNET, assert_same_network, draw, refusal, write_h5, write_keras

import faultsim as fs
from faultsim.readers import h5_attributes

NET = fs.Network.random([3, 4, 3, 2], ["silu", "rbf", "softmax"])
ARRAYS = {"0.weight": draw(3, 4), "0.bias": draw(3)}
WRITERS = {
    "net.onnx": NET.save,
    "native.npz": NET.save,
    "net.nnet": lambda path: path.write_text(NNET),
    "net.h5": write_h5,
    "net.keras": write_keras,
    "weights.npz": lambda path: np.savez_compressed(path, **ARRAYS),
    "weights.safetensors": lambda path: safetensors.numpy.save_file(ARRAYS, path),
}
CHECKSUMMED = ("native.npz", "net.keras", "weights.npz")


def trials(path):
    return 6 if path.suffix == ".h5" else 150  # Each .h5 file takes a process of its own.


def attempt(path, content):
    path.write_bytes(content)
    try:
        return fs.load_network(path, activations="relu" if path.stem == "weights" else None)
    except fs.InputError as error:
        assert str(error).isprintable()
        assert path.name in str(error)
        return None


@pytest.fixture(params=WRITERS)
def path(request, tmp_path):
    WRITERS[request.param](tmp_path / request.param)
    return tmp_path / request.param


def test_a_file_cut_short_is_refused_or_whole(path):
    content = path.read_bytes()
    whole = attempt(path, content)
    assert whole
    lengths = [len(content) - 1, 0, *np.random.default_rng(1).integers(len(content), size=100), *range(-30, 0)]
    for length in lengths[: trials(path)]:
        if net := attempt(path, content[:length]):
            assert_same_network(net, whole)


@pytest.mark.filterwarnings("error")
def test_changed_bytes_give_a_network_or_one_line(path):
    content, rng = path.read_bytes(), np.random.default_rng(2)
    changes = 1 + len(content) // 700
    whole, refused = attempt(path, content), 0
    for _ in range(trials(path)):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(len(content), size=changes)] = rng.integers(256, size=changes)
        net = attempt(path, damaged.tobytes())
        refused += net is None
        if net and path.name in CHECKSUMMED:
            assert_same_network(net, whole)
    assert refused


@pytest.mark.parametrize(("landmark", "offset", "byte"), [(b"model_config", 17, 184), (b"GCOL", 24, 164)])
def test_damage_that_crashes_or_hangs_the_hdf5_library(tmp_path, monkeypatch, landmark, offset, byte):
    monkeypatch.setattr(h5_attributes, "PATIENCE_SECONDS", 1.0)
    path = write_h5(tmp_path / "net.h5")
    content = bytearray(path.read_bytes())
    content[content.index(landmark) + offset] = byte
    path.write_bytes(content)
    assert "damaged" in refusal(path)
