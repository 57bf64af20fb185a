"""Read what `Network.save` writes."""

from ..errors import ModelError
from ..network import Network
from ..stages import InputStage, OutputStage
from ..writers.native import VERSION, VERSION_KEY
from .chain import Array


def read_native(arrays: dict[str, Array]) -> Network:
    version = arrays[VERSION_KEY].item()
    if version != VERSION:
        raise ModelError(f"it has format version {version!r}, and this faultsim reads {VERSION}; upgrade faultsim")
    activations = arrays["activations"].tolist()
    weights = [arrays[f"weights_{k}"] for k in range(len(activations))]
    biases = [arrays[f"biases_{k}"] for k in range(len(activations))]
    inputs = {name: arrays[f"input_{name}"] for name in ("low", "high", "scale", "shift")}
    outputs = {name: arrays[f"output_{name}"] for name in ("scale", "shift")}
    return Network.from_arrays(
        weights,
        biases,
        activations,
        input_stage=InputStage.of(weights[0].shape[1], **inputs),
        output_stage=OutputStage.of(len(weights[-1]), **outputs),
    )
