"""`load_network`: choose the reader for a file or a model in memory."""

from collections.abc import Sequence
from pathlib import Path

from ..network import Network
from . import archives
from .native import read_native


def load_network(source: object, *, activations: str | Sequence[str] | None = None, logits: bool = False) -> Network:
    """The network in an ONNX or native file."""
    path = Path(source)
    if path.read_bytes()[:2] == b"PK":
        return read_native(archives.read_npz(path))
    from .onnx_file import read_onnx

    return read_onnx(path, logits=logits, input_shape=None)
