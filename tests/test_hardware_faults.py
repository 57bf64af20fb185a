"""Hardware faults against a brute-force loop, whose formats are those of NumPy and ml_dtypes."""

import itertools
from collections import Counter

import ml_dtypes
import numpy as np
import pytest
from scipy import stats

import faultsim as fs
import reference
from examples import ACTIVATIONS, inputs_for, network_of, staged

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOATS = {
    "float64": np.float64,
    "float32": np.float32,
    "float16": np.float16,
    "bfloat16": ml_dtypes.bfloat16,
    "float8_e4m3fn": ml_dtypes.float8_e4m3fn,
    "float8_e5m2": ml_dtypes.float8_e5m2,
}
INTEGERS = {"int8": 8, "int3": 3, "fixed12.7": 12, "fixed32.16": 32}


class Machine:
    """A network stored in a format, run by plain NumPy."""

    def __init__(self, net, name, x, clip=False):
        self.net, self.name = net, name
        self.bits = INTEGERS.get(name) or 8 * np.dtype(FLOATS[name]).itemsize
        self.real = np.float64 if name in ("float64", "fixed32.16") else np.float32
        self.x = reference.levels(net, x)[0].astype(self.real)
        self.scales = [self.scale(values) for values in reference.levels(net, x)]
        self.weights = [self.rounded(w, self.scale(w)) for w in net.weights]
        self.biases = [self.rounded(b, self.scale(b)) for b in net.biases]
        self.ranges = None
        if clip:
            self.ranges = [(y.min(axis=0), y.max(axis=0)) for y in self.levels()]

    def scale(self, values):
        if self.name.startswith("fixed"):
            return 2.0 ** -int(self.name.split(".")[1])
        return np.abs(values).max() / (2 ** (self.bits - 1) - 1)

    def steps(self, values, scale):
        return np.clip(np.rint(np.float64(values) / scale), -(2.0 ** (self.bits - 1)), 2.0 ** (self.bits - 1) - 1)

    def rounded(self, values, scale):
        stored = (
            np.asarray(values).astype(FLOATS[self.name]) if self.name in FLOATS else self.steps(values, scale) * scale
        )
        return stored.astype(self.real)

    def touched(self, values, scale, operation):
        if self.name in FLOATS:
            stored = np.atleast_1d(values).astype(FLOATS[self.name])
            patterns = operation(stored.view(f"u{stored.itemsize}").astype(np.uint64))
            return patterns.astype(f"u{stored.itemsize}").view(stored.dtype).astype(self.real)
        patterns = operation(
            (self.steps(np.atleast_1d(values), scale).astype(np.int64) % 2**self.bits).astype(np.uint64)
        )
        return ((patterns.astype(np.int64) - (patterns >= 2 ** (self.bits - 1)) * 2**self.bits) * scale).astype(
            self.real
        )

    def levels(self, site=None, corrupt=None):
        found, y = [], self.x
        for level in range(len(self.weights) + 1):
            if level:
                w, b = self.weights[level - 1].copy(), self.biases[level - 1].copy()
                if site and len(site) == 3 and site[0] == level:
                    tensor, place = (b, site[1]) if site[2] < 0 else (w, site[1:])
                    original = (self.net.biases if site[2] < 0 else self.net.weights)[level - 1]
                    tensor[place] = np.ravel(corrupt(tensor[place], self.scale(original)))[0]
                y = reference.layer(w, b, self.net.activations[level - 1], y).astype(self.real)
            y = self.rounded(y, self.scales[level])
            if site and len(site) == 2 and site[0] == level:
                y[:, site[1]] = corrupt(y[:, site[1]], self.scales[level])
            found.append(y := np.clip(y, *self.ranges[level]) if self.ranges else y)
        return found

    def __call__(self, site=None, corrupt=None):
        stage = self.net.output_stage
        return self.levels(site, corrupt)[-1] * stage.scale.astype(self.real) + stage.shift.astype(self.real)

    def flip(self, *bits):
        return lambda values, scale: self.touched(values, scale, lambda p: p ^ np.uint64(sum(1 << b for b in bits)))

    def outcomes(self, site, corrupt, decision):
        clean, faulty = np.float64(self()), np.float64(self(site, corrupt))
        delta = np.abs(faulty - clean).sum(axis=1)
        choose = getattr(np, decision) if isinstance(decision, str) else None
        critical = choose(faulty, axis=1) != choose(clean, axis=1) if choose else delta > decision
        tests = [~np.isfinite(faulty).all(axis=1), critical, delta == 0]
        return np.select(tests, ["non_finite", "critical", "masked"], "tolerable").tolist()


def sites_of(net, on):
    return reference.neuron_sites(net) if on == "neurons" else reference.parameter_sites(net, on)


def assert_same_counts(measured, machine, corruptions, decision, sites=None):
    cases = itertools.product(sites or sites_of(machine.net, measured.on), corruptions)
    counts = Counter(itertools.chain.from_iterable(machine.outcomes(*case, decision) for case in cases))
    found = measured.outcomes
    assert sum(found.values()) == measured.presentations == counts.total()
    assert (found["critical"], found["non_finite"]) == (counts["critical"], counts["non_finite"])
    # Only the order of summation may move a case, between masked and tolerable, and only in the last bit.
    wide = machine.name in ("float32", "float64", "fixed32.16")
    assert abs(found["masked"] - counts["masked"]) <= (0.05 if wide else 0.001) * counts.total()


@pytest.mark.parametrize("on", ["neurons", "parameters"])
@pytest.mark.parametrize("name", [*FLOATS, *INTEGERS])
def test_every_bit_of_every_format(name, on):
    net = fs.Network.random([3, 4, 3, 2], "relu", output="linear", weight_range=2, seed=5)
    x = inputs_for(net, 11) * 1.5
    machine, measured = Machine(net, name, x), fs.sweep(net, x, fs.BitFlip(name), on=on, decision="argmax")
    np.testing.assert_allclose(fs.quantize(net, name, x)(x), machine(), rtol=1e-6)
    assert_same_counts(measured, machine, [machine.flip(bit) for bit in range(machine.bits)], "argmax")
    assert measured.outcomes["critical"] > 0
    assert (measured.outcomes["non_finite"] > 0) == (name in FLOATS) == np.isinf(measured.D)


@pytest.mark.parametrize("on", ["neurons", "parameters"])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_overflow_and_nan_in_every_activation(name, on):
    net = staged(network_of(name, [2, 3, 3, 2], weight_range=1.9))
    x, bits = inputs_for(net, 5), [20, 23, 29, 30, 31]
    machine, measured = Machine(net, "float32", x), fs.sweep(net, x, fs.BitFlip(bits=bits), on=on, decision=0.1)
    assert_same_counts(measured, machine, [machine.flip(bit) for bit in bits], 0.1)


@pytest.mark.parametrize("on", ["neurons", "weights"])
def test_a_network_whose_dead_units_are_skipped(on):
    net = fs.Network.random([9, 70, 30, 4], "relu", output="linear", weight_range=0.6)
    x, bits = inputs_for(net, 3) * 2, [5, 24, 30, 31]
    x[:, 0] = 0
    where = {"layers": 1} if on == "weights" else {}
    machine, measured = (
        Machine(net, "float32", x),
        fs.sweep(net, x, fs.BitFlip(bits=bits), on=on, decision="argmin", **where),
    )
    assert_same_counts(measured, machine, [machine.flip(bit) for bit in bits], "argmin", list(measured.sites.index))


NET = fs.Network.random([3, 5, 3], "relu", output="linear", weight_range=2, seed=2)
X = inputs_for(NET, 13)


@pytest.mark.parametrize("value", [0, 1])
def test_a_stuck_bit_does_not_flip(value):
    machine = Machine(NET, "float16", X)
    masks = [np.uint64(1 << bit) for bit in range(16)]
    stick = [lambda v, s, m=m: machine.touched(v, s, lambda p: p | m if value else p & ~m) for m in masks]
    assert_same_counts(
        fs.sweep(NET, X, fs.StuckBit("float16", value), on="weights", decision="argmax"), machine, stick, "argmax"
    )


@pytest.mark.parametrize("on", ["neurons", "biases", "weights"])
@pytest.mark.parametrize("value", [0, 7.5, np.inf, np.nan])
def test_stuck_at(value, on):
    measured = fs.sweep(NET, X, fs.StuckAt(value), on=on, decision="argmax")
    assert_same_counts(measured, Machine(NET, "float32", X), [lambda v, s: value], "argmax")


def test_a_saturated_neuron_sticks_at_the_top_of_its_range():
    measured = fs.sweep(NET, X, fs.StuckAt("high"), decision=0.5)
    assert_same_counts(measured, Machine(NET, "float32", X), [lambda v, s: v.max()], 0.5)


def test_random_values():
    machine, values = Machine(NET, "float32", X), np.linspace(-2, 3, 401)
    truth = np.mean(
        [
            np.abs(machine(site, lambda v, s, a=a: a) - machine()).sum(1)
            for site in sites_of(NET, "neurons")
            for a in values
        ]
    )
    assert pytest.approx(truth, rel=0.005) == fs.sweep(NET, X, fs.RandomValue(-2, 3)).D
    assert pytest.approx(truth, rel=0.015) == fs.inject(NET, X, fs.RandomValue(-2, 3), passes=20_000).D


def test_several_distinct_bits():
    machine, fault = Machine(NET, "int8", X), fs.BitFlip("int8", count=3)
    swept = fs.sweep(NET, X, fault, decision="argmax")
    assert_same_counts(swept, machine, [machine.flip(*bits) for bits in itertools.combinations(range(8), 3)], "argmax")
    sampled = fs.inject(NET, X, fault, decision="argmax", passes=5000)
    by_bit = sampled.rates_by("bit")["count"]
    assert by_bit.sum() == 3 * sampled.presentations
    assert stats.chisquare(by_bit).pvalue > 0.001
    assert abs(sampled.rates["rate"] - swept.rates["rate"]).max() < 0.006


@pytest.mark.parametrize("sampling", ["independent", "balanced"])
@pytest.mark.parametrize("on", ["neurons", "parameters"])
def test_sampled_rates_agree_with_the_sweep(on, sampling):
    truth = fs.sweep(NET, X, fs.BitFlip(), on=on, decision="argmax")
    sampled = fs.inject(NET, X, fs.BitFlip(), on=on, decision="argmax", passes=20_000, sampling=sampling)
    for by in [("layer",), ("neuron",), ("bit",), ("layer", "bit")]:
        found, rate = sampled.rates_by(*by), truth.rates_by(*by)["critical_rate"]
        assert found["count"].sum() == sampled.presentations
        assert ((found["critical_low"] <= rate) & (rate <= found["critical_high"])).mean() > 0.85
    exact = stats.binomtest(sampled.outcomes["critical"], sampled.presentations).proportion_ci()
    np.testing.assert_allclose(sampled.interval("critical"), exact, rtol=1e-6)


def test_counts_by_bit_are_those_of_each_bit_alone():
    by_bit = fs.sweep(NET, X, fs.BitFlip("bfloat16"), on="weights", decision="argmax").rates_by("bit")
    for bit in (0, 9, 14, 15):
        alone = fs.sweep(NET, X, fs.BitFlip("bfloat16", bit), on="weights", decision="argmax").outcomes
        assert by_bit.loc[bit, list(alone)].to_dict() == alone


@pytest.mark.parametrize("on", ["neurons", "parameters"])
def test_clipping(on):
    machine = Machine(NET, "float32", X, clip=True)
    measured = fs.sweep(NET, X, fs.BitFlip(), on=on, decision=0.5, clip=True)
    assert_same_counts(measured, machine, [machine.flip(bit) for bit in range(32)], 0.5)
    assert measured.outcomes["non_finite"] < fs.sweep(NET, X, fs.BitFlip(), on=on).outcomes["non_finite"]


def test_the_shielding_curve_is_what_a_shielded_sweep_gives():
    options = {"on": "weights", "decision": "argmax"}
    plain = fs.sweep(NET, X, fs.BitFlip(), **options)
    curves = fs.shielding_curve(plain).set_index(["protection", "shielded"])
    shields = {
        "sites": {"shield_sites": fs.critical_sites(plain, 3)},
        "bits": {"shield_bits": curves.loc["bits", "last"][1:4]},
    }
    for name, shield in shields.items():
        rates = fs.sweep(NET, X, fs.BitFlip(), **options, **shield).rates["rate"]
        assert rates["critical"] == pytest.approx(curves.loc[(name, 3), "critical"])
        assert rates["critical"] < plain.rates["rate"]["critical"]
    both = fs.compare_protections(NET, X, fs.BitFlip(), **options)
    assert both.groupby("clipped")["non_finite"].max().is_monotonic_decreasing


def test_labels_and_permanent_faults():
    machine, labels = Machine(NET, "float16", X), np.arange(len(X)) % 3
    measured = fs.sweep(NET, X, fs.BitFlip("float16"), on="weights", labels=labels, permanent=True)
    cases = list(itertools.product(sites_of(NET, "weights"), map(machine.flip, range(16))))
    outputs = np.array([machine(*case) for case in cases], float)
    accuracy = ((outputs.argmax(-1) == labels) & np.isfinite(outputs).all(-1)).mean(axis=1)
    np.testing.assert_allclose(measured.faults["accuracy"], accuracy, atol=1e-12)
    np.testing.assert_allclose(
        measured.faults["mse"],
        np.nan_to_num(((outputs - machine()) ** 2).mean((1, 2)), nan=np.inf, posinf=np.inf),
        rtol=0.02,
    )
    order = ["masked", "tolerable", "critical", "non_finite"]
    assert measured.outcomes == Counter(max(machine.outcomes(*case, "argmax"), key=order.index) for case in cases)
    assert measured.accuracy.drop == pytest.approx((machine().argmax(1) == labels).mean() - accuracy.mean())
    assert measured.rates_by("layer", "bit")["count"].sum() == len(cases) == 16 * len(measured.sites)

    options = {"on": "weights", "labels": labels, "permanent": True, "passes": 2000}
    sampled = [fs.inject(NET, X, fs.BitFlip("float16"), seed=seed, **options) for seed in range(100)]
    assert sum(sampled[0].outcomes.values()) == 2000
    intervals = [result.accuracy.drop_interval for result in sampled]
    assert np.mean([low < measured.accuracy.drop < high for low, high in intervals]) > 0.89


def test_the_loss_from_quantising_is_reported_apart():
    measured = fs.sweep(NET, X, fs.StuckBit("int3", 0, 0), decision="argmax")
    assert pytest.approx(np.abs(Machine(NET, "int3", X)() - NET(X)).sum(1).mean()) == measured.quantization.D
    assert fs.sweep(NET, X, fs.BitFlip()).quantization is None


@pytest.mark.parametrize("fault", [fs.BitFlip("int8"), fs.BitFlip(count=2), fs.Uniform(0.5), fs.RandomValue()])
@pytest.mark.parametrize("on", ["neurons", "parameters"])
def test_the_worst_faults_can_be_replayed(fault, on):
    worst = fs.inject(NET, X, fault, on=on, decision="argmax").worst
    assert np.isfinite(worst["delta"]).sum() == 20
    assert worst["delta"].is_monotonic_decreasing
    for row in worst.to_dict("records")[::6]:
        site = [row[name] for name in ("layer", "neuron", "source") if name in row]
        again = fs.replay(
            NET, X, fault, input=row["input"], site=site, bit=row.get("bit"), value=row["after"], decision="argmax"
        )
        assert again.outcome == row["outcome"]
        expected = [row[name] for name in ("before", "after", "output_0", "output_1", "output_2")]
        np.testing.assert_allclose([again.before, again.after, *again.outputs], expected, rtol=1e-5, atol=1e-6)


def test_a_replayed_flip_is_the_plain_forward_pass():
    machine = Machine(NET, "float32", X)
    again = fs.replay(NET, X, fs.BitFlip(), input=4, site=(2, 1, -1), bit=25)
    np.testing.assert_allclose(again.outputs, machine((2, 1, -1), machine.flip(25))[4], rtol=1e-5)


def test_samples_needed_is_the_fewest():
    needed = fs.samples_needed(0.01)
    assert stats.binomtest(needed // 2, needed).proportion_ci().high == pytest.approx(0.51, abs=1e-4)
    assert fs.samples_needed(0.01, rate=0.01) < needed / 10


@pytest.mark.parametrize("rows", [2, 64])
@pytest.mark.parametrize("on", ["neurons", "parameters"])
@pytest.mark.parametrize("name", ["sigmoid", "relu"])
def test_a_fault_that_removes_a_huge_term_leaves_the_others(name, on, rows):
    net = fs.Network.random([5, 8, 8, 3], name, output="softmax", weight_range=3 if name == "sigmoid" else 1)
    x = inputs_for(net, rows) * [1e9, 1, 1, 1, 1]
    machine, fault, options = Machine(net, "float32", x), fs.BitFlip(bits=[22, 28, 30, 31]), {"decision": "argmax"}
    plain = [
        np.abs(machine(site, lambda values, _: 0 * values) - machine()).sum(axis=1).mean() for site in sites_of(net, on)
    ]
    np.testing.assert_allclose(fs.sweep(net, x, fs.StuckAt(0), on=on).sites["D"], plain, rtol=1e-4, atol=1e-6)
    measured = fs.sweep(net, x, fault, on=on, **options)
    assert_same_counts(measured, machine, [machine.flip(bit) for bit in fault.bits], "argmax")
    sampled = fs.inject(net, x, fault, on=on, passes=50_000 // rows, **options).rates
    assert (abs(sampled["rate"] - measured.rates["rate"]) <= sampled["high"] - sampled["low"]).all()


def test_protections_are_compared_with_clipping_whatever_clip_says():
    table = fs.compare_protections(NET, inputs_for(NET, 20), fs.BitFlip(), decision="argmax", clip=False)
    unshielded = table.groupby("clipped")["critical"].max()
    assert unshielded[True] < unshielded[False]
