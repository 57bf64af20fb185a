"""Every mistake gets a typed error of one line, and the caller's arrays stay as they were."""

import pickle

import numpy as np
import pandas as pd
import pytest

import faultsim as fs

NET = fs.Network.random([2, 3, 2])
X = np.linspace(0, 1, 10).reshape(5, 2)
W, B = [np.ones((3, 2)), np.ones((1, 3))], [np.ones(3), np.ones(1)]
FAULT = fs.Uniform(0.1)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fs.Network.from_arrays([w.T for w in W], B, ["relu"] * 2), r"\(n_out, n_in\)"),
        (lambda: fs.Network.from_arrays([W[0], W[0]], [B[0], B[0]], ["relu"] * 2), "layer before"),
        (lambda: fs.Network.from_arrays([W[0] * np.nan, W[1]], B, ["relu"] * 2), r"weights\[0\] holds NaN"),
        (lambda: fs.Network.from_arrays(W, B, ["relu"]), "each layer"),
        (lambda: fs.Network.from_arrays(W, B, ["relu", "mish"]), "unknown activation 'mish'"),
        (lambda: fs.Network.from_arrays(W, B, ["softmax", "relu"]), "only the output"),
        (lambda: NET(np.ones((4, 3))), r"needs \(rows, 2\)"),
        (lambda: NET([["a", "b"]]), "real numbers"),
        (lambda: fs.analyze(NET, np.empty((0, 2))), "empty"),
        (lambda: fs.analyze(NET, X, curvature="fast"), "curvature"),
        (lambda: fs.analyze("net.onnx", X), "Network"),
        (lambda: fs.analyze(NET, X).predict(fs.BitFlip()), "first order"),
        (lambda: fs.inject(NET, [[0, 1], [2, np.nan]], FAULT), r"x\[1, 1\] is nan"),
        (lambda: fs.inject(NET, X, 0.1), "not a single fault"),
        (lambda: fs.inject(NET, X, FAULT, passes=0), "passes"),
        (lambda: fs.inject(NET, X, FAULT, passes=1e18), "limit"),
        (lambda: fs.inject(NET, X, FAULT, seed=-1), "seed"),
        (lambda: fs.inject(NET, X, FAULT, sampling="even"), "sampling"),
        (lambda: fs.inject(NET, X, FAULT, on="synapses"), "on is"),
        (lambda: fs.inject(NET, X, FAULT, layers=[]), "layers"),
        (lambda: fs.inject(NET, X, FAULT, layers=[0], on="weights"), "from 1 to 2"),
        (lambda: fs.inject(NET, X, FAULT, neurons=[]), "at least one"),
        (lambda: fs.inject(NET, X, FAULT, neurons=[(1, 3)]), "not among the sites"),
        (lambda: fs.inject(NET, X, FAULT, site_weights=[0] * 5), "not all 0"),
        (lambda: fs.inject(NET, X, FAULT, decision="max"), "decision"),
        (lambda: fs.inject(NET, X, FAULT, labels=[0, 1, 2, 0, 1]), "not a class"),
        (lambda: fs.inject(NET, X, FAULT, precision=0.1, precision_of="critical"), "without a decision"),
        (lambda: fs.sweep(NET, X, FAULT, shield_bits=[3]), "fault in bits"),
        (lambda: fs.sweep(NET, X, fs.BitFlip(count=16)), "sample them"),
        (lambda: fs.sweep(NET, X, fs.BitFlip("uint8"), on="weights"), "negative"),
        (lambda: fs.sweep(NET.replace(activations=["relu"] * 2), X * 1e6, fs.BitFlip("float16")), "overflows float16"),
        (lambda: fs.compare(NET, X, deltas=[0.1, -0.1]), "delta_m is -0.1"),
        (lambda: fs.Uniform(float("nan")), "delta_m"),
        (lambda: fs.Gaussian(1, relative=True, per_std=True), "choose one"),
        (lambda: fs.BitFlip("float16", bits=[16]), "no bit 16"),
        (lambda: fs.BitFlip("float12"), "unknown format"),
        (lambda: fs.BitFlip("int8", bits=[1], count=2), "distinct"),
        (lambda: fs.StuckBit("int8", 2), "0 or 1"),
        (lambda: fs.StuckAt(None), "stuck value"),
        (lambda: fs.derivatives("net.onnx", X), "Network"),
        (lambda: fs.samples_needed(1.5), "between 0 and 1"),
        (lambda: fs.replay(NET, X, fs.BitFlip(), site=(1, 0)), "bit="),
    ],
)
def test_the_error_names_the_cause(call, cause):
    with pytest.raises(fs.InputError, match=cause) as caught:
        call()
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("verb", [fs.inject, fs.sweep])
def test_a_misspelt_option_is_not_ignored(verb):
    with pytest.raises(TypeError, match="layer"):
        verb(NET, X, FAULT, layer=1)


def test_the_callers_arrays_are_left_alone():
    weights, biases, x = [w.copy() for w in W], [b.copy() for b in B], X.copy()
    net = fs.Network.from_arrays(weights, biases, ["tanh", "linear"])
    fs.compare(net, x)
    fs.sweep(net, x, fs.BitFlip("int8"), on="parameters")
    assert x.flags.writeable
    assert all((a == b).all() for a, b in zip([x, *weights, *biases], [X, *W, *B], strict=True))
    weights[0][:] = 0
    assert net.weights[0].all()


@pytest.mark.parametrize("net", [NET, pickle.loads(pickle.dumps(NET))])
def test_a_network_is_immutable(net):
    with pytest.raises(ValueError, match="read-only"):
        net.weights[0][0, 0] = 1


@pytest.mark.parametrize("form", [pd.DataFrame, np.asfortranarray, np.ndarray.tolist, lambda x: x.repeat(2, 1)[:, ::2]])
def test_any_form_of_table_gives_the_same_result(form):
    assert fs.inject(NET, form(X), FAULT).D == fs.inject(NET, X, FAULT).D


def test_results_print():
    found = fs.analyze(NET, X)
    for result in (
        found,
        found.predict(FAULT),
        fs.inject(NET, X, FAULT),
        fs.sweep(NET, X, fs.StuckAt(0), permanent=True),
    ):
        assert result.to_frame().columns[0] in repr(result)
        assert "<table" in result._repr_html_()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fs.Gaussian(0, 1), "give one size"),
        (lambda: fs.Uniform(0.1, 0.2), "give one size"),
        (lambda: fs.inject(NET, X, fs.BitFlip(), shield_sites=(1, 2)), "give a list"),
        (lambda: fs.inject(NET, X, fs.BitFlip(), shield_sites=1), "give a list"),
        (lambda: fs.inject(NET, X, fs.BitFlip(), neurons=3), "pair"),
        (lambda: fs.inject(NET, X, fs.BitFlip(), decision=True), "decision is True"),
        (lambda: fs.inject(NET, X, fs.BitFlip(), clip=6.0), "clip has shape"),
    ],
)
def test_what_could_be_misread_is_refused(call, cause):
    with pytest.raises(fs.InputError, match=cause):
        call()
