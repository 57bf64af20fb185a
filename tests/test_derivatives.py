import numpy as np
import pytest

import faultsim as fs
import reference
from examples import ACTIVATIONS, inputs_for, network_of, staged


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_mu_and_lambda_match_high_precision(name):
    net = staged(network_of(name, [3, 5, 1, 7, 3]))
    x = inputs_for(net, 2)
    for found, expected in zip(fs.derivatives(net, x), reference.precise_derivatives(net, x), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-14)


def test_a_deep_network_of_mixed_layers():
    names = ["gelu", "rbf", "tanh", "silu", "relu", "softplus", "sigmoid", "elu", "softmax"]
    net = fs.Network.random([2, 9, 3, 5, 3, 7, 3, 5, 3, 3], names, seed=3)
    x = inputs_for(net, 131)
    for found, expected in zip(fs.derivatives(net, x), reference.precise_derivatives(net, x[-1:]), strict=True):
        np.testing.assert_allclose(found[-1:], expected, rtol=1e-9, atol=1e-20)


@pytest.mark.parametrize("name", ["sigmoid", "tanh", "softmax", "log_softmax"])
def test_saturated_outputs_keep_their_derivatives(name):
    net = network_of(name, [2, 3, 2])
    net = net.replace(biases=[net.biases[0], [20, -20]])
    x = inputs_for(net, 2)
    mu, lam = fs.derivatives(net, x)
    expected = reference.precise_derivatives(net, x)
    np.testing.assert_allclose(mu, expected[0], rtol=1e-9)
    np.testing.assert_allclose(lam, expected[1], rtol=1e-9)


def test_the_papers_lambda_is_its_appendix():
    net = fs.Network.random([2, 5, 7, 3, 2], weight_range=2)
    x = inputs_for(net, 3)
    paper = fs.derivatives(net, x, curvature="paper")[1]
    np.testing.assert_allclose(paper, [reference.appendix_lambda(net, row) for row in x], rtol=1e-10)
    assert not np.allclose(paper, fs.derivatives(net, x)[1], rtol=0.01)


@pytest.mark.parametrize("name", ["softmax", "rbf"])
def test_the_papers_lambda_refuses_what_it_has_no_case_for(name):
    with pytest.raises(fs.ModelError, match=name):
        fs.derivatives(network_of(name), np.zeros((1, 3)), curvature="paper")


def test_no_curvature_gives_no_lambda():
    assert fs.derivatives(network_of("tanh"), np.zeros((1, 3)), curvature=None)[1] is None


def test_derivatives_past_the_memory_limit_are_refused():
    with pytest.raises(fs.LimitError, match="analyze"):
        fs.derivatives(fs.Network.random([1, 1000, 1000]), np.zeros((1000, 1)))
