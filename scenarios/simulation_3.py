"""Simulation 3 of Minai & Williams (1994): trained predictors of a chaotic series, and Figures 4 to 7.

Their copper series is not available. The default is a simulated chaotic reaction; --series takes a measured one.
"""

import argparse
from pathlib import Path

import pandas as pd
from _series import add_series_option, load_series, rmse
from matplotlib.figure import Figure

import faultsim as fs

# The sizes, the number of networks, the passes, and the error to train to: the middle or mean of the paper's.
PARTS = {
    "I": ([5, 10, 1], 40, 300, 0.015),
    "II": ([5, 10, 5, 1], 10, 400, 0.0092),
    "III": ([5, 10, 10, 1], 10, 400, 0.0099),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/simulation_3"), metavar="DIR")
    parser.add_argument("--networks", type=int, help="in each part, in place of the paper's 40, 10 and 10")
    add_series_option(parser)
    options = parser.parse_args()
    series = load_series(parser, options.series)
    options.out.mkdir(parents=True, exist_ok=True)

    figure = Figure((9, 3), layout="constrained")
    ax = figure.add_subplot(xlabel="sample", ylabel="scaled value")
    ax.plot(series.values, linewidth=0.8)
    ax.set_title(series.name, parse_math=False)
    figure.savefig(options.out / "figure_4.png", dpi=150)

    (training, testing), half, summary = series.parts(), len(series.x) // 2, {}
    for number, (part, (sizes, count, passes, target)) in enumerate(PARTS.items(), start=5):
        starts = (fs.Network.random(sizes, output="linear", seed=seed) for seed in range(options.networks or count))
        nets = [fs.train(net, *training, target_rmse=target) for net in starts]
        table = fs.compare(nets, series.x[:half], series.x[half:], passes=passes).assign(series=series.name)
        for name, rows in {"training_rmse": training, "test_rmse": testing}.items():
            table[name] = table["network"].map(pd.Series([rmse(net, *rows) for net in nets]))
        table.to_csv(options.out / f"part_{part}.csv", index=False)
        figure = Figure((8, 6.4), layout="constrained")
        fs.plots.comparison_figure(table, f"{len(nets)} {sizes} networks: {series.name}", figure)
        figure.savefig(options.out / f"figure_{number}.png", dpi=150)
        ratios = (table["D_predicted"] / table["D_measured"]).groupby(table["delta"]).median()
        summary[part] = {
            **{f"{end} test RMSE": table["test_rmse"].agg(end) for end in ("min", "max")},
            **{f"{end} r": table["robustness"].agg(end) for end in ("min", "max")},
            **{f"{end} mru rate": fs.mru_rate(table).agg(end) for end in ("min", "max")},
            **{f"D predicted / measured at {delta}": ratios[delta] for delta in (0.1, 0.5)},
        }
    overview = pd.DataFrame(summary)
    overview.T.assign(series=series.name).to_csv(options.out / "summary.csv", index_label="part")
    print(f"{series.name}\n{overview.to_string(float_format='{:.3g}'.format)}\nWritten to {options.out}")


if __name__ == "__main__":
    main()
