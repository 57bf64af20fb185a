"""What each perturbation space does to the parameters, and the linearised mean loss that follows."""

from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from scipy import stats

import faultsim as fs
import reference
from examples import inputs_for, network_of, staged

NET = network_of("relu", (6, 14, 13, 3))
X = inputs_for(NET, 70)


def flat(weights, biases):
    return np.concatenate([*weights, *biases], axis=None)


def per_tensor(function):
    return np.concatenate([np.full(tensor.size, function(tensor)) for tensor in NET.weights + NET.biases])


def drawn(fault, draws=60, **options):
    index = fs.robustness_index(NET, X, None, fault, eta=0.5, draws=draws, **options)
    return np.array([flat(*index.parameters(draw)) for draw in range(draws)])


THETA = flat(NET.weights, NET.biases)
HALF_STEP_8 = per_tensor(lambda tensor: abs(tensor).max() / 127 / 2)
EVEN = stats.uniform(-1, 2)


@pytest.mark.parametrize(
    ("fault", "standardise", "law"),
    [
        (fs.Uniform(0.3), lambda p: (p - THETA) / 0.3, EVEN),
        (fs.Uniform(0.3, relative=True), lambda p: (p / THETA - 1) / 0.3, EVEN),
        (fs.Gaussian(0.2, per_std=True), lambda p: (p - THETA) / per_tensor(np.std), stats.norm(0, 0.2)),
        (fs.LogNormal(0.5), lambda p: p / THETA, stats.lognorm(0.5)),
        (fs.Drift(2e3, 0.06, 0.02, onset=20), lambda p: -np.log(p / THETA) / np.log(100), stats.norm(0.06, 0.02)),
        (fs.RoundingNoise(8), lambda p: (p - THETA) / HALF_STEP_8, EVEN),
        (fs.RoundingNoise("fixed16.8"), lambda p: (p - THETA) * 2**9, EVEN),
        (fs.RoundingNoise("float16"), lambda p: 2 * (p - THETA) / abs(np.spacing(THETA.astype(np.float16))), EVEN),
        (stats.laplace(0.1, 0.2), lambda p: p - THETA, stats.laplace(0.1, 0.2)),
        (fs.Distribution(stats.t(3), relative=True, scale=0.1), lambda p: (p / THETA - 1) * 10, stats.t(3)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_draws_follow_their_law_independently(fault, standardise, law):
    shares = law.cdf(standardise(drawn(fault)))
    assert stats.kstest(shares.ravel(), "uniform").pvalue > 0.001
    for first, second in [(shares[1:], shares[:-1]), (shares[:, 1:], shares[:, :-1])]:
        assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.03


@pytest.mark.skipif(not hasattr(stats, "Normal"), reason="this SciPy has only frozen distributions")
def test_scipy_random_variables():
    assert np.std(drawn(stats.Normal(sigma=0.1)) - THETA) == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize("fault", [fs.Gaussian(0), fs.LogNormal(0), fs.Drift(0.5), fs.BitErrors(0, "int8")], ids=repr)
def test_no_perturbation_gives_no_loss(fault):
    assert fs.robustness_index(NET, X, None, fault, draws=299).worst_loss == 0


def test_rounding_leaves_a_tensor_of_zeros():
    net = NET.replace(biases=[0 * bias for bias in NET.biases])
    assert not np.concatenate(fs.robustness_index(net, X, None, fs.RoundingNoise(4)).worst_network().biases).any()


@pytest.mark.parametrize("fault", [fs.Uniform(1), fs.LogNormal(1), stats.norm(), fs.BitErrors(0.5, "float64")], ids=str)
@pytest.mark.parametrize(("on", "layers", "moved"), [("weights", 1, [0]), ("biases", [1, 3], [3, 5])])
def test_only_the_chosen_parameters_move(fault, on, layers, moved):
    weights, biases = fs.robustness_index(NET, X, None, fault, on=on, layers=layers, eta=0.5, draws=5).parameters(0)
    changed = [after != before for after, before in zip(weights + biases, NET.weights + NET.biases, strict=True)]
    assert [k for k in range(6) if changed[k].any()] == [k for k in range(6) if changed[k].all()] == moved


def flipped_bits(fault, draws):
    """(draws, parameters, 8), for int8."""
    stored = fs.quantize(NET, "int8", X).net
    before, after = (np.rint(p / (2 * HALF_STEP_8)) for p in (flat(stored.weights, stored.biases), drawn(fault, draws)))
    return np.unpackbits(
        (before.astype(np.int8) ^ after.astype(np.int8)).view(np.uint8)[..., None], 2, bitorder="little"
    )


def test_bits_flip_independently_at_their_rate():
    flips = flipped_bits(fs.BitErrors(0.02, "int8"), 400)
    counts, places = flips.sum(axis=(1, 2)), flips[0].size
    assert stats.binomtest(int(counts.sum()), flips.size, 0.02).pvalue > 0.001
    assert counts.var() == pytest.approx(places * 0.02 * 0.98, rel=0.25)
    assert stats.chisquare(flips.sum(axis=0).ravel()).pvalue > 0.001
    assert flips[:, 0].any() and flips[:, -1].any()
    assert flipped_bits(fs.BitErrors(1, "int8"), 5).all()


@pytest.mark.parametrize("count", [1, 300, 2 * len(THETA)])
def test_exactly_so_many_distinct_bits_flip(count):
    flips = flipped_bits(fs.BitFaults(count, "int8", bits=[0, 7]), 100)
    assert (flips.sum(axis=(1, 2)) == count).all() and not flips[..., 1:7].any()
    assert stats.chisquare(flips.sum(axis=0)[:, [0, 7]].ravel()).pvalue > 0.001


def stored_forward(weights, biases, kind):
    """A float32 pass of NET's shape whose neurons are held in ``kind``."""
    y = X.astype(np.float32).astype(kind).astype(np.float32)
    for matrix, bias in zip(weights, biases, strict=True):
        z = (y[:, None, :] * matrix.astype(np.float32)).sum(axis=2) + bias.astype(np.float32)
        y = np.maximum(z, 0).astype(kind).astype(np.float32)
    return y.astype(float)


@pytest.mark.parametrize("kind", [np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_bit_errors_match_a_plain_faulty_pass(kind):
    fault, labels = fs.BitErrors(0.004, kind), NET(X).argmax(axis=1)
    errors = fs.robustness_index(NET, X, None, fault, loss="mae", eta=0.5, draws=150)
    wrong = fs.robustness_index(NET, X, labels, fault, loss="misclassification", eta=0.5, draws=150)
    clean = stored_forward(*([tensor.astype(kind) for tensor in part] for part in (NET.weights, NET.biases)), kind)
    with np.errstate(all="ignore"):
        outputs = np.array([stored_forward(*errors.parameters(draw), kind) for draw in range(150)])
    broken = ~np.isfinite(outputs).all(axis=2)
    assert 0 < errors.diverged == wrong.diverged == broken.any(axis=1).mean()
    expected = np.where(broken.any(axis=1), np.inf, abs(outputs - clean).mean(axis=(1, 2)))
    np.testing.assert_allclose(errors.losses, expected, rtol=1e-2, atol=1e-5)
    # Whether two terms near float32's largest overflow or cancel depends on the order and fusing of the sum.
    settled = [np.sum(abs(flat(*errors.parameters(draw))) > 1e38) < 2 for draw in range(150)]
    mistakes = (broken | (outputs.argmax(axis=2) != labels)).mean(axis=1)
    assert np.mean(settled) > 0.7
    np.testing.assert_array_equal(wrong.losses[settled], mistakes[settled])
    assert errors.mean == np.inf and errors.nominal == 0
    assert errors.quantization_loss == pytest.approx(abs(clean - NET(X)).mean(), rel=1e-2, abs=1e-7)


def test_an_infinite_weight_on_a_dead_neuron_is_not_harmless():
    net = fs.Network.from_arrays([np.zeros((2, 1)), np.ones((16, 2))], [-np.ones(2), np.zeros(16)], ["relu", "sigmoid"])
    index = fs.robustness_index(net, [1.0], None, fs.BitFaults(1, bits=30), on="weights", layers=2, draws=299)
    assert index.diverged == 1 and index.gamma == np.inf and index.curve.empty
    with pytest.raises(fs.InputError, match="not finite"):
        index.worst_network()


def test_the_loss_from_quantising_is_apart_and_a_draw_can_be_replayed():
    net, y = staged(network_of("tanh", NET.sizes)), inputs_for(NET, 70, seed=3)[:, :3]
    index = fs.robustness_index(net, X, y, fs.BitErrors(0.01, "int4"), draws=299)
    assert index.nominal == pytest.approx(np.mean((fs.quantize(net, "int4", X)(X) - y) ** 2), rel=1e-12)
    assert index.nominal - index.quantization_loss == pytest.approx(np.mean((net(X) - y) ** 2), rel=1e-12)
    assert index.worst_loss == pytest.approx(np.mean((index.quantized(index.worst_draw)(X) - y) ** 2), rel=1e-12)


@pytest.mark.parametrize("name", ["tanh", "relu", "rbf", "softmax"])
def test_the_linearisation_is_that_of_finite_differences(name):
    net = staged(network_of(name, (2, 4, 3, 2)))
    x, expected = inputs_for(net, 9), 0
    twin = SimpleNamespace(**vars(net))
    twin.weights, twin.biases = [w.copy() for w in net.weights], [b.copy() for b in net.biases]
    for tensor in twin.weights + twin.biases:
        for at in np.ndindex(tensor.shape):
            tensor[at] *= 1 + 1e-7
            expected += np.mean(((reference.forward(twin, x) - reference.forward(net, x)) / 1e-7) ** 2) * 0.1**2 / 3
            tensor[at] /= 1 + 1e-7
    index = fs.robustness_index(net, x, None, fs.Uniform(0.1, relative=True), draws=299)
    assert index.predicted_mean == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("loss", ["mse", "mae"])
@pytest.mark.parametrize("targets", [False, True])
@pytest.mark.parametrize(
    "fault",
    [fs.Gaussian(1e-3), fs.LogNormal(1e-3), fs.Drift(1.02), fs.RoundingNoise(10), stats.norm(1e-3, 1e-3)],
    ids=lambda fault: type(fault).__name__,
)
def test_the_linearisation_predicts_small_perturbations(fault, targets, loss):
    net = network_of("tanh", NET.sizes)
    index = fs.robustness_index(net, X, net(X) + 0.002 if targets else None, fault, loss=loss, draws=500)
    assert abs(index.predicted_mean - index.mean) < 3.5 * index.stderr + 0.005 * index.mean < 0.15 * index.mean


def test_the_linearisation_fails_in_the_large_and_is_absent_without_meaning():
    net = network_of("tanh", NET.sizes)
    large = fs.robustness_index(net, X, None, fs.Gaussian(2), draws=299)
    assert large.predicted_mean > 5 * large.mean
    for fault, loss in [(stats.cauchy(), "mse"), (fs.BitFaults(1), "mse"), (fs.Gaussian(0.1), "max")]:
        assert fs.robustness_index(net, X, None, fault, loss=loss, draws=299).predicted_mean is None


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fs.BitErrors(1.5, "int8"), "between 0 and 1"),
        (lambda: fs.BitErrors(0.1, "int8", bits=8), "has no bit 8"),
        (lambda: fs.BitFaults(10**6, "int8"), "cannot flip 1000000 distinct bits"),
        (lambda: fs.LogNormal(-1), "0 or more"),
        (lambda: fs.Drift(10, onset=0), "above 0"),
        (lambda: fs.RoundingNoise(1), "2 or more"),
        (lambda: stats.t, "parameters set"),
        (lambda: stats.norm(0, -1), "check its parameters"),
        (lambda: stats.multivariate_normal([0, 0]), "one number a sample"),
    ],
)
def test_wrong_spaces_are_refused(make, message):
    with pytest.raises(fs.InputError, match=message):
        fs.robustness_index(NET, X, None, make())
