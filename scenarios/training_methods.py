"""Section 14 of Minai & Williams (1994): plain training, noise injection and eqn 28, side by side.

Each hardened network gets the training error of its noise-injected twin as its limit, so the two meet at equal error.
"""

import argparse
from pathlib import Path

import pandas as pd
from _series import add_series_option, load_series, rmse
from matplotlib.figure import Figure

import faultsim as fs

SIZES, NOISE = [5, 10, 10, 1], fs.Uniform(0.5)
PANELS = {"test_rmse": "test RMSE", "r": "r", "H": "H", "D_0.1": "true D at 0.1", "D_0.5": "true D at 0.5"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/training_methods"), metavar="DIR")
    parser.add_argument("--networks", type=int, default=5, help="seeds for each method")
    parser.add_argument("--iterations", type=int, default=5000, help="the most steps of each training")
    add_series_option(parser)
    options = parser.parse_args()
    series = load_series(parser, options.series)
    options.out.mkdir(parents=True, exist_ok=True)

    (training, (x, y)), steps, rows = series.parts(), options.iterations, []
    for seed in range(options.networks):
        start = fs.Network.random(SIZES, output="linear", seed=seed)
        plain = fs.train(start, *training, max_iterations=steps)
        noisy = fs.train(start, *training, noise=NOISE, max_iterations=steps, seed=seed)
        limit = max(rmse(noisy, *training), rmse(plain, *training))
        nets = {"plain": plain, "plain, stopped early": fs.train(start, *training, target_rmse=limit), "noise": noisy}
        for beta in (0, 3):
            nets[f"eqn 28, beta {beta}"] = fs.harden(
                plain, *training, max_rmse=limit, validation=0, beta=beta, max_iterations=steps
            )
        for method, net in nets.items():
            sensitivity = fs.analyze(net, x, curvature=None)
            rows.append(
                {"method": method, "seed": seed, "training_rmse": rmse(net, *training), "test_rmse": rmse(net, x, y)}
                | {"r": sensitivity.robustness, "H": sensitivity.entropy}
                | {f"D_{delta}": fs.sweep(net, x, fs.Uniform(delta)).D for delta in (0.1, 0.5)}
            )
    table = pd.DataFrame(rows)
    table.assign(series=series.name).to_csv(options.out / "networks.csv", index=False)

    figure = Figure((12, 3), layout="constrained")
    figure.suptitle(f"{SIZES} networks, one point a seed: {series.name}", parse_math=False)
    panels = figure.subplots(1, len(PANELS), sharey=True, squeeze=False)[0]
    for ax, (column, label) in zip(panels, PANELS.items(), strict=True):
        ax.scatter(table[column], table["method"], alpha=0.6)
        ax.set(xlabel=label, xlim=(None if column == "H" else 0, None))
        ax.locator_params("x", nbins=4)
        ax.grid(axis="y", alpha=0.3)
    panels[0].invert_yaxis()
    figure.savefig(options.out / "methods.png", dpi=150)
    medians = table.drop(columns="seed").groupby("method", sort=False).median()
    print(f"{series.name}: medians\n{medians.to_string(float_format='{:.3g}'.format)}\nWritten to {options.out}")


if __name__ == "__main__":
    main()
