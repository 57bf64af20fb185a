"""Networks and inputs that several tests share."""

import numpy as np

import faultsim as fs

HIDDEN = [
    "linear", "relu", "leaky_relu(0.2)", "sigmoid", "tanh", "gaussian", "elu", "elu(0.5)", "softplus", "gelu",
    "gelu_tanh", "silu", "rbf",
]  # fmt: skip
ACTIVATIONS = [*HIDDEN, "softmax", "log_softmax"]


def network_of(name, sizes=(3, 5, 7, 3), **options):
    """A random network with ``name`` in every layer that can have it."""
    return fs.Network.random(sizes, name if name in HIDDEN else "tanh", output=name, **options)


def staged(net):
    """``net`` with an input stage and an output stage."""
    before = fs.InputStage.of(net.n_inputs, low=-0.9, high=0.8, scale=np.arange(1, net.n_inputs + 1) / 2, shift=0.1)
    after = fs.OutputStage.of(net.n_outputs, scale=np.linspace(-3, 2, net.n_outputs), shift=7)
    return fs.Network.from_arrays(net.weights, net.biases, net.activations, input_stage=before, output_stage=after)


def inputs_for(net, rows, seed=1):
    return np.random.default_rng(seed).uniform(-1, 1, (rows, net.n_inputs))
