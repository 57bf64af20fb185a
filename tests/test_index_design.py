import json

import numpy as np
import pytest
from scipy import stats

import faultsim as fs
from examples import inputs_for, network_of

NET = network_of("tanh")
X = inputs_for(NET, 40)
NOISE = fs.Uniform(0.1, relative=True)
IDENTITY = fs.Network.from_arrays([[[1.0]]], [[0.0]], ["linear"])
KNOWN = {"eta": 0.9, "loss": "mae", "on": "weights"}  # at the input 1, the loss is the weight's change


def gamma(fault, net=NET, **options):
    return fs.robustness_index(net, X, None, fault, eta=0.9, **options).gamma


def test_index_by_size():
    table = fs.index_by_size(NET, X, None, NOISE, [0.01, 0.2], eta=0.9, seed=3)
    assert table.to_frame().gamma.tolist() == [gamma(NOISE.resized(size), seed=3) for size in table]
    assert table[0.2].fault == fs.Uniform(0.2, relative=True)
    plain = json.loads(json.dumps(table.to_dict()))
    assert plain["settings"]["seed"] == 3 and [row["size"] for row in plain["rows"]] == [0.01, 0.2]
    assert f"{table[0.2].gamma:.4g}" in str(table)


@pytest.mark.parametrize("fault", [fs.RoundingNoise(8), fs.Drift(1), fs.BitFaults(1, "int8"), stats.norm(0, 0.01)])
def test_every_space_has_a_size(fault):
    table = fs.index_by_size(NET, X, None, fault, range(4, 13, 8), eta=0.9)
    assert list(table) == [4, 12]
    assert (table[4].mean > table[12].mean) == isinstance(fault, fs.RoundingNoise)


def test_index_by_layer():
    table = fs.index_by_layer(NET, X, None, NOISE, eta=0.9, on="weights")
    assert {layer: table[layer].gamma for layer in table} == {
        k: gamma(NOISE, on="weights", layers=k) for k in (1, 2, 3)
    }
    assert list(fs.index_by_layer(NET, X, None, NOISE, eta=0.9, layers=[3, 1])) == [1, 3]


def test_ranking_splits_the_confidence():
    light = network_of("rbf", (3, 4, 3), weight_range=0.2)
    ranking = fs.rank_networks({"heavy": NET, "twin": NET, "light": light}, X, None, NOISE, eta=0.9, confidence=0.97)
    assert list(ranking) == ["light", "heavy", "twin"] and ranking.best == "light"
    assert ranking["light"].confidence == pytest.approx(0.99)
    assert ranking["heavy"].gamma == gamma(NOISE, confidence=0.99)
    assert ranking.to_frame().clearly_ahead.tolist() == [True, False, False]
    assert fs.rank_networks([NET, light], X, None, NOISE, eta=0.9).best == 1


def test_the_largest_tolerance_keeps_its_confidence():
    # The 0.9 quantile of the loss is 0.9 times the size, so sizes up to 1 keep to the limit.
    found = [fs.largest_tolerance(IDENTITY, [1.0], None, fs.Uniform(5), 0.9, seed=s, **KNOWN) for s in range(100)]
    sizes = np.array([tolerance.size for tolerance in found])
    assert np.mean(sizes <= 1) >= 0.95 and np.median(sizes) > 0.93
    first = found[0]
    assert first.gamma == fs.robustness_index(IDENTITY, [1.0], None, first.fault, **KNOWN).gamma <= 0.9
    assert {index.seed for index in first.search.indices}.isdisjoint({first.index.seed})
    assert json.loads(json.dumps(first.to_dict()))["size"] == first.size
    assert set(first.to_frame().stage) == {"search", "confirmation"} and "fresh draws" in str(first)


@pytest.mark.parametrize(
    "fault",
    [fs.Gaussian(1e-9), fs.LogNormal(50), fs.Drift(2), fs.BitErrors(0, "int8"), fs.BitFaults(1, "int8")],
    ids=repr,
)
def test_the_search_finds_the_edge_from_any_start(fault):
    tolerance = fs.largest_tolerance(NET, X, None, fault, 0.05, eta=0.9)
    assert tolerance.gamma <= 0.05 < gamma(fault.resized(4 * tolerance.size or 1))


def test_fewest_bits():
    # The step is 1 / (2**(bits - 1) - 1), and the loss's 0.9 quantile 0.45 steps: 0.0035 at 8 bits, 0.0071 at 7.
    word = fs.fewest_bits(IDENTITY, [1.0], None, 0.005, **KNOWN)
    assert word.size == 8 and word.fault == fs.RoundingNoise(8)
    assert fs.fewest_bits(IDENTITY, [1.0], None, 0.005, format=fs.FixedPoint, **KNOWN).size == 9
    assert fs.fewest_bits(IDENTITY, [1.0], None, 1e-9, **KNOWN).size == 30
    assert fs.fewest_bits(IDENTITY, [1.0], None, 10, **KNOWN).size == 2


def test_accuracy_against_the_bit_error_rate():
    labels = NET(X).argmax(axis=1)
    frame = fs.bit_error_curve(NET, X, labels, "int4", [0, 0.01, 0.5], eta=0.9).to_frame()
    assert frame.accuracy[0] == pytest.approx(np.mean(fs.quantize(NET, "int4", X)(X).argmax(axis=1) == labels))
    assert frame.accuracy.is_monotonic_decreasing
    assert frame.accuracy[2] == pytest.approx(1 / 3, abs=0.06)
    assert frame.quantization_loss[0] == pytest.approx(1 - frame.fault_free[0])


def test_a_search_shares_one_checkpoint(tmp_path):
    options = {"eta": 0.9, "checkpoint": tmp_path / "search.npz"}
    first, again = (fs.largest_tolerance(NET, X, None, NOISE, 0.01, **options) for _ in range(2))
    assert first.to_dict() == again.to_dict()
    with pytest.raises(fs.CheckpointError, match="data"):
        fs.largest_tolerance(NET, X + 1, None, NOISE, 0.01, **options)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: fs.largest_tolerance(NET, X, NET(X) + 1, NOISE, 0.5), "gamma is 1 even for"),
        (lambda: fs.largest_tolerance(NET, X, None, NOISE, 5, eta=0.9), "however large"),
        (lambda: fs.largest_tolerance(NET, X, None, fs.RoundingNoise(8), 1), "fewest_bits"),
        (lambda: fs.fewest_bits(NET, X, NET(X) + 1, 0.5), "raise the limit"),
        (lambda: fs.index_by_size(NET, X, None, NOISE, []), "sizes is empty"),
        (lambda: fs.rank_networks([], X, None, NOISE), "no models"),
        (lambda: fs.bit_error_curve(NET, X, None, "int8", [2]), "between 0 and 1"),
        (lambda: fs.bit_error_curve(NET, X, None, "int8", loss="mse"), "index_by_size"),
    ],
)
def test_questions_without_an_answer(ask, message):
    with pytest.raises(fs.InputError, match=message):
        ask()
