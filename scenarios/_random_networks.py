"""What Simulations 1 and 2 share: a population of random sigmoid networks, evaluated and then tested."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import faultsim as fs


def simulate(sizes: list[int], weight_ranges: Sequence[float], each: int, passes: int, seed: int) -> pd.DataFrame:
    """The `compare` table of ``each`` networks for every weight range.

    The paper states neither inputs nor biases. Here inputs are uniform on the unit square, and biases like weights.
    """
    rng, ranges = np.random.default_rng(seed), np.repeat(weight_ranges, each)
    x_eval, x_test = rng.random((2, 1000, sizes[0]))
    seeds = rng.integers(2**32, size=len(ranges))
    nets = [fs.Network.random(sizes, weight_range=reach, seed=own) for reach, own in zip(ranges, seeds, strict=True)]
    table = fs.compare(nets, x_eval, x_test, passes=passes, seed=seed)
    table.insert(1, "weight_range", ranges[table["network"]])
    table.insert(2, "network_seed", seeds[table["network"]])
    return table


def summarize(table: pd.DataFrame) -> pd.Series:
    """Medians over the networks of r and of predicted / measured, and the mru rate over all fault sizes."""
    ratios = {
        f"{metric} at {delta}": (table[f"{metric}_predicted"] / table[f"{metric}_measured"])[table["delta"] == delta]
        for metric, delta in (("D", 0.1), ("D", 0.5), ("V", 0.5))
    }
    medians = pd.DataFrame({"r": table["robustness"], **ratios}).median()
    return pd.Series({**medians, "mru rate": fs.mru_rate(table).mean()})


def report(table: pd.DataFrame, title: str, stem: Path) -> None:
    """Write the table and the six-panel figure, and print a line for each weight range."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(stem.with_suffix(".csv"), index=False)
    figure = fs.plots.comparison_figure(table, title, Figure((12, 6.4), layout="constrained"))
    figure.savefig(stem.with_suffix(".png"), dpi=150)
    summary = table.groupby("weight_range").apply(summarize, include_groups=False)
    print(f"{title}: median r and predicted / measured\n{summary.to_string(float_format='{:.2f}'.format)}")
    print(f"Written to {stem}.csv and .png")
