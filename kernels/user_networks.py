"""Pack a user's network. Everything that the kernels later take on trust is checked here."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .activations import ELU, LEAKY_RELU, NAMES, SOFTMAX
from .packing import Packed, pack_arrays


def pack(net: Any, dtype: DTypeLike = np.float64) -> Packed:
    """A copy of a `faultsim.Network`, or of any object with its attributes, that computes in float64 or float32."""
    before, after = net.input_stage, net.output_stage
    return pack_layers(
        net.weights,
        net.biases,
        net.activations,
        dtype,
        input_stage=(before.low, before.high, before.scale, before.shift),
        output_stage=(after.scale, after.shift),
    )


def pack_layers(
    weights: Sequence[ArrayLike],
    biases: Sequence[ArrayLike],
    activations: Sequence[str | tuple[str, float]],
    dtype: DTypeLike = np.float64,
    *,
    input_stage: Sequence[ArrayLike] = (-np.inf, np.inf, 1.0, 0.0),
    output_stage: Sequence[ArrayLike] = (1.0, 0.0),
) -> Packed:
    """The same from ``weights[k]`` (n_out, n_in), ``biases[k]`` (n_out,) and a name or (name, parameter) a layer.

    The stages are (low, high, scale, shift) and (scale, shift): each one number, or one a neuron.
    """
    precision: np.dtype[Any] = np.dtype(dtype)
    if precision not in (np.float32, np.float64):
        raise ValueError(f"the kernels do not compute in {precision}; choose float32 or float64")
    if not len(weights) == len(biases) == len(activations) > 0:
        raise ValueError("give one weight matrix, one bias vector and one activation for each layer")
    matrices, vectors = ([np.asarray(part, np.float64) for part in parts] for parts in (weights, biases))
    sizes = [*matrices[0].shape[-1:], *(bias.size for bias in vectors)]
    for k, (matrix, bias) in enumerate(zip(matrices, vectors, strict=True)):
        if matrix.ndim != 2 or bias.ndim != 1 or matrix.shape != (bias.size, sizes[k]) or matrix.size == 0:
            raise ValueError(f"weights[{k}] of shape {matrix.shape} and biases[{k}] of shape {bias.shape} do not fit; "
                             "give (n_out, n_in) and (n_out,), with n_in the n_out of the layer before")  # fmt: skip
        if not all((np.abs(values) <= np.finfo(precision).max).all() for values in (matrix, bias)):
            raise ValueError(f"weights[{k}] or biases[{k}] is not finite in {precision}; check the network")
    named = [_named(activation, last=k == len(weights)) for k, activation in enumerate(activations, start=1)]
    before, after = _stage(input_stage, 4, sizes[0], "input"), _stage(output_stage, 2, sizes[-1], "output")
    return pack_arrays(matrices, vectors, named, before, after, dtype)


def _named(activation: str | tuple[str, float], *, last: bool) -> tuple[str, float]:
    name, parameter = (
        (activation, getattr(activation, "parameter", None)) if isinstance(activation, str) else activation
    )
    if name not in NAMES:
        raise ValueError(f"unknown activation {name!r}; choose from {', '.join(NAMES)}")
    if NAMES.index(name) >= SOFTMAX and not last:
        raise ValueError(f"only the output layer can have {name}; choose another activation")
    if parameter is None and NAMES.index(name) in (LEAKY_RELU, ELU):
        raise ValueError(f"{name} needs its parameter; give a pair such as ({name!r}, 0.1)")
    return name, parameter or 0.0


def _stage(parts: Sequence[ArrayLike], count: int, width: int, side: str) -> list[Any]:
    if len(parts) != count or any(np.shape(part) not in ((), (1,), (width,)) for part in parts):
        raise ValueError(f"the {side} stage does not fit; give {count} parts, each one number or {width}")
    return [np.broadcast_to(np.asarray(part, np.float64), width) for part in parts]
