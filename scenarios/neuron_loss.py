"""Neti's test of maximal fault tolerance: can the network lose any one hidden neuron and still do its job?

A network passes if no such loss raises its mean squared error by more than the tolerance. One trained plainly is
tested beside the same with its neurons split, and one of the larger size that was trained while losing neurons.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import faultsim as fs

HIDDEN, SPARE = 12, 36


def surface(x: Any) -> Any:
    return np.sin(2 * x[:, :1]) * np.cos(2 * x[:, 1:])


def networks(x: Any) -> dict[str, fs.Network]:
    plain = fs.train(fs.Network.random([2, HIDDEN, 1], "tanh", output="linear"), x, surface(x), target_rmse=0.02)
    split = fs.split(plain, x, budget=SPARE)
    large = fs.Network.random([2, HIDDEN + SPARE, 1], "tanh", output="linear")
    practised = fs.train(large, x, surface(x), noise=fs.StuckAt(0), passes=20, max_iterations=300)
    return {"plain": plain, "split": split, "trained with losses": practised}


def losses(net: fs.Network, x: Any, y: Any) -> pd.DataFrame:
    """A row for each hidden neuron: the mean squared error without it, and how far that is above the intact one."""
    hidden = range(1, len(net.sizes) - 1)
    measured: Any = fs.sweep(net, x, fs.StuckAt(0), permanent=True, layers=hidden, targets=y)
    table, intact = measured.faults[["mse"]], np.mean((net(x) - y) ** 2)
    return table.assign(intact_mse=intact, rise=table["mse"] - intact)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/neuron_loss"), metavar="DIR")
    parser.add_argument("--tolerance", type=float, default=0.05, help="the largest rise in mean squared error")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    x, x_test = np.random.default_rng(0).uniform(-1, 1, (2, 400, 2))
    tables = {name: losses(net, x_test, surface(x_test)) for name, net in networks(x).items()}
    table = pd.concat(tables, names=["network"])
    table.to_csv(options.out / "losses.csv")
    summary = table.groupby("network", sort=False).agg(
        neurons=("rise", "size"), intact_mse=("intact_mse", "first"), worst_rise=("rise", "max")
    )
    summary["passes"] = summary["worst_rise"] <= options.tolerance
    summary.to_csv(options.out / "summary.csv")

    figure = Figure((7, 4), layout="constrained")
    ax = figure.add_subplot(xlabel="lost neuron, worst first", ylabel="rise in mean squared error")
    ax.set_yscale("symlog", linthresh=1e-3)
    for name, rows in tables.items():
        ax.plot(range(1, len(rows) + 1), rows["rise"].sort_values(ascending=False), marker=".", label=name)
    ax.axhline(options.tolerance, color="grey", linestyle="--", label="tolerance")
    ax.legend(frameon=False)
    figure.savefig(options.out / "losses.png", dpi=150)
    print(f"{summary.to_string(float_format='{:.3g}'.format)}\nWritten to {options.out}")


if __name__ == "__main__":
    main()
