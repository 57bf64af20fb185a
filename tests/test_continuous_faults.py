"""`inject` and `sweep` with noise, against plain subtraction and against 60-digit arithmetic."""

import numpy as np
import pytest

import faultsim as fs
import reference
from examples import ACTIVATIONS, inputs_for, network_of, staged


def dvu(result):
    return np.array([result.D, result.V, result.U])


def expected(net, x, reach, nodes=8, sites=None, weights=None, normal=False, **options):
    amounts, node_weights = reference.side_quadrature(reach, nodes, normal)
    deviations = reference.neuron_deviations(net, x, sites or reference.neuron_sites(net), amounts, **options)
    return reference.moments(deviations, node_weights, weights)


def assert_within_intervals(measured, truth):
    assert (abs(dvu(measured) - truth) < 4 * dvu(measured.stderr)).all(), (dvu(measured), truth)
    assert measured.stderr.D < 0.05 * measured.D


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("reach", [0.05, 4])
def test_sweep_matches_subtraction(name, reach):
    net = staged(network_of(name))
    x = inputs_for(net, 70)
    np.testing.assert_allclose(dvu(fs.sweep(net, x, fs.Uniform(reach), nodes=8)), expected(net, x, reach), rtol=2e-5)


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize(("reach", "bias"), [(1e-6, 0), (1e-6, 9), (0.3, 9), (30, 40)])
def test_tiny_faults_and_saturated_outputs_match_high_precision(name, reach, bias):
    net = network_of(name, [2, 3, 2])
    if name not in ("gaussian", "rbf", "gelu", "gelu_tanh") or bias < 40:
        net = net.replace(biases=[net.biases[0], net.biases[1] + [bias, -bias]])
    x, (amounts, weights) = inputs_for(net, 2), reference.side_quadrature(reach, 2)
    changes = [
        [reference.precise_changes(net, row, *site, amounts, 200) for row in x] for site in reference.neuron_sites(net)
    ]
    deviations = np.abs(np.array(changes, float)).transpose(0, 2, 1, 3)
    measured = fs.sweep(net, x, fs.Uniform(reach), nodes=2)
    by_output = np.average(deviations, axis=1, weights=weights).mean(axis=(0, 1))
    np.testing.assert_allclose(measured.by_output["D"], by_output, rtol=1e-3)
    np.testing.assert_allclose(dvu(measured), reference.moments(deviations, weights), rtol=1e-3)


@pytest.mark.parametrize("sampling", ["independent", "balanced"])
def test_outputs_that_underflow_float32(sampling):
    net = fs.Network.random([2, 3, 2])
    net = net.replace(biases=[net.biases[0], [150, -200]])
    x, (amounts, weights) = inputs_for(net, 3), reference.side_quadrature(0.5, 5)
    changes = [
        [reference.precise_changes(net, row, *site, amounts, 150) for row in x] for site in reference.neuron_sites(net)
    ]
    truth = reference.moments(np.abs(np.array(changes, float)).transpose(0, 2, 1, 3), weights)
    assert 0 < truth[0] < 1e-60
    assert_within_intervals(fs.inject(net, x, fs.Uniform(0.5), passes=5000, sampling=sampling), truth)


def test_heavy_networks():
    net = fs.Network.random([2, 8, 8, 2], weight_range=100, seed=2)
    x = inputs_for(net, 20)
    truth = expected(net, x, 2, nodes=1000)
    np.testing.assert_allclose(dvu(fs.sweep(net, x, fs.Uniform(2))), truth, rtol=2e-3)
    for sampling in ("independent", "balanced"):
        assert_within_intervals(fs.inject(net, x, fs.Uniform(2), passes=3600, sampling=sampling), truth)


@pytest.mark.parametrize("output", ["linear", "relu", "softmax"])
@pytest.mark.parametrize("rows", [1, 67])
def test_relu_networks_whose_dead_units_are_skipped(output, rows):
    net = fs.Network.random([37, 101, 45, 50, 3], "relu", output=output, weight_range=0.3)
    x = inputs_for(net, rows)
    truth = expected(net, x, 0.7)
    np.testing.assert_allclose(dvu(fs.sweep(net, x, fs.Uniform(0.7), nodes=8)), truth, rtol=2e-5)
    for sampling in ("independent", "balanced"):
        assert_within_intervals(fs.inject(net, x, fs.Uniform(0.7), passes=200_000 // rows, sampling=sampling), truth)


@pytest.mark.parametrize(
    ("fault", "options"),
    [
        (fs.Gaussian(0.2), {"normal": True}),
        (fs.Uniform(0.2, relative=True), {"unit": lambda values: values}),
        (fs.Gaussian(0.2, per_std=True), {"normal": True, "unit": np.std}),
    ],
)
def test_kinds_of_noise(fault, options):
    net = network_of("tanh")
    x = inputs_for(net, 50)
    truth = expected(net, x, 0.2, nodes=60, **options)
    np.testing.assert_allclose(dvu(fs.sweep(net, x, fault)), truth, rtol=2e-4)
    assert_within_intervals(fs.inject(net, x, fault, passes=2000), truth)


@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
@pytest.mark.parametrize(
    ("where", "sites", "weights"),
    [
        ({"layers": [0, 2]}, [(0, 0), (0, 1), (2, 0), (2, 1)], None),
        ({"neurons": [(3, 1), (1, 2)]}, [(1, 2), (3, 1)], None),
        ({"layers": 2, "include_outputs": True}, [(2, 0), (2, 1), (3, 0), (3, 1)], None),
        ({"site_weights": [1, 0, 5, 2, 0, 0, 9]}, [(0, 0), (1, 0), (1, 1), (2, 1)], [1, 5, 2, 9]),
        ({"site_weights": {0: 1, (2, 0): 4}}, [(0, 0), (0, 1), (2, 0)], [1, 1, 4]),
    ],
)
def test_chosen_sites(output, where, sites, weights):
    net = staged(network_of(output, [2, 3, 2, 2]))
    x, fault = inputs_for(net, 30), fs.Uniform(1e-3)
    truth = expected(net, x, 1e-3, sites=sites, weights=weights)
    swept = fs.sweep(net, x, fault, **where)
    assert list(swept.sites.index) == sites
    np.testing.assert_allclose(dvu(swept), truth, rtol=2e-5)
    np.testing.assert_allclose(dvu(fs.analyze(net, x).predict(fault, **where)), truth, rtol=1e-4)
    np.testing.assert_allclose(dvu(fs.analyze(net, x, **where).predict(fault)), truth, rtol=1e-4)
    for sampling in ("independent", "balanced"):
        assert_within_intervals(fs.inject(net, x, fault, passes=3000, sampling=sampling, **where), truth)


@pytest.mark.parametrize("name", ["relu", "gelu", "rbf", "softmax"])
@pytest.mark.parametrize(("on", "relative"), [("weights", False), ("biases", False), ("parameters", True)])
def test_noise_in_parameters(name, on, relative):
    net = staged(network_of(name, [3, 5, 4, 2], seed=4))
    x, sites = inputs_for(net, 9), reference.parameter_sites(net, on)

    def truth(reach):
        amounts, weights = reference.side_quadrature(reach, 8)
        return reference.moments(reference.parameter_deviations(net, x, sites, amounts, relative), weights)

    swept = fs.sweep(net, x, fs.Uniform(0.5, relative), on=on, nodes=8)
    assert list(swept.sites.index) == sites
    np.testing.assert_allclose(dvu(swept), truth(0.5), rtol=2e-5)
    assert_within_intervals(fs.inject(net, x, fs.Uniform(0.5, relative), on=on, passes=9000), truth(0.5))
    np.testing.assert_allclose(
        dvu(fs.analyze(net, x).predict(fs.Uniform(1e-5, relative), on=on)), truth(1e-5), rtol=1e-4
    )


def test_results_by_site():
    net = network_of("sigmoid", weight_range=3)
    x, (amounts, weights) = inputs_for(net, 100), reference.side_quadrature(0.3, 8)
    sites = reference.neuron_sites(net)
    truth = np.average(reference.neuron_deviations(net, x, sites, amounts).sum(-1).mean(-1), axis=1, weights=weights)
    np.testing.assert_allclose(fs.sweep(net, x, fs.Uniform(0.3)).sites["D"], truth, rtol=1e-4)
    measured = fs.inject(net, x, fs.Uniform(0.3), passes=3000)
    assert (abs(measured.sites["D"] - truth) < 4 * measured.sites["stderr"]).all()
    assert measured.most_relevant == sites[truth.argmax()]


def test_a_sweep_whose_sites_are_split_among_blocks():
    net = fs.Network.random([40, 300, 300, 2], "tanh", weight_range=0.1)
    x = inputs_for(net, 70)
    split = fs.sweep(net, x, fs.Uniform(0.1), on="weights", layers=1, nodes=1)
    each = [fs.sweep(net, row, fs.Uniform(0.1), on="weights", layers=1, nodes=1).D for row in x]
    assert split.blocks > 2
    assert pytest.approx(np.mean(each)) == split.D
    assert pytest.approx(np.std(each, ddof=1) / 70**0.5) == split.population_stderr.D


@pytest.mark.parametrize("nodes", [3, 8, None])
def test_the_rate_of_a_quadrature_has_an_interval_that_holds(nodes):
    net = fs.Network.from_arrays([[[1.0]]], [[0.0]], ["linear"])
    for threshold in np.linspace(0.03, 0.97, 12):
        low, high = fs.sweep(net, [[0.0]], fs.Uniform(1), decision=threshold, nodes=nodes).interval("critical")
        assert low <= 1 - threshold <= high
        assert nodes or high - low < 0.013


@pytest.mark.parametrize(
    ("name", "on", "spread", "rtol"), [("relu", "neurons", 1, 2e-5), ("gaussian", "weights", 50, 1e-3)]
)
def test_few_inputs_get_more_nodes(name, on, spread, rtol):
    net = fs.Network.random([3, 8, 8, 2], name, output="linear", seed=1)
    x, fault = inputs_for(net, 2) * spread, fs.Uniform(1.0)
    truth = dvu(fs.sweep(net, x, fault, on=on, nodes=1000))
    np.testing.assert_allclose(dvu(fs.sweep(net, x, fault, on=on)), truth, rtol=rtol)
    assert not np.allclose(dvu(fs.sweep(net, x, fault, on=on, nodes=8)), truth, rtol=rtol, atol=0)
