"""A user's program, with the flags that are hardest on a callee. It runs in a process of its own, and prints JSON."""

import json

import numba
import numpy as np
from numba.core.runtime import rtsys

from faultsim import kernels
from faultsim.kernels import REPLACE, WEIGHT, Site

LAYERS = [[[1.0, -2.0], [0.5, 0.25]], [[2.0, 3.0]]], [[0.0, 0.5], [-1.0]], ["relu", "linear"]


@numba.njit(fastmath=True, cache=True)
def use_everything(net, half, x, amount, repeats, out):
    workspace, stream, slopes = kernels.new_workspace(net), kernels.new_stream(0, 0), np.zeros((1, 4))
    for _ in range(repeats):
        kernels.restart_stream(stream, 1, 2)
        site = kernels.nth_site(net, WEIGHT, kernels.draw_integer(stream, kernels.count_sites(net, WEIGHT)))
        out[0] = kernels.draw_uniform(stream) + kernels.draw_normal(stream) + kernels.value_at(net, x, site, workspace)
        kernels.run(net, x, workspace, out[1:2])
        kernels.run_faulty(net, x, Site(WEIGHT, 1, 0, 0), REPLACE, amount, workspace, out[2:3])
        kernels.fill_mu(net, x, workspace, slopes)
        out[3] = slopes[0, 0]
        kernels.fill_lambda(net, x, workspace, slopes)
        out[4], out[5] = kernels.flip_bit(half, amount, 14), kernels.round_value(half, amount)


@numba.njit(fastmath=True, cache=True, parallel=True)
def in_parallel(net, half, x, out):
    for row in numba.prange(len(x)):
        workspace, stream = kernels.new_workspace(net), kernels.new_stream(3, row)
        flipped = kernels.flip_bit(half, 1.0, kernels.draw_integer(stream, 16))
        kernels.run_faulty(net, x[row], Site(WEIGHT, 1, 0, 0), REPLACE, flipped, workspace, out[row])


def results(function, x, amount, repeats=1):
    function(net, half, np.array(x), amount, repeats, out := np.zeros(6))
    return out.tolist()


def allocations(repeats):
    before = rtsys.get_allocation_stats().alloc
    results(use_everything, [1.0, 1.0], 1.0, repeats)
    return rtsys.get_allocation_stats().alloc - before


if __name__ == "__main__":
    net, half = kernels.pack_layers(*LAYERS), kernels.number_format("float16")
    cases = [([1.0, 0.0], 1.5), ([0.0, 1.0], np.inf), ([1.0, 1.0], np.inf), ([np.nan, 1.0], np.nan), ([1.0, 1.0], 1e5)]
    report = {"compiled": [results(use_everything, *case) for case in cases]}
    report["interpreted"] = [results(use_everything.py_func, *case) for case in cases]
    rows = np.random.default_rng(0).integers(0, 3, (500, 2)).astype(float)
    for name, function in {"parallel": in_parallel, "serial": in_parallel.py_func}.items():
        function(net, half, rows, outputs := np.zeros((len(rows), 1)))
        report[name] = outputs.tolist()
    report["allocations"] = [allocations(1), allocations(1000)]
    report["cache_hits"] = [sum(function.stats.cache_hits.values()) for function in (use_everything, in_parallel)]
    try:
        results(use_everything, [1.0, 1.0, 1.0], 1.0)
    except ValueError as error:
        report["error"] = str(error)
    print(json.dumps(report))
