"""Flip every float32 bit of every weight, at every input, and see which flips change the network's decision.

Without MODEL and DATA it trains a small classifier of three spiral arms. For ACAS Xu, give --decision argmin.
"""

import argparse
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.figure import Figure

import faultsim as fs


def spiral_classifier() -> tuple[fs.Network, Any]:
    rng, arms = np.random.default_rng(0), np.arange(600) % 3
    radius = rng.uniform(0.1, 1, len(arms))
    angle = 2 * np.pi / 3 * arms + 4 * radius + rng.normal(0, 0.25, len(arms))
    x = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    start = fs.Network.random([2, 24, 24, 3], "relu", output="linear", weight_range=0.5)
    return fs.train(start, x, arms, max_iterations=100), x


def decision(text: str) -> Literal["argmax", "argmin"] | float:
    return "argmax" if text == "argmax" else "argmin" if text == "argmin" else float(text)


def report(measured: fs.Measurement, out: Path) -> None:
    measured.rates_by("layer", "bit").to_csv(out / "by_layer_and_bit.csv")
    measured.counts_by_site.to_csv(out / "by_weight.csv")
    measured.worst.to_csv(out / "worst_faults.csv", index=False)
    figure = Figure((10, 6.4), layout="constrained")
    above, below = figure.subplots(2)
    fs.plots.bit_heat_map(measured, ax=above)
    fs.plots.outcomes_by_layer(measured, ax=below)
    figure.savefig(out / "bits_and_layers.png", dpi=150)
    rates = measured.rates[["count", "rate"]].to_string(float_format="{:.3%}".format)
    bits = measured.rates_by("bit")[["critical_rate", "non_finite_rate"]]
    worst = bits.loc[bits.sum(axis=1).nlargest(5).index].to_string(float_format="{:.3%}".format)
    print(f"{measured.presentations:,} faults, judged by {measured.decision}\n{rates}\n\nThe worst bits\n{worst}")
    print(f"Written to {out}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, metavar="MODEL", help="a network's file")
    parser.add_argument("data", nargs="?", type=Path, metavar="DATA", help="a table of its inputs")
    parser.add_argument("--decision", type=decision, default="argmax", help="argmax, argmin or a threshold on Delta")
    parser.add_argument("--out", type=Path, default=Path("results/every_weight_bit"), metavar="DIR")
    options = parser.parse_args()
    if options.model and not options.data:
        parser.error("MODEL needs DATA; give a table of the network's inputs too")

    try:
        net, x = (fs.load_network(options.model), fs.load_table(options.data)) if options.model else spiral_classifier()
        measured = fs.sweep(net, x, fs.BitFlip("float32"), on="weights", decision=options.decision)
    except fs.FaultsimError as error:
        parser.exit(2, f"{error}\n")
    options.out.mkdir(parents=True, exist_ok=True)
    report(measured, options.out)


if __name__ == "__main__":
    main()
