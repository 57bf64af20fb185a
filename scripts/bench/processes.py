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
from .workloads import standard

SCRIPTS = Path(__file__).resolve().parents[1]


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
    """On an ONNX file and a CSV table of 5-50x6-5. They share a cache of compiled kernels that starts empty."""
    workload, rows = standard()["5-50x6-5"], []
    with tempfile.TemporaryDirectory() as name:
        paths = {"MODEL": Path(name, "model.onnx"), "DATA": Path(name, "inputs.csv"), "DIR": Path(name, "results")}
        workload.net.save(paths["MODEL"])
        np.savetxt(paths["DATA"], workload.rows(), delimiter=",")
        for line in (
            "--help",
            "run MODEL DATA --out DIR",
            "run MODEL DATA",
            "run",
            "sweep MODEL DATA",
            "index MODEL DATA",
        ):
            words = (paths.get(word, word) for word in line.split())
            call = partial(_python, "-m", "faultsim", *words, variables={"NUMBA_CACHE_DIR": f"{name}/cache"})
            first, *later = (stopwatch.once(call) for _ in range(stopwatch.turns))
            rows.append([f"`faultsim {line}`", page.duration(first), page.duration(min(later))])
    return page.table(["Command", "First run", "Later runs"], rows)
