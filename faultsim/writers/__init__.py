"""Save a network: as ONNX to deploy it, or in the native format to keep every bit."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from ..files import replacing
from .native import write_native

if TYPE_CHECKING:
    from ..network import Network

_OTHER_FORMATS = (
    ".h5", ".hdf5", ".keras", ".nnet", ".safetensors", ".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".joblib", ".pb",
    ".tflite", ".npy", ".mat", ".json", ".csv",
)  # fmt: skip


def save_network(net: "Network", path: str | os.PathLike[str]) -> None:
    """Write ``net`` to exactly ``path``, whole or not at all: ONNX for a .onnx suffix, else the native format."""
    suffix = Path(path).suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"faultsim does not write {suffix} files; save as .onnx, or as .npz for the native format")
    with replacing(path) as file:
        if suffix == ".onnx":
            from .onnx_file import to_onnx

            file.write(to_onnx(net).SerializeToString())
        else:
            write_native(net, file)
