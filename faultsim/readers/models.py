"""`load_network`: choose the reader for a file or for a model in memory."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import checks, limits
from ..activations import OUTPUT_ONLY
from ..errors import FaultsimError, ModelError
from ..network import Network
from ..writers.native import VERSION_KEY
from . import archives, weight_files
from .keras_model import read_keras_model
from .native import read_native
from .nnet import read_nnet
from .sklearn_model import read_sklearn

_PICKLE_SUFFIXES = (".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".joblib")
_PICKLE_STARTS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_FORMATS = "ONNX, .nnet, .keras, .h5, .safetensors and .npz"


@dataclass(frozen=True)
class _Options:
    activations: str | Sequence[str] | None
    logits: bool
    input_shape: tuple[int, ...] | None
    matrices: Sequence[str] | None
    orientation: str | None

    def refuse_weight_options(self) -> None:
        for name in ("activations", "matrices", "orientation"):
            if getattr(self, name) is not None:
                raise ModelError(f"the model records its own {name}; leave that option out")


def load_network(
    source: object,
    *,
    activations: str | Sequence[str] | None = None,
    logits: bool = False,
    input_shape: Sequence[int] | None = None,
    matrices: Sequence[str] | None = None,
    orientation: str | None = None,
) -> Network:
    """The network that computes what ``source`` does, or a `ModelError` that names the obstacle.

    Args:
        source: An ONNX, .nnet, .keras, .h5, .safetensors or .npz file, or one that `Network.save` wrote; or a torch
            module, a Keras model, or a scikit-learn MLP or Pipeline.
        activations: For a file of weights alone, one name a layer, the output layer included.
        logits: Leave out a classifier's last softmax, log-softmax or sigmoid.
        input_shape: The shape of one sample, for a torch module or an ONNX graph that needs it and does not say.
        matrices: For a file of weights alone, the matrices' names from input to output, if their order is ambiguous.
        orientation: Likewise ``"out_in"`` for (n_out, n_in) matrices or ``"in_out"``, if their shapes allow both.
    """
    checks.one_of(orientation, "orientation", (None, *weight_files.ORIENTATIONS))
    shape = (
        None if input_shape is None else tuple(checks.count(n, "input_shape") for n in np.ravel(input_shape).tolist())
    )
    options = _Options(activations, logits, shape, matrices, orientation)
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    subject = type(source).__name__ if path is None else str(path)
    try:
        with np.errstate(all="ignore"):  # The network's own checks refuse what is not finite.
            net = _from_memory(source, options) if path is None else _from_file(path, options)
        if shape is not None and math.prod(shape) != net.n_inputs:
            raise ModelError(f"it takes {net.n_inputs} values, which do not fit input_shape {shape}; leave that out")
        return _without_last_squashing(net) if logits else net
    except FaultsimError as error:
        kind = ModelError if isinstance(error, ModelError) else type(error)
        raise kind(_one_line(f"cannot load {subject}: {error}")) from error
    except Exception as error:  # Parsers raise every kind of error on a damaged file.
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        problem, remedy = (
            ("damaged or cut short", "export or copy it again")
            if path
            else ("not built as expected", "export it as ONNX")
        )
        raise ModelError(_one_line(f"cannot load {subject}: it is {problem} ({cause}); {remedy}")) from error


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _from_memory(model: object, options: _Options) -> Network:
    options.refuse_weight_options()
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if isinstance(model, Network):
        return model
    if libraries & {"keras", "tf_keras"}:  # Before torch, which may be Keras's backend.
        return read_keras_model(model)
    if "sklearn" in libraries:
        return read_sklearn(model)
    if "torch" in libraries:
        from .torch_module import read_torch

        return read_torch(model, options.input_shape)
    raise ModelError("it is not a model; give a file's path, a torch module, a Keras model or a scikit-learn MLP")


def _from_file(path: Path, options: _Options) -> Network:
    kind = _format(path)
    if kind in (".npz", ".safetensors"):
        arrays = archives.read_npz(path) if kind == ".npz" else weight_files.read_safetensors(path)
        if VERSION_KEY not in arrays:
            return weight_files.assemble(arrays, options.activations, options.matrices, options.orientation)
        options.refuse_weight_options()
        return read_native(arrays)
    options.refuse_weight_options()
    if kind == ".nnet":
        return read_nnet(path)
    if kind == ".onnx":
        from .onnx_file import read_onnx

        return read_onnx(path, logits=options.logits, input_shape=options.input_shape)
    from .keras_files import read_h5, read_keras

    return read_keras(path) if kind == ".keras" else read_h5(path)


def _format(path: Path) -> str:
    """The usual suffix of the file's format: from its first bytes if the format has a signature, else from its name."""
    if not os.path.isfile(path):  # noqa: PTH113 (unlike Path's method, it raises nothing for an impossible name)
        problem = "it is not a file" if os.path.exists(path) else "there is no such file"  # noqa: PTH110
        raise ModelError(f"{problem}; give the path of a model file ({_FORMATS} are read)")
    if not os.access(path, os.R_OK):
        raise ModelError("it may not be read; change its permissions")
    limits.FILE_BYTES.check(path.stat().st_size, "the file")
    with path.open("rb") as file:
        start = file.read(8)
    suffix = path.suffix.lower()
    if start.startswith(b"PK\x03\x04"):
        names = archives.member_names(path)
        if any(name.endswith(".pkl") for name in names):
            raise ModelError(archives.PICKLE_REFUSAL)
        return ".keras" if "config.json" in names else ".npz"
    if start == b"\x89HDF\r\n\x1a\n":
        return ".h5"
    if suffix in (".onnx", ".nnet", ".safetensors"):
        return suffix
    if suffix in _PICKLE_SUFFIXES or start.startswith(_PICKLE_STARTS):
        raise ModelError(archives.PICKLE_REFUSAL)
    if suffix in (".npz", ".keras", ".h5", ".hdf5"):
        raise ModelError(f"it does not start as a {suffix} file does; export or copy it again")
    raise ModelError(f"its format is unknown; faultsim reads {_FORMATS} files, so convert or rename it")


def _without_last_squashing(net: Network) -> Network:
    *hidden, last = net.activations
    if last == "linear":
        return net
    if last not in (*OUTPUT_ONLY, "sigmoid"):
        raise ModelError(
            f"it ends in {last}, not in a softmax or a sigmoid, so it has no logits; leave that option out"
        )
    return Network.from_arrays(net.weights, net.biases, [*hidden, "linear"], input_stage=net.input_stage)
