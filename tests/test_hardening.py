import numpy as np
import pytest
from test_training import assert_gradient, rmse

import faultsim as fs
import reference
from examples import ACTIVATIONS, inputs_for, network_of, staged
from faultsim.improve.allowance import Part, divide
from faultsim.improve.descent import parameters_of
from faultsim.improve.robust_objective import RobustObjective
from faultsim.kernels.relevance import Smoothing


def windows(series):
    """Five samples and the next, scaled to [0, 1]: 800 rows to train on and 200 held out."""
    rows = np.lib.stride_tricks.sliding_window_view((series[:1005] - series[:1005].min()) / np.ptp(series[:1005]), 6)
    return rows[:800, :5], rows[:800, 5], rows[800:, :5], rows[800:, 5]


def ikeda_series():
    z = [0.1 + 0.1j]
    for _ in range(1100):
        z.append(1 + 0.7 * z[-1] * np.exp(1j * (0.4 - 6 / (1 + abs(z[-1]) ** 2))))
    return np.real(z[90:])


def beating_series():
    t = np.arange(1005)
    return np.sin(0.21 * t) * (1.5 + np.sin(0.043 * t)) + np.random.default_rng(0).normal(0, 0.02, 1005)


def assert_threefold(series):
    x, y, held_x, held_y = windows(series)
    plain = fs.train(fs.Network.random([5, 10, 10, 1], output="linear"), x, y)
    limit = max(0.025, 1.5 * rmse(plain, x, y))
    hardened = fs.harden(plain, x, y, max_rmse=limit)
    assert rmse(hardened, x, y) <= limit
    assert np.abs(parameters_of(hardened)).max() < 5 * np.abs(parameters_of(plain)).max()
    assert rmse(hardened, held_x, held_y) <= 1.3 * limit
    assert fs.sweep(hardened, held_x, fs.Uniform(0.1)).D <= fs.sweep(plain, held_x, fs.Uniform(0.1)).D / 3


@pytest.fixture(scope="module")
def trained():
    x = np.random.default_rng(0).uniform(-1, 1, (300, 3))
    y = np.sin(2 * x[:, 0]) * x[:, 1] + 0.3 * x[:, 2]
    nets = {name: fs.Network.random([3, 8, 8, 1], name, output="linear") for name in ("tanh", "relu", "softplus")}
    return {name: fs.train(net, x, y, max_iterations=300) for name, net in nets.items()}, x, y


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_gradient(name):
    net = staged(network_of(name, (2, 3, 3, 3)))
    x, y = inputs_for(net, 70), np.random.default_rng(2).normal(7, 1, (70, 3))
    objective = RobustObjective(net, x, y, 0.5, beta=0.7)
    objective.smoothing = Smoothing(0.01, np.zeros(11), np.linspace(-1, 1, 11))
    objective.ceilings = objective.ceilings * 0.8  # so that the cost of growth is felt

    def lagrangian(net):
        rho = np.hypot(fs.derivatives(net, x, None)[0], 0.01).sum(axis=1).mean(axis=0)
        shares, std = rho / rho.sum(), np.hstack(reference.levels(net, x)[:-1]).std(axis=0)
        growth = 2 * np.log(np.maximum(std / objective.ceilings, 1))
        force = objective.multiplier + objective.penalty * np.log(rmse(net, x, y) / 0.5)
        return np.log(rho.sum()) + 0.7 * shares @ np.log(shares) + 2 * growth @ growth + force**2 / 4

    assert_gradient(objective, lagrangian, net)


@pytest.mark.parametrize("name", ["relu", "leaky_relu(0.2)"])
def test_gradient_with_blurred_kinks(name):
    net = network_of(name, (2, 4, 4, 2))
    x = inputs_for(net, 30)
    objective = RobustObjective(net, x, net(x) + 0.1, 0.05, beta=0.5)
    objective.smoothing = Smoothing(0.01, np.linspace(0.1, 0.3, 12), np.zeros(12))
    objective.ceilings = objective.ceilings * 0.8  # away from where the cost of growth sets in
    assert_gradient(objective, lambda net: objective(parameters_of(net))[0], net)


@pytest.mark.parametrize("series", [ikeda_series, beating_series])
def test_cuts_the_true_deviation_threefold(series):
    assert_threefold(series())


def test_cuts_the_true_deviation_threefold_on_nickel(public_data):
    assert_threefold(np.loadtxt(public_data / "data" / "nickel_current.csv"))


@pytest.mark.parametrize("name", ["relu", "softplus"])
def test_does_not_win_by_rescaling(trained, name):
    nets, x, y = trained
    hardened = fs.harden(nets[name], x, y, max_rmse=0.06, max_iterations=1000)
    before, after = (np.hstack(reference.levels(net, x)[1:-1]).std(axis=0) for net in (nets[name], hardened))
    assert (after <= np.maximum(before, 0.01 * before.max()) * (1 + 1e-9 if name == "relu" else 1.05)).all()
    report = fs.improvement(nets[name], hardened, inputs_for(hardened, 100), fault=fs.Uniform(0.1, per_std=True))
    assert report.after["scaled_relevance"] < 0.9 * report.before["scaled_relevance"]
    assert report.gain > 1.1


def test_a_chain_that_only_rescaling_could_improve_stays_as_it_is():
    net = fs.Network.from_arrays([[[1.0]], [[1.0]]], [[0.0], [0.0]], ["linear", "linear"])
    x = inputs_for(net, 50)
    assert fs.improvement(net, fs.harden(net, x, max_rmse=1e-4, max_iterations=200), x).gain == pytest.approx(
        1, abs=0.01
    )


def test_does_not_win_by_saturation():
    # Between two clusters a step has no slope at any input, yet large faults cross it.
    x = np.repeat([[-0.1], [0.1]], 20, axis=0)
    net = fs.Network.from_arrays([[[3.0]], [[1 / np.tanh(0.3)]]], [[0.0], [0.0]], ["tanh", "linear"])
    for fault in (fs.Uniform(0.05), fs.Uniform(1.0)):
        hardened = fs.harden(net, x, max_rmse=0.05, fault=fault, max_iterations=200)
        assert fs.improvement(net, hardened, x, fault=fault).gain >= 1


def test_beta_trades_relevance_for_entropy(trained):
    nets, x, y = trained
    lean, even = (
        fs.analyze(fs.harden(nets["tanh"], x, y, max_rmse=0.05, beta=beta, max_iterations=1000), x) for beta in (0, 5)
    )
    assert even.entropy > lean.entropy + 0.1
    assert even.total_relevance > lean.total_relevance


def test_without_targets_it_holds_to_a_classifiers_outputs():
    net = staged(fs.Network.random([4, 12, 3], "tanh", output="softmax", weight_range=2))
    x = inputs_for(net, 300)
    hardened, again = (fs.harden(net, x, max_rmse=0.05, max_iterations=300) for _ in range(2))
    assert 0.04 < rmse(hardened, x, net(x)) <= 0.05
    assert fs.improvement(net, hardened, inputs_for(net, 100, seed=2)).gain > 1.2
    assert (hardened.input_stage, hardened.output_stage) == (net.input_stage, net.output_stage)
    np.testing.assert_array_equal(parameters_of(hardened), parameters_of(again))


@pytest.mark.parametrize("given_targets", [False, True])
def test_the_limit_holds_on_new_inputs(given_targets):
    net = fs.Network.random([6, 20, 2], "tanh", output="linear")
    x, new = inputs_for(net, 100), inputs_for(net, 2000, seed=2)
    options = {"y": net(x) if given_targets else None, "max_rmse": 0.1, "max_iterations": 150}
    checked, overfitted = fs.harden(net, x, **options), fs.harden(net, x, validation=0, **options)
    assert 0.02 < rmse(checked, new, net(new)) <= 0.1 < 0.15 < rmse(overfitted, new, net(new))


def test_a_large_table_is_fitted_on_a_sample_and_shows_progress(capsys):
    net = fs.Network.random([2, 3, 1], "tanh")
    x = inputs_for(net, 20_000)
    fitted, (held,) = divide(Part(x, net(x)), None, 0, None)
    assert (len(fitted.rows), len(held.rows)) == (5_000, 15_000)
    assert rmse(fs.harden(net, x, max_rmse=0.01, max_iterations=5, progress=True), x, net(x)) <= 0.01
    assert "5/5" in capsys.readouterr().err


def test_inputs_that_hardly_vary_do_not_stall_it():
    net = fs.Network.random([12, 8, 2], "tanh", output="linear")
    x = inputs_for(net, 200) * np.repeat([1, 1e-5], [7, 5])
    hardened = fs.harden(net, x, max_rmse=0.02, max_iterations=300)
    before, after = (fs.analyze(each, x).relevance[0].to_numpy()[7:].sum() for each in (net, hardened))
    assert after < before / 10


def test_trains_a_network_that_starts_outside_the_limit(trained):
    nets, x, y = trained
    assert rmse(fs.harden(nets["tanh"], x, y + 0.5, max_rmse=0.05, max_iterations=300), x, y + 0.5) <= 0.05


def test_a_constant_network_is_left_alone():
    net = fs.Network.random([2, 3, 1], weight_range=0)
    assert not parameters_of(fs.harden(net, inputs_for(net, 9), max_rmse=0.1, beta=1)).any()


def test_refusals(trained):
    nets, x, y = trained
    with pytest.raises(fs.AccuracyError, match="raise the limit"):
        fs.harden(nets["tanh"], x, y, max_rmse=1e-6, max_iterations=50)
    for options in ({"max_rmse": 0}, {"beta": -1}, {"fault": fs.StuckAt(0)}, {"max_iterations": 0}, {"validation": 1}):
        with pytest.raises(fs.InputError, match=next(iter(options))):
            fs.harden(nets["tanh"], x, y, **{"max_rmse": 0.1} | options)
    with pytest.raises(fs.InputError, match="leave y out"):
        fs.harden(network_of("linear"), x, np.arange(300) % 3, max_rmse=0.1)


def test_report():
    before = fs.Network.from_arrays([[[3.0, -1.0]]], [[0.0]], ["linear"])
    after, x = before.replace([[[1.0, 1.0]]]), np.array([[1.0, 2.0], [-1.0, -2.0]])
    report = fs.improvement(before, after, x)
    expected = {"rmse": 2, "total_relevance": 2, "robustness": 1, "entropy": np.log(2), "scaled_relevance": 3}
    assert report.after == pytest.approx(expected | {"largest_relevance": 1, "sites": 2, "D": 0.05})
    assert report.to_frame().loc["D", "before"] == pytest.approx(0.1)
    assert report.to_dict()["gain"] == pytest.approx(2)
    assert "divided by 2," in repr(report)
    assert fs.improvement(before, after, x, [3, -3]).after["rmse"] == 0
    with pytest.raises(fs.ModelError, match="differ"):
        fs.improvement(before, network_of("tanh"), x)


def test_report_counts_changed_decisions():
    before = fs.Network.from_arrays([np.eye(3)], [np.zeros(3)], ["linear"])
    after, x = before.replace(biases=[[0, 0, 1.5]]), [[3, 0, 1], [2, 0, 1], [1, 2, 0], [0, 1, 2]]
    shares = [fs.improvement(before, after, x, decision=each).after["agreement"] for each in ("argmax", "argmin")]
    assert shares == [3 / 4, 3 / 4]
    assert fs.improvement(before, after, x[:2], decision="argmin").after["agreement"] == 1


def test_agreement_of_a_classifier_with_one_output():
    before = fs.Network.from_arrays([[[1.0]]], [[0.0]], ["sigmoid"])
    after, x = before.replace(biases=[[1.5]]), [[-2], [-1], [1], [2]]
    assert fs.improvement(before, after, x, decision="argmax").after["agreement"] == 3 / 4
