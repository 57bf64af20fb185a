"""The benchmark's peers do the same jobs as faultsim, and its tables say what was measured. Nothing here is timed."""

import os
import re
import shutil
from dataclasses import replace

import benchmark
import numpy as np
import profile_kernels
import pytest
from scipy.stats import ks_2samp
from threadpoolctl import threadpool_limits

import faultsim as fs
from bench import calls, charts, contests, jobs, machine, page, processes, timing, workloads
from bench.workloads import DELTA_M, Workload, network

QUICK = timing.Stopwatch(turns=1, least=0)
SMOOTH = Workload("smooth", network((3, 5, 4, 2), "sigmoid", "sigmoid"), inputs=50, passes=2400)
STAGED = fs.Network.from_arrays(
    (_wide := network((4, 101, 3), "relu", "softmax")).weights,
    _wide.biases,
    ["leaky_relu(0.2)", "softmax"],
    input_stage=fs.InputStage.of(4, high=0.8, scale=2, shift=-1),
    output_stage=fs.OutputStage.of(3, scale=[1, 2, 5], shift=7),
)
WIDE = Workload("wide, staged, in two batches", STAGED, inputs=1100, passes=105)


@pytest.fixture(scope="module")
def in_jax():
    pytest.importorskip("jax")
    from bench import in_jax

    return in_jax


@pytest.mark.parametrize("workload", [SMOOTH, WIDE], ids=lambda workload: workload.name)
@pytest.mark.parametrize("sampling", ["independent", "balanced"])
def test_jax_campaigns_measure_what_faultsim_does(in_jax, workload, sampling):
    job, sums = jobs.campaign(workload, sampling), getattr(in_jax, sampling)(workload)()
    ours = fs.inject(workload.net, workload.rows(), fs.Uniform(DELTA_M), passes=workload.passes, sampling=sampling)
    mean, outputs = sums.by_site.sum() / job.work, sums.by_output / job.work
    assert (job.call(), job.work) == (ours.D, ours.presentations)
    assert ours.stderr.D < 0.01 * ours.D
    assert mean == pytest.approx(ours.D, abs=5 * ours.stderr.D)
    assert sums.squares / job.work - mean**2 == pytest.approx(ours.V, abs=5 * ours.stderr.V)
    assert (sums.squares_by_output / job.work - outputs**2).sum() == pytest.approx(ours.U, abs=5 * ours.stderr.U)


@pytest.mark.parametrize("workload", [SMOOTH, WIDE], ids=lambda workload: workload.name)
def test_jax_first_order_gives_the_same_averages(in_jax, workload):
    sums, ours = in_jax.first_order(workload)(), fs.analyze(workload.net, workload.rows(), None)
    pairs = workload.sites * workload.inputs
    np.testing.assert_allclose(sums.by_site / workload.inputs, ours.relevance, rtol=1e-3)
    theirs = pairs / sums.by_output.sum(), sums.squares / pairs, sums.squares_by_output.sum() / pairs
    np.testing.assert_allclose(theirs, (jobs.analysis(workload).call(), ours.omega, ours.chi), rtol=1e-4)


def test_jax_activations_are_those_of_faultsim(in_jax):
    z = np.linspace(-3, 3, 12, dtype=np.float32).reshape(3, 4)
    for name in in_jax._ACTIVATIONS:
        net = fs.Network.from_arrays([np.eye(3)], [np.zeros(3)], [name])
        np.testing.assert_allclose(in_jax._activate(net, 0, z).T, net(z.T), atol=1e-5, err_msg=name)
    with pytest.raises(fs.ModelError, match="no rbf layer"):
        in_jax.open_loop(replace(SMOOTH, net=fs.Network.random([2, 3, 1], ["rbf", "linear"])))


@pytest.mark.parametrize("loop", ["open_loop", "closed_loop"])
def test_jax_losses_have_the_distribution_of_the_index(in_jax, loop):
    workload = Workload("", network((4, 3, 1), "tanh", "linear"), 30, 1, draws=4096, loop_draws=4096)
    ours, theirs = getattr(jobs, loop)(workload).call(), np.asarray(getattr(in_jax, loop)(workload)())
    assert len(ours) == len(theirs) == 4096
    assert ks_2samp(ours, theirs).pvalue > 0.01
    assert ks_2samp(ours, 1.2 * theirs).pvalue < 0.01


@pytest.mark.parametrize("on", ["neurons", "weights"])
def test_other_injectors_find_the_same_rates(on):
    pytest.importorskip("mrfi"), pytest.importorskip("pytorchfi")
    from bench import injectors

    workload = Workload("", network((3, 24, 4), "relu", "linear"), inputs=256, passes=1000)
    ours, batches = injectors.rates_of(injectors.with_faultsim(workload, on)()), 400 if on == "neurons" else 1200
    for tool in injectors.TOOLS.values():
        campaign = injectors.Campaign(tool, workload, on)
        with threadpool_limits(1):
            theirs = campaign.rates(batches)
        assert all(map(injectors.Rate.overlaps, ours, theirs))
        assert theirs[0].low > 0.3 * ours[0].value > 0
        np.testing.assert_array_equal(campaign._x, workload.rows().astype(np.float32))


def test_multiply_adds_are_those_of_the_dense_arithmetic():
    workload = Workload("", network((2, 8, 8, 2), "sigmoid", "sigmoid"), inputs=10, passes=18, draws=7)
    assert jobs.campaign(workload, "balanced").multiply_adds == 10 * (96 + 2 * (8 + 80) + 8 * (8 + 16) + 8 * 2)
    assert jobs.analysis(workload).multiply_adds == 10 * (96 + 176)
    assert jobs.open_loop(workload).multiply_adds == 7 * 10 * 96


def test_the_peak_loop_does_every_multiply_add_that_it_counts():
    values = np.arange(machine.CHAINS * machine.STEP, dtype=np.float32)
    expected = values * 2**5 + 2**5 - 1
    machine.multiply_add_chains(values, 2.0, 1.0, 5)
    np.testing.assert_array_equal(values, expected)


def test_rivals_take_turns_and_the_first_run_does_not_count(monkeypatch):
    log, costs = [], {"a": iter([0.1, 5, 3]), "b": iter([90, 2, 4])}
    monkeypatch.setitem(timing.CLOCKS, "wall", lambda: sum(cost for _, cost in log))
    rivals = [lambda name=name: log.append((name, next(costs[name]))) for name in costs]
    assert timing.Stopwatch(turns=2).race(*rivals) == pytest.approx([3, 2])
    assert [name for name, _ in log] == list("ababab")


@pytest.mark.skipif(not timing.CAN_PIN, reason="needs sched_setaffinity")
def test_only_the_child_is_held_to_one_core():
    before = os.sched_getaffinity(0)
    assert len(timing.on_cores(1, os.sched_getaffinity, 0)) == 1
    assert os.sched_getaffinity(0) == before


def test_the_table_gives_ratios_gain_and_share_of_peak():
    one, two = ([contests.Contest("2-8-8-2", "inject, balanced", *rates, 5e9)] for rates in ((8e7, 1e7), (1.5e8, 3e7)))
    row = [cell.strip() for cell in contests.table({1: one, 2: two}, peak=1e10).splitlines()[2].split("|")]
    assert row[4:-1] == ["80 M", "10 M", "8.0x", "50%", "5.0x", "1.88x"]
    figure = charts.speed(one, "title")
    assert [bar.get_height() for bar in figure.axes[0].patches] == [8]


def test_the_page_has_a_region_for_each_section_and_filling_one_leaves_the_rest(tmp_path):
    copy = shutil.copy(page.PAGE, tmp_path / "page.md")
    before = copy.read_text("utf-8")
    assert set(re.findall(r"<!-- begin (\w+) -->", before)) == {*benchmark.SECTIONS, "chart", "profile"}
    for content in ("first", r"second \1"):
        page.fill(copy, "calls", content)
    head, tail = before.split("<!-- begin calls -->")[0], before.split("<!-- end calls -->")[1]
    assert copy.read_text("utf-8") == f"{head}<!-- begin calls -->\n\nsecond \\1\n\n<!-- end calls -->{tail}"
    with pytest.raises(fs.InputError, match="no region"):
        page.fill(copy, "absent", "")


def test_a_users_network_is_timed_and_written_to_the_page(in_jax, tmp_path, monkeypatch):
    network((3, 4, 2), "relu", "linear").save(model := tmp_path / "mine|1.npz")
    np.savetxt(data := tmp_path / "x.csv", rows := np.random.default_rng(0).random((5, 3)), delimiter=",")
    np.testing.assert_allclose(workloads.from_files(model, data).rows(), rows)
    monkeypatch.setattr(page, "PAGE", shutil.copy(page.PAGE, tmp_path / "page.md"))
    monkeypatch.setattr(benchmark, "on_cores", lambda _, function, *arguments: function(*arguments))
    monkeypatch.setattr(benchmark, "Stopwatch", lambda _: QUICK)
    assert benchmark.main(["--model", str(model), "--data", str(data), "--cores", "1", "--write"]) == 0
    written = [line for line in page.PAGE.read_text("utf-8").splitlines() if line.startswith("| mine?1.npz")]
    assert len(written) == 5
    assert f" {5 * 20 * 32:,} " in written[-1]
    assert str(tmp_path) not in page.PAGE.read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("injection", "no section 'injection'"),
        ("bits --data x.csv", "give --model"),
        ("calls --model m.onnx", "takes --model"),
        ("calls --cores 0", "--cores must be"),
        ("calls --write --only tanh", "whole tables"),
    ],
)
def test_wrong_options_are_refused(line, cause, capsys):
    with pytest.raises(SystemExit, match="2"):
        benchmark.main(line.split())
    assert cause in capsys.readouterr().err


def test_a_script_that_fails_is_not_taken_for_one_that_missed_its_target(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "SCRIPTS", tmp_path)
    (tmp_path / "missed.py").write_text("print('ratio 1.6'); raise SystemExit(1)")
    (tmp_path / "broken.py").write_text("print('| half |'); 1 / 0")
    assert processes.script("missed.py") == "```text\nratio 1.6\n```"
    with pytest.raises(fs.FaultsimError, match="ZeroDivisionError"):
        processes.script("broken.py")


def test_every_tiny_call_runs():
    assert len(re.findall(r"\d [mµ]?s \|", calls.tiny(QUICK))) == 10


def test_the_profile_covers_every_kernel(monkeypatch):
    monkeypatch.setattr(profile_kernels, "WIDTHS", (2, 3))
    monkeypatch.setattr(profile_kernels, "DEPTHS", (1,))
    curves = profile_kernels.profile(profile_kernels.Profiler(QUICK, "sigmoid", 0, 4), list(profile_kernels.KERNELS))
    assert [each.quantity for each in curves] == ["width", "depth", "threads"]
    assert all(f"| {name} " in curves[0].table(peak=1e9) for name in profile_kernels.KERNELS)
    law = profile_kernels.Law("abc", [10, 100, 1000], [1e-8, 1e-6, 1e-4])
    assert law.fit() == pytest.approx((2, 1))
    assert len(profile_kernels.figure(curves, law).axes) == 4


def test_the_chart_is_written_once_its_three_sections_have_run(in_jax, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "PAGE", shutil.copy(page.PAGE, tmp_path / "page.md"))
    monkeypatch.setattr(benchmark, "CHART", chart := tmp_path / "chart.png")
    monkeypatch.setattr(benchmark, "on_cores", lambda _, function, *arguments: function(*arguments))
    monkeypatch.setattr(contests, "hold", lambda entries, _: [contests.Contest(w.name, j, 2, 1, 1) for w, j in entries])
    assert benchmark.main(["inject", "analyze", "--write"]) == 0
    assert not chart.exists()
    assert benchmark.main(["inject", "analyze", "index", "--write"]) == 0
    assert chart.read_bytes().startswith(b"\x89PNG")
    assert "(chart.png)" in page.PAGE.read_text("utf-8")
