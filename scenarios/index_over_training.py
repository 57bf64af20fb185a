"""How the robustness index evolves over training time (Alippi & Vanini).

The test error goes on falling as the weights grow, but the loss that a network with imprecise parameters keeps to,
gamma, does not. So for a given tolerance there is a best time to stop.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from _series import add_series_option, load_series
from matplotlib.figure import Figure

import faultsim as fs

SIZES, TOLERANCES = [5, 10, 1], (0.001, 0.01, 0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/index_over_training"), metavar="DIR")
    parser.add_argument("--iterations", type=int, default=5000, help="the most steps of training")
    add_series_option(parser)
    options = parser.parse_args()
    series = load_series(parser, options.series)
    options.out.mkdir(parents=True, exist_ok=True)

    (training, (x, y)), rows = series.parts(), []
    nets: dict[int, fs.Network] = {}
    start = fs.Network.random(SIZES, output="linear")
    fs.train(start, *training, max_iterations=options.iterations, callback=nets.__setitem__)
    for step in np.unique(np.geomspace(1, max(nets), 30).round().astype(int)).tolist():
        net = nets[step]
        indices = {size: fs.robustness_index(net, x, y, fs.Uniform(size, relative=True)) for size in TOLERANCES}
        rows.append(
            {"iteration": step, "test_mse": indices[TOLERANCES[0]].nominal}
            | {f"gamma_{size}": index.gamma for size, index in indices.items()}
            | {"r": fs.analyze(net, x, curvature=None).robustness}
        )
    table = pd.DataFrame(rows).set_index("iteration")
    table.assign(series=series.name).to_csv(options.out / "index.csv")

    figure = Figure((10, 4), layout="constrained")
    figure.suptitle(f"A {SIZES} network in training: {series.name}", parse_math=False)
    losses = figure.add_subplot(1, 2, 1, xlabel="iteration", ylabel="test MSE")
    losses.loglog(table["test_mse"], "k:", label="nominal")
    for size in TOLERANCES:
        losses.loglog(table[f"gamma_{size}"], label=f"gamma at {size:.1%}")
    losses.legend(frameon=False)
    figure.add_subplot(1, 2, 2, xlabel="iteration", ylabel="robustness r").semilogx(table["r"])
    figure.savefig(options.out / "index.png", dpi=150)
    losses_only = table.drop(columns="r")
    best = pd.DataFrame(
        {"lowest": losses_only.min(), "at iteration": losses_only.idxmin(), "last": losses_only.iloc[-1]}
    )
    print(f"{series.name}\n{best.to_string(float_format='{:.3g}'.format)}\nWritten to {options.out}")


if __name__ == "__main__":
    main()
