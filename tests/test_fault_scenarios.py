import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scenario_runs import SCENARIOS, run_scenario

import faultsim as fs
import reference

OUTCOMES = ["masked", "tolerable", "critical", "non_finite"]


def test_the_pendulum_falls_only_under_faults_and_more_often_under_long_ones(tmp_path):
    # In a process of its own, since the threads of prange would stay in this one.
    script = [sys.executable, SCENARIOS / "closed_loop.py", "--runs", "200", "--out", tmp_path]
    subprocess.run(script, check=True, capture_output=True)
    unsafe = pd.read_csv(tmp_path / "unsafe_runs.csv").set_index(["seconds", "format", "on"])["unsafe"]
    assert unsafe[0.0].tolist() == [0, 0, 0]
    assert (unsafe[1.0] > unsafe[0.01]).all()
    # One step of full torque is harmless, so only a NaN fells it at once; fixed point has none.
    assert unsafe[0.01]["float16"].sum() > 0 == unsafe[0.01]["fixed16.11"].sum()
    assert imread(tmp_path / "unsafe_runs.png").std() > 0


def test_every_weight_bit_of_the_built_in_classifier(tmp_path):
    run_scenario("every_weight_bit", "--out", tmp_path)
    by_bit = pd.read_csv(tmp_path / "by_layer_and_bit.csv").groupby("bit")[OUTCOMES].sum()
    assert by_bit.sum(axis=1).tolist() == [600 * (2 * 24 + 24 * 24 + 24 * 3)] * 32
    assert (by_bit["critical"] + by_bit["non_finite"]).idxmax() == 30
    assert imread(tmp_path / "bits_and_layers.png").std() > 0


@pytest.mark.parametrize("decision", ["argmax", "argmin", "1e9"])
def test_every_weight_bit_of_a_users_network(tmp_path, decision):
    weights = np.float32([0.75, 0.3, -0.1])
    fs.Network.from_arrays([weights[:, None]], [np.zeros(3)], ["linear"]).save(tmp_path / "net.onnx")
    (tmp_path / "x.csv").write_text("x\n1\n")
    run_scenario(
        "every_weight_bit", tmp_path / "net.onnx", tmp_path / "x.csv", "--decision", decision, "--out", tmp_path
    )
    masks = np.eye(3, dtype=np.uint32)[:, None] << np.arange(32, dtype=np.uint32)[:, None]
    outputs = (weights.view(np.uint32) ^ masks).view(np.float32)
    if decision == "1e9":
        critical = np.abs(outputs - weights).sum(axis=-1) > 1e9
    else:
        critical = getattr(outputs, decision)(axis=-1) != getattr(weights, decision)()
    assert critical.any()
    assert pd.read_csv(tmp_path / "by_weight.csv")["critical"].tolist() == critical.sum(axis=1).tolist()


@pytest.mark.parametrize(("files", "cause"), [(["net.onnx"], "needs DATA"), (["net.onnx", "x.csv"], "net.onnx")])
def test_every_weight_bit_refuses_missing_files(tmp_path, capsys, files, cause):
    with pytest.raises(SystemExit, match="2"):
        run_scenario("every_weight_bit", *(tmp_path / name for name in files), "--out", tmp_path / "out")
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_only_networks_with_spare_neurons_survive_the_loss_of_any_one(tmp_path):
    script = run_scenario("neuron_loss", "--out", tmp_path)
    summary = pd.read_csv(tmp_path / "summary.csv", index_col="network")
    assert summary["passes"].to_dict() == {"plain": False, "split": True, "trained with losses": True}
    assert imread(tmp_path / "losses.png").std() > 0

    net, (x, y) = fs.Network.random([2, 3, 4, 2]), np.random.default_rng(0).random((2, 50, 2))
    without = [
        reference.onward(net, level, values * kept)
        for level, values in enumerate(reference.levels(net, x)[1:-1], start=1)
        for kept in 1 - np.eye(values.shape[1])
    ]
    np.testing.assert_allclose(script["losses"](net, x, y)["mse"], ((without - y) ** 2).mean(axis=(1, 2)), rtol=1e-5)
