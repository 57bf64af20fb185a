"""The same network can be robust as a NARX model and fragile as a NOE model (Alippi & Vanini).

A network is fitted to a plant in closed loop, then all its parameters are perturbed. As NARX it is corrected by the
measured output at every step; as NOE it feeds on its own errors. The default plant is simulated: a pendulum that is
lightly damped and driven by a random torque. --data takes a measured one.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from _report import GAMMA, publish
from matplotlib.axes import Axes
from numpy.typing import NDArray

import faultsim as fs
from faultsim.reports.section import Chart, Section, Table

SIZES, SHOWN_SIZE, SHOWN_STEPS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05], 0.01, 300
COLOURS: dict[Literal["narx", "noe"], str] = {"narx": "C0", "noe": "C1"}


def pendulum(steps: int = 3000) -> NDArray[np.float64]:
    """Columns: the torque, and the angle as a noisy sensor reads it."""
    rng = np.random.default_rng(0)
    torque, angle = rng.uniform(-0.4, 0.4, steps).repeat(8)[:steps], np.zeros(steps)
    for t in range(2, steps):
        angle[t] = angle[t - 1] + 0.93 * (angle[t - 1] - angle[t - 2]) + 0.06 * (torque[t - 1] - np.sin(angle[t - 1]))
    return np.column_stack([torque, angle + rng.normal(0, 0.005, steps)])


def load_signals(parser: argparse.ArgumentParser, path: Path | None, columns: list[str] | None) -> NDArray[np.float64]:
    """u and y, each with mean 0 and deviation 1: an offset would let relative errors in the biases swamp the rest."""
    try:
        signals = fs.load_table(path, columns=columns).to_numpy(float) if path else pendulum()
    except fs.FaultsimError as error:
        parser.error(str(error))
    if signals.shape[1] != 2 or len(signals) < 50 or not np.ptp(signals, axis=0).all():
        parser.error("give at least 50 steps of an input and an output that vary; name them with --columns U Y")
    return np.array((signals - signals.mean(axis=0)) / signals.std(axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/system_identification"), metavar="DIR")
    parser.add_argument("--data", type=Path, metavar="FILE", help="a measured input and output, a row a step")
    parser.add_argument("--columns", nargs=2, metavar=("U", "Y"), help="their names, if the file has other columns")
    parser.add_argument("--lags", type=int, default=4, choices=range(1, 13), metavar="N", help="of u and of y")
    parser.add_argument("--iterations", type=int, default=1000, help="the most steps of training")
    options = parser.parse_args()
    signals = load_signals(parser, options.data, options.columns)
    name = options.data.name if options.data else "simulated pendulum"
    options.out.mkdir(parents=True, exist_ok=True)

    (u, y), (u_test, y_test) = (part.T for part in np.split(signals, [len(signals) * 7 // 10]))
    lags, net = range(1, options.lags + 1), fs.Network.random([2 * options.lags, 5, 1], "tanh", output="linear")
    start = fs.DynamicModel(net, "noe", input_lags=lags, output_lags=lags)
    noe = fs.train(start, u, y, validation=0.2, max_iterations=options.iterations)

    models = {structure: noe.replace(structure=structure) for structure in COLOURS}
    noise, keys = fs.Uniform(SHOWN_SIZE, relative=True), ["size", "nominal", "gamma", "diverged"]
    indices = {key: fs.index_by_size(model, u_test, y_test, noise, SIZES) for key, model in models.items()}
    table = pd.concat({key: each.to_frame()[keys] for key, each in indices.items()}, names=["structure"])
    table = table.reset_index("structure").reset_index(drop=True)

    def draw_index(ax: Axes) -> None:
        for key, colour in COLOURS.items():
            rows = table[table["structure"] == key]
            ax.loglog(rows["size"], rows["gamma"], "o-", color=colour, label=key.upper())
            ax.axhline(rows["nominal"].iloc[0], color=colour, linestyle=":", label=f"{key.upper()}, nominal")
        ax.set(xlabel="relative tolerance of all parameters", ylabel="gamma (MSE)")
        ax.legend(frameon=False, fontsize="small")

    def draw_worst(key: Literal["narx", "noe"], ax: Axes) -> None:
        worst = models[key].replace(net=indices[key][SHOWN_SIZE].worst_network())
        ax.plot(y_test, color="0.7", linewidth=3, label="plant")
        ax.plot(models[key].simulate(u_test, y_test), color="k", linewidth=0.8, label="nominal")
        ax.plot(worst.simulate(u_test, y_test), color=COLOURS[key], label="worst draw")
        ax.legend(frameon=False, fontsize="small", ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
        ax.set(xlabel="held-out step", ylabel="standardised output", xlim=(0, min(len(y_test), SHOWN_STEPS)))

    verdict = [
        f"As {key.upper()}, a tolerance of {SHOWN_SIZE:.0%} takes the MSE from {each[SHOWN_SIZE].nominal:.3g} to a "
        f"gamma of {each[SHOWN_SIZE].gamma:.3g}."
        for key, each in indices.items()
    ]
    method = ["One network was fitted in closed loop to 70% of the steps, and is scored on the others.", GAMMA]
    charts = [Chart("index", "The index of each structure.", draw_index)] + [
        Chart(key, f"As {key.upper()}, at a tolerance of {SHOWN_SIZE:.0%}.", partial(draw_worst, key)) for key in models
    ]
    tables = [Table("index", table.assign(plant=name), "The index by structure and tolerance", table)]
    section = Section("identification", "One network as NARX and as NOE", verdict, method, tables, charts, {}, {}, [])
    publish(parser, section, name, options.out)


if __name__ == "__main__":
    main()
