"""The one network type."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import checks, limits
from .activations import OUTPUT_ONLY, Activation
from .checks import Floats
from .errors import ModelError
from .kernels.forward import forward_rows
from .kernels.layers import empty_trace
from .kernels.packing import Packed, pack_arrays
from .stages import InputStage, OutputStage


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """An immutable chain of layers. Make one with `from_arrays`, `random` or `load_network`.

    Layer ``k`` computes ``activations[k](weights[k] @ y + biases[k])``. In an ``"rbf"`` layer the rows of the
    weights are centres and the biases inverse widths: ``exp(-(bias * |y - centre|) ** 2)``.
    """

    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]
    activations: tuple[Activation, ...]
    input_stage: InputStage
    output_stage: OutputStage

    @classmethod
    def from_arrays(
        cls,
        weights: Sequence[ArrayLike],
        biases: Sequence[ArrayLike],
        activations: Sequence[str],
        *,
        input_stage: InputStage | None = None,
        output_stage: OutputStage | None = None,
    ) -> "Network":
        """A network from copies of ``weights[k]`` (n_out, n_in) and ``biases[k]`` (n_out), and activations by name."""
        if isinstance(activations, str) or not len(weights) == len(biases) == len(activations) > 0:
            raise ModelError("give one weight matrix, one bias vector and one activation name for each layer")
        limits.LAYERS.check(len(weights), "the network")
        limits.PARAMETERS.check(sum(getattr(matrix, "size", 0) for matrix in weights), "the network")
        matrices = tuple(checks.frozen(w, f"weights[{k}]", ModelError) for k, w in enumerate(weights))
        vectors = tuple(checks.frozen(b, f"biases[{k}]", ModelError) for k, b in enumerate(biases))
        names = tuple(Activation(name) for name in activations)
        _check_layers(matrices, vectors, names)
        inputs, outputs = matrices[0].shape[1], matrices[-1].shape[0]
        input_stage = input_stage or InputStage.of(inputs)
        output_stage = output_stage or OutputStage.of(outputs)
        if (len(input_stage.scale), len(output_stage.scale)) != (inputs, outputs):
            raise ModelError(f"the stages do not fit the layers; make them for {inputs} inputs and {outputs} outputs")
        return cls(matrices, vectors, names, input_stage, output_stage)

    @classmethod
    def random(
        cls,
        sizes: Sequence[int],
        activations: str | Sequence[str] = "sigmoid",
        *,
        output: str | None = None,
        weight_range: float = 1.0,
        seed: int = 0,
    ) -> "Network":
        """A network whose weights and biases are uniform in ``±weight_range``.

        ``activations`` is one name for all layers or one a layer; ``output`` overrides the last.
        """
        shapes = list(pairwise(checks.count(size, "a layer's size") for size in sizes))
        limits.PARAMETERS.check(sum(n_in * n_out for n_in, n_out in shapes), "the network")
        names = [activations] * len(shapes) if isinstance(activations, str) else list(activations)
        reach = checks.finite(weight_range, "weight_range", least=0)
        rng = np.random.default_rng(checks.count(seed, "seed", least=0))
        weights = [rng.uniform(-reach, reach, (n_out, n_in)) for n_in, n_out in shapes]
        biases = [rng.uniform(-reach, reach, n_out) for _, n_out in shapes]
        return cls.from_arrays(weights, biases, [*names[:-1], output] if output else names)

    def replace(
        self,
        weights: Sequence[ArrayLike] | None = None,
        biases: Sequence[ArrayLike] | None = None,
        activations: Sequence[str] | None = None,
    ) -> "Network":
        """A network with these parts changed, and the same input and output stages."""
        return Network.from_arrays(
            self.weights if weights is None else weights,
            self.biases if biases is None else biases,
            self.activations if activations is None else activations,
            input_stage=self.input_stage,
            output_stage=self.output_stage,
        )

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of neurons in each layer, inputs first."""
        return (self.weights[0].shape[1], *(len(bias) for bias in self.biases))

    @property
    def n_inputs(self) -> int:
        return self.sizes[0]

    @property
    def n_outputs(self) -> int:
        return self.sizes[-1]

    @cached_property
    def n_parameters(self) -> int:
        return sum(array.size for array in self.weights + self.biases)

    @cached_property
    def magnitudes(self) -> tuple[float, ...]:
        """The largest absolute weight of each layer, and last the largest absolute scale of the output stage."""
        return tuple(float(max(array.max(), -array.min())) for array in (*self.weights, self.output_stage.scale))

    @property
    def is_piecewise_linear(self) -> bool:
        return all(name.is_piecewise_linear for name in self.activations)

    def __call__(self, x: ArrayLike) -> Floats:
        """The outputs, float64 (inputs, outputs)."""
        rows, packed = checks.as_rows(x, self.n_inputs), self.packed(np.float64)
        outputs = np.empty((len(rows), self.n_outputs))
        forward_rows(packed, None, rows, empty_trace(packed), outputs)
        return outputs

    def save(self, path: str | PathLike[str]) -> None:
        """Write ONNX if ``path`` ends in .onnx, and otherwise faultsim's own exact format (.npz)."""
        from .writers import save_network

        save_network(self, path)

    def packed(self, dtype: DTypeLike) -> Packed:
        """The network as the kernels take it, in float32 or float64. It is shared: do not write to its arrays."""
        key = np.dtype(dtype)
        if key not in self._packings:
            before, after = self.input_stage, self.output_stage
            with np.errstate(over="ignore"):
                self._packings[key] = pack_arrays(
                    self.weights,
                    self.biases,
                    [(name, name.parameter) for name in self.activations],
                    (before.low, before.high, before.scale, before.shift),
                    (after.scale, after.shift),
                    key,
                )
        return self._packings[key]

    @cached_property
    def _packings(self) -> dict[np.dtype[Any], Packed]:
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        # Built anew, so that the arrays arrive read-only, and without the packings that would triple the size.
        build = partial(Network.from_arrays, input_stage=self.input_stage, output_stage=self.output_stage)
        return build, (self.weights, self.biases, self.activations)

    def __repr__(self) -> str:
        layers = (f"{size} {name.spelling}" for size, name in zip(self.sizes[1:], self.activations, strict=True))
        return f"Network({self.n_inputs} inputs -> {' -> '.join(layers)})"


def _check_layers(weights: Sequence[Floats], biases: Sequence[Floats], activations: Sequence[Activation]) -> None:
    for k, (matrix, bias, name) in enumerate(zip(weights, biases, activations, strict=True)):
        if matrix.ndim != 2 or matrix.size == 0:
            raise ModelError(f"weights[{k}] has shape {matrix.shape}; it must be a matrix (n_out, n_in), not empty")
        if k and matrix.shape[1] != len(weights[k - 1]):
            raise ModelError(f"weights[{k}] has shape {matrix.shape} but the layer before has {len(weights[k - 1])} "
                             "neurons; each matrix must be (n_out, n_in)")  # fmt: skip
        if bias.shape != matrix.shape[:1]:
            raise ModelError(f"biases[{k}] has shape {bias.shape} but weights[{k}] has {len(matrix)} rows; "
                             "each matrix must be (n_out, n_in) and each bias (n_out,)")  # fmt: skip
        for kind, values in (("weights", matrix), ("biases", bias)):
            if not np.isfinite(values).all():
                raise ModelError(f"{kind}[{k}] holds NaN or infinity; check that the training did not diverge")
        if name in OUTPUT_ONLY and k < len(weights) - 1:
            raise ModelError(f"activations[{k}] is {name}, which only the output layer can have")
