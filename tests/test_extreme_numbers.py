"""Networks and inputs that float32 cannot stand for."""

import numpy as np
import pytest

import faultsim as fs
import reference
from examples import inputs_for
from faultsim.precision import has_outliers, strains_float32
from faultsim.stages import InputStage, OutputStage

RELU = fs.Network.random([3, 6, 5, 2], "relu", output="linear", seed=1)
SIGMOID = fs.Network.random([3, 6, 5, 2], seed=1)
UNBIASED = RELU.replace(biases=[0 * bias for bias in RELU.biases])
X = inputs_for(RELU, 30)
NOW = 1.7e9
TIMED = RELU.replace(biases=[RELU.biases[0] - NOW * RELU.weights[0].sum(axis=1), *RELU.biases[1:]])


def with_an_outlier():
    x = inputs_for(RELU, 2000)
    x[777] = 1e39
    return x


@pytest.mark.parametrize(
    ("net", "x"),
    [
        (TIMED, X + NOW),
        (RELU.replace(biases=[RELU.biases[0] - 5e7 * RELU.weights[0].sum(axis=1), *RELU.biases[1:]]), X + 5e7),
        (UNBIASED.replace([*RELU.weights[:2], RELU.weights[2] * 1e-50]), X),
        (UNBIASED, X * 1e-50),
        (RELU, X * 1e50),
        (SIGMOID, with_an_outlier()),
    ],
)
def test_extreme_inputs_and_weights(net, x):
    amounts, weights = reference.side_quadrature(0.1, 8)
    deviations = reference.neuron_deviations(net, x, reference.neuron_sites(net), amounts, lambda values: values)
    measured = fs.sweep(net, x, fs.Uniform(0.1, relative=True), nodes=8)
    np.testing.assert_allclose([measured.D, measured.V, measured.U], reference.moments(deviations, weights), rtol=1e-5)
    relevance = np.abs(fs.derivatives(net, x, None)[0]).sum(axis=1).mean(axis=0)
    np.testing.assert_allclose(fs.analyze(net, x).relevance, relevance, rtol=1e-3)


def test_ordinary_numbers_stay_in_float32():
    scaled = fs.Network.from_arrays(
        RELU.weights, RELU.biases, RELU.activations, input_stage=InputStage.of(3, shift=[-NOW, 0, 0])
    )
    for net, x in [(RELU, X), (RELU, 0 * X), (SIGMOID, 255 * X), (scaled, X + np.array([NOW, 0, 0]))]:
        assert not strains_float32(net, x)
        assert not has_outliers(net, x)


@pytest.mark.parametrize(
    "net",
    [
        SIGMOID.replace(biases=[*SIGMOID.biases[:2], SIGMOID.biases[2] + 20]),
        fs.Network.from_arrays(
            SIGMOID.weights, SIGMOID.biases, SIGMOID.activations, output_stage=OutputStage.of(2, shift=1e7)
        ),
    ],
)
def test_outputs_that_tie_in_float32_keep_their_class_and_their_error(net):
    clean, fault, (amounts, _) = reference.forward(net, X), fs.Uniform(0.3), reference.side_quadrature(0.3, 8)
    largest = reference.neuron_deviations(net, X, reference.neuron_sites(net), amounts).sum(axis=-1).max(axis=(0, 1))
    assert (largest < np.ptp(clean, axis=1)).all()  # so no fault changes a class
    labelled = fs.inject(net, X, fault, labels=clean.argmax(axis=1))
    assert labelled.outcomes["critical"] == labelled.accuracy.drop == 0
    np.testing.assert_allclose(fs.inject(net, X, fault, targets=clean).mse, fs.inject(net, X, fault).mse, rtol=1e-4)


def test_float32_hardware_says_what_it_cannot_hold():
    with pytest.raises(fs.InputError, match="input 777 overflows float32"):
        fs.sweep(RELU, with_an_outlier(), fs.BitFlip())
    assert fs.sweep(TIMED, X + NOW, fs.StuckAt(0)).quantization.D > 1


def test_a_standard_error_that_overflows_is_infinite():
    assert np.isposinf(fs.inject(RELU, X, fs.Uniform(1e90)).stderr.V)


def test_a_size_in_a_narrow_numpy_type():
    assert fs.Uniform(np.uint8(30)).mean_square == pytest.approx(300)


def test_site_weights_of_any_size_and_in_any_order():
    shares = [
        fs.sweep(RELU, X, fs.StuckAt(0), layers=0, site_weights=weights).rates_by("neuron")["count"]
        for weights in ({(0, 1): 3, 0: 1}, [5e307, 1.5e308, 5e307])
    ]
    np.testing.assert_allclose(shares, [[18, 54, 18]] * 2)
