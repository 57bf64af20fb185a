"""Simulation 1 of Minai & Williams (1994), and their Figure 1: deep random networks, from light to heavy."""

import argparse
from pathlib import Path

from _random_networks import report, simulate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/simulation_1"), metavar="DIR")
    parser.add_argument("--networks", type=int, default=10, help="for each weight range; the paper has 10")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    each, out = options.networks, options.out

    table = simulate([2, 8, 8, 2], [0.1, 0.5, 1, 5, 10], each, passes=360, seed=options.seed)
    report(table, f"{5 * each} [2, 8, 8, 2] networks, weights in ±0.1 to ±10", out / "figure_1")


if __name__ == "__main__":
    main()
