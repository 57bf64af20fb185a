"""Real campaigns give the same bits whoever computes them, and however often they are interrupted."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from small_campaign import NET, X, after_block, bits, campaign, expected

import faultsim as fs
from faultsim.running import checkpoint


def in_fork(action):
    """The exit code of a forked process that runs ``action``."""
    child = multiprocessing.get_context("fork").Process(target=action, daemon=True)
    child.start()
    child.join(60)
    return child.exitcode


def test_two_threads():
    assert bits(campaign(threads=2)) == expected()


def test_a_run_killed_and_resumed(tmp_path, monkeypatch):
    def doomed():
        monkeypatch.setattr(checkpoint, "LEAST_PAUSE_SECONDS", 0)
        monkeypatch.setattr(checkpoint, "PAUSE_PER_SAVE", 0)
        after_block(monkeypatch, 6, lambda: os.kill(os.getpid(), signal.SIGKILL))
        campaign(checkpoint=tmp_path / "run")

    assert in_fork(doomed) == -signal.SIGKILL
    whole = expected()
    after_block(monkeypatch, 5, lambda: pytest.fail("a saved block was computed again"))
    assert bits(campaign(checkpoint=tmp_path / "run")) == whole


def test_a_checkpoint_that_another_process_uses_is_refused(tmp_path, monkeypatch):
    def intrude():
        with pytest.raises(fs.CheckpointError, match="in use"):
            campaign(checkpoint=tmp_path / "run")

    exits, whole = [], expected()
    after_block(monkeypatch, 2, lambda: exits.append(in_fork(intrude)))
    assert bits(campaign(checkpoint=tmp_path / "run", threads=1)) == whole
    assert exits == [0]


@pytest.mark.parametrize(
    ("cause", "change"),
    [
        ("network", {"net": fs.Network.random([3, 9, 7, 2], seed=2)}),
        ("data", {"x": X[::-1]}),
        ("fault", {"fault": fs.Uniform(0.1, relative=True)}),
        ("seed", {"seed": 1}),
    ],
)
def test_the_checkpoint_of_another_campaign_is_refused(tmp_path, cause, change):
    call = {"net": NET, "x": X, "fault": fs.Uniform(0.1), "checkpoint": tmp_path / "run"}
    fs.inject(**call)
    with pytest.raises(fs.CheckpointError, match=f"differs in: {cause};"):
        fs.inject(**call | change)


def test_calls_from_several_threads_at_once():
    with ThreadPoolExecutor(3) as callers:
        assert list(callers.map(lambda threads: bits(campaign(threads=threads)), [1, 2, 3])) == [expected()] * 3


def test_a_call_after_a_fork():
    campaign(threads=2)
    assert in_fork(lambda: sys.exit(bits(campaign(threads=2)) != expected())) == 0


def test_a_read_only_install(tmp_path):
    package = tmp_path / "faultsim"
    skip = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(fs.__file__).parent, package, ignore=skip)
    shutil.copytree(Path(fs.kernels.__file__).parent, package / "kernels", ignore=skip, dirs_exist_ok=True)
    # Permissions do not bind root, but nobody can make a folder where a file is.
    for folder, _, _ in os.walk(package):
        Path(folder, "__pycache__").touch()
    nowhere = str(package / "__pycache__")
    processor = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_CPU_")}
    before = sorted(tmp_path.rglob("*"))
    output = subprocess.check_output(
        [sys.executable, "-c", "from small_campaign import *; print(fs.kernels.__file__, bits(campaign()))"],
        cwd=tmp_path,
        env={"PYTHONPATH": str(Path(__file__).parent), "HOME": nowhere, "PYTHONDONTWRITEBYTECODE": "1"} | processor,
        text=True,
    )
    assert output.split() == [str(package / "kernels" / "__init__.py"), expected()]
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    "call",
    [
        lambda **run: fs.sweep(NET, X, fs.BitFlip("int8"), decision="argmax", **run).sites,
        lambda **run: fs.compare(NET, X, X[:20], deltas=[0.1, 0.3], **run),
        lambda **run: pd.Series(fs.robustness_index(NET, X, None, fs.Uniform(0.1), draws=400, **run).losses),
    ],
    ids=["sweep", "compare", "robustness_index"],
)
def test_the_other_verbs_resume_and_keep_a_finished_checkpoint(tmp_path, call):
    whole = call(threads=1)
    call(checkpoint=tmp_path / "run", seconds=0)
    assert call(checkpoint=tmp_path / "run").equals(whole)
    saved = (tmp_path / "run").stat()
    assert call(checkpoint=tmp_path / "run").equals(whole)
    assert (tmp_path / "run").stat().st_mtime_ns == saved.st_mtime_ns
