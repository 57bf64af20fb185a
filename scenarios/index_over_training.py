"""How the robustness index evolves over training time (Alippi & Vanini).

The test error goes on falling as the weights grow, but the loss that a network with imprecise parameters keeps to,
gamma, does not. So for a given tolerance there is a best time to stop.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from _report import GAMMA, publish
from _series import add_series_option, load_series
from matplotlib.axes import Axes

import faultsim as fs
from faultsim.reports.section import Chart, Section, Table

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

    def draw_losses(ax: Axes) -> None:
        ax.loglog(table["test_mse"], "k:", label="nominal")
        for size in TOLERANCES:
            ax.loglog(table[f"gamma_{size}"], label=f"gamma at {size:.1%}")
        ax.set(xlabel="iteration", ylabel="test MSE")
        ax.legend(frameon=False, fontsize="small")

    def draw_robustness(ax: Axes) -> None:
        ax.semilogx(table["r"])
        ax.set(xlabel="iteration", ylabel="robustness r")

    losses = {"The test MSE": table["test_mse"]} | {
        f"Gamma at {size:.1%}": table[f"gamma_{size}"] for size in TOLERANCES
    }
    verdict = [
        f"{name} is lowest at iteration {loss.idxmin()}, with {loss.min():.3g}, and ends at {loss.iloc[-1]:.3g}."
        for name, loss in losses.items()
    ]
    method = [f"A {SIZES} network was trained, and all its parameters perturbed within each relative tolerance.", GAMMA]
    charts = [
        Chart("index", "The index and the nominal loss.", draw_losses),
        Chart("robustness", "The robustness to a fault in one neuron.", draw_robustness),
    ]
    steps = table.reset_index()
    tables = [Table("index", steps.assign(series=series.name), "The index by iteration", steps)]
    section = Section("training", "The index over training time", verdict, method, tables, charts, {}, {}, [])
    publish(parser, section, series.name, options.out)


if __name__ == "__main__":
    main()
