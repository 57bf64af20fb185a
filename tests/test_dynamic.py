import numpy as np
import pandas as pd
import pytest

import faultsim as fs
import loop_reference
from examples import network_of, staged


def model_of(structure, activation="tanh"):
    """Two inputs and two outputs, with gaps in the lags."""
    residual_lags = (1, 4) if structure == "narmax" else ()
    net = staged(network_of(activation, (8 + 2 * len(residual_lags), 7, 5, 2), weight_range=0.4))
    net = fs.Network.from_arrays(
        net.weights,
        net.biases,
        net.activations,
        input_stage=net.input_stage,
        output_stage=fs.OutputStage.of(2, scale=[0.7, -0.5], shift=0.1),
    )
    return fs.DynamicModel(net, structure, input_lags=(0, 2), output_lags=(1, 3), residual_lags=residual_lags)


def signals(steps=40, seed=0):
    return tuple(np.random.default_rng(seed).uniform(-1, 1, (2, steps, 2)))


@pytest.mark.parametrize("horizon", [None, 1, 5])
@pytest.mark.parametrize("activation", ["tanh", "relu", "rbf", "softmax"])
@pytest.mark.parametrize("structure", ["narx", "noe", "narmax"])
def test_structures_match_a_plain_loop(structure, activation, horizon):
    model, (u, y) = model_of(structure, activation), signals()
    expected = loop_reference.simulate(model, u, y, horizon)
    np.testing.assert_allclose(model.simulate(u, y, horizon=horizon), expected, atol=1e-12)


def test_a_horizon_of_one_step_is_narx():
    model, (u, y) = model_of("noe"), signals()
    np.testing.assert_allclose(model.simulate(u, y, horizon=1), model.replace(structure="narx").simulate(u, y))


@pytest.mark.parametrize("structure", ["narx", "noe", "narmax"])
def test_sequences_do_not_leak_into_each_other(structure):
    model, (u1, y1), (u2, y2) = model_of(structure), signals(30), signals(9, seed=1)
    first, second = model.simulate([u1, pd.DataFrame(u2)], [y1, pd.DataFrame(y2)])
    np.testing.assert_array_equal(first, model.simulate(u1, y1))
    np.testing.assert_array_equal(second, model.simulate(u2, y2))


def test_noe_without_outputs_starts_from_zeros():
    model, (u, y) = model_of("noe"), signals()
    np.testing.assert_array_equal(model.simulate(u), model.simulate(u, 0 * y))


def test_a_model_without_inputs_over_a_long_series():
    turn = fs.Network.from_arrays([[[2 * np.cos(0.1), -1]]], [[0]], ["linear"])
    wave = np.sin(0.1 * np.arange(50_000))
    predicted = fs.DynamicModel(turn, "noe", input_lags=(), output_lags=(1, 2)).simulate(None, wave)
    np.testing.assert_allclose(predicted[:, 0], wave, atol=1e-9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"structure": "arx"}, "choose from"),
        ({"input_lags": (0, 1, 2)}, "do not fit the network's 8 inputs"),
        ({"input_lags": ()}, "do not fit"),
        ({"output_lags": (1, 2, 3, 4)}, "do not fit"),
        ({"output_lags": (0, 1)}, "1 or more"),
        ({"output_lags": 2}, "one by one"),
        ({"output_lags": (2, 1)}, "smallest first"),
        ({"output_lags": ()}, "needs output_lags"),
        ({"residual_lags": (1,)}, "no other structure"),
        ({"structure": "narmax"}, "needs residual_lags"),
    ],
)
def test_wrong_models_are_refused(changes, message):
    with pytest.raises(fs.InputError, match=message):
        model_of("noe").replace(**changes)


def test_wrong_series_are_refused():
    model, (u, y) = model_of("narx"), signals()
    for arguments, message in [
        ((u[:3], y[:3]), "at least 4 steps"),
        ((u, y[:-1]), "same steps"),
        ((u[:, :1], y), "u has shape"),
        (([u, u], [y]), "one y for each u"),
        ((u, None), "give y"),
        ((None, y), "give u"),
        ((u, y * np.nan), "not finite"),
    ]:
        with pytest.raises(fs.InputError, match=message):
            model.simulate(*arguments)
