"""Simulations 1 and 2 against medians over large populations, found by automatic differentiation and Monte Carlo."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scenario_runs import run_scenario

import faultsim as fs
import reference

# By simulation and weight range: r; predicted / measured D at 0.1, D at 0.5 and V at 0.5; the lowest mru rate.
EXPECTED = {
    (1, 0.1): (93, [1.00, 1.00, 1.00], 1.0),
    (1, 1): (7.8, [1.00, 1.00, 1.01], 1.0),
    (1, 5): (4.8, [1.01, 0.94, 0.92], 0.9),
    (1, 10): (6.1, [1.01, 0.93, 1.18], 0.6),
    (2, 1): (12, [1.00, 1.00, 1.00], 0.8),
    (2, 10): (11, [0.99, 0.96, 1.48], 0.75),
}
RATIOS = [("D", 0.1), ("D", 0.5), ("V", 0.5)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("simulations")
    run_scenario("simulation_1", "--out", out)
    run_scenario("simulation_2", "--out", out)
    return out


@pytest.mark.parametrize(("figure", "networks", "passes"), [(1, 50, 360), (2, 10, 500), (3, 5, 500)])
def test_they_run_at_the_papers_sizes(folder, figure, networks, passes):
    table = pd.read_csv(folder / f"figure_{figure}.csv")
    assert table.groupby("delta")["network"].nunique().to_dict() == dict.fromkeys([0.1, 0.2, 0.3, 0.4, 0.5], networks)
    assert set(table["presentations"]) == {1000 * passes}
    assert imread(folder / f"figure_{figure}.png").std() > 0


@pytest.mark.parametrize(("simulation", "weight_range"), EXPECTED)
def test_the_tables_agree_with_large_populations(folder, simulation, weight_range):
    table = pd.concat(pd.read_csv(folder / f"figure_{n}.csv") for n in ([1] if simulation == 1 else [2, 3]))
    table = table[table["weight_range"] == weight_range]
    _, ratios, mru_rate = EXPECTED[simulation, weight_range]
    found = [(table[f"{m}_predicted"] / table[f"{m}_measured"])[table["delta"] == delta] for m, delta in RATIOS]
    # A population's median lies within the range of a sample of n, but for one time in 2 ** (n - 1).
    for values, median in zip(found, ratios, strict=True):
        assert values.min() - 0.005 <= median <= values.max() + 0.005
    if weight_range <= 1:
        np.testing.assert_allclose([values.median() for values in found], ratios, atol=0.03)
    one_network = 1 / table["network"].nunique()
    assert (table["mru_predicted"] == table["mru_measured"]).mean() >= mru_rate - one_network


def test_each_networks_robustness_is_that_of_finite_differences(folder):
    x, step = np.random.default_rng(0).random((1000, 2)), 1e-6
    for row in pd.read_csv(folder / "figure_1.csv").query("delta == 0.1").itertuples():
        net = fs.Network.random([2, 8, 8, 2], weight_range=row.weight_range, seed=row.network_seed)
        deviations = reference.neuron_deviations(net, x, reference.neuron_sites(net), [step])
        assert row.robustness == pytest.approx(step / deviations.sum(axis=-1).mean(), rel=1e-3)


@pytest.mark.parametrize(("simulation", "weight_range"), EXPECTED)
def test_the_median_robustness_of_many_networks(simulation, weight_range):
    """r spans decades among heavy networks, so the paper's five or ten say little of its median."""
    sizes, x = [2, 8, 8, 2] if simulation == 1 else [2, 200, 2], np.random.default_rng(0).random((200, 2))
    nets = (fs.Network.random(sizes, weight_range=weight_range, seed=seed) for seed in range(100))
    below = sum(fs.analyze(net, x, curvature=None).robustness < EXPECTED[simulation, weight_range][0] for net in nets)
    assert 30 <= below <= 70
