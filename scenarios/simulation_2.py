"""Simulation 2 of Minai & Williams (1994), and their Figures 2 and 3: wide random networks, light and very heavy.

Many heavy networks are saturated on almost every input, so the medians of five vary widely from seed to seed.
"""

import argparse
from pathlib import Path

from _random_networks import report, simulate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/simulation_2"), metavar="DIR")
    parser.add_argument("--networks", type=int, default=5, help="for each weight range; the paper has 5")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    each, out = options.networks, options.out

    light = simulate([2, 200, 2], [0.1, 1], each, passes=500, seed=options.seed)
    report(light, f"{2 * each} [2, 200, 2] networks, weights in ±0.1 and ±1", out / "figure_2")
    heavy = simulate([2, 200, 2], [10], each, passes=500, seed=options.seed + 1)
    report(heavy, f"{each} [2, 200, 2] networks, weights in ±10", out / "figure_3")


if __name__ == "__main__":
    main()
