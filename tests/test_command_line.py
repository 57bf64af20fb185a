"""What all commands share: help, refusals, gates, replay, checkpoints and interruption."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import typer
from commands import FILES, NET, X, faultsim, result, strict, table, write_files

import faultsim as fs
from faultsim.cli.app import app, main

QUICK = ("--sizes", "0.1", "--passes", "50")
COMMANDS = typer.main.get_command(app).commands
ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    write_files()
    return tmp_path


def test_help_imports_nothing_heavy():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "faultsim", "run", "--help"], capture_output=True, text=True
    )
    assert ran.returncode == 0 and "--fail-above" in ran.stdout
    imported = {line.split("|")[-1].strip() for line in ran.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "numba", "pandas", "matplotlib", "rich", "jinja2"}


def test_no_command_shows_help_and_the_version_is_known():
    assert all(name in faultsim().out for name in COMMANDS)
    assert faultsim("--version") == (0, f"faultsim {fs.__version__}\n", "")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_in_the_help_and_in_the_manual(name):
    options = {option for each in COMMANDS[name].params for option in each.opts if option.startswith("--")}
    assert {"--seed", "--json", "--out", "--fail-above", "--threads"} <= options
    for text in (faultsim(name, "--help").out, (ROOT / "docs" / "commands.md").read_text("utf-8")):
        assert options <= set(re.findall(r"--[a-z-]+", text))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("walk", "No such command"),
        ("run --pases 3", "--passes"),
        ("run --passes many", "--passes"),
        ("run --threads 0", "--threads"),
        ("run --fault pink", "gaussian"),
        ("run --sizes -0.1", "0 or more"),
        ("run --sizes 0,1", "decimal comma"),
        ("run --sizes nan", "finite"),
        ("run --sizes a", "--sizes"),
        ("run --seed -1", "--seed is -1"),
        ("run --relative --per-std", "choose one"),
        ("run --layers 9", "--layers is [9]"),
        ("run --layers 3-1", "--layers"),
        ("run --layers 0-99999999999", "--layers"),
        ("run --neurons 1:99", "not among the sites"),
        ("run --site-weights 1", "--site-weights"),
        ("run --precision 2", "--precision is 2"),
        ("run --sampling sweep --passes 3", "leave out --passes"),
        ("run --fail-above E=1", "D, V, U"),
        ("run --fail-above D=nan", "METRIC=NUMBER"),
        ("run --seconds 1 --blocks 2", "leave out seconds"),
        ("run --scheduler nonsense://", "tcp://HOST:PORT"),
        ("run --checkpoint missing/saved.npz", "create the folder"),
        ("run net.npz", "--range LOW:HIGH"),
        ("run net.npz --range 1:0", "low end first"),
        ("run net.npz --range 0:1,0:1", "2 ranges for 3 inputs"),
        ("run net.npz --range 0:1 --targets a", "--targets describes a DATA file"),
        ("run net.npz x.csv --range 0:1", "one or the other"),
        ("run missing.onnx x.csv", "no such file"),
        ("run x.csv net.npz", "format is unknown"),
        ("run net.npz xy.csv", "--inputs"),
        ("run net.npz empty.csv", "empty"),
        ("run net.npz gap.csv", "row 3, column 'b'"),
        ("run net.npz wide.csv", "--encoding 'utf-16'"),
        ("run weights.npz x.csv", "give --activations"),
        ("run weights.npz x.csv --matrices w0", "--matrices must name"),
        ("run lr=1,seed=3.onnx x.csv", "lr=1,seed=3.onnx"),
        ("run weights.npz x.csv --activations tanh,swirl", "swirl"),
        ("run broken.npz x.csv --activations tanh,linear", "NaN"),
        ("sweep --bits 32", "no bit 32"),
        ("sweep --format float12", "unknown format"),
        ("sweep --size 0.1", "--size does not apply to --fault bit-flip"),
        ("sweep --fault stuck-bit", "needs --value"),
        ("sweep --decision best", "--decision is 'best'"),
        ("sweep --fail-above critical=0", "give --decision"),
        ("sweep --fail-above accuracy_drop=0", "give --labels"),
        ("sweep --precision-of D", "--precision too"),
        ("sweep --clip --compare-protections", "leave out --clip"),
        ("index --limit -1", "Uniform(0, relative=True)"),
        ("index --reference targets", "give --targets"),
        ("index --eta 1", "--eta is 1"),
        ("index --draws 10", "299"),
        ("index --fault bit-errors --size 2", "between 0 and 1"),
        ("index --fault distribution --distribution t", "like t:3"),
        ("index --fault distribution --distribution t:-1", "like t:3"),
        ("index --fault distribution --distribution describe", "like t:3"),
        ("index --by-layer --limit 1", "one at a time"),
        ("index --limit 1 --seconds 1", "--draws"),
        ("index --fault rounding-noise --format float16 --limit 1", "--format int8"),
        ("index --input-lags 1", "--structure"),
        ("index net.npz x.csv x.csv", "--structure"),
        ("index net.npz labelled.csv --labels kind --loss mse", "--labels go with"),
        ("index net.npz x.csv --structure noe --input-lags 1 --output-lags 1-4", "do not fit"),
        ("rank net.npz", "then the DATA"),
        ("rank net.npz x.csv --fail-above error=1", "--targets"),
        ("harden", "--max-rmse"),
        ("harden net.npz labelled.csv --labels kind --max-rmse 1", "leave --labels out"),
        ("harden --max-rmse 0", "--max-rmse is 0"),
        ("harden --max-rmse 1 --rows 1", "--test"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_nothing(line, cause, folder):
    Path("empty.csv").touch()
    Path("gap.csv").write_text("a,b,c\n1,2,3\n4,,6\n")
    Path("wide.csv").write_text("a,b,c\n1,2,3\n", "utf-16-le")
    np.savez("weights.npz", w0=np.ones((4, 3)), b0=np.ones(4), w1=np.ones((2, 4)), b1=np.ones(2))
    np.savez("broken.npz", w0=np.full((4, 3), np.nan), b0=np.ones(4), w1=np.ones((2, 4)), b1=np.ones(2))
    before = set(folder.iterdir())
    status, out, err = faultsim(*line.split(), "--json", "--out", "new/results")
    assert (status, out) == (2, "")
    assert err.startswith("faultsim: error: ") and err.count("\n") == 1 and cause in err
    assert set(folder.iterdir()) == before


def test_a_readers_advice_is_an_option_that_works():
    Path("years.csv").write_text("2020,2021,note\n1,2,3\n4,5,6\n")
    advice = faultsim("run", "net.npz", "years.csv").err
    assert "--header" in advice and "header=" not in advice
    assert result("run", "net.npz", "years.csv", "--header", *QUICK)["sensitivity"]["inputs"] == 2


def test_layout_options_reach_the_reader():
    rows = "\n".join("\t".join(map(str, row)).replace(".", ",") for row in X)
    Path("odd.txt").write_text(f"é\tb\tc\n{rows}", "cp1252")
    odd = result("run", "net.npz", "odd.txt", "--separator", r"\t", "--decimal", ",", "--encoding", "cp1252", *QUICK)
    assert odd["tables"]["comparison"] == result("run", *FILES, *QUICK)["tables"]["comparison"]
    assert "é" in table(odd, "neurons")["name"].tolist()


def test_model_options_reach_the_reader():
    np.savez("weights.npz", w_second=NET.weights[1].T, w_first=NET.weights[0].T)
    options = ("--activations", "tanh,softmax", "--matrices", "w_first,w_second", "--orientation", "in_out", "--logits")
    layers = table(result("run", "weights.npz", "x.csv", *options, *QUICK), "layers")
    assert layers[["kind", "neurons"]].to_numpy().tolist() == [["inputs", 3], ["tanh", 5], ["linear", 4]]


def test_inputs_come_from_a_range_for_each():
    document = result("run", "net.npz", "--range", "-1:1,0:2,5:6", "--rows", 40, "--seed", 3, *QUICK)
    drawn = fs.random_inputs(NET, [-1, 0, 5], [1, 2, 6], 40, 3)
    assert document["sensitivity"]["robustness"] == pytest.approx(fs.analyze(NET, drawn).robustness)


def test_a_gate_holds_the_upper_end_of_the_interval():
    row = table(result("run", *FILES, *QUICK), "comparison").iloc[0]
    inside, beyond = (row["D_measured"] + share * row["D_measured_margin"] for share in (0.5, 1.01))
    assert faultsim("run", *FILES, *QUICK, "--fail-above", f"D={beyond}").status == 0
    status, out, err = faultsim("run", *FILES, *QUICK, "--fail-above", "V=9", "--fail-above", f"D={inside}", "--json")
    assert status == 1 and "FAILED: D" in err
    assert [gate["passed"] for gate in strict(out)["gates"]] == [True, False]


@pytest.mark.parametrize(
    "line",
    [
        "run net.npz x.csv --sizes 0.1,0.2 --passes 1000000000 --seconds 0 --relative --header --layers 0-1 --seed 7",
        "sweep net.npz x.csv --on weights --decision argmin --passes 1000000000 --seconds 0 --compare-protections",
        "index net.npz x.csv --absolute --sizes 0.1,0.2 --eta 0.5 --draws 10000000 --seconds 0 --fail-above gamma=99",
    ],
)
def test_the_reported_command_replays_a_timed_run(line):
    first = strict(faultsim(*line.split(), "--json").out)
    assert "stopped by --seconds" in first["method"] and "--blocks" in first["command"]
    again = strict(faultsim(*shlex.split(first["command"])[1:], "--json", "--threads", 1).out)
    assert (again["verdict"], again["metrics"]) == (first["verdict"], first["metrics"])


def test_a_checkpoint_resumes_and_refuses_another_run():
    words = ("run", *FILES, "--sizes", "0.1,0.2", "--passes", 100_000)
    assert "stopped by --seconds" in result(*words, "--checkpoint", "saved.npz", "--seconds", 0)["method"]
    assert result(*words, "--checkpoint", "saved.npz")["tables"] == result(*words)["tables"]
    status, _, err = faultsim(*words, "--checkpoint", "saved.npz", "--seed", 1)
    assert status == 2 and "checkpoint" in err


def test_a_scheduler_gives_the_same_results():
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        spread = result("run", *FILES, *QUICK, "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks
    assert spread == result("run", *FILES, *QUICK)


@pytest.mark.skipif(os.name != "posix", reason="closes a pipe")
@pytest.mark.parametrize(("limit", "status"), [(1e9, 0), (0, 1)])
def test_a_closed_pipe_leaves_the_status_to_the_gates(monkeypatch, limit, status):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert main(["run", *FILES, *map(str, QUICK), "--fail-above", f"D={limit}"]) == status


@pytest.mark.skipif(os.name != "posix", reason="closes a pipe")
def test_help_into_a_closed_pipe_is_no_failure():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        assert subprocess.run([sys.executable, "-m", "faultsim", "run", "--help"], stdout=pipe).returncode == 0


def test_the_order_of_the_columns_is_shown():
    assert "in the order 'range', 'speed', 'angle'" in faultsim("run", *FILES, *QUICK, "--inputs", "2,0,1").out


def test_class_names_are_refused_with_a_remedy():
    Path("named.csv").write_text("a,b,c,state\n1,2,3,ok\n4,5,6,alarm\n")
    assert "number the classes from 0" in faultsim("sweep", "net.npz", "named.csv", "--labels", "state").err


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_ends_cleanly_and_keeps_the_checkpoint():
    result("run", *FILES, *QUICK)  # compiles
    words = ["run", *FILES, "--passes", "10000000000", "--checkpoint", "saved.npz", "--out", "results"]
    with subprocess.Popen(
        [sys.executable, "-m", "faultsim", *words],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),  # background jobs ignore it
    ) as process:
        try:
            while not Path("saved.npz").exists() and process.poll() is None:
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            err = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130 and err.count("\n") == 1 and "interrupted" in err
    assert Path("saved.npz").exists() and not Path("results").exists()
