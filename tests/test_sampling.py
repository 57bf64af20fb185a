"""How `inject` samples, and whether its intervals keep their word."""

import numpy as np
import pytest
from scipy import stats

import faultsim as fs
from examples import inputs_for
from faultsim.limits import Limit

NET = fs.Network.random([2, 5, 3, 2], weight_range=3, seed=1)
RELU = fs.Network.random([20, 90, 60, 3], "relu", output="linear", weight_range=0.3)
FAULT = fs.Uniform(0.4)
REPEATS = 400


def coverage(results, truth, kind="stderr"):
    def covers(result, name):
        return abs(getattr(result, name) - getattr(truth, name)) < 1.96 * getattr(getattr(result, kind), name)

    return np.array([[covers(result, name) for name in "DVU"] for result in results]).mean(axis=0)


@pytest.mark.parametrize("sampling", ["independent", "balanced"])
@pytest.mark.parametrize(("net", "rows", "passes"), [(NET, 100, 40), (NET, 3, 5000), (RELU, 10, 510)])
def test_intervals_for_these_inputs_cover(sampling, net, rows, passes):
    x = inputs_for(net, rows)
    results = [fs.inject(net, x, FAULT, passes=passes, sampling=sampling, seed=seed) for seed in range(REPEATS)]
    np.testing.assert_allclose(coverage(results, fs.sweep(net, x, FAULT, nodes=30)), 0.95, atol=0.035)


@pytest.mark.parametrize("sampling", ["independent", "balanced"])
@pytest.mark.parametrize("passes", [40, 5000])
def test_intervals_for_the_population_cover(sampling, passes):
    truth = fs.sweep(NET, inputs_for(NET, 50_000, seed=999), FAULT)
    results = [
        fs.inject(NET, inputs_for(NET, 100, k), FAULT, passes=passes, sampling=sampling, seed=k) for k in range(REPEATS)
    ]
    np.testing.assert_allclose(coverage(results, truth, "population_stderr"), 0.95, atol=0.035)


@pytest.mark.parametrize("sampling", ["independent", "balanced"])
def test_without_repeats_intervals_are_conservative(sampling):
    x = inputs_for(NET, 2000)
    results = [fs.inject(NET, x, FAULT, passes=1, sampling=sampling, seed=seed) for seed in range(200)]
    assert (coverage(results, fs.sweep(NET, x, FAULT)) > 0.92).all()


def test_intervals_cover_when_a_run_stops_at_a_precision():
    x = inputs_for(NET, 20_000)
    results = [fs.inject(NET, x, FAULT, precision=0.01, seed=seed, threads=1) for seed in range(100)]
    assert all(result.stopped_by == "precision" and result.precision() <= 0.01 for result in results)
    assert max(result.presentations for result in results) < 2e7
    assert (coverage(results, fs.sweep(NET, x, FAULT)) > 0.89).all()


def test_a_rate_is_honest_when_few_of_the_inputs_were_seen():
    x, options = inputs_for(NET, 20_000), {"decision": 0.05}
    truth = fs.sweep(NET, x, FAULT, nodes=200, **options).rates.loc["critical", "rate"]
    results = [fs.inject(NET, x, FAULT, precision=0.05, seed=seed, threads=1, **options) for seed in range(60)]
    assert all(result.stopped_by == "precision" and result.precision("critical") <= 0.05 for result in results)
    assert np.mean([low <= truth <= high for low, high in (r.interval("critical") for r in results)]) > 0.88


def test_a_stopped_run_is_replayed_by_its_block_count():
    x = inputs_for(NET, 500)
    stopped = fs.inject(NET, x, FAULT, passes=10**7, seconds=0)
    assert stopped.stopped_by == "seconds"
    assert fs.inject(NET, x, FAULT, passes=10**7, blocks=stopped.blocks).to_frame().equals(stopped.to_frame())


@pytest.mark.parametrize(("net", "rows", "passes"), [(NET, 3000, 1), (NET, 70, 333), (RELU, 5, 3001)])
@pytest.mark.parametrize("on", ["neurons", "parameters"])
def test_every_site_is_equally_likely(net, rows, passes, on):
    measured = fs.inject(net, inputs_for(net, rows), FAULT, passes=passes, on=on)
    assert measured.sites["hits"].sum() == measured.presentations == rows * passes
    assert 0.001 < stats.chisquare(measured.sites["hits"]).pvalue < 0.999


def test_more_sites_than_presentations():
    measured = fs.inject(RELU, inputs_for(RELU, 7), FAULT, passes=100, on="weights")
    assert measured.sites["hits"].sum() == 700
    assert (measured.sites["D"] * measured.sites["hits"]).sum() == pytest.approx(700 * measured.D)


def test_weighted_sites_are_drawn_in_proportion():
    weights = np.arange(1.0, 11)
    hits = fs.inject(NET, inputs_for(NET, 100), FAULT, passes=1000, site_weights=weights).sites["hits"]
    assert stats.chisquare(hits, weights / weights.sum() * hits.sum()).pvalue > 0.001


def test_balanced_rounds_up_to_whole_rounds():
    measured = fs.inject(NET, inputs_for(NET, 7), FAULT, passes=21, sampling="balanced")
    assert set(measured.sites["hits"]) == {3 * 7}
    assert measured.presentations == 30 * 7


def test_passes_default_to_twenty_a_site():
    assert fs.inject(NET, inputs_for(NET, 7), FAULT).presentations == 7 * 200


@pytest.mark.parametrize("sampling", ["independent", "balanced"])
def test_the_seed_alone_decides_the_bits(sampling):
    x = inputs_for(NET, 1000)
    one, two, other = (
        fs.inject(NET, x, FAULT, passes=3000, sampling=sampling, seed=seed, threads=threads)
        for seed, threads in [(0, 1), (0, 3), (1, 1)]
    )
    assert one.blocks > 3
    assert one.to_dict() == two.to_dict()
    assert one.sites.equals(two.sites)
    assert one.D != other.D


def test_late_blocks_neither_wrap_nor_repeat():
    from faultsim.injection.experiment import prepare
    from faultsim.injection.job import Campaign
    from faultsim.injection.schedule import plan

    experiment, _ = prepare(NET, inputs_for(NET, 1), FAULT, {})
    job = Campaign(experiment, plan(NET, experiment.sites, 1, 2**52, independent=True, divisible=True, seed=0))
    assert job.work(job.blocks) == 2**52
    past = -(-(2**32) // job.work(1))
    parts = [job.compute(block) for block in (0, 1, past, past + 1, job.blocks // 2, job.blocks - 2)]
    means = [part["sites"][:, 1].sum() / job.work(1) for part in parts]
    assert all(part["sites"][:, 0].sum() == job.work(1) for part in parts)
    assert len(set(means)) == len(means)
    np.testing.assert_allclose(means, means[0], rtol=0.01)


def test_each_sites_interval_covers_after_an_early_stop():
    x = inputs_for(NET, 20_000)
    truth = fs.sweep(NET, x, FAULT).sites["D"]
    tables = [fs.inject(NET, x, FAULT, precision=0.1, seed=seed, threads=1).sites for seed in range(30)]
    assert np.mean([abs(table["D"] - truth) < 1.96 * table["stderr"] for table in tables]) > 0.93


def test_an_early_stop_does_not_take_hard_inputs_for_a_drop_in_accuracy():
    net, fault = fs.Network.random([2, 5, 3], "tanh", output="linear", weight_range=2, seed=3), fs.Uniform(0.02)
    x = inputs_for(net, 20_000)
    labels = (net(x).argmax(axis=1) + (np.random.default_rng(0).random(len(x)) < 0.3)) % 3
    truth = fs.sweep(net, x, fault, labels=labels, nodes=50).accuracy.drop
    options = {"labels": labels, "passes": 2000, "blocks": 1, "threads": 1}
    found = [fs.inject(net, x, fault, seed=seed, **options).accuracy for seed in range(30)]
    assert np.mean([each.drop_interval[0] <= truth <= each.drop_interval[1] for each in found]) >= 0.9
    assert max(abs(each.drop - truth) for each in found) < 0.003
    assert fs.inject(net, x, fs.Uniform(0), **options).accuracy.drop == pytest.approx(0, abs=1e-12)


def test_a_sites_weight_does_not_change_the_interval_of_its_own_rate():
    x, options = inputs_for(NET, 50), {"decision": 0.05, "sampling": "balanced"}
    plain, weighted = (
        fs.inject(NET, x, FAULT, site_weights=weights, **options).rates_by("neuron")[["critical_low", "critical_high"]]
        for weights in (None, [100] + [1] * 9)
    )
    np.testing.assert_allclose(weighted, plain, atol=1e-9)


def test_permanent_faults_that_have_not_met_every_input():
    x, options = inputs_for(NET, 20_000), {"permanent": True, "decision": 0.01}
    x[5000] = 1.5  # whose top exponent bit makes it NaN
    whole, part = (fs.sweep(NET, x, fs.BitFlip(), blocks=blocks, **options) for blocks in (None, 1))
    assert whole.outcomes != part.outcomes
    assert whole.rates["rate"].between(part.rates["low"], part.rates["high"]).all()
    assert part.rates_by("layer", "bit")["critical_high"].min() == 1


def test_too_many_sites_are_refused(monkeypatch):
    monkeypatch.setattr("faultsim.limits.SITES", Limit(20, "sites", "choose layers"))
    with pytest.raises(fs.LimitError, match="31 sites"):
        fs.inject(NET, inputs_for(NET, 1), FAULT, on="weights")
    assert len(fs.inject(NET, inputs_for(NET, 1), FAULT, on="weights", layers=1).sites) == 10


def test_a_brief_run_over_sorted_inputs_is_not_cut_short():
    x = np.sort(inputs_for(NET, 300_000), axis=0)
    whole, hurried = (fs.inject(NET, x, FAULT, passes=1, seconds=seconds) for seconds in (None, 0))
    assert whole.blocks > 1
    assert hurried.to_dict() == whole.to_dict()


def test_no_noise_does_not_run_to_the_cap():
    assert fs.inject(NET, inputs_for(NET, 7), fs.Uniform(0), precision=0.01).presentations == 7 * 200
