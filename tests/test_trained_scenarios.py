"""The scenarios that train networks, at small sizes."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scenario_runs import run_scenario


def assert_figures(folder, *names):
    assert all(imread(folder / f"{name}.png").std() > 0 for name in names)


def test_simulation_3(tmp_path):
    run_scenario("simulation_3", "--out", tmp_path, "--networks", 2)
    summary = pd.read_csv(tmp_path / "summary.csv", index_col="part")
    assert list(summary.index) == ["I", "II", "III"]
    assert summary["series"].str.contains("simulated").all()
    assert summary["max test RMSE"].between(0.0075, 0.02).all()
    assert summary["D predicted / measured at 0.1"].to_numpy() == pytest.approx(1, abs=0.05)
    assert_figures(tmp_path, "figure_4", "figure_5", "figure_6", "figure_7")


def test_training_methods(tmp_path):
    run_scenario("training_methods", "--out", tmp_path, "--networks", 1, "--iterations", 300)
    table = pd.read_csv(tmp_path / "networks.csv", index_col="method")
    assert table.loc["eqn 28, beta 0", "training_rmse"] <= table.loc["noise", "training_rmse"]
    assert (table.loc[["noise", "eqn 28, beta 0"], "D_0.1"] < table.loc["plain, stopped early", "D_0.1"] / 2).all()
    assert table["H"].idxmax() == "eqn 28, beta 3"
    assert_figures(tmp_path, "methods")


def test_radial_basis(tmp_path):
    run_scenario("radial_basis", "--out", tmp_path, "--networks", 1)
    table = pd.read_csv(tmp_path / "networks.csv").query("delta == 0.1")
    assert list(table["kind"]) == ["rbf", "sigmoid"]
    assert table["D_predicted"].to_numpy() == pytest.approx(table["D_measured"].to_numpy(), rel=0.1)
    assert (table["gamma"] > table["test_mse"]).all()
    assert_figures(tmp_path, "rbf", "sigmoid")


def test_a_network_is_more_fragile_in_closed_loop(tmp_path):
    run_scenario("system_identification", "--out", tmp_path, "--iterations", 200)
    table = pd.read_csv(tmp_path / "identification-index.csv").query("size == 0.01").set_index("structure")
    added = table["gamma"] - table["nominal"]
    assert added["noe"] > 10 * added["narx"] > 0
    assert_figures(tmp_path, "identification-index", "identification-narx", "identification-noe")
    assert "As NOE, a tolerance of 1%" in (tmp_path / "report.html").read_text("utf-8")


def test_index_over_training_on_a_file(tmp_path):
    np.savetxt(tmp_path / "wave.csv", 40 + np.sin(0.4 * np.arange(200)) ** 3)
    run_scenario("index_over_training", "--out", tmp_path, "--iterations", 300, "--series", tmp_path / "wave.csv")
    table = pd.read_csv(tmp_path / "training-index.csv", index_col="iteration")
    assert set(table["series"]) == {"wave.csv"}
    assert table["gamma_0.05"].idxmin() < table["test_mse"].idxmin()
    assert_figures(tmp_path, "training-index", "training-robustness")
    assert f"5.0% is lowest at iteration {table['gamma_0.05'].idxmin()}," in (tmp_path / "report.html").read_text(
        "utf-8"
    )


@pytest.mark.parametrize(("name", "option"), [("simulation_3", "--series"), ("system_identification", "--data")])
@pytest.mark.parametrize(("file", "message"), [("wide.csv", "at least 50"), ("absent.csv", "absent.csv")])
def test_a_file_that_does_not_fit_is_refused(tmp_path, capsys, name, option, file, message):
    np.savetxt(tmp_path / "wide.csv", np.arange(300).reshape(100, 3), delimiter=",")
    with pytest.raises(SystemExit):
        run_scenario(name, "--out", tmp_path / "out", option, tmp_path / file)
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
