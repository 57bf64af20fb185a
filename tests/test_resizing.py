import numpy as np
import pytest

import faultsim as fs
import reference
from examples import ACTIVATIONS, inputs_for, network_of, staged


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_splitting_leaves_the_function_unchanged(name):
    net = staged(fs.Network.random([3, 5, 4, 3], [network_of(name).activations[0], "tanh", name.replace("rbf", "elu")]))
    x = inputs_for(net, 40)
    larger = fs.split(net, x, budget=7)
    assert sum(larger.sizes) == sum(net.sizes) + 7
    np.testing.assert_allclose(reference.forward(larger, 3 * x), reference.forward(net, 3 * x), rtol=1e-12)


def test_splitting_lowers_the_largest_relevance_as_far_as_it_can():
    net = fs.Network.from_arrays([np.ones((3, 1)), [[9.0, -4.0, 1.0]]], [np.zeros(3), [0.0]], ["linear", "linear"])
    assert fs.split(net, [[1.0]], budget=3).weights[1].tolist() == [[3, 3, 3, -2, -2, 1]]
    assert fs.split(net, [[1.0]], budget=0).sizes == net.sizes


def test_neurons_that_feed_a_radial_layer_stay():
    net = fs.Network.random([2, 4, 5, 1], ["tanh", "rbf", "linear"])
    x = inputs_for(net, 30)
    assert fs.split(net, x, budget=3).sizes == (2, 4, 8, 1)
    assert fs.prune(net, x, max_rmse=1e9).sizes == (2, 4, 1, 1)


def test_pruning_folds_means_and_ignores_a_neurons_scale():
    # A constant neuron with a large weight, a faint one, and a vital one whose outgoing weight is tiny.
    weights, biases = [[[0.0], [1.0], [1e4]], [[50.0, 1e-3, 1e-4]]], [[2.0, 5.0, 1e4], [0.0]]
    net = staged(fs.Network.from_arrays(weights, biases, ["relu", "linear"]))
    x = inputs_for(net, 100)
    assert fs.prune(net, x, max_rmse=1e-9).sizes == (1, 2, 1)
    smallest = fs.prune(net, x, max_rmse=0.01)
    assert smallest.weights[0].tolist() == [[1e4]]
    assert smallest(x).mean() == pytest.approx(net(x).mean(), rel=1e-12)


def test_a_looser_limit_prunes_more():
    net = fs.Network.random([3, 60, 40, 2], "tanh", output="linear", weight_range=0.3)
    x = inputs_for(net, 200)
    y, sizes = net(x) + 0.001, []
    for limit in (0.01, 0.05, 100):
        pruned = fs.prune(net, x, y, max_rmse=limit)
        assert np.sqrt(np.mean((reference.forward(pruned, x) - y) ** 2)) <= limit
        sizes.append(sum(pruned.sizes))
    assert sum(net.sizes) > sizes[0] > sizes[1] > sizes[2] == 7


def test_pruning_keeps_a_neuron_that_matters_between_the_rows():
    # The second neuron is 0 at every row, and not where both inputs are large.
    net = fs.Network.from_arrays([[[1.0, 0.0], [1.0, 1.0]], [[1.0, 1.0]]], [[1.0, -1.01], [0.0]], ["relu", "linear"])
    x = np.random.default_rng(0).dirichlet([1, 1, 1], 100)[:, :2]
    assert [fs.prune(net, x, max_rmse=1e-3, validation=share).sizes[1] for share in (None, 0)] == [2, 1]


def test_refusals():
    net = network_of("tanh")
    x = inputs_for(net, 10)
    with pytest.raises(fs.AccuracyError, match="before pruning"):
        fs.prune(net, x, net(x) + 1, max_rmse=0.5)
    with pytest.raises(fs.ModelError, match="no hidden neuron"):
        fs.split(fs.Network.random([3, 2]), x, budget=1)
    with pytest.raises(fs.LimitError):
        fs.split(net, x, budget=10**9)
