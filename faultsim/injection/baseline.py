"""The fault-free network that a campaign is judged against, and what storing it in a format already costs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..decisions import classes, scores
from ..errors import InputError
from ..formats import Float
from ..precision import has_outliers, strains_float32
from .experiment import Experiment

_CHUNK_VALUES = 2**18
_RESOLVED = 1e-5  # the share of an output that float32 still holds to two digits
_SMALLEST = 1e-30


@dataclass(frozen=True)
class Quantization:
    """The stored network against the original, with no fault in either."""

    D: float
    mse: float
    changed: float | None
    """The share of inputs whose decision differs."""
    accuracy_drop: float | None


def _chunks(experiment: Experiment) -> Iterator[slice]:
    length = -(-_CHUNK_VALUES // experiment.net.n_outputs)
    return (slice(start, start + length) for start in range(0, len(experiment.rows), length))


def needs_float64(experiment: Experiment) -> bool:
    """Whether float32 would misstate the fault-free pass, or what the outputs are judged against.

    Differences are carried exactly, but a class and an error against targets come from the outputs themselves:
    saturated ones tie in float32, and the least change would then look like another decision.
    """
    net, rows, decision, targets = experiment.original, experiment.rows, experiment.decision, experiment.targets
    if strains_float32(net, rows) or has_outliers(net, rows):
        return True
    for chunk in _chunks(experiment) if isinstance(decision, str) or targets is not None else ():
        outputs = net(rows[chunk])
        if targets is not None and np.abs(outputs - targets[chunk]).mean() < 100 * _RESOLVED * np.abs(outputs).mean():
            return True
        if isinstance(decision, str):
            second, best = np.sort(scores(net, outputs, decision), axis=1)[:, -2:].T
            if (best - second < _RESOLVED * (np.abs(best) + np.abs(net.output_stage.shift).max()) + _SMALLEST).any():
                return True
    return False


def _is_narrow(experiment: Experiment) -> bool:
    hardware, net, rows = experiment.hardware, experiment.original, experiment.rows
    if hardware is None or hardware.format == Float("float64"):
        return False
    return hardware.format != Float("float32") or strains_float32(net, rows) or has_outliers(net, rows)


def baseline(experiment: Experiment) -> tuple[NDArray[np.bool_] | None, Quantization | None]:
    """Which inputs are classed right with no fault, if there are labels; and the loss from a narrow format."""
    hardware, decision, labels, net = experiment.hardware, experiment.decision, experiment.labels, experiment.original
    narrow = _is_narrow(experiment)
    if labels is None and not narrow:
        return None, None
    distance = squares = changed = lost = 0.0
    right = np.zeros(len(experiment.rows), bool)
    for chunk in _chunks(experiment):
        rows = experiment.rows[chunk]
        stored = (hardware or net)(rows)
        original = net(rows) if narrow else stored
        if hardware and not np.isfinite(stored).all():
            row = chunk.start + int(np.argmin(np.isfinite(stored).all(axis=1)))
            raise InputError(f"input {row} overflows {hardware.format} with no fault at all; choose a wider format")
        delta = np.abs(stored - original).sum(axis=1)
        distance, squares = distance + delta.sum(), squares + ((stored - original) ** 2).mean(axis=1).sum()
        if isinstance(decision, str):
            chosen, originally = classes(net, stored, decision), classes(net, original, decision)
            changed += (chosen != originally).sum()
            if labels is not None:
                right[chunk] = chosen == labels[chunk]
                lost += (originally == labels[chunk]).sum() - right[chunk].sum()
        elif decision is not None:
            changed += (delta > decision).sum()
    distance, squares, changed, drop = (float(total / len(right)) for total in (distance, squares, changed, lost))
    loss = Quantization(distance, squares, None if decision is None else changed, None if labels is None else drop)
    return None if labels is None else right, loss if narrow else None
