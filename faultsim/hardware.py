"""A network as hardware holds it: in a number format, and perhaps with its neurons clipped."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import checks
from .checks import Floats
from .errors import InputError
from .formats import Float, Format, arithmetic, as_format
from .kernels.forward import describe_neurons, forward_rows, round_array
from .kernels.layers import Storage, empty_trace
from .network import Network


class NeuronStatistics(NamedTuple):
    """Over some inputs, one value for each neuron from the inputs up to the outputs (before the output stage)."""

    low: Floats
    high: Floats
    mean: Floats
    std: Floats


def neuron_statistics(
    net: Network, rows: Floats, dtype: DTypeLike = np.float64, storage: Storage | None = None
) -> NeuronStatistics:
    packed, out = net.packed(dtype), np.empty((4, sum(net.sizes)))
    describe_neurons(packed, storage, rows, empty_trace(packed), out)
    return NeuronStatistics(out[0], out[1], out[2], np.sqrt(out[3]))


@dataclass(frozen=True, eq=False)
class Quantized:
    """A network whose weights, biases and neurons' values are all stored in one format. Call it like a network."""

    net: Network
    """With its parameters rounded to the format."""
    format: Format
    weight_scales: tuple[float, ...]
    bias_scales: tuple[float, ...]
    neuron_scales: tuple[float, ...]
    """One for each layer of neurons, the inputs first."""
    ranges: tuple[Floats, Floats] | None = None
    """The lowest and highest value of each neuron, to which it is clipped when it is read."""
    resums: bool = False
    """Whether a fault's first sums are made anew, which is slower, rather than corrected."""

    @property
    def dtype(self) -> type[np.floating]:
        """The precision of the arithmetic."""
        return arithmetic(self.format)

    @property
    def storage(self) -> Storage:
        low, high = np.array(self.ranges or ([], []), self.dtype)
        rounds = self.format not in (Float("float32"), Float("float64"))
        scales = np.array(self.neuron_scales)
        return Storage(self.format.encoding, rounds, bool(self.ranges), scales, low, high, self.resums)

    def statistics(self, rows: Floats) -> NeuronStatistics:
        return neuron_statistics(self.net, rows, self.dtype, self.storage)

    def clipped(self, x: ArrayLike) -> "Quantized":
        """With every neuron clipped to the range that it takes, free of faults, over ``x``."""
        return replace(self, ranges=self.statistics(checks.as_rows(x, self.net.n_inputs))[:2])

    def __call__(self, x: ArrayLike) -> Floats:
        rows, packed = checks.as_rows(x, self.net.n_inputs), self.net.packed(self.dtype)
        outputs = np.empty((len(rows), self.net.n_outputs))
        forward_rows(packed, self.storage, rows, empty_trace(packed), outputs)
        return outputs


def quantize(net: Network, format: Format | str, x: ArrayLike | None = None) -> Quantized:
    """Store ``net`` in ``format``. A scale left open is set for each tensor; for neurons, from ``x``."""
    format = as_format(format)

    def rounded(tensors: tuple[Floats, ...]) -> tuple[list[Floats], tuple[float, ...]]:
        copies = [tensor.copy() for tensor in tensors]
        scales = tuple(format.scale_for(float(tensor.min()), float(tensor.max())) for tensor in tensors)
        for copy, scale in zip(copies, scales, strict=True):
            round_array(format.encoding, scale, copy.reshape(-1))
            if not np.isfinite(copy).all():
                raise InputError(f"the network has parameters too large for {format}; choose a wider format")
        return copies, scales

    (weights, weight_scales), (biases, bias_scales) = rounded(net.weights), rounded(net.biases)
    if format.scale_for(0, 1) == format.scale_for(0, 4):
        neuron_scales = (format.scale_for(0, 1),) * len(net.sizes)
    elif x is None:
        raise InputError(f"{format} has no scale of its own; give inputs x to calibrate it on")
    else:
        seen, starts = neuron_statistics(net, checks.as_rows(x, net.n_inputs)), np.cumsum((0, *net.sizes[:-1]))
        lows, highs = np.minimum.reduceat(seen.low, starts).tolist(), np.maximum.reduceat(seen.high, starts).tolist()
        neuron_scales = tuple(map(format.scale_for, lows, highs))
    return Quantized(net.replace(weights, biases), format, weight_scales, bias_scales, neuron_scales)
