"""The fault-free network that a campaign is judged against, and what storing it in a format already costs."""

from dataclasses import dataclass

import numpy as np

from ..decisions import classes
from ..errors import InputError
from ..formats import Float
from .experiment import Experiment

_CHUNK = 2**16


@dataclass(frozen=True)
class Quantization:
    """The stored network against the original, with no fault in either."""

    D: float
    mse: float
    changed: float | None
    """The share of inputs whose decision differs."""
    accuracy_drop: float | None


def baseline(experiment: Experiment) -> tuple[float | None, Quantization | None]:
    """The fault-free accuracy, if there are labels, and the loss from quantising, if the format is narrow."""
    hardware, decision, labels, net = experiment.hardware, experiment.decision, experiment.labels, experiment.original
    narrow = hardware is not None and hardware.format not in (Float("float32"), Float("float64"))
    if labels is None and not narrow:
        return None, None
    distance = squares = changed = right = originally_right = 0.0
    for start in range(0, len(experiment.rows), _CHUNK):
        rows = experiment.rows[start : start + _CHUNK]
        stored = (hardware or net)(rows)
        original = net(rows) if narrow else stored
        if hardware and not np.isfinite(stored).all():
            row = start + int(np.argmin(np.isfinite(stored).all(axis=1)))
            raise InputError(f"input {row} overflows {hardware.format} with no fault at all; choose a wider format")
        delta = np.abs(stored - original).sum(axis=1)
        distance, squares = distance + delta.sum(), squares + ((stored - original) ** 2).mean(axis=1).sum()
        if isinstance(decision, str):
            chosen, originally = classes(net, stored, decision), classes(net, original, decision)
            changed += (chosen != originally).sum()
            if labels is not None:
                right += (chosen == labels[start : start + _CHUNK]).sum()
                originally_right += (originally == labels[start : start + _CHUNK]).sum()
        elif decision is not None:
            changed += (delta > decision).sum()
    distance, squares, changed, right, drop = (
        float(total / len(experiment.rows)) for total in (distance, squares, changed, right, originally_right - right)
    )
    loss = Quantization(distance, squares, None if decision is None else changed, None if labels is None else drop)
    return None if labels is None else right, loss if narrow else None
