import numpy as np
import pytest

import faultsim as fs
from examples import inputs_for

BASE = fs.Network.random([3, 6, 2], "tanh", output="linear", seed=2)
X = inputs_for(BASE, 50)
Y = BASE(X)
FEW = {"eta": 0.9, "draws": 128}


def scaled(factor):
    """Its outputs and every relevance are ``factor`` times those of BASE."""
    return BASE.replace([BASE.weights[0], factor * BASE.weights[1]], [BASE.biases[0], factor * BASE.biases[1]])


def test_rank_gives_error_robustness_and_the_best_trade_offs():
    factors = {"loud": 1.4, "exact": 1.0, "quiet": 0.5}
    table = fs.rank({name: scaled(factor) for name, factor in factors.items()}, X, Y, **FEW)
    assert table.index.tolist() == ["exact", "loud", "quiet"]
    base = fs.analyze(BASE, X)
    for name, factor in factors.items():
        expected = [abs(factor - 1) * np.sqrt(np.mean(Y**2)), base.robustness / factor, base.entropy]
        assert table.loc[name, ["error", "robustness", "entropy"]].tolist() == pytest.approx(expected, 1e-5, 1e-6)
    assert table["best_trade_off"].to_dict() == {"exact": True, "loud": False, "quiet": True}


def test_the_candidates_split_the_confidence():
    gamma = fs.rank([BASE] * 10, X, Y, **FEW).loc[0, "gamma"]
    alone, split = (
        fs.robustness_index(BASE, X, Y, fs.Uniform(0.01, relative=True), confidence=confidence, **FEW).gamma
        for confidence in (0.95, 0.995)
    )
    assert gamma == split > alone


def test_without_targets_the_index_stands_in_for_the_error():
    table = fs.rank([scaled(2), BASE, BASE], X, **FEW)
    assert table["error"].isna().all() and table["best_trade_off"].to_dict() == {1: True, 2: True, 0: False}


def test_the_error_is_against_the_targets_whatever_the_reference_of_the_index():
    labels = 1 - Y.argmax(axis=1)
    table = fs.rank([BASE], X, labels, loss="misclassification", reference="nominal", **FEW)
    assert table["error"].item() == 1 and table["gamma"].item() < 0.5


def test_dynamic_models_are_ranked_by_their_simulation():
    model = fs.DynamicModel(fs.Network.random([2, 3, 1], "tanh"), "noe", input_lags=[1], output_lags=[1])
    u, y = X[:, :1], X[:, 1:2]
    error = np.sqrt(np.mean((model.simulate(u, y) - y)[1:] ** 2))
    row = fs.rank([model], u, y, **FEW).iloc[0]
    assert (row["error"], row["robustness"]) == pytest.approx(
        (error, fs.analyze(model.net, X[:-1, :2]).robustness), 1e-5
    )


def test_no_candidates_are_refused():
    with pytest.raises(fs.InputError, match="no models"):
        fs.rank([], X)
