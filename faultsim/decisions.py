"""How outputs become a class."""

import numpy as np
from numpy.typing import NDArray

from .checks import Floats
from .network import Network


def class_boundary(net: Network) -> float:
    """A single output stands for two classes: it is a probability after a sigmoid, and otherwise a score about 0."""
    middle = 0.5 * net.output_stage.scale[0] + net.output_stage.shift[0]
    return float(middle) if net.activations[-1] == "sigmoid" else 0.0


def scores(net: Network, outputs: Floats, decision: str) -> Floats:
    """(rows, classes): the highest of a row is its ``"argmax"`` or ``"argmin"``."""
    if net.n_outputs == 1:
        outputs = np.column_stack([np.full(len(outputs), class_boundary(net)), outputs])
    return -outputs if decision == "argmin" else outputs


def classes(net: Network, outputs: Floats, decision: str) -> NDArray[np.intp]:
    """The ``"argmax"`` or ``"argmin"`` of each row of outputs."""
    return np.asarray(scores(net, outputs, decision).argmax(axis=1))
