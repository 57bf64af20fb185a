"""The index and its losses, against NumPy passes of the very networks that were drawn."""

import json
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import faultsim as fs
import reference
from examples import ACTIVATIONS, inputs_for, network_of, staged
from faultsim.index.engines import OpenLoop

FEW = {"eta": 0.5, "draws": 8}
NOISE = fs.Uniform(0.1, relative=True)
LOSSES = {"mse": lambda e: np.mean(e**2), "mae": lambda e: np.mean(abs(e)), "max": lambda e: np.max(abs(e))}
IDENTITY = fs.Network.from_arrays([[[1.0]]], [[0.0]], ["linear"])


def drawn_outputs(index, x):
    return [reference.forward(index.network(draw), x) for draw in range(index.draws)]


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize(("size", "tolerance"), [(0.1, 2e-4), (1e-6, 1e-6)])
def test_losses_of_every_kind_of_layer(name, size, tolerance):
    net = staged(network_of(name, (3, 13, 15, 3), weight_range=0.7))
    x = inputs_for(net, 70)
    index = fs.robustness_index(net, x, None, fs.Uniform(size, relative=True), **FEW)
    expected = [np.mean((each - reference.forward(net, x)) ** 2) for each in drawn_outputs(index, x)]
    np.testing.assert_allclose(index.losses, expected, rtol=tolerance)
    assert index.nominal == index.diverged == 0


@pytest.mark.parametrize("name", ["sigmoid", "tanh"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_squashing_is_exact_to_rounding(name, dtype):
    sizes = np.concatenate([np.geomspace(1e-20, 80, 3000), np.linspace(0, 3, 3000), [1e3, 1e30]])
    z = np.concatenate([sizes, -sizes]).astype(dtype).astype(float)[:, None]
    net = IDENTITY.replace(activations=[name])
    found = OpenLoop(net, None, dtype, z).outputs(net.packed(dtype).parameters[None])[0]
    expected = reference.activate(name, z)
    # A few units in the last place, and the rounding of z / ln 2 on processors that do not fuse it.
    assert (abs(found - expected) <= np.finfo(dtype).eps * (3 + 0.7 * np.minimum(abs(z), 80)) * abs(expected)).all()


@pytest.mark.parametrize("rows", [1, 64, 131])
@pytest.mark.parametrize("loss", LOSSES)
def test_losses_against_targets(loss, rows):
    net = network_of("tanh")
    x, y = inputs_for(net, rows), inputs_for(net, rows, seed=2)
    index = fs.robustness_index(net, pd.DataFrame(x), pd.DataFrame(y), NOISE, loss=loss, **FEW)
    np.testing.assert_allclose(index.losses, [LOSSES[loss](each - y) for each in drawn_outputs(index, x)], rtol=1e-5)
    assert index.nominal == pytest.approx(LOSSES[loss](reference.forward(net, x) - y), rel=1e-12)
    assert index.worst_loss == pytest.approx(LOSSES[loss](index.worst_network()(x) - y), rel=1e-5)


def test_a_tiny_perturbation_shows_beside_a_large_nominal_loss():
    net = network_of("sigmoid")
    x, y = inputs_for(net, 50), inputs_for(net, 50, seed=2)
    index = fs.robustness_index(net, x, y, fs.RoundingNoise(24), **FEW)
    expected = np.array([np.mean((each - y) ** 2) for each in drawn_outputs(index, x)])
    np.testing.assert_allclose(index.losses - index.nominal, expected - index.nominal, rtol=1e-5)


def test_a_large_output_offset_drowns_nothing():
    net = fs.Network.from_arrays([[[1.0]]], [[0.0]], ["linear"], output_stage=fs.OutputStage.of(1, shift=1e7))
    index = fs.robustness_index(net, [1.0], None, NOISE, loss="mae", **FEW)
    np.testing.assert_allclose(index.losses, [abs(index.network(k).weights[0].item() - 1) for k in range(8)], rtol=1e-5)


def test_draws_that_overflow_float32_alone_are_finite():
    index = fs.robustness_index(IDENTITY, [1e36], None, fs.LogNormal(4), draws=300)
    expected = [((index.network(draw).weights[0].item() - 1) * 1e36) ** 2 for draw in range(300)]
    assert max(expected) > 1e78
    np.testing.assert_allclose(index.losses, expected, rtol=1e-3)


def test_a_long_draw_is_summed_over_several_kernel_calls():
    net = network_of("relu", (4, 400, 400, 2), weight_range=0.1)
    x = inputs_for(net, 3000)
    for loss in ("mse", "max"):
        index = fs.robustness_index(net, x, None, NOISE, loss=loss, eta=0.2, draws=2)
        expected = [LOSSES[loss](index.network(draw)(x) - net(x)) for draw in range(2)]
        np.testing.assert_allclose(index.losses, expected, rtol=1e-4)


@pytest.mark.parametrize("decision", ["argmax", "argmin"])
@pytest.mark.parametrize("labelled", [True, False])
def test_misclassification(decision, labelled):
    net = network_of("softmax")
    x, decide = inputs_for(net, 100), getattr(np, decision)
    labels = np.arange(100) % 3 if labelled else decide(reference.forward(net, x), axis=1)
    options = {"loss": "misclassification", "decision": decision, **FEW}
    index = fs.robustness_index(net, x, labels if labelled else None, fs.Gaussian(0.3), **options)
    assert index.losses.tolist() == [np.mean(decide(each, axis=1) != labels) for each in drawn_outputs(index, x)]
    assert index.nominal == np.mean(decide(reference.forward(net, x), axis=1) != labels)


@pytest.mark.parametrize(("name", "threshold"), [("sigmoid", 0.5), ("linear", 0.0)])
def test_one_output_is_two_classes(name, threshold):
    net, x = IDENTITY.replace(activations=[name]), np.linspace(-1, 1, 100)[:, None]
    index = fs.robustness_index(net, x, x > 0, fs.Gaussian(0.3), loss="misclassification", **FEW)
    assert index.losses.tolist() == [np.mean((each > threshold) != (x > 0)) for each in drawn_outputs(index, x)]
    assert index.nominal == 0 < index.gamma


def test_outputs_that_tie_only_in_float32_keep_their_class():
    net = fs.Network.from_arrays([[[20.0], [28.0]]], [[0.0, 0.0]], ["sigmoid"])
    index = fs.robustness_index(net, [1.0, 0.05], [1, 1], NOISE, loss="misclassification", **FEW)
    assert not index.losses.any()


def test_a_function_as_the_loss():
    net = network_of("softmax")
    x, labels = inputs_for(net, 30), np.arange(30) % 3

    def cross_entropy(classes, outputs):
        return -np.log(outputs[np.arange(30), classes]).mean()

    index = fs.robustness_index(net, x, labels, NOISE, loss=cross_entropy, **FEW)
    np.testing.assert_allclose(index.losses, [cross_entropy(labels, each) for each in drawn_outputs(index, x)])
    assert index.loss == "cross_entropy"
    own = fs.robustness_index(net, x, None, NOISE, loss=lambda clean, outputs: np.mean((outputs - clean) ** 2), **FEW)
    np.testing.assert_allclose(own.losses, fs.robustness_index(net, x, None, NOISE, **FEW).losses, rtol=1e-4)


def test_the_index_holds_as_often_as_stated_and_is_not_loose():
    # The loss is |d| with d uniform in ±1, so gamma is itself the share of all losses below it.
    options = {"eta": 0.9, "loss": "mae", "on": "biases"}
    found = [fs.robustness_index(IDENTITY, [0.0], None, fs.Uniform(1), seed=seed, **options) for seed in range(1000)]
    gamma, low = np.array([(index.gamma, index.gamma_low) for index in found]).T
    assert 0.935 < np.mean(gamma >= 0.9) < 0.97
    assert np.mean(gamma <= 0.95) > 0.935
    assert 0.935 < np.mean(low <= 0.9) < 0.98
    assert np.mean([stats.kstest(index.losses, "uniform").statistic <= index.band for index in found[:400]]) > 0.93


def test_numbers_of_draws():
    assert [fs.draws_needed(eta) for eta in (0.9, 0.95, 0.99)] == [298, 624, 3137]
    assert fs.draws_needed(accuracy=0.01) == np.ceil(np.log(2 / 0.05) / (2 * 0.01**2))
    assert fs.draws_needed(accuracy=0.5) == 299
    assert fs.robustness_index(IDENTITY, [1.0], None, NOISE, accuracy=0.02).band <= 0.02
    for eta, fewest in [(0.9, 29), (0.95, 59), (0.99, 299)]:
        index = fs.robustness_index(IDENTITY, [1.0], None, NOISE, eta=eta, draws=fewest)
        assert index.gamma == index.worst_loss
        with pytest.raises(fs.InputError, match=f"at least {fewest} are needed"):
            fs.robustness_index(IDENTITY, [1.0], None, NOISE, eta=eta, draws=fewest - 1)


@pytest.mark.parametrize(("eta", "confidence", "draws"), [(0.99, 0.95, 5000), (0.3, 0.6, 17), (0.9, 0.999, 400)])
def test_gamma_is_the_order_statistic(eta, confidence, draws):
    index = fs.robustness_index(IDENTITY, [1.0], None, NOISE, eta=eta, confidence=confidence, draws=draws)
    assert index.gamma == np.sort(index.losses)[int(stats.binom.ppf(confidence, draws, eta))]
    curve = index.curve.set_index("gamma")
    assert curve.probability[index.gamma] == index.probability(index.gamma) >= index.rank / draws
    assert curve.low.iloc[-1] == 1 - index.band


def test_draws_depend_on_the_seed_and_their_number_alone(tmp_path):
    net = network_of("tanh", (3, 40, 40, 3))
    x = inputs_for(net, 2000)

    def run(draws=300, **options):
        return fs.robustness_index(net, x, None, NOISE, eta=0.9, draws=draws, **options)

    whole = run(threads=1)
    assert whole.blocks > 2
    part = run(blocks=2, checkpoint=tmp_path / "run.npz")
    assert part.stopped_by == "blocks" and part.draws < 300
    with ThreadPoolExecutor(2) as pool:
        same = [run(threads=3), run(executor=pool), run(draws=40), part, run(checkpoint=tmp_path / "run.npz")]
    for other in same:
        np.testing.assert_array_equal(other.losses, whole.losses[: other.draws])
    assert not np.isin(run(seed=1).losses, whole.losses).any()
    with pytest.raises(fs.CheckpointError, match="seed"):
        run(seed=1, checkpoint=tmp_path / "run.npz")
    with pytest.raises(fs.InputError, match="at least 299 are needed"):
        fs.robustness_index(net, x, None, NOISE, seconds=0)


def test_memory_holds_one_loss_a_draw():
    net = network_of("relu")
    x = inputs_for(net, 10)

    def peak(draws):
        tracemalloc.start()
        fs.robustness_index(net, x, None, NOISE, draws=draws, threads=1)
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    peak(299)
    # The second copy is that in which the order statistic is found.
    assert peak(300_000)[0] - peak(100_000)[0] <= 2.1 * 8 * 200_000


def test_the_result_is_a_record_of_its_own():
    net = network_of("tanh")
    x = inputs_for(net, 20)
    index, twin = (fs.robustness_index(net, x, None, NOISE, seed=4, layers=2) for _ in range(2))
    expected = twin.to_dict()
    x[:] = 0
    assert json.loads(json.dumps(pickle.loads(pickle.dumps(index)).to_dict())) == expected
    assert expected["settings"]["seed"] == 4 and expected["settings"]["layers"] == [2]
    assert index.to_frame().loss.tolist() == index.losses.tolist()
    assert f"{index.gamma:.4g}" in repr(index) and "of layer 2" in str(index) and "linearised" in str(index)
    with pytest.raises(ValueError, match="read-only"):
        index.losses[0] = 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eta": 1}, "eta is 1; it must lie strictly"),
        ({"confidence": 0}, "confidence is 0"),
        ({"eta": 1 - 1e-12}, "past the limit"),
        ({"accuracy": 1e-200}, "past the limit"),
        ({"draws": 400, "accuracy": 0.1}, "leave out one"),
        ({"loss": "rmse"}, "choose from 'mse'"),
        ({"loss": lambda a, b: np.nan}, "returned nan"),
        ({"loss": lambda a, b: None}, "returned None"),
        ({"loss": lambda a, b: a - b}, "array of shape"),
        ({"on": "neurons"}, "choose from 'parameters'"),
        ({"layers": [0]}, "from 1 to 3"),
        ({"layers": []}, "from 1 to 3"),
        ({"washout": 3}, "belong to a DynamicModel"),
        ({"reference": "targets"}, "give y"),
        ({"y": np.zeros((4, 3))}, "4 rows and x 5"),
        ({"y": np.zeros(5)}, "loss='misclassification'"),
        ({"y": np.full(5, 3), "loss": "misclassification"}, "from 0 to 2"),
        ({"fault": fs.StuckAt(0)}, "not a perturbation of all parameters"),
        ({"model": "net.onnx"}, "load_network"),
    ],
)
def test_wrong_calls_are_refused(options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.robustness_index(**{"model": network_of("tanh"), "x": np.ones((5, 3)), "y": None, "fault": NOISE} | options)
