"""Quadratic composition (section 2 of Minai & Williams, 1994): radial-basis networks beside sigmoid ones.

Both learn the same surface to the same error. The first-order model is then held against injection, and the index
gives each network's tolerance of 1% errors in all its parameters.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import faultsim as fs

SIZES, TARGET_RMSE = [2, 16, 1], 0.02


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/radial_basis"), metavar="DIR")
    parser.add_argument("--networks", type=int, default=10, help="of each kind")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    x, x_test = np.random.default_rng(0).uniform(-1, 1, (2, 500, 2))
    y, y_test = (np.sin(3 * rows[:, 0]) * np.cos(2 * rows[:, 1]) for rows in (x, x_test))
    tables = []
    for kind in ("rbf", "sigmoid"):
        starts = (fs.Network.random(SIZES, kind, output="linear", seed=seed) for seed in range(options.networks))
        nets = [fs.train(net, x, y, target_rmse=TARGET_RMSE) for net in starts]
        indices = [fs.robustness_index(net, x_test, y_test, fs.Uniform(0.01, relative=True)) for net in nets]
        losses = pd.DataFrame([{"test_mse": index.nominal, "gamma": index.gamma} for index in indices])
        tables.append(fs.compare(nets, x, x_test).join(losses, on="network").assign(kind=kind))
        figure = Figure((8, 6.4), layout="constrained")
        fs.plots.comparison_figure(tables[-1], f"{len(nets)} {SIZES} networks, {kind} hidden layer", figure)
        figure.savefig(options.out / f"{kind}.png", dpi=150)
    table = pd.concat(tables)
    table.to_csv(options.out / "networks.csv", index=False)
    columns = ["test_mse", "gamma", "robustness", "D_predicted", "D_measured", "model_error", "bound"]
    medians = table[table["delta"] == 0.1].groupby("kind")[columns].median()
    print(f"Medians at delta_m = 0.1\n{medians.to_string(float_format='{:.3g}'.format)}\nWritten to {options.out}")


if __name__ == "__main__":
    main()
