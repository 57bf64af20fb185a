"""Whole programs, from start to exit: the commands, and the other timing scripts."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

import faultsim as fs

from . import page
from .timing import Stopwatch
from .workloads import network, standard

SCRIPTS = Path(__file__).resolve().parents[1]
COMMANDS = (
    "--help",
    "run deep.onnx x.csv --out results",
    "run deep.onnx x.csv",
    "run",
    "sweep deep.onnx x.csv",
    "index deep.onnx x.csv",
    "rank small.onnx smaller.onnx x.csv",
    "harden small.onnx x.csv --max-rmse 0.02",
)


def _python(*arguments: str | Path, variables: Mapping[str, str] | None = None) -> str:
    """What Python prints. Status 1 without a traceback is a missed target, which the figures show."""
    environment = {**os.environ, **(variables or {})}
    ended = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False)
    if ended.returncode and (ended.returncode != 1 or not ended.stdout or "Traceback" in ended.stderr):
        cause = ended.stderr.strip().rpartition("\n")[2] or f"status {ended.returncode}"
        raise fs.FaultsimError(f"python {' '.join(map(str, arguments))} failed: {cause}")
    return ended.stdout.strip()


def script(name: str) -> str:
    printed = _python(SCRIPTS / name)
    return printed if any(line.startswith("|") for line in printed.splitlines()) else f"```text\n{printed}\n```"


def commands(stopwatch: Stopwatch) -> str:
    """On ONNX files and a CSV table. The commands share a cache of compiled kernels, which starts empty."""
    workloads, rows = standard(), []
    nets = {
        "deep.onnx": workloads["5-50x6-5"].net,
        "small.onnx": workloads["5-10-10-1"].net,
        "smaller.onnx": network((5, 6, 6, 1), "sigmoid", "linear"),
    }
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, name) for name in (*nets, "x.csv", "results")}
        for name, net in nets.items():
            net.save(paths[name])
        np.savetxt(paths["x.csv"], workloads["5-50x6-5"].rows(), delimiter=",")
        for line in COMMANDS:
            words = (paths.get(word, word) for word in line.split())
            call = partial(_python, "-m", "faultsim", *words, variables={"NUMBA_CACHE_DIR": f"{folder}/cache"})
            first, *later = (stopwatch.once(call) for _ in range(stopwatch.turns))
            rows.append([f"`faultsim {line}`", page.duration(first), page.duration(min(later))])
    return page.table(["Command", "First run", "Later runs"], rows)
