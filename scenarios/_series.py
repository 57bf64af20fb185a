"""The time series that Simulation 3 and the comparison of training methods predict."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import odeint

import faultsim as fs

Floats = NDArray[np.float64]
POINTS, WINDOW, FEWEST_POINTS = 1005, 5, 50


class Series(NamedTuple):
    """Values scaled to [0, 1]. Each row of ``x`` holds five of them, and ``y`` the next."""

    name: str
    values: Floats
    x: Floats
    y: Floats

    def parts(self) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
        """(x, y) to train on, the first four fifths, and (x, y) to test on."""
        cut = len(self.x) * 4 // 5
        return (self.x[:cut], self.y[:cut]), (self.x[cut:], self.y[cut:])


def autocatalator() -> Floats:
    """The concentration c in the chaotic three-variable autocatalator of Petrov, Scott & Showalter (1992)."""

    def rates(state: Floats, _: float) -> list[float]:
        a, b, c = state
        return [0.29786 * (2.5 + c) - a * b * b - a, (a * b * b + a - b) / 0.013, b - c]

    states = odeint(rates, [0.514, 0.998, 1.006], 0.05 * np.arange(400 + POINTS), rtol=1e-10, atol=1e-12, mxstep=10**5)
    return np.array(states[-POINTS:, 2])


def add_series_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--series", type=Path, metavar="FILE", help="a measured series, in one column")


def load_series(parser: argparse.ArgumentParser, path: Path | None) -> Series:
    """The first 1,005 values of the file, or without one the simulated reaction."""
    try:
        values = fs.load_table(path).to_numpy(float)[:POINTS] if path else autocatalator()[:, None]
    except fs.FaultsimError as error:
        parser.error(str(error))
    if values.shape[1] != 1 or len(values) < FEWEST_POINTS or not np.ptp(values):
        parser.error(f"{path} must hold one column of at least {FEWEST_POINTS} values that are not all equal")
    scaled = (values[:, 0] - values.min()) / np.ptp(values)
    rows = np.lib.stride_tricks.sliding_window_view(scaled, WINDOW + 1)
    return Series(path.name if path else "simulated chaotic reaction", scaled, rows[:, :-1], rows[:, -1:])


def rmse(net: fs.Network, x: Floats, y: Floats) -> float:
    return float(np.sqrt(np.mean((net(x) - y) ** 2)))
