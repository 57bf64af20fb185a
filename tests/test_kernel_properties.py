"""The kernels against the plain reference, on networks of any shape: odd widths, one input, one neuron, extremes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import faultsim as fs
import reference
from examples import ACTIVATIONS, HIDDEN, inputs_for, staged
from faultsim import kernels

AROUND_VECTORS = st.sampled_from([1, 2, 3, 7, 15, 17, 31, 33, 63, 64, 65, 97, 130])
SMALL = st.integers(1, 4)
SMOOTH = [name for name in ACTIVATIONS if not fs.Activation(name).has_kink]


def seeded(examples):
    return settings(derandomize=True, deadline=None, database=None, max_examples=examples)


@st.composite
def networks(draw, widths, weight_ranges, names=ACTIVATIONS):
    sizes = draw(st.lists(widths, min_size=2, max_size=4))
    hidden = [draw(st.sampled_from([name for name in names if name in HIDDEN])) for _ in sizes[2:]]
    net = fs.Network.random(
        sizes,
        [*hidden, draw(st.sampled_from(names))],
        weight_range=draw(st.sampled_from(weight_ranges)),
        seed=draw(st.integers(0, 99)),
    )
    return staged(net) if draw(st.booleans()) else net


def one_by_one(kernel, net, x, tail):
    packed, out = kernels.pack(net), np.empty((len(x), *tail))
    workspace = kernels.new_workspace(packed)
    for row, result in zip(x, out, strict=True):
        kernel(packed, row, workspace, result)
    return out


@seeded(100)
@given(networks(AROUND_VECTORS, [0, 1e-30, 0.1, 1, 3]), AROUND_VECTORS)
def test_forward(net, rows):
    x = inputs_for(net, rows)
    expected = reference.forward(net, x)
    np.testing.assert_allclose(net(x), expected, rtol=1e-9, atol=1e-11 * max(1, np.abs(expected).max()))
    np.testing.assert_array_equal(one_by_one(kernels.run, net, x[:3], [net.n_outputs]), net(x[:3]))


@pytest.mark.parametrize("name", [name for name in HIDDEN if name != "rbf"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@seeded(10)
@given(arrays(float, 20, elements=st.floats() | st.floats(-800, 800) | st.floats(-40, 40)))
def test_one_neuron_at_any_value(name, z):
    x = np.r_[z, np.inf, -np.inf, np.nan, 1e308, -1e308][:, None]
    net = fs.Network.from_arrays([[[1]]], [[0]], [name])
    found = one_by_one(kernels.run, net, x, [1])
    np.testing.assert_allclose(found, reference.forward(net, x), rtol=1e-11, atol=1e-300)


@seeded(60)
@given(networks(SMALL, [1e-3, 1, 10, 100]), st.sampled_from([1e-8, 1, 30]))
def test_mu_and_lambda(net, reach):
    x = inputs_for(net, 1) * reach
    expected = reference.precise_derivatives(net, x)
    kernel_results = [one_by_one(k, net, x, expected[0].shape[1:]) for k in (kernels.fill_mu, kernels.fill_lambda)]
    for found in (fs.derivatives(net, x), kernel_results):
        for values, exact in zip(found, expected, strict=True):
            np.testing.assert_allclose(values, exact, rtol=1e-7, atol=1e-10 * np.abs(exact).max() + 1e-20)


@seeded(30)
@given(networks(AROUND_VECTORS, [0.1, 0.5], SMOOTH), st.sampled_from([1, 3, 65]))
def test_mu_and_lambda_of_wide_layers(net, rows):
    x, step = inputs_for(net, rows), 1e-4
    mu, lam = fs.derivatives(net, x)
    np.testing.assert_allclose(one_by_one(kernels.fill_mu, net, x[-1:], mu.shape[1:]), mu[-1:], atol=1e-14)
    slopes, curvatures = [], []
    for level, y in enumerate(reference.levels(net, x[-1:])[:-1]):
        up, at, down = (reference.onward(net, level, y + d * np.eye(y.size)) for d in (step, 0, -step))
        slopes.append((up - down) / (2 * step))
        curvatures.append((up - 2 * at + down) / step**2)
    np.testing.assert_allclose(mu[-1], np.vstack(slopes).T, rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(lam[-1], np.vstack(curvatures).T, rtol=1e-3, atol=1e-4)


@seeded(60)
@given(
    networks(st.sampled_from([1, 2, 3, 7, 17, 33, 65]), [0, 0.3, 1]),
    st.sampled_from([1, 2, 5]),
    st.sampled_from([1e-3, 0.5, 30]),
)
def test_sweep_of_neurons(net, rows, delta):
    x, (amounts, weights) = inputs_for(net, rows), reference.side_quadrature(delta, 3)
    deviations = reference.neuron_deviations(net, x, reference.neuron_sites(net), amounts)
    assert_sweep(fs.sweep(net, x, fs.Uniform(delta), nodes=3), deviations, weights)


@seeded(40)
@given(networks(SMALL, [0.3, 1, 3]), st.sampled_from([1, 65]), st.sampled_from([1e-3, 0.5, 30]), st.booleans())
def test_sweep_of_parameters(net, rows, delta, relative):
    x, (amounts, weights) = inputs_for(net, rows), reference.side_quadrature(delta, 3)
    deviations = reference.parameter_deviations(net, x, reference.parameter_sites(net, "parameters"), amounts, relative)
    assert_sweep(fs.sweep(net, x, fs.Uniform(delta, relative), nodes=3, on="parameters"), deviations, weights)


def assert_sweep(measured, deviations, weights):
    """To the precision of float32, or that of the reference's subtraction."""
    mean, variance, summed_variance = reference.moments(deviations, weights)
    np.testing.assert_allclose(measured.D, mean, rtol=2e-4, atol=1e-13)
    np.testing.assert_allclose([measured.V, measured.U], [variance, summed_variance], 1e-3, 1e-5 * mean**2 + 1e-24)
    by_site = np.average(deviations.sum(axis=-1).mean(axis=-1), axis=1, weights=weights)
    np.testing.assert_allclose(np.sort(measured.sites["D"]), np.sort(by_site), rtol=1e-3, atol=1e-4 * mean + 1e-13)
