"""Calls with no peer: the smallest, and one of the largest."""

from collections.abc import Callable
from functools import partial
from typing import Any

import faultsim as fs

from . import jobs, page
from .machine import cores_in_words
from .timing import Stopwatch
from .workloads import Workload, network

_MOST_FAULTS = 500_000_000


def tiny(stopwatch: Stopwatch) -> str:
    workload = Workload("tiny", network((3, 4, 1), "sigmoid", "linear"), inputs=4, passes=7, loop_draws=300)
    net, x, noise, flip = workload.net, workload.rows(), fs.Uniform(0.1), fs.BitFlip("float32")
    calls: dict[str, Callable[[], object]] = {
        "net(x)": jobs.forward(workload).call,
        "derivatives": partial(fs.derivatives, net, x),
        "analyze": jobs.analysis(workload, "exact").call,
        "inject, independent": jobs.campaign(workload, "independent").call,
        "inject, balanced": jobs.campaign(workload, "balanced").call,
        "inject, bit flips": jobs.campaign(workload, "independent", flip).call,
        "sweep": lambda: fs.sweep(net, x, noise).D,
        "sweep, bit flips in weights": lambda: fs.sweep(net, x, flip, on="weights").outcomes,
        "robustness_index, 300 draws": jobs.open_loop(workload).call,
        "robustness_index, NOE, 300 draws": jobs.closed_loop(workload).call,
    }
    seconds = stopwatch.race(*calls.values())
    return page.table(["Call", "Time"], zip(calls, map(page.duration, seconds), strict=True))


def every_bit(workload: Workload, decision: str, cores: int, stopwatch: Stopwatch) -> str:
    """One sweep of all 32 bits of all weights, on as many inputs as keep it to _MOST_FAULTS."""
    weights = sum(matrix.size for matrix in workload.net.weights)
    x = workload.rows()[: max(1, _MOST_FAULTS // (32 * weights))]
    options: Any = {"on": "weights", "decision": decision, "progress": False}
    flip, results = fs.BitFlip("float32"), []
    fs.sweep(network((2, 2, 2), "relu", "linear"), [[0, 1]], flip, **options)  # loads the kernel
    seconds = stopwatch.once(lambda: results.append(fs.sweep(workload.net, x, flip, **options)))
    faults, outcomes = results[0].presentations, results[0].outcomes
    row = {
        "Network": workload.name,
        "Weights": f"{weights:,}",
        "Inputs": f"{len(x):,}",
        "Faults": f"{faults:,}",
        f"Time, {cores_in_words(cores)}": page.duration(seconds),
        "Faults/s": page.number(faults / seconds),
        f"Critical ({decision})": f"{outcomes['critical'] / faults:.3%}",
        "Non-finite": f"{outcomes['non_finite'] / faults:.3%}",
    }
    return page.table(list(row), [list(row.values())])
