"""What the figures were measured on."""

import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import numba
import numpy as np

import faultsim as fs
from faultsim.kernels.memory import Array, pointers
from faultsim.kernels.vectors import STEP, fma, load, store
from faultsim.running.options import usable_cores

from .timing import Stopwatch

CHAINS = 6  # of two registers each: enough to hide the latency on every port, few enough for 16 registers
_LIBRARIES = ("numba", "numpy", "jax", "torch", "pytorchfi", "mrfi", "scikit-learn", "pandas")


def processor() -> str:
    with suppress(OSError):
        if named := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return named[1]
    return platform.processor() or platform.machine()


def cores_in_words(cores: int) -> str:
    return "1 core" if cores == 1 else f"{cores} cores"


def description() -> str:
    return f"{processor()} ({cores_in_words(usable_cores())})"


def versions() -> str:
    found = [f"faultsim {fs.__version__}", f"Python {platform.python_version()}"]
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found.append(f"{name} {metadata.version(name)}")
    return ", ".join(found)


@numba.njit  # type: ignore[untyped-decorator]
def multiply_add_chains(values: Array, factor: float, offset: float, steps: int) -> None:
    """Take each of CHAINS x STEP float32 values through ``v * factor + offset``, ``steps`` times, in registers."""
    at = pointers(values)
    a, b, c = load(at, 0), load(at, STEP), load(at, 2 * STEP)
    d, e, f = load(at, 3 * STEP), load(at, 4 * STEP), load(at, 5 * STEP)
    for _ in range(steps):
        a, b, c = fma(a, factor, offset), fma(b, factor, offset), fma(c, factor, offset)
        d, e, f = fma(d, factor, offset), fma(e, factor, offset), fma(f, factor, offset)
    for k, chain in enumerate((a, b, c, d, e, f)):
        store(at, k * STEP, chain)


def peak(stopwatch: Stopwatch) -> float:
    """The float32 multiply-adds a second of one core, when it does nothing else."""
    values, steps = np.ones(CHAINS * STEP, np.float32), 10**6
    return values.size * steps / stopwatch.race(lambda: multiply_add_chains(values, 0.5, 1.0, steps))[0]
