import loop_reference
import numpy as np
import pandas as pd
import pytest

import faultsim as fs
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


FEW = {"eta": 0.5, "draws": 70}
POLE = fs.DynamicModel(
    fs.Network.from_arrays([[[1.0, 0.95]]], [[0.0]], ["linear"]), "noe", input_lags=[0], output_lags=[1]
)


@pytest.mark.parametrize(("size", "tolerance"), [(0.2, 2e-4), (1e-6, 1e-6)])
@pytest.mark.parametrize("against", ["targets", "nominal"])
@pytest.mark.parametrize("structure", ["narx", "noe", "narmax"])
def test_the_index_matches_a_plain_loop(structure, against, size, tolerance):
    model, pairs = model_of(structure), [signals(30), signals(15, seed=1)]
    options = {"reference": against, "washout": 2, "horizon": 7, **FEW}
    index = fs.robustness_index(model, *zip(*pairs, strict=True), fs.Uniform(size, relative=True), **options)
    skipped = model.largest_lag + 2

    def scored(net):
        return np.vstack([loop_reference.simulate(model.replace(net=net), *pair, 7)[skipped:] for pair in pairs])

    targets = scored(model.net) if against == "nominal" else np.vstack([y[skipped:] for _, y in pairs])
    for draw in (0, 37, 63, 64, 69):
        assert index.losses[draw] == pytest.approx(
            np.mean((scored(index.network(draw)) - targets) ** 2), rel=tolerance, abs=0
        )
    assert index.nominal == pytest.approx(np.mean((scored(model.net) - targets) ** 2), rel=1e-12, abs=0)


def test_dead_neurons_in_a_loop():
    net, (u, y) = network_of("relu", (8, 20, 17, 2), weight_range=0.3), signals()
    model = model_of("noe").replace(net=net)
    index = fs.robustness_index(model, u, y, fs.Gaussian(0.02), **FEW)
    for draw in (0, 63, 69):
        predicted = loop_reference.simulate(model.replace(net=index.network(draw)), u, y)
        assert index.losses[draw] == pytest.approx(np.mean((predicted - y)[3:] ** 2), rel=1e-5)


def test_other_losses_in_a_loop():
    model, (u, y) = model_of("noe"), signals()
    for name, function in [("mae", lambda a, b: abs(a - b).mean()), ("max", lambda a, b: abs(a - b).max())]:
        built_in, own = (fs.robustness_index(model, u, y, fs.Gaussian(0.1), loss=f, **FEW) for f in (name, function))
        np.testing.assert_allclose(built_in.losses, own.losses, rtol=1e-5)


def test_bit_errors_in_a_loop():
    model, (u, y) = model_of("noe"), signals()
    index = fs.robustness_index(model, u, y, fs.BitErrors(0.01, "int8"), **FEW)
    replayed = loop_reference.simulate(model, u, y, forward=index.quantized(index.worst_draw))
    assert index.worst_loss == pytest.approx(np.mean((replayed - y)[3:] ** 2), rel=1e-3)


@pytest.mark.parametrize("loss", ["mse", "max", lambda a, b: np.mean((a - b) ** 2)])
def test_diverging_runs_stay_in_the_count(loss):
    u = np.random.default_rng(0).uniform(-1, 1, 3000)
    index = fs.robustness_index(POLE, u, None, fs.Uniform(0.1), loss=loss, eta=0.9, threads=1)
    poles = np.array([index.network(draw).weights[0][0, 1] for draw in range(index.draws)])
    assert np.isinf(index.losses[poles > 1.01]).all() and np.isfinite(index.losses[poles < 1]).all()
    assert index.diverged == np.isinf(index.losses).mean() == pytest.approx(0.24, abs=0.07)
    assert index.gamma == np.inf and "diverged" in str(index)
    assert index.curve.probability.iloc[-1] == pytest.approx(1 - index.diverged)
    threaded = fs.robustness_index(POLE, u, None, fs.Uniform(0.1), loss=loss, eta=0.9, threads=3)
    np.testing.assert_array_equal(threaded.losses, index.losses)


@pytest.mark.parametrize("activation", ["tanh", "rbf"])
@pytest.mark.parametrize("structure", ["narx", "noe", "narmax"])
def test_the_linearisation_follows_the_feedback(structure, activation):
    model, (u, y) = model_of(structure, activation), signals(20)
    net = model.net.replace(weights=[2.5 * matrix for matrix in model.net.weights])
    model, tensors, expected = model.replace(net=net), [*net.weights, *net.biases], 0
    nominal = model.simulate(u, y, horizon=9)
    for k, tensor in enumerate(tensors):
        for at in np.ndindex(tensor.shape):
            nudged = [each.copy() for each in tensors]
            nudged[k][at] += 1e-7
            moved = model.replace(net=net.replace(nudged[:3], nudged[3:])).simulate(u, y, horizon=9) - nominal
            expected += np.mean((moved[model.largest_lag + 1 :] / 1e-7) ** 2) * 0.01**2
    index = fs.robustness_index(model, u, y, fs.Gaussian(0.01), reference="nominal", horizon=9, washout=1, **FEW)
    assert index.predicted_mean == pytest.approx(expected, rel=1e-4)


def test_wrong_dynamic_indices_are_refused():
    u, unstable = np.ones(500), POLE.replace(net=POLE.net.replace(weights=[[[1.0, 2.0]]]))
    for model, y, options, message in [
        (POLE, u, {"washout": 499}, "leaves none"),
        (POLE, u, {"horizon": 0}, "1 or more"),
        (POLE, None, {"horizon": 5}, "give y"),
        (POLE, u, {"loss": "misclassification"}, "not classes"),
        (unstable, None, {}, "unperturbed model overflows or diverges"),
    ]:
        with pytest.raises(fs.InputError, match=message):
            fs.robustness_index(model, u, y, fs.Uniform(0.1), **options)
    assert fs.robustness_index(unstable, u, u, fs.Uniform(0.1)).nominal == np.inf
