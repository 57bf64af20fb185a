"""Make a network from named arrays alone: a .safetensors or an .npz file of weights."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import safetensors

from .. import limits
from ..errors import ModelError
from ..network import Network
from .chain import Array

ORIENTATIONS = ("out_in", "in_out")
_ROLE = re.compile(r"(.*)(?<![a-z])(?:(weights?|kernels?|coefs?|w)|bias(?:es)?|intercepts?|b)(?![a-z])(.*)", re.I)
# PyTorch's layers, and those of Keras and Flax, fix the orientation of the arrays that they name so.
_CONVENTIONS = {"out_in": re.compile(r"(.+\.)?weight"), "in_out": re.compile(r"(.+[./])?kernel(:0)?")}
_FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_MOST_PARTIAL_ORDERS = 10_000
_WHOLE_MODEL = "pass the model itself to load_network, or export it as ONNX"


@dataclass(frozen=True, eq=False)
class _Layer:
    name: str
    key: str
    matrix: Array
    bias: Array | None

    def weights(self, orientation: str) -> Array:
        return self.matrix if orientation == "out_in" else self.matrix.T


def read_safetensors(path: Path) -> dict[str, Array]:
    tensors = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    limits.NODES.check(len(tensors), "the file")
    limits.STORED_VALUES.check(sum(math.prod(tensor["shape"]) for _, tensor in tensors), "the file")
    arrays = {}
    for name, tensor in sorted(tensors):
        if tensor["dtype"] not in _FLOATS:
            raise ModelError(f"{name!r} is {tensor['dtype']}, so not a dense layer's weight or bias; {_WHOLE_MODEL}")
        array = np.frombuffer(tensor["data"], _FLOATS[tensor["dtype"]]).reshape(tensor["shape"])
        arrays[name] = (array.astype(np.uint32) << 16).view(np.float32) if tensor["dtype"] == "BF16" else array
    return arrays


def assemble(
    arrays: dict[str, Array],
    activations: str | Sequence[str] | None,
    order: Sequence[str] | None,
    orientation: str | None,
) -> Network:
    layers = _paired(_named(arrays))
    limits.LAYERS.check(len(layers), "the file")
    runs = _numbered_runs(layers) if order is None else [_as_listed(layers, order)]
    listing = ", ".join(f"{layer.name!r} {layer.matrix.shape}" for run in runs for layer in run)[:400]
    fits = {way: chains for way in ([orientation] if orientation else ORIENTATIONS) if (chains := _chains(runs, way))}
    if not fits:
        raise ModelError(f"the matrices {listing} and their biases do not form one chain; check them and their order")
    if len(fits) > 1:
        fits = {way: fits[way] for way in fits if all(_CONVENTIONS[way].fullmatch(layer.name) for layer in layers)}
    if not fits:
        raise ModelError(f"the matrices {listing} fit either way round; give orientation='out_in' if they are "
                         "(n_out, n_in), or 'in_out'")  # fmt: skip
    ((way, (chain, *others)),) = fits.items()
    if others:
        raise ModelError(
            f"the order of {listing} is ambiguous; give matrices=[...] with their names from input to output"
        )
    weights = [layer.weights(way) for layer in chain]
    names = activations.split(",") if isinstance(activations, str) else activations
    if names is None or len(names) != len(chain):
        sizes = "-".join(map(str, [weights[0].shape[1], *map(len, weights)]))
        example = ",".join(["relu"] * (len(chain) - 1) + ["linear"])
        raise ModelError(f"it holds only the weights of a {sizes} network; give activations, one for each of its "
                         f"{len(chain)} layers, such as {example[-60:]}")  # fmt: skip
    biases = [np.zeros(len(w)) if k.bias is None else k.bias.ravel() for w, k in zip(weights, chain, strict=True)]
    return Network.from_arrays(weights, biases, names)


def _named(arrays: dict[str, Array]) -> dict[str, Array]:
    """`numpy.savez` numbers arrays that have no names; then the k-th vector is the bias of the k-th matrix."""
    if not all(re.fullmatch(r"arr_\d+", name) for name in arrays):
        return arrays
    ordered = [arrays[name] for name in sorted(arrays, key=_numbers)]
    matrices, vectors = [a for a in ordered if a.ndim > 1], [a for a in ordered if a.ndim <= 1]
    if vectors and len(vectors) != len(matrices):
        raise ModelError("its unnamed matrices and vectors do not pair up; name them w0, b0, w1, b1 and so on")
    return {f"{role}{k}": a for role, group in (("w", matrices), ("b", vectors)) for k, a in enumerate(group)}


def _paired(arrays: dict[str, Array]) -> list[_Layer]:
    """Each matrix with the bias whose name differs only in that word. No array may be left over."""
    matrices: dict[str, str] = {}
    biases: dict[str, str] = {}
    for name, array in arrays.items():
        parts = _ROLE.fullmatch(name)
        if not parts or (array.ndim != 2 if parts[2] else array.size not in array.shape):
            raise ModelError(f"{name!r} of shape {array.shape} is not a dense layer's weight or bias, and the file "
                             f"does not say what to do with it; {_WHOLE_MODEL}")  # fmt: skip
        group, key = matrices if parts[2] else biases, (parts[1] + parts[3]).removesuffix(":0").strip("._/")
        if group.setdefault(key, name) != name:
            raise ModelError(f"{name!r} and {group[key]!r} have the same role in one layer; rename or remove one")
    if orphans := [name for key, name in biases.items() if key not in matrices]:
        raise ModelError(f"the bias {orphans[0]!r} has no matrix of a like name; name them as w0, b0, w1, b1")
    if not matrices:
        raise ModelError("it holds no matrix; save each layer's weights and bias")
    return [_Layer(name, key, arrays[name], arrays.get(biases.get(key, ""))) for key, name in matrices.items()]


def _numbers(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", name)]


def _numbered_runs(layers: list[_Layer]) -> list[list[_Layer]]:
    """Layers whose names differ only in their numbers, in the order of those numbers: fc2 before fc10."""
    runs = defaultdict(list)
    for layer in sorted(layers, key=lambda layer: _numbers(layer.key)):
        runs[re.sub(r"[\d._/]", "", layer.key)].append(layer)
    return list(runs.values())


def _as_listed(layers: list[_Layer], order: Sequence[str]) -> list[_Layer]:
    by_name = {name: layer for layer in layers for name in (layer.key, layer.name)}
    listed = [by_name[name] for name in order if name in by_name]
    if not len(order) == len(set(listed)) == len(layers):
        raise ModelError(f"matrices must name each matrix once; they are {', '.join(repr(k.name) for k in layers)}")
    return listed


def _chains(runs: list[list[_Layer]], orientation: str) -> list[tuple[_Layer, ...]]:
    """The ways to interleave the runs so that every shape fits the next."""
    if any(k.bias is not None and k.bias.size != len(k.weights(orientation)) for run in runs for k in run):
        return []
    partial: list[tuple[tuple[_Layer, ...], tuple[int, ...]]] = [((), (0,) * len(runs))]
    for _ in range(sum(map(len, runs))):
        longer = []
        for chain, taken in partial:
            for r, (run, k) in enumerate(zip(runs, taken, strict=True)):
                ends = pairwise(layer.weights(orientation) for layer in (*chain[-1:], *run[k : k + 1]))
                if k < len(run) and all(len(before) == after.shape[1] for before, after in ends):
                    longer.append(((*chain, run[k]), (*taken[:r], k + 1, *taken[r + 1 :])))
            if len(longer) * len(runs) > _MOST_PARTIAL_ORDERS:
                raise ModelError("the layers' names do not give their order; give matrices=[...] from input to output")
        partial = longer
    return [chain for chain, _ in partial]
