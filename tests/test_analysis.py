import tracemalloc

import numpy as np
import pandas as pd
import pytest

import faultsim as fs
import reference
from examples import inputs_for, network_of, staged


def test_the_papers_averages():
    net = staged(network_of("sigmoid", [2, 4, 3, 2], weight_range=2))
    x = inputs_for(net, 5)
    mu, lam = map(np.abs, reference.precise_derivatives(net, x))
    found, rho = fs.analyze(net, x), mu.sum(axis=1).mean(axis=0)
    r, omega, chi = 1 / rho.mean(), (mu.sum(axis=1) ** 2).mean(), (mu**2).sum(axis=1).mean()
    psi, phi, shares = (mu.mean(axis=(0, 2)) ** 2).sum(), lam.sum(axis=1).mean(), rho / rho.sum()
    np.testing.assert_allclose(
        [found.robustness, found.omega, found.chi, found.psi, found.phi, found.total_relevance, found.entropy],
        [r, omega, chi, psi, phi, rho.sum(), -(shares * np.log(shares)).sum()],
        rtol=1e-5,
    )
    np.testing.assert_allclose(found.relevance, rho, rtol=1e-5)
    assert list(found.relevance.index) == reference.neuron_sites(net)
    assert found.most_relevant == reference.neuron_sites(net)[rho.argmax()]

    a, predicted = 0.3, found.predict(fs.Uniform(0.3))
    equations = [a / (2 * r), a**2 * (omega / 3 - 1 / (4 * r**2)), a**2 * (chi / 3 - psi / 4), a**2 * phi / 6]
    np.testing.assert_allclose([predicted.D, predicted.V, predicted.U, predicted.bound], equations, rtol=1e-5)
    np.testing.assert_allclose(predicted.by_output["D"], a / 2 * mu.mean(axis=(0, 2)), rtol=1e-5)


def test_the_papers_curvature_gives_its_own_bound():
    net = fs.Network.random([2, 5, 5, 2], weight_range=3)
    x = inputs_for(net, 70)
    lam = np.abs([reference.appendix_lambda(net, row) for row in x])
    assert fs.analyze(net, x, "paper").phi == pytest.approx(lam.sum(axis=1).mean(), rel=1e-5)


def test_neuron_calls():
    assert fs.analyze(fs.Network.random([2, 8, 8, 2]), np.zeros((10, 2))).neuron_calls == 1760


@pytest.mark.parametrize("output", ["linear", "sigmoid", "softmax"])
def test_wide_relu_networks(output):
    net = staged(fs.Network.random([190, 257, 120, 7], "relu", output=output, weight_range=0.1))
    x = inputs_for(net, 67)
    mu, found = np.abs(fs.derivatives(net, x)[0]), fs.analyze(net, x)
    np.testing.assert_allclose(found.relevance, mu.sum(axis=1).mean(axis=0), rtol=2e-5)
    np.testing.assert_allclose([found.omega, found.chi], [(mu.sum(1) ** 2).mean(), (mu**2).sum(1).mean()], rtol=2e-5)
    assert pytest.approx(np.abs(net.output_stage.scale).mean() / 2) == found.predict(fs.Uniform(1), layers=3).D


@pytest.mark.parametrize("fault", [fs.Gaussian(1e-3), fs.Uniform(1e-3, relative=True), fs.Uniform(1e-3, per_std=True)])
@pytest.mark.parametrize("on", ["neurons", "parameters"])
def test_small_faults_are_predicted(fault, on):
    net = staged(network_of("tanh"))
    x = inputs_for(net, 100)
    predicted, measured = fs.analyze(net, x).predict(fault, on=on), fs.sweep(net, x, fault, on=on)
    np.testing.assert_allclose([predicted.D, predicted.V, predicted.U], [measured.D, measured.V, measured.U], rtol=1e-4)


@pytest.mark.parametrize("fault", [fs.Uniform(0.3), fs.Gaussian(0.2, relative=True)])
def test_the_bound_holds_on_a_light_network(fault):
    net = network_of("sigmoid")
    table = fs.compare(net, inputs_for(net, 200), deltas=[fault.size], fault=fault, sampling="sweep")
    assert 0 < table["model_error"][0] < table["bound"][0]


@pytest.mark.parametrize("name", ["relu", "leaky_relu", "elu(0.5)"])
def test_kinks_have_no_bound(name):
    assert fs.analyze(network_of(name), np.ones((2, 3))).predict(fs.Uniform(0.1)).bound is None


def test_saturation_moves_to_float64():
    net = fs.Network.random([2, 3, 2])
    net = net.replace(biases=[net.biases[0], [0, -120]])
    x = inputs_for(net, 3)
    mu = np.abs(reference.precise_derivatives(net, x)[0])
    np.testing.assert_allclose(
        fs.analyze(net, x).predict(fs.Uniform(2)).by_output["D"], mu.mean(axis=(0, 2)), rtol=1e-6
    )


def test_a_constant_network_is_infinitely_robust():
    found = fs.analyze(fs.Network.random([2, 3, 1], weight_range=0), np.ones((2, 2)))
    assert (found.robustness, found.entropy, found.predict(fs.Uniform(1)).D) == (np.inf, 0, 0)


def test_later_predictions_do_not_see_changes_to_the_inputs():
    net = network_of("tanh")
    x, fault = inputs_for(net, 9), fs.Uniform(0.1, relative=True)
    expected, found = fs.analyze(net, x).predict(fault).D, fs.analyze(net, x)
    x[:] = 0
    assert expected == found.predict(fault).D


def test_threads_do_not_change_the_bits():
    net = network_of("tanh", [3, 40, 40, 3])
    x = inputs_for(net, 3000)
    assert fs.analyze(net, x, threads=1).to_dict() == fs.analyze(net, x, threads=3).to_dict()


def test_memory_grows_with_neither_passes_nor_mu():
    net = fs.Network.random([2, 100, 5])

    def peak(call):
        call()
        tracemalloc.start()
        call()
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    x = inputs_for(net, 100_000)
    assert peak(lambda: fs.analyze(net, x, None, 1)) < 2 * x.nbytes + 1e6
    few, many = (
        peak(lambda n=n: fs.inject(net, x[:100], fs.Uniform(0.1), passes=n, threads=1)) for n in (3000, 100_000)
    )
    assert many < 1.2 * few


def test_comparison_intervals_allow_for_different_inputs():
    net = fs.Network.random([2, 5, 3, 2], weight_range=3, seed=1)
    tables = [
        fs.compare(net, inputs_for(net, 150, 2 * k), inputs_for(net, 150, 2 * k + 1), [1e-3], seed=k)
        for k in range(250)
    ]
    table = pd.concat(tables)
    for name in "DVU":
        covered = abs(table[f"{name}_predicted"] - table[f"{name}_measured"]) < table[f"{name}_margin"]
        assert covered.mean() == pytest.approx(0.95, abs=0.04)


def test_the_model_error_is_summed_over_the_outputs():
    net = network_of("sigmoid", weight_range=6)
    x, fault = inputs_for(net, 50), fs.Uniform(0.5)
    errors = fs.sweep(net, x, fault).by_output["D"] - fs.analyze(net, x).predict(fault).by_output["D"]
    assert fs.compare(net, x, deltas=[0.5], sampling="sweep")["model_error"][0] == pytest.approx(errors.abs().sum())


def test_the_mru_rate_of_a_population():
    population = {f"n{seed}": network_of("sigmoid", weight_range=10, seed=seed) for seed in range(12)}
    x = inputs_for(population["n0"], 40)
    table = fs.compare(population, x, deltas=[1e-4, 3], sampling="sweep")
    hits = [
        fs.analyze(net, x).most_relevant == fs.sweep(net, x, fs.Uniform(3)).most_relevant for net in population.values()
    ]
    assert fs.mru_rate(table).tolist() == [1, np.mean(hits)]
    assert np.mean(hits) < 1
    assert set(table["network"]) == set(population)


def test_parameters_have_no_mru_rate():
    net = fs.Network.random([2, 3, 1])
    with pytest.raises(fs.InputError, match="only neurons"):
        fs.mru_rate(fs.compare(net, inputs_for(net, 5), deltas=[0.1], on="weights"))
