"""Draw the README's picture from a model and its inputs: python scripts/draw_readme_figure.py MODEL DATA"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import faultsim as fs


def main(model: str, data: str) -> None:
    net, x = fs.load_network(model), fs.load_table(data)
    figure = Figure((10, 2.9), layout="constrained")
    left, right = figure.subplots(1, 2)
    fs.plots.predicted_and_measured(fs.compare(net, x), ax=left)
    fs.plots.ranked_neurons(fs.analyze(net, x), ax=right)
    figure.savefig(Path(__file__).parent.parent / "docs" / "acasxu.png", dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
