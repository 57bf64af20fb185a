"""A simulator written on faultsim.kernels alone: a network balances a pendulum in gusts while bits flip in it.

A flip stays until the memory is next rewritten. The table says how often the pendulum then leaves its safe range.
"""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import binomtest

from faultsim import kernels

STEPS, DT = 500, 0.01  # five seconds
GRAVITY, MOST_TORQUE, GUST = 10.0, 12.0, 4.0  # as angular accelerations, rad/s²
SAFE_ANGLE = 0.4  # rad
FLIPS_A_SECOND = 0.4

FORMATS = ("float32", "float16", "fixed16.11")
KINDS = {"neurons": kernels.NEURON, "weights": kernels.WEIGHT, "biases": kernels.BIAS}
DURATIONS = (1, 10, 20, 40, 100)  # steps


def controller(format: kernels.NumberFormat) -> kernels.Packed:
    """A [2, 16, 1] network, stored in ``format``, whose last layer is fitted to a proportional-derivative law."""
    rng = np.random.default_rng(0)
    weights, biases = rng.normal(0, [1.5, 0.5], (16, 2)), rng.normal(0, 0.5, 16)
    states = rng.uniform([-0.6, -2], [0.6, 2], (500, 2))
    features = np.column_stack([np.tanh(states @ weights.T + biases), np.ones(len(states))])
    last = np.linalg.solve(features.T @ features + 0.1 * np.eye(17), features.T @ (states @ [-30, -8]))
    stored = np.vectorize(lambda value: kernels.round_value(format, value))
    return kernels.pack_layers(
        [stored(weights), stored(last[None, :-1])], [stored(biases), stored(last[-1:])], ["tanh", "linear"]
    )


@numba.njit  # type: ignore[untyped-decorator]
def steps_survived(
    net: kernels.Packed, format: kernels.NumberFormat, kind: int, duration: int, seed: int, run: int
) -> int:
    """STEPS, if the pendulum stays safe. One flip is present at a time, and none if ``duration`` is 0."""
    # With a stream of their own, the gusts of a run are the same whatever the faults.
    gusts, faults = kernels.new_stream(seed, 2 * run), kernels.new_stream(seed, 2 * run + 1)
    workspace, state, torque = kernels.new_workspace(net), np.zeros(2), np.zeros(1)
    site, bit, repaired = kernels.nth_site(net, kind, 0), 0, 0
    for step in range(STEPS):
        if step >= repaired and kernels.draw_uniform(faults) < FLIPS_A_SECOND * DT:
            site = kernels.nth_site(net, kind, kernels.draw_integer(faults, kernels.count_sites(net, kind)))
            bit, repaired = kernels.draw_integer(faults, format.width), step + duration
        if step < repaired:
            flipped = kernels.flip_bit(format, kernels.value_at(net, state, site, workspace), bit)
            kernels.run_faulty(net, state, site, kernels.REPLACE, flipped, workspace, torque)
        else:
            kernels.run(net, state, workspace, torque)
        applied = np.minimum(np.maximum(torque[0], -MOST_TORQUE), MOST_TORQUE)
        state[1] += DT * (GRAVITY * np.sin(state[0]) + applied + GUST * kernels.draw_normal(gusts))
        state[0] += DT * state[1]
        if not abs(state[0]) < SAFE_ANGLE:  # a command of NaN is a failure too
            return step
    return STEPS


@numba.njit(parallel=True)  # type: ignore[untyped-decorator]
def count_unsafe(
    net: kernels.Packed, format: kernels.NumberFormat, kind: int, duration: int, seed: int, runs: int
) -> int:
    unsafe = 0
    for run in numba.prange(runs):
        unsafe += steps_survived(net, format, kind, duration, seed, np.int64(run)) < STEPS
    return unsafe


def simulate(runs: int, seed: int) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    for name in FORMATS:
        format = kernels.number_format(name)
        net = controller(format)
        for on, duration in [("nothing", 0), *product(KINDS, DURATIONS)]:
            unsafe = count_unsafe(net, format, KINDS.get(on, kernels.NEURON), duration, seed, runs)
            low, high = binomtest(unsafe, runs).proportion_ci()
            row = {"format": name, "on": on, "seconds": duration * DT, "runs": runs, "unsafe": unsafe}
            rows.append(row | {"rate": unsafe / runs, "low": low, "high": high})
    return pd.DataFrame(rows)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure((11, 3.8), layout="constrained")
    figure.suptitle(f"Runs of {STEPS * DT:g} s that leave ±{SAFE_ANGLE} rad, at {FLIPS_A_SECOND} bit flips a second")
    for on, ax in zip(KINDS, figure.subplots(1, len(KINDS), sharey=True), strict=True):
        for name, rows in table[table["on"] == on].groupby("format", sort=False):
            ax.plot(rows["seconds"], rows["rate"], marker="o", label=name)
            ax.fill_between(rows["seconds"], rows["low"], rows["high"], alpha=0.2)
        ax.set(title=f"in {on}", xscale="log", xlabel="seconds that a flip lasts")
    figure.axes[0].set_ylabel("share of runs, with 95% interval")
    figure.axes[0].legend(frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/closed_loop"), metavar="DIR")
    parser.add_argument("--runs", type=int, default=1000, help="for each format, kind of site and duration")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.runs < 1 or not 0 <= options.seed < 2**63:
        parser.error("give at least one run, and a seed from 0 to 2**63 - 1")
    options.out.mkdir(parents=True, exist_ok=True)

    table = simulate(options.runs, options.seed)
    table.to_csv(options.out / "unsafe_runs.csv", index=False)
    draw(table).savefig(options.out / "unsafe_runs.png", dpi=150)
    rates = table.pivot_table("rate", ["on", "seconds"], "format", sort=False)
    print(f"Runs that leave the safe range\n{rates.to_string(float_format='{:.1%}'.format)}\nWritten to {options.out}")


if __name__ == "__main__":
    main()
