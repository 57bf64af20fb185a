"""Build a network by following a model's operations on a symbolic tensor.

Every reader of a graph feeds a `Signal` through its model. Reshaping and scaling only change the signal's
book-keeping; the next matrix, activation or the end of the model settles where the scaling belongs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import limits
from ..activations import OUTPUT_ONLY, Activation
from ..checks import Floats
from ..errors import ModelError
from ..network import Network
from ..stages import InputStage, OutputStage

Array = NDArray[Any]
Indices = NDArray[np.int64]
ONLY_CHAINS = "faultsim studies one chain of dense layers, so export such a part of the model"


@dataclass(frozen=True, eq=False)
class Layer:
    """A bias or an activation is None until the model has applied one."""

    weights: Floats
    bias: Floats | None = None
    activation: Activation | None = None


@dataclass(frozen=True, eq=False)
class Chain:
    """What the model has done so far, to each of ``samples`` inputs."""

    samples: int
    stage: InputStage
    layers: tuple[Layer, ...] = ()

    @property
    def width(self) -> int:
        return len(self.layers[-1].weights if self.layers else self.stage.scale)

    @property
    def awaits_activation(self) -> bool:
        return bool(self.layers) and self.layers[-1].activation is None

    def with_last(self, layer: Layer) -> "Chain":
        return replace(self, layers=(*self.layers[:-1], layer))


@dataclass(frozen=True, eq=False)
class Signal:
    """A tensor whose elements are ``scale * values[index] + shift``.

    ``values`` are the chain's last neurons, one sample after another. Following two samples shows whether the model
    keeps them apart. ``formula`` belongs to `operations`.
    """

    chain: Chain
    index: Indices
    scale: Floats
    shift: Floats
    formula: Any = field(default=None, repr=False)

    @classmethod
    def entering(cls, shape: Sequence[int], batch_axis: int | None = 0) -> "Signal":
        """A model's input, of which each sample is flattened in C order."""
        if min(shape, default=1) < 1:
            raise ModelError(f"the input has the shape {tuple(shape)}; every axis needs a size of 1 or more")
        samples = 1 if batch_axis is None else shape[batch_axis]
        width = math.prod(shape) // samples
        limits.NEURONS.check(width, "the model's input")
        index = np.arange(samples * width)
        if batch_axis is not None:
            others = np.delete(shape, batch_axis)
            index = np.moveaxis(index.reshape(samples, *others), 0, batch_axis)
        return cls._plain(Chain(samples, InputStage.of(width)), index.reshape(shape))

    @classmethod
    def _plain(cls, chain: Chain, index: Indices) -> "Signal":
        return cls(chain, index, np.broadcast_to(1.0, index.shape), np.broadcast_to(0.0, index.shape))

    @classmethod
    def joined(cls, parts: Sequence["Signal"], axis: int) -> "Signal":
        if any(part.chain is not parts[0].chain for part in parts):
            raise ModelError(f"it joins separate branches; {ONLY_CHAINS}")
        limits.NEURONS.check(sum(part.index.size for part in parts) / parts[0].chain.samples, "a layer")
        arrays = zip(*((part.index, part.scale, part.shift) for part in parts), strict=True)
        return cls(parts[0].chain, *(np.concatenate(group, axis) for group in arrays))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    @property
    def sample(self) -> Indices:
        """The sample to which each element belongs."""
        return self.index // self.chain.width

    def rearranged(self, move: Callable[[Array], Array]) -> "Signal":
        """After a reshape, transpose or selection."""
        return Signal(self.chain, *(np.asarray(move(array)) for array in (self.index, self.scale, self.shift)))

    def scaled(self, scale: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> "Signal":
        scale, shift = np.asarray(scale, np.float64), np.asarray(shift, np.float64)
        shape = np.broadcast_shapes(self.shape, scale.shape, shift.shape)
        if math.prod(shape) != self.index.size:
            raise ModelError(f"its constant spreads values of shape {self.shape} to {shape}; {ONLY_CHAINS}")
        arrays = (self.index, self.scale * scale, self.shift * scale + shift)
        return Signal(self.chain, *(np.broadcast_to(array, shape) for array in arrays))

    def normalised(self, mean: Array, variance: Array, epsilon: float, gain: ArrayLike, offset: ArrayLike) -> "Signal":
        """After batch normalisation at inference."""
        scale = np.asarray(gain, np.float64) / np.sqrt(variance.astype(np.float64) + epsilon)
        return self.scaled(scale, np.asarray(offset) - mean * scale)

    def shifted(self, shift: ArrayLike) -> "Signal":
        """After adding a constant, which is the bias if the last matrix has none yet."""
        moved, chain = self.scaled(shift=shift), self.chain
        untouched = self.index.size == chain.samples * chain.width and (self.scale == 1).all()
        if not (chain.awaits_activation and chain.layers[-1].bias is None and untouched):
            return moved
        return self._plain(chain.with_last(replace(chain.layers[-1], bias=moved._by_neuron()[1])), moved.index)

    def clipped(self, low: ArrayLike, high: ArrayLike) -> "Signal":
        """After clipping the inputs: the limits are carried back through the scaling that came before."""
        if not self.scale.all():
            raise ModelError("it clips an input that was scaled by zero; leave that input out")
        ends = [(np.asarray(end, np.float64) - self.shift) / self.scale for end in (low, high)]
        ordered = np.where(self.scale > 0, ends, ends[::-1]).reshape(2, *self.shape)
        neurons, lower, upper = replace(self, scale=ordered[0], shift=ordered[1])._one_sample()
        _check_distinct(neurons)
        bounds = np.array([self.chain.stage.low, self.chain.stage.high])
        bounds[:, neurons] = np.clip(bounds[:, neurons], lower, upper)
        stage = InputStage.of(self.chain.width, low=bounds[0], high=bounds[1])
        return Signal(replace(self.chain, stage=stage), self.index, self.scale, self.shift)

    def dense(self, weights: ArrayLike, bias: ArrayLike | None = None) -> "Signal":
        """After ``weights`` (n_out, n_in) along the last axis."""
        matrix, chain = np.asarray(weights, np.float64), self.chain
        if matrix.ndim != 2 or matrix.shape[1:] != self.shape[-1:]:
            raise ModelError(f"weights of shape {matrix.shape} do not fit values of shape {self.shape}; "
                             "check the model's input shape")  # fmt: skip
        self._check_rows("shares its weights among parts of a sample")
        limits.NEURONS.check(len(matrix), "a layer")
        limits.LAYERS.check(len(chain.layers) + 1, "the model")
        limits.PARAMETERS.check(len(matrix) * chain.width + sum(k.weights.size for k in chain.layers), "the model")
        neurons = self._one_sample()[0]
        scale, shift = self._by_neuron()
        columns = np.zeros((len(matrix), chain.width))
        columns[:, neurons] = matrix
        offset = None if bias is None else np.asarray(bias, np.float64).reshape(len(matrix))
        if not chain.layers:
            chain = replace(chain, stage=_rescaled(chain.stage, scale, shift))
        else:
            if chain.layers[-1].activation in OUTPUT_ONLY:
                raise ModelError("it follows a softmax, which only the output layer can have; export up to the softmax")
            if shift.any():
                offset = columns @ shift + (0.0 if offset is None else offset)
            columns *= scale
        chain = replace(chain, layers=(*chain.layers, Layer(columns, offset)))
        return self._plain(chain, self.sample[..., :1] * len(matrix) + np.arange(len(matrix)))

    def convolved(self, kernel: Array, bias: Array | None, *, padded: bool) -> "Signal":
        """After a convolution (n_out, *window) whose window is a whole sample. Gives (samples, n_out)."""
        if padded or kernel.shape[1:] != self.shape[1:]:
            raise ModelError(f"it is a true convolution, whose kernel does not just cover its input; {ONLY_CHAINS}")
        return self.rearranged(lambda a: a.reshape(len(a), -1)).dense(kernel.reshape(len(kernel), -1), bias)

    def radial(self, centres: Array, inverse_widths: Array) -> "Signal":
        """After a radial-basis layer, into which no scaling can be folded."""
        if self.chain.layers and ((self.scale != 1).any() or self.shift.any()):
            raise ModelError("scaling cannot be folded into a radial-basis layer; remove the scaling before it")
        return self.dense(centres, inverse_widths).activated(Activation("rbf"))

    def activated(self, activation: Activation) -> "Signal":
        if not self.chain.awaits_activation:
            raise ModelError(f"{activation} does not follow a dense layer; a layer is one matrix and one activation, "
                             "so export the model without it")  # fmt: skip
        last = self.chain.layers[-1]
        scale, shift = self._by_neuron()
        bias = shift if last.bias is None else last.bias * scale + shift
        return self._plain(self.chain.with_last(Layer(last.weights * scale[:, None], bias, activation)), self.index)

    def softmax(self, axis: int, name: str = "softmax") -> "Signal":
        self.rearranged(lambda a: np.moveaxis(a, axis, -1))._check_rows("normalises parts of a sample")
        if self.shape[axis] != self.chain.width:
            raise ModelError(f"it normalises only some of a layer's neurons; {ONLY_CHAINS}")
        return self.activated(Activation(name))

    def logarithm_of_softmax(self) -> "Signal | None":
        """The logarithm of these values, if they are a softmax's."""
        layers = self.chain.layers
        if not layers or layers[-1].activation != "softmax" or (self.scale != 1).any() or self.shift.any():
            return None
        return self._plain(self.chain.with_last(replace(layers[-1], activation=Activation("log_softmax"))), self.index)

    def network(self) -> Network:
        """The network whose output these values are."""
        if not self.chain.layers:
            raise ModelError(f"the model has no dense layer; {ONLY_CHAINS}")
        layers = self.chain.layers
        weights = [layer.weights for layer in layers]
        biases = [np.zeros(len(layer.weights)) if layer.bias is None else layer.bias for layer in layers]
        activations = [layer.activation or "linear" for layer in layers]
        neurons, scale, shift = self._one_sample()
        if activations[-1] == "sigmoid" and np.array_equal([neurons, scale, shift], [[0, 0], [-1, 1], [1, 0]]):
            # Two classes: (1 - p, p) is the softmax of (0, z).
            weights[-1], biases[-1] = np.insert(weights[-1][:1], 0, 0, axis=0), np.insert(biases[-1][:1], 0, 0)
            activations[-1], outputs = "softmax", OutputStage.of(2)
        else:
            _check_distinct(neurons)
            if activations[-1] in OUTPUT_ONLY and len(neurons) < self.chain.width:
                raise ModelError("the model returns only part of a softmax; export it with every class")
            weights[-1], biases[-1] = weights[-1][neurons], biases[-1][neurons]
            outputs = OutputStage.of(len(neurons), scale=scale, shift=shift)
        return Network.from_arrays(weights, biases, activations, input_stage=self.chain.stage, output_stage=outputs)

    def _check_rows(self, otherwise: str) -> None:
        """Each row along the last axis must be the whole of what one sample has here."""
        rows = self.sample.reshape(-1, self.shape[-1])
        if (rows != rows[:, :1]).any():
            raise ModelError(f"it mixes the samples of a batch; {ONLY_CHAINS}")
        if len(rows) != self.chain.samples:
            raise ModelError(f"it {otherwise}; {ONLY_CHAINS}")

    def _one_sample(self) -> tuple[Indices, Floats, Floats]:
        """The neuron, scale and shift of one sample's elements, in C order."""
        masks = [self.sample == sample for sample in range(self.chain.samples)]
        first, *others = [(self.index[m] % self.chain.width, self.scale[m], self.shift[m]) for m in masks]
        if not all(np.array_equal(first, other, equal_nan=True) for other in others):
            raise ModelError(f"the samples of a batch are treated differently; {ONLY_CHAINS}")
        return first

    def _by_neuron(self) -> tuple[Floats, Floats]:
        """The scale and shift that await each of the last neurons."""
        neurons, *pending = self._one_sample()
        _check_distinct(neurons)
        scale, shift = np.ones(self.chain.width), np.zeros(self.chain.width)
        scale[neurons], shift[neurons] = pending
        return scale, shift


def _check_distinct(neurons: Indices) -> None:
    if np.bincount(neurons).max() > 1:
        raise ModelError(f"a neuron's value is used twice; {ONLY_CHAINS}")


def _rescaled(stage: InputStage, scale: Floats, shift: Floats) -> InputStage:
    return InputStage.of(len(scale), low=stage.low, high=stage.high, scale=scale, shift=shift)
