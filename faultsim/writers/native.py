"""The native format: an .npz archive of plain arrays, described in docs/model-files.md."""

from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

if TYPE_CHECKING:
    from ..network import Network

VERSION_KEY = "faultsim_network"
VERSION = 1


def write_native(net: "Network", file: BinaryIO) -> None:
    arrays: dict[str, Any] = {
        VERSION_KEY: VERSION,
        "activations": [activation.spelling for activation in net.activations],
        **{f"weights_{k}": matrix for k, matrix in enumerate(net.weights)},
        **{f"biases_{k}": bias for k, bias in enumerate(net.biases)},
        **{f"input_{name}": getattr(net.input_stage, name) for name in ("low", "high", "scale", "shift")},
        **{f"output_{name}": getattr(net.output_stage, name) for name in ("scale", "shift")},
    }
    np.savez(file, **arrays)
