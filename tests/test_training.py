import numpy as np
import pytest

import faultsim as fs
import reference
from examples import ACTIVATIONS, inputs_for, network_of, staged
from faultsim.improve.descent import Coordinates, centre_and_reach, parameters_of, with_parameters
from faultsim.improve.examples import Fit, dynamic_runs, static_runs
from faultsim.improve.strikes import draw_strikes


def assert_gradient(objective, plain_value, net):
    """``objective`` gives the value of ``plain_value(network)`` and its central differences."""
    start = parameters_of(net)
    value, gradient = objective(start)
    steps = 1e-6 * np.eye(len(start))
    up, down = (np.array([plain_value(with_parameters(net, start + sign * s)) for s in steps]) for sign in (1, -1))
    assert value == pytest.approx(plain_value(net), rel=1e-10)
    np.testing.assert_allclose(gradient, (up - down) / 2e-6, rtol=1e-5, atol=1e-6 * np.abs(gradient).max())


def struck_outputs(net, x, sites, gains, offsets):
    values, first = reference.levels(net, x)[0], 0
    for weights, biases, name in zip(net.weights, net.biases, net.activations, strict=True):
        hit = sites[:, None] == first + np.arange(weights.shape[1])
        values = reference.layer(
            weights, biases, name, np.where(hit, gains[:, None] * values + offsets[:, None], values)
        )
        first += weights.shape[1]
    return values * net.output_stage.scale + net.output_stage.shift


def rmse(net, x, y):
    return np.sqrt(np.mean((net(x) - np.reshape(y, (len(x), -1))) ** 2))


@pytest.fixture(scope="module")
def surface():
    x = np.random.default_rng(0).uniform(0, 1, (200, 2))
    return fs.Network.random([2, 6, 1], "tanh", output="linear"), x, np.sin(3 * x[:, 0]) * x[:, 1]


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_gradient_under_faults(name):
    net = staged(network_of(name, (3, 4, 3, 2)))
    x, y = inputs_for(net, 45), np.random.default_rng(2).normal(7, 1, (45, 2))
    runs = static_runs(net, x, y, "mse")
    strikes = draw_strikes(net, runs.x, fs.Uniform(0.5, relative=True), 2, np.random.default_rng(0))
    strikes = strikes._replace(offsets=np.linspace(-0.3, 0.3, 90))

    def loss(net):
        errors = struck_outputs(net, np.tile(x, (2, 1)), *strikes[1:]) - np.tile(y, (2, 1))
        return np.mean((2 * errors / np.ptp(y, axis=0)) ** 2)

    assert_gradient(Fit(net, runs, strikes), loss, net)


@pytest.mark.parametrize(
    ("last", "classes"),
    [("softmax", 3), ("log_softmax", 3), ("linear", 3), ("sigmoid", 3), ("sigmoid", 1), ("linear", 1)],
)
def test_gradient_of_cross_entropy(last, classes):
    net = fs.Network.random([2, 4, classes], "tanh", output=last)
    x, labels = inputs_for(net, 70), np.arange(70) % max(classes, 2)
    wanted = np.eye(classes)[labels] if classes > 1 else labels[:, None]

    def loss(net):
        z = reference.levels(net, x)[1] @ net.weights[1].T + net.biases[1]
        if last == "sigmoid" or classes == 1:
            p = reference.activate("sigmoid", z)
            return -np.sum(wanted * np.log(p) + (1 - wanted) * np.log(1 - p)) / 70
        return -np.sum(wanted * reference.activate("log_softmax", z)) / 70

    assert_gradient(Fit(net, static_runs(net, x, labels, "cross_entropy")), loss, net)


@pytest.mark.parametrize("structure", ["narx", "noe", "narmax"])
def test_gradient_through_time(structure):
    residual_lags = (1, 2) if structure == "narmax" else ()
    net = fs.Network.random([6 + 2 * len(residual_lags), 3, 2], "tanh", output="linear", weight_range=0.5)
    stages = (
        fs.InputStage.of(net.n_inputs, low=-0.5, high=0.9, scale=1.5),
        fs.OutputStage.of(2, scale=[2, -1], shift=0.1),
    )
    net = fs.Network.from_arrays(
        net.weights, net.biases, net.activations, input_stage=stages[0], output_stage=stages[1]
    )
    model = fs.DynamicModel(net, structure, input_lags=(0, 1), output_lags=(1, 3), residual_lags=residual_lags)
    rng = np.random.default_rng(0)
    u, y = [rng.normal(size=(n, 1)) for n in (14, 9)], [rng.uniform(-1, 1, (n, 2)) for n in (14, 9)]
    reach = np.ptp(np.vstack([measured[3:] for measured in y]), axis=0) / 2

    def loss(net):
        errors = []
        for given, measured in zip(u, y, strict=True):
            own = measured.copy()
            for t in range(3, len(given)):
                past = own if structure == "noe" else measured
                row = [
                    given[t],
                    given[t - 1],
                    past[t - 1],
                    past[t - 3],
                    *((own - measured)[t - k] for k in residual_lags),
                ]
                own[t] = reference.forward(net, [np.concatenate(row)])[0]
            errors.append((own - measured)[3:])
        return np.mean((np.vstack(errors) / reach) ** 2)

    assert_gradient(Fit(net, dynamic_runs(model, u, y)), loss, net)


@pytest.mark.parametrize("sizes_and_name", [((2, 3, 2), "tanh"), ((2, 3, 2), "rbf"), ((2, 2), "linear")])
def test_gradient_in_scaled_coordinates(sizes_and_name):
    net = fs.Network.random(*sizes_and_name, output="linear")
    x, y = inputs_for(net, 20) * [3, 0.2] + 1, inputs_for(net, 20, seed=2) * [5, 0.1] - 2
    fit, coordinates = Fit(net, static_runs(net, x, y, None)), Coordinates.of(net, centre_and_reach(x), y)
    np.testing.assert_allclose(coordinates.point(coordinates.parameters(parameters_of(net))), parameters_of(net))

    def objective(point):
        value, gradient = fit(coordinates.parameters(point))
        return value, coordinates.pull_back(gradient)

    assert_gradient(objective, lambda at: fit.loss(coordinates.parameters(parameters_of(at))), net)


def test_converges_and_leaves_its_arguments_alone(surface):
    net, x, y = surface
    before = x.copy(), y.copy(), parameters_of(net)
    assert rmse(fs.train(net, x, y), x, y) < 0.003
    for kept, now in zip(before, (x, y, parameters_of(net)), strict=True):
        np.testing.assert_array_equal(kept, now)


def test_a_linear_network_finds_least_squares():
    rng = np.random.default_rng(0)
    x, y = rng.normal(50, [1, 100, 0.01], (80, 3)), rng.normal(1000, [1, 300], (80, 2))
    design = np.column_stack([x, np.ones(80)])
    fitted = fs.train(fs.Network.random([3, 2], "linear"), x, y)
    np.testing.assert_allclose(fitted(x), design @ np.linalg.lstsq(design, y)[0], rtol=1e-6)


@pytest.mark.parametrize("name", ["sigmoid", "relu"])
def test_units_do_not_matter(surface, name):
    _, x, y = surface
    x, y = np.column_stack([x * [4000, 1e-4] + [1e5, 0], np.full(200, 7e3)]), y * 1e4 + 1e6
    fitted = fs.train(fs.Network.random([3, 12, 1], name, output="linear"), x, y, max_iterations=400)
    assert rmse(fitted, x, y) < 0.06 * y.std()
    assert not fitted.input_stage.scales
    assert not fitted.output_stage.scales


def test_keeps_the_stages_and_continues_from_a_trained_network(surface):
    net, x, y = surface
    first, seen = fs.train(staged(net), x, y, max_iterations=50), []
    second = fs.train(first, x, y, max_iterations=20, callback=lambda step, net: seen.append((step, rmse(net, x, y))))
    assert second.input_stage is first.input_stage
    assert second.output_stage is first.output_stage
    steps, errors = np.transpose(seen)
    assert list(steps) == list(range(21))
    assert (errors[0], errors[-1]) == (rmse(first, x, y), rmse(second, x, y))
    assert (np.diff(errors) <= 1e-15).all()


def test_target_error(surface):
    net, x, y = surface
    assert 0.01 < rmse(fs.train(net, x, y, target_rmse=0.02), x, y) <= 0.02
    with pytest.warns(RuntimeWarning, match="above the target"):
        fs.train(net, x, y, target_rmse=1e-9, max_iterations=20)


def test_validation_stops_overfitting():
    rng = np.random.default_rng(0)
    x, held_out, fresh = rng.uniform(-1, 1, (3, 60, 3))
    y, net = x[:, 0] + rng.normal(0, 0.3, 60), fs.Network.random([3, 25, 1], "tanh", output="linear")
    overfitted = rmse(fs.train(net, x, y, max_iterations=1500), fresh, fresh[:, 0])
    for validation in (0.3, (held_out, held_out[:, 0] + rng.normal(0, 0.3, 60))):
        assert rmse(fs.train(net, x, y, validation=validation), fresh, fresh[:, 0]) < 0.5 * overfitted


@pytest.mark.parametrize("last", ["softmax", "log_softmax", "linear", "sigmoid"])
def test_classification(surface, last):
    _, x, _ = surface
    labels = np.digitize(np.hypot(*(x - 0.5).T), [0.25, 0.45])
    fitted = fs.train(fs.Network.random([2, 10, 3], "tanh", output=last), 100 * x, labels, max_iterations=300)
    assert (fitted(100 * x).argmax(axis=1) == labels).mean() > 0.97


@pytest.mark.parametrize(
    "fault", [fs.Uniform(0.3), fs.Gaussian(0.3, relative=True), fs.StuckAt(0), fs.BitFlip("fixed8.5")], ids=repr
)
def test_noise_lowers_the_error_under_that_fault(surface, fault):
    net, x, y = surface
    plain, rng = fs.train(net, x, y, max_iterations=300), np.random.default_rng(5)
    noisy = fs.train(net, x, y, noise=fault, passes=10, max_iterations=100)

    def error(net):
        outputs = struck_outputs(net, np.tile(x, (20, 1)), *draw_strikes(net, x, fault, 20, rng)[1:])
        return np.mean((outputs[:, 0] - np.tile(y, 20)) ** 2)

    assert error(noisy) < 0.8 * error(plain)


def test_strikes_are_the_faults_that_they_name():
    net = network_of("tanh")
    x = inputs_for(net, 300)
    values = np.hstack(reference.levels(net, x)[:-1])

    def struck(fault):
        strikes = draw_strikes(net, x, fault, 10, np.random.default_rng(0))
        before = values[np.tile(np.arange(300), 10), strikes.sites]
        return strikes.sites, before, strikes.gains * before + strikes.offsets

    sites, before, after = struck(fs.Uniform(0.2, per_std=True))
    assert np.bincount(sites) == pytest.approx([200] * 15, rel=0.25)
    assert np.abs((after - before) / values.std(axis=0)[sites]).mean() == pytest.approx(0.1, rel=0.05)
    assert np.std(struck(fs.Gaussian(0.2, relative=True))[2] / before) == pytest.approx(0.2, rel=0.05)
    np.testing.assert_allclose(struck(fs.StuckAt("high"))[2], values.max(axis=0)[sites])
    assert np.quantile(struck(fs.RandomValue(2, 4))[2], [0, 0.5, 1]) == pytest.approx([2, 3, 4], abs=0.06)
    np.testing.assert_allclose(struck(fs.BitFlip("float64", 63))[2], -before)
    np.testing.assert_allclose(struck(fs.StuckBit("float32", 0, 31))[2], np.abs(before), rtol=1e-6)
    assert set(np.abs(struck(fs.BitFlip("fixed8.5", (2, 3), count=2))[2] - before).round(9)) == {4 / 32, 12 / 32}
    assert np.abs(struck(fs.BitFlip("float32", 30))[2]).max() <= 2


def test_the_seed_decides(surface):
    options = {"noise": fs.Uniform(0.1), "passes": 2, "validation": 0.2, "max_iterations": 40}
    first, again, other = (parameters_of(fs.train(*surface, **options, seed=seed)) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_feedback_removes_the_bias_of_measurement_noise():
    rng = np.random.default_rng(0)
    u, state = rng.normal(size=600), np.zeros(600)
    for t in range(1, 600):
        state[t] = 0.8 * state[t - 1] + u[t - 1]
    y = 50 + state + rng.normal(0, 1, 600)

    def pole(structure, residual_lags=(), **options):
        net = fs.Network.random([2 + len(residual_lags), 1], "linear", weight_range=3)
        model = fs.DynamicModel(net, structure, input_lags=[1], output_lags=[1], residual_lags=residual_lags)
        fitted = fs.train(model, u, y, **options)
        assert fitted.structure == structure
        return fitted.net.weights[0][0, 1]

    assert pole("narx") < 0.65
    assert pole("noe") == pytest.approx(0.8, abs=0.03)
    assert pole("noe", validation=0.25, noise=fs.Uniform(0.01), passes=2) == pytest.approx(0.8, abs=0.05)
    assert pole("narmax", [1]) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.zeros(7)}, "y has 7 rows"),
        ({"y": np.full(200, np.nan)}, "not finite"),
        ({"y": None}, "needs a target"),
        ({"y": np.full(200, 3.0), "loss": "cross_entropy"}, "class numbers or probabilities"),
        ({"loss": "huber"}, "choose from"),
        ({"noise": 0.1}, "give a fault"),
        ({"noise": fs.StuckAt(np.inf)}, "finite value"),
        ({"passes": 3}, "give noise"),
        ({"noise": fs.Uniform(0.1), "passes": 10**9}, "past the limit"),
        ({"validation": 1e-4}, "one side empty"),
        ({"validation": "yes"}, "pair"),
        ({"max_iterations": 0}, "whole number"),
        ({"net": "model.onnx"}, "give a Network"),
    ],
)
def test_refusals(surface, change, message):
    with pytest.raises(fs.InputError, match=message):
        fs.train(**dict(zip(("net", "x", "y"), surface, strict=True)) | change)
