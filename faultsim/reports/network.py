"""The layers that were understood."""

import pandas as pd

from ..network import Network
from .section import Table


def layers_table(net: Network) -> Table:
    before = [verb for verb, done in (("clipped", net.input_stage.clips), ("scaled", net.input_stage.scales)) if done]
    kinds = [", ".join(["inputs", *before]), *(name.spelling for name in net.activations)]
    kinds[-1] += ", then scaled" * net.output_stage.scales
    parameters = [0, *(weights.size + biases.size for weights, biases in zip(net.weights, net.biases, strict=True))]
    layers = pd.DataFrame({"layer": range(len(kinds)), "kind": kinds, "neurons": net.sizes, "parameters": parameters})
    return Table("layers", layers, "Layers", layers)
