"""The networks, inputs and sizes that are timed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

import faultsim as fs
from faultsim.checks import Floats

from . import page

DELTA_M = 0.5
TOLERANCE = 0.05
"""The index moves every parameter by up to this share of its value."""
FEEDBACK_LAGS = (1, 2)
"""A NOE model's last inputs are its own outputs at these lags."""

INJECT = ("inject, independent", "inject, balanced")
ANALYZE = ("analyze", "analyze, many inputs")
INDEX = ("robustness_index", "robustness_index, NOE")
_INDEPENDENT, _BALANCED, _FEW, _MANY, _OPEN, _NOE = INJECT + ANALYZE + INDEX
_USUAL = (*INJECT, _MANY, _OPEN)


@dataclass(frozen=True, eq=False)
class Workload:
    name: str
    net: fs.Network
    inputs: int
    passes: int
    jobs: tuple[str, ...] = _USUAL
    data: Floats | None = None
    """Without it, the inputs are uniform on [0, 1]."""
    draws: int = 300
    loop_draws: int = 2048

    @property
    def sites(self) -> int:
        return sum(self.net.sizes[:-1])

    @property
    def rounds(self) -> int:
        """How often a balanced campaign meets each site."""
        return max(1, self.passes // self.sites)

    def rows(self) -> Floats:
        if self.data is None:
            return np.random.default_rng(1).random((self.inputs, self.net.n_inputs))
        return np.resize(self.data, (self.inputs, self.net.n_inputs))

    def with_many_inputs(self) -> "Workload":
        """With so many times the inputs that the fixed cost of a call to `analyze` does not show."""
        wanted = min(2e9 / (self.net.n_parameters * (self.net.n_outputs + 1)), 200_000)
        return replace(self, inputs=self.inputs * max(1, int(wanted / self.inputs)))


def network(sizes: Sequence[int], hidden: str, output: str) -> fs.Network:
    """Sigmoid networks have weights in ±1, as in the paper, and others in ±sqrt(6 / fan-in), as in He's start."""
    rng = np.random.default_rng(0)
    reaches = [1.0 if hidden == "sigmoid" else (6 / fan_in) ** 0.5 for fan_in in sizes[:-1]]
    return fs.Network.from_arrays(
        [reach * rng.uniform(-1, 1, shape[::-1]) for reach, shape in zip(reaches, pairwise(sizes), strict=True)],
        [rng.uniform(-0.3, 0.3, width) for width in sizes[1:]],
        [*[hidden] * (len(sizes) - 2), output],
    )


def standard() -> dict[str, Workload]:
    """The paper's three networks, then the shapes of ACAS Xu and of an MNIST classifier."""
    jobs = (*_USUAL, _FEW)
    workloads = (
        Workload("2-8-8-2", network((2, 8, 8, 2), "sigmoid", "sigmoid"), 1000, 3600, jobs),
        Workload("2-200-2", network((2, 200, 2), "sigmoid", "sigmoid"), 1000, 2020, jobs),
        Workload("5-10-10-1", network((5, 10, 10, 1), "sigmoid", "linear"), 1000, 2500, (*jobs, _NOE)),
        Workload("5-50x6-5", network((5, *[50] * 6, 5), "relu", "linear"), 1000, 610, jobs),
        Workload("784-256-256-10", network((784, 256, 256, 10), "relu", "linear"), 128, 1296, jobs),
    )
    return {workload.name: workload for workload in workloads}


def other_shapes() -> list[Workload]:
    small, deep = (standard()[name].net for name in ("5-10-10-1", "5-50x6-5"))
    return [
        Workload("odd widths: 7-37-23-3 sigmoid", network((7, 37, 23, 3), "sigmoid", "sigmoid"), 777, 536),
        Workload(
            "tanh: 6-32-32-1", network((6, 32, 32, 1), "tanh", "linear"), 1000, 490, (*_USUAL, _NOE), None, 300, 512
        ),
        Workload("softmax: 20-64-32-10 ReLU", network((20, 64, 32, 10), "relu", "softmax"), 1000, 348),
        Workload("one input: 5-10-10-1", small, 1, 10**6, INJECT),
        Workload("one input: 5-50x6-5", deep, 1, 305_000, INJECT),
        Workload("a million inputs, one pass: 5-10-10-1", small, 10**6, 1, (_INDEPENDENT, _FEW)),
        Workload("wide: 30-1000-30-3 ReLU", network((30, 1000, 30, 3), "relu", "linear"), 128, 1060),
        Workload("20 layers: 8-16x19-2 tanh", network((8, *[16] * 19, 2), "tanh", "linear"), 500, 312),
    ]


def from_files(model: Path, data: Path | None) -> Workload:
    """A user's network, on up to 1,000 rows of ``data``, at a size that takes about as long as the others."""
    net = fs.load_network(model)
    rows = None if data is None else fs.load_dataset(data, net).x.to_numpy(float)
    sites = sum(net.sizes[:-1])
    inputs = min(1000 if rows is None else len(rows), 1000, max(16, int(5e10 / (sites * net.n_parameters))))
    rounds = max(1, round(min(8e9 / net.n_parameters, 3e6) / (inputs * sites)))
    return Workload(page.text(model.name), net, inputs, rounds * sites, data=None if rows is None else rows[:inputs])
