"""Each command gives what the verbs give for the same choices, and does something right by default."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import FILES, NAMES, NET, X, faultsim, result, strict, table, write_files
from scipy import stats

import faultsim as fs
from faultsim.cli import effort

FEW = {"eta": 0.9, "draws": 64}
FEW_DRAWS = ("--eta", 0.9, "--draws", 64)


@pytest.fixture(autouse=True)
def targets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_files()


def test_a_bare_run_shows_the_layers_first_and_the_verdict_last():
    outcome = faultsim("run")
    assert (outcome.status, outcome.err) == (0, "")
    places = [outcome.prose.index(text) for text in ("example", "1 sigmoid 8", "D 0.1", "U 0.5", "D is known", "r = ")]
    assert places == sorted(places)
    assert "For V and U it is trustworthy up to size 0.3, and stops being so by 0.4" in outcome.prose


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--passes 90 --seed 3", {"passes": 90, "seed": 3}),
        ("--precision 0.05 --sampling balanced", {"precision": 0.05, "sampling": "balanced"}),
        ("--sampling sweep --curvature paper", {"sampling": "sweep", "curvature": "paper"}),
        ("--sampling sweep --fault gaussian --relative", {"fault": fs.Gaussian(1, relative=True)}),
        ("--sampling sweep --per-std --layers 0,2", {"fault": fs.Uniform(1, per_std=True), "layers": [0, 2]}),
        ("--sampling sweep --neurons 1:0,2:3", {"neurons": [(1, 0), (2, 3)]}),
        ("--sampling sweep --site-weights 1:2=5,0=1,1=2", {"site_weights": {0: 1, 1: 2, (1, 2): 5}}),
        ("--sampling sweep --include-outputs", {"include_outputs": True}),
        ("--sampling sweep --on weights", {"on": "weights"}),
    ],
)
def test_run_agrees_with_compare(options, keywords):
    keywords = ({"sampling": "sweep"} if "sweep" in options else {}) | keywords
    expected = fs.compare(NET, X, deltas=[0.05, 0.2], **keywords).select_dtypes("number")
    found = table(result("run", *FILES, "--sizes", "0.05,0.2", *options.split()), "comparison")
    np.testing.assert_allclose(found[expected.columns].astype(float), expected, rtol=1e-9)


def test_test_inputs_are_measured_with_their_columns_matched_by_name():
    other = X[:30] / 2
    pd.DataFrame(other, columns=NAMES)[NAMES[::-1]].to_csv("test.csv", index=False)
    found = table(result("run", *FILES, "--test", "test.csv", "--sizes", 0.1, "--passes", 50), "comparison")
    expected = fs.compare(NET, X, other, [0.1], passes=50).select_dtypes("number")
    np.testing.assert_allclose(found[expected.columns], expected, rtol=1e-6)


def test_run_stops_at_a_precision_by_default():
    rows = table(result("run", *FILES, "--sizes", 0.1), "comparison")
    assert (
        rows["stopped_by"].item() == "precision" and rows["D_measured_margin"].item() <= rows["D_measured"].item() / 100
    )


def test_run_looks_below_the_sizes_where_first_order_fails():
    document = result("run", *FILES, "--sizes", 30, "--sampling", "sweep", "--layers", 0)
    rows = table(document, "comparison")
    assert rows["asked"].tolist() == [True] + [False] * (len(rows) - 1)
    assert rows["D_trust"].tolist() == ["fails"] * (len(rows) - 1) + ["holds"]
    assert document["first_order_holds_up_to"]["D"] == rows["delta"].min() and "overstates D" in document["verdict"]


def test_a_large_run_is_cut_and_says_so(monkeypatch):
    monkeypatch.setattr(effort, "ANALYSIS", 1)
    monkeypatch.setattr(effort, "CAMPAIGN", 1)
    words = ("run", "net.npz", "--range", "0:1", "--sizes", 0.1)
    document = result(*words)
    row = table(document, "comparison").iloc[0]
    assert document["sensitivity"]["inputs"] == 256 and row["presentations"] == 2000
    assert row["D_predicted_margin"] > 0 and row["bound"] is None
    assert "--rows 1000" in document["method"] and "--curvature exact" in document["method"]
    whole = result(*words, "--rows", 1000, "--curvature", "exact")
    assert whole["sensitivity"]["inputs"] == 1000 and whole["sensitivity"]["phi"] > 0


@pytest.mark.parametrize(
    ("options", "fault", "keywords"),
    [
        ("", fs.BitFlip(), {}),
        ("--on weights --format int8 --decision argmin", fs.BitFlip("int8"), {"on": "weights", "decision": "argmin"}),
        ("--bits 20-23,30 --count 2 --decision 0.5", fs.BitFlip(bits=[20, 21, 22, 23, 30], count=2), {"decision": 0.5}),
        ("--fault stuck-bit --value 1 --format float16", fs.StuckBit("float16", 1), {}),
        ("--fault stuck-at --permanent --decision argmax", fs.StuckAt(0), {"permanent": True, "decision": "argmax"}),
        ("--fault stuck-at --value high --on biases", fs.StuckAt("high"), {"on": "biases"}),
        ("--fault random-value --low -3 --high 2 --decision 1 --sampling sweep", fs.RandomValue(-3, 2),
         {"decision": 1}),
        ("--fault uniform --size 0.5 --decision 0.1 --sampling sweep", fs.Uniform(0.5), {"decision": 0.1}),
        ("--clip --shield-bits 30 --shield-sites 0,1:2", fs.BitFlip(),
         {"clip": True, "shield_bits": 30, "shield_sites": [0, (1, 2)]}),
        ("--passes 99 --sampling balanced --seed 2", fs.BitFlip(), {"passes": 99, "sampling": "balanced", "seed": 2}),
        ("--fault stuck-at --decision 1 --precision 0.02 --precision-of D", fs.StuckAt(),
         {"decision": 1, "precision": 0.02, "precision_of": "D"}),
    ],
)  # fmt: skip
def test_sweep_agrees_with_the_verbs(options, fault, keywords):
    verb = fs.inject if {"passes", "precision"} & set(keywords) else fs.sweep
    assert (
        result("sweep", *FILES, *options.split())["measurement"]["outcomes"] == verb(NET, X, fault, **keywords).outcomes
    )


def test_sweep_reports_accuracy_and_the_cost_of_quantising():
    document = result("sweep", "net.npz", "labelled.csv", "--labels", "kind", "--format", "int4")
    expected = fs.sweep(NET, X, fs.BitFlip("int4"), labels=NET(X).argmax(axis=1))
    assert document["metrics"]["accuracy_drop"] == pytest.approx(expected.accuracy.drop)
    assert "accuracy is" in document["verdict"] and "Quantising alone" in document["verdict"]


def test_the_worst_faults_of_a_sample_name_rows_of_the_file():
    worst = result("sweep", *FILES, "--rows", 7, "--layers", 0, "--bits", 31)["tables"]["worst"]
    assert [fault["before"] for fault in worst] == pytest.approx(
        [X[fault["input"], fault["neuron"]] for fault in worst]
    )


def test_non_finite_outputs_fail_the_gates_and_stay_strict_json():
    fault = ("--fault", "stuck-at", "--value", "nan", "--decision", "argmax")
    status, out, _ = faultsim(
        "sweep", *FILES, *fault, "--fail-above", "critical=0.5", "--fail-above", "D=1e30", "--json"
    )
    document = strict(out)
    assert status == 1 and not any(gate["passed"] for gate in document["gates"])
    assert document["measurement"]["outcomes"]["critical"] == 0 and document["metrics"]["D"] == "Infinity"


@pytest.mark.parametrize("permanent", [(), ("--permanent",)])
def test_an_enormous_sweep_is_sampled_and_says_so(monkeypatch, permanent):
    monkeypatch.setattr(effort, "EXHAUSTIVE", 1)
    monkeypatch.setattr(effort, "SAMPLED_SWEEP", 1e7)
    document = result("sweep", *FILES, "--decision", "argmax", *permanent)
    low, high = document["measurement"]["intervals"]["critical"]
    assert low < high and "--sampling sweep" in document["method"] and "is known to" in document["method"]
    assert "Shielding" not in document["verdict"]  # too few faults to say which are the worst
    assert result("sweep", *FILES, "--sampling", "sweep", *permanent)["measurement"]["method"] == "sweep"


def test_the_critical_rate_of_noise_is_sampled_so_that_it_has_an_interval():
    found = result("sweep", *FILES, "--fault", "gaussian", "--decision", 0.1)["measurement"]
    low, high = found["intervals"]["critical"]
    assert found["stopped_by"] == "precision" and 0 < low < high


def test_the_worst_permanent_fault_is_named(targets):
    verdict = result(
        "sweep", "net.npz", "xy.csv", "--targets", "a,b", "--fault", "stuck-at", "--permanent", "--layers", 0
    )["verdict"]
    errors = [np.mean((NET(X * (np.arange(3) != lost)) - targets) ** 2) for lost in range(3)]
    assert f"at {NAMES[np.argmax(errors)]}, leaves a mean squared error of {max(errors):.4g}" in verdict


def test_sweep_compares_protections():
    faultsim("sweep", *FILES, "--decision", "argmax", "--compare-protections", "--out", ".")
    expected = fs.compare_protections(NET, X, fs.BitFlip(), decision="argmax").drop(columns="last")
    pd.testing.assert_frame_equal(pd.read_csv("sweep-protection.csv").drop(columns="last"), expected)


@pytest.mark.parametrize(
    ("options", "fault", "keywords"),
    [
        ("--seed 5", fs.Uniform(0.01, relative=True), {"seed": 5}),
        ("--fault gaussian --absolute --size 0.1 --loss max", fs.Gaussian(0.1), {"loss": "max"}),
        ("--per-std --on biases --layers 1,3", fs.Uniform(0.01, per_std=True), {"on": "biases", "layers": [1, 3]}),
        ("--fault log-normal --size 0.2 --confidence 0.8", fs.LogNormal(0.2), {"confidence": 0.8}),
        ("--fault drift --size 50 --nu 0.1 --spread 0.02 --onset 2", fs.Drift(50, 0.1, 0.02, 2), {}),
        ("--fault rounding-noise --size 6 --loss mae", fs.RoundingNoise(6), {"loss": "mae"}),
        ("--fault bit-errors --size 0.01 --format int8 --bits 0-3", fs.BitErrors(0.01, "int8", range(4)), {}),
        ("--fault bit-faults --size 3 --decision argmin", fs.BitFaults(3),
         {"loss": "misclassification", "decision": "argmin"}),
        ("--fault distribution --distribution t:3", fs.Distribution(stats.t(3), relative=True, scale=0.01), {}),
    ],
)  # fmt: skip
def test_index_agrees_with_robustness_index(options, fault, keywords):
    found = result("index", *FILES, *FEW_DRAWS, *options.split())["index"]
    assert found["gamma"] == fs.robustness_index(NET, X, None, fault, **FEW, **keywords).gamma > 0


def test_index_answers_the_design_questions(targets):
    words, fault = ("index", "net.npz", "xy.csv", "--targets", "a,b", *FEW_DRAWS), fs.Uniform(0.01, relative=True)

    def gammas(*options):
        return table(result(*words, *options), "gamma")["gamma"].tolist()

    assert (
        gammas("--sizes", "0.01,0.1")
        == fs.index_by_size(NET, X, targets, fault, [0.01, 0.1], **FEW).to_frame()["gamma"].tolist()
    )
    assert gammas("--by-layer") == fs.index_by_layer(NET, X, targets, fault, **FEW).to_frame()["gamma"].tolist()
    tolerance = fs.largest_tolerance(NET, X, targets, fault, 0.01, **FEW)
    assert result(*words, "--limit", 0.01)["tolerance"]["size"] == tolerance.size
    bits = result(*words, "--limit", 0.01, "--fault", "rounding-noise", "--format", "fixed8")["tolerance"]["bits"]
    assert bits == fs.fewest_bits(NET, X, targets, 0.01, format=fs.FixedPoint, **FEW).size


def test_index_says_where_linearising_fails():
    verdict = result("index", "--rows", 60, "--sizes", "0.001,3", "--eta", 0.9)["verdict"]
    assert "Linearising fails under Uniform(3.0" in verdict and "the mean loss changes by" in verdict


def test_index_gives_accuracy_against_the_bit_error_rate():
    found = result("index", "net.npz", "labelled.csv", "--labels", "kind", "--fault", "bit-errors", *FEW_DRAWS)
    expected = fs.bit_error_curve(NET, X, NET(X).argmax(axis=1), "float32", **FEW).to_frame()
    pd.testing.assert_frame_equal(table(found, "accuracy"), expected)


@pytest.mark.parametrize(
    ("structure", "lags"),
    [
        ("noe", {"input_lags": [0], "output_lags": [1, 2]}),
        ("narmax", {"input_lags": [1], "output_lags": [1], "residual_lags": [2]}),
        ("narx", {"input_lags": [], "output_lags": [1, 2, 3]}),
    ],
)
def test_index_takes_a_dynamic_model_and_several_sequences(structure, lags):
    model = fs.DynamicModel(fs.Network.random([3, 4, 1], "tanh"), structure, **lags)
    model.net.save("plant.npz")
    options = [
        word
        for name, each in lags.items()
        if each
        for word in (f"--{name.replace('_', '-')}", ",".join(map(str, each)))
    ]
    columns = ("--targets", "angle", *(("--inputs", "speed") if lags["input_lags"] else ()))
    found = result(
        "index",
        "plant.npz",
        "x.csv",
        "xy.csv",
        "--structure",
        structure,
        *options,
        *columns,
        "--washout",
        3,
        *FEW_DRAWS,
    )
    u, y = [X[:, 0]] * 2 if lags["input_lags"] else None, [X[:, 1]] * 2
    expected = fs.robustness_index(model, u, y, fs.Uniform(0.01, relative=True), washout=3, **FEW)
    assert found["index"]["gamma"] == expected.gamma
    assert found["section"] == f"index-{structure}"


def test_a_large_index_is_cut_but_a_gate_sees_every_row(monkeypatch):
    monkeypatch.setattr(effort, "INDEX", 1)
    np.save("many.npy", np.tile(X, (20, 1)))
    words = ("index", "net.npz", "many.npy", "--eta", 0.9)
    cut = result(*words)
    assert 29 <= cut["index"]["draws"] < fs.draws_needed(0.9) and cut["index"]["settings"]["rows"] == 1000
    assert f"--draws {fs.draws_needed(0.9)}" in cut["method"] and "--rows 1200" in cut["method"]
    for options in (("--fail-above", "gamma=1"), ("--loss", "max"), ("--rows", 1200)):
        assert strict(faultsim(*words, *options, "--json").out)["index"]["settings"]["rows"] == 1200


def test_rank_agrees_with_the_function_and_tells_like_names_apart(targets):
    other = fs.Network.random([3, 7, 2], seed=1)
    Path("other").mkdir()
    other.save("other/net.npz")
    found = table(result("rank", "net.npz", "other/net.npz", "xy.csv", "--targets", "a,b", *FEW_DRAWS), "networks")
    expected = fs.rank({"net.npz": NET, str(Path("other/net.npz")): other}, X, targets, **FEW)
    pd.testing.assert_frame_equal(found, expected.reset_index())
    fs.Network.random([3, 1]).save("one.npz")
    assert "one.npz has 3 and 1" in faultsim("rank", "net.npz", "one.npz", "--range", "0:1").err


def test_harden_writes_a_network_that_bears_out_its_report(targets):
    onnxruntime = pytest.importorskip("onnxruntime")
    words = ("xy.csv", "--targets", "a,b", "--max-rmse", 0.03, "--max-iterations", 100, "--out", "hard")
    change = result("harden", "net.npz", *words, "--test", "xy.csv")["improvement"]
    hardened = fs.load_network("hard/hardened.npz")
    assert change["after"]["rmse"] == pytest.approx(np.sqrt(np.mean((hardened(X) - targets) ** 2)))
    assert change["after"]["rmse"] <= 0.03
    assert fs.sweep(hardened, X, fs.Uniform(0.1)).D == change["after"]["D"] < change["before"]["D"]
    session = onnxruntime.InferenceSession("hard/hardened.onnx")
    np.testing.assert_allclose(
        session.run(None, {session.get_inputs()[0].name: X.astype("f4")})[0], hardened(X), atol=1e-4
    )
    assert "would replace" in faultsim("harden", "hard/hardened.onnx", *words).err


def test_harden_holds_inputs_out_and_refuses_a_limit_out_of_reach():
    outcome = faultsim("harden", *FILES, "--max-rmse", 0.05, "--max-iterations", 10)
    assert (
        "48 inputs" in outcome.prose and "12 held-out inputs" in outcome.prose and "Nothing was saved" in outcome.prose
    )
    status, _, err = faultsim(
        "harden", "net.npz", "xy.csv", "--targets", "b,a", "--max-rmse", 1e-9, "--max-iterations", 10
    )
    assert status == 2 and "--max-rmse 1e-09" in err


def test_the_main_job_on_acas_xu(public_data):
    document = result(
        "run", public_data / "models/acasxu_1_1.onnx", public_data / "data/acasxu_inputs.csv", "--passes", 400
    )
    rows = table(document, "comparison").set_index("delta")
    assert rows.loc[0.5, "D_trust"] == "fails" and "rho" in table(document, "neurons")["name"].head(3).tolist()
