"""How much a command does by default, so that it answers in seconds.

Work is counted in multiply-adds and never in time: the same command does the same on any machine.
"""

import math
from typing import TYPE_CHECKING, Any

from .options import SamplingOptions

if TYPE_CHECKING:
    from ..network import Network

PRECISION = 0.01
ANALYSIS = 2e10
CAMPAIGN = 2e11
"""For each size of `faultsim run`."""
SAMPLED_SWEEP = 1e12
EXHAUSTIVE = 8e12
"""A sweep may take longer, since what it gives is exact."""
INDEX = 3e11
_FEWEST_ANALYSED = 256
_FAULT_OVERHEAD = 2000  # drawing, applying and tallying one fault
_ACTIVATION = 16


def presentation(net: "Network") -> int:
    return net.n_parameters + _FAULT_OVERHEAD


def forward(net: "Network") -> int:
    return net.n_parameters + _ACTIVATION * sum(net.sizes)


def rows_to_analyze(net: "Network") -> int:
    return max(int(ANALYSIS / (forward(net) * (net.n_outputs + 1))), _FEWEST_ANALYSED)


def affords_curvature(net: "Network", rows: int) -> bool:
    """Exact lambda takes two passes onward from every site."""
    layers = [weights.size + _ACTIVATION * len(weights) for weights in net.weights]
    return 2 * rows * sum(size * sum(layers[k + 1 :]) for k, size in enumerate(net.sizes)) <= ANALYSIS


def rows_to_sweep(net: "Network", faults: int) -> int:
    """For ``faults`` at each input."""
    return max(int(CAMPAIGN / (faults * presentation(net))), _FEWEST_ANALYSED)


def passes_within(work: float, net: "Network", rows: int) -> int:
    return max(math.ceil(work / (presentation(net) * rows)), 2)  # a variance needs two


def stopping(asked: SamplingOptions, net: "Network", rows: int, work: float) -> tuple[dict[str, Any], list[str]]:
    """The keywords that stop `inject`, and a sentence on them if they are the defaults."""
    if asked.passes is not None or asked.precision is not None:
        return {"passes": asked.passes, "precision": asked.precision}, []
    passes = passes_within(work, net, rows)
    said = (f"Sampling stops at a precision of {PRECISION:.0%} or after {passes:,} passes; "
            "--precision or --passes changes that.")  # fmt: skip
    return {"passes": passes, "precision": PRECISION}, [said]
