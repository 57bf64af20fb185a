"""Time train against scikit-learn's MLPRegressor with L-BFGS, and time harden, on one core.

Both trainers fit [5, 10, 10, 1] sigmoid networks to a series. scikit-learn cannot stop at an error, so it is given
the fewest iterations that reach it, found beforehand, and the better of the raw and the standardised data. Figures are
medians over the seeds. The exit status is 1 if train is not twice as fast, or harden misses threefold or 10 s.
"""

import argparse
import bisect
import math
import sys
import timeit
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.integrate import odeint
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

import faultsim as fs

SEEDS, TARGETS, MOST_ITERATIONS = range(5), (0.02, 0.01), 4096


def lorenz() -> Any:
    def rates(v: Any, _: float) -> list[float]:
        return [10 * (v[1] - v[0]), v[0] * (28 - v[2]) - v[1], v[0] * v[1] - 8 / 3 * v[2]]

    return odeint(rates, [1, 1, 20], 0.05 * np.arange(1205))[200:, 0]


def rmse(predicted: Any, y: Any) -> float:
    return math.sqrt(np.mean((np.ravel(predicted) - y) ** 2))


def peer_seconds(x: Any, y: Any, target: float, seed: int) -> float:
    def fit(iterations: int) -> Any:
        options = {"solver": "lbfgs", "alpha": 0, "tol": 0, "max_iter": iterations, "max_fun": 10**6}
        return MLPRegressor(hidden_layer_sizes=(10, 10), activation="logistic", random_state=seed, **options).fit(x, y)

    def reaches(iterations: int) -> bool:
        return rmse(fit(iterations).predict(x), y) <= target

    enough = next((2**k for k in range(4, MOST_ITERATIONS.bit_length()) if reaches(2**k)), None)
    if enough is None:
        return math.inf
    return min(timeit.repeat(partial(fit, bisect.bisect_left(range(enough), True, 1, key=reaches)), number=1, repeat=3))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=Path, metavar="FILE", help="one column; by default the Lorenz system's x")
    path = parser.parse_args().series
    series = fs.load_table(path).to_numpy()[:1005, 0] if path else lorenz()
    rows = np.lib.stride_tricks.sliding_window_view((series - series.min()) / np.ptp(series), 6)
    x, y, held_out = rows[:800, :5].copy(), rows[:800, 5].copy(), rows[800:, :5]
    starts, met = [fs.Network.random([5, 10, 10, 1], output="linear", seed=seed) for seed in SEEDS], True

    print("| RMSE | train | MLPRegressor | ratio |\n| --- | --- | --- | --- |")
    for target in TARGETS:
        trainings = [partial(fs.train, net, x, y, target_rmse=target) for net in starts]
        met &= all(rmse(training()(x), y) <= target for training in trainings)
        ours = np.median([min(timeit.repeat(training, number=1, repeat=3)) for training in trainings])
        forms = (x, y, target), ((x - x.mean(0)) / x.std(0), (y - y.mean()) / y.std(), target / y.std())
        theirs = min(np.median([peer_seconds(a, b, error, seed) for seed in SEEDS]) for a, b, error in forms)
        met &= bool(theirs >= 2 * ours)
        print(f"| {target} | {1e3 * ours:.1f} ms | {1e3 * theirs:.1f} ms | {theirs / ours:.1f} |")

    print("\n| seed | limit | RMSE | D is divided by | harden |\n| --- | --- | --- | --- | --- |")
    fs.harden(starts[0], x, max_rmse=1, max_iterations=1)  # compiles
    for seed, start in zip(SEEDS, starts, strict=True):
        plain = fs.train(start, x, y)
        limit, began = max(0.025, 1.5 * rmse(plain(x), y)), timeit.default_timer()
        hardened = fs.harden(plain, x, y, max_rmse=limit)
        seconds, gain = timeit.default_timer() - began, fs.improvement(plain, hardened, held_out).gain
        met &= gain >= 3 and seconds < 10 and rmse(hardened(x), y) <= limit
        print(f"| {seed} | {limit:.4f} | {rmse(hardened(x), y):.4f} | {gain:.1f} | {seconds:.2f} s |")
    return int(not met)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        sys.exit(main())
