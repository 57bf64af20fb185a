"""What `faultsim.kernels` offers to users' own kernels, here called from Python."""

from types import SimpleNamespace

import numba
import numpy as np
import pytest

import faultsim as fs
import reference
from examples import ACTIVATIONS, inputs_for, network_of, staged
from faultsim import kernels
from faultsim.kernels import ADD, BIAS, NEURON, REPLACE, WEIGHT, Site

NET = staged(network_of("tanh"))
PACKED = kernels.pack(NET)
X = inputs_for(NET, 2)


def dirty_workspace(packed):
    """All NaN, so that any reliance on what an earlier call left there shows."""
    return kernels.new_workspace(packed) | 0xFF


def call(kernel, packed, x, *arguments, tail=None):
    out = np.full((*x.shape[:-1], *(tail or [packed.sizes[-1]])), np.nan)
    kernel(packed, x, *arguments, dirty_workspace(packed), out)
    return out


def all_sites(net):
    neurons = [Site(NEURON, layer, unit, 0) for layer, size in enumerate(net.sizes) for unit in range(size)]
    parameters = reference.parameter_sites(net, "parameters")
    return neurons + [Site(BIAS if j < 0 else WEIGHT, layer, i, max(j, 0)) for layer, i, j in parameters]


def struck(net, x, site, change):
    """The site's values and the outputs, after ``change`` is applied to the former."""
    kind, level, i, j = site
    values = reference.levels(net, x)
    if kind == NEURON:
        y, before = values[level], values[level][:, i].copy()
        y[:, i] = change(before)
    else:
        weights, biases = net.weights[level - 1].copy(), net.biases[level - 1].copy()
        array, at = (weights, (i, j)) if kind == WEIGHT else (biases, i)
        before, array[at] = np.full(len(x), array[at]), change(array[at])
        y = reference.layer(weights, biases, net.activations[level - 1], values[level - 1])
    return before, reference.onward(net, level, y)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_one_input_and_batches_give_the_bits_of_the_network(name):
    net = staged(network_of(name, (3, 70, 131, 3), weight_range=0.3))
    packed, x = kernels.pack(net), inputs_for(net, 131)
    np.testing.assert_allclose(net(x), reference.forward(net, x), rtol=1e-12)
    for rows in (0, 1, 5, 64, 131):
        np.testing.assert_array_equal(call(kernels.run, packed, x[:rows]), net(x)[:rows])
    np.testing.assert_array_equal(call(kernels.run, packed, x[7]), net(x)[7])


@pytest.mark.parametrize("name", ["relu", "softmax", "rbf"])
def test_float32(name):
    net = staged(network_of(name, (3, 70, 131, 3), weight_range=0.3))
    x = inputs_for(net, 1)
    found = call(kernels.run, kernels.pack(net, np.float32), x[0].astype(np.float32))
    np.testing.assert_allclose(found, reference.forward(net, x)[0], rtol=1e-5)


def test_arrays_may_be_strided_read_only_or_whole_numbers():
    x, out = np.arange(-6, 6)[::-4], np.zeros(6)
    x.flags.writeable = False
    kernels.run(PACKED, x, kernels.new_workspace(PACKED), out[::2])
    np.testing.assert_allclose(out[::2], reference.forward(NET, [x])[0])
    assert not out[1::2].any()


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_mu_and_lambda(name):
    net = staged(network_of(name, (2, 3, 4, 2)))
    packed, x = kernels.pack(net), inputs_for(net, 2)
    for kernel, expected in zip(
        [kernels.fill_mu, kernels.fill_lambda], reference.precise_derivatives(net, x), strict=True
    ):
        many = call(kernel, packed, np.tile(x, (33, 1)), tail=(2, 9))
        np.testing.assert_allclose(many, np.tile(expected, (33, 1, 1)), rtol=1e-9, atol=1e-14)
        np.testing.assert_allclose(call(kernel, packed, x[1], tail=(2, 9)), expected[1], rtol=1e-9, atol=1e-14)


def test_mu_of_one_input_skips_dead_units_of_a_wide_network():
    net = fs.Network.random([70, 131, 67, 2], "relu", output="linear")
    x = inputs_for(net, 1)
    mu = np.eye(2)
    expected = []
    for weights, y, name in reversed(
        list(zip(net.weights, reference.levels(net, x)[1:], net.activations, strict=True))
    ):
        expected.insert(0, mu := mu * (y > 0 if name == "relu" else 1) @ weights)
    found = call(kernels.fill_mu, kernels.pack(net), x[0], tail=(2, 268))
    np.testing.assert_allclose(found, np.hstack(expected), atol=1e-12)


@pytest.mark.parametrize("name", ["relu", "sigmoid", "rbf", "softmax", "log_softmax"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_site_can_be_read_and_struck(name):
    net = staged(network_of(name, (2, 3, 4, 2)))
    packed, x = kernels.pack(net), inputs_for(net, 2)
    clean = call(kernels.run, packed, x)
    for site in all_sites(net):
        before, expected = struck(net, x, site, lambda value: value + 0.3)
        assert kernels.value_at(packed, x[1], site, dirty_workspace(packed)) == pytest.approx(before[1], rel=1e-12)
        np.testing.assert_allclose(call(kernels.run_faulty, packed, x, site, ADD, 0.3), expected, rtol=1e-12)
        np.testing.assert_array_equal(call(kernels.run_faulty, packed, x, site, ADD, 0.0), clean)
        for value in (0.0, -1e30, np.inf, -np.inf, np.nan):
            expected = struck(net, x, site, lambda _, value=value: value)[1][0]
            found = call(kernels.run_faulty, packed, x[0], site, REPLACE, value)
            np.testing.assert_allclose(found, expected, rtol=1e-12, err_msg=f"{site} {value}")
    np.testing.assert_array_equal(call(kernels.run, packed, x), clean)


def test_an_infinite_weight_on_a_zero_gives_nan_in_a_layer_that_skips_zeros():
    packed, x = kernels.pack(fs.Network.random([100, 100, 1], "relu")), np.arange(100.0)
    assert np.isnan(call(kernels.run_faulty, packed, x, Site(WEIGHT, 1, 5, 0), REPLACE, np.inf)).all()


def test_sites_are_numbered_once_each():
    for kind in (NEURON, WEIGHT, BIAS):
        numbered = [kernels.nth_site(PACKED, kind, n) for n in range(kernels.count_sites(PACKED, kind))]
        assert numbered == [site for site in all_sites(NET) if site.kind == kind and (kind, site.layer) != (NEURON, 3)]
        for number in (-1, len(numbered)):
            with pytest.raises(IndexError, match="no site"):
                kernels.nth_site(PACKED, kind, number)


@pytest.mark.parametrize(
    "site",
    [
        (NEURON, -1, 0, 0), (NEURON, 4, 0, 0), (NEURON, 0, 3, 0), (NEURON, 1, -1, 0), (NEURON, 1, 0, 1),
        (BIAS, 0, 0, 0), (BIAS, 3, 3, 0), (WEIGHT, 0, 0, 0), (WEIGHT, 1, 0, 3), (WEIGHT, 1, 0, -1),
    ],
)  # fmt: skip
def test_a_site_outside_the_network_raises(site):
    with pytest.raises(IndexError, match="does not exist"):
        call(kernels.run_faulty, PACKED, X[0], Site(*site), ADD, 0.1)
    with pytest.raises(IndexError, match="does not exist"):
        kernels.value_at(PACKED, X[0], Site(*site), kernels.new_workspace(PACKED))


def test_a_fraction_is_no_index():
    with pytest.raises(numba.TypingError):
        kernels.nth_site(PACKED, WEIGHT, 2.5)
    with pytest.raises(numba.TypingError):
        call(kernels.run_faulty, PACKED, X[0], Site(NEURON, 1, 0.5, 0), ADD, 0.1)


def test_an_unknown_kind_or_action_raises():
    with pytest.raises(ValueError, match="kind of site"):
        call(kernels.run_faulty, PACKED, X[0], Site(7, 1, 0, 0), ADD, 0.1)
    with pytest.raises(ValueError, match="action"):
        call(kernels.run_faulty, PACKED, X[0], Site(NEURON, 1, 0, 0), 7, 0.1)


@pytest.mark.parametrize(
    ("kernel", "fault", "tail"),
    [
        (kernels.run, (), (3,)),
        (kernels.run_faulty, (Site(NEURON, 1, 0, 0), ADD, 0.1), (3,)),
        (kernels.fill_mu, (), (3, 15)),
        (kernels.fill_lambda, (), (3, 15)),
    ],
)
def test_wrong_shapes_raise_and_nothing_is_written(kernel, fault, tail):
    own = kernels.new_workspace(PACKED)
    others = [kernels.pack(network_of("tanh", (3, 5, 6, 3))), kernels.pack(NET, np.float32)]
    for x, workspace, shape, cause in [
        (np.zeros(2), own, tail, "x does not fit"),
        (np.zeros((2, 4)), own, (2, *tail), "x does not fit"),
        (X, own, (1, *tail), "out does not fit"),
        (X, own, (2, *tail[:-1], tail[-1] - 1), "out does not fit"),
        (X[0], own, (4, *tail[1:]), "out does not fit"),
        *((X, kernels.new_workspace(other), (2, *tail), "workspace") for other in others),
    ]:
        with pytest.raises(ValueError, match=cause):
            kernel(PACKED, x, *fault, workspace, out := np.zeros(shape))
        assert not out.any()


def test_arrays_of_the_wrong_kind_raise():
    own = kernels.new_workspace(PACKED)
    for x, workspace, out, cause in [
        (X[0], own, np.zeros((1, 3)), "out does not fit"),
        (X[0], own, np.zeros(3, int), "out does not fit"),
        (X[None], own, np.zeros((1, 2, 3)), "x does not fit"),
        (X[0], own[::-1], np.zeros(3), "workspace"),
    ]:
        with pytest.raises(ValueError, match=cause):
            kernels.run(PACKED, x, workspace, out)


def test_plain_arrays_and_lookalikes_pack_as_a_network_does():
    net = staged(fs.Network.random([3, 4, 2], ["leaky_relu(0.2)", "softmax"]))
    stages = {"input_stage": (-0.9, 0.8, [0.5, 1, 1.5], 0.1), "output_stage": ([-3, 2], 7)}
    lists = [w.tolist() for w in net.weights]
    plain = kernels.pack_layers(lists, net.biases, [("leaky_relu", 0.2), "softmax"], **stages)
    for packed in (plain, kernels.pack(SimpleNamespace(**vars(net)))):
        np.testing.assert_allclose(call(kernels.run, packed, X), reference.forward(net, X))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"weights": [np.ones((3, 2)), np.ones((1, 2))]}, r"weights\[1\] of shape"),
        ({"weights": [np.ones(3), np.ones((1, 3))]}, r"weights\[0\] of shape"),
        ({"weights": [np.ones((3, 0)), np.ones((1, 3))]}, r"weights\[0\] of shape"),
        ({"biases": [np.ones((3, 1)), np.ones(1)]}, r"biases\[0\] of shape"),
        ({"biases": [np.ones(3), [np.nan]]}, "not finite"),
        ({"biases": [np.ones(3), [1e39]], "dtype": np.float32}, "not finite in float32"),
        ({"activations": ["relu"]}, "for each layer"),
        ({"activations": ["relu", "cube"]}, "unknown activation"),
        ({"activations": ["softmax", "relu"]}, "only the output layer"),
        ({"activations": ["elu", "relu"]}, "needs its parameter"),
        ({"dtype": np.float16}, "float32 or float64"),
        ({"output_stage": ([1, 2], 0)}, "output stage"),
    ],
)
def test_packing_refuses_what_does_not_fit(change, cause):
    good = {"weights": [np.ones((3, 2)), np.ones((1, 3))], "biases": [np.ones(3), [0]], "activations": ["relu"] * 2}
    with pytest.raises(ValueError, match=cause):
        kernels.pack_layers(**good | change)
