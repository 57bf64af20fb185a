"""Plain NumPy twins of what the product computes. Imports nothing of the product."""

import mpmath as mp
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


def precise_activate(name, z):
    """One activation in mpmath, at its working precision."""
    parameter = getattr(name, "parameter", None)
    return {
        "linear": lambda: z,
        "relu": lambda: max(z, 0),
        "leaky_relu": lambda: z if z > 0 else parameter * z,
        "sigmoid": lambda: 1 / (1 + mp.exp(-z)),
        "tanh": lambda: mp.tanh(z),
        "gaussian": lambda: mp.exp(-z * z),
        "elu": lambda: z if z > 0 else parameter * mp.expm1(z),
        "softplus": lambda: mp.log1p(mp.exp(z)),
        "gelu": lambda: z * mp.ncdf(z),
        "gelu_tanh": lambda: z / (1 + mp.exp(-2 * mp.sqrt(2 / mp.pi) * (z + 0.044715 * z**3))),
        "silu": lambda: z / (1 + mp.exp(-z)),
    }[name]()


def precise_layer(weights, biases, name, y):
    rows = list(zip(weights.tolist(), biases.tolist(), strict=True))
    if name == "rbf":
        return [mp.exp(-mp.fsum((b * (v - c)) ** 2 for v, c in zip(y, row, strict=True))) for row, b in rows]
    z = [mp.fdot(row, y) + b for row, b in rows]
    if name in ("softmax", "log_softmax"):
        log_total = mp.log(mp.fsum(map(mp.exp, z)))
        return [mp.exp(v - log_total) if name == "softmax" else v - log_total for v in z]
    return [precise_activate(name, v) for v in z]


def precise_changes(net, row, level, unit, amounts, digits=60):
    """(amounts, outputs) of mpmath numbers: how far the outputs move when each amount is added to one neuron."""
    layers = list(zip(net.weights, net.biases, net.activations, strict=True))

    def run(y, chosen):
        for parameters in chosen:
            y = precise_layer(*parameters, y)
        return y

    with mp.workdps(digits):
        clean = run([mp.mpf(v) for v in levels(net, [row])[0][0]], layers[:level])
        shifted = [[v + mp.mpf(a) * (j == unit) for j, v in enumerate(clean)] for a in amounts]
        outputs = np.array([run(y, layers[level:]) for y in [clean, *shifted]])
        return (outputs[1:] - outputs[0]) * net.output_stage.scale


def neuron_sites(net):
    return [(level, unit) for level, weights in enumerate(net.weights) for unit in range(weights.shape[1])]


def precise_derivatives(net, x):
    """mu and lambda, by central differences at 60 digits."""
    step = 2.0**-50
    mu, lam = np.empty((2, len(x), len(net.biases[-1]), len(neuron_sites(net))))
    with mp.workdps(60):
        for t, row in enumerate(x):
            for j, site in enumerate(neuron_sites(net)):
                up, down = precise_changes(net, row, *site, [step, -step])
                mu[t, :, j], lam[t, :, j] = (up - down) / (2 * step), (up + down) / step**2
    return mu, lam


def appendix_lambda(net, row):
    """Eqns A2a, A4, A7 and A11 of Minai & Williams as printed, for a sigmoid network: (outputs, sites)."""
    y = [values[0] for values in levels(net, [row])]
    result = []
    for i, o in enumerate(y[-1]):
        mu = [w * o * (1 - o) for w in net.weights[-1][i]]
        lam = [w**2 * ((1 - o) ** 2 * o - o**2 * (1 - o)) for w in net.weights[-1][i]]
        found = lam
        for level in range(len(net.weights) - 2, -1, -1):
            w, above = net.weights[level], list(enumerate(y[level + 1]))
            lam = [
                sum(
                    mu[k] * w[k, j] ** 2 * ((1 - v) ** 2 * v - v**2 * (1 - v)) + lam[k] * (w[k, j] * v * (1 - v)) ** 2
                    for k, v in above
                )
                for j in range(w.shape[1])
            ]
            mu = [sum(mu[k] * w[k, j] * v * (1 - v) for k, v in above) for j in range(w.shape[1])]
            found = lam + found
        result.append(found)
    return np.array(result)


def side_quadrature(reach, nodes, normal=False):
    """Nodes and weights for the mean over U(-reach, reach), or over a normal of that standard deviation."""
    places, weights = np.polynomial.legendre.leggauss(nodes)
    places = (places + 1) / 2 * (8 if normal else 1)
    weights = weights * np.exp(-(places**2) / 2 * normal)
    return reach * np.r_[places, -places], np.r_[weights, weights] / weights.sum() / 2


def neuron_deviations(net, x, sites, amounts, unit=lambda values: 1):
    """Delta_i by plain subtraction: (sites, amounts, inputs, outputs)."""
    clean, outputs, found = levels(net, x), forward(net, x), []
    for level, j in sites:
        y = np.repeat(clean[level][None], len(amounts), axis=0)
        y[:, :, j] += np.outer(amounts, np.ones(len(x))) * unit(clean[level][:, j])
        found.append(np.abs(onward(net, level, y) - outputs))
    return np.array(found)


def parameter_sites(net, on):
    """(layer, neuron, source), where source -1 is the bias."""
    return [
        (k + 1, i, j)
        for k, weights in enumerate(net.weights)
        for i in range(len(weights))
        for j in range(0 if on == "weights" else -1, 0 if on == "biases" else weights.shape[1])
    ]


def parameter_deviations(net, x, sites, amounts, relative=False):
    clean, outputs = levels(net, x), forward(net, x)
    found = np.empty((len(sites), len(amounts), *outputs.shape))
    for s, (level, i, j) in enumerate(sites):
        for a, amount in enumerate(amounts):
            both = np.column_stack([net.weights[level - 1], net.biases[level - 1]])
            both[i, j] += amount * (both[i, j] if relative else 1)
            y = layer(both[:, :-1], both[:, -1], net.activations[level - 1], clean[level - 1])
            found[s, a] = np.abs(onward(net, level, y) - outputs)
    return found


def moments(deviations, node_weights, site_weights=None):
    """D, V and U of deviations (sites, amounts, inputs, outputs)."""

    def mean(values):
        return np.average(np.average(values.mean(axis=2), axis=1, weights=node_weights), axis=0, weights=site_weights)

    total = deviations.sum(axis=-1)
    return mean(total), mean(total**2) - mean(total) ** 2, (mean(deviations**2) - mean(deviations) ** 2).sum()
