"""Time one input through `faultsim.kernels.run`, beside a plain Numba loop and NumPy, on one core."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from threadpoolctl import threadpool_limits

import faultsim as fs
from faultsim import kernels

NETWORKS = [
    ([2, 8, 8, 2], "sigmoid"),
    ([5, 10, 10, 1], "sigmoid"),
    ([2, 200, 2], "sigmoid"),
    ([4, 16, 16, 1], "relu"),
    ([5, *[50] * 6, 5], "relu"),
    ([784, 256, 256, 10], "relu"),
]


@numba.njit  # type: ignore[untyped-decorator]
def with_kernels(net: kernels.Packed, x: Any, workspace: Any, out: Any) -> None:
    for row in range(len(x)):
        kernels.run(net, x[row], workspace, out[row])


@numba.njit(fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def with_plain_loop(sizes: Any, parameters: Any, relu: bool, x: Any, values: Any, out: Any) -> None:
    for row in range(len(x)):
        y, at = x[row], 0
        for layer in range(len(sizes) - 1):
            n_in, n_out = sizes[layer], sizes[layer + 1]
            above = out[row] if layer == len(sizes) - 2 else values[layer]
            for i in range(n_out):
                weights, z = parameters[at + i * n_in :], parameters[at + n_out * n_in + i]
                for j in range(n_in):
                    z += weights[j] * y[j]
                above[i] = max(z, 0) if relu else 1 / (1 + np.exp(-z))
            y, at = above, at + n_out * (n_in + 1)


def with_numpy(layers: list[tuple[Any, Any]], relu: bool, x: Any, out: Any) -> None:
    for row, y in enumerate(x):
        for weights, biases in layers:
            z = weights @ y + biases
            y = np.maximum(z, 0) if relu else 1 / (1 + np.exp(-z))
        out[row] = y


def nanoseconds(job: Callable[[Any], None], expected: Any) -> float:
    """For one input: the best of several runs, of a job that is first seen to give the right outputs."""
    out, times = np.empty_like(expected), []
    job(out)
    np.testing.assert_allclose(out, expected, atol=1e-3)
    for _ in range(7):
        start = time.process_time()
        job(out)
        times.append(time.process_time() - start)
    return 1e9 * min(times) / len(out)


def main() -> None:
    print(f"{'nanoseconds an input':42}{'kernels':>10}{'plain loop':>12}{'NumPy':>10}")
    for dtype in (np.float64, np.float32):
        for sizes, name in NETWORKS:
            net = fs.Network.random(sizes, name, weight_range=2 / max(sizes) ** 0.5)
            x = np.random.default_rng(0).uniform(-1, 1, (200 + 500_000 // net.n_parameters, sizes[0])).astype(dtype)
            packed, relu = kernels.pack(net, dtype), name == "relu"
            layers = [(w.astype(dtype), b.astype(dtype)) for w, b in zip(net.weights, net.biases, strict=True)]
            flat = np.concatenate([part for layer in layers for part in layer], axis=None)
            jobs = [
                partial(with_kernels, packed, x, kernels.new_workspace(packed)),
                partial(with_plain_loop, np.array(sizes), flat, relu, x, np.empty((len(sizes), max(sizes)), dtype)),
                partial(with_numpy, layers, relu, x),
            ]
            ours, loop, numpy = (nanoseconds(job, net(x).astype(dtype)) for job in jobs)
            label = f"{'-'.join(map(str, sizes))} {name} {dtype.__name__}"
            print(f"{label:42}{ours:10,.0f}{loop:12,.0f}{numpy:10,.0f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
