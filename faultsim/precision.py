"""Whether float32, which is more than twice as fast, can stand for a network on its inputs."""

import numpy as np

from .checks import Floats
from .network import Network

_ORDINARY = (1e-8, 1e8)  # products of a few such numbers stay well within float32's range
_MOST_CANCELLATION = 1e3  # costs three of float32's seven digits
_HUGE_TERM = 1e4
_SAMPLE_ROWS = 8


def strains_float32(net: Network, rows: Floats) -> bool:
    """Whether a layer or the inputs are of an extreme size, or the first layer takes a large offset off the inputs.

    It reads a few rows, and so costs next to nothing.
    """
    sample = rows[:: -(-len(rows) // _SAMPLE_ROWS)]
    sample = sample if net.input_stage.is_identity else net.input_stage(sample)
    largest, (low, high) = float(np.abs(sample).max()), _ORDINARY
    if any(size and not low < size < high for size in (largest, *net.magnitudes)):
        return True
    weights, biases = net.weights[0], net.biases[0]
    if net.activations[0] == "rbf":
        return bool(largest * np.abs(biases).max() > _MOST_CANCELLATION)
    if largest * net.magnitudes[0] < _MOST_CANCELLATION:
        return False
    terms, sums = np.abs(sample) @ np.abs(weights).T, np.abs(sample @ weights.T + biases)
    return bool((terms.max(axis=0) > _MOST_CANCELLATION * np.maximum(sums.max(axis=0), 1)).any())


def _any_input_above(net: Network, rows: Floats, size: float) -> bool:
    ends = np.array([[rows.min()], [rows.max()]])
    if np.abs(net.input_stage(ends)).max() <= size:  # a bound, and far quicker than column by column
        return False
    return bool(np.abs(net.input_stage(np.array([rows.min(axis=0), rows.max(axis=0)]))).max() > size)


def has_outliers(net: Network, rows: Floats) -> bool:
    """Whether any input, after the input stage, is of an extreme size."""
    return _any_input_above(net, rows, _ORDINARY[1])


def has_huge_terms(net: Network, rows: Floats) -> bool:
    """Whether one input or weight may be so large that a neuron's sum loses its other terms."""
    first, *others = net.magnitudes[:-1]
    return max(others, default=0) > _HUGE_TERM or (first > 0 and _any_input_above(net, rows, _HUGE_TERM / first))
