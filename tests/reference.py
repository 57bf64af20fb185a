"""Plain NumPy twins of what the product computes. Imports nothing of the product."""

import numpy as np
from scipy import special


def activate(name, z):
    """``name`` is a string, with the slope or alpha as its ``parameter`` attribute where it has one."""
    parameter = getattr(name, "parameter", {"leaky_relu": 0.01, "elu": 1.0}.get(name))
    return {
        "linear": lambda: z,
        "relu": lambda: np.maximum(z, 0),
        "leaky_relu": lambda: np.where(z > 0, z, parameter * z),
        "sigmoid": lambda: special.expit(z),
        "tanh": lambda: np.tanh(z),
        "gaussian": lambda: np.exp(-z * z),
        "elu": lambda: np.where(z > 0, z, parameter * np.expm1(np.minimum(z, 0))),
        "softplus": lambda: np.logaddexp(z, 0),
        "gelu": lambda: z * special.ndtr(z),
        "gelu_tanh": lambda: z * special.expit(2 * (2 / np.pi) ** 0.5 * (z + 0.044715 * z * z * z)),
        "silu": lambda: z * special.expit(z),
        "softmax": lambda: np.exp(activate("log_softmax", z)),
        "log_softmax": lambda: (s := z - z.max(-1, keepdims=True)) - np.log(np.exp(s).sum(-1, keepdims=True)),
    }[name]()


def layer(weights, biases, name, y):
    if name == "rbf":
        return np.exp(-(biases**2) * ((y[..., None, :] - weights) ** 2).sum(-1))
    return activate(name, y @ weights.T + biases)


def levels(net, x):
    """Every layer's values, the staged inputs first. ``net`` needs only the attributes of a network."""
    stage = net.input_stage
    values = [np.clip(np.asarray(x, float), stage.low, stage.high) * stage.scale + stage.shift]
    for weights, biases, name in zip(net.weights, net.biases, net.activations, strict=True):
        values.append(layer(weights, biases, name, values[-1]))
    return values


def onward(net, level, y):
    """The output when layer ``level`` (0 is the inputs) holds ``y``."""
    for k in range(level, len(net.weights)):
        y = layer(net.weights[k], net.biases[k], net.activations[k], y)
    return y * net.output_stage.scale + net.output_stage.shift


def forward(net, x):
    return onward(net, 0, levels(net, x)[0])
